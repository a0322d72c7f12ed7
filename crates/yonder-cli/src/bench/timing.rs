//! The timed loop, the same for Yonder and for the floors.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::interrupt;

/// A call that takes this long, in seconds, dwarfs the reading of the clock.
const TIMED_ALONE: f64 = 2e-6;
/// Quicker calls are timed in groups that take about this long.
const GROUP_TIME: f64 = 20e-6;
const MAX_WARM_UP: Duration = Duration::from_millis(200);

/// How long the calls of a function took.
pub struct Timing {
    /// Each group's time in nanoseconds.
    groups: Histogram<u64>,
    elapsed: Duration,
    /// Calls between two readings of the clock.
    pub group: u64,
    /// All calls made, the warm-up's included.
    pub calls: u64,
}

impl Timing {
    /// Warms up, then calls `step` again and again for `duration`.
    pub fn of<E>(duration: Duration, mut step: impl FnMut() -> Result<(), E>) -> Result<Self>
    where
        anyhow::Error: From<E>,
    {
        let (warm_up_calls, cost) = warm_up((duration / 10).min(MAX_WARM_UP), &mut step)?;
        let group = if cost < TIMED_ALONE { (GROUP_TIME / cost.max(1e-10)) as u64 } else { 1 };
        let mut groups = Histogram::new_with_max(3_600_000_000_000, 3)?;
        let start = Instant::now();
        let mut last = start;
        while groups.is_empty() || last - start < duration {
            repeat(group, &mut step)?;
            let now = Instant::now();
            groups.saturating_record((now - last).as_nanos() as u64);
            last = now;
        }
        let calls = warm_up_calls + groups.len() * group;
        Ok(Self { groups, elapsed: last - start, group, calls })
    }

    pub fn calls_per_s(&self) -> f64 {
        (self.groups.len() * self.group) as f64 / self.elapsed.as_secs_f64()
    }

    /// The microseconds per call that this share of the groups stayed within.
    pub fn quantile_us(&self, quantile: f64) -> f64 {
        self.groups.value_at_quantile(quantile) as f64 / 1e3 / self.group as f64
    }

    /// The seconds per call that each of these shares of all the calls of `timings` stayed within.
    pub fn joint_quantiles<'a, const N: usize>(
        timings: impl Iterator<Item = &'a Self>,
        quantiles: [f64; N],
    ) -> Result<[f64; N]> {
        let mut picoseconds = Histogram::<u64>::new(3)?;
        for Self { groups, group, .. } in timings {
            for bucket in groups.iter_recorded() {
                let each = bucket.value_iterated_to() * 1000 / group;
                picoseconds.record_n(each, bucket.count_at_value() * group)?;
            }
        }
        Ok(quantiles.map(|quantile| picoseconds.value_at_quantile(quantile) as f64 / 1e12))
    }
}

/// Returns the number of calls made, and the seconds that one takes at best.
fn warm_up<E>(duration: Duration, step: &mut impl FnMut() -> Result<(), E>) -> Result<(u64, f64)>
where
    anyhow::Error: From<E>,
{
    // The first call may have to connect or fault pages in, so it says nothing about the rest.
    repeat(1, step)?;
    let (mut calls, mut cost) = (1, f64::INFINITY);
    let start = Instant::now();
    loop {
        let count = (calls / 2).clamp(1, 1 << 20);
        let before = Instant::now();
        repeat(count, step)?;
        cost = cost.min(before.elapsed().as_secs_f64() / count as f64);
        calls += count;
        if start.elapsed() >= duration {
            return Ok((calls, cost));
        }
    }
}

/// Not inlined, so that each `step` has one call site and is itself inlined here.
#[inline(never)]
fn repeat<E>(count: u64, step: &mut impl FnMut() -> Result<(), E>) -> Result<()>
where
    anyhow::Error: From<E>,
{
    for _ in 0..count {
        step()?;
    }
    interrupt::check().map_err(anyhow::Error::new)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn every_call_is_counted() {
        for duration in [Duration::ZERO, Duration::from_millis(5)] {
            let mut calls = 0;
            let timing = Timing::of(duration, || {
                calls = std::hint::black_box(calls + 1);
                anyhow::Ok(())
            });
            assert_eq!(timing.unwrap().calls, calls);
        }
    }

    #[test]
    fn joint_quantiles_weigh_each_group_by_its_calls() {
        let timing = |group, nanoseconds| {
            let mut groups = Histogram::new(3).unwrap();
            groups.record(nanoseconds).unwrap();
            Timing { groups, elapsed: Duration::ZERO, group, calls: group }
        };
        let timings = [timing(9, 90), timing(1, 500)];
        let quantiles = Timing::joint_quantiles(timings.iter(), [0.8, 0.99]).unwrap();
        assert_eq!(quantiles.map(|seconds| (seconds * 1e9).round()), [10.0, 500.0]);
    }

    #[test]
    fn an_error_ends_the_loop() {
        let timing = Timing::of(Duration::from_secs(3600), || -> Result<()> { bail!("broken") });
        assert_eq!(timing.err().unwrap().to_string(), "broken");
    }
}
