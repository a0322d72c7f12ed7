//! `yonder bench log`: processes that commit to one log, and then to one Redis stream.

mod redis;
mod writer;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use serde::Serialize;
use yonder_log::{Log, LogOptions};

pub use self::writer::Writer;
use self::writer::{Tally, stamp_of};
use super::cache::{Rival, Server};
use super::program::Run;
use super::rig::{Rig, TIMEOUT};
use super::summary::{Spread, hardware, turns};
use crate::options::{AddressArgs, Location, NodeArgs, flag, path_flag};
use crate::output::{self, Table};
use crate::process::{this_program, wait_for};
use crate::{interrupt, units};

const LOG_SIZE: u64 = 16 << 20;

const METHOD: &str = "\
Each writer is a process, and each transaction has one entry. With --depth N a writer commits N of
them in one call, and sends Redis N commands in one pipeline. Latency is that of the call. The log
has 16 MiB and overwrites, so its cleaning is included, and its entries are checked afterwards.
redis-server is taken from PATH, and left out if it is not there or with --on.
The JSON's own figures are those of the first depth.";

#[derive(Debug, clap::Args)]
#[command(after_help = METHOD)]
pub struct Args {
    /// Bytes per entry, from 16 to 1M
    #[arg(long, value_name = "N", default_value = "16", value_parser = parse_entry_size)]
    size: usize,
    /// The counts of commits in flight to measure
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,64")]
    #[arg(value_parser = value_parser!(u16).range(1..=4096))]
    depth: Vec<u16>,
    /// Processes that commit
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(1..))]
    writers: u8,
    /// How long each run takes
    #[arg(long, value_name = "N", default_value = "0.3", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// How many runs the log and Redis each make for a row, in alternating order
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Make the log durable, which needs --data or --on; Redis never is
    #[arg(long)]
    durable: bool,
    /// Use clients attached to daemons, not embedded nodes
    #[arg(long)]
    attached: bool,
    /// Put the log on this node of the running cluster [default: start nodes of our own]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

fn parse_entry_size(text: &str) -> Result<usize, &'static str> {
    let size = units::parse_size(text).ok().filter(|size| (16..=1 << 20).contains(size));
    size.map(|size| size as usize).ok_or("expected a size from 16 to 1M")
}

#[derive(Serialize)]
struct Report<'a> {
    operation: &'static str,
    hardware: String,
    link: String,
    encrypted: bool,
    size: usize,
    writers: u8,
    redis: Option<String>,
    #[serde(flatten)]
    first: &'a Row,
    rows: &'a [Row],
}

#[derive(Serialize)]
struct Row {
    depth: u16,
    mean_us: f64,
    p50_us: f64,
    p99_us: f64,
    ops_per_s: f64,
    bytes_per_s: f64,
    ops_per_s_spread: Spread,
    redis_ops_per_s: Option<f64>,
    speed_up: Option<Spread>,
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let address = AddressArgs::default();
    let rig = match &args.on {
        Some(target) => Rig::join(location, target, args.attached, &args.node, &address)?,
        None => Rig::start(args.attached, &args.node, &address)?,
    };
    let rival = args.on.is_none().then(|| Rival::Redis.installed()).flatten();
    let server = rival.map(|rival| Server::start_rival(rival, 0)).transpose()?;
    let stage = Stage { args, rig: &rig, redis: server.as_ref().map(|server| server.address) };
    let rows: Vec<_> = args.depth.iter().map(|&depth| stage.row(depth)).collect::<Result<_>>()?;
    let place = rig.create(8)?.placement().swap_remove(0);
    let report = Report {
        operation: "log",
        hardware: hardware(),
        link: place.link.context("the log's node cannot be reached")?.to_string(),
        encrypted: place.encrypted,
        size: args.size,
        writers: args.writers,
        redis: rival.map(Rival::version).transpose()?,
        first: &rows[0],
        rows: &rows,
    };
    if args.json { output::print_json(&report) } else { output::print(report.table().plain()) }
}

impl Report<'_> {
    fn table(&self) -> Table {
        let rows = self.rows.iter().map(|row| {
            let Spread { min, max, .. } = row.ops_per_s_spread;
            [
                format!("{}{}", self.link, if self.encrypted { " (encrypted)" } else { "" }),
                row.depth.to_string(),
                units::rate(row.ops_per_s),
                format!("{} to {}", units::rate(min), units::rate(max)),
                units::time(row.p50_us / 1e6),
                units::time(row.p99_us / 1e6),
                row.redis_ops_per_s.map_or("-".into(), units::rate),
                row.speed_up.as_ref().map_or("-".into(), Spread::times),
            ]
        });
        Table::new(["LINK", "DEPTH", "COMMITS", "RANGE", "P50", "P99", "REDIS", "SPEED-UP"], rows)
    }
}

