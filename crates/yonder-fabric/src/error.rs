//! The one error type, which also travels between nodes.

use std::{fmt, io, sync::Arc};

use serde::{Deserialize, Serialize};

/// A result whose error is [`Error`] unless it says otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`], for programs to act on.
// The order of the variants is part of the control protocol: add new ones at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, option or file that cannot be used.
    InvalidInput,
    /// An offset or length that reaches outside a region or buffer.
    OutOfRange,
    /// An atomic operation on an offset that is not a multiple of 8.
    Misaligned,
    /// The handle's region has been freed, or its service closed.
    Stale,
    /// Nothing has that name.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// A node has reached its memory limit.
    OutOfMemory,
    /// The tenant may not do that.
    PermissionDenied,
    /// Two nodes hold different cluster keys.
    WrongKey,
    /// The other side speaks no version of the protocol that this one does.
    Incompatible,
    /// This host, device or kind of client cannot do that.
    Unsupported,
    /// The limit on locked memory is too low to register memory with the NIC.
    LockedMemory,
    /// A node is down, has restarted or is cut off.
    Unreachable,
    /// The deadline passed.
    TimedOut,
    /// A bounded queue is full; try again once earlier work has finished.
    Busy,
    /// The operating system or the NIC refused.
    Io,
    /// A message is over a limit, or doesn't fit its windows or its return buffer.
    TooLarge,
    /// The service refused the request, dropped it unanswered, or panicked over it.
    Refused,
    /// The wait was interrupted.
    Interrupted,
    /// The client has been fenced, or its node was expelled. It stays unusable: make another.
    Fenced,
    /// The lock is not held under that fencing number through this handle.
    NotHolder,
    /// A member of the barrier has died or left.
    MemberLost,
    /// The tenant has reached one of its limits on a node.
    OverQuota,
    /// A record is not at the version that was expected.
    Conflict,
}

/// What went wrong, and whether the operation may have taken effect all the same.
#[derive(Clone, Serialize, Deserialize)]
pub struct Error(Arc<Details>);

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    uncertain: bool,
}

impl Error {
    /// An error for an operation that did not happen.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), uncertain: false }))
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// False if the operation did not happen and never will. True if it may have happened, in whole
    /// or in part, or may still happen; `Client::settle` waits until it no longer can.
    pub fn may_have_happened(&self) -> bool {
        self.0.uncertain
    }

    /// The text, without the remark that it may have happened.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The same error, with what was being tried before its text.
    #[cold]
    #[must_use]
    pub fn context(self, attempt: impl fmt::Display) -> Self {
        Self::new(self.kind(), format!("{attempt}: {}", self.message())).uncertain(self.0.uncertain)
    }

    /// The same error, after an earlier attempt or part that `may_have_happened`.
    #[doc(hidden)]
    pub fn after(self, may_have_happened: bool) -> Self {
        if may_have_happened { self.uncertain(true) } else { self }
    }

    /// The same error with this answer to [`Self::may_have_happened`], for libraries that build on Yonder.
    #[must_use]
    pub fn uncertain(mut self, uncertain: bool) -> Self {
        Arc::make_mut(&mut self.0).uncertain = uncertain;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = if self.0.uncertain { " (it may have happened, or may still)" } else { "" };
        write!(f, "{}{outcome}", self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        let kind = match cause.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            io::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
            _ => ErrorKind::Io,
        };
        Self::new(kind, cause.to_string())
    }
}

/// Builds an [`Error`] from a kind and a format string, as in `error!(NotFound, "no key {key:?}")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+))
    };
}

/// Says what was being tried when something failed.
pub trait Context<T> {
    /// Puts `attempt` before the cause's own text.
    fn context(self, attempt: impl fmt::Display) -> Result<T>;
}

impl<T> Context<T> for Result<T> {
    #[inline]
    fn context(self, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| cause.context(attempt))
    }
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::from(cause).context(attempt))
    }
}

impl<T> Context<T> for rustix::io::Result<T> {
    fn context(self, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(io::Error::from).context(attempt)
    }
}
