//! Work in the background.

use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use yonder::{Error, ErrorKind, Result};
use yonder_fabric::Context;
use yonder_fabric::interrupt::with_grace;

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    Builder::new().name(name.into()).spawn(work).context("cannot start a thread")
}

/// Tidies up. After a silence or a broken link, a thread keeps trying for a while.
pub fn insist(mut attempt: impl FnMut() -> Result<()> + Send + 'static) {
    const MOST_TRIES: usize = 50;
    const PAUSE: Duration = Duration::from_millis(200);
    let may_pass = |cause: Error| {
        matches!(cause.kind(), ErrorKind::TimedOut | ErrorKind::Unreachable | ErrorKind::Busy)
    };
    if with_grace(&mut attempt).is_err_and(may_pass) {
        let again = move |_| {
            std::thread::sleep(PAUSE);
            attempt().is_err_and(may_pass)
        };
        let _ = spawn("yonder-tidy", move || (0..MOST_TRIES).all(again));
    }
}
