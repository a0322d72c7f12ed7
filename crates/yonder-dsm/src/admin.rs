//! Listing and freeing spaces.

use std::time::Duration;

use serde::Serialize;
use yonder::{Client, ErrorKind, Result};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, error};

use crate::Space;
use crate::peer::{self, PAUSE};
use crate::wire::{self, Description, Member, Request};

/// One entry of [`Space::list`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SpaceInfo {
    /// Its name.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Its first address.
    pub base: usize,
    /// How many bytes in a row have one home.
    pub stripe: usize,
    /// Its homes by index, with `None` for one that has yet to join.
    pub homes: Vec<Option<HomeInfo>>,
}

/// A home that has joined its space.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HomeInfo {
    /// The node that holds its pages.
    pub node: String,
    /// Whether it has ended, so that its pages are lost.
    pub gone: bool,
}

impl Space {
    /// This tenant's spaces whose first home runs, by name.
    pub fn list(client: &Client) -> Result<Vec<SpaceInfo>> {
        let (services, mut spaces) = (client.services()?, vec![]);
        let own = services.iter().filter(|service| service.tenant == client.tenant());
        for name in own.filter_map(|service| wire::space_name(&service.name)) {
            let Description { layout, base, homes } = match peer::describe(client, name) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                described => described.context(format_args!("cannot describe space {name:?}"))?.1,
            };
            let info =
                |Member { address, node }| HomeInfo { node, gone: peer::is_gone(client, address) };
            let homes = homes.into_iter().map(|home| home.map(info)).collect();
            let stripe = layout.stripe * layout.page;
            spaces.push(SpaceInfo { name: name.into(), size: layout.size, base, stripe, homes });
        }
        Ok(spaces)
    }

    /// Stops all homes of a space, and returns once its memory and its name are free.
    pub fn free(client: &Client, name: &str) -> Result<()> {
        let free = || {
            let homes = peer::describe(client, name)?.1.homes;
            // The first goes last, so that a call that fails can be repeated.
            homes.iter().rev().flatten().try_for_each(|home| stop(client, home, client.timeout()))
        };
        free().context(format_args!("cannot free space {name:.255?}"))
    }
}

fn stop(client: &Client, home: &Member, timeout: Duration) -> Result<()> {
    let deadline = Deadline::after(timeout);
    // It may end before its answer is out.
    let _ = client.connect_to(home.address).and_then(|it| peer::ask::<()>(&it, &Request::Stop));
    while !peer::is_gone(client, home.address) {
        if deadline.passed() {
            let silence =
                error!(TimedOut, "its home on {} has not stopped within {timeout:?}", home.node);
            return Err(silence.uncertain(true));
        }
        yonder::sleep(PAUSE)?;
    }
    Ok(())
}
