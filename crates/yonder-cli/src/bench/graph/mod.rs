//! `yonder bench graph`: PageRank on both engines, beside NetworKit, and at ten times the size.

mod generate;
mod trial;

use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;
use serde_json::json;
use tempfile::TempDir;

use self::generate::DEGREE;
use self::trial::{Times, Trial};
use super::findings::{Cost, Findings, Target, Unit};
use super::summary::{Spread, hardware, turns};
use super::tables;
use crate::options::{NodeArgs, path_flag};
use crate::output::{self, note};
use crate::process::this_program;
use crate::{interrupt, units};

const METHOD: &str = "\
Each run is a whole program, which reads a text file and prints every rank. Yonder's starts its own
cluster and workers. An iteration's time is that of the computation over their number. All runs must
agree on the ranks. Memory is that of the master, the workers and the nodes, private and shared.";

#[derive(Debug, clap::Args)]
#[command(after_help = METHOD)]
pub struct Args {
    /// Edges of the generated graph, which has a vertex for every 16
    #[arg(long, value_name = "N", default_value_t = 16_000_000)]
    #[arg(value_parser = value_parser!(u64).range(200_000..=4_000_000_000))]
    edges: u64,
    /// Iterations in each run
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u16).range(1..))]
    iterations: u16,
    /// Runs of each contender
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Runs at ten times the size, whose file takes 150 bytes for each of --edges in TMPDIR
    #[arg(long, value_name = "N", default_value_t = 1)]
    tenfold_rounds: u16,
    /// Yonder's workers, and NetworKit's threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    workers: Option<u16>,
    /// A Python that has NetworKit; scripts/bench-graph makes one
    #[arg(long, value_name = "PYTHON")]
    networkit: Option<PathBuf>,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(Clone, Copy)]
enum Side {
    Regions,
    Dsm,
    NetworKit,
}

pub fn run(args: &Args) -> Result<()> {
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let mut sides = vec![Side::Regions, Side::Dsm];
    match args.networkit {
        Some(_) => sides.push(Side::NetworKit),
        None => note("NetworKit is left out; run scripts/bench-graph, or give --networkit"),
    }
    let stage = Stage::new(args, args.edges)?;
    let runs = stage.race(&sides, args.rounds)?;
    let mut costs = vec![];
    if let Some(theirs) = runs.get(2) {
        let compared = compare("regions", &runs[0], "NetworKit", theirs);
        costs.extend(compared.map(|cost| cost.target(Target::Under(1.0))));
    }
    let compared = compare("dsm", &runs[1], "regions", &runs[0]);
    costs.extend(compared.map(|cost| cost.target(Target::AtMost(2.0))));
    let memory = stage.memory(Side::Regions, &runs[0])?;
    for (engine, bytes) in [("regions", memory), ("dsm", stage.memory(Side::Dsm, &runs[1])?)] {
        let cost =
            Cost::new(format!("{engine}: bytes an edge"), Unit::Count, [bytes / stage.edges]);
        costs.push(cost.target(Target::AtMost(16.0)));
    }
    drop(stage);
    if args.tenfold_rounds > 0 {
        costs.extend(tenfold(args, &runs[0], memory)?);
    }
    let findings = Findings::of_costs(costs, &METHOD.replace('\n', " "));
    if args.json {
        return output::print_json(&json!({ "hardware": hardware(), "costs": findings.costs }));
    }
    let (edges, iterations) = (units::count(args.edges as i64), args.iterations);
    output::print(format_args!("{}. {edges} edges, {iterations} iterations.\n", hardware()))?;
    output::print(tables::markdown(&findings).join("\n\n"))
}

fn compare(name: &str, ours: &[Times], against: &str, theirs: &[Times]) -> [Cost; 2] {
    let cost = |work: &str, time: fn(&Times) -> f64| {
        let pairs: Vec<_> = ours.iter().zip(theirs).map(|(a, b)| [time(a), time(b)]).collect();
        Cost::of_pairs(format!("{name}: {work}"), Unit::Seconds, against, &pairs)
    };
    [cost("an iteration", |it| it.iteration), cost("file to answer", |it| it.whole)]
}

fn tenfold(args: &Args, usual: &[Times], memory: f64) -> Result<Vec<Cost>> {
    let stage = Stage::new(args, 10 * args.edges)?;
    let runs = stage.race(&[Side::Regions], args.tenfold_rounds)?.remove(0);
    let median = |time: fn(&Times) -> f64| Spread::of(usual.iter().map(time)).median;
    let usual = Times { whole: median(|it| it.whole), iteration: median(|it| it.iteration) };
    let times = compare("ten times the size", &runs, "usual", &vec![usual; runs.len()]);
    let pair = [stage.memory(Side::Regions, &runs)?, memory];
    let memory = Cost::of_pairs("ten times the size: memory".into(), Unit::Bytes, "usual", &[pair]);
    Ok(times.into_iter().chain([memory]).map(|it| it.target(Target::AtMost(10.0))).collect())
}

/// A generated graph in a temporary folder.
struct Stage<'a> {
    args: &'a Args,
    folder: TempDir,
    file: PathBuf,
    edges: f64,
}

impl<'a> Stage<'a> {
    fn new(args: &'a Args, edges: u64) -> Result<Self> {
        let (folder, vertices) = (tempfile::tempdir()?, edges / DEGREE);
        let file = folder.path().join("edges.txt");
        note(format_args!("generating {} edges", units::count((vertices * DEGREE) as i64)));
        generate::write(&file, vertices)?;
        Ok(Self { args, folder, file, edges: (vertices * DEGREE) as f64 })
    }

    /// Each side's runs.
    fn race(&self, sides: &[Side], rounds: u16) -> Result<Vec<Vec<Times>>> {
        let (mut runs, mut first) = (vec![vec![]; sides.len()], None);
        for (_, side) in turns(rounds, sides.len()) {
            let (times, ranks) = self.start(sides[side], self.args.iterations.into())?.finish()?;
            let total: f64 = ranks.iter().sum();
            ensure!((total - 1.0).abs() < 1e-6, "a run's ranks add up to {total}");
            let first = first.get_or_insert_with(|| ranks.clone());
            let agree = ranks.iter().zip(&*first).all(|(a, b)| (a - b).abs() <= 1e-9 * b);
            ensure!(agree && ranks.len() == first.len(), "two runs disagree on the ranks");
            runs[side].push(times);
        }
        Ok(runs)
    }

    /// What a job holds once it has had the time for as many iterations as `runs` took.
    fn memory(&self, side: Side, runs: &[Times]) -> Result<f64> {
        let settling = 0.1 + runs[0].iteration * f64::from(self.args.iterations);
        self.start(side, u64::MAX)?.memory(Duration::from_secs_f64(settling))
    }

    fn start(&self, side: Side, iterations: u64) -> Result<Trial> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = self.args.workers.map_or(cores, usize::from).to_string();
        let iterations = iterations.to_string();
        let mut command = this_program()?;
        if let (Side::NetworKit, Some(python)) = (side, &self.args.networkit) {
            command = Command::new(python);
            command.args(["-c", include_str!("networkit.py")]).arg(&self.file);
            command.args([iterations, workers]);
        } else {
            let engine = if matches!(side, Side::Dsm) { "dsm" } else { "regions" };
            command.args(["graph", "pagerank", "--stats", "--engine", engine]).arg(&self.file);
            command.args(["--iterations", &iterations, "--workers", &workers]);
            command.arg(path_flag("dir", &self.folder.path().join("none")));
            command.args(self.args.node.to_flags());
        }
        Trial::start(&mut command, self.folder.path())
    }
}
