//! A service as the program that runs it sees it.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::alarm::Alarm;
use yonder_fabric::wait::{Deadline, lazy_deadline};
use yonder_fabric::{ErrorKind, Result, error};

use super::caller::Caller;
use super::desk::{Desk, Taken};
use super::payload::Payload;
use super::receiver::{Receiver, timed_out};
use super::{Message, Offer, Request};
use crate::Address;
use crate::client::{Claim, Core};

/// How long closing waits for callers to confirm that their replies have come.
const FAREWELL: Duration = Duration::from_millis(500);
/// A request that comes just before a receive's deadline must not fail for that.
const LEAST_PULL: Duration = Duration::from_millis(500);

/// A name that receives calls and messages.
///
/// Clones are the same service, and any number of threads may receive. Callers take turns, and each
/// one's requests come in its order. Dropping the last clone [closes](Self::close) it.
#[derive(Clone)]
pub struct Service {
    pub(super) open: Arc<Open>,
    pub(super) timeout: Duration,
}

pub(super) struct Open {
    pub desk: Arc<Desk>,
    pub name: Option<String>,
    pub address: Address,
    pub claim: Mutex<Option<Claim>>,
    /// The callers at the time of closing, for whose replies the last clone waits.
    pub last_callers: Mutex<Vec<Arc<Caller>>>,
    pub _core: Arc<Core>,
}

impl Service {
    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.open.name.as_deref()
    }

    /// What [`Client::connect_to`](crate::Client::connect_to) takes to reach this very service.
    pub fn address(&self) -> Address {
        self.open.address
    }

    /// The same service with a limit on each wait for a request. By default there is none.
    ///
    /// A pull by [`receive`](Self::receive) that outlasts the limit goes on in the background, and its
    /// request comes later. One by [`receive_into`](Self::receive_into) cannot, so it fails; it gets
    /// at least half a second, and 20 s more for each GB.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { open: self.open.clone(), timeout }
    }

    /// Waits for the next call or message, and pulls its long items into fresh memory. One that cannot
    /// be had whole is passed over, and its sender told.
    #[inline]
    pub fn receive(&self) -> Result<Request> {
        let (desk, mut deadline) = (&self.open.desk, lazy_deadline(self.timeout));
        let defers = self.timeout != Duration::MAX;
        loop {
            let taken = Receiver::wait(desk, defers, &mut deadline)?;
            if let Some(request) = if defers { pull_aside(desk, taken) } else { make_whole(taken) }
            {
                return Ok(request.handed_over());
            }
            if deadline().passed() {
                return Err(timed_out());
            }
        }
    }

    /// Replies to a call, and then receives. That the caller has gone is no error here.
    #[inline]
    pub fn reply_and_receive<'a>(
        &self,
        request: &Request,
        reply: impl Into<Message<'a>>,
    ) -> Result<Request> {
        match request.reply(reply) {
            Err(cause) if !matches!(cause.kind(), ErrorKind::Unreachable | ErrorKind::TimedOut) => {
                Err(cause)
            }
            _ => self.receive(),
        }
    }

    /// The next request if there is one. A long one is pulled in the background, and comes later.
    pub fn try_receive(&self) -> Result<Option<Request>> {
        let (desk, mut receiver) = (&self.open.desk, Receiver::default());
        let outcome = next_whole(desk, &mut receiver, None);
        receiver.end(desk, desk.state.lock());
        outcome.transpose()
    }

    /// A [`receive`](Self::receive) as a future. Dropping it loses no request.
    pub fn receive_async(&self) -> Receiving {
        Receiving {
            service: self.clone(),
            receiver: Receiver::default(),
            deadline: None,
            alarm: None,
        }
    }

    /// Waits for the next request, and leaves it to the program to say where its items go.
    pub fn receive_offer(&self) -> Result<Offer> {
        self.next_offer(&mut lazy_deadline(self.timeout))
    }

    /// Receives into windows, as [`Offer::pull_into`] does. A request that doesn't fit is an error
    /// here and at its sender. One whose sender has died or given up is passed over.
    pub fn receive_into(&self, windows: &mut [&mut [u8]]) -> Result<Request> {
        let mut deadline = lazy_deadline(self.timeout);
        loop {
            let offer = self.next_offer(&mut deadline)?;
            match offer.within(deadline().left().max(LEAST_PULL)).pull_into(windows) {
                Err(cause) if cause.kind() != ErrorKind::TooLarge => {}
                outcome => return outcome,
            }
            if deadline().passed() {
                return Err(timed_out());
            }
        }
    }

    /// Fails every receive that waits at this moment, or else the next, with
    /// [`Interrupted`](ErrorKind::Interrupted).
    pub fn interrupt(&self) {
        self.open.desk.interrupt();
    }

    /// A descriptor for `epoll` and event loops. It is readable while [`try_receive`](Self::try_receive)
    /// may have something to report, and must not be read.
    pub fn fd(&self) -> Result<BorrowedFd<'_>> {
        self.open.desk.descriptor().map(AsFd::as_fd)
    }

    /// Frees the name, and fails every receive with [`Stale`](ErrorKind::Stale), or with the cause of
    /// its client's end if that came first. Requests that were not received fail at their senders as
    /// not having happened. The others can still be answered.
    pub fn close(&self) {
        self.open.close();
    }

    fn next_offer(&self, deadline: &mut impl FnMut() -> Deadline) -> Result<Offer> {
        loop {
            let offer = match Receiver::wait(&self.open.desk, false, &mut *deadline)? {
                Taken::Whole(request) => Some(Offer::of_whole(*request)),
                Taken::Arrived(arrived) => Offer::new(arrived),
            };
            if let Some(offer) = offer {
                return Ok(offer);
            }
            if deadline().passed() {
                return Err(timed_out());
            }
        }
    }
}

