//! `yonder bench defences`: what each option that costs speed costs.

use std::fmt;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use yonder::{Atomics, RegionOptions, Transport};

use super::qos::through_the_node;
use super::rig::Rig;
use super::summary::{Spread, alternate, hardware};
use super::timing::Timing;
use super::work::{Operation, Work};
use crate::options::NodeArgs;
use crate::output::{self, Table, note};
use crate::{WrongCall, interrupt, units};

const CREATED_LEN: u64 = 64 << 10;
/// Far more than a TLB covers with small pages, and less than it covers with huge ones.
const SCATTERED_LEN: u64 = 128 << 20;

const NOTES: &str = "\
An attached client works on another daemon's region, over TCP unless --transport is verbs, which
also adds tenant domains. Each setting is measured beside a cluster with none.";

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// How many times to alternate each setting with the default
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// How long each run takes
    #[arg(long, value_name = "N", default_value = "0.3", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// Measure only the settings that contain this, such as "noise"
    #[arg(long, value_name = "SUBSTRING", default_value = "", hide_default_value = true)]
    only: String,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

/// Each line of configuration, with the work that it could slow.
fn settings(transport: Transport) -> Vec<(&'static str, [Task; 2])> {
    let remote = |operation, size, depth| {
        Task::Remote(Work { operation, size, depth, atomics: Atomics::Cpu })
    };
    let read = remote(Operation::Read, 8, 1);
    let (writes, flood) = (remote(Operation::Write, 8, 64), remote(Operation::Write, 1 << 20, 8));
    let mut settings = vec![
        ("defences.noise_us = 50", [read, writes]),
        ("defences.random_placement = true", [read, Task::CreateAndFree]),
        ("defences.huge_pages = false", [flood, Task::ScatteredReads]),
        ("audit.accesses = true", [read, writes]),
    ];
    if transport == Transport::Verbs {
        settings.push(("defences.tenant_domains = true", [read, flood]));
    }
    settings
}

pub fn run(args: &Args) -> Result<()> {
    let node = through_the_node(&args.node)?;
    let mut settings = settings(node.transport);
    let all: Vec<_> = settings.iter().map(|&(setting, _)| setting).collect();
    settings.retain(|(setting, _)| setting.contains(&args.only));
    ensure!(
        !settings.is_empty(),
        WrongCall(format!("--only {:?} matches none of {all:?}", args.only))
    );
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let plain = Rig::configured(&node, "")?;
    let mut costs = Vec::new();
    for (index, &(setting, tasks)) in settings.iter().enumerate() {
        note(format_args!("[{}/{}] {setting}", index + 1, settings.len()));
        let defended = Rig::configured(&node, setting)?;
        for task in tasks {
            let rigs = [&plain, &defended];
            let pairs = alternate(args.pairs, |side| task.ops_per_s(rigs[side], args.seconds));
            let pairs = pairs.with_context(|| format!("cannot measure {task} with {setting}"))?;
            costs.push(Cost::new(setting, task, &pairs));
        }
    }
    let nodes = plain.client.status()?.nodes;
    let report = Report {
        hardware: hardware(),
        link: node.transport.to_string(),
        pairs: args.pairs,
        seconds: args.seconds.as_secs_f64(),
        huge_page_pools: nodes
            .iter()
            .filter_map(|it| Some(it.usage.as_ref()?.huge_page_pools))
            .sum(),
        costs,
    };
    if args.json { output::print_json(&report) } else { output::print(report.markdown()) }
}

#[derive(Clone, Copy)]
enum Task {
    Remote(Work),
    CreateAndFree,
    /// Of memory that the client maps, where the size of pages shows most.
    ScatteredReads,
}

impl Task {
    fn ops_per_s(self, rig: &Rig, duration: Duration) -> Result<f64> {
        match self {
            Self::Remote(work) => Ok(work.measure(rig, duration)?.ops_per_s),
            Self::CreateAndFree => {
                let options = RegionOptions::new().on([&rig.target]);
                let cycle = || rig.client.create_with(CREATED_LEN, &options)?.free();
                Ok(Timing::of(duration, cycle)?.calls_per_s())
            }
            Self::ScatteredReads => scattered_reads(rig, duration),
        }
    }

    fn speed(self, ops_per_s: f64) -> String {
        match self {
            Self::Remote(work) => work.speed(ops_per_s),
            _ => units::time(1.0 / ops_per_s),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Remote(Work { operation, size, depth, .. }) => {
                write!(f, "{operation}, {}", units::size(size as u64))?;
                if depth > 1 { write!(f, ", {depth} in flight") } else { Ok(()) }
            }
            Self::CreateAndFree => write!(f, "create and free, {}", units::size(CREATED_LEN)),
            Self::ScatteredReads => {
                write!(f, "mapped read, 8 B, scattered over {}", units::size(SCATTERED_LEN))
            }
        }
    }
}

fn scattered_reads(rig: &Rig, duration: Duration) -> Result<f64> {
    // An odd number of cache lines, so that the reads visit every one, each on a distant page.
    const STRIDE: u64 = 1_296_111 * 64;
    let here = RegionOptions::new().on([rig.client.node_name()]);
    let region = rig.client.create_with(SCATTERED_LEN, &here)?;
    for page in (0..SCATTERED_LEN).step_by(rustix::param::page_size()) {
        region.write(page, &[1])?;
    }
    let (mut offset, mut word) = (0, [0; 8]);
    let timing = Timing::of(duration, || {
        offset = (offset + STRIDE) % SCATTERED_LEN;
        region.read(offset, black_box(&mut word))
    })?;
    Ok(timing.calls_per_s())
}

#[derive(Serialize)]
struct Report {
    hardware: String,
    link: String,
    pairs: u16,
    seconds: f64,
    /// How many of the default cluster's pools were on reserved huge pages.
    huge_page_pools: u64,
    costs: Vec<Cost>,
}

/// Speeds are medians.
#[derive(Serialize)]
struct Cost {
    setting: &'static str,
    work: String,
    #[serde(skip)]
    task: Task,
    default_ops_per_s: f64,
    ops_per_s: f64,
    /// With the setting, as a share of the speed without.
    speed: Spread,
}

impl Cost {
    fn new(setting: &'static str, task: Task, pairs: &[[f64; 2]]) -> Self {
        let [default_ops_per_s, ops_per_s] =
            [0, 1].map(|side| Spread::of(pairs.iter().map(|pair| pair[side])).median);
        let speed = Spread::of(pairs.iter().map(|[plain, defended]| defended / plain));
        Self { setting, work: task.to_string(), task, default_ops_per_s, ops_per_s, speed }
    }

    fn cells(&self) -> [String; 5] {
        [
            format!("`{}`", self.setting),
            self.work.clone(),
            self.task.speed(self.default_ops_per_s),
            self.task.speed(self.ops_per_s),
            self.speed.times(),
        ]
    }
}

impl Report {
    fn markdown(&self) -> String {
        let headings = ["setting", "work", "default", "with it", "speed"];
        let table = Table::new(headings, self.costs.iter().map(Cost::cells)).markdown();
        let Self { hardware, link, pairs, seconds, huge_page_pools, .. } = self;
        let pages = match huge_page_pools {
            0 => "\nNo pool got reserved huge pages, so the default had at most transparent ones.",
            _ => "",
        };
        format!(
            "{table}\n\nMedians of {pairs} alternating pairs of {seconds} s runs of an attached client \
             over {link}, with the least and greatest in brackets.{pages}\n\nHardware: {hardware}."
        )
    }
}
