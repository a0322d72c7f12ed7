//! `yonder bench scale`: whether the cost of an item stays the same when there are ten times as many.

mod jobs;
mod stage;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::jobs::{JOBS, Job};
use self::stage::{Cost, Stage};
use super::qos::through_the_node;
use super::summary::hardware;
use crate::options::NodeArgs;
use crate::output::{self, Table, note};
use crate::{WrongCall, interrupt, units};

const FACTOR: usize = 10;

const NOTES: &str = "\
Each size gets new daemons. An attached client works on another daemon's memory, over TCP unless
--transport is verbs. CPU time is that of the client and all daemons. Growth is the CPU time of an
item at ten times the usual size, over that at the usual size, so 1 means a cost in step with the job.";

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// Measure only the jobs that contain this, such as "locks"
    #[arg(long, value_name = "SUBSTRING", default_value = "", hide_default_value = true)]
    only: String,
    /// Take this share of each usual size
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    percent: u16,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(Serialize)]
struct Report {
    hardware: String,
    link: String,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    job: &'static str,
    step: &'static str,
    usual: Cost,
    tenfold: Cost,
    growth: f64,
}

pub fn run(args: &Args) -> Result<()> {
    let node = through_the_node(&args.node)?;
    let jobs: Vec<_> = JOBS.iter().filter(|job| job.name.contains(&args.only)).collect();
    let all: Vec<_> = JOBS.iter().map(|job| job.name).collect();
    ensure!(!jobs.is_empty(), WrongCall(format!("--only {:?} matches none of {all:?}", args.only)));
    super::warn_if_unoptimised();
    interrupt::catch()?;
    crate::node::raise_descriptor_limit();
    let mut rows = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        note(format_args!("[{}/{}] {}", index + 1, jobs.len(), job.name));
        let size = (job.usual * usize::from(args.percent)).div_ceil(100);
        let steps = measure(job, size, &node)?.into_iter().zip(measure(job, FACTOR * size, &node)?);
        rows.extend(steps.map(|((step, usual), (_, tenfold))| Row {
            job: job.name,
            step,
            growth: tenfold.cpu_us / usual.cpu_us,
            usual,
            tenfold,
        }));
    }
    let report = Report { hardware: hardware(), link: node.transport.to_string(), rows };
    if args.json { output::print_json(&report) } else { output::print(report.markdown()) }
}

/// A first run of one item pays for connections and pools, which would flatter the larger size.
fn measure(job: &Job, size: usize, node: &NodeArgs) -> Result<Vec<(&'static str, Cost)>> {
    let mut stage = Stage::start(node)?;
    let costs = stage.run(job.run, 1).and_then(|_| stage.run(job.run, size));
    costs.with_context(|| format!("cannot measure {size} {}", job.name))
}

impl Report {
    fn markdown(&self) -> String {
        let headings = ["job", "step", "usual size", "CPU", "at 10x", "growth", "wall", "at 10x"];
        let time = |us: f64| units::time(us / 1e6);
        let rows = self.rows.iter().map(|Row { job, step, usual, tenfold, growth }| {
            [
                job.to_string(),
                step.to_string(),
                usual.size.to_string(),
                time(usual.cpu_us),
                time(tenfold.cpu_us),
                format!("{growth:.1}"),
                time(usual.wall_us),
                time(tenfold.wall_us),
            ]
        });
        let table = Table::new(headings, rows).markdown();
        format!("Times are for one item, over {} on {}.\n\n{table}", self.link, self.hardware)
    }
}
