//! Polling, since nobody at the holder could wake a waiter.

use std::time::{Duration, Instant};

use yonder::Result;

const SPIN: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// A wait whose clock starts at the first pause, so that a call that never waits reads none.
pub struct Wait {
    pub timeout: Duration,
    start: Option<Instant>,
}

impl Wait {
    #[inline]
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, start: None }
    }

    pub fn waited(&self) -> Duration {
        self.start.map_or(Duration::ZERO, |start| start.elapsed())
    }

    /// For a step that needs no pause.
    pub fn is_over(&mut self) -> bool {
        self.start.get_or_insert_with(Instant::now).elapsed() >= self.timeout
    }

    /// Pauses for an eighth of the time waited so far. False if the time is up.
    pub fn pause(&mut self) -> Result<bool> {
        let waited = self.start.get_or_insert_with(Instant::now).elapsed();
        match self.timeout.checked_sub(waited).filter(|left| !left.is_zero()) {
            None => return Ok(false),
            Some(_) if waited < SPIN => std::thread::yield_now(),
            Some(left) => yonder::sleep((waited / 8).min(LONGEST_PAUSE).min(left))?,
        }
        Ok(true)
    }
}
