//! The master's side of a job.

use std::fmt;

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};
use yonder::{Error, ErrorKind, Region, RegionOptions, Result};
use yonder_workers::Crew;

use crate::files::EdgeList;
use crate::layout::{self, Arcs, Cut};
use crate::wire::{self, Plan, Shape, Tally, Task};
use crate::{Program, room};

type Workers<'a> = yonder_workers::Job<'a, Task, Tally>;

/// How workers pass signals to each other. The answers are the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Engine {
    /// By one-sided reads and writes of regions.
    #[default]
    Regions,
    /// By plain loads and stores, in distributed shared memory.
    Dsm,
}

/// How to run a job.
#[derive(Debug, Clone, Default)]
pub struct Options {
    engine: Engine,
}

impl Options {
    /// Chooses the engine.
    #[must_use]
    pub fn engine(mut self, engine: Engine) -> Self {
        self.engine = engine;
        self
    }
}

/// What a job has found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome<S> {
    /// Each vertex's last state, in the order of the graph's [`ids`](EdgeList::ids).
    pub states: Vec<S>,
    /// How many steps followed step 0.
    pub steps: u64,
    /// How often an edge was gathered or scattered over.
    pub visits: u64,
}

/// Runs a program on a graph, with workers that have [registered](crate::register) it.
///
/// If a worker dies, this fails with `MemberLost`. However it ends, it leaves no regions behind.
pub fn run<P: Program>(
    crew: &mut Crew,
    graph: &EdgeList,
    program: &P,
    options: &Options,
) -> Result<Outcome<P::State>> {
    Job::load(crew, graph, program, options)?.run()
}

/// [`run`] in two halves, between which the caller can free its copy of the edges.
pub struct Job<'a, P> {
    program: &'a P,
    loaded: Loaded<'a>,
}

impl<'a, P: Program> Job<'a, P> {
    /// Partitions the graph over regions. If they have no room, this fails with `OutOfMemory` or
    /// `OverQuota`.
    pub fn load(
        crew: &'a mut Crew,
        graph: &EdgeList,
        program: &'a P,
        options: &Options,
    ) -> Result<Self> {
        let weights = check(graph, P::IS_WEIGHTED)?;
        program.check(graph)?;
        let (arcs, shape) = (Arcs { graph, direction: P::DIRECTION, weights }, Shape::of::<P>());
        let workers = crew.open(&wire::kind::<P>(), program)?;
        Ok(Self { program, loaded: Loaded::new(workers, arcs, shape, options.engine)? })
    }

    /// Runs the program to its end. If the workers' hosts lack the memory, this fails with
    /// `OutOfMemory`.
    pub fn run(mut self) -> Result<Outcome<P::State>> {
        self.loaded.check_room(room::needed::<P>)?;
        let Tally { steps, visits } = self.loaded.run()?;
        let mut states = vec![P::State::zeroed(); self.loaded.vertices as usize];
        self.loaded.read_states(bytemuck::cast_slice_mut(&mut states))?;
        self.program.finish(&mut states);
        Ok(Outcome { states, steps, visits })
    }
}

impl<P> fmt::Debug for Job<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.loaded.workers.fmt(f)
    }
}

/// Refuses a graph whose open fields disagree, and gives the weights that are to be used.
fn check(graph: &EdgeList, is_weighted: bool) -> Result<Option<&[f64]>> {
    let invalid = |cause: String| Err(Error::new(ErrorKind::InvalidInput, cause));
    let (vertices, edges) = (graph.ids.len(), graph.edges.len());
    let last = graph.edges.as_flattened().iter().fold(0, |last, &vertex| vertex.max(last));
    if edges > 0 && last as usize >= vertices {
        return invalid(format!("an edge has the vertex {last}, in a graph of {vertices}"));
    }
    match graph.weights.as_deref().unwrap_or_default() {
        _ if !is_weighted => Ok(None),
        weights if weights.len() == edges => Ok(Some(weights)),
        weights => invalid(format!(
            "the program needs a weight for each of the {edges} edges, and the graph has {}",
            weights.len()
        )),
    }
}

/// A job, whatever its program.
struct Loaded<'a> {
    plan: Plan,
    vertices: u32,
    /// Each worker's part, and then any boards.
    regions: Vec<Region>,
    workers: Workers<'a>,
}

impl<'a> Loaded<'a> {
    fn new(mut workers: Workers<'a>, arcs: Arcs, shape: Shape, engine: Engine) -> Result<Self> {
        workers.stage("loading", "edges", Some(Arcs::PASSES * arcs.graph.edges.len() as u64));
        let cut = Cut::new(arcs, workers.workers(), &mut |edges| advance(&mut workers, edges))?;
        let plan = Plan { engine, shares: cut.shares.clone(), shape };
        let mut job = Self { plan, vertices: arcs.vertices(), regions: vec![], workers };
        job.load(&cut).map_err(|error| job.explain(error, arcs.graph))?;
        Ok(job)
    }

