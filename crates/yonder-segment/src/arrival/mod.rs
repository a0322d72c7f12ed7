//! A segment's pages on their way to its new owner, from the offer until all have come or are lost.

pub mod faults;
mod pager;
mod pages;
mod source;
mod zeroed;

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError, RwLock};
use std::time::Instant;

pub use pager::attend;
use rustix::event::{EventfdFlags, eventfd};
use yonder::{Client, Error, ErrorKind, Request, Result};
use yonder_fabric::fork::lock;
use yonder_fabric::{Context, error};

use self::faults::Faults;
use self::source::Source;
use self::zeroed::Zeroed;
use crate::memory::{Memory, Shape};
use crate::runs::Runs;
use crate::segment::LONGEST_LAYOUT;
use crate::space::Pin;
use crate::wire::{Offer, ToKeeper};

/// How the pages of a received segment come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Paging {
    /// In the background, while a touch or a pull overtakes that.
    #[default]
    Prefetch,
    /// At their first touch, or by a pull, until either side closes.
    Demand,
    /// All of them, before the receive returns.
    Copy,
}

/// How far the pages of a received segment have come.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Progress {
    /// How they come.
    pub paging: Paging,
    /// The bytes that have been pulled.
    pub pulled: u64,
    /// The bytes that there are to pull in all, once the last owner has said.
    pub total: Option<u64>,
    /// How many touches have had to wait.
    pub faults: u64,
    /// Whether all are here.
    pub complete: bool,
    /// Why the rest will never come. A touch of one of those raises `SIGSEGV`.
    pub failure: Option<Error>,
}

/// What this process can do of what is asked for.
pub fn feasible(paging: Paging) -> Paging {
    match (paging != Paging::Copy).then(Faults::open) {
        Some(Err(cause)) => {
            tracing::warn!(%cause, "userfaultfd is forbidden here, so segments are copied before use");
            Paging::Copy
        }
        _ => paging,
    }
}

pub struct Arrival {
    pub memory: Arc<Memory>,
    /// Read while the mapping is changed, so that no late thread reaches a later segment's.
    is_mapped: RwLock<bool>,
    /// Absent when pages are copied before use.
    faults: Option<Faults>,
    paging: Paging,
    source: Source,
    page: u64,
    /// A bit for each page that has been installed.
    present: Zeroed<AtomicU64>,
    /// Where prefetching goes on.
    cursor: Mutex<u64>,
    start: Instant,
    /// When a thread last waited for a page, in microseconds since `start`, or 0.
    last_demand: AtomicU64,
    pulled: AtomicU64,
    fault_count: AtomicU64,
    is_taken: AtomicBool,
    is_dropped: AtomicBool,
    outcome: OnceLock<Result<()>>,
    farewell: Once,
    pin: Mutex<Option<Pin>>,
    /// Wakes the pager.
    bell: Arc<OwnedFd>,
}

/// The owner's hold on an arrival. Dropping it ends that, and unmaps the segment.
pub struct Tenure(pub Arc<Arrival>);

impl Tenure {
    /// Ends an arrival that is complete, and leaves the segment mapped.
    pub fn outgrow(self) {
        self.0.let_go();
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        let arrival = &self.0;
        arrival.is_dropped.store(true, Release);
        arrival.outcome.get_or_init(|| Err(error!(Stale, "the segment has been freed")));
        if arrival.let_go() {
            arrival.memory.vacate();
        }
        if arrival.is_taken.load(Acquire) {
            arrival.say_farewell(ToKeeper::Finished);
        }
        ring(&arrival.bell);
    }
}

