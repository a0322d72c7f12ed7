//! `yonder bench migrate`: RAMP's experiment, and what a migration costs.
//!
//! This process fills a map, and is the target of every trial. The benchmarks' server is the source,
//! and gets the same segment back after each.

mod contents;
mod floors;
mod source;
mod trials;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use yonder_segment::Paging;

pub use self::source::{serve, service_name};
use self::trials::{Gets, Stage};
use super::findings::{Axis, Cost, Curve, Findings, Point, Target, Unit};
use super::rig::Rig;
use super::summary::{Spread, alternate, hardware};
use super::{charts, tables};
use crate::options::{AddressArgs, Location, NodeArgs};
use crate::output::{self, note};
use crate::{WrongCall, interrupt, units};

const NOTES: &str = "\
A map of 8-byte keys and 128-byte values, a million of them in 256 MiB, migrates from another process
to this one. The gap runs from the source's last access to the end of the target's first 8-byte load.
In JSON, mean_us, p50_us, p99_us and ops_per_s are those of gets in the --seconds after a migration
with prefetching, and bytes_per_s is the speed of prefetching. A missed target is not a failure.";

const PAGINGS: [(Paging, &str); 3] = [
    (Paging::Demand, "demand paging"),
    (Paging::Prefetch, "prefetch"),
    (Paging::Copy, "stop-and-copy"),
];

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// The segment's size, from 64k on
    #[arg(long, value_name = "N", default_value = "256M", value_parser = units::parse_size)]
    size: u64,
    /// Migrations in flight, which is always 1
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1))]
    depth: u32,
    /// How long to follow gets after a migration
    #[arg(long, value_name = "N", default_value = "2", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// How many times to take each figure
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Also compare the gaps of 16 MiB and 1 GiB
    #[arg(long)]
    scaling: bool,
    /// Draw the latency of gets over time, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Use clients attached to daemons, not embedded nodes
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    attached: bool,
    /// Measure against this node of the running cluster [default: start nodes of our own]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(Serialize)]
struct Report {
    operation: &'static str,
    size: u64,
    entries: u64,
    /// In the pages that are sent.
    bytes: u64,
    attached: bool,
    link: String,
    encrypted: bool,
    /// False where userfaultfd is forbidden. Every migration then copies first.
    demand_paging: bool,
    mean_us: f64,
    p50_us: f64,
    p99_us: f64,
    ops_per_s: f64,
    bytes_per_s: f64,
    gap_us: f64,
    stop_and_copy_us: f64,
    hardware: String,
    #[serde(flatten)]
    findings: Findings,
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    if args.size < 64 << 10 {
        bail!(WrongCall(format!("a map does not fit in --size {}; give 64k or more", args.size)));
    }
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let mut rig = match &args.on {
        Some(target) => Rig::join(location, target, args.attached, &args.node, &args.address)?,
        None => Rig::start(args.attached, &args.node, &args.address)?,
    };
    rig.add_server(&args.node)?;
    let report = measure(&rig, args)?;
    if let Some(path) = &args.chart {
        let chart = charts::curves(&report.findings.curves)?;
        std::fs::write(path, chart).with_context(|| format!("cannot write {path:?}"))?;
    }
    if args.json {
        return output::print_json(&report);
    }
    let (entries, bytes) = (units::count(report.entries as i64), units::size(report.bytes));
    output::print(format_args!(
        "{entries} entries in {bytes} of pages, over {}. {}\n",
        report.link, report.hardware
    ))?;
    output::print(tables::markdown(&report.findings).join("\n\n"))
}

