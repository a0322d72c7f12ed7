//! One tenant's counts and rates at one node.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Counters, Histogram};
use crate::link::Op;

/// How much unused rate can be made up for, which covers a late wake-up.
const BURST: Duration = Duration::from_millis(20);
const BRAKE_PAUSE: Duration = Duration::from_millis(1);
const SKETCH_WORDS: usize = 1024;

/// What a tenant may send.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rules {
    /// Operations a second.
    pub ops: Option<u64>,
    /// Bytes a second.
    pub bytes: Option<u64>,
    /// Whether its priority is high.
    pub high: bool,
    /// Its share of a link among its equals.
    pub weight: u32,
}

/// The moment from which a rate has room again.
#[derive(Clone, Copy)]
pub(super) struct Pace(pub Instant);

impl Pace {
    pub fn charge(&mut self, amount: u64, per_second: u64, now: Instant) {
        let cost = u128::from(amount) * 1_000_000_000 / u128::from(per_second.max(1));
        self.0 = self.0.max(now.checked_sub(BURST).unwrap_or(now))
            + Duration::from_nanos(cost.min(1 << 60) as u64);
    }
}

/// A tenant's traffic, and the limits on it.
pub struct Meter {
    /// All of its traffic.
    pub counters: Counters,
    /// A sample of its attached clients' round trips.
    pub latency: Histogram,
    state: Mutex<(Rules, [Pace; 2])>,
    is_limited: AtomicBool,
    /// Set while the audit log lags, so that no access goes unrecorded.
    brake: Arc<AtomicBool>,
    /// A bit for each hash of a page in which an operation has started.
    pages: Box<[AtomicU64]>,
}

impl Meter {
    /// No limits yet.
    pub fn new(brake: Arc<AtomicBool>) -> Self {
        let state = Mutex::new((Rules::default(), [Pace(Instant::now()); 2]));
        let pages = (0..SKETCH_WORDS).map(|_| AtomicU64::new(0)).collect();
        let (counters, latency) = Default::default();
        Self { counters, latency, state, is_limited: false.into(), brake, pages }
    }

    /// Replaces the rules, and forgives any debt under the old ones.
    pub fn set_rules(&self, rules: Rules) {
        *self.state.lock() = (rules, [Pace(Instant::now()); 2]);
        self.is_limited.store(rules.ops.is_some() || rules.bytes.is_some(), Relaxed);
    }

    /// The present rules.
    pub fn rules(&self) -> Rules {
        self.state.lock().0
    }

    /// Whether [`Self::delay`] and [`Self::charge`] have anything to do.
    #[inline]
    pub fn binds(&self) -> bool {
        self.is_limited.load(Relaxed) || self.brake.load(Relaxed)
    }

    /// When to ask again, if the tenant may not send now. That is soon, since limits can be lifted.
    pub fn delay(&self, now: Instant) -> Option<Instant> {
        if self.brake.load(Relaxed) {
            return Some(now + BRAKE_PAUSE);
        }
        let [ops, bytes] = self.is_limited.load(Relaxed).then(|| self.state.lock().1)?;
        Some(ops.0.max(bytes.0).min(now + 5 * BURST)).filter(|&free| free > now)
    }

    /// Takes operations and their bytes out of the rates.
    pub fn charge(&self, operations: u64, len: u64, now: Instant) {
        if self.is_limited.load(Relaxed) {
            let (rules, [ops, bytes]) = &mut *self.state.lock();
            rules.ops.inspect(|&rate| ops.charge(operations, rate, now));
            rules.bytes.inspect(|&rate| bytes.charge(len, rate, now));
        }
    }

    /// About how many different pages operations have started in since the last call.
    pub fn take_pages(&self) -> u64 {
        let set: u32 = self.pages.iter().map(|word| word.swap(0, Relaxed).count_ones()).sum();
        // Linear counting: the share of clear bits falls exponentially with the distinct values.
        let bits = (SKETCH_WORDS * 64) as f64;
        (-bits * ((bits - f64::from(set)).max(1.0) / bits).ln()) as u64
    }

    #[inline]
    fn touch(&self, page: u64) {
        let mixed = page.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bit = ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 48) as usize;
        let (word, mask) = (&self.pages[bit / 64], 1 << (bit % 64));
        if word.load(Relaxed) & mask == 0 {
            word.fetch_or(mask, Relaxed);
        }
    }
}

/// Is told of each operation, with its offset in the extent and its length.
pub type Witness = Box<dyn Fn(Op, u64, u64) + Send + Sync>;

/// What a node keeps for one tenant's use of one region.
#[derive(Default)]
pub struct Ledger {
    /// Its traffic.
    pub counters: Counters,
    /// How often the region has been heard to move.
    pub moves: AtomicU64,
}

/// Where one handle's operations on one extent are counted.
pub struct Tally {
    /// Its tenant's.
    pub meter: Arc<Meter>,
    /// Its region's, for that tenant.
    pub ledger: Arc<Ledger>,
    /// The ledger's count of moves when the extent was looked up.
    pub moves: u64,
    /// Tells its extent's pages from others'.
    pub salt: u64,
    /// Absent unless accesses are audited.
    pub witness: Option<Witness>,
}

impl Tally {
    /// False once the region has moved, so that its extent must be looked up again.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.ledger.moves.load(Relaxed) == self.moves
    }

    /// Counts one operation.
    #[inline]
    pub fn record(&self, op: Op, offset: u64, len: u64) {
        self.meter.counters.add(op, len);
        self.ledger.counters.add(op, len);
        self.meter.touch(self.salt.rotate_left(32) ^ offset >> 12);
        if let Some(witness) = &self.witness {
            witness(op, offset, len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_holds_though_its_sender_wakes_late() {
        let (meter, mut sent) = (Meter::new(Arc::default()), 0);
        meter.set_rules(Rules { bytes: Some(1_000_000), ..Rules::default() });
        let start = Instant::now();
        let mut now = start;
        while now < start + Duration::from_secs(10) {
            match meter.delay(now) {
                Some(free) => now = free + Duration::from_millis(3),
                None => {
                    meter.charge(1, 1000, now);
                    sent += 1000;
                }
            }
        }
        assert!((9_950_000..=10_030_000).contains(&sent), "{sent}");
    }

    #[test]
    fn pages_are_counted_once() {
        let meter = Meter::new(Arc::default());
        (0..60_000).for_each(|step| meter.touch(step % 20_000));
        assert!((19_000..21_000).contains(&meter.take_pages()));
        assert_eq!(meter.take_pages(), 0);
    }
}
