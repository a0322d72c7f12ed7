//! A call or message at its receiver, and the reply to it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, Result, error};

use super::call::Delivering;
use super::caller::Caller;
use super::exchange::too_large_to_return;
use super::message::{Packed, len_of};
use super::payload::{Payload, borrow, out_of_reach, transfer_time};
use super::promise::Promise;
use super::wire::{Body, Contents, Header, Item, Kind, Place};
use super::{Delivery, Message};
use crate::client::Core;
use crate::protocol::Parcel;
use crate::{Batch, ClientId};

/// The duty to answer one request. Dropping it unmet tells the sender.
pub(super) struct Duty {
    pub caller: Arc<Caller>,
    pub kind: Kind,
    id: u64,
    met: AtomicBool,
    /// Whether the program has been given the request.
    handed_over: bool,
}

/// A request as the desk gives it.
pub(super) struct Arrived {
    pub duty: Duty,
    pub body: Body,
}

impl Arrived {
    #[inline]
    pub fn new(caller: Arc<Caller>, kind: Kind, id: u64, body: Body) -> Self {
        Self {
            duty: Duty { caller, kind, id, met: AtomicBool::new(false), handed_over: false },
            body,
        }
    }
}

impl Duty {
    /// Tells the sender that its request was not received, and returns the cause.
    pub fn fail(mut self, cause: Error) -> Error {
        *self.met.get_mut() = true;
        let _ = self.caller.fail(self.kind, self.id, &cause.clone().uncertain(false));
        cause
    }

    /// Notes that the program has the request, which is all that a message asks.
    #[inline]
    pub fn hand_over(&mut self) {
        self.handed_over = true;
        *self.met.get_mut() = self.kind != Kind::Call;
        if self.kind == Kind::Confirmed {
            let _ = self.caller.answer(Header::new(Kind::Reply, self.id, false), &[]);
        }
        self.caller.conduit.credit_if_due();
        self.decide();
    }

    /// Lets the flushes go that wait for this message.
    #[inline]
    fn decide(&self) {
        if self.kind != Kind::Call {
            self.caller.desk.decided(&self.caller, self.id);
        }
    }

    pub fn core(&self) -> Result<Arc<Core>> {
        self.caller
            .desk
            .core
            .upgrade()
            .ok_or_else(|| error!(Stale, "the service's client has ended"))
    }
}

impl Drop for Duty {
    #[inline]
    fn drop(&mut self) {
        if !*self.met.get_mut() {
            let failure = match (self.handed_over, std::thread::panicking()) {
                (false, _) => error!(Refused, "it declined the request"),
                (true, false) => {
                    error!(Refused, "its handler dropped the call with no reply").uncertain(true)
                }
                (true, true) => error!(Refused, "its handler panicked").uncertain(true),
            };
            let _ = self.caller.fail(self.kind, self.id, &failure);
        }
        if !self.handed_over {
            self.decide();
        }
    }
}

/// A call or message that has arrived whole. Any thread may answer it, at any later time.
///
/// Dropping a call unanswered, as a panic does, fails it at its caller.
pub struct Request {
    pub(super) duty: Duty,
    pub(super) payload: Payload,
    pub(super) return_buffer: Option<Box<Parcel>>,
}

impl Request {
    /// The client that sent it, as that client's node vouches.
    pub fn sender(&self) -> ClientId {
        self.duty.caller.party.id
    }

    /// That client's tenant.
    pub fn tenant(&self) -> &str {
        &self.duty.caller.party.tenant
    }

    /// Whether its sender waits for a reply.
    #[inline]
    pub fn is_call(&self) -> bool {
        self.duty.kind == Kind::Call
    }

