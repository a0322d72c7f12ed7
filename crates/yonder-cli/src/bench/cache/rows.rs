//! Sets a figure of Yonder's beside the same figure of each rival.

use std::iter;

use super::server::Rival;
use crate::bench::findings::{Cost, Target, Unit};

/// What was measured, in rounds, of Yonder's server and then of each rival's.
pub struct Rows<'a, T> {
    pub rivals: &'a [Rival],
    pub runs: Vec<Vec<T>>,
}

impl<T> Rows<'_, T> {
    /// A row for each rival, or one for Yonder alone if there is none.
    pub fn of(
        &self,
        work: String,
        unit: Unit,
        figure: impl Fn(&T) -> f64,
        targets: &[(Rival, Target)],
    ) -> Vec<Cost> {
        let ours = || self.runs[0].iter().map(&figure);
        if self.rivals.is_empty() {
            return vec![Cost::new(work, unit, ours())];
        }
        let row = |(rival, theirs): (&Rival, &Vec<T>)| {
            let pairs = iter::zip(ours(), theirs.iter().map(&figure)).map(<[f64; 2]>::from);
            let cost = Cost::of_pairs(work.clone(), unit, rival.name(), &pairs.collect::<Vec<_>>());
            match targets.iter().find(|(whose, _)| whose == rival) {
                Some((_, target)) => cost.target(*target),
                None => cost,
            }
        };
        iter::zip(self.rivals, &self.runs[1..]).map(row).collect()
    }
}
