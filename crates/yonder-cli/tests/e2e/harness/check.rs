//! Assertions, and waiting with a deadline.

use std::fmt::Debug;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use yonder::{Error, ErrorKind};

use super::scaled;

/// How long anything may take. It only bounds a failure, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `attempt` until it succeeds. If it never does, the last error is in the panic.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(scaled(1, 10));
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(Instant::now() < deadline, "gave up on {what}; last: {last:?}"),
        }
        thread::sleep(pause);
        pause = (pause + pause / 4).min(Duration::from_millis(50));
    }
}

/// Repeats `look` until what it sees is `good`, and returns that.
#[track_caller]
pub fn until<T: Debug>(what: &str, mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    eventually(what, || {
        let seen = look();
        if good(&seen) { Ok(seen) } else { Err(seen) }
    })
}

/// Runs work that has no deadline of its own, so that a hang fails one test and not the run.
#[track_caller]
pub fn within_patience<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = mpsc::channel();
    thread::spawn(move || done.send(work()).is_ok());
    result.recv_timeout(PATIENCE).expect("the work panicked or hung")
}

/// Asserts that a call failed with `kind`.
#[track_caller]
pub fn fails<T>(result: Result<T, impl Into<Error>>, kind: ErrorKind) -> Error {
    let Err(error) = result.map_err(Into::<Error>::into) else {
        panic!("the call succeeded, but should have failed with {kind:?}");
    };
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Asserts that a call failed with `kind`, names its `cause`, and claims to have done nothing.
#[track_caller]
pub fn refused<T>(result: Result<T, impl Into<Error>>, kind: ErrorKind, cause: &str) {
    let error = fails(result, kind);
    assert_mentions(&error.to_string(), cause);
    assert!(!error.may_have_happened(), "a refusal that may have happened: {error}");
}

/// Asserts that `text` contains `words`, in any case.
#[track_caller]
pub fn assert_mentions(text: &str, words: &str) {
    assert!(text.to_lowercase().contains(&words.to_lowercase()), "no {words:?} in: {text}");
}

/// Like `assert_eq!`, but shows the first difference and not megabytes.
#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len(), "the lengths differ");
    if actual != expected {
        let at = actual.iter().zip(expected).take_while(|(a, b)| a == b).count();
        let near = at..actual.len().min(at + 16);
        panic!(
            "at byte {at} of {}: {:02x?} in place of {:02x?}",
            actual.len(),
            &actual[near.clone()],
            &expected[near]
        );
    }
}
