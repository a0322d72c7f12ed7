//! Operations that have been started and not yet waited for.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use yonder_fabric::{Error, Result, error};

use super::transfer::Transfer;

/// An error that hands back what the call took.
#[non_exhaustive]
pub struct Failure<T> {
    /// What went wrong.
    pub error: Error,
    /// The bytes that were passed in. It is `None` for an atomic, and where the work may still use them.
    pub value: Option<T>,
}

impl<T> fmt::Debug for Failure<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<T> fmt::Display for Failure<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> std::error::Error for Failure<T> {}

impl<T> From<Failure<T>> for Error {
    fn from(failure: Failure<T>) -> Self {
        failure.error
    }
}

/// An operation under way: a future that works on any executor, and that can also be
/// [waited for](Self::wait).
///
/// It makes progress whether or not it is polled. Its deadline counts from the first poll or wait.
/// Dropping it lets the work go on, and [`Client::settle`](crate::Client::settle) waits for that.
#[must_use = "dropping it discards the outcome"]
pub struct Pending<T: Send + Unpin + 'static> {
    /// Absent if the operation has ended already.
    transfer: Option<Box<Transfer>>,
    error: Option<Error>,
    value: Option<T>,
    /// Makes an atomic's value.
    from_former: Option<fn(u64) -> T>,
}

impl Pending<u64> {
    pub(super) fn of_word(started: Result<Box<Transfer>>) -> Self {
        Self::new(started, None, Some(|former| former))
    }
}

impl<T: Send + Unpin + 'static> Pending<T> {
    #[inline]
    pub(super) fn done(value: T) -> Self {
        Self { transfer: None, error: None, value: Some(value), from_former: None }
    }

    #[inline]
    pub(super) fn of_bytes(started: Result<Box<Transfer>>, bytes: T) -> Self {
        Self::new(started, Some(bytes), None)
    }

    #[inline]
    fn new(
        started: Result<Box<Transfer>>,
        value: Option<T>,
        from_former: Option<fn(u64) -> T>,
    ) -> Self {
        match started {
            Ok(transfer) => Self { transfer: Some(transfer), error: None, value, from_former },
            Err(error) => Self { transfer: None, error: Some(error), value, from_former },
        }
    }

    /// Blocks until the operation has ended or its deadline has passed.
    #[inline]
    pub fn wait(mut self) -> Result<T, Failure<T>> {
        if let Some(transfer) = &mut self.transfer {
            transfer.wait();
        }
        self.finish()
    }

    /// Ends the operation as if its deadline had passed now.
    pub fn cancel(mut self) -> Result<T, Failure<T>> {
        self.finish()
    }

    #[inline]
    fn finish(&mut self) -> Result<T, Failure<T>> {
        if let Some(mut transfer) = self.transfer.take() {
            match transfer.finish() {
                Ok(former) => {
                    self.value = self.value.take().or(self.from_former.map(|make| make(former)))
                }
                Err(error) => self.error = Some(error),
            }
            if !transfer.is_settled() {
                transfer.leave(self.value.take(), true);
            }
            transfer.recycle();
        }
        match (self.error.take(), self.value.take()) {
            (None, Some(value)) => Ok(value),
            (Some(error), value) => Err(Failure { error, value }),
            (None, None) => Err(Failure {
                error: error!(InvalidInput, "the future was polled after its end"),
                value: None,
            }),
        }
    }
}

impl<T: Send + Unpin + 'static> Future for Pending<T> {
    type Output = Result<T, Failure<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.transfer.as_mut().is_none_or(|transfer| transfer.poll(context.waker())) {
            true => Poll::Ready(self.finish()),
            false => Poll::Pending,
        }
    }
}

impl<T: Send + Unpin + 'static> Drop for Pending<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(transfer) = &mut self.transfer {
            transfer.leave(self.value.take(), false);
        }
    }
}

impl<T: Send + Unpin + 'static> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
