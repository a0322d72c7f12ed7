//! Weighted shares of one link.
//!
//! While several tenants use a link, only a window of work is in flight on it, and the tenant that
//! has had the least for its weight goes next. A tenant that is alone is not held back.

use std::collections::HashMap;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

const WINDOW: u64 = 1 << 20;
/// A tenant that was off its core for a while can make up for this much.
const CREDIT: u64 = 32 << 20;
const WEIGHT_SCALE: u64 = 1000;
const COMPANY: Duration = Duration::from_millis(100);

/// The tenants on one link.
#[derive(Default)]
pub struct Arbiter(Mutex<State>);

#[derive(Default)]
struct State {
    flows: Vec<Flow>,
    /// The furthest that any tenant has got, for each priority.
    clocks: [u128; 2],
    /// The channels that sleep until their turn may have come.
    sleepers: HashMap<usize, Waker>,
    shortest_trip: Option<Duration>,
}

struct Flow {
    tenant: usize,
    high: bool,
    /// What it has sent, over its weight.
    time: u128,
    in_flight: u64,
    /// Its channels that wait for their turn.
    waiting: usize,
    last_seen: Instant,
}

/// A tenant's request for the link.
#[derive(Clone, Copy)]
pub(super) struct Bid {
    pub tenant: usize,
    pub high: bool,
    pub weight: u32,
    pub cost: u64,
    /// Low priority is limited, so it has one request in flight.
    pub is_limited: bool,
    /// Only its place in line is wanted.
    pub is_early: bool,
}

impl Arbiter {
    /// Whether the request goes now. `waits` says whether its channel stands in line, before and after.
    pub(super) fn admit(&self, bid: Bid, waits: &mut bool, now: Instant) -> bool {
        let mut state = self.0.lock();
        state.flows.retain(|flow| {
            flow.in_flight > 0 || flow.waiting > 0 || now < flow.last_seen + COMPANY
        });
        let (clock, index) = (state.clocks[usize::from(bid.high)], state.flow(bid, now));
        let scaled =
            |cost: u64| u128::from(cost) * u128::from(WEIGHT_SCALE) / u128::from(bid.weight.max(1));
        let flow = &mut state.flows[index];
        (flow.high, flow.last_seen) = (bid.high, now);
        flow.time = flow.time.max(clock.saturating_sub(scaled(CREDIT)));
        let goes = !bid.is_early && state.is_next(index, bid.is_limited);
        let (flow, waited) = (&mut state.flows[index], std::mem::replace(waits, !goes));
        flow.waiting = flow.waiting + usize::from(!goes) - usize::from(waited);
        if goes {
            (flow.time, flow.in_flight) = (flow.time + scaled(bid.cost), flow.in_flight + bid.cost);
            state.clocks[usize::from(bid.high)] = clock.max(flow.time);
            wake_all(state);
        }
        goes
    }

    /// Takes ended work out of the window, and perhaps a channel out of the line.
    pub(super) fn release(&self, tenant: usize, cost: u64, stops_waiting: bool) {
        let mut state = self.0.lock();
        if let Some(flow) = state.flows.iter_mut().find(|flow| flow.tenant == tenant) {
            (flow.in_flight, flow.waiting) =
                (flow.in_flight - cost, flow.waiting - usize::from(stops_waiting));
        }
        wake_all(state);
    }

    pub(super) fn wake_on_change(&self, channel: usize, waker: &Waker) {
        self.0.lock().sleepers.insert(channel, waker.clone());
    }

    /// Whether a small request's round trip was well above the shortest of late.
    pub(super) fn has_grown(&self, trip: Duration) -> bool {
        let shortest = &mut self.0.lock().shortest_trip;
        let usual = *shortest
            .insert(shortest.map_or(trip, |shortest| trip.min(shortest + shortest / 4096)));
        trip > 2 * usual + Duration::from_micros(200)
    }
}

impl State {
    /// A newcomer has nothing to make up for, or else pausing would pay.
    fn flow(&mut self, Bid { tenant, high, .. }: Bid, now: Instant) -> usize {
        self.flows.iter().position(|flow| flow.tenant == tenant).unwrap_or_else(|| {
            self.flows.push(Flow {
                tenant,
                high,
                time: self.clocks[usize::from(high)],
                in_flight: 0,
                waiting: 0,
                last_seen: now,
            });
            self.flows.len() - 1
        })
    }

    fn is_next(&self, index: usize, is_limited: bool) -> bool {
        let own = &self.flows[index];
        let equals = || self.flows.iter().filter(|flow| flow.high == own.high);
        let in_flight: u64 = equals().map(|flow| flow.in_flight).sum();
        let has_room = match is_limited {
            true => in_flight < super::SLICE_BYTES as u64,
            false => self.flows.len() == 1 || in_flight < WINDOW,
        };
        has_room && !equals().any(|other| other.waiting > 0 && other.time < own.time)
    }
}

fn wake_all(mut state: MutexGuard<'_, State>) {
    if !state.sleepers.is_empty() {
        let sleepers = std::mem::take(&mut state.sleepers);
        drop(state);
        sleepers.into_values().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn busy_tenants_share_by_weight_whatever_their_sizes() {
        let (arbiter, now) = (Arbiter::default(), Instant::now());
        let bid = |tenant, weight, cost| Bid {
            tenant,
            high: false,
            weight,
            cost,
            is_limited: false,
            is_early: false,
        };
        let bids = [bid(0, 1, 128 << 10), bid(1, 3, 16 << 10), bid(2, 4, 64 << 10)];
        let (mut waits, mut sent, mut link) = ([false; 3], [0; 3], VecDeque::new());
        for _ in 0..200_000 {
            for bid in bids {
                // A busy channel bids again in the same turn, so a refusal puts it in line.
                for _ in (0..4).take_while(|_| arbiter.admit(bid, &mut waits[bid.tenant], now)) {
                    link.push_back(bid);
                }
            }
            if waits == [true; 3]
                && let Some(done) = link.pop_front()
            {
                sent[done.tenant] += done.cost;
                arbiter.release(done.tenant, done.cost, false);
            }
        }
        let shares = sent.map(|bytes| {
            (8.0 * bytes as f64 / sent.iter().sum::<u64>() as f64 * 20.0).round() / 20.0
        });
        assert_eq!(shares, [1.0, 3.0, 4.0]);
    }
}
