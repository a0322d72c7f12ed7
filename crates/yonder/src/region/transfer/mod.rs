//! Carrying out one or more operations: cutting them into work for each link, and waiting for it.

mod ending;

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use yonder_fabric::link::{self, Job, Link, Local, Op, Poster, Route, Work};
use yonder_fabric::memory::{Key, paged};
use yonder_fabric::traffic::Tally;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, Error, Result, error};

use super::handle::Handle;
use super::rebound::needed_for;
use crate::Region;
use crate::client::Bound;
use crate::protocol::NodeRef;

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub region: &'a Region,
    pub op: Op,
    pub offset: u64,
    pub local: Local,
}

thread_local! {
    /// The last finished transfer, so that a steady stream of operations allocates nothing.
    static SPARE: Cell<Option<Box<Transfer>>> = const { Cell::new(None) };
}

/// A spare transfer keeps no more room than this.
const SPARE_WORKS: usize = 1024;

#[derive(Default)]
pub struct Transfer {
    pub(super) job: Arc<Job>,
    pub(super) works: Vec<Work>,
    /// Where each work starts in its region.
    pub(super) offsets: Vec<u64>,
    pub(super) runs: Vec<Run>,
    /// How many of the runs have been posted.
    pub(super) posted: usize,
    ordered: bool,
    /// Whether it only finds routes, and keeps no work.
    is_rehearsal: bool,
    /// The shortest of the regions' timeouts. It counts from the first wait, which spares a clock
    /// read for work that is done by then.
    timeout: Duration,
    deadline: Option<Deadline>,
    /// How often it has asked where its bytes are.
    pub(super) refreshes: u32,
    /// Whether work has taken effect before it last started over.
    has_begun: bool,
    /// Why it could not start over.
    pub(super) failure: Option<Error>,
}

/// Consecutive work of one region that takes the same way.
pub(super) struct Run {
    way: Way,
    pub handle: Arc<Handle>,
    /// An offset of the region that it touches.
    offset: u64,
    /// Where it ends in `works`.
    pub end: usize,
}

enum Way {
    Mapped(Arc<Bound>),
    Link(Arc<Link>),
}

impl Run {
    fn link(&self) -> Option<&Arc<Link>> {
        match &self.way {
            Way::Link(link) => Some(link),
            Way::Mapped(_) => None,
        }
    }

    fn node(&self) -> NodeRef {
        self.handle.layout().holder_at(self.offset).clone()
    }

    fn shares_client(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.handle.client, &other.handle.client)
    }

    fn shares_link(&self, other: &Self) -> bool {
        self.link().zip(other.link()).is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }
}

impl Transfer {
    /// Runs operations to their end, and returns the last former value that an atomic found.
    ///
    /// # Safety
    /// Their local memory, which must have no anchor, must be valid until this returns.
    pub unsafe fn run(operations: &[Operation], ordered: bool) -> Result<u64> {
        // SAFETY: the caller vouches for the memory.
        let mut transfer = unsafe { Self::plan(operations.iter().copied(), ordered, None)? };
        // SAFETY: `finish` takes the memory back from the links.
        unsafe { transfer.post(Poster::Waits) };
        transfer.wait();
        let outcome = transfer.finish();
        transfer.recycle();
        outcome
    }

