//! Wakes futures and sources at their deadlines, from one thread that starts on first use.

use std::collections::BTreeMap;
use std::sync::Once;
use std::task::Waker;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::wait::{Deadline, wake};

struct Alarms {
    due: BTreeMap<(Deadline, u64), Waker>,
    last_id: u64,
    /// When the thread will look next, if it sleeps with a limit.
    next_look: Option<Deadline>,
}

static ALARMS: Mutex<Alarms> =
    Mutex::new(Alarms { due: BTreeMap::new(), last_id: 0, next_look: None });
static CHANGED: Condvar = Condvar::new();

/// One wake-up, which dropping this cancels.
pub struct Alarm((Deadline, u64));

impl Alarm {
    /// Has `waker` woken once `deadline` has passed. It must not block.
    pub fn set(deadline: Deadline, waker: Waker) -> Self {
        static THREAD: Once = Once::new();
        THREAD.call_once(|| {
            if let Err(error) = std::thread::Builder::new().name("yonder-alarm".into()).spawn(ring)
            {
                tracing::error!(%error, "cannot start a thread; futures will miss their deadlines");
            }
        });
        let mut alarms = ALARMS.lock();
        alarms.last_id += 1;
        let key = (deadline, alarms.last_id);
        alarms.due.insert(key, waker);
        if alarms.next_look.is_none_or(|look| deadline < look) {
            alarms.next_look = Some(deadline);
            CHANGED.notify_one();
        }
        Self(key)
    }

    /// Whether its time has come.
    pub fn is_due(&self) -> bool {
        self.0.0.passed()
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // Dropping a waker runs foreign code, so it waits until the lock is released.
        let waker = ALARMS.lock().due.remove(&self.0);
        drop(waker);
    }
}

fn ring() {
    let mut alarms = ALARMS.lock();
    loop {
        while let Some(first) = alarms.due.first_entry().filter(|first| first.key().0.passed()) {
            let waker = first.remove();
            MutexGuard::unlocked(&mut alarms, || wake(waker));
        }
        // Sleeping on to a cancelled alarm's time spares a wake-up for each later one that is set.
        let planned = alarms.next_look.filter(|look| !look.passed());
        let first = alarms.due.first_key_value().map(|(key, _)| key.0);
        alarms.next_look = planned.into_iter().chain(first).min();
        match alarms.next_look {
            Some(look) => drop(CHANGED.wait_until(&mut alarms, look.instant())),
            None => CHANGED.wait(&mut alarms),
        }
    }
}
