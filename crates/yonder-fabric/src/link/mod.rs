//! Links: queues of work towards one peer, driven by whichever thread waits for them.
//!
//! A caller posts and polls on its own thread. The progress thread takes over only when the caller
//! goes to sleep, or has started work and looked away.

pub(crate) mod frame;
#[cfg(test)]
mod fuzz;
mod job;
mod queue;
mod route;
mod staging;
mod work;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

pub use job::{Failure, Job};
pub(crate) use queue::Queue;
pub use route::{Lanes, Route};
pub(crate) use staging::Staging;
pub use work::{Anchor, Fault, Local, Op, Work};

use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::traffic::{Arbiter, Gauge};
use crate::wait::{Backoff, Deadline, thread_waker, wake};

/// A link that has this much work waiting refuses more.
pub const QUEUE_LIMIT: usize = 1 << 20;
/// Sweeps between two looks for futures whose deadline has passed.
const SWEEPS_PER_DEADLINE_CHECK: u32 = 4;

/// Moves a queue's work over one connection. An error breaks the link. Once a carrier is dropped,
/// nothing in this process touches the work's local memory.
pub(crate) trait Carrier: Send {
    /// The most bytes of `work` that may go in one piece.
    fn piece_limit(&self, work: &Work) -> usize;

    /// Whether small unsent work is better left to share a system call with what comes next.
    fn gathers(&self, _queue: &Queue, _newest: &Work) -> bool {
        false
    }

    /// Sends what there is room for. True if anything moved.
    fn send(&mut self, queue: &mut Queue) -> io::Result<bool>;

    /// Completes what has been answered. True if anything moved.
    fn receive(&mut self, queue: &mut Queue) -> io::Result<bool>;

    /// Stops using the local memory of the work that was sent last.
    fn release_newest(&mut self) {}

    /// What to sleep on until there is more to do, or `None` if there is already.
    fn arm(&mut self, queue: &mut Queue) -> io::Result<Option<(BorrowedFd<'_>, Interest)>>;

    /// Whether it waits for room to send, which a sleeper must then wait for too.
    fn is_blocked(&self) -> bool {
        false
    }
}

/// What the poster does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Poster {
    /// It waits for the job, so the work is sent at once.
    Waits,
    /// It may post more, and then polls or watches the link until the job is done.
    Polls,
    /// It may do anything, so the progress thread looks after the work.
    Leaves,
}

/// One connection to a peer.
pub struct Link {
    state: Mutex<State>,
    broken: AtomicBool,
    pub(crate) arbiter: Arbiter,
    ticket: Ticket,
}

#[derive(Default)]
struct State {
    carrier: Option<Box<dyn Carrier>>,
    queue: Queue,
    /// The sweeps so far, while they go on.
    sweeps: Option<u32>,
    /// Whether a caller has posted or polled since the last sweep.
    attended: bool,
    /// Whether a caller has polled since the last sweep.
    polled: bool,
    armed: Option<Interest>,
}

impl Link {
    pub(crate) fn new(engine: &Engine, carrier: impl Carrier + 'static) -> Arc<Self> {
        let state = Mutex::new(State { carrier: Some(Box::new(carrier)), ..State::default() });
        engine.add(|ticket| Self {
            state,
            broken: AtomicBool::new(false),
            arbiter: Arbiter::default(),
            ticket,
        })
    }

    /// Has it count its work from now on, in a gauge that nothing else writes.
    pub fn count_in(&self, gauge: Arc<Gauge>) {
        self.state.lock().queue.gauge = Some(gauge);
    }

