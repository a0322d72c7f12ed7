//! Every kind of work under way, behind one type of handle.

use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};

use rustix::event::{EventfdFlags, eventfd};
use yonder::{Buffer, Call, Death, Delivery};

use crate::arguments::{In, Out};
use crate::error::{Error, Result, error, guard, yonder_status_t};
use crate::handle::{Handle, yonder_notifier_t, yonder_pending_t, yonder_reply_t};
use crate::message::Answer;
use crate::store::found;

/// What a pending operation gave. The fields that are not its own are zero.
#[repr(C)]
pub struct yonder_result_t {
    /// The word that an atomic found, or whether a deleted key had a value.
    pub former: u64,
    /// The reply to a call or the value of a get, which the program must close.
    pub reply: yonder_reply_t,
}

pub(crate) type Pending = Mutex<Work>;

pub(crate) enum Work {
    Copy(yonder::Pending<Buffer>),
    Borrowing(Borrowing),
    Atomic(yonder::Pending<u64>),
    Call(Call),
    Delivery(Delivery),
    Death(Death),
    Get(yonder_store::Pending<Option<Vec<u8>>>),
    Put(yonder_store::Pending<()>),
    Delete(yonder_store::Pending<bool>),
}

/// Work on the program's own memory, which is taken back from the links however this ends.
pub(crate) struct Borrowing(pub(crate) Option<yonder::Pending<()>>);

impl Drop for Borrowing {
    fn drop(&mut self) {
        drop(self.0.take().map(yonder::Pending::cancel));
    }
}

enum Outcome {
    Nothing,
    Former(u64),
    Reply(Answer),
}

impl Work {
    fn wait(self) -> Result<Outcome> {
        Ok(match self {
            Self::Copy(copy) => copy.wait().map(|_| Outcome::Nothing)?,
            Self::Borrowing(mut work) => {
                work.0.take().map(yonder::Pending::wait).transpose().map(|_| Outcome::Nothing)?
            }
            Self::Atomic(atomic) => Outcome::Former(atomic.wait()?),
            Self::Call(call) => Outcome::Reply(call.wait()?.into()),
            Self::Delivery(delivery) => delivery.wait().map(|()| Outcome::Nothing)?,
            Self::Death(death) => death.wait().map(|()| Outcome::Nothing)?,
            Self::Get(get) => Outcome::Reply(found(get.wait()?)?),
            Self::Put(put) => put.wait().map(|()| Outcome::Nothing)?,
            Self::Delete(delete) => Outcome::Former(delete.wait()?.into()),
        })
    }

    fn poll(&mut self, waker: &Waker) -> Poll<Result<Outcome>> {
        fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
            Pin::new(future).poll(&mut Context::from_waker(waker))
        }
        Poll::Ready(Ok(match self {
            Self::Copy(copy) => ready!(poll(copy, waker)).map(|_| Outcome::Nothing)?,
            Self::Borrowing(Borrowing(work)) => {
                let ended =
                    ready!(work.as_mut().map_or(Poll::Ready(Ok(())), |work| poll(work, waker)));
                *work = None;
                ended.map(|()| Outcome::Nothing)?
            }
            Self::Atomic(atomic) => Outcome::Former(ready!(poll(atomic, waker))?),
            Self::Call(call) => Outcome::Reply(ready!(poll(call, waker))?.into()),
            Self::Delivery(delivery) => ready!(poll(delivery, waker)).map(|()| Outcome::Nothing)?,
            Self::Death(death) => ready!(poll(death, waker)).map(|()| Outcome::Nothing)?,
            Self::Get(get) => Outcome::Reply(found(ready!(poll(get, waker))?)?),
            Self::Put(put) => ready!(poll(put, waker)).map(|()| Outcome::Nothing)?,
            Self::Delete(delete) => Outcome::Former(ready!(poll(delete, waker))?.into()),
        }))
    }
}

impl Outcome {
    fn give(self, result: &Out<yonder_result_t>) -> Result {
        match self {
            Self::Former(former) => {
                result.set(yonder_result_t { former, reply: yonder_reply_t::NULL })
            }
            Self::Reply(reply) if result.is_wanted() => {
                result.set(yonder_result_t { former: 0, reply: yonder_reply_t::new(reply)? });
            }
            _ => {}
        }
        Ok(())
    }
}

pub(crate) type Notifier = Arc<Bell>;

/// An eventfd, which stays open while an operation may ring it.
pub(crate) struct Bell(OwnedFd);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

/// The body of an exported function that starts work.
#[inline]
pub(crate) fn start(
    pending: Out<yonder_pending_t>,
    work: impl FnOnce() -> Result<Work>,
) -> yonder_status_t {
    let issue = || Ok(yonder_pending_t { id: yonder_pending_t::issue(work()?.into())? });
    guard(|| pending.fill("pending", issue))
}

/// Waits for an operation, returns how it ended, and closes its handle. Its deadline counts from
/// the first wait or test, unless it is a store's. `result` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_wait(
    pending: yonder_pending_t,
    result: Out<yonder_result_t>,
) -> yonder_status_t {
    guard(|| {
        let result = result.cleared();
        pending.take()?.into_inner().unwrap_or_else(PoisonError::into_inner).wait()?.give(&result)
    })
}

/// As `yonder_wait` if the operation has ended. Otherwise this returns `YONDER_NOT_READY`, and the
/// notifier becomes readable when it is worth testing again. `notifier` and `result` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_test(
    pending: yonder_pending_t,
    notifier: In<yonder_notifier_t>,
    result: Out<yonder_result_t>,
) -> yonder_status_t {
    guard(|| {
        let (result, held) = (result.cleared(), pending.get()?);
        let waker = match notifier.optional() {
            Some(notifier) => Waker::from(Arc::clone(&*notifier.get()?)),
            None => Waker::noop().clone(),
        };
        // The lock is kept until the handle is closed, so one thread alone gets the outcome.
        let mut work = held.lock().unwrap_or_else(PoisonError::into_inner);
        let Poll::Ready(outcome) = work.poll(&waker) else { return Err(Error::NotReady) };
        held.close()?;
        outcome?.give(&result)
    })
}

/// Closes a handle. Work on the program's own memory is given up, so that memory is free again. Other
/// work goes on unwatched. `yonder_settle` waits for what may still touch a region.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_pending_close(pending: yonder_pending_t) -> yonder_status_t {
    guard(|| pending.close_and_wait().map(drop))
}

/// Makes a notifier, which any number of pending operations can share.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_notifier_new(notifier: Out<yonder_notifier_t>) -> yonder_status_t {
    guard(|| {
        notifier.fill("notifier", || {
            let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
                .map_err(|cause| error!(YONDER_IO, "cannot make an eventfd: {cause}"))?;
            let fd = bell.as_raw_fd();
            Ok(yonder_notifier_t { id: yonder_notifier_t::issue(Arc::new(Bell(bell)))?, fd })
        })
    })
}

/// Makes a notifier unreadable again. Call this first, and then test the operations.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_notifier_clear(notifier: yonder_notifier_t) -> yonder_status_t {
    guard(|| notifier.get().map(|bell| _ = rustix::io::read(&bell.0, &mut [0; 8])))
}

/// Closes a notifier. Take its descriptor out of any `epoll` set first.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_notifier_close(notifier: yonder_notifier_t) -> yonder_status_t {
    guard(|| notifier.close())
}
