//! What the experiments find: single figures, and curves.

use serde::{Deserialize, Serialize};

use crate::bench::summary::Spread;
use crate::units::{self, figure};

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub costs: Vec<Cost>,
    pub curves: Vec<Curve>,
    /// How the costs were measured.
    pub methods: Vec<String>,
}

impl Findings {
    pub fn of_costs(costs: Vec<Cost>, method: &str) -> Self {
        Self { costs, curves: Vec::new(), methods: vec![method.to_owned()] }
    }

    pub fn of_curve(curve: Curve) -> Self {
        Self { curves: vec![curve], ..Self::default() }
    }

    pub fn families(&self) -> impl Iterator<Item = &[Curve]> {
        self.curves.chunk_by(|a, b| a.family == b.family)
    }

    pub fn add(&mut self, mut more: Self) {
        more.methods.retain(|method| !self.methods.contains(method));
        self.costs.extend(more.costs);
        self.curves.extend(more.curves);
        self.methods.extend(more.methods);
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    PerSecond,
    BytesPerSecond,
    Bytes,
    Count,
    Cores,
    Share,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds => units::time(value),
            Self::PerSecond => units::rate(value),
            Self::BytesPerSecond => units::bandwidth(value),
            Self::Bytes => units::size(value.round() as u64),
            Self::Count if value.fract() == 0.0 => units::count(value as i64),
            Self::Count => format!("{value:.2}"),
            Self::Cores => format!("{}%", figure(100.0 * value)),
            Self::Share => format!("{:.1}%", 100.0 * value),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Under(f64),
    AtMost(f64),
    AtLeast(f64),
}

/// A figure, perhaps beside another of the same unit.
#[derive(Serialize, Deserialize)]
pub struct Cost {
    pub work: String,
    pub unit: Unit,
    pub figure: Spread,
    pub against: Option<(String, f64)>,
    pub ratio: Option<Spread>,
    /// For the ratio if there is one, and otherwise for the figure.
    pub target: Option<Target>,
    pub met: Option<bool>,
}

impl Cost {
    pub fn new(work: String, unit: Unit, runs: impl IntoIterator<Item = f64>) -> Self {
        let figure = Spread::of(runs.into_iter());
        Self { work, unit, figure, against: None, ratio: None, target: None, met: None }
    }

    /// Each of `pairs` holds the figure, and then the one that it is set against.
    pub fn of_pairs(work: String, unit: Unit, against: &str, pairs: &[[f64; 2]]) -> Self {
        let [_, theirs] = Spread::of_columns(pairs);
        let ratio = Spread::of(pairs.iter().map(|[ours, theirs]| ours / theirs));
        let cost = Self::new(work, unit, pairs.iter().map(|pair| pair[0]));
        Self { ratio: Some(ratio), ..cost.beside(against, theirs.median) }
    }

    pub fn beside(self, name: &str, figure: f64) -> Self {
        Self { against: Some((name.to_owned(), figure)), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        let value = self.ratio.as_ref().unwrap_or(&self.figure).median;
        let met = match target {
            Target::Under(bound) => value < bound,
            Target::AtMost(bound) => value <= bound,
            Target::AtLeast(bound) => value >= bound,
        };
        Self { target: Some(target), met: Some(met), ..self }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Curve {
    /// Curves of one family share a table, a chart, and all but their names and points.
    pub family: String,
    pub caption: String,
    pub name: String,
    pub x: Axis,
    pub y: Vec<Axis>,
    pub points: Vec<Point>,
}

#[derive(Serialize, Deserialize)]
pub struct Axis {
    pub name: String,
    pub unit: Unit,
}

impl Axis {
    pub fn new(name: &str, unit: Unit) -> Self {
        Self { name: name.to_owned(), unit }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: Vec<Spread>,
    pub cliff: bool,
}

impl Point {
    pub fn new<const N: usize>(x: u64, runs: &[[f64; N]]) -> Self {
        Self { x: x as f64, y: Spread::of_columns(runs).into(), cliff: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_for_the_ratio_where_there_is_one() {
        let alone = || Cost::new(String::new(), Unit::Count, [6.0]);
        let paired = || Cost::of_pairs(String::new(), Unit::Count, "", &[[6.0, 3.0]]);
        let targets = [Target::Under(2.0), Target::AtMost(2.0), Target::AtLeast(3.0)];
        assert_eq!(targets.map(|it| alone().target(it).met), [false, false, true].map(Some));
        assert_eq!(targets.map(|it| paired().target(it).met), [false, true, false].map(Some));
    }
}
