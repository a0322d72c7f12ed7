//! What a tenant pays for the calls and messages that its daemon relays.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::turnstile::REQUEST_COST;
use super::{Governor, Meter};
use crate::link::Op;

/// A relay has no place in line, so it may run this far ahead of the channels that have.
const SLACK: Duration = Duration::from_millis(20);

/// A record is paid for once it has passed, and the next waits out the debt.
pub struct Toll {
    /// The tenant's.
    pub meter: Arc<Meter>,
    /// The node's, under software priority.
    pub governor: Option<Arc<Governor>>,
    /// Whether the tenant is the caller. A service doesn't choose what it receives, so that is only counted.
    pub is_caller: bool,
}

impl Toll {
    /// Whether the tenant may send now.
    pub(crate) fn is_open(&self) -> bool {
        let now = Instant::now();
        let limit = self
            .governor
            .as_ref()
            .filter(|_| !self.meter.rules().high)
            .and_then(|governor| governor.limit(now));
        self.meter.delay(now).is_none() && limit.is_none_or(|free| free <= now + SLACK)
    }

    pub(crate) fn charge(&self, outward: bool, len: u64) {
        let now = Instant::now();
        self.meter.counters.add_many(
            if outward { Op::Write } else { Op::Read },
            outward.into(),
            len,
        );
        if !outward && !self.is_caller {
            return;
        }
        self.meter.charge(outward.into(), len, now);
        let cost = len + if outward { REQUEST_COST } else { 0 };
        self.governor
            .as_ref()
            .inspect(|governor| governor.charge(self.meter.rules().high, cost, now));
    }
}
