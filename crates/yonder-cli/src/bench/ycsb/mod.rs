//! `yonder bench ycsb`: the key-value store in each design, beside Redis.

mod driver;
#[cfg(test)]
mod fuzz;
mod measure;
mod properties;
mod records;
mod redis;
mod report;
mod stage;
mod store;
mod stream;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use yonder_store::{Design, MAX_VALUE_LEN};

use self::records::MIN_VALUE_LEN;
use self::report::{Report, Row};
use self::stage::{Setup, Stage};
use self::workload::{MAX_COUNT, Overrides, Standard, Workload};
use super::cache::Rival;
use super::summary::hardware;
use crate::options::{NodeArgs, one_of};
use crate::output::{self, note};
use crate::{WrongCall, interrupt, units};

const NOTES: &str = "\
With no FILE it runs workloads A, B and C on 100,000 records of 1 KiB, with Zipf 0.99. A record is one
value, read and written whole. redis-server is taken from PATH, and left out if it is not there.
Durable stores go in a temporary folder, under --data if that is given. A wrong value is a failure;
a missed target is not.";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    Off,
    On,
}

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// YCSB's property files, a workload in each; scans are refused
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The workloads to run when no FILE is given
    #[arg(long, value_name = "LETTER,...", value_delimiter = ',', default_value = "a,b,c")]
    #[arg(ignore_case = true, conflicts_with = "files")]
    workload: Vec<Standard>,
    /// The designs to measure
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    #[arg(default_value = "sep,central,direct")]
    #[arg(value_parser = one_of::<Design>(&["sep", "central", "direct"]))]
    design: Vec<Design>,
    /// The counts of replicas to measure
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,2")]
    #[arg(value_parser = value_parser!(u8).range(1..=8))]
    replicas: Vec<u8>,
    /// Whether the store persists each change; Redis never does
    #[arg(long, value_name = "WHETHER,...", value_delimiter = ',', default_value = "off,on")]
    persist: Vec<Switch>,
    /// The counts of requests in flight to measure
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,16")]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    depth: Vec<u16>,
    /// Records to load [default: recordcount, or with no FILE 100000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_COUNT)))]
    records: Option<u32>,
    /// Bytes per value [default: fieldcount times fieldlength, or with no FILE 1k]
    #[arg(long, value_name = "N", value_parser = parse_value_len)]
    size: Option<usize>,
    /// The most operations in a run [default: operationcount, else 1000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_COUNT)))]
    operations: Option<u32>,
    /// The longest that a run takes [default: maxexecutiontime, else 0.25]
    #[arg(long, value_name = "N", value_parser = units::parse_seconds)]
    seconds: Option<Duration>,
    /// How many runs the store and Redis each make for a row, in alternating order
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Memory nodes [default: as many as replicas]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=16))]
    nodes: Option<u8>,
    /// Threads of the store's server [default: as for `store serve`]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// The values that a central store's coordinator keeps
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = units::parse_size)]
    cache: u64,
    /// Use a client attached to a daemon, not an embedded node
    #[arg(long)]
    attached: bool,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

fn parse_value_len(text: &str) -> Result<usize, String> {
    let len = usize::try_from(units::parse_size(text)?).ok();
    len.filter(|len| (MIN_VALUE_LEN..=MAX_VALUE_LEN).contains(len))
        .ok_or_else(|| format!("expected a size from {MIN_VALUE_LEN} to {}M", MAX_VALUE_LEN >> 20))
}

impl Args {
    fn workloads(&self) -> Result<Vec<Workload>> {
        let Self { records, size, operations, seconds, .. } = *self;
        let overrides = Overrides { records, value_len: size, operations, duration: seconds };
        if self.files.is_empty() {
            return Ok(self
                .workload
                .iter()
                .map(|it| Workload::standard(*it, &overrides))
                .collect());
        }
        self.files.iter().map(|path| Workload::read(path, &overrides)).collect()
    }

    fn setups(&self) -> Result<Vec<Setup>, WrongCall> {
        let mut setups = Vec::new();
        for &replicas in &self.replicas {
            let nodes = self.nodes.unwrap_or(replicas);
            if nodes < replicas {
                let complaint = format!("{replicas} replicas need as many --nodes, not {nodes}");
                return Err(WrongCall(complaint));
            }
            for persist in self.persist.iter().map(|it| *it == Switch::On) {
                let setup = |&design| Setup { design, replicas, nodes, persist };
                setups.extend(self.design.iter().map(setup));
            }
        }
        Ok(setups)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (setups, workloads) = (args.setups()?, args.workloads()?);
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let rival = Rival::Redis.installed();
    let redis = rival.map(Rival::version).transpose()?;
    let mut rows = Vec::new();
    for workloads in workloads.chunk_by(Workload::leaves_records_for) {
        rows.extend(measure_setups(&setups, workloads, rival, args)?);
    }
    let report = Report {
        operation: "ycsb",
        hardware: hardware(),
        redis,
        attached: args.attached,
        rounds: args.rounds,
        cache: args.cache,
        workloads,
        rows,
    };
    if args.json { output::print_json(&report) } else { output::print(report.markdown()) }
}

/// Only one store exists at a time, so that none is disturbed by another's upkeep.
fn measure_setups(
    setups: &[Setup],
    workloads: &[Workload],
    rival: Option<Rival>,
    args: &Args,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for &setup in setups {
        note(format_args!("measuring {setup}"));
        let measured = Stage::start(setup, rival, args)
            .and_then(|stage| measure::rows(&stage, workloads, &args.depth, args.rounds))
            .with_context(|| format!("cannot measure {setup}"))?;
        rows.extend(measured.into_iter().enumerate());
    }
    // The designs come side by side for each workload and depth.
    rows.sort_by_key(|(position, _)| *position);
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}