impl Arrival {
    /// Maps the segment, still closed, and opens the ways to its pages.
    pub fn prepare(
        client: &Client,
        offer: &Offer,
        request: &Request,
        paging: Paging,
    ) -> Result<Arc<Self>> {
        let memory = Memory::map(offer.plot.start() as usize, check(offer)?)?;
        let listen = || {
            let faults = Faults::open()?;
            faults.register(memory.base, memory.shape.span).map(|()| faults)
        };
        let faults = (paging != Paging::Copy).then(listen).transpose();
        if paging == Paging::Copy {
            memory.warm(&offer.touched)?;
        }
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Arc::new(Self {
            faults: faults.context("cannot use userfaultfd")?,
            paging,
            source: Source::open(client, offer, request)?,
            page: offer.page_size,
            present: Zeroed::new((offer.size / offer.page_size).div_ceil(64) as usize),
            cursor: Mutex::new(0),
            start: Instant::now(),
            last_demand: 0.into(),
            pulled: 0.into(),
            fault_count: 0.into(),
            is_taken: false.into(),
            is_dropped: false.into(),
            outcome: OnceLock::new(),
            farewell: Once::new(),
            pin: Mutex::new(Some(memory.pin())),
            bell: Arc::new(bell.context("cannot make an event descriptor")?),
            is_mapped: true.into(),
            memory,
        }))
    }

    /// Keeps every thread from the mapping from now on. False if that was so already.
    fn let_go(&self) -> bool {
        std::mem::take(&mut *self.is_mapped.write().unwrap_or_else(PoisonError::into_inner))
    }

    fn while_mapped<T>(&self, change: impl FnOnce() -> T) -> Option<T> {
        let is_mapped = self.is_mapped.read().unwrap_or_else(PoisonError::into_inner);
        is_mapped.then(change)
    }

    /// This process has become the owner.
    pub fn take(&self) {
        self.is_taken.store(true, Release);
        ring(&self.bell);
    }

    pub fn progress(&self) -> Progress {
        Progress {
            paging: self.paging,
            complete: matches!(self.outcome.get(), Some(Ok(()))),
            pulled: self.pulled.load(Relaxed),
            total: self.source.known().map(Runs::bytes),
            faults: self.fault_count.load(Relaxed),
            failure: self.outcome.get().and_then(|outcome| outcome.clone().err()),
        }
    }

    pub fn close(&self) -> Result<()> {
        if self.outcome.get().is_none() {
            self.judge(self.source.used())?;
            // An interruption reaches only this thread, which must not then wait for the other to do it all.
            let has_failed = AtomicBool::new(false);
            self.in_parallel(|staging| -> Result<()> {
                let mut step =
                    || if has_failed.load(Relaxed) { Ok(false) } else { self.prefetch(staging) };
                while step().inspect_err(|_| has_failed.store(true, Relaxed))? {}
                Ok(())
            })?;
            self.finish(&mut Zeroed::new(self.chunk()))?;
        }
        self.outcome
            .get()
            .cloned()
            .unwrap_or(Ok(()))
            .inspect(|()| self.say_farewell(ToKeeper::Finished))
    }

    /// Pulls what prefetching has passed over or is still waiting for, and ends the migration.
    fn finish(&self, staging: &mut [u8]) -> Result<()> {
        let mut fetch_all = || {
            for mut run in self.source.used()?.iter() {
                while let Some(missing) = self.next_missing(run.clone()) {
                    run.start = self.fetch(missing, staging)?;
                }
            }
            Ok(())
        };
        let release = |faults: &Faults| faults.unregister(self.memory.base, self.memory.shape.span);
        if self.outcome.get().is_none() && self.judge(fetch_all())?.is_some() {
            // As one step with the outcome: from then on another thread's installing fails, and is no loss.
            let end =
                || self.faults.as_ref().map_or(Ok(()), release).context("cannot end the paging");
            self.outcome.get_or_init(end).clone().or_else(|cause| self.fail(cause))?;
            self.say_farewell(ToKeeper::Finished);
        }
        Ok(())
    }

    /// Makes an error final, unless it is a silence. Gives `None` if all has come by other hands.
    fn judge<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(cause) if cause.kind() == ErrorKind::TimedOut && self.outcome.get().is_none() => {
                Err(cause)
            }
            Err(cause) => self.fail(cause).map(|()| None),
        }
    }

    /// Ends the migration with pages lost, unless it has ended already. Returns how it has ended.
    pub fn fail(&self, cause: Error) -> Result<()> {
        let outcome = self.outcome.get_or_init(|| Err(cause).context("pages are lost")).clone();
        if let (Err(cause), false) = (&outcome, self.is_dropped.load(Acquire)) {
            self.say_farewell(ToKeeper::Failed(cause.to_string()));
        }
        outcome
    }

    fn say_farewell(&self, word: ToKeeper) {
        self.farewell.call_once(|| {
            self.source.leave(word);
            drop(lock(&self.pin).take());
            ring(&self.bell);
        });
    }
}

fn ring(bell: &OwnedFd) {
    let _ = rustix::io::write(bell, &1u64.to_ne_bytes());
}

/// The shape of a segment that a peer has described.
pub fn check(offer: &Offer) -> Result<Shape> {
    let (shape, page, plot) =
        (Shape::of(offer.size)?, rustix::param::page_size() as u64, &offer.plot);
    if offer.page_size != page {
        return Err(error!(
            Incompatible,
            "its pages have {} bytes, and the target's {page}", offer.page_size
        ));
    }
    let is_sound = shape.size as u64 == offer.size
        && (plot.len, plot.align) == (shape.span as u64, shape.align as u64)
        && plot.start().is_multiple_of(plot.align)
        && plot.start().checked_add(plot.len) == Some(plot.within.end)
        && offer.touched.is_sound(offer.size, page)
        && offer.identity.layout.len() <= LONGEST_LAYOUT;
    if is_sound { Ok(shape) } else { Err(error!(InvalidInput, "no segment is as the offer says")) }
}
