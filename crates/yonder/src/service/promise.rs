//! An outcome that another thread supplies, within a deadline of its own.

use std::task::{Poll, Waker};

use parking_lot::Mutex;
use yonder_fabric::Result;
use yonder_fabric::wait::{thread_waker, wake};

use super::call::spent;

pub struct Promise<T>(Mutex<State<T>>);

enum State<T> {
    Open(Option<Waker>),
    Kept(Option<Result<T>>),
}

impl<T> Default for Promise<T> {
    fn default() -> Self {
        Self(Mutex::new(State::Open(None)))
    }
}

impl<T> Promise<T> {
    pub fn keep(&self, outcome: Result<T>) {
        let before = std::mem::replace(&mut *self.0.lock(), State::Kept(Some(outcome)));
        if let State::Open(Some(waker)) = before {
            wake(waker);
        }
    }

    pub fn poll(&self, waker: &Waker) -> Poll<Result<T>> {
        match &mut *self.0.lock() {
            State::Kept(outcome) => Poll::Ready(outcome.take().unwrap_or_else(|| Err(spent()))),
            State::Open(waiting) => {
                *waiting = Some(waker.clone());
                Poll::Pending
            }
        }
    }

    pub fn wait(&self) -> Result<T> {
        loop {
            match self.poll(&thread_waker()) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => std::thread::park(),
            }
        }
    }
}
