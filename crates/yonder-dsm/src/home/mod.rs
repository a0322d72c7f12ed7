//! A home: a thread that keeps a share of a space's pages, grants ranges and applies releases.

mod desk;
pub(crate) mod ledger;
pub(crate) mod pages;
mod verdict;

use std::fmt;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use yonder::{
    Client, ErrorKind, Plot, Region, RegionOptions, Result, Service, ServiceOptions, Stake,
};
use yonder_fabric::fork::lock;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, error};

use self::desk::Desk;
use crate::layout::Layout;
use crate::wire::{self, Description, Member, Request};
use crate::{SpaceOptions, peer};

/// Serves a share of a space's pages, on a thread of its own, from the memory of its client's node.
///
/// The pages are lost when it is dropped or its process ends, and no other home can take its place.
/// Nothing of a space remains once its homes have ended.
pub struct Home {
    name: String,
    index: usize,
    service: Service,
    end: Arc<End>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct End {
    outcome: Mutex<Option<Result<()>>>,
    came: Condvar,
}

/// What a home holds of the cluster's. The region goes last, since others take that as its end.
struct Estate {
    stake: Option<Stake>,
    service: Service,
    region: Region,
}

impl Home {
    /// Makes a space, and becomes its first home. It can be opened once the others have joined.
    pub fn create(client: &Client, name: &str, options: &SpaceOptions) -> Result<Self> {
        let create = || {
            let (layout, service_name) = (Layout::of(options)?, wire::service_name(name)?);
            let mut estate = Estate::new(client, &ServiceOptions::named(&service_name), &layout)?;
            let stake = estate.stake.insert(client.stake(&service_name, plot(&layout)?)?);
            let (base, mut homes) = (stake.plot.start() as usize, vec![None; layout.homes]);
            homes[0] = Some(estate.member(client));
            Self::start(client, name, 0, estate, Description { layout, base, homes })
        };
        create().context(format_args!("cannot create space {name:.255?}"))
    }

    /// Becomes the next home of a space. It waits for the space, up to the client's timeout.
    pub fn join(client: &Client, name: &str) -> Result<Self> {
        Self::enter(client, name, None)
    }

    /// The same for the home of this index, from 1 on. With *n* homes, it has stripe number `index`
    /// and every *n*th from there.
    pub fn join_as(client: &Client, name: &str, index: usize) -> Result<Self> {
        Self::enter(client, name, Some(index))
    }

    /// The name of its space.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its place among the homes.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Waits up to `timeout`, and says whether the space has been [freed](crate::Space::free). It fails
    /// if the home has ended for another reason, such as the death of its daemon.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        let End { outcome, came } = &*self.end;
        let outcome = Deadline::after(timeout).wait_for(|time| {
            let waited = came.wait_timeout_while(lock(outcome), time, |it| it.is_none());
            waited.unwrap_or_else(PoisonError::into_inner).0.clone()
        });
        let ended = outcome.transpose().map(|end| end.is_some());
        ended.context(format_args!("home {} of space {:?} has ended", self.index, self.name))
    }

    fn enter(client: &Client, name: &str, index: Option<usize>) -> Result<Self> {
        let deadline = Deadline::after(client.timeout());
        let enter = || {
            let (first, description) = loop {
                match peer::describe(client, name) {
                    Err(cause) if cause.kind() == ErrorKind::NotFound && !deadline.passed() => {
                        yonder::sleep(peer::PAUSE)?;
                    }
                    described => break described?,
                }
            };
            let estate = Estate::new(client, &ServiceOptions::new(), &description.layout)?;
            let index = peer::ask(&first, &Request::Join { index, home: estate.member(client) })?;
            Self::start(client, name, index, estate, description)
        };
        enter().context(format_args!("cannot join space {name:.255?}"))
    }

    fn start(
        client: &Client,
        name: &str,
        index: usize,
        estate: Estate,
        description: Description,
    ) -> Result<Self> {
        if index >= description.layout.homes {
            return Err(error!(InvalidInput, "its first home gave the impossible index {index}"));
        }
        let (service, end) = (estate.service.clone(), Arc::<End>::default());
        let desk = Desk::new(client, &service, &estate.region, index, description)?;
        let told = end.clone();
        let thread = crate::spawn("dsm-home", move || {
            let outcome = desk.run();
            drop(estate);
            *lock(&told.outcome) = Some(outcome);
            told.came.notify_all();
        })?;
        Ok(Self { name: name.into(), index, service, end, thread: Some(thread) })
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.service.close();
        self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Home").field("space", &self.name).field("index", &self.index).finish()
    }
}

impl Estate {
    fn new(client: &Client, options: &ServiceOptions, layout: &Layout) -> Result<Self> {
        let service = client.serve_with(&options.clone().max_len(yonder::MAX_SHORT_LEN as u64))?;
        let options = RegionOptions::named(&wire::region_name(service.address()));
        let options = options.tied_to_client().on([client.node_name()]);
        Ok(Self {
            stake: None,
            region: client.create_with(layout.region_size(), &options)?,
            service,
        })
    }

    fn member(&self, client: &Client) -> Member {
        Member { address: self.service.address(), node: client.node_name().into() }
    }
}

impl Drop for Estate {
    fn drop(&mut self) {
        self.stake = None;
        self.service.close();
        // If this fails, the region goes with the client.
        let _ = self.region.clone().free();
    }
}

fn plot(layout: &Layout) -> Result<Plot> {
    const ALIGN: u64 = 2 << 20;
    let arena = yonder_segment::paging::addresses()?;
    let (id, within) = (yonder_fabric::random(), arena.start as u64..arena.end as u64);
    Ok(Plot {
        id,
        stamp: 0,
        len: (layout.size as u64).next_multiple_of(ALIGN),
        align: ALIGN,
        within,
    })
}
