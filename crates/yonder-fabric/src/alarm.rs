//! Wakes futures and sources at their deadlines, from one thread that starts on first use.

use std::collections::BTreeMap;
use std::task::Waker;
use std::thread::{self, Thread};

use parking_lot::{Mutex, MutexGuard};

use crate::fork::PerProcess;
use crate::wait::{Deadline, wake};

#[derive(Default)]
struct Alarms {
    due: BTreeMap<(Deadline, u64), Waker>,
    last_id: u64,
    /// When the thread will look next, if it sleeps with a limit.
    next_look: Option<Deadline>,
    thread: Option<Thread>,
}

fn alarms() -> MutexGuard<'static, Alarms> {
    static ALARMS: PerProcess<Mutex<Alarms>> = PerProcess::empty();
    ALARMS.get_or_make(Mutex::default).lock()
}

/// One wake-up, which dropping this cancels.
pub struct Alarm((Deadline, u64));

impl Alarm {
    /// Has `waker` woken once `deadline` has passed. It must not block.
    pub fn set(deadline: Deadline, waker: Waker) -> Self {
        let mut alarms = alarms();
        if alarms.thread.is_none() {
            alarms.thread = start();
        }
        alarms.last_id += 1;
        let key = (deadline, alarms.last_id);
        alarms.due.insert(key, waker);
        if alarms.next_look.is_none_or(|look| deadline < look) {
            alarms.next_look = Some(deadline);
            alarms.thread.iter().for_each(Thread::unpark);
        }
        Self(key)
    }

    /// Whether its time has come.
    pub fn is_due(&self) -> bool {
        std::time::Instant::now() >= self.0.0.instant()
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // Dropping a waker runs foreign code, so it waits until the lock is released.
        let waker = alarms().due.remove(&self.0);
        drop(waker);
    }
}

#[cold]
fn start() -> Option<Thread> {
    let started = thread::Builder::new().name("yonder-alarm".into()).spawn(ring);
    let started = started.inspect_err(
        |error| tracing::error!(%error, "cannot start a thread; futures will miss their deadlines"),
    );
    Some(started.ok()?.thread().clone())
}

fn ring() {
    let mut alarms = alarms();
    loop {
        while let Some(first) = alarms.due.first_entry().filter(|first| first.key().0.passed()) {
            let waker = first.remove();
            MutexGuard::unlocked(&mut alarms, || wake(waker));
        }
        // Sleeping on to a cancelled alarm's time spares a wake-up for each later one that is set.
        let planned = alarms.next_look.filter(|look| !look.passed());
        let first = alarms.due.first_key_value().map(|(key, _)| key.0);
        let look = planned.into_iter().chain(first).min();
        alarms.next_look = look;
        MutexGuard::unlocked(&mut alarms, || look.map_or_else(thread::park, Deadline::park));
    }
}
