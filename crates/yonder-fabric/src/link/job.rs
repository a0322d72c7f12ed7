//! The completion of a group of work, shared by the caller and the links that carry it.

use std::sync::atomic::{
    AtomicBool, AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, SeqCst},
    fence,
};
use std::sync::{Arc, mpsc};
use std::task::Waker;

use parking_lot::Mutex;

use super::Fault;
use crate::fork::PerProcess;
use crate::wait::{Deadline, wake};

/// Counts outstanding work, and remembers how it ended.
#[derive(Default)]
pub struct Job {
    remaining: AtomicUsize,
    /// Bit 0 is set by a success, and bit n by the fault numbered n.
    outcomes: AtomicU32,
    former: AtomicU64,
    /// Whether `watch` holds anything, so that plain completions take no lock.
    watched: AtomicBool,
    watch: Mutex<Watch>,
    /// How many works have been posted. Only their poster changes it.
    posted: AtomicUsize,
    failures: Mutex<Vec<Failure>>,
}

/// A piece of work that has failed.
#[derive(Debug, Clone, Copy)]
pub struct Failure {
    /// Its work's place among those of the job, in the order of their posting.
    pub work: usize,
    /// Where it starts in that work.
    pub start: usize,
    /// Its length.
    pub len: usize,
    /// Why it failed.
    pub fault: Fault,
}

impl Failure {
    /// The one fault that stands for a work's pieces, and denies nothing that they may have done;
    /// and where the first of them starts.
    pub(crate) fn of_work(failures: &[Self], work: usize) -> Option<(Fault, usize)> {
        let mut own = failures.iter().filter(|failure| failure.work == work);
        let first = own.next()?;
        let fault = match first.fault {
            _ if own.any(|later| later.fault == Fault::Lost) => Fault::Lost,
            Fault::Stale if first.start > 0 => Fault::Interrupted,
            Fault::Broken | Fault::Cancelled if first.start > 0 => Fault::Lost,
            fault => fault,
        };
        Some((fault, first.start))
    }
}

#[derive(Default)]
struct Watch {
    waker: Option<Waker>,
    deadline: Option<Deadline>,
    kept: Option<Box<dyn Send>>,
}

impl Job {
    /// Makes `job` as good as new. False if something else still refers to it.
    #[inline]
    pub fn renew(job: &mut Arc<Self>) -> bool {
        if Arc::strong_count(job) > 1 {
            return false;
        }
        // There are no weak references, so it is this thread's alone, as `Arc::get_mut` would find
        // with a locked instruction.
        fence(Acquire);
        if job.watched.load(Relaxed) || job.fault().is_some() {
            *job.watch.lock() = Watch::default();
            job.failures.lock().clear();
            job.watched.store(false, Relaxed);
        }
        job.outcomes.store(0, Relaxed);
        job.former.store(0, Relaxed);
        job.posted.store(0, Relaxed);
        true
    }

