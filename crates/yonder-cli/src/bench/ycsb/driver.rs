//! The loop that drives a server, the same for the store and for Redis.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;

use super::records::{Check, Records, Version};
use super::stream::{Group, Plan, Stream};
use super::workload::{Mix, Workload};
use crate::interrupt;

/// Latency is sampled about this often, in seconds, so that the clock costs next to nothing.
const SAMPLE_INTERVAL: f64 = 10e-6;
/// The most records, and bytes, that go together in loading and in checking.
const BULK: (usize, usize) = (256, 1 << 20);

/// A client of a key-value server.
pub trait Connection {
    const NAME: &str;

    /// Makes and checks the reads, and then the writes, in as few round trips as it can.
    fn exchange(&mut self, reads: &[Version], writes: &[Version], check: Check) -> Result<()>;
}

/// What one server did in the runs of one row.
pub struct Runs {
    /// Operations a second, in each run.
    pub rates: Vec<f64>,
    /// Sampled times of groups, in nanoseconds.
    pub latencies: Histogram<u64>,
    pub counts: Mix<u64>,
}

impl Runs {
    pub fn new() -> Result<Self> {
        let latencies = Histogram::new_with_max(3_600_000_000_000, 3)?;
        Ok(Self { rates: Vec::new(), latencies, counts: Mix::default() })
    }
}

/// One run's requests.
pub struct Turn<'a> {
    pub workload: &'a Workload,
    pub stream: &'a Stream,
    pub start: usize,
    pub depth: usize,
}

/// A server's client, and what the server should hold.
pub struct Driver<C> {
    connection: C,
    records: Records,
    bulk: usize,
}

impl<C: Connection> Driver<C> {
    pub fn load(mut connection: C, workload: &Workload) -> Result<Self> {
        let records = Records::new(workload.records);
        let bulk = (BULK.1 / workload.value_bytes).clamp(1, BULK.0);
        for writes in records.all().chunks(bulk) {
            interrupt::check()?;
            let loaded = connection.exchange(&[], writes, Check::Whole);
            loaded.with_context(|| format!("cannot load {}", C::NAME))?;
        }
        Ok(Self { connection, records, bulk })
    }

    /// Compares every byte of every record.
    pub fn verify(&mut self) -> Result<()> {
        for reads in self.records.all().chunks(self.bulk) {
            interrupt::check()?;
            let read = self.connection.exchange(reads, &[], Check::Whole);
            read.with_context(|| format!("{} failed the check of all records", C::NAME))?;
        }
        Ok(())
    }

    /// Warms up, since the processor's caches hold the other server's data, and adds a run to `runs`.
    pub fn run(&mut self, turn: &Turn, runs: &mut Runs) -> Result<()> {
        let Turn { workload, stream, start, depth } = *turn;
        let (count, limit) =
            (workload.operations as usize, Duration::from_secs_f64(workload.seconds));
        // From elsewhere in the stream, or it would fetch just what the run reads first.
        let warm_up = stream.plan(&self.records, start + count / 2, count.div_ceil(10), depth);
        let (groups, elapsed) =
            self.follow(&warm_up, limit / 10, 1, &mut Runs::new()?.latencies)?;
        let stride = (SAMPLE_INTERVAL * groups as f64 / elapsed).clamp(1.0, 1000.0) as usize;

        let plan = stream.plan(&self.records, start, count, depth);
        let (groups, elapsed) = self.follow(&plan, limit, stride, &mut runs.latencies)?;
        runs.rates.push(plan.operations(groups) as f64 / elapsed);
        plan.count(groups, &mut runs.counts);
        Ok(())
    }

    /// Times one group in `stride`. Returns how many it made, and in how many seconds.
    fn follow(
        &mut self,
        plan: &Plan,
        limit: Duration,
        stride: usize,
        latencies: &mut Histogram<u64>,
    ) -> Result<(usize, f64)> {
        let (mut groups, mut done, start) = (plan.groups(), 0, Instant::now());
        while let Some(sampled) = groups.next() {
            let sent = Instant::now();
            self.request(&sampled)?;
            let now = Instant::now();
            latencies.saturating_record((now - sent).as_nanos() as u64);
            done += 1;
            interrupt::check()?;
            if now - start >= limit {
                break;
            }
            for group in groups.by_ref().take(stride - 1) {
                self.request(&group)?;
                done += 1;
            }
        }
        let elapsed = start.elapsed().as_secs_f64();
        plan.apply(done, &mut self.records);
        Ok((done, elapsed))
    }

    #[inline]
    fn request(&mut self, group: &Group) -> Result<()> {
        let mut exchange = |reads, writes| self.connection.exchange(reads, writes, Check::Stamp);
        let done = match group.writes_wait {
            true => exchange(group.reads, &[]).and_then(|()| exchange(&[], group.writes)),
            false => exchange(group.reads, group.writes),
        };
        done.with_context(|| format!("a request to {} failed", C::NAME))
    }
}
