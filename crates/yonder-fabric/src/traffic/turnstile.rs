//! What lets one channel's requests onto a link: its tenant's rates, its priority and its weight.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::arbiter::Bid;
use super::{Governor, Meter, Sampler};
use crate::link::Link;

/// What a request costs beside its bytes.
pub(super) const REQUEST_COST: u64 = 2 << 10;
/// A larger request's round trip says more about its size than about the link.
const SMALL_COST: u64 = 8 << 10;

/// Why a request must wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// For a rate.
    Until(Instant),
    /// For other work on the link.
    Turn,
}

/// One channel's place at a link. Dropping it gives up what it has in flight.
pub struct Turnstile {
    meter: Arc<Meter>,
    link: Arc<Link>,
    /// Whether weights apply.
    shares: bool,
    governor: Option<Arc<Governor>>,
    waits: bool,
    in_flight: u64,
    sampler: Sampler,
}

impl Turnstile {
    /// With `shares` weights apply, and with a `governor` software priority.
    pub fn new(
        meter: Arc<Meter>,
        link: Arc<Link>,
        shares: bool,
        governor: Option<Arc<Governor>>,
    ) -> Self {
        Self {
            meter,
            link,
            shares,
            governor,
            waits: false,
            in_flight: 0,
            sampler: Sampler::default(),
        }
    }

    /// The link that it leads to.
    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    /// Lets a request of `len` bytes through, and returns its cost for [`Self::finish`].
    pub(crate) fn admit(&mut self, len: u64, now: Instant) -> Result<u64, Hold> {
        if let Some(free) = self.meter.delay(now) {
            self.leave_line();
            return Err(Hold::Until(free));
        }
        let cost = if self.shares { self.take_turn(len + REQUEST_COST, now)? } else { 0 };
        self.meter.charge(1, len, now);
        Ok(cost)
    }

    fn take_turn(&mut self, cost: u64, now: Instant) -> Result<u64, Hold> {
        let rules = self.meter.rules();
        let limit =
            self.governor.as_ref().filter(|_| !rules.high).and_then(|governor| governor.limit(now));
        let early = limit.filter(|&free| free > now);
        let (is_limited, is_early) = (limit.is_some(), early.is_some());
        let bid = Bid {
            tenant: self.tenant(),
            high: rules.high,
            weight: rules.weight,
            cost,
            is_limited,
            is_early,
        };
        if !self.link.arbiter.admit(bid, &mut self.waits, now) {
            return Err(early.map_or(Hold::Turn, Hold::Until));
        }
        self.governor.as_ref().inspect(|governor| governor.charge(rules.high, cost, now));
        self.in_flight += cost;
        Ok(cost)
    }

    /// Notes the end of requests that took `trip`.
    pub(crate) fn finish(&mut self, cost: u64, trip: Duration) {
        if let Some(governor) = self
            .governor
            .as_ref()
            .filter(|_| (1..=SMALL_COST).contains(&cost) && self.meter.rules().high)
        {
            governor.note_round_trip(self.link.arbiter.has_grown(trip));
        }
        self.release(cost, false);
    }

    /// Offers the time of requests that have succeeded to the tenant's sample.
    pub(crate) fn time(&mut self, trip: Duration) {
        if self.sampler.is_due() {
            self.meter.latency.record(trip);
        }
    }

    /// Gives up the place in line that a request which was held has kept.
    pub(crate) fn leave_line(&mut self) {
        self.release(0, true);
    }

    pub(crate) fn wake_on_change(&self, waker: &Waker) {
        self.link.arbiter.wake_on_change(std::ptr::from_ref(self).addr(), waker);
    }

    fn release(&mut self, cost: u64, leaves_line: bool) {
        let stops_waiting = leaves_line && std::mem::take(&mut self.waits);
        if cost > 0 || stops_waiting {
            self.in_flight -= cost;
            self.link.arbiter.release(self.tenant(), cost, stops_waiting);
        }
    }

    fn tenant(&self) -> usize {
        Arc::as_ptr(&self.meter).addr()
    }
}

impl Drop for Turnstile {
    fn drop(&mut self) {
        self.release(self.in_flight, true);
    }
}
