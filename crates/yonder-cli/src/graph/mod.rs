//! `yonder graph`.

mod input;
mod results;

use std::ffi::OsString;
use std::mem;
use std::ops::ControlFlow::Continue;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use yonder_graph::algorithms::{Bfs, PageRank, Sssp, Wcc};
use yonder_graph::files::{self, EdgeList, Id, Weights};
use yonder_graph::{Job, Options, Program};
use yonder_workers::Progress;

use self::input::Input;
use crate::WrongCall;
use crate::job::{self, Bar, JobArgs};
use crate::options::Location;
use crate::output::{escape, note};

const NOTES: &str = "\
Prints a line for each vertex: its id, a tab and its value. An unreachable vertex has the value inf.
The algorithms are LDBC Graphalytics'. If no cluster is running, the command starts one of its own.";

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// What to compute
    algorithm: Algorithm,
    /// An edge list, CSV, TSV or Matrix Market file, perhaps gzipped; `-` is standard input
    file: PathBuf,
    /// The id of the vertex where bfs and sssp start
    #[arg(long, value_name = "V", allow_negative_numbers = true)]
    #[arg(required_if_eq_any = [("algorithm", "bfs"), ("algorithm", "sssp")])]
    source: Option<OsString>,
    /// How many iterations pagerank runs [default: until it converges]
    #[arg(long, value_name = "N")]
    iterations: Option<u64>,
    /// The damping factor of pagerank, from 0 to 1 [default: 0.85]
    #[arg(long, value_name = "D", allow_negative_numbers = true)]
    damping: Option<f64>,
    /// How workers pass values to each other
    #[arg(long, default_value = "regions")]
    engine: Engine,
    /// After each stage, print its time and counts to standard error as a line of JSON
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Algorithm {
    /// Each vertex's PageRank
    Pagerank,
    /// The fewest edges from --source
    Bfs,
    /// The first vertex of each one's weakly connected component
    Wcc,
    /// The least total weight from --source
    Sssp,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Engine {
    /// One-sided reads and writes
    Regions,
    /// Loads and stores in distributed shared memory
    Dsm,
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    args.warn_of_unused_flags();
    let pagerank = PageRank::new(args.damping.unwrap_or(0.85), args.iterations)
        .map_err(|error| WrongCall(error.to_string()))?;
    let mut run = Run::read(args, location)?;
    match args.algorithm {
        Algorithm::Pagerank => {
            let ranks = run.compute(&pagerank)?;
            results::print(&run.graph.ids, &ranks, results::real)
        }
        Algorithm::Bfs => {
            let depths = run.compute(&Bfs::new(run.source()?))?;
            results::print(&run.graph.ids, &depths, results::depth)
        }
        Algorithm::Wcc => {
            let (firsts, ids) = (run.compute(&Wcc::default())?, &run.graph.ids);
            let write_id = results::id_writer();
            results::print(ids, &firsts, |first, line| write_id(ids.get(first), line))
        }
        Algorithm::Sssp => {
            let distances = run.compute(&Sssp::new(run.source()?))?;
            results::print(&run.graph.ids, &distances, results::real)
        }
    }
}

impl Args {
    /// Scripts may give every algorithm the same flags, so these are no errors.
    fn warn_of_unused_flags(&self) {
        let is_pagerank = self.algorithm == Algorithm::Pagerank;
        let has_source = matches!(self.algorithm, Algorithm::Bfs | Algorithm::Sssp);
        let (reading, is_sssp) = (self.input.options(true), self.algorithm == Algorithm::Sssp);
        let flags = [
            (reading.weight_column.is_some() && !is_sssp, "--weight-column", "sssp"),
            (reading.weights == Weights::Unit && !is_sssp, "--unit-weights", "sssp"),
            (self.source.is_some() && !has_source, "--source", "bfs and sssp"),
            (self.iterations.is_some() && !is_pagerank, "--iterations", "pagerank"),
            (self.damping.is_some() && !is_pagerank, "--damping", "pagerank"),
        ];
        for (_, flag, users) in flags.iter().filter(|(is_unused, ..)| *is_unused) {
            note(format_args!("note: {flag} is ignored, as it is only for {users}"));
        }
    }
}

/// A graph on its way to an answer.
struct Run<'a> {
    args: &'a Args,
    location: &'a Location,
    graph: EdgeList,
    stats: Stats,
}

impl<'a> Run<'a> {
    fn read(args: &'a Args, location: &'a Location) -> Result<Self> {
        let mut stats = Stats { is_wanted: args.stats, since: Instant::now() };
        let options = args.input.options(args.algorithm == Algorithm::Sssp);
        let (mut bar, mut progress) = (Bar::default(), Progress::default());
        progress.unit = "bytes".into();
        let graph = files::read(&args.file, &options, move |reading| {
            // Another total is another file, which gets a bar of its own.
            if progress.total != reading.total_bytes {
                bar = Bar::default();
            }
            (progress.done, progress.total) = (reading.bytes, reading.total_bytes);
            progress.stage = "reading".into();
            bar.show(&progress);
            Continue(())
        })?;
        graph.notes.iter().for_each(|text| note(format_args!("note: {}", escape(text))));
        stats.end("read", json!({ "vertices": graph.ids.len(), "edges": graph.edges.len() }));
        Ok(Self { args, location, graph, stats })
    }

    fn source(&self) -> Result<u32> {
        let id = Id::from(self.args.source.as_deref().unwrap_or_default().as_bytes());
        self.graph.ids.find(id).with_context(|| {
            let (file, ids) = (&self.args.file, &self.graph.ids);
            let known = match ids.len() as u32 {
                0 => "which has none".to_owned(),
                len => format!("whose ids go from {} to {}", ids.get(0), ids.get(len - 1)),
            };
            format!("the source {id} is not a vertex of {file:?}, {known}")
        })
    }

    fn compute<P: Program>(&mut self, program: &P) -> Result<Vec<P::State>> {
        let options = Options::default().engine(match self.args.engine {
            Engine::Regions => yonder_graph::Engine::Regions,
            Engine::Dsm => yonder_graph::Engine::Dsm,
        });
        job::run(&self.args.job, self.location, |crew| {
            self.stats.end("start", json!({}));
            let job = Job::load(crew, &self.graph, program, &options)?;
            drop((mem::take(&mut self.graph.edges), self.graph.weights.take()));
            self.stats.end("load", json!({}));
            let outcome = job.run()?;
            self.stats.end("compute", json!({ "steps": outcome.steps, "visits": outcome.visits }));
            Ok(outcome.states)
        })
    }
}

struct Stats {
    is_wanted: bool,
    since: Instant,
}

impl Stats {
    fn end(&mut self, stage: &str, mut counts: Value) {
        let seconds = mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64();
        (counts["stage"], counts["seconds"]) = (stage.into(), seconds.into());
        if self.is_wanted {
            note(counts);
        }
    }
}
