//! What happened between two reports.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use yonder::{Latencies, Traffic};

use crate::units;

/// The growth of some sums.
#[derive(Default)]
pub struct Growth {
    traffic: [u64; 3],
    timed: Duration,
    buckets: BTreeMap<(Duration, Duration), u64>,
}

#[derive(Serialize)]
pub struct Rates {
    pub ops_per_s: f64,
    read_bytes_per_s: f64,
    written_bytes_per_s: f64,
    /// How many operations were timed.
    samples: u64,
    mean_us: Option<f64>,
    p50_us: Option<f64>,
    p99_us: Option<f64>,
}

pub type Sums<'a> = (&'a Traffic, &'a Latencies);

impl Growth {
    pub fn between(then: Option<Sums>, now: Sums) -> Self {
        let mut growth = Self::default();
        growth.add(then, now);
        growth
    }

    pub fn add(&mut self, then: Option<Sums>, now: Sums) {
        let nothing = (Traffic::default(), Latencies::default());
        let then = then.unwrap_or((&nothing.0, &nothing.1));
        let [old, new] = [then.0, now.0].map(|it| [it.operations, it.bytes_read, it.bytes_written]);
        for (sum, (old, new)) in self.traffic.iter_mut().zip(old.into_iter().zip(new)) {
            *sum += new.saturating_sub(old);
        }
        self.timed += now.1.sum.saturating_sub(then.1.sum);
        for &(above, up_to, count) in &now.1.buckets {
            let old = then.1.buckets.iter().find(|old| old.0 == above).map_or(0, |old| old.2);
            *self.buckets.entry((above, up_to)).or_default() += count.saturating_sub(old);
        }
    }

    pub fn per(&self, seconds: f64) -> Rates {
        let [ops_per_s, read_bytes_per_s, written_bytes_per_s] =
            self.traffic.map(|sum| sum as f64 / seconds);
        let samples = self.buckets.values().sum();
        let mean = (samples > 0).then(|| self.timed.as_secs_f64() / samples as f64);
        let [mean_us, p50_us, p99_us] = [mean, self.quantile(0.5), self.quantile(0.99)]
            .map(|seconds| seconds.map(|seconds| seconds * 1e6));
        Rates { ops_per_s, read_bytes_per_s, written_bytes_per_s, samples, mean_us, p50_us, p99_us }
    }

    /// In seconds, as if a bucket's samples were spread evenly over it.
    fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.buckets.values().sum::<u64>() as f64;
        for (&(above, up_to), &count) in self.buckets.iter().filter(|bucket| *bucket.1 > 0) {
            if rank <= count as f64 {
                // The last bucket has no real end, and none can have taken longer than all together.
                let width = up_to.min(self.timed).saturating_sub(above);
                return Some(above.as_secs_f64() + width.as_secs_f64() * rank / count as f64);
            }
            rank -= count as f64;
        }
        None
    }
}

impl Rates {
    pub fn cells(&self) -> [String; 5] {
        let time = |us: Option<f64>| us.map_or("-".to_owned(), |us| units::time(us / 1e6));
        let unless_zero = |rate: f64, show: fn(f64) -> String| {
            if rate > 0.0 { show(rate) } else { "0".to_owned() }
        };
        [
            unless_zero(self.ops_per_s, units::rate),
            unless_zero(self.read_bytes_per_s, units::bandwidth),
            unless_zero(self.written_bytes_per_s, units::bandwidth),
            time(self.p50_us),
            time(self.p99_us),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sums(operations: u64, sum_us: u64, counts: [u64; 2]) -> (Traffic, Latencies) {
        let (mut traffic, mut latencies) = (Traffic::default(), Latencies::default());
        let us = Duration::from_micros;
        (traffic.operations, latencies.sum) = (operations, us(sum_us));
        latencies.buckets = vec![(us(10), us(12), counts[0]), (us(80), us(100), counts[1])];
        (traffic, latencies)
    }

    #[test]
    fn only_what_came_since_counts() {
        let (then, now) = (sums(500, 9000, [0, 100]), sums(3600, 10_900, [80, 120]));
        let rates = Growth::between(Some((&then.0, &then.1)), (&now.0, &now.1)).per(2.0);
        assert_eq!((rates.ops_per_s, rates.samples), (1550.0, 100));
        let times =
            [rates.mean_us, rates.p50_us, rates.p99_us].map(|it| format!("{:.2}", it.unwrap()));
        assert_eq!(times, ["19.00", "11.25", "99.00"]);

        let idle = Growth::between(Some((&now.0, &now.1)), (&now.0, &now.1)).per(2.0);
        assert_eq!(idle.cells(), ["0", "0", "0", "-", "-"]);
    }
}
