//! What a link has carried, and how long a sample of that took.

use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// One operation in this many is timed. It is prime, so that it keeps step with few loops.
const SAMPLE_PERIOD: u8 = 31;
const BUCKETS: usize = 72;

/// The buckets' upper bounds in nanoseconds: ten to a decade from 1 µs to 10 s, and one for the rest.
const BOUNDS: [u64; BUCKETS] = {
    let steps = [10, 12, 15, 20, 25, 30, 40, 50, 60, 80];
    let (mut bounds, mut index) = ([u64::MAX; BUCKETS], 0);
    while index < BUCKETS - 1 {
        bounds[index] = steps[index % 10] * 10u64.pow(2 + index as u32 / 10);
        index += 1;
    }
    bounds
};

/// Picks the operations to time, starting with the first.
#[derive(Default)]
pub(crate) struct Sampler(u8);

impl Sampler {
    #[inline]
    pub fn is_due(&mut self) -> bool {
        let is_due = self.0 == 0;
        self.0 = if is_due { SAMPLE_PERIOD } else { self.0 } - 1;
        is_due
    }
}

/// A moment in half the room of an `Instant`, since every entry of a queue has a place for one.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(NonZeroU64);

impl Stamp {
    #[cold]
    pub fn now() -> Self {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self(NonZeroU64::MIN.saturating_add(EPOCH.elapsed().as_nanos() as u64))
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(Self::now().0.get().saturating_sub(self.0.get()))
    }
}

/// A histogram of durations.
pub struct Histogram {
    counts: [AtomicU64; BUCKETS],
    sum_ns: AtomicU64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: [const { AtomicU64::new(0) }; BUCKETS], sum_ns: AtomicU64::new(0) }
    }
}

impl Histogram {
    #[cold]
    pub(crate) fn record(&self, duration: Duration) {
        let ns = duration.as_nanos() as u64;
        self.counts[BOUNDS.partition_point(|&bound| bound < ns)].fetch_add(1, Relaxed);
        self.sum_ns.fetch_add(ns, Relaxed);
    }

    /// The sum of all durations.
    pub fn sum(&self) -> Duration {
        Duration::from_nanos(self.sum_ns.load(Relaxed))
    }

    /// Each bucket that is not empty: the bound that it lies above, the one that it reaches, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, Duration, u64)> {
        let all = [0].into_iter().chain(BOUNDS).zip(BOUNDS).zip(&self.counts);
        all.map(|((above, up_to), count)| {
            (Duration::from_nanos(above), Duration::from_nanos(up_to), count.load(Relaxed))
        })
        .filter(|bucket| bucket.2 > 0)
    }
}

/// A count that has one writer at a time, and so needs no locked instruction.
#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    /// Its value.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The traffic of one connection, which writes it under its own locks. Anyone may read it.
#[derive(Default)]
pub struct Gauge {
    /// The operations posted, or on a trunk the records sent.
    pub operations: Count,
    /// The bytes asked for or received.
    pub bytes_read: Count,
    /// The bytes sent.
    pub bytes_written: Count,
    /// The pieces of work that were cancelled, or lost with the connection.
    pub failures: Count,
    /// From posting to success.
    pub latency: Histogram,
}

impl Gauge {
    /// Adds what `other` has counted.
    pub fn absorb(&mut self, other: &Self) {
        self.operations.add(other.operations.get());
        self.bytes_read.add(other.bytes_read.get());
        self.bytes_written.add(other.bytes_written.get());
        self.failures.add(other.failures.get());
        for (ours, theirs) in self.latency.counts.iter().zip(&other.latency.counts) {
            ours.fetch_add(theirs.load(Relaxed), Relaxed);
        }
        self.latency.sum_ns.fetch_add(other.latency.sum_ns.load(Relaxed), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_falls_into_the_bucket_that_reaches_it() {
        let histogram = Histogram::default();
        let (us, s) = (Duration::from_micros, Duration::from_secs);
        [us(0), us(20), us(21), us(25), s(11)].into_iter().for_each(|it| histogram.record(it));
        let rest = Duration::from_nanos(u64::MAX);
        assert_eq!(
            Vec::from_iter(histogram.buckets()),
            [(us(0), us(1), 1), (us(15), us(20), 1), (us(20), us(25), 2), (s(10), rest, 1)]
        );
        assert_eq!(histogram.sum(), s(11) + us(66));
    }
}
