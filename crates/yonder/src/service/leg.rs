//! A caller's end of one pipe to one running service, and the requests that are under way on it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use yonder_fabric::alarm::Alarm;
use yonder_fabric::pipe::{Haste, Pipe, Sink, Trunk};
use yonder_fabric::wait::{Deadline, Pacer, thread_waker, wake, waker_from};
use yonder_fabric::{Error, Result, error};

use super::flow::Conduit;
use super::loans::Loans;
use super::requests::{Left, Request, Requests, place};
use super::wire::{Body, Header, Kind, Sighting, decode_failure};
use crate::Address;
use crate::client::{Plug, Switchboard};
use crate::protocol::{Reached, Token};

const MOST_REQUESTS: usize = 1 << 14;
const MOST_WAITING_BYTES: usize = 64 << 20;

/// It takes requests from the start, and sends them once it is connected.
pub struct Leg {
    pub connected: OnceLock<Connected>,
    state: Mutex<Requests>,
    /// Grows whenever a waiter has cause to look.
    events: AtomicU64,
    pub load: AtomicUsize,
    /// It takes no more requests.
    ended: AtomicBool,
    switchboard: Arc<Switchboard>,
    token: Token,
}

pub struct Connected {
    conduit: Conduit,
    pub address: Address,
    pub reached: Reached,
}

impl Leg {
    pub fn new(switchboard: &Arc<Switchboard>) -> Arc<Self> {
        let (connected, state, events, load, ended) = Default::default();
        let token = switchboard.token();
        let leg = Arc::new(Self {
            connected,
            state,
            events,
            load,
            ended,
            switchboard: switchboard.clone(),
            token,
        });
        switchboard.plug(token, leg.clone(), false).unwrap_or_else(|cause| leg.fail(&cause));
        leg
    }

    pub fn connect(self: &Arc<Self>, pipe: Pipe, address: Address, reached: Reached) {
        pipe.listen(Arc::downgrade(self) as Weak<dyn Sink>);
        let mut state = self.state.lock();
        if state.end.is_some() {
            return;
        }
        let connected = self.connected.get_or_init(|| Connected {
            conduit: Conduit::new(pipe),
            address,
            reached,
        });
        // Sleepers come back to watch the pipe.
        let Requests { requests, due, .. } = &mut *state;
        due.extend(requests.iter_mut().filter_map(|(_, request)| request.waker.take()));
        state.resume(&connected.conduit);
        self.unlock(state);
    }

    /// Notes why dialling has failed. False, and the leg's end, if no request waits for another try.
    /// While it `is_new`, the request that it was made for may have yet to start.
    pub fn is_wanted_despite(&self, cause: Error, is_new: bool) -> bool {
        let mut state = self.state.lock();
        if state.open == 0 && !(is_new && state.last_serial == 0) {
            state.end.get_or_insert(cause.clone());
            self.ended.store(true, Release);
        }
        state.delay = Some(cause);
        state.end.is_none()
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ended.load(Acquire)
    }

    #[inline]
    pub fn trunk(&self) -> Option<&Arc<Trunk>> {
        self.connected.get().map(|connected| connected.conduit.pipe.trunk())
    }

