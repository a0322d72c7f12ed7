//! Threads for work that blocks. They start on demand and end when idle.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const MOST_THREADS: usize = 256;
const LINGER: Duration = Duration::from_secs(2);

/// Runs a client's work that blocks, for a caller that must not.
pub fn background(task: impl FnOnce() + Send + 'static) {
    static WORKERS: std::sync::LazyLock<Workers> = std::sync::LazyLock::new(Workers::default);
    WORKERS.run(task);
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
        let mut state = self.0.state.lock();
        state.tasks.push_back(Box::new(task));
        self.0.arrived.notify_one();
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
        let mut state = self.state.lock();
        loop {
            while let Some(task) = state.tasks.pop_front() {
                parking_lot::MutexGuard::unlocked(&mut state, task);
            }
            state.idle += 1;
            let timed_out = self.arrived.wait_for(&mut state, LINGER).timed_out();
            state.idle -= 1;
            if timed_out && state.tasks.is_empty() {
                state.threads -= 1;
                return;
            }
        }
    }
}
