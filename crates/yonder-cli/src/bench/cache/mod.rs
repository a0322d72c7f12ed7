//! `yonder bench cache`: the cache beside memcached and Redis, and RAMP's balancing experiment.
//!
//! Every server is a child process, reached only through its sockets.

mod balance;
mod footprint;
mod hits;
mod items;
mod load;
mod protocol;
mod rows;
mod server;
mod speed;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::value_parser;
use hdrhistogram::Histogram;
use serde::Serialize;

use self::balance::Balancing;
use self::items::{Item, KEY_LEN, MAX_KEYS, Request, VALUE_LEN};
pub use self::load::connect;
use self::server::room_for;
pub use self::server::{Rival, Server};
use super::apart::Apart;
use super::findings::Findings;
use super::summary::hardware;
use super::tables;
use crate::options::NodeArgs;
use crate::output::{self, note};
use crate::{WrongCall, interrupt, units};

/// How long a server may take over anything.
pub const PATIENCE: Duration = Duration::from_secs(30);

const NOTES: &str = "\
memcached and redis-server are taken from PATH, and left out if they are not there. Each server has
one thread and listens on loopback. One single-threaded load generator drives them all, from a CPU
of its own, and checks every byte of every reply. A wrong reply is a failure; a missed target is not.";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Throughput and latency, one request at a time on each connection
    Unpipelined,
    /// The same, 32 at a time
    Pipelined,
    /// Resident memory for each item
    Memory,
    /// The hit rate under --limit
    Hits,
    /// Latency while hot partitions move between four servers
    Balance,
}

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// Measure only these parts [default: all]
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    only: Vec<Part>,
    /// How many items to store, in every part but hits
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = value_parser!(u32).range(1000..=i64::from(MAX_KEYS)))]
    keys: u32,
    /// Closed-loop clients, each with a connection to each server
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u8).range(1..=200))]
    clients: u8,
    /// The memory limit for hits, whose values come to four times as much
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = parse_limit)]
    limit: u64,
    /// How many times to take each figure of speed
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long each run takes, and each pause between moves
    #[arg(long, value_name = "N", default_value = "2", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// How many partitions to move
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u8).range(1..=32))]
    moves: u8,
    /// Draw each server's latency over time while partitions move, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

impl Args {
    fn wants(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }
}

/// memcached takes whole mebibytes, and at least two.
fn parse_limit(text: &str) -> Result<u64, String> {
    match units::parse_size(text)? {
        size @ 0x20_0000..=0x8000_0000 if size % (1 << 20) == 0 => Ok(size),
        _ => Err("expected a whole number of MiB, from 2M to 2G".to_owned()),
    }
}

#[derive(Serialize)]
struct Report {
    operation: &'static str,
    keys: u32,
    key_bytes: usize,
    value_bytes: u16,
    clients: u8,
    limit: u64,
    /// With their versions.
    rivals: Vec<String>,
    hardware: String,
    #[serde(flatten)]
    findings: Findings,
    balancing: Option<Balancing>,
}

pub fn run(args: &Args) -> Result<()> {
    if args.chart.is_some() && !args.wants(Part::Balance) {
        bail!(WrongCall("--chart draws the part balance, which --only leaves out".to_owned()));
    }
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let report = measure(args)?;
    // First, so that a wrong path for the chart does not cost the figures.
    if args.json { output::print_json(&report) } else { output::print(markdown(&report)) }?;
    if let (Some(path), Some(balancing)) = (&args.chart, &report.balancing) {
        let chart = balancing.chart()?;
        std::fs::write(path, chart).with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(())
}

fn measure(args: &Args) -> Result<Report> {
    let alone = args.only == [Part::Balance];
    let rivals = if alone { Vec::new() } else { Rival::find() };
    let versions = rivals.iter().map(|rival| rival.version()).collect::<Result<_>>()?;
    let mut findings = Findings::default();
    if [Part::Unpipelined, Part::Pipelined, Part::Memory].iter().any(|part| args.wants(*part)) {
        findings.add(measure_filled(&rivals, args)?);
    }
    if args.wants(Part::Hits) {
        findings.add(hits::measure(&rivals, args)?);
    }
    let mut balancing = None;
    if args.wants(Part::Balance) {
        let (details, costs) = balance::measure(args)?;
        balancing = Some(details);
        findings.add(costs);
    }
    Ok(Report {
        operation: "cache",
        keys: args.keys,
        key_bytes: KEY_LEN,
        value_bytes: VALUE_LEN,
        clients: args.clients,
        limit: args.limit,
        rivals: versions,
        hardware: hardware(),
        findings,
        balancing,
    })
}

/// The parts in which each server holds every key.
fn measure_filled(rivals: &[Rival], args: &Args) -> Result<Findings> {
    let (_apart, mut servers) =
        Apart::from_children(|| Server::start_all(rivals, room_for(args.keys), &args.node))?;
    note(format_args!("storing {} items in each server", units::count(args.keys.into())));
    for server in &mut servers {
        server.request((0..args.keys).map(Item::usual).map(Request::Set))?;
    }
    let mut findings = Findings::default();
    if args.wants(Part::Memory) {
        findings.add(footprint::measure(&mut servers, rivals, args.keys)?);
    }
    for (part, depth) in [(Part::Unpipelined, 1), (Part::Pipelined, 32)] {
        if args.wants(part) {
            findings.add(speed::measure(&mut servers, rivals, depth, args)?);
        }
    }
    Ok(findings)
}

fn markdown(report: &Report) -> String {
    let Report { key_bytes, value_bytes, hardware, .. } = report;
    let keys = units::count(report.keys.into());
    let beside = match report.rivals.join(" and ") {
        rivals if rivals.is_empty() => rivals,
        rivals => format!(", beside {rivals}"),
    };
    let mut parts = vec![format!(
        "{keys} keys of {key_bytes} B with values of {value_bytes} B{beside}. {hardware}"
    )];
    parts.extend(tables::markdown(&report.findings));
    parts.extend(report.balancing.iter().flat_map(Balancing::markdown));
    parts.join("\n\n")
}

/// For nanoseconds.
fn latencies() -> Histogram<u64> {
    Histogram::new_with_max(PATIENCE.as_nanos() as u64, 3).expect("the bounds are valid")
}
