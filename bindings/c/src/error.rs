//! Status codes, each thread's last error, and the wall that no panic crosses.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_char;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use yonder::ErrorKind;

pub(crate) use self::yonder_status_t::*;

/// How a call ended. Later versions may add codes.
#[repr(i32)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum yonder_status_t {
    /// It succeeded.
    YONDER_OK = 0,
    /// There is nothing to give yet. Try again.
    YONDER_NOT_READY = 1,
    /// The handle is null, closed, of another type, or not of this process.
    YONDER_BAD_HANDLE = 2,
    /// The handle was made before a fork, and belongs to the parent.
    YONDER_FORKED = 3,
    /// A bug in the library.
    YONDER_INTERNAL = 4,
    /// A name, pointer, option or file that cannot be used.
    YONDER_INVALID_INPUT = 5,
    /// An offset or length that reaches outside a region, buffer or segment.
    YONDER_OUT_OF_RANGE = 6,
    /// An atomic on an offset that is not a multiple of 8.
    YONDER_MISALIGNED = 7,
    /// The region has been freed, or the service closed.
    YONDER_STALE = 8,
    /// Nothing has that name, or the key has no value.
    YONDER_NOT_FOUND = 9,
    /// The name is taken, or the key has a value.
    YONDER_ALREADY_EXISTS = 10,
    /// A node has reached its memory limit, or a segment is full.
    YONDER_OUT_OF_MEMORY = 11,
    /// The tenant may not do that.
    YONDER_PERMISSION_DENIED = 12,
    /// Two nodes hold different cluster keys.
    YONDER_WRONG_KEY = 13,
    /// The other side speaks no version of the protocol that this one does, or a segment is not of
    /// the layout or arena that its receiver has.
    YONDER_INCOMPATIBLE = 14,
    /// This host, device, kind of client or version of the library cannot do that.
    YONDER_UNSUPPORTED = 15,
    /// The limit on locked memory is too low to register memory with the NIC.
    YONDER_LOCKED_MEMORY = 16,
    /// A node is down, has restarted or is cut off.
    YONDER_UNREACHABLE = 17,
    /// The deadline passed.
    YONDER_TIMED_OUT = 18,
    /// A queue is full, or something else is using what this call would take.
    YONDER_BUSY = 19,
    /// The operating system or the NIC refused.
    YONDER_IO = 20,
    /// A message or text is over a limit, or doesn't fit the room that was given.
    YONDER_TOO_LARGE = 21,
    /// The service refused the request, or closed it unanswered.
    YONDER_REFUSED = 22,
    /// The receive was interrupted.
    YONDER_INTERRUPTED = 23,
    /// The client has been fenced, or its node was expelled. `yonder_reconnect` makes another.
    YONDER_FENCED = 24,
    /// The lock is not held.
    YONDER_NOT_HOLDER = 25,
    /// A party of the barrier has died or left.
    YONDER_MEMBER_LOST = 26,
    /// The tenant has reached one of its limits on a node.
    YONDER_OVER_QUOTA = 27,
    /// A record is not at the version that was expected.
    YONDER_CONFLICT = 28,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) enum Error {
    Core(yonder::Error),
    Own(Box<(yonder_status_t, String)>),
    /// Apart from the others, so that a polling loop allocates nothing.
    NotReady,
}

/// Builds an [`Error`] from a code and a format string.
macro_rules! error {
    ($status:ident, $($format:tt)+) => {
        $crate::error::Error::Own(Box::new(($crate::error::$status, format!($($format)+))))
    };
}
pub(crate) use error;

impl From<yonder::Error> for Error {
    fn from(error: yonder::Error) -> Self {
        Self::Core(error)
    }
}

impl<T> From<yonder::Failure<T>> for Error {
    fn from(failure: yonder::Failure<T>) -> Self {
        Self::Core(failure.error)
    }
}

