//! A part's arcs by one of their ends, for steps that touch few vertices.

use yonder::Result;

use super::{Order, Part};
use crate::room::table;

pub struct Index {
    /// Where each vertex's arcs start, and then where the last one's end.
    starts: Vec<usize>,
    others: Vec<u32>,
    /// Empty if the program has none.
    weights: Vec<f64>,
}

impl Index {
    /// From any vertex of the graph, to its targets in the part.
    pub fn by_source(part: &Part) -> Result<Self> {
        Self::new(part, part.vertices as usize, Order::Sources, |source, target| (source, target))
    }

    /// From a vertex of the part, to its sources.
    pub fn by_target(part: &Part) -> Result<Self> {
        Self::new(part, part.share.own.len(), Order::Targets, |source, target| (target, source))
    }

    fn new(
        part: &Part,
        keys: usize,
        order: Order,
        ends: impl Fn(usize, usize) -> (usize, usize),
    ) -> Result<Self> {
        // Each count lies two places on, so that filling leaves the starts where they belong.
        let mut starts = table(0, keys + 2);
        part.each_run(order, |run| {
            for (source, target, _) in run.arcs() {
                starts[ends(run.first_source + source, run.first_target + target).0 + 2] += 1;
            }
        })?;
        (0..=keys).for_each(|key| starts[key + 1] += starts[key]);

        let mut others = table(0, part.share.arcs as usize);
        let mut weights = table(0.0, if part.is_weighted { others.len() } else { 0 });
        part.each_run(order, |run| {
            for (source, target, weight) in run.arcs() {
                let (key, other) = ends(run.first_source + source, run.first_target + target);
                let place = &mut starts[key + 1];
                others[*place] = other as u32;
                if let Some(slot) = weights.get_mut(*place) {
                    *slot = weight;
                }
                *place += 1;
            }
        })?;
        starts.pop();
        Ok(Self { starts, others, weights })
    }

    /// The other end and the weight of each of a vertex's arcs.
    #[inline]
    pub fn arcs(&self, vertex: u32) -> impl ExactSizeIterator<Item = (u32, f64)> {
        let arcs = self.starts[vertex as usize]..self.starts[vertex as usize + 1];
        arcs.map(|arc| (self.others[arc], self.weights.get(arc).copied().unwrap_or(1.0)))
    }
}
