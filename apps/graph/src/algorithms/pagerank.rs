//! PageRank.

use serde::{Deserialize, Serialize};
use yonder::{Error, ErrorKind, Result};

use crate::{Next, Program, Step, Vertex};

/// The totals of the rank of vertices that no edge leaves, and of all changes of rank.
const DANGLING: usize = 0;
const CHANGE: usize = 1;

/// Ranks have converged once a step changes them by less than this in all.
const TOLERANCE: f64 = 1e-10;

/// Each vertex's PageRank. Ranks start equal and add up to 1. That of vertices which no edge leaves
/// is spread over all. Weights are not used.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PageRank {
    damping: f64,
    iterations: Option<u64>,
}

impl PageRank {
    /// Runs exactly so many iterations, or with `None` until one changes the ranks by less than
    /// 10⁻¹⁰ in all. `damping` is from 0 to 1, and usually 0.85.
    pub fn new(damping: f64, iterations: Option<u64>) -> Result<Self> {
        let fault = if !(0.0..=1.0).contains(&damping) {
            "is not between 0 and 1"
        } else if damping == 1.0 && iterations.is_none() {
            "may never converge; lower it, or give a number of iterations"
        } else {
            return Ok(Self { damping, iterations });
        };
        Err(Error::new(ErrorKind::InvalidInput, format!("a damping factor of {damping} {fault}")))
    }

    fn has_converged(&self, done: u64, change: f64) -> bool {
        // A change is at most 2 at first, and shrinks by the damping. Anything more is rounding.
        done > 0 && change.min(2.0 * self.damping.powf(done as f64)) < TOLERANCE
    }
}

impl Default for PageRank {
    fn default() -> Self {
        Self { damping: 0.85, iterations: None }
    }
}

impl Program for PageRank {
    const NAME: &'static str = "pagerank 1";
    type State = f64;
    type Signal = f64;
    type Sum = f64;
    const ZERO: f64 = 0.0;

    fn init(&self, vertex: Vertex, step: &mut Step) -> f64 {
        let rank = 1.0 / f64::from(step.vertices());
        step.add(DANGLING, if vertex.degree == 0 { rank } else { 0.0 });
        rank
    }

    #[inline]
    fn signal(&self, vertex: Vertex, rank: &f64) -> f64 {
        let share = rank / f64::from(vertex.degree);
        if vertex.degree == 0 { 0.0 } else { share }
    }

    #[inline]
    fn gather(&self, share: f64, _: f64) -> f64 {
        share
    }

    #[inline]
    fn sum(&self, a: f64, b: f64) -> f64 {
        a + b
    }

    #[inline]
    fn apply(&self, vertex: Vertex, rank: &mut f64, sum: f64, step: &mut Step) {
        let spread = 1.0 - self.damping + self.damping * step.total(DANGLING);
        // Deltas that cancel can leave a sum just below zero.
        let new = spread / f64::from(step.vertices()) + self.damping * sum.max(0.0);
        step.add(CHANGE, (new - *rank).abs());
        step.add(DANGLING, if vertex.degree == 0 { new } else { 0.0 });
        *rank = new;
    }

    #[inline]
    fn scatter(&self, old: f64, new: f64, _: f64) -> Option<f64> {
        Some(new - old)
    }

    fn next(&self, step: &Step) -> Next {
        let done = step.number() - 1;
        let is_over = match self.iterations {
            Some(iterations) => done >= iterations,
            None => self.has_converged(done, step.total(CHANGE)),
        };
        if is_over { Next::Stop } else { Next::All }
    }
}
