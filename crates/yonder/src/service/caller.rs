//! A service's end of one caller's pipe, and the replies on their way there.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use yonder_fabric::alarm::Alarm;
use yonder_fabric::pipe::{Haste, Pipe, Sink, Watch};
use yonder_fabric::wait::{Deadline, waker_from};
use yonder_fabric::{Error, Result, error};

use super::desk::Desk;
use super::flow::{Conduit, Outflow};
use super::loans::Loans;
use super::promise::Promise;
use super::wire::{Body, Header, Kind, Sighting, encode_failure};
use crate::client::Plug;
use crate::protocol::{Party, Token};
use crate::workers::background;

/// A caller that leaves this much of its replies untaken is not served until it catches up.
const CLOGGED_BYTES: usize = 1 << 20;
const CLOGGED_LOANS: usize = 1024;

pub struct Caller {
    pub party: Party,
    pub conduit: Conduit,
    pub desk: Arc<Desk>,
    pub token: Token,
    /// Its place at the desk.
    pub place: usize,
    /// How many of its requests wait at the desk.
    pub queued: AtomicUsize,
    pub clogged: AtomicBool,
    /// Whether it has been told again that the service has closed.
    pub was_reminded: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    out: Outflow,
    /// The replies that the caller has yet to pull, by their ids.
    lent: HashMap<u64, Lent>,
    closed: bool,
}

struct Lent {
    loans: Box<Loans>,
    promise: Option<Arc<Promise<()>>>,
    _expiry: Alarm,
    /// Only a reply that is waited for is worth waking the progress thread.
    _watch: Option<Watch>,
}

pub fn gone() -> Error {
    error!(Unreachable, "the caller has gone")
}

impl Caller {
    pub fn new(desk: Arc<Desk>, party: Party, pipe: Pipe, token: Token, place: usize) -> Self {
        let (queued, clogged, was_reminded, state) = Default::default();
        Self {
            party,
            conduit: Conduit::new(pipe),
            desk,
            token,
            place,
            queued,
            clogged,
            was_reminded,
            state,
        }
    }

    /// Sends a reply, or keeps it until there is room.
    #[inline]
    pub fn answer(&self, header: Header, body: &[&[u8]]) -> Result<()> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(gone());
        }
        // The replies to the requests that wait can share its system call.
        let haste = if self.queued.load(Relaxed) > 0 { Haste::Soon } else { Haste::Now };
        if state.out.try_send(&self.conduit, header, body, haste).is_none() {
            state.out.defer(header, body);
            self.unlock(state);
        }
        Ok(())
    }

    /// Takes a call straight from the pipe, if delivering would do no more than queue it.
    #[inline]
    pub fn claim(&self, sighting: &Sighting, header: &Header) -> bool {
        let mut state = self.state.lock();
        let is_taken = state.out.waiting_bytes() == 0
            && !state.out.is_check_due()
            && self.conduit.pipe.trunk().claim(&sighting.0);
        if is_taken {
            state.out.acknowledge(header.taken.get());
        }
        is_taken
    }

    /// Fails a request. A plain message's failure is told apart by the id 0.
    pub fn fail(&self, kind: Kind, id: u64, failure: &Error) -> Result<()> {
        let id = if kind == Kind::Message { 0 } else { id };
        self.answer(Header::new(Kind::Failure, id, false), &[&encode_failure(failure)])
    }

    /// Keeps a reply's memory lent until the caller has pulled it, or `patience` has passed.
    pub fn keep_lent(
        self: &Arc<Self>,
        id: u64,
        loans: Box<Loans>,
        promise: Option<Arc<Promise<()>>>,
        patience: Duration,
    ) -> Result<()> {
        let caller = Arc::downgrade(self);
        let expire = move || {
            let failure = error!(TimedOut, "the caller did not pull the reply within {patience:?}");
            caller.upgrade().inspect(|caller| caller.end_loan(id, Err(failure)));
        };
        let mut state = self.state.lock();
        if state.closed || state.lent.contains_key(&id) {
            return Err(gone());
        }
        let (_expiry, _watch) = (
            Alarm::set(Deadline::after(patience), waker_from(expire)),
            promise.is_some().then(|| self.conduit.pipe.trunk().watch()),
        );
        state.lent.insert(id, Lent { loans, promise, _expiry, _watch });
        self.unlock(state);
        Ok(())
    }

    fn end_loan(&self, id: u64, outcome: Result<()>) {
        let mut state = self.state.lock();
        let lent = state.lent.remove(&id);
        self.unlock(state);
        lent.into_iter().for_each(|lent| lent.end(outcome.clone()));
    }

    /// Whether replies have yet to be sent or pulled.
    pub fn is_owed(&self) -> bool {
        let state = self.state.lock();
        state.out.waiting_bytes() > 0 || !state.lent.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    #[inline]
    fn unlock(&self, state: MutexGuard<'_, State>) {
        let clogged =
            state.out.waiting_bytes() >= CLOGGED_BYTES || state.lent.len() >= CLOGGED_LOANS;
        let was_clogged = self.clogged.load(Relaxed);
        self.clogged.store(clogged, Relaxed);
        drop(state);
        if was_clogged && !clogged {
            self.desk.resume(self);
        }
    }

    fn close(&self, cause: &Error) {
        let before =
            std::mem::replace(&mut *self.state.lock(), State { closed: true, ..State::default() });
        self.conduit.pipe.close();
        self.clogged.store(false, Relaxed);
        before.lent.into_values().for_each(|lent| lent.end(Err(cause.clone())));
        if !before.closed {
            self.desk.part_with(self);
        }
    }
}

impl Lent {
    fn end(self, outcome: Result<()>) {
        let Self { mut loans, promise, .. } = self;
        background(move || {
            loans.end();
            promise.inspect(|promise| promise.keep(outcome));
        });
    }
}

impl Sink for Caller {
    #[inline]
    fn deliver(&self, record: &[u8], _: bool) {
        let Some((header, body)) = Header::parse(record) else { return self.closed() };
        let mut state = self.state.lock();
        state.out.acknowledge(header.taken.get());
        state.out.resume(&self.conduit, |_, _| {});
        let is_plausible = state.out.is_plausible(&self.conduit);
        self.unlock(state);
        let id = header.id.get();
        match header.kind {
            _ if !is_plausible => self.closed(),
            Kind::Call | Kind::Message | Kind::Confirmed | Kind::Flush => {
                if !self.desk.push(self, header.kind, id, Body::new(&header, body)) {
                    self.closed();
                }
            }
            // A caller that doesn't read could otherwise have pongs pile up.
            Kind::Ping if self.clogged.load(Relaxed) => self.closed(),
            Kind::Ping => drop(self.answer(Header::new(Kind::Pong, id, false), &[])),
            Kind::Release => self.end_loan(id, Ok(())),
            Kind::Credit => {}
            _ => self.closed(),
        }
    }

    fn closed(&self) {
        self.close(&gone());
    }
}

impl Plug for Caller {
    fn client_ended(&self, cause: &Error) {
        self.close(cause);
    }
}

pub fn listen(caller: &Arc<Caller>) {
    caller.conduit.pipe.listen(Arc::downgrade(caller) as Weak<dyn Sink>);
}
