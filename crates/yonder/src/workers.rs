//! Threads for work that blocks. They start on demand and end when idle.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use yonder_fabric::fork::{PerProcess, lock};

const MOST_THREADS: usize = 256;
const LINGER: Duration = Duration::from_secs(2);

/// Runs a client's work that blocks, for a caller that must not.
pub fn background(task: impl FnOnce() + Send + 'static) {
    static WORKERS: PerProcess<Workers> = PerProcess::empty();
    WORKERS.get_or_make(Workers::default).run(task);
}

pub struct Workers(Arc<Pool>, usize);

impl Default for Workers {
    fn default() -> Self {
        Self::up_to(MOST_THREADS)
    }
}

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    idle: usize,
}

impl Workers {
    pub fn up_to(threads: usize) -> Self {
        Self(Arc::default(), threads)
    }

    pub fn run(&self, task: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0.state);
        state.tasks.push_back(Box::new(task));
        if state.idle > 0 {
            self.0.arrived.notify_one();
        }
        if state.tasks.len() > state.idle && state.threads < self.1 {
            let pool = self.0.clone();
            match std::thread::Builder::new()
                .name("yonder-worker".into())
                .spawn(move || pool.work())
            {
                Ok(_) => state.threads += 1,
                Err(error) => {
                    tracing::warn!(%error, "cannot start a thread; work waits for another")
                }
            }
        }
    }
}

impl Pool {
    fn work(&self) {
        let mut state = lock(&self.state);
        loop {
            while let Some(task) = state.tasks.pop_front() {
                drop(state);
                task();
                state = lock(&self.state);
            }
            state.idle += 1;
            let waited;
            (state, waited) =
                self.arrived.wait_timeout(state, LINGER).unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            if waited.timed_out() && state.tasks.is_empty() {
                state.threads -= 1;
                return;
            }
        }
    }
}
