//! Calls and messages that have been started and not yet waited for, and replies.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use yonder_fabric::alarm::Alarm;
use yonder_fabric::pipe::Watch;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context as _, Error, Result, error};

use super::exchange::Exchange;
use super::line::Line;
use super::payload::{Payload, Store};
use super::promise::Promise;
use super::wire::SmallBytes;
use crate::Buffer;
use crate::workers::background;

/// What a service has answered. As a slice it is all its items, end to end.
pub struct Reply {
    pub(super) payload: Payload,
    pub(super) pushed: bool,
}

impl Reply {
    #[inline]
    pub(super) fn of_one(bytes: SmallBytes) -> Self {
        Self { payload: Payload::of_one(bytes), pushed: false }
    }

    /// All its items, end to end.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.payload.bytes()
    }

    /// Its items, one by one.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.payload.items()
    }

    /// Whether the service wrote it into the return buffer itself.
    pub fn was_pushed(&self) -> bool {
        self.pushed
    }

    /// The return buffer, if the call had one. It starts with the reply.
    pub fn into_buffer(self) -> Option<Buffer> {
        match self.payload.store {
            Store::Returned(buffer) => Some(*buffer),
            _ => None,
        }
    }
}

impl Deref for Reply {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes()
    }
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("lens", &self.payload.lens).finish_non_exhaustive()
    }
}

/// A call under way: a future that works on any executor, and that can also be [waited for](Self::wait).
///
/// Its deadline counts from the first poll or wait. Dropping it lets the call go on until then,
/// and discards the reply.
#[must_use = "dropping it discards the reply"]
pub struct Call {
    stage: Stage,
    line: Arc<Line>,
    timeout: Duration,
    deadline: Option<Deadline>,
}

enum Stage {
    /// With what wakes a future.
    Started(Exchange, Option<Box<(Waker, Alarm, Option<Watch>)>>),
    /// Another thread does what an executor's must not wait for.
    Finishing(Arc<Promise<Reply>>),
    Ended(Option<Error>),
}

impl Call {
    #[inline]
    pub(super) fn new(
        line: &Arc<Line>,
        started: Result<Exchange>,
        timeout: Duration,
        deadline: Option<Deadline>,
    ) -> Self {
        let stage = match started {
            Ok(exchange) => Stage::Started(exchange, None),
            Err(cause) => Stage::Ended(Err::<(), _>(cause).context(line).err()),
        };
        Self { stage, line: line.clone(), timeout, deadline }
    }

    /// Blocks until the reply has come or the deadline has passed.
    #[inline]
    pub fn wait(mut self) -> Result<Reply> {
        match std::mem::replace(&mut self.stage, Stage::Ended(None)) {
            Stage::Started(exchange, _) => {
                let outcome = exchange.wait(|| self.deadline());
                exchange.finish(&self.line, outcome, self.timeout)
            }
            Stage::Finishing(promise) => promise.wait(),
            Stage::Ended(failure) => Err(failure.unwrap_or_else(spent)),
        }
    }

    fn deadline(&mut self) -> Deadline {
        *self.deadline.get_or_insert_with(|| Deadline::after(self.timeout))
    }

    /// The outcome, if there is one. Otherwise `waker` is woken when there may be.
    fn look(&mut self, waker: &Waker) -> Option<Result<super::wire::Body>> {
        let deadline = self.deadline();
        let Stage::Started(Exchange { leg, id: Some(id), .. }, waking) = &mut self.stage else {
            return Some(Ok(Default::default()));
        };
        let polled = || {
            leg.trunk().filter(|trunk| trunk.poll_once()).and_then(|_| leg.take(*id, Some(waker)))
        };
        if let Some(outcome) = leg.take(*id, Some(waker)).or_else(polled) {
            return Some(outcome);
        }
        if deadline.passed() {
            return Some(leg.give_up(*id));
        }
        if !waking.as_ref().is_some_and(|known| known.0.will_wake(waker) && known.2.is_some()) {
            let watch = leg.trunk().map(|trunk| trunk.watch());
            *waking = Some(Box::new((waker.clone(), Alarm::set(deadline, waker.clone()), watch)));
        }
        None
    }
}

pub(super) fn spent() -> Error {
    error!(InvalidInput, "the future was polled after its end")
}

impl Future for Call {
    type Output = Result<Reply>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.stage {
            Stage::Ended(failure) => return Poll::Ready(Err(failure.take().unwrap_or_else(spent))),
            Stage::Finishing(promise) => return promise.poll(context.waker()),
            Stage::Started(..) => {}
        }
        let Some(outcome) = self.look(context.waker()) else { return Poll::Pending };
        let Stage::Started(exchange, _) = std::mem::replace(&mut self.stage, Stage::Ended(None))
        else {
            return Poll::Ready(Err(spent()));
        };
        if !exchange.finish_blocks(&outcome) {
            return Poll::Ready(exchange.finish(&self.line, outcome, self.timeout));
        }
        let (promise, line, timeout) =
            (Arc::<Promise<_>>::default(), self.line.clone(), self.timeout);
        self.stage = Stage::Finishing(promise.clone());
        background(move || promise.keep(exchange.finish(&line, outcome, timeout)));
        self.poll(context)
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Started(Exchange { leg, id: Some(id), loans, .. }, _) = &mut self.stage {
            leg.leave(
                *id,
                loans.take(),
                self.deadline.unwrap_or_else(|| Deadline::after(self.timeout)),
            );
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// A message or reply under way, which ends when its buffers are free again. It is a future, and can
/// also be [waited for](Self::wait).
///
/// Dropping it lets the work go on. If a message then fails, the next `send` or `flush` says so.
#[must_use = "dropping it discards the outcome"]
pub struct Delivery(pub(super) Delivering);

pub(super) enum Delivering {
    Message(Call),
    Reply(Arc<Promise<()>>),
}

impl Delivery {
    /// Blocks until it has ended or its deadline has passed.
    #[inline]
    pub fn wait(self) -> Result<()> {
        match self.0 {
            Delivering::Message(call) => call.wait().map(drop),
            Delivering::Reply(promise) => promise.wait(),
        }
    }

    /// Ends a long message as if its deadline had passed now. It must not be polled afterwards.
    #[doc(hidden)]
    pub fn take_back(&mut self) {
        if let Delivering::Message(Call { stage, .. }) = &mut self.0
            && let Stage::Started(Exchange { leg, id: Some(id), loans: Some(_), .. }, _) = stage
        {
            drop(leg.give_up(*id));
            *stage = Stage::Ended(None);
        }
    }
}

impl Future for Delivery {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            Delivering::Message(call) => Pin::new(call).poll(context).map_ok(drop),
            Delivering::Reply(promise) => promise.poll(context.waker()),
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
