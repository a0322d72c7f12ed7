//! Operations that have been started, and the thread that makes batches of them.

use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use yonder::{Result, error};

use super::handle::{Handle, check};
use crate::record::Kind;

const MOST_QUEUED: usize = 1 << 14;
const MOST_AT_ONCE: usize = 256;

/// Whether a key had a value or a change had an effect, and the value of a get.
type Answer = (bool, Vec<u8>);

/// An operation under way: a future that works on any executor, and that can also be
/// [waited for](Self::wait). It goes on whether or not it is polled or kept.
#[must_use = "dropping it discards the outcome"]
pub struct Pending<T> {
    slot: Arc<Slot>,
    finish: fn(Answer) -> Result<T>,
}

#[derive(Default)]
struct Slot {
    state: Mutex<(Option<Result<Answer>>, Option<Waker>)>,
    filled: Condvar,
}

impl Slot {
    fn fill(&self, answer: Result<Answer>) {
        let (_, waker) = std::mem::replace(&mut *self.state.lock(), (Some(answer), None));
        self.filled.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Pending<T> {
    /// Blocks until the operation has ended. If [`yonder::interruptible`] cuts that short, it goes on.
    pub fn wait(self) -> Result<T> {
        loop {
            let mut state = self.slot.state.lock();
            self.slot.filled.wait_while_for(
                &mut state,
                |it| it.0.is_none(),
                Duration::from_millis(50),
            );
            if let Some(outcome) = self.take(&mut state.0) {
                return outcome;
            }
            drop(state);
            yonder::check_interrupt().map_err(|cause| cause.uncertain(true))?;
        }
    }

    fn take(&self, answer: &mut Option<Result<Answer>>) -> Option<Result<T>> {
        Some(std::mem::replace(answer.as_mut()?, Err(taken())).and_then(self.finish))
    }
}

fn taken() -> yonder::Error {
    static TAKEN: OnceLock<yonder::Error> = OnceLock::new();
    TAKEN.get_or_init(|| error!(InvalidInput, "the future was polled after its end")).clone()
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.slot.state.lock();
        state.1 = state.0.is_none().then(|| context.waker().clone());
        self.take(&mut state.0).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

struct Job {
    /// `None` for a get.
    kind: Option<Kind>,
    key: Vec<u8>,
    value: Vec<u8>,
    slot: Arc<Slot>,
}

/// Dropping it waits for the operations that have been started.
pub struct Queue {
    handle: Arc<Handle>,
    worker: OnceLock<Result<(mpsc::SyncSender<Job>, JoinHandle<()>)>>,
}

impl Queue {
    pub fn new(handle: Arc<Handle>) -> Self {
        Self { handle, worker: OnceLock::new() }
    }

    pub fn start<T>(
        &self,
        kind: Option<Kind>,
        key: Vec<u8>,
        value: Vec<u8>,
        finish: fn(Answer) -> Result<T>,
    ) -> Pending<T> {
        let slot = Arc::<Slot>::default();
        let started = check(&key, &value)
            .and_then(|()| self.push(Job { kind, key, value, slot: slot.clone() }));
        started.unwrap_or_else(|refusal| slot.fill(Err(refusal)));
        Pending { slot, finish }
    }

    fn push(&self, job: Job) -> Result<()> {
        let worker = self.worker.get_or_init(|| {
            let (handle, (jobs, inbox)) = (self.handle.clone(), mpsc::sync_channel(MOST_QUEUED));
            Ok((jobs, crate::threads::spawn("async", move || work(&handle, &inbox))?))
        });
        let sent = worker.as_ref().map_err(Clone::clone)?.0.try_send(job);
        sent.map_err(|_| error!(Busy, "{MOST_QUEUED} operations are under way already"))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(Ok((jobs, thread))) = self.worker.take() {
            drop(jobs);
            // A waker may drop the last handle.
            if thread.thread().id() != std::thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

fn work(handle: &Handle, inbox: &mpsc::Receiver<Job>) {
    while let Ok(first) = inbox.recv() {
        let jobs: Vec<_> = [first].into_iter().chain(inbox.try_iter().take(MOST_AT_ONCE)).collect();
        let mut rest = &jobs[..];
        while let Some(part) = rest.split_off(..independent(rest)).filter(|it| !it.is_empty()) {
            let (gets, changes): (Vec<_>, Vec<_>) = part.iter().partition(|it| it.kind.is_none());
            get(handle, &gets);
            change(handle, &changes);
        }
    }
}

/// How many of the first jobs can have their gets made before their changes.
fn independent(jobs: &[Job]) -> usize {
    let mut changed = HashSet::new();
    let is_bound = |index: &usize| match &jobs[*index] {
        Job { kind: None, key, .. } => changed.contains(key),
        Job { key, .. } => {
            changed.insert(key);
            false
        }
    };
    (0..jobs.len()).find(is_bound).unwrap_or(jobs.len())
}

fn get(handle: &Handle, jobs: &[&Job]) {
    let (keys, mut left): (Vec<_>, Vec<_>) = jobs.iter().map(|it| (&it.key[..], Some(it))).unzip();
    let call = handle.get(&keys, &mut |index, value| {
        let answer = (value.is_some(), value.unwrap_or_default().to_vec());
        left[index].take().inspect(|job| job.slot.fill(Ok(answer)));
    });
    if let Err(cause) = call {
        left.into_iter().flatten().for_each(|job| job.slot.fill(Err(cause.clone())));
    }
}

fn change(handle: &Handle, jobs: &[&Job]) {
    // Each was checked when it was started.
    let changes = jobs.iter().filter_map(|it| handle.prepare(it.kind?, &it.key, &it.value).ok());
    let mut changes: Vec<_> = changes.collect();
    let call = handle.change(&mut changes);
    for (job, change) in jobs.iter().zip(&changes) {
        job.slot.fill(handle.verdict(change, &call).map(|has_effect| (has_effect, vec![])));
    }
}