    /// Queues `works`, one after another, as a part of `job`.
    ///
    /// # Safety
    /// Their local memory must stay valid, and otherwise unused, until the job is done. Memory with
    /// no anchor is also free once [`Self::detach`] returns.
    pub unsafe fn post(&self, works: &[Work], job: &Arc<Job>, poster: Poster) {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.post_unless(&AtomicBool::new(false), works, job, poster) }
    }

    /// Makes `job` wait for the end of all work posted so far.
    pub fn mark(&self, job: &Arc<Job>) {
        // No extent has this key, so it is refused, but like all work it ends in its turn.
        let marker = Work {
            op: Op::Read,
            key: Default::default(),
            offset: 0,
            local: Local::EMPTY,
            follows: false,
        };
        // SAFETY: the work has no local memory.
        unsafe { self.post(&[marker], job, Poster::Leaves) };
    }

    /// [`Self::post`] for a client that can be fenced. Once `fenced` is set, a [mark](Self::mark)
    /// comes after all its work.
    ///
    /// # Safety
    /// As for [`Self::post`].
    pub unsafe fn post_unless(
        &self,
        fenced: &AtomicBool,
        works: &[Work],
        job: &Arc<Job>,
        poster: Poster,
    ) {
        let Some(newest) = works.last() else { return };
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let fenced = fenced.load(Relaxed);
        let refusal = match state.carrier {
            _ if fenced => Fault::Fenced,
            None => Fault::Broken,
            Some(_) => Fault::Busy,
        };
        // Empty work only marks a place in the queue, and a recall relies on its being taken.
        let has_room = state.queue.len() < QUEUE_LIMIT || newest.local.len == 0;
        let Some(carrier) = state.carrier.as_mut().filter(|_| has_room && !fenced) else {
            for work in works {
                job.note_failure(Failure {
                    work: job.number(1),
                    start: 0,
                    len: work.local.len,
                    fault: refusal,
                });
            }
            // SAFETY: no place is given.
            return unsafe { job.record(Err(refusal), None) };
        };
        let pieces =
            works.iter().map(|work| state.queue.push(work, carrier.piece_limit(work), job));
        job.expect(pieces.sum());
        let sends = match poster {
            Poster::Waits => true,
            Poster::Polls => false,
            Poster::Leaves => !carrier.gathers(&state.queue, newest),
        };
        if sends {
            let result = carrier.send(&mut state.queue);
            self.check(state, result);
        }
        if poster == Poster::Leaves {
            state.attended = true;
            self.start_sweeps(state);
        }
        self.unlock(guard);
    }

    /// Sends and completes what it can without blocking. True if anything moved.
    pub fn poll(&self) -> bool {
        let Some(mut state) = self.state.try_lock() else { return false };
        (state.attended, state.polled) = (true, true);
        let moved = self.advance(&mut state);
        self.unlock(state);
        moved
    }

    /// Has the progress thread see all work posted so far to its end.
    pub fn watch(&self) {
        let mut state = self.state.lock();
        state.queue.watched = state.queue.len();
        self.arm(&mut state);
        self.unlock(state);
    }

    /// Cancels the part of `job` that is unsent, and lets go of all its memory that has no anchor.
    pub fn detach(&self, job: &Arc<Job>) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if let Some(carrier) = state.carrier.as_mut().filter(|_| state.queue.newest_sent_is_of(job))
        {
            carrier.release_newest();
        }
        state.queue.detach(job);
        self.start_sweeps(state);
        self.unlock(guard);
    }

    /// Destroys the connection and fails all its work.
    pub fn close(&self) {
        let mut state = self.state.lock();
        self.shut(&mut state);
        self.unlock(state);
    }

    /// Whether any work has not ended.
    pub fn has_work(&self) -> bool {
        self.state.lock().queue.len() > 0
    }

    /// Whether the connection has ended.
    #[inline]
    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    fn advance(&self, state: &mut State) -> bool {
        let Some(carrier) = &mut state.carrier else { return false };
        if state.queue.len() == 0 {
            return false;
        }
        let mut exchange = || {
            let moved = carrier.send(&mut state.queue)? | carrier.receive(&mut state.queue)?;
            // Completions make room, and a sleeper would not come back to use it.
            Ok(moved | (moved && state.queue.unsent() > 0 && carrier.send(&mut state.queue)?))
        };
        let result = exchange();
        self.check(state, result)
    }

    fn check(&self, state: &mut State, result: io::Result<bool>) -> bool {
        result.unwrap_or_else(|error| {
            tracing::debug!(%error, "a link broke");
            self.shut(state);
            true
        })
    }

    fn shut(&self, state: &mut State) {
        self.broken.store(true, Relaxed);
        state.carrier = None;
        state.queue.fail_all();
    }

    fn arm(&self, state: &mut State) {
        let Some(carrier) = state.carrier.as_mut().filter(|_| state.queue.watched > 0) else {
            return;
        };
        let mut arm = || {
            carrier.send(&mut state.queue)?;
            match carrier.arm(&mut state.queue)? {
                Some((fd, interest)) => {
                    state.armed = Some(interest);
                    self.ticket.arm(fd, interest)?;
                }
                None => self.ticket.kick(),
            }
            Ok(true)
        };
        let result = arm();
        self.check(state, result);
    }

    fn start_sweeps(&self, state: &mut State) {
        if state.sweeps.is_none() {
            state.sweeps = Some(0);
            self.ticket.start_sweeps();
        }
    }

    /// Releases the lock, and then wakes those whose jobs have ended.
    #[inline]
    fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let blocked = |state: &State| state.carrier.as_ref().is_some_and(|c| c.is_blocked());
        if state.queue.watched > 0 && state.armed == Some(Interest::Read) && blocked(&state) {
            self.arm(&mut state);
        }
        while let Some(job) = state.queue.finished.pop() {
            if state.queue.finished.is_empty() {
                drop(state);
                return job.announce();
            }
            MutexGuard::unlocked(&mut state, || job.announce());
        }
    }
}