    /// Whether all work posted so far has ended.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.remaining.load(SeqCst) == 0
    }

    /// The fault that best explains the failures so far.
    #[inline]
    pub fn fault(&self) -> Option<Fault> {
        let faults = self.outcomes.load(Acquire) >> 1;
        Fault::ALL.get(faults.trailing_zeros() as usize).copied()
    }

    /// Whether a link broke with some of the work under way.
    pub fn is_lost(&self) -> bool {
        self.outcomes.load(Acquire) & (1 << Fault::Lost as u8) != 0
    }

    /// Whether any of the work has happened, may have, or may still.
    pub fn may_have_happened(&self) -> bool {
        !self.is_done() || self.is_lost() || self.outcomes.load(Acquire) & 1 != 0
    }

    /// The former value that the last atomic found.
    pub fn former(&self) -> u64 {
        self.former.load(Relaxed)
    }

    /// Has `waker` woken when the job is done, or by a sweep after `deadline`. The caller must check
    /// [`Self::is_done`] afterwards.
    pub fn wake_when_done(&self, waker: &Waker, deadline: Option<Deadline>) {
        let mut watch = self.watch.lock();
        (watch.waker, watch.deadline) = (Some(waker.clone()), deadline);
        self.watched.store(true, SeqCst);
    }

    /// Keeps `value` alive until the job is done.
    pub fn keep(&self, value: Box<dyn Send>) {
        *self.watch.lock() = Watch { kept: Some(value), ..Watch::default() };
        self.watched.store(true, SeqCst);
        if self.is_done() {
            let kept = self.watch.lock().kept.take();
            drop(kept);
        }
    }

    /// Records the end of work that needed no link.
    ///
    /// # Safety
    /// `former` must be null, or valid for writing a word.
    #[inline]
    pub(super) unsafe fn record(&self, outcome: Result<u64, Fault>, former: Option<*mut u8>) {
        if let (Ok(value), Some(place)) = (outcome, former) {
            self.former.store(value, Relaxed);
            if !place.is_null() {
                // SAFETY: the caller vouches for the place.
                unsafe { place.cast::<u64>().write_unaligned(value) };
            }
        }
        let bits = match outcome {
            Err(Fault::Interrupted) => 1 | 1 << Fault::Stale as u8,
            _ => 1 << Fault::encode(&outcome),
        };
        if self.outcomes.load(Relaxed) & bits != bits {
            self.outcomes.fetch_or(bits, SeqCst);
        }
    }

    /// The pieces that have failed so far.
    pub fn take_failures(&self) -> Vec<Failure> {
        if self.fault().is_none() { vec![] } else { std::mem::take(&mut self.failures.lock()) }
    }

    #[cold]
    pub(super) fn note_failure(&self, failure: Failure) {
        self.failures.lock().push(failure);
    }

    /// Numbers the next `count` works, and returns the first number.
    #[inline]
    pub(super) fn number(&self, count: usize) -> usize {
        let first = self.posted.load(Relaxed);
        self.posted.store(first + count, Relaxed);
        first
    }

    #[inline]
    pub(super) fn expect(&self, count: usize) {
        self.remaining.fetch_add(count, SeqCst);
    }

    /// Counts one piece as ended. True if [`Self::announce`] is now due.
    #[inline]
    pub(super) fn count_down(&self) -> bool {
        self.remaining.fetch_sub(1, SeqCst) == 1 && self.watched.load(SeqCst)
    }

    /// Runs foreign code, so no lock may be held.
    pub(super) fn announce(&self) {
        let mut guard = self.watch.lock();
        // The poster may have added work since, and what it has left here is then for that.
        if !self.is_done() {
            return;
        }
        let watch = std::mem::take(&mut *guard);
        drop(guard);
        if let Some(kept) = watch.kept {
            drop_elsewhere(kept);
        }
        if let Some(waker) = watch.waker {
            wake(waker);
        }
    }

    pub(super) fn take_overdue_waker(&self) -> Option<Waker> {
        if !self.watched.load(Relaxed) {
            return None;
        }
        let mut watch = self.watch.lock();
        watch.deadline.take_if(|deadline| deadline.passed())?;
        watch.waker.take()
    }
}

/// Drops a value on a thread of its own. Giving back a buffer or a handle waits for the node, which
/// the progress thread must never do.
fn drop_elsewhere(value: Box<dyn Send>) {
    static JANITOR: PerProcess<mpsc::Sender<Box<dyn Send>>> = PerProcess::empty();
    let janitor = JANITOR.get_or_make(|| {
        let (sender, values) = mpsc::channel();
        let thread = std::thread::Builder::new().name("yonder-janitor".into());
        if let Err(error) = thread.spawn(move || values.into_iter().for_each(drop)) {
            tracing::error!(%error, "cannot start a thread; abandoned buffers will leak");
        }
        sender
    });
    if let Err(unsent) = janitor.send(value) {
        std::mem::forget(unsent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_announcement_leaves_the_next_work_its_buffer() {
        let job = Job::default();
        job.expect(1);
        job.wake_when_done(Waker::noop(), None);
        assert!(job.count_down());
        job.expect(1);
        job.keep(Box::new(vec![0; 8]));
        job.announce();
        assert!(job.watch.lock().kept.is_some());
        assert!(job.count_down());
        job.announce();
        assert!(job.watch.lock().kept.is_none());
    }
}