    fn load(&mut self, cut: &Cut) -> Result<()> {
        let writing = self
            .create_regions()
            .and_then(|()| cut.write(&self.regions, &mut |it| advance(&mut self.workers, it)));
        writing.map_err(|error| self.workers.blame(error))?;
        self.workers.call_all(|_| Task::Load(self.plan.clone())).map(drop)
    }

    /// The worker, label and size of each part.
    fn parts(&self) -> impl Iterator<Item = (usize, String, u64)> {
        let Plan { shares, shape, .. } = &self.plan;
        shares.iter().enumerate().map(|(worker, share)| {
            let states = share.offsets(self.vertices, shape.is_weighted).states;
            let size = states + (share.own.len() * shape.state_len) as u64;
            (worker, wire::part_label(worker), size.max(1))
        })
    }

    /// The same of each pair of slots.
    fn boards(&self) -> impl Iterator<Item = (usize, String, u64)> {
        (0..self.plan.shares.len()).filter_map(|worker| {
            Some((worker, wire::board_label(worker), 2 * self.plan.slot_len(worker)? as u64))
        })
    }

    fn create_regions(&mut self) -> Result<()> {
        // Workers make their own spaces.
        let boards = self.boards().filter(|_| self.plan.engine == Engine::Regions);
        let create = |(worker, label, size): (_, String, _)| self.create(worker, &label, size);
        self.regions = self.parts().chain(boards).map(create).collect::<Result<_>>()?;
        Ok(())
    }

    /// Says of a lack of room how much the graph needs.
    fn explain(&self, error: Error, graph: &EdgeList) -> Error {
        if !matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::OverQuota) {
            return error;
        }
        let bytes: u64 = self.parts().chain(self.boards()).map(|(.., size)| size).sum();
        let (vertices, edges, mib) = (self.vertices, graph.edges.len(), bytes.div_ceil(1 << 20));
        let cause = format!(
            "the graph is too large for the cluster: its {vertices} vertices and {edges} edges \
             need {mib} MiB of regions, so add nodes or give them more --memory ({error})"
        );
        Error::new(error.kind(), cause)
    }

    /// Creates a region on a worker's node, or failing that wherever there is room.
    fn create(&self, worker: usize, label: &str, size: u64) -> Result<Region> {
        let client = self.workers.client();
        let anywhere = RegionOptions::named(&self.workers.region_name(label)).tied_to_client();
        match client.create_with(size, &anywhere.clone().on([self.workers.node_of(worker)])) {
            Err(error) if !error.may_have_happened() => client.create_with(size, &anywhere),
            outcome => outcome,
        }
    }

    /// Workers of one node share a host.
    fn check_room(&mut self, needed: fn(&Plan, usize, u32) -> u64) -> Result<()> {
        let nodes: Vec<_> =
            (0..self.plan.shares.len()).map(|it| self.workers.node_of(it).to_owned()).collect();
        let fit = |worker: usize| {
            let neighbours = (0..nodes.len()).filter(|&other| nodes[other] == nodes[worker]);
            let bytes = neighbours.clone().map(|it| needed(&self.plan, it, self.vertices)).sum();
            Task::Fit { bytes, workers: neighbours.count() }
        };
        self.workers.call_all(fit).map(drop)
    }

    fn run(&mut self) -> Result<Tally> {
        self.workers.stage("computing", "steps", None);
        let tallies = self.workers.call_all(|_| Task::Run)?;
        self.workers.stage("", "", None);
        let visits = tallies.iter().fold(0u64, |visits, it| visits.saturating_add(it.visits));
        Ok(Tally { steps: tallies.first().map_or(0, |it| it.steps), visits })
    }

    fn read_states(&mut self, states: &mut [u8]) -> Result<()> {
        let Plan { shares, shape, .. } = &self.plan;
        let reading = shares.iter().zip(&self.regions).try_for_each(|(share, region)| {
            let [start, end] =
                [share.own.start, share.own.end].map(|it| it as usize * shape.state_len);
            let offset = share.offsets(self.vertices, shape.is_weighted).states;
            layout::read_all(region, offset, &mut states[start..end])
        });
        reading.map_err(|error| self.workers.blame(error))
    }
}

/// Reports progress, and fails if the caller has been interrupted.
fn advance(workers: &mut Workers, edges: u64) -> Result<()> {
    workers.advance(edges);
    yonder::check_interrupt()
}
