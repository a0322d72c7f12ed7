//! Throughput and latency, with and without pipelining.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;
use rustix::process::getpid;

use super::items::{self, Request};
use super::load::Script;
use super::rows::Rows;
use super::server::Rival::{self, Memcached, Redis};
use super::server::Server;
use super::{Args, latencies};
use crate::bench::findings::Target::{AtLeast, AtMost};
use crate::bench::findings::{Cost, Findings, Unit};
use crate::bench::summary::turns;
use crate::bench::usage::cpu_time;
use crate::output::note;

/// `servers` hold all the keys.
pub fn measure(
    servers: &mut [Server],
    rivals: &[Rival],
    depth: usize,
    args: &Args,
) -> Result<Findings> {
    let label = if depth == 1 { "unpipelined".to_owned() } else { format!("depth {depth}") };
    note(format_args!("measuring speed, {label}"));
    let series: Vec<_> = items::mostly_gets(args.keys).take(items::series_len(args.keys)).collect();
    let mut requests = vec![series.iter().copied().cycle(); servers.len()];
    let mut runs = vec![Vec::new(); servers.len()];
    for (_, side) in turns(args.rounds, servers.len()) {
        runs[side].push(run(&mut servers[side], &mut requests[side], depth, args)?);
    }
    let method = format!(
        "Speed: {} connections make 95% gets and 5% sets of uniformly random keys. Each sends a \
         batch, of one request or of the depth, once the last is answered, and latency is that of \
         a batch. Each figure is the median of {} rounds, in which the servers take turns. Where \
         the load generator uses all of its core, it may be what limits the throughput.",
        args.clients, args.rounds
    );
    Ok(Findings::of_costs(costs(&Rows { rivals, runs }, &label, depth), &method))
}

fn costs(rows: &Rows<Figures>, label: &str, depth: usize) -> Vec<Cost> {
    let (rate, p99): (&[_], &[_]) = match depth {
        1 => (&[(Memcached, AtLeast(1.0))], &[(Memcached, AtMost(1.0))]),
        _ => (&[(Memcached, AtLeast(3.0)), (Redis, AtLeast(1.0))], &[]),
    };
    let work = |figure| format!("{label}, {figure}");
    let costs = [
        rows.of(work("throughput"), Unit::PerSecond, |it| it.rate, rate),
        rows.of(work("p50"), Unit::Seconds, |it| it.p50, &[]),
        rows.of(work("p99"), Unit::Seconds, |it| it.p99, p99),
        rows.of(work("server's CPU time a request"), Unit::Seconds, |it| it.server_time, &[]),
        rows.of(work("load generator's CPU"), Unit::Cores, |it| it.generator_cores, &[]),
    ];
    costs.into_iter().flatten().collect()
}

/// Times are in seconds.
#[derive(Clone)]
struct Figures {
    rate: f64,
    p50: f64,
    p99: f64,
    server_time: f64,
    generator_cores: f64,
}

fn run(
    server: &mut Server,
    requests: &mut impl Iterator<Item = Request>,
    depth: usize,
    args: &Args,
) -> Result<Figures> {
    let pids = server.pids();
    let cpu_times = || -> Result<_> {
        Ok([cpu_time(pids.iter().copied())?, cpu_time([getpid()].into_iter())?])
    };
    server.drive(args.clients.into(), |load| {
        // The connections are new, and the processor's caches hold another server's data.
        load.run(&mut Timed::new(&mut *requests, depth, args.seconds / 10))?;
        let mut script = Timed::new(requests, depth, args.seconds);
        let (before, start) = (cpu_times()?, Instant::now());
        let count = load.run(&mut script)? as f64;
        let (elapsed, after) = (start.elapsed().as_secs_f64(), cpu_times()?);
        Ok(Figures {
            rate: count / elapsed,
            p50: script.nanos.value_at_quantile(0.5) as f64 / 1e9,
            p99: script.nanos.value_at_quantile(0.99) as f64 / 1e9,
            server_time: (after[0] - before[0]).as_secs_f64() / count,
            generator_cores: (after[1] - before[1]).as_secs_f64() / elapsed,
        })
    })
}

struct Timed<I> {
    requests: I,
    depth: usize,
    duration: Duration,
    /// Set by the first batch, so that even the shortest run has one.
    end: Option<Instant>,
    nanos: Histogram<u64>,
}

impl<I> Timed<I> {
    fn new(requests: I, depth: usize, duration: Duration) -> Self {
        Self { requests, depth, duration, end: None, nanos: latencies() }
    }
}

impl<I: Iterator<Item = Request>> Script for Timed<I> {
    fn next(&mut self, now: Instant, batch: &mut Vec<Request>) -> usize {
        if now <= *self.end.get_or_insert_with(|| now + self.duration) {
            batch.extend(self.requests.by_ref().take(self.depth));
        }
        0
    }

    fn answered(&mut self, _: usize, sent: Instant, now: Instant) {
        self.nanos.saturating_record((now - sent).as_nanos() as u64);
    }
}
