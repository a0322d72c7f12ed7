//! The requests that are under way on one pipe, at their caller.

use std::task::Waker;

use slab::Slab;
use smallvec::SmallVec;
use yonder_fabric::alarm::Alarm;
use yonder_fabric::{Error, Result};

use super::flow::{Conduit, Outflow};
use super::loans::Loans;
use super::wire::{Body, Kind};

#[derive(Default)]
pub struct Requests {
    pub out: Outflow,
    pub requests: Slab<Request>,
    pub last_serial: u64,
    /// The requests that have no outcome yet.
    pub open: usize,
    /// The replies whose memory has yet to be released.
    pub pulls: usize,
    pub end: Option<Error>,
    /// Why it is not connected yet.
    pub delay: Option<Error>,
    /// The position after the last message that gets no answer.
    pub unconfirmed: u64,
    /// What became of messages that nobody waits for.
    pub loss: Option<Error>,
    /// To be woken once the lock is released.
    pub due: SmallVec<[Waker; 2]>,
}

pub struct Request {
    /// A serial number, and below it the place in the slab.
    pub id: u64,
    pub kind: Kind,
    /// The position after it, once it is sent.
    pub sent: Option<u64>,
    pub outcome: Option<Result<Body>>,
    pub waker: Option<Waker>,
    /// Set once nobody waits for it.
    pub left: Option<Box<Left>>,
}

pub struct Left {
    pub loans: Option<Box<Loans>>,
    /// Gives the request up at its deadline.
    pub _expiry: Alarm,
}

pub fn place(id: u64) -> usize {
    id as u16 as usize
}

impl Requests {
    #[inline]
    pub fn find(&mut self, id: u64) -> Option<&mut Request> {
        self.requests.get_mut(place(id)).filter(|request| request.id == id)
    }

    #[inline]
    pub fn resume(&mut self, conduit: &Conduit) {
        if self.out.waiting_bytes() == 0 {
            return;
        }
        let mut sent = SmallVec::<[_; 8]>::new();
        self.out.resume(conduit, |header, end| sent.push((header.kind, header.id.get(), end)));
        for (kind, id, end) in sent {
            self.find(id).into_iter().for_each(|request| request.sent = Some(end));
            if kind == Kind::Message {
                self.unconfirmed = end;
                self.finish(id, Ok(Body::default()), None);
            }
        }
    }

    #[inline]
    pub fn finish(&mut self, id: u64, outcome: Result<Body>, conduit: Option<&Conduit>) {
        let lends = outcome.as_ref().is_ok_and(Body::lends);
        match self.find(id).filter(|request| request.outcome.is_none()) {
            Some(request) if request.left.is_none() => {
                request.outcome = Some(outcome);
                let waker = request.waker.take();
                self.due.extend(waker);
                self.open -= 1;
                self.pulls += usize::from(lends);
                return;
            }
            Some(_) => {
                self.open -= 1;
                if self.requests.remove(place(id)).kind != Kind::Call {
                    self.loss = self.loss.take().or(outcome.err());
                }
            }
            None => {}
        }
        conduit.filter(|_| lends).inspect(|to| to.tell(Kind::Release, id));
    }

    /// Takes no more requests. With `taken`, the service has said exactly how far it got, and may
    /// still answer those before that.
    pub fn cut_short(&mut self, cause: &Error, taken: Option<u64>) {
        self.end.get_or_insert(cause.clone());
        self.out.cancel_all();
        if std::mem::take(&mut self.unconfirmed) > self.out.acknowledged() {
            self.loss.get_or_insert(cause.clone().uncertain(taken.is_none()));
        }
        let open = self
            .requests
            .iter()
            .map(|(_, request)| request)
            .filter(|request| request.outcome.is_none());
        let doomed = open
            .filter(|request| taken.is_none_or(|taken| request.sent.is_none_or(|end| end > taken)));
        let doomed: Vec<_> =
            doomed.map(|request| (request.id, request.sent.is_some() && taken.is_none())).collect();
        for (id, uncertain) in doomed {
            self.finish(id, Err(cause.clone().uncertain(uncertain)), None);
        }
    }
}
