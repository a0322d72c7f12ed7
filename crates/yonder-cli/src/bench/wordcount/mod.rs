//! `yonder bench wordcount`: beside plain threads, beside Hadoop, and at ten times the size.

mod stage;
mod text;

use std::ffi::OsString;
use std::path::PathBuf;
use std::thread;

use anyhow::Result;
use clap::value_parser;
use serde_json::json;
use yonder_mapreduce::{Input, WordCount};

use self::stage::{Side, Stage};
use super::findings::{Cost, Findings, Target, Unit};
use super::summary::{Spread, alternate, hardware};
use super::tables;
use crate::options::NodeArgs;
use crate::output::{self, note};
use crate::wordcount::Printer;
use crate::{interrupt, units};

const METHOD: &str = "\
Each run is a whole program, which reads a text file and writes every count to a file. Yonder's
starts its own cluster and workers. The threads use the same code to split, count and sort, in one
process. Hadoop runs once, in local mode, with as many maps and reduces at once as there are workers.
All runs must agree on the counts. Memory is the peak of one more run: the private and shared memory
of the master, the workers and the nodes.";

#[derive(Debug, clap::Args)]
#[command(after_help = METHOD)]
pub struct Args {
    /// Bytes of generated text
    #[arg(long, value_name = "N", default_value = "1G", value_parser = parse_text_size)]
    size: u64,
    /// Count this text instead, with no run at ten times the size
    #[arg(long, value_name = "FILE", conflicts_with_all = ["size", "tenfold_rounds", "keep"])]
    file: Option<PathBuf>,
    /// Keep generated texts in this folder, and use those that it has [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Runs of Yonder and of the threads
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Runs at ten times the size
    #[arg(long, value_name = "N", default_value_t = 1)]
    tenfold_rounds: u16,
    /// Yonder's workers, and the others' threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    workers: Option<u16>,
    /// A class path with Hadoop and its examples; scripts/bench-wordcount makes one
    #[arg(long, value_name = "CLASSPATH")]
    hadoop: Option<OsString>,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

impl Args {
    fn workers(&self) -> usize {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        self.workers.map_or_else(cores, usize::from)
    }
}

fn parse_text_size(text: &str) -> Result<u64, String> {
    let is_sane = |size: &u64| (1..=1 << 40).contains(size);
    Some(units::parse_size(text)?).filter(is_sane).ok_or("expected a size from 1 to 1T".into())
}

pub fn run(args: &Args) -> Result<()> {
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let mut stage = Stage::new(args, args.size)?;
    let size = stage.size()?;
    let runs: Vec<[f64; 2]> =
        alternate(args.rounds, |side| stage.time([Side::Yonder, Side::Threads][side]))?;
    let speed = |against: &str, times: &[[f64; 2]]| {
        let pairs: Vec<_> = times.iter().map(|pair| pair.map(|it| size as f64 / it)).collect();
        Cost::of_pairs("word count".into(), Unit::BytesPerSecond, against, &pairs)
    };
    let mut costs = vec![speed("threads", &runs).target(Target::AtLeast(0.8))];
    if let Some(classes) = &args.hadoop {
        let theirs = stage.time(Side::Hadoop(classes))?;
        let pairs: Vec<_> = runs.iter().map(|[ours, _]| [*ours, theirs]).collect();
        costs.push(speed("Hadoop", &pairs).target(Target::AtLeast(10.0)));
    } else {
        note("Hadoop is left out; run scripts/bench-wordcount, or give --hadoop");
    }
    let memory = [stage.memory(Side::Yonder)?, stage.memory(Side::Threads)?];
    costs.push(Cost::of_pairs("memory".into(), Unit::Bytes, "threads", &[memory]));
    let counts = stage.counts;
    drop(stage);
    if args.tenfold_rounds > 0 && args.file.is_none() {
        costs.extend(tenfold(args, Spread::of_columns(&runs)[0].median, memory[0])?);
    }
    let findings = Findings::of_costs(costs, &METHOD.replace('\n', " "));
    let (words, distinct) = counts.map_or((0, 0), |counts| (counts.words, counts.distinct));
    if args.json {
        let text = json!({ "bytes": size, "words": words, "distinct": distinct });
        let report = json!({ "hardware": hardware(), "text": text, "costs": findings.costs });
        return output::print_json(&report);
    }
    let [words, distinct] = [words, distinct].map(|count| units::count(count as i64));
    let text = format!("{}, with {words} words of which {distinct} differ", units::size(size));
    output::print(format_args!("{}. {text}.\n", hardware()))?;
    output::print(tables::markdown(&findings).join("\n\n"))
}

fn tenfold(args: &Args, seconds: f64, memory: f64) -> Result<[Cost; 2]> {
    let mut stage = Stage::new(args, 10 * args.size)?;
    // This run also brings the text into the page cache, if it fits.
    let memory = [stage.memory(Side::Yonder)?, memory];
    let runs = (0..args.tenfold_rounds).map(|_| Ok([stage.time(Side::Yonder)?, seconds]));
    let cost = |work: &str, unit, pairs: &[[f64; 2]]| {
        let work = format!("ten times the size: {work}");
        Cost::of_pairs(work, unit, "usual", pairs).target(Target::AtMost(10.0))
    };
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    Ok([cost("time", Unit::Seconds, &runs), cost("memory", Unit::Bytes, &[memory])])
}

/// What `yonder wordcount` does, in one process.
#[derive(Debug, clap::Args)]
pub struct Threaded {
    file: PathBuf,
    threads: std::num::NonZeroUsize,
}

impl Threaded {
    pub fn run(&self) -> Result<()> {
        let (inputs, mut printer) = (vec![Input::file(&self.file)?], Printer::new());
        let print = |word: &[u8], count: &u64| printer.line(word, *count);
        yonder_mapreduce::run_in_threads(&WordCount, inputs, self.threads.get(), print)?;
        printer.flush()
    }
}