    /// All its items, end to end; or nothing if they went into windows.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.payload.bytes()
    }

    /// Its items, one by one; or none if they went into windows.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.payload.items()
    }

    /// The length of each item, wherever it went.
    pub fn lens(&self) -> impl ExactSizeIterator<Item = usize> {
        self.payload.lens.iter().copied()
    }

    /// The size of the caller's return buffer, if it gave one.
    pub fn return_buffer_len(&self) -> Option<usize> {
        self.return_buffer.as_ref().map(|parcel| parcel.len as usize)
    }

    /// Answers a call, once. If the reply cannot be sent, the caller is told why.
    ///
    /// This waits only to push: a reply of more than [`MAX_SHORT_LEN`](crate::MAX_SHORT_LEN) bytes is
    /// written into the caller's return buffer, if it gave one. A [`Message::long`] leaves that work
    /// to the caller.
    #[inline]
    pub fn reply<'a>(&self, reply: impl Into<Message<'a>>) -> Result<()> {
        self.answer(&reply.into(), None).map(drop)
    }

    /// A [`reply`](Self::reply) that says when its buffers are free again.
    pub fn reply_async<'a>(&self, reply: impl Into<Message<'a>>) -> Delivery {
        let promise = Arc::<Promise<()>>::default();
        match self.answer(&reply.into(), Some(&promise)) {
            Ok(true) => {}
            outcome => promise.keep(outcome.map(drop)),
        }
        Delivery(Delivering::Reply(promise))
    }

    /// Fails a call with [`Refused`](crate::ErrorKind::Refused), as one that did not happen.
    pub fn refuse(&self, reason: &str) -> Result<()> {
        self.begin_answer()?;
        self.duty.caller.fail(Kind::Call, self.duty.id, &error!(Refused, "it refused: {reason}"))
    }

    #[inline]
    fn begin_answer(&self) -> Result<()> {
        match self.duty.met.swap(true, Relaxed) {
            false => Ok(()),
            true if self.is_call() => {
                Err(error!(InvalidInput, "the call has been answered already"))
            }
            true => Err(error!(InvalidInput, "a message takes no reply")),
        }
    }

    /// True if memory stays lent, and the promise is kept when that ends.
    #[inline]
    fn answer(&self, reply: &Message, promise: Option<&Arc<Promise<()>>>) -> Result<bool> {
        self.begin_answer()?;
        let Duty { caller, id, .. } = &self.duty;
        if let Some(bytes) = reply.as_plain().filter(|_| self.return_buffer.is_none()) {
            return caller.answer(Header::new(Kind::Reply, *id, false), &[bytes]).map(|()| false);
        }
        let mut packed = self.pack(reply).context("cannot reply").inspect_err(|cause| {
            let _ = caller.fail(Kind::Call, *id, &cause.clone().uncertain(true));
        })?;
        let len = len_of(&reply.items()?) as u64;
        let patience = transfer_time(caller.desk.timeout, 2 * len);
        let lent = packed
            .loans
            .take()
            .map(|loans| caller.keep_lent(*id, loans, promise.cloned(), patience))
            .transpose()?;
        let sent = caller.answer(Header::new(Kind::Reply, *id, true), &packed.body());
        // If the caller has gone meanwhile, the loan's end says so.
        if lent.is_some() { Ok(true) } else { sent.map(|()| false) }
    }

    fn pack<'m>(&self, reply: &'m Message) -> Result<Packed<'m>> {
        let (core, caller, items) = (self.duty.core()?, &self.duty.caller, reply.items()?);
        let len = len_of(&items);
        match self.return_buffer.as_deref() {
            Some(parcel) if len as u64 > parcel.len => {
                Err(too_large_to_return(len as u64, parcel.len))
            }
            Some(&parcel) if reply.is_pushed(len) => {
                self.push(&core, parcel, &items).map_err(|cause| out_of_reach(&cause))
            }
            _ => reply.pack(&core, None, Deadline::after(caller.desk.timeout)),
        }
    }

    fn push<'m>(
        &self,
        core: &Arc<Core>,
        return_buffer: Parcel,
        items: &[&[u8]],
    ) -> Result<Packed<'m>> {
        let caller = &self.duty.caller;
        let region = borrow(
            core,
            &caller.party,
            return_buffer,
            transfer_time(caller.desk.timeout, len_of(items) as u64),
        )?;
        let (mut batch, mut contents, mut offset) = (Batch::new(), Contents::default(), 0);
        for item in items {
            batch.write(&region, offset, item);
            contents.items.push(Item { len: item.len() as u64, place: Place::Pushed });
            offset += item.len() as u64;
        }
        batch.run().map(|()| Packed::new(&contents, SmallVec::new(), None))
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut request = f.debug_struct("Request");
        request
            .field("sender", &self.sender())
            .field("is_call", &self.is_call())
            .field("lens", &self.payload.lens)
            .finish()
    }
}