#[inline]
fn make_whole(taken: Taken) -> Option<Request> {
    let arrived = match taken {
        Taken::Whole(request) => return Some(*request),
        Taken::Arrived(arrived) => arrived,
    };
    if !arrived.body.listed && arrived.body.bytes.len() as u64 <= arrived.duty.caller.desk.max_len {
        return Some(Request {
            duty: arrived.duty,
            payload: Payload::of_one(arrived.body.bytes),
            return_buffer: None,
        });
    }
    Offer::new(arrived)?
        .pull_quietly()
        .inspect_err(|cause| tracing::debug!("passing over a request: {cause}"))
        .ok()
}

/// As [`make_whole`], but a request that must be pulled comes back to the desk when it has been.
#[inline]
fn pull_aside(desk: &Desk, taken: Taken) -> Option<Request> {
    match taken {
        Taken::Arrived(arrived) if arrived.body.lends() => {
            desk.pullers.run(move || {
                let caller = arrived.duty.caller.clone();
                caller.desk.pulled(&caller, make_whole(Taken::Arrived(arrived)).map(Box::new));
            });
            None
        }
        taken => make_whole(taken),
    }
}

/// The next request that needs no waiting. If there is none, `waker` is woken when there may be.
fn next_whole(
    desk: &Arc<Desk>,
    receiver: &mut Receiver,
    waker: Option<&Waker>,
) -> Option<Result<Request>> {
    /// A stream of requests that are passed over must not keep an event loop here.
    const MOST_LOOKS: usize = 1024;
    let mut has_polled = false;
    for _ in 0..MOST_LOOKS {
        let mut state = desk.state.lock();
        let Some(outcome) = receiver.look(&mut state, true) else {
            if !std::mem::replace(&mut has_polled, true) {
                let hot = state.lookout.take_over(false);
                drop(state);
                hot.iter().for_each(|trunk| _ = trunk.poll_once());
                continue;
            }
            waker.inspect(|&waker| receiver.sleep(desk, state, waker.clone()));
            return None;
        };
        desk.unlock(state);
        match outcome {
            Err(cause) => return Some(Err(cause)),
            Ok(taken) => {
                if let Some(request) = pull_aside(desk, taken) {
                    return Some(Ok(request.handed_over()));
                }
            }
        }
    }
    waker.inspect(|waker| waker.wake_by_ref());
    None
}

impl Open {
    fn close(&self) {
        let mut claim = self.claim.lock();
        // The name goes first, so that callers who hear of the end don't find it again.
        claim.take().map(|claim| claim.release(Deadline::after(self.desk.timeout)));
        self.last_callers
            .lock()
            .extend(self.desk.close(&error!(Stale, "the service has been closed")));
    }
}

impl Drop for Open {
    /// The program may exit next, so its last replies are seen off.
    fn drop(&mut self) {
        self.close();
        let (farewell, limit) = (Deadline::after(FAREWELL), Deadline::after(self.desk.timeout));
        let mut pause = Duration::from_micros(50);
        let callers = self.last_callers.get_mut();
        loop {
            // This and the client hold a caller. Any other holder is a request that has yet to be answered.
            let may_close =
                |caller: &Arc<Caller>| Arc::strong_count(caller) <= 2 && !farewell.passed();
            callers.retain(|caller| {
                !caller.is_closed() && (may_close(caller) || (caller.is_owed() && !limit.passed()))
            });
            if callers.is_empty() {
                return;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(10));
        }
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// The future of [`Service::receive_async`].
#[must_use = "it does nothing unless it is polled"]
pub struct Receiving {
    service: Service,
    receiver: Receiver,
    deadline: Option<Deadline>,
    alarm: Option<Alarm>,
}

impl Future for Receiving {
    type Output = Result<Request>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { service: Service { open, timeout }, receiver, deadline, alarm } = &mut *self;
        let mut outcome = next_whole(&open.desk, receiver, Some(context.waker()));
        if outcome.is_none() && *timeout != Duration::MAX {
            let deadline = *deadline.get_or_insert_with(|| Deadline::after(*timeout));
            *alarm = Some(Alarm::set(deadline, context.waker().clone()));
            outcome = deadline.passed().then(|| Err(timed_out()));
        }
        outcome
            .inspect(|_| receiver.end(&open.desk, open.desk.state.lock()))
            .map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        let desk = &self.service.open.desk;
        self.receiver.end(desk, desk.state.lock());
    }
}

impl fmt::Debug for Receiving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiving").finish_non_exhaustive()
    }
}