struct Stage<'a> {
    args: &'a Args,
    rig: &'a Rig,
    redis: Option<SocketAddr>,
}

impl Stage<'_> {
    fn row(&self, depth: u16) -> Result<Row> {
        let (mut ours, mut theirs) = (vec![], vec![]);
        for (_, side) in turns(self.args.rounds, 1 + usize::from(self.redis.is_some())) {
            let name = format!("bench-{:016x}", fastrand::u64(..));
            match side {
                0 => ours.push(self.run_on_log(&name, depth)?),
                _ => theirs.push(self.run_writers(&name, depth, self.redis)?),
            }
        }
        let rate = |run: &Vec<Tally>| run.iter().map(|it| it.ops_per_s).sum::<f64>();
        let median = |of: fn(&Tally) -> f64| Spread::of(ours.iter().flatten().map(of)).median;
        let rates = Spread::of(ours.iter().map(rate));
        let ratios = ours.iter().zip(&theirs).map(|(ours, theirs)| rate(ours) / rate(theirs));
        Ok(Row {
            depth,
            mean_us: median(|it| it.mean_us),
            p50_us: median(|it| it.p50_us),
            p99_us: median(|it| it.p99_us),
            ops_per_s: rates.median,
            bytes_per_s: rates.median * self.args.size as f64,
            ops_per_s_spread: rates,
            redis_ops_per_s: self.redis.map(|_| Spread::of(theirs.iter().map(rate)).median),
            speed_up: self.redis.map(|_| Spread::of(ratios)),
        })
    }

    fn run_on_log(&self, name: &str, depth: u16) -> Result<Vec<Tally>> {
        let options = LogOptions::new().on(&self.rig.target).overwrite();
        let options = if self.args.durable { options.durable() } else { options };
        let log = Log::create_with(&self.rig.client, name, LOG_SIZE, &options)?;
        let tallies = self.run_writers(name, depth, None);
        let checked = tallies.and_then(|tallies| check(&log, &tallies).map(|()| tallies));
        Log::free(&self.rig.client, name)?;
        checked
    }

    fn run_writers(&self, name: &str, depth: u16, redis: Option<SocketAddr>) -> Result<Vec<Tally>> {
        let Self { args, rig, .. } = self;
        let start = |index: u8| {
            let flags = [
                flag("index", Some(index)),
                flag("writers", Some(args.writers)),
                flag("size", Some(args.size)),
                flag("depth", Some(depth)),
                flag("seconds", Some(args.seconds.as_secs_f64())),
                flag("redis", redis),
                flag("via", args.attached.then(|| rig.client.node_name())),
            ];
            let mut command = this_program()?;
            command.args(["bench", "log-writer", name]).args(flags.into_iter().flatten());
            Run::start(command.arg(path_flag("dir", rig.dir())).args(args.node.to_flags()))
        };
        let mut runs = (0..args.writers).map(start).collect::<Result<Vec<_>>>()?;
        runs.iter_mut().map(|run| tally_of(run, TIMEOUT + args.seconds)).collect()
    }
}

fn tally_of(run: &mut Run, patience: Duration) -> Result<Tally> {
    let status = wait_for(patience, || Ok(run.process.status()?))?;
    match status.context("a writer did not finish")?.success() {
        true => run.output()?.lines().find_map(|line| serde_json::from_str(line).ok()),
        false => bail!("a writer failed: {}", run.last_line()?),
    }
    .context("a writer gave no figures")
}

/// What is kept of each writer's entries must be the last that it committed, in their order.
fn check(log: &Log, tallies: &[Tally]) -> Result<()> {
    let (mut reader, mut next) = (log.read(), vec![None; tallies.len()]);
    while let Some(entry) = reader.next_entry()? {
        let (writer, number) = stamp_of(entry.bytes).context("an entry is too short")?;
        let next = next.get_mut(writer).context("an entry has no writer")?;
        ensure!(next.is_none_or(|it| it == number), "an entry of writer {writer} is out of order");
        *next = Some(number + 1);
    }
    ensure!(next.iter().any(Option::is_some), "the log is empty");
    let is_whole = next.iter().zip(tallies).all(|(next, it)| next.is_none_or(|n| n == it.commits));
    ensure!(is_whole, "a writer's last entries are missing");
    Ok(())
}
