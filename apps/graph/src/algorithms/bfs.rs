//! Breadth-first search.

use serde::{Deserialize, Serialize};

use crate::files::EdgeList;
use crate::{Program, Step, Vertex};

/// The fewest edges that lead from a source to each vertex.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bfs {
    source: u32,
}

impl Bfs {
    /// The depth of a vertex that no path reaches.
    pub const UNREACHABLE: u32 = u32::MAX;

    /// Starts at the vertex that [`Ids::find`](crate::files::Ids::find) gave.
    pub fn new(source: u32) -> Self {
        Self { source }
    }
}

impl Program for Bfs {
    const NAME: &'static str = "bfs 1";
    const IS_EAGER: bool = true;
    type State = u32;
    type Signal = u32;
    type Sum = u32;
    const ZERO: u32 = Self::UNREACHABLE;

    fn check(&self, graph: &EdgeList) -> yonder::Result<()> {
        super::check_source(self.source, graph)
    }

    fn init(&self, vertex: Vertex, _: &mut Step) -> u32 {
        if vertex.index == self.source { 0 } else { Self::UNREACHABLE }
    }

    #[inline]
    fn signal(&self, _: Vertex, depth: &u32) -> u32 {
        *depth
    }

    #[inline]
    fn gather(&self, depth: u32, _: f64) -> u32 {
        depth.saturating_add(1)
    }

    #[inline]
    fn sum(&self, a: u32, b: u32) -> u32 {
        a.min(b)
    }

    #[inline]
    fn apply(&self, _: Vertex, depth: &mut u32, least: u32, _: &mut Step) {
        *depth = least.min(*depth);
    }

    #[inline]
    fn scatter(&self, _: u32, depth: u32, weight: f64) -> Option<u32> {
        Some(self.gather(depth, weight))
    }

    #[inline]
    fn priority(&self, depth: u32) -> u64 {
        depth.into()
    }
}
