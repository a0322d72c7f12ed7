//! What a user writes: a vertex program.

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::EdgeList;

/// How many totals a [`Step`] keeps.
pub const TOTALS: usize = 4;

/// An algorithm, as each vertex sees it, in PowerGraph's form of gather, apply and scatter.
///
/// A vertex has a private [state](Self::State), and shows its neighbours a [signal](Self::Signal).
/// It *gathers* a sum over the signals of the edges that reach it, and *applies* that sum to its
/// state. If its signal then differs, it *scatters* the change to the sums that its neighbours have
/// cached, which wakes them. The job ends when no vertex is awake, or when [`next`](Self::next) says so.
///
/// The program's own fields are its parameters, which are sent to every worker.
pub trait Program: Serialize + DeserializeOwned + 'static {
    /// What workers know it by. Change it when the types or the meaning change, so that an old
    /// worker refuses the job.
    const NAME: &'static str;

    /// Which way signals travel along the edges of a directed graph.
    const DIRECTION: Direction = Direction::Forward;

    /// Whether it needs the graph's weights. If not, every edge weighs 1.
    const IS_WEIGHTED: bool = false;

    /// Whether its answer is the same in whatever order vertices are applied, as where values only
    /// ever fall. A worker then passes changes on among its own vertices at once, by
    /// [`priority`](Self::priority), and not one edge in each step.
    const IS_EAGER: bool = false;

    /// What a vertex keeps, and its result.
    type State: Pod;

    /// What its neighbours see of it.
    type Signal: Pod;

    /// What it gathers from them.
    type Sum: Copy + PartialEq;

    /// The sum of no edges.
    const ZERO: Self::Sum;

    /// Refuses a graph that it cannot run on, before any worker is asked.
    fn check(&self, graph: &EdgeList) -> yonder::Result<()> {
        let _ = graph;
        Ok(())
    }

    /// A vertex's first state, in step 0.
    fn init(&self, vertex: Vertex, step: &mut Step) -> Self::State;

    /// What a vertex in this state shows. It has changed if any of its bytes has.
    fn signal(&self, vertex: Vertex, state: &Self::State) -> Self::Signal;

    /// What one edge adds to the sum of the vertex that it reaches.
    fn gather(&self, signal: Self::Signal, weight: f64) -> Self::Sum;

    /// Adds two sums. Neither their order nor their grouping may matter.
    fn sum(&self, a: Self::Sum, b: Self::Sum) -> Self::Sum;

    /// Updates a vertex from the sum over all of its edges.
    ///
    /// Every vertex is applied in step 1, and later those whose sum has changed. Others may be too,
    /// so applying the same sum again must change nothing, unless all steps are [`Next::All`].
    fn apply(&self, vertex: Vertex, state: &mut Self::State, sum: Self::Sum, step: &mut Step);

    /// What to add to a neighbour's cached sum, now that the signal on an edge has changed.
    ///
    /// With `None`, that neighbour gathers over all of its edges again. So does every vertex after
    /// a step in which many have changed, since that is quicker.
    fn scatter(&self, old: Self::Signal, new: Self::Signal, weight: f64) -> Option<Self::Sum> {
        let _ = (old, new, weight);
        None
    }

    /// Of the waking vertices of an [eager](Self::IS_EAGER) program, the lowest goes first.
    fn priority(&self, sum: Self::Sum) -> u64 {
        let _ = sum;
        0
    }

    /// Decides what becomes of a step that is about to start. Every worker must decide alike.
    fn next(&self, step: &Step) -> Next {
        let _ = step;
        Next::Awake
    }

    /// Has the last word on all the states, in the process that started the job.
    fn finish(&self, states: &mut [Self::State]) {
        let _ = states;
    }
}

/// Which way signals travel in a directed graph. In an undirected one they go both ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// From an edge's source to its target.
    Forward,
    /// From its target to its source.
    Backward,
    /// Both ways.
    Both,
}

/// Which vertices a step applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Those that are awake. If there are none, the job ends.
    Awake,
    /// All of them.
    All,
    /// None: the job ends.
    Stop,
}

/// What a program knows about a vertex.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vertex {
    /// Its number, from 0, by which [`Ids`](crate::files::Ids) gives its id.
    pub index: u32,
    /// How many edges carry its signal.
    pub degree: u32,
}

/// The step under way, and totals, which are passed on to the next one.
///
/// Every vertex adds to them exactly once in step 0, and in a [`Next::All`] step of a program that is
/// not [eager](Program::IS_EAGER). Which vertices other steps apply can depend on the workers, so add
/// there only when a state changes.
#[derive(Debug, Clone)]
pub struct Step {
    pub(crate) number: u64,
    pub(crate) vertices: u32,
    pub(crate) earlier: [f64; TOTALS],
    pub(crate) totals: [f64; TOTALS],
}

impl Step {
    /// Its number. Step 0 makes the first states.
    #[inline]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// How many vertices the graph has.
    #[inline]
    pub fn vertices(&self) -> u32 {
        self.vertices
    }

    /// Adds to one of this step's totals, which start at 0.
    ///
    /// # Panics
    /// Unless `total` is below [`TOTALS`].
    #[inline]
    pub fn add(&mut self, total: usize, amount: f64) {
        self.totals[total] += amount;
    }

    /// What all workers added to a total in the step before.
    ///
    /// # Panics
    /// Unless `total` is below [`TOTALS`].
    #[inline]
    pub fn total(&self, total: usize) -> f64 {
        self.earlier[total]
    }
}