fn measure(rig: &Rig, args: &Args) -> Result<Report> {
    let (rounds, size) = (args.rounds, args.size as usize);
    let mut costs = vec![contents::inserts(rig, size, rounds)?];
    let (stage, before) = Stage::start(rig, size, |map| contents::gets(map, "before", rounds))?;
    if !stage.has_demand_paging()? {
        note("userfaultfd is forbidden here, so every migration copies first");
    }
    let gaps = alternate(rounds, |side| stage.gap([Paging::Copy, Paging::Prefetch][side]))?;
    let [copying, gap] = Spread::of_columns(&gaps);
    let name = "stop-and-copy, against the gap".into();
    costs.insert(
        0,
        Cost::of_pairs(name, Unit::Seconds, "the gap", &gaps).target(Target::AtLeast(200.0)),
    );
    costs.extend([
        before,
        stage.after(Paging::Prefetch, |map| contents::gets(map, "after", rounds))?,
    ]);
    let (prefetching, bandwidths) = bandwidths(rig, &stage, rounds)?;
    costs.extend(bandwidths);
    costs.extend(demand_pulls(&stage, rounds)?);

    let gets: Vec<_> = PAGINGS
        .iter()
        .map(|(paging, _)| stage.gets(*paging, args.seconds))
        .collect::<Result<_>>()?;
    let (entries, bytes, demand_paging) = (stage.entries, stage.bytes, stage.has_demand_paging()?);
    drop(stage);
    if args.scaling {
        costs.insert(1, scaling(rig, rounds)?);
    }
    let (server, all) = (&rig.server()?.echo, &gets[1].all);
    Ok(Report {
        operation: "migrate",
        size: args.size,
        entries,
        bytes,
        attached: rig.attached,
        link: server.link().context("the server has gone")?.to_string(),
        encrypted: server.is_encrypted(),
        demand_paging,
        mean_us: all.mean() / 1e3,
        p50_us: all.value_at_quantile(0.5) as f64 / 1e3,
        p99_us: all.value_at_quantile(0.99) as f64 / 1e3,
        ops_per_s: 1e9 / all.mean(),
        bytes_per_s: prefetching,
        gap_us: gap.median * 1e6,
        stop_and_copy_us: copying.median * 1e6,
        hardware: hardware(),
        findings: Findings {
            costs,
            curves: gets.iter().zip(PAGINGS).map(|(gets, (_, name))| curve(gets, name)).collect(),
            methods: vec![format!(
                "Each figure is the median of {rounds} rounds, in which the sides take turns."
            )],
        },
    })
}

/// Also returns the speed of prefetching.
fn bandwidths(rig: &Rig, stage: &Stage, rounds: u16) -> Result<(f64, [Cost; 2])> {
    let runs = alternate::<4, _>(rounds, |side| match side {
        0 => Ok(stage.bytes as f64 / stage.completion()?),
        1 => Ok(stage.bytes as f64 / stage.gap(Paging::Copy)?),
        2 => floors::link(rig, stage.bytes),
        _ => Ok(floors::installation(stage.bytes as usize).unwrap_or(f64::INFINITY)),
    })?;
    let pairs = |pick: fn(&[f64; 4]) -> [f64; 2]| runs.iter().map(pick).collect::<Vec<_>>();
    let cost = |name: &str, against, pairs: Vec<_>| {
        Cost::of_pairs(name.into(), Unit::BytesPerSecond, against, &pairs)
    };
    let floor = "the slower of the link and installing pages";
    let prefetch = cost("prefetching", floor, pairs(|run| [run[0], run[2].min(run[3])]));
    let copy = cost("stop-and-copy", "the link", pairs(|run| [run[1], run[2]]));
    Ok((
        prefetch.figure.median,
        [prefetch.target(Target::AtLeast(0.8)), copy.target(Target::AtLeast(0.5))],
    ))
}

/// Nothing if prefetching ends before any touch has had to wait.
fn demand_pulls(stage: &Stage, rounds: u16) -> Result<Vec<Cost>> {
    let mut costs = vec![];
    for (how, millis) in [("back to back", 0), ("2 ms apart", 2), ("20 ms apart", 20)] {
        let pause = Duration::from_millis(millis);
        let mut pairs = alternate(rounds, |side| {
            stage.demand_p95([Paging::Prefetch, Paging::Demand][side], pause)
        })?;
        pairs.retain(|pair: &[f64; 2]| pair.iter().all(|p95| p95.is_finite()));
        if !pairs.is_empty() {
            let name = format!("p95 of demand pulls {how}, while prefetching");
            costs.push(
                Cost::of_pairs(name, Unit::Seconds, "with none", &pairs)
                    .target(Target::AtMost(2.0)),
            );
        }
    }
    Ok(costs)
}

fn scaling(rig: &Rig, rounds: u16) -> Result<Cost> {
    let start = |size| Stage::start(rig, size, |_| Ok(())).map(|(stage, ())| stage);
    let stages = [start(1 << 30)?, start(16 << 20)?];
    let gaps = alternate(rounds, |side| stages[side].gap(Paging::Prefetch))?;
    Ok(Cost::of_pairs("the gap of 1 GiB".into(), Unit::Seconds, "of 16 MiB", &gaps)
        .target(Target::AtMost(2.0)))
}

fn curve(gets: &Gets, name: &str) -> Curve {
    let point = |&(end, mean, p95): &(Duration, f64, f64)| Point {
        x: end.as_secs_f64(),
        ..Point::new(0, &[[mean, p95]])
    };
    Curve {
        family: "migration".into(),
        caption: "Gets of random keys in a loop, by when they ended. The first also waits for the segment.".into(),
        name: name.into(),
        x: Axis::new("time since the source's last access", Unit::Seconds),
        y: vec![Axis::new("mean", Unit::Seconds), Axis::new("p95", Unit::Seconds)],
        points: gets.windows.iter().map(point).collect(),
    }
}
