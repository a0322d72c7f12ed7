//! Spotting a tenant whose traffic looks like a flood, or like the sweeps that empty a NIC's cache.

use std::time::{Duration, Instant};

use yonder_fabric::traffic::Meter;

use crate::Defences;

/// Ticks come about every second, but not exactly.
const INTERVAL: Duration = Duration::from_millis(900);
/// A tenant has a usual rate after this many intervals with traffic.
const LEARNING: u32 = 3;
/// Less than this is no surge, however quiet the tenant was.
const LOWEST_SURGE: f64 = 1000.0;

pub struct Habits {
    since: Instant,
    operations: u64,
    /// Operations a second, over the intervals that had any.
    usual: f64,
    intervals: u32,
    /// Whether a surge and a sweep are going on, and how many of each there have been.
    raised: [bool; 2],
    pub flags: [u64; 2],
}

impl Habits {
    pub fn new(now: Instant) -> Self {
        Self {
            since: now,
            operations: 0,
            usual: 0.0,
            intervals: 0,
            raised: [false; 2],
            flags: [0; 2],
        }
    }

    /// The reasons of the flags that are new.
    pub fn review(&mut self, meter: &Meter, defences: &Defences, now: Instant) -> Vec<String> {
        if now < self.since + INTERVAL {
            return vec![];
        }
        let (seconds, total) = (
            (now - std::mem::replace(&mut self.since, now)).as_secs_f64(),
            meter.counters.get()[0],
        );
        let rate = (total - std::mem::replace(&mut self.operations, total)) as f64 / seconds;
        let (usual, pages) = (self.usual, if rate > 0.0 { meter.take_pages() } else { 0 });
        let surges = self.intervals >= LEARNING
            && rate > LOWEST_SURGE.max(usual * defences.surge_factor as f64);
        if rate > 0.0 {
            self.intervals = self.intervals.saturating_add(1);
            self.usual += (rate - usual) / f64::from(self.intervals.min(60));
        }
        let findings = [
            surges.then(|| {
                format!("surge: {rate:.0} operations a second, where {usual:.0} are usual")
            }),
            (rate > 0.0 && pages >= defences.sweep_pages)
                .then(|| format!("sweep: about {pages} different pages in a second")),
        ];
        let mut reasons = vec![];
        for (index, finding) in findings.into_iter().enumerate() {
            if !std::mem::replace(&mut self.raised[index], finding.is_some())
                && let Some(reason) = finding
            {
                self.flags[index] += 1;
                reasons.push(reason);
            }
        }
        reasons
    }
}

#[cfg(test)]
mod tests {
    use yonder_fabric::link::Op;

    use super::*;

    #[test]
    fn a_surge_is_flagged_once_and_a_steady_or_resumed_rate_never() {
        let (meter, mut now) = (Meter::new(Default::default()), Instant::now());
        let mut habits = Habits::new(now);
        let flags = [2000, 2500, 1500, 0, 0, 0, 3000, 40_000, 400_000, 2000].map(|operations| {
            (0..operations).for_each(|_| meter.counters.add(Op::Read, 8));
            now += Duration::from_secs(1);
            habits.review(&meter, &Defences::default(), now).len()
        });
        assert_eq!(flags, [0, 0, 0, 0, 0, 0, 0, 1, 0, 0]);
    }
}