    /// Starts a request, and returns its id. A plain message that leaves at once has none.
    /// `Ok(Err(_))` means that the leg has ended, so another should be tried.
    #[inline]
    pub fn start(
        &self,
        kind: Kind,
        listed: bool,
        body: &[&[u8]],
        may_gather: bool,
    ) -> Result<Result<Option<u64>>> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if let Some(end) = &state.end {
            return Ok(Err(end.clone()));
        }
        let is_full = state.requests.len() >= MOST_REQUESTS
            || state.out.waiting_bytes() >= MOST_WAITING_BYTES;
        // A farewell is needed most when the leg is full.
        if is_full
            && (!matches!(kind, Kind::Ping | Kind::Flush)
                || state.requests.len() >= 2 * MOST_REQUESTS)
        {
            return Err(error!(
                Busy,
                "{MOST_REQUESTS} requests are under way, or {MOST_WAITING_BYTES} bytes wait for room"
            ));
        }
        state.last_serial += 1;
        let id = state.last_serial << 16 | state.requests.vacant_key() as u64;
        let (header, haste) = (
            Header::new(kind, id, listed),
            if may_gather && state.open > 0 { Haste::Soon } else { Haste::Now },
        );
        let sent = self
            .connected
            .get()
            .and_then(|to| state.out.try_send(&to.conduit, header, body, haste));
        match sent {
            Some(end) if kind == Kind::Message => {
                state.unconfirmed = end;
                return Ok(Ok(None));
            }
            Some(_) => {}
            None => state.out.defer(header, body),
        }
        state.requests.insert(Request { id, kind, sent, outcome: None, waker: None, left: None });
        state.open += 1;
        self.load.store(state.open, Relaxed);
        Ok(Ok(Some(id)))
    }

    /// A request's outcome, which ends it. If there is none yet, `waker` is woken when there may be.
    #[inline]
    pub fn take(&self, id: u64, waker: Option<&Waker>) -> Option<Result<Body>> {
        let mut state = self.state.lock();
        let request = state.find(id)?;
        if request.outcome.is_none() {
            let earlier = std::mem::replace(&mut request.waker, waker.cloned());
            drop((state, earlier));
            return None;
        }
        state.requests.remove(place(id)).outcome
    }

    /// Drives the pipe until the request has its outcome, or gives it up at the deadline.
    #[inline]
    pub fn wait(&self, id: u64, mut deadline: impl FnMut() -> Deadline) -> Result<Body> {
        let mut pacer = Pacer::new(self.trunk().is_some_and(|trunk| trunk.is_cheap_to_poll()));
        let mut may_sight = true;
        loop {
            let seen = self.events.load(Acquire);
            if let Some(outcome) = self.take(id, None) {
                pacer.finish();
                return outcome;
            }
            let has_news = || self.events.load(Acquire) != seen;
            let mut sighting = None;
            let mut keep = |glimpse| {
                sighting = Sighting::of(Kind::Reply, glimpse).filter(|_| may_sight);
                sighting.is_some()
            };
            let poll = || self.trunk().is_some_and(|trunk| trunk.poll_for(&mut keep));
            let came = pacer.spin_until(has_news, poll);
            if let Some(sighting) = sighting {
                if let Some(body) = self.take_sighted(id, &sighting) {
                    pacer.finish();
                    return Ok(body);
                }
                may_sight = false;
            } else if !came {
                if let Some(outcome) = self.take(id, Some(&thread_waker())) {
                    return outcome;
                }
                let _watch = self.trunk().map(Trunk::watch);
                deadline().park();
            }
            if pacer.is_slow() && deadline().passed() {
                return self.give_up(id);
            }
        }
    }

    /// Ends a request with a reply straight from the pipe, if that is all that delivering would do.
    #[inline]
    fn take_sighted(&self, id: u64, sighting: &Sighting) -> Option<Body> {
        let (header, body) = sighting.open().filter(|(header, _)| header.id.get() == id)?;
        let conduit = &self.connected.get()?.conduit;
        let mut state = self.state.lock();
        let is_plain = state.end.is_none()
            && state.out.waiting_bytes() == 0
            && state.find(id).is_some_and(|it| it.outcome.is_none() && it.waker.is_none());
        if !is_plain || !conduit.pipe.trunk().claim(&sighting.0) {
            return None;
        }
        state.out.acknowledge(header.taken.get());
        conduit.take(1);
        conduit.credit_if_due();
        state.requests.remove(place(id));
        state.open -= 1;
        self.load.store(state.open, Relaxed);
        Some(body)
    }

    /// Ends a request whose deadline has passed, unless its outcome has just come.
    #[cold]
    pub fn give_up(&self, id: u64) -> Result<Body> {
        let mut state = self.state.lock();
        let request = state.find(id).map(drop).map(|()| state.requests.remove(place(id)));
        let request = request.ok_or_else(|| error!(InvalidInput, "the request has ended"))?;
        if let Some(outcome) = request.outcome {
            return outcome;
        }
        state.open -= 1;
        state.out.cancel(id);
        self.connected.get().inspect(|to| state.resume(&to.conduit));
        let failure =
            match (request.sent, state.delay.clone().filter(|_| self.connected.get().is_none())) {
                (Some(_), _) if request.kind == Kind::Call => {
                    error!(TimedOut, "no reply came before the deadline").uncertain(true)
                }
                (Some(_), _) => {
                    error!(TimedOut, "it did not receive the message before the deadline")
                        .uncertain(true)
                }
                (None, Some(delay)) => delay,
                (None, None) if self.connected.get().is_none() => {
                    error!(TimedOut, "it could not be reached before the deadline")
                }
                (None, None) => error!(
                    TimedOut,
                    "it is full: it took none of this sender's earlier requests before the deadline"
                ),
            };
        if request.left.is_some() && request.kind != Kind::Call {
            state.loss.get_or_insert(failure.clone());
        }
        self.unlock(state);
        Err(failure)
    }

    /// Lets a request go on with nobody waiting, up to its deadline.
    pub fn leave(self: &Arc<Self>, id: u64, loans: Option<Box<Loans>>, deadline: Deadline) {
        let leg = Arc::downgrade(self);
        let _expiry = Alarm::set(
            deadline,
            waker_from(move || drop(leg.upgrade().map(|leg| leg.give_up(id)))),
        );
        let mut state = self.state.lock();
        let Some(request) = state.find(id) else { return };
        let outcome = request.outcome.take();
        request.left = Some(Box::new(Left { loans, _expiry }));
        if let Some(outcome) = outcome {
            state.open += 1;
            state.pulls -= usize::from(outcome.as_ref().is_ok_and(Body::lends));
            state.finish(id, outcome, self.connected.get().map(|to| &to.conduit));
            self.unlock(state);
        }
    }

    /// Tells the service that the memory of its reply is free.
    pub fn release(&self, id: u64) {
        self.connected.get().inspect(|to| to.conduit.tell(Kind::Release, id));
        let mut state = self.state.lock();
        state.pulls -= 1;
        self.unlock(state);
    }

    #[inline]
    pub fn take_loss(&self) -> Option<Error> {
        self.state.lock().loss.take()
    }

    /// The same for a leg that is being replaced, so that no one will hear of those still under way.
    pub fn take_last_loss(&self) -> Option<Error> {
        let mut state = self.state.lock();
        let is_open = state
            .requests
            .iter()
            .any(|(_, request)| request.left.is_some() && request.kind != Kind::Call);
        state.loss.take().or(state.end.clone().filter(|_| is_open).map(|end| end.uncertain(true)))
    }

    /// What to send and wait for before closing, so that nothing which was sent is cut off.
    pub fn farewell(&self) -> Option<Kind> {
        let state = self.state.lock();
        let left = || state.requests.iter().filter_map(|(_, request)| request.left.as_ref());
        if left().any(|left| left.loans.is_some()) {
            return Some(Kind::Flush);
        }
        (state.unconfirmed > state.out.acknowledged() || left().next().is_some())
            .then_some(Kind::Ping)
    }

    /// Fails all that is under way, and closes the pipe.
    pub fn fail(&self, cause: &Error) {
        let mut state = self.state.lock();
        state.cut_short(cause, None);
        self.unlock(state);
        self.connected.get().inspect(|to| to.conduit.pipe.close());
    }

    #[inline]
    fn unlock(&self, mut state: MutexGuard<'_, Requests>) {
        self.load.store(state.open, Relaxed);
        self.events.store(self.events.load(Relaxed) + 1, Release);
        if state.end.is_some() {
            self.ended.store(true, Release);
            // Closing tells the service that all its replies have been taken.
            if state.open == 0 && state.pulls == 0 {
                self.connected.get().inspect(|to| to.conduit.pipe.close());
            }
        }
        if !state.due.is_empty() {
            let due = std::mem::take(&mut state.due);
            drop(state);
            due.into_iter().for_each(wake);
        }
    }
}