pub(crate) fn status_of(error: &yonder::Error) -> yonder_status_t {
    match error.kind() {
        ErrorKind::InvalidInput => YONDER_INVALID_INPUT,
        ErrorKind::OutOfRange => YONDER_OUT_OF_RANGE,
        ErrorKind::Misaligned => YONDER_MISALIGNED,
        ErrorKind::Stale => YONDER_STALE,
        ErrorKind::NotFound => YONDER_NOT_FOUND,
        ErrorKind::AlreadyExists => YONDER_ALREADY_EXISTS,
        ErrorKind::OutOfMemory => YONDER_OUT_OF_MEMORY,
        ErrorKind::PermissionDenied => YONDER_PERMISSION_DENIED,
        ErrorKind::WrongKey => YONDER_WRONG_KEY,
        ErrorKind::Incompatible => YONDER_INCOMPATIBLE,
        ErrorKind::Unsupported => YONDER_UNSUPPORTED,
        ErrorKind::LockedMemory => YONDER_LOCKED_MEMORY,
        ErrorKind::Unreachable => YONDER_UNREACHABLE,
        ErrorKind::TimedOut => YONDER_TIMED_OUT,
        ErrorKind::Busy => YONDER_BUSY,
        ErrorKind::Io => YONDER_IO,
        ErrorKind::TooLarge => YONDER_TOO_LARGE,
        ErrorKind::Refused => YONDER_REFUSED,
        ErrorKind::Interrupted => YONDER_INTERRUPTED,
        ErrorKind::Fenced => YONDER_FENCED,
        ErrorKind::NotHolder => YONDER_NOT_HOLDER,
        ErrorKind::MemberLost => YONDER_MEMBER_LOST,
        ErrorKind::OverQuota => YONDER_OVER_QUOTA,
        ErrorKind::Conflict => YONDER_CONFLICT,
        _ => YONDER_INTERNAL,
    }
}

thread_local! {
    /// The message with its NUL, and whether the operation may have happened.
    static LAST: RefCell<(Vec<u8>, bool)> = const { RefCell::new((Vec::new(), false)) };
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result) -> yonder_status_t {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => YONDER_OK,
        Ok(Err(error)) => report(error),
        Err(panic) => report_panic(panic),
    }
}

#[cold]
#[inline(never)]
fn report(error: Error) -> yonder_status_t {
    match error {
        Error::Core(error) => remember(status_of(&error), &error, error.may_have_happened()),
        Error::Own(own) => remember(own.0, &own.1, false),
        Error::NotReady => remember(YONDER_NOT_READY, &"it is not ready yet", false),
    }
}

#[cold]
#[inline(never)]
fn report_panic(panic: Box<dyn Any + Send>) -> yonder_status_t {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    remember(YONDER_INTERNAL, &format_args!("a bug in Yonder: {text}"), true)
}

fn remember(
    status: yonder_status_t,
    message: &dyn std::fmt::Display,
    may_have_happened: bool,
) -> yonder_status_t {
    let _ = LAST.try_with(|last| {
        let (text, uncertain) = &mut *last.borrow_mut();
        text.clear();
        let _ = write!(text, "{message}");
        // A peer's words may hold a NUL, which would hide the rest.
        text.retain(|&byte| byte != 0);
        text.push(0);
        *uncertain = may_have_happened;
    });
    status
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_error_message() -> *const c_char {
    let last = LAST.try_with(|last| match &last.borrow().0[..] {
        [] => c"no error".as_ptr(),
        text => text.as_ptr().cast(),
    });
    last.unwrap_or(c"a thread that is ending keeps no message".as_ptr())
}

/// False if this thread's last failed operation did not happen and never will. True if it may have
/// happened, in whole or in part, or may still; `yonder_settle` waits until it no longer can.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_error_may_have_happened() -> bool {
    LAST.try_with(|last| last.borrow().1).unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(guard(|| panic!("lost {}\0 bytes", 7)), YONDER_INTERNAL);
        // SAFETY: the message lasts until the next failure.
        let message = unsafe { CStr::from_ptr(yonder_error_message()) };
        assert_eq!(message, c"a bug in Yonder: lost 7 bytes");
        assert!(yonder_error_may_have_happened());
    }

    #[test]
    fn every_kind_of_error_has_the_code_of_its_name() {
        let source = include_str!("../../../crates/yonder-fabric/src/error.rs");
        let (_, kinds) = source.split_once("pub enum ErrorKind {").unwrap();
        let kinds = kinds.lines().map(str::trim).take_while(|line| *line != "}");
        let kinds: Vec<_> =
            kinds.filter(|line| !line.is_empty() && !line.starts_with('/')).collect();
        assert!(kinds.contains(&"TimedOut,"));
        let arms = include_str!("error.rs").replace('_', "").to_lowercase();
        for kind in kinds {
            let name = kind.trim_end_matches(',').to_lowercase();
            assert!(arms.contains(&format!("::{name} => yonder{name},")), "{kind} has no code");
        }
    }
}
