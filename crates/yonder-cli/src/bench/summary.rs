//! What the reports of repeated runs share.

use std::{array, fs, thread};

use serde::{Deserialize, Serialize};

use crate::units::figure;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// `values` must not be empty.
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, min: values[0], max: values[last] }
    }

    /// `runs` must not be empty.
    pub fn of_columns<const N: usize>(runs: &[[f64; N]]) -> [Self; N] {
        array::from_fn(|column| Self::of(runs.iter().map(|run| run[column])))
    }

    /// `2.00x (1.50-3.00)`
    pub fn times(&self) -> String {
        format!("{}x ({}-{})", figure(self.median), figure(self.min), figure(self.max))
    }
}

/// The round and side of each measurement. Sides come next to each other, as the machine's speed
/// drifts, and in reverse order in every other round.
pub fn turns(rounds: u16, sides: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..usize::from(rounds)).flat_map(move |round| {
        (0..sides).map(move |turn| (round, if round % 2 == 0 { turn } else { sides - 1 - turn }))
    })
}

/// Measures `N` sides in [`turns`].
pub fn alternate<const N: usize, E>(
    rounds: u16,
    mut measure: impl FnMut(usize) -> Result<f64, E>,
) -> Result<Vec<[f64; N]>, E> {
    let mut runs = vec![[0.0; N]; rounds.into()];
    for (round, side) in turns(rounds, N) {
        runs[round][side] = measure(side)?;
    }
    Ok(runs)
}

pub fn verdict(met: bool) -> String {
    if met { "met" } else { "missed" }.to_owned()
}

pub fn hardware() -> String {
    let system = rustix::system::uname();
    let machine = system.machine().to_string_lossy();
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or("an unnamed processor", |(_, model)| model.trim());
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    format!("{model} ({machine}), {cpus} CPUs, Linux {}", system.release().to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_take_turns_to_go_first() {
        let mut clock = 0.0;
        let runs = alternate(2, |_| {
            clock += 1.0;
            Ok::<_, ()>(clock)
        });
        assert_eq!(runs, Ok(vec![[1.0, 2.0], [4.0, 3.0]]));
    }

    #[test]
    fn medians_of_odd_and_even_counts() {
        let spread = |values: &[f64]| Spread::of(values.iter().copied());
        assert_eq!(spread(&[9.0, 1.0, 2.0]), Spread { median: 2.0, min: 1.0, max: 9.0 });
        assert_eq!(spread(&[9.0, 1.0, 2.0, 4.0]).median, 3.0);
    }
}