    /// Starts operations.
    ///
    /// # Safety
    /// Their local memory must be valid, and otherwise unused, until the transfer
    /// [is settled](Self::is_settled) or has been [left](Self::leave) with the memory's owner.
    pub unsafe fn start<'a>(
        operations: impl IntoIterator<Item = Operation<'a>>,
        ordered: bool,
    ) -> Result<Box<Self>> {
        // SAFETY: the caller vouches for the memory.
        let mut transfer = unsafe { Self::plan(operations, ordered, None)? };
        // SAFETY: the caller vouches for the memory.
        unsafe { transfer.post(Poster::Leaves) };
        Ok(transfer)
    }

    /// Fails as planning these operations would, but counts and keeps nothing.
    pub fn rehearse(operations: &[Operation], timeout: Duration, deadline: Deadline) -> Result<()> {
        let mut rehearsal =
            Self { is_rehearsal: true, timeout, deadline: Some(deadline), ..Self::default() };
        operations.iter().try_for_each(|&Operation { region, op, offset, local }| {
            region.handle.check(op, offset, local.len as u64)?;
            match region.handle.shortcut(needed_for(op)) {
                Some(_) => Ok(()),
                None => rehearsal.add(&region.handle, op, offset, local),
            }
        })
    }

    /// Starts some operations of a batch that the caller goes on to wait for.
    ///
    /// # Safety
    /// Their local memory, which must have no anchor, must be valid until [`Self::finish`] returns.
    pub unsafe fn start_part(
        operations: &[Operation],
        ordered: bool,
        deadline: Deadline,
    ) -> Result<Box<Self>> {
        // SAFETY: the caller vouches for the memory.
        let mut transfer =
            unsafe { Self::plan(operations.iter().copied(), ordered, Some(deadline))? };
        // SAFETY: the caller vouches for the memory.
        unsafe { transfer.post(Poster::Waits) };
        Ok(transfer)
    }

    /// Checks every operation and finds its routes, before any starts.
    ///
    /// # Safety
    /// Their local memory must be valid.
    #[inline]
    unsafe fn plan<'a>(
        operations: impl IntoIterator<Item = Operation<'a>>,
        ordered: bool,
        deadline: Option<Deadline>,
    ) -> Result<Box<Self>> {
        let mut transfer = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        (transfer.ordered, transfer.timeout, transfer.deadline) =
            (ordered, Duration::MAX, deadline);
        for Operation { region, op, offset, local } in operations {
            transfer.timeout = transfer.timeout.min(region.timeout);
            let handle = &region.handle;
            handle.check(op, offset, local.len as u64)?;
            // SAFETY: the caller vouches for the memory.
            unsafe { paged::touch(local.base, local.len) };
            match handle.shortcut(needed_for(op)).filter(|_| local.len > 0) {
                Some(bound) => {
                    transfer.add_piece(handle, bound, op, [offset; 2], local).context(handle)?
                }
                None => transfer.add(handle, op, offset, local)?,
            }
        }
        Ok(transfer)
    }

    pub(super) fn add(
        &mut self,
        handle: &Arc<Handle>,
        op: Op,
        mut offset: u64,
        mut local: Local,
    ) -> Result<()> {
        loop {
            let layout = handle.layout();
            if layout.description.access < needed_for(op) {
                // It may have been granted more since.
                self.follow(handle, offset, op)?;
                continue;
            }
            let planned = layout.pieces(offset, local.len as u64).try_for_each(|piece| {
                let bound = handle.route(&layout, piece.extent, op, || self.deadline())?;
                let Some(bound) = &*bound else { return Ok(()) };
                let (_, start, len) = piece.overlap(offset, local.len as u64);
                if !self.is_rehearsal {
                    self.add_piece(
                        handle,
                        bound,
                        op,
                        [offset, start],
                        local.part(0, len as usize),
                    )?;
                }
                (offset, local) = (offset + len, local.skip(len as usize));
                Ok(())
            });
            match planned {
                Ok(()) => return Ok(()),
                Err(cause) => self.recover(handle, offset, op, cause)?,
            }
        }
    }

    /// Adds work on one extent, which starts at `offset` of the region and `start` of the extent.
    #[inline]
    fn add_piece(
        &mut self,
        handle: &Arc<Handle>,
        bound: &Arc<Bound>,
        op: Op,
        [offset, start]: [u64; 2],
        local: Local,
    ) -> Result<()> {
        bound.tally.as_deref().map_or(Ok(()), |it| self.pay(it, op, start, local.len as u64))?;
        let key = self.extend_runs(handle, offset, bound);
        let follows = self.ordered && !self.works.is_empty();
        self.works.push(Work { op, key, offset: start, local, follows });
        self.offsets.push(offset);
        Ok(())
    }

    /// Counts an embedded client's work, after waiting until its tenant's rates have room.
    #[inline]
    fn pay(&mut self, tally: &Tally, op: Op, offset: u64, len: u64) -> Result<()> {
        if tally.meter.binds() {
            while let Some(free) = tally.meter.delay(Instant::now()) {
                if self.deadline().passed() {
                    return Err(error!(
                        TimedOut,
                        "the tenant's rate had no room within {:?}", self.timeout
                    ));
                }
                nap(self.deadline().min(Deadline::at(free)).left());
            }
            tally.meter.charge(1, len, Instant::now());
        }
        tally.record(op, offset, len);
        Ok(())
    }

    /// Makes room in the runs for one more piece of work, and returns the key for it.
    #[inline]
    fn extend_runs(&mut self, handle: &Arc<Handle>, offset: u64, bound: &Arc<Bound>) -> Key {
        let (link, key) = match &bound.route {
            Route::Mapped(_) => (None, Key::default()),
            Route::Linked(lanes, key) => (Some(lanes.mine()), *key),
        };
        let same_way = |run: &Run| match &run.way {
            Way::Mapped(last) => Arc::ptr_eq(last, bound),
            Way::Link(last) => link.is_some_and(|link| Arc::ptr_eq(last, link)),
        };
        let end = self.works.len() + 1;
        match self.runs.last_mut() {
            Some(run) if same_way(run) && Arc::ptr_eq(&run.handle, handle) => run.end = end,
            _ => {
                let way =
                    link.map_or_else(|| Way::Mapped(bound.clone()), |link| Way::Link(link.clone()));
                self.runs.push(Run { way, handle: handle.clone(), offset, end });
            }
        }
        key
    }

    pub(super) fn deadline(&mut self) -> Deadline {
        *self.deadline.get_or_insert_with(|| Deadline::after(self.timeout))
    }

    /// Posts all that may go now. In an ordered transfer, another link's turn comes when the last has finished.
    ///
    /// # Safety
    /// The local memory must be valid.
    #[inline]
    unsafe fn post(&mut self, poster: Poster) {
        while self.posted < self.runs.len()
            && (!self.ordered || (self.job.is_done() && self.job.fault().is_none()))
        {
            let (run, rest) = (&self.runs[self.posted], &self.runs[self.posted + 1..]);
            let last = self.posted
                + rest
                    .iter()
                    .take_while(|next| next.shares_link(run) && next.shares_client(run))
                    .count();
            let start = self.posted.checked_sub(1).map_or(0, |before| self.runs[before].end);
            let works = &mut self.works[start..self.runs[last].end];
            works[0].follows = false;
            self.posted = last + 1;
            // Work that alternates between links still shares system calls.
            let poster = if poster == Poster::Waits && self.posted < self.runs.len() {
                Poster::Polls
            } else {
                poster
            };
            // SAFETY: the caller vouches for the memory.
            unsafe {
                match &run.way {
                    Way::Link(link) => {
                        link.post_unless(&run.handle.client.fenced, works, &self.job, poster)
                    }
                    Way::Mapped(bound) => bound.route.run_mapped(works, &self.job),
                }
            }
        }
    }

    /// The links that posted work went to, each once.
    fn links(&self) -> SmallVec<[&Run; 2]> {
        let mut distinct = SmallVec::<[&Run; 2]>::new();
        let newest_first =
            self.runs[..self.posted].iter().rev().take(if self.ordered { 1 } else { usize::MAX });
        for run in newest_first.filter(|run| run.link().is_some()) {
            if !distinct.iter().any(|known| known.shares_link(run)) {
                distinct.push(run);
            }
        }
        distinct
    }

    /// Posts what has become due. True if nothing remains to wait for.
    #[inline]
    fn advance(&mut self, poster: Poster) -> bool {
        loop {
            // SAFETY: whoever started the transfer vouches for the memory.
            unsafe { self.post(poster) };
            match (self.job.is_done(), self.job.fault()) {
                (true, Some(_)) if self.rebound() => {}
                (done, fault) => {
                    return done && (self.posted == self.runs.len() || fault.is_some());
                }
            }
        }
    }

    /// Forgets the plan and its job, which has ended.
    pub(super) fn start_over(&mut self) {
        self.has_begun |= self.job.may_have_happened();
        (self.job, self.posted) = Default::default();
        self.works.clear();
        self.offsets.clear();
        self.runs.clear();
    }

    /// Waits until the transfer has ended or its deadline has passed.
    #[inline]
    pub fn wait(&mut self) {
        while self.failure.is_none() && !self.advance(Poster::Waits) {
            let deadline = self.deadline();
            let links: SmallVec<[&Link; 2]> =
                self.links().into_iter().filter_map(|run| Some(&**run.link()?)).collect();
            if !link::wait(&links, &self.job, deadline) {
                return;
            }
        }
    }

    /// True if [`Self::wait`] would not block. Otherwise `waker` is woken when that may have changed.
    pub fn poll(&mut self, waker: &Waker) -> bool {
        while self.failure.is_none() && !self.advance(Poster::Leaves) {
            let deadline = self.deadline();
            let links = self.links();
            for link in links.iter().filter_map(|run| run.link()) {
                link.poll();
            }
            if self.job.is_done() {
                continue;
            }
            if deadline.passed() {
                break;
            }
            self.job.wake_when_done(waker, Some(deadline));
            links.iter().filter_map(|run| run.link()).for_each(|link| link.watch());
            if !self.job.is_done() {
                return false;
            }
        }
        true
    }

    /// Keeps the transfer's memory for this thread's next one.
    #[inline]
    pub fn recycle(mut self: Box<Self>) {
        if self.works.capacity() <= SPARE_WORKS && Job::renew(&mut self.job) {
            self.works.clear();
            self.runs.clear();
            self.offsets.clear();
            (self.posted, self.refreshes, self.has_begun) = Default::default();
            let _ = SPARE.try_with(|spare| spare.set(Some(self)));
        }
    }
}
