//! The window that each direction of a pipe keeps to, which is a sender's share of its receiver.
//!
//! Every record says how much its sender has taken. A record of its own says so only when a quarter
//! of the window has gone untold, so calls never need one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smallvec::SmallVec;
use yonder_fabric::pipe::{Haste, Pipe};
use zerocopy::IntoBytes;

use super::wire::{Header, Kind};

/// In records, or KiB of their bodies. A pipe's ring has room for all of it.
pub const WINDOW: u32 = 464;

/// A pipe, and how much this end has taken from it.
pub struct Conduit {
    pub pipe: Pipe,
    taken: AtomicU32,
    told: AtomicU32,
}

impl Conduit {
    pub fn new(pipe: Pipe) -> Self {
        Self { pipe, taken: AtomicU32::new(0), told: AtomicU32::new(0) }
    }

    /// Counts a record as taken. Only one thread at a time may.
    #[inline]
    pub fn take(&self, cost: u32) {
        self.taken.store(self.taken.load(Relaxed).wrapping_add(cost), Relaxed);
    }

    #[inline]
    pub fn credit_if_due(&self) {
        if self.taken.load(Relaxed).wrapping_sub(self.told.load(Relaxed)) >= WINDOW / 4 {
            self.tell(Kind::Credit, 0);
        }
    }

    /// Sends a record that needs no room.
    pub fn tell(&self, kind: Kind, id: u64) {
        self.send(Header::new(kind, id, false), &[], Haste::Now);
    }

    #[inline]
    fn send(&self, mut header: Header, body: &[&[u8]], haste: Haste) {
        header.taken.set(self.taken.load(Relaxed));
        self.told.store(header.taken.get(), Relaxed);
        match *body {
            [] => self.pipe.send(&[header.as_bytes()], haste),
            [only] => self.pipe.send(&[header.as_bytes(), only], haste),
            _ => {
                let parts: SmallVec<[_; 8]> =
                    [header.as_bytes()].into_iter().chain(body.iter().copied()).collect();
                self.pipe.send(&parts, haste);
            }
        }
    }
}

/// One direction, at its sender. Positions are sums of costs.
#[derive(Default)]
pub struct Outflow {
    sent: u64,
    acknowledged: u64,
    waiting: VecDeque<(Header, Vec<u8>)>,
    waiting_bytes: usize,
    /// A position, and how much the trunk had been given by then.
    mark: (u64, u64),
}

impl Outflow {
    /// Sends a record if it has room and none waits before it, and returns the position after it.
    #[inline]
    pub fn try_send(
        &mut self,
        conduit: &Conduit,
        header: Header,
        body: &[&[u8]],
        haste: Haste,
    ) -> Option<u64> {
        let cost = header.kind.cost(body.iter().map(|part| part.len()).sum());
        (self.waiting.is_empty() && self.has_room(cost)).then(|| {
            conduit.send(header, body, haste);
            self.sent += u64::from(cost);
            self.sent
        })
    }

    pub fn defer(&mut self, header: Header, body: &[&[u8]]) {
        let body = body.concat();
        self.waiting_bytes += footprint(&body);
        self.waiting.push_back((header, body));
    }

    /// Sends the waiting records that have room, and reports each with the position after it.
    #[inline]
    pub fn resume(&mut self, conduit: &Conduit, mut sent: impl FnMut(&Header, u64)) {
        let cost_of = |(header, body): &(Header, Vec<u8>)| header.kind.cost(body.len());
        while self.waiting.front().is_some_and(|next| self.has_room(cost_of(next)))
            && let Some(record) = self.waiting.pop_front()
        {
            self.sent += u64::from(cost_of(&record));
            self.waiting_bytes -= footprint(&record.1);
            let more = self.waiting.front().is_some_and(|next| self.has_room(cost_of(next)));
            conduit.send(record.0, &[&record.1], if more { Haste::Soon } else { Haste::Now });
            sent(&record.0, self.sent);
        }
    }

    /// Records of several threads can pass each other, so a count that is behind is ignored.
    #[inline]
    pub fn acknowledge(&mut self, taken: u32) {
        let newly = u64::from(taken.wrapping_sub(self.acknowledged as u32));
        if newly <= self.sent - self.acknowledged {
            self.acknowledged += newly;
        }
    }

    /// False if the receiver claims records that have yet to leave this process. It would otherwise
    /// have them pile up in a trunk that others share.
    #[inline]
    pub fn is_plausible(&mut self, conduit: &Conduit) -> bool {
        if !self.is_check_due() {
            return true;
        }
        let (queued, left) = conduit.pipe.trunk().progress();
        left >= std::mem::replace(&mut self.mark, (self.sent, queued)).1
    }

    /// Whether [`Self::is_plausible`] has anything to look at.
    #[inline]
    pub fn is_check_due(&self) -> bool {
        self.acknowledged >= self.mark.0 + 4 * u64::from(WINDOW)
    }

    /// The position up to which the receiver is known to have taken records.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    pub fn cancel(&mut self, id: u64) {
        let place = self.waiting.iter().position(|(header, _)| header.id.get() == id);
        let record = place.and_then(|place| self.waiting.remove(place));
        self.waiting_bytes -= record.map_or(0, |record| footprint(&record.1));
    }

    pub fn cancel_all(&mut self) {
        (self.waiting, self.waiting_bytes) = Default::default();
    }

    #[inline]
    fn has_room(&self, cost: u32) -> bool {
        self.sent - self.acknowledged + u64::from(cost) <= u64::from(WINDOW)
    }
}

fn footprint(body: &[u8]) -> usize {
    body.len() + 64
}
