//! What the reports of repeated runs share.

use std::{fs, thread};

use serde::Serialize;

use crate::units::figure;

#[derive(Debug, PartialEq, Serialize)]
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

    /// `2.00x (1.50-3.00)`
    pub fn times(&self) -> String {
        format!("{}x ({}-{})", figure(self.median), figure(self.min), figure(self.max))
    }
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
    fn medians_of_odd_and_even_counts() {
        let spread = |values: &[f64]| Spread::of(values.iter().copied());
        assert_eq!(spread(&[9.0, 1.0, 2.0]), Spread { median: 2.0, min: 1.0, max: 9.0 });
        assert_eq!(spread(&[9.0, 1.0, 2.0, 4.0]).median, 3.0);
    }
}
