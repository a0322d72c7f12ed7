//! One of the processes of `bench log`.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use yonder_log::Log;

use super::redis::Stream;
use crate::bench::rig::{TIMEOUT, embed};
use crate::options::{AddressArgs, Location, NodeArgs};
use crate::{output, units};

/// The clock costs as much as a mapped commit, so it is read for one call in so many.
const CALLS_PER_SAMPLE: u64 = 16;

#[derive(Debug, clap::Args)]
pub struct Writer {
    /// Of the log or stream, and of the barrier
    name: String,
    #[arg(long)]
    index: u8,
    #[arg(long)]
    writers: u8,
    #[arg(long)]
    size: usize,
    #[arg(long)]
    depth: usize,
    #[arg(long, value_parser = units::parse_seconds)]
    seconds: Duration,
    #[arg(long)]
    redis: Option<SocketAddr>,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    /// With those that warmed it up.
    pub commits: u64,
    pub ops_per_s: f64,
    pub mean_us: f64,
    pub p50_us: f64,
    pub p99_us: f64,
}

/// The writer and the number that start an entry.
pub fn stamp_of(entry: &[u8]) -> Option<(usize, u64)> {
    Some((usize::from(*entry.get(8)?), u64::from_le_bytes(*entry.first_chunk()?)))
}

impl Writer {
    pub fn run(mut self, location: &Location) -> Result<()> {
        self.node.data = None;
        let client = match location.via {
            Some(_) => location.attach()?,
            None => embed(&location.dir(), vec![], &self.node, &AddressArgs::default())?,
        };
        let client = client.with_timeout(TIMEOUT);
        let barrier = client.barrier(&self.name, self.writers.into())?;
        let meet = || Ok(barrier.wait().map(drop)?);
        let tally = if let Some(address) = self.redis {
            let mut stream = Stream::connect(address, &self.name)?;
            self.measure(meet, |entries| stream.add(entries.chunks(self.size)))?
        } else {
            let (log, mut positions) = (Log::open(&client, &self.name)?, vec![]);
            // That maps the log's pages into this process.
            let filler = vec![0; log.max_entry_len()];
            let warm = || (0..5).try_for_each(|_| log.append(&filler).map(drop));
            warm().and_then(|()| barrier.wait()).and_then(|_| log.trim(log.tail()?))?;
            barrier.wait()?;
            self.measure(meet, |entries| match self.depth {
                1 => Ok(log.append(entries).map(drop)?),
                _ => {
                    positions.clear();
                    Ok(log.commit_many(entries.chunks(self.size).map(|it| [it]), &mut positions)?)
                }
            })?
        };
        output::print(serde_json::to_string(&tally)?)
    }

    fn measure(
        &self,
        meet: impl Fn() -> Result<()>,
        mut commit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Tally> {
        let (mut entries, mut commits) = (vec![self.index; self.size * self.depth], 0_u64);
        let mut call = || {
            for entry in entries.chunks_mut(self.size) {
                entry[..8].copy_from_slice(&commits.to_le_bytes());
                commits += 1;
            }
            commit(&entries)
        };
        let (mut latencies, mut calls) = (Histogram::<u64>::new(3)?, 0);
        (0..CALLS_PER_SAMPLE).try_for_each(|_| call())?;
        meet()?;
        let start = Instant::now();
        let elapsed = loop {
            (1..CALLS_PER_SAMPLE).try_for_each(|_| call())?;
            let before = Instant::now();
            call()?;
            let after = Instant::now();
            latencies.record((after - before).as_nanos() as u64)?;
            calls += CALLS_PER_SAMPLE;
            if after - start >= self.seconds {
                break (after - start).as_secs_f64();
            }
        };
        meet()?;
        let [p50_us, p99_us] = [0.5, 0.99].map(|it| latencies.value_at_quantile(it) as f64 / 1e3);
        let (ops_per_s, mean_us) =
            (calls as f64 * self.depth as f64 / elapsed, elapsed * 1e6 / calls as f64);
        Ok(Tally { commits, ops_per_s, mean_us, p50_us, p99_us })
    }
}
