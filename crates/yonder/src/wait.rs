//! Ending waits early, and the waits of libraries that build on Yonder.

use std::time::{Duration, Instant};

use yonder_fabric::{Error, Result, error, interrupt};

const SPIN: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Runs `work`, and cuts its waits short once `must_stop` is true, as for Ctrl-C.
///
/// This thread asks `must_stop` every 50 ms while it waits. From the first yes on, each call in `work`
/// ends as it would at its deadline, and undoing what it began gets up to 0.5 s. An error of `work`
/// then becomes [`Interrupted`](crate::ErrorKind::Interrupted), and still says whether the operation may
/// have happened. Calls can be nested, and the inner then stops with the outer.
#[inline]
pub fn interruptible<T>(
    must_stop: impl FnMut() -> bool,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match interrupt::watch(must_stop, work) {
        (Err(cause), true) => Err(interrupted().uncertain(cause.may_have_happened())),
        (outcome, _) => outcome,
    }
}

/// Sleeps, unless [`interruptible`] cuts that short. It is for a library's own waits between calls.
pub fn sleep(time: Duration) -> Result<()> {
    yonder_fabric::wait::nap(time);
    if interrupt::has_come() { Err(interrupted()) } else { Ok(()) }
}

/// Fails if [`interruptible`] says to stop. It is for long work that makes no call.
pub fn check_interrupt() -> Result<()> {
    sleep(Duration::ZERO)
}

fn interrupted() -> Error {
    error!(Interrupted, "the wait was interrupted")
}

/// The pauses of a loop that polls a region, since a write wakes nobody.
///
/// Its clock starts at the first pause, so a loop that never waits reads none.
///
/// ```no_run
/// # let region = yonder::attach()?.open("flags")?;
/// let mut backoff = yonder::Backoff::new(std::time::Duration::from_secs(5));
/// while region.fetch_add(0, 0)? == 0 {
///     if !backoff.pause()? {
///         return Err(yonder::error!(TimedOut, "nobody has raised the flag"));
///     }
/// }
/// # Ok::<(), yonder::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Backoff {
    timeout: Duration,
    start: Option<Instant>,
}

impl Backoff {
    /// Pauses for up to `timeout` in all.
    #[inline]
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, start: None }
    }

    /// What it was made with.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The time since its clock started.
    pub fn waited(&self) -> Duration {
        self.start.map_or(Duration::ZERO, |start| start.elapsed())
    }

    /// Whether the time is up, for a retry that needs no pause. This too starts the clock.
    pub fn is_over(&mut self) -> bool {
        self.start.get_or_insert_with(Instant::now).elapsed() >= self.timeout
    }

    /// Yields at first, and then [sleeps](sleep) for an eighth of the time waited so far, up to
    /// 10 ms. False if the time is up.
    pub fn pause(&mut self) -> Result<bool> {
        let waited = self.start.get_or_insert_with(Instant::now).elapsed();
        match self.timeout.checked_sub(waited).filter(|left| !left.is_zero()) {
            None => return Ok(false),
            Some(_) if waited < SPIN => std::thread::yield_now(),
            Some(left) => sleep((waited / 8).min(LONGEST_PAUSE).min(left))?,
        }
        Ok(true)
    }
}