impl Sink for Leg {
    #[inline]
    fn deliver(&self, record: &[u8], _: bool) {
        let nonsense = || error!(Incompatible, "it sent a record that makes no sense");
        let Some((header, body)) = Header::parse(record) else { return self.fail(&nonsense()) };
        let (mut state, id) = (self.state.lock(), header.id.get());
        let Some(connected) = self.connected.get() else {
            // Only its end makes a service speak first.
            drop(state);
            return self.closed();
        };
        state.out.acknowledge(header.taken.get());
        connected.conduit.take(header.kind.cost(body.len()));
        match header.kind {
            Kind::Reply | Kind::Pong => {
                state.finish(id, Ok(Body::new(&header, body)), Some(&connected.conduit))
            }
            Kind::Failure if id == 0 => drop(state.loss.get_or_insert(decode_failure(body))),
            Kind::Failure => state.finish(id, Err(decode_failure(body)), None),
            Kind::Credit => {}
            Kind::Bye => {
                let taken = state.out.acknowledged();
                state.cut_short(
                    &error!(Unreachable, "it closed before it received that"),
                    Some(taken),
                );
            }
            _ => state.cut_short(&nonsense(), None),
        }
        state.resume(&connected.conduit);
        connected.conduit.credit_if_due();
        self.unlock(state);
    }

    fn closed(&self) {
        self.fail(&error!(Unreachable, "it has died, or the connection to it was lost"));
    }
}

impl Plug for Leg {
    fn client_ended(&self, cause: &Error) {
        self.fail(cause);
    }
}

impl Drop for Leg {
    fn drop(&mut self) {
        self.switchboard.unplug(self.token);
    }
}