impl Source for Link {
    fn drive(&self) -> Turn {
        let mut state = self.state.lock();
        state.armed = None;
        let moved = state.queue.watched > 0 && self.advance(&mut state);
        let more = moved && state.queue.watched > 0;
        if !more {
            self.arm(&mut state);
        }
        self.unlock(state);
        if more { Turn::Busy } else { Turn::Done }
    }

    fn rest(&self) -> bool {
        false
    }

    fn sweep(&self) -> bool {
        let Some(mut state) = self.state.try_lock() else { return true };
        let sweeps = state.sweeps.unwrap_or(0).wrapping_add(1);
        let go_on = std::mem::take(&mut state.attended) || state.queue.len() > 0;
        state.sweeps = go_on.then_some(sweeps);
        if !std::mem::take(&mut state.polled) && state.queue.watched < state.queue.len() {
            state.queue.watched = state.queue.len();
            self.arm(&mut state);
        }
        let mut overdue = vec![];
        if sweeps.is_multiple_of(SWEEPS_PER_DEADLINE_CHECK) {
            overdue.extend(state.queue.jobs().filter_map(|job| job.take_overdue_waker()));
        }
        self.unlock(state);
        overdue.into_iter().for_each(wake);
        go_on
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// Drives `links` until `job` is done. False if the deadline came first.
pub fn wait(links: &[&Link], job: &Job, deadline: Deadline) -> bool {
    let mut backoff = Backoff::default();
    while !job.is_done() {
        if links.iter().fold(false, |moved, link| link.poll() | moved) {
            backoff.reset();
        } else if backoff.spin() {
            continue;
        } else {
            job.wake_when_done(&thread_waker(), None);
            links.iter().for_each(|link| link.watch());
            while !job.is_done() && !deadline.passed() {
                deadline.park();
            }
        }
        if !job.is_done() {
            crate::interrupt::look();
            if deadline.passed() {
                return false;
            }
        }
    }
    backoff.reset();
    true
}

/// The same for a job that several threads may wait for. It has room for one waker, so this naps instead.
pub fn wait_shared(link: &Link, job: &Job, deadline: Deadline) -> bool {
    let mut backoff = Backoff::default();
    while !job.is_done() && !deadline.passed() {
        if link.poll() {
            backoff.reset();
        } else if !backoff.spin() {
            crate::wait::nap(deadline.left().min(std::time::Duration::from_millis(1)));
        }
    }
    job.is_done()
}
