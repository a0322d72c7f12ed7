//! LITE's software priority: how fast a node's low-priority tenants may send, all together.
//!
//! 1. While high priority is busy, low priority gets at most a quarter of what it reaches alone.
//! 2. While high priority is idle or light, low priority is not limited.
//! 3. When high priority's round trip grows, low priority's rate is halved.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::meter::Pace;

const EPOCH: Duration = Duration::from_millis(10);
/// The cost that high priority sends in an epoch when it counts as busy.
const BUSY_COST: u64 = 32 << 10;
/// How long a limit outlasts its cause.
const HOLD: Duration = Duration::from_millis(200);
/// Low priority is slowed, and never stopped.
const LOWEST_RATE: u64 = 8 << 20;

/// One node's state of the three policies.
pub struct Governor(Mutex<State>);

struct State {
    epoch: Instant,
    high_cost: u64,
    /// High priority's round trips in this epoch, and how many of them had grown.
    trips: (u32, u32),
    low_cost: u64,
    /// What low priority reaches when it is not limited.
    peak: u64,
    /// Whether that is known: it has run with no limit, or has slowed high priority.
    knows_peak: bool,
    /// Its limit, and when the cause was last seen.
    limit: Option<(u64, Instant)>,
    pace: Pace,
}

impl Default for Governor {
    fn default() -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            epoch: now,
            high_cost: 0,
            trips: (0, 0),
            low_cost: 0,
            peak: 0,
            knows_peak: false,
            limit: None,
            pace: Pace(now),
        }))
    }
}

impl Governor {
    /// From when low priority may send, if it is limited.
    pub fn limit(&self, now: Instant) -> Option<Instant> {
        let mut state = self.0.lock();
        state.advance(now);
        state.limit.map(|_| state.pace.0)
    }

    /// Counts what has been let through.
    pub fn charge(&self, high: bool, cost: u64, now: Instant) {
        let mut state = self.0.lock();
        state.advance(now);
        *if high { &mut state.high_cost } else { &mut state.low_cost } += cost;
        if let Some((rate, _)) = state.limit.filter(|_| !high) {
            // Making up for lost time would be the very burst that the limit is against.
            state.pace.0 = state.pace.0.max(now);
            state.pace.charge(cost, rate, now);
        }
    }

    pub(super) fn note_round_trip(&self, has_grown: bool) {
        let trips = &mut self.0.lock().trips;
        *trips = (trips.0 + 1, trips.1 + u32::from(has_grown));
    }
}

impl State {
    fn advance(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.epoch);
        if elapsed < EPOCH {
            return;
        }
        let per_second = |cost: u64| (cost as f64 / elapsed.as_secs_f64()) as u64;
        let (is_recent, low_rate) = (elapsed < HOLD, per_second(self.low_cost));
        let has_grown = is_recent && self.trips.1 > self.trips.0 / 16 && self.low_cost > 0;
        self.knows_peak |= has_grown || (self.limit.is_none() && low_rate > 16 * LOWEST_RATE);
        self.peak = match self.limit {
            Some(_) if self.knows_peak => self.peak,
            Some(_) => self.peak.max(low_rate * 5),
            None => self.peak.max(low_rate),
        };
        let floor = (self.peak / 16).max(LOWEST_RATE);
        let (rate, ceiling) =
            (self.limit.map_or(self.peak, |limit| limit.0), (self.peak / 4).max(floor));
        self.limit = if has_grown {
            Some(((rate / 2).clamp(floor, ceiling), now))
        } else if is_recent && per_second(self.high_cost) >= BUSY_COST * 100 {
            Some(((rate + rate / 16).clamp(floor, ceiling), now))
        } else {
            self.limit.filter(|limit| now - limit.1 < HOLD)
        };
        (self.epoch, self.high_cost, self.low_cost, self.trips) = (now, 0, 0, (0, 0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: u64 = 1 << 30;
    const STEP: Duration = Duration::from_micros(100);

    /// What a flood gets of a link in one second, beside high priority that sends every `every` steps.
    fn share(governor: &Governor, now: &mut Instant, every: u32, has_grown: bool) -> f64 {
        let mut sent = 0;
        for step in 1..=10_000 {
            *now += STEP;
            if step % every == 0 {
                governor.charge(true, 2048, *now);
                governor.note_round_trip(has_grown);
            }
            if governor.limit(*now).is_none_or(|free| free <= *now) {
                governor.charge(false, LINK / 10_000, *now);
                sent += 1;
            }
        }
        f64::from(sent) / 10_000.0
    }

    #[test]
    fn each_policy_takes_its_turn() {
        let (governor, mut now) = (Governor::default(), Instant::now());
        assert_eq!(share(&governor, &mut now, 200, false), 1.0, "light");
        assert!((0.15..0.27).contains(&share(&governor, &mut now, 1, false)), "busy");
        assert!((0.04..0.09).contains(&share(&governor, &mut now, 200, true)), "light, but slow");
        share(&governor, &mut now, u32::MAX, false);
        assert_eq!(share(&governor, &mut now, u32::MAX, false), 1.0, "idle");
    }
}
