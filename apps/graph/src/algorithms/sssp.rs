//! Shortest paths from one source.

use serde::{Deserialize, Serialize};

use crate::files::EdgeList;
use crate::{Program, Step, Vertex};

/// The least total weight of a path from a source to each vertex, or infinity if there is none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sssp {
    source: u32,
}

impl Sssp {
    /// Starts at the vertex that [`Ids::find`](crate::files::Ids::find) gave.
    pub fn new(source: u32) -> Self {
        Self { source }
    }
}

impl Program for Sssp {
    const NAME: &'static str = "sssp 1";
    const IS_WEIGHTED: bool = true;
    const IS_EAGER: bool = true;
    type State = f64;
    type Signal = f64;
    type Sum = f64;
    const ZERO: f64 = f64::INFINITY;

    fn check(&self, graph: &EdgeList) -> yonder::Result<()> {
        super::check_source(self.source, graph)?;
        // The readers refuse these, but the fields are open, and a negative cycle would never end.
        let mut weighted = graph.edges.iter().zip(graph.weights.iter().flatten());
        let cause = match weighted.find(|(_, it)| it.is_nan() || **it < 0.0) {
            Some((edge, weight)) => {
                let [source, target] = edge.map(|vertex| graph.ids.get(vertex));
                format!("the weight {weight} from {source} to {target} is negative or NaN")
            }
            // A distance that overflowed would pass for that of an unreachable vertex.
            None if graph.weights.iter().flatten().sum::<f64>().is_infinite() => {
                format!("the weights add up to more than {:e}; scale them down", f64::MAX)
            }
            None => return Ok(()),
        };
        Err(yonder::Error::new(yonder::ErrorKind::InvalidInput, cause))
    }

    fn init(&self, vertex: Vertex, _: &mut Step) -> f64 {
        if vertex.index == self.source { 0.0 } else { f64::INFINITY }
    }

    #[inline]
    fn signal(&self, _: Vertex, distance: &f64) -> f64 {
        *distance
    }

    #[inline]
    fn gather(&self, distance: f64, weight: f64) -> f64 {
        distance + weight
    }

    #[inline]
    fn sum(&self, a: f64, b: f64) -> f64 {
        if b < a { b } else { a }
    }

    #[inline]
    fn apply(&self, _: Vertex, distance: &mut f64, least: f64, _: &mut Step) {
        *distance = self.sum(*distance, least);
    }

    #[inline]
    fn scatter(&self, _: f64, distance: f64, weight: f64) -> Option<f64> {
        Some(distance + weight)
    }

    /// Numbers that are not negative are in the order of their bits.
    #[inline]
    fn priority(&self, distance: f64) -> u64 {
        distance.to_bits()
    }
}
