//! The findings as Markdown.

use super::findings::{Cost, Curve, Findings, Point, Target};
use crate::bench::summary::{Spread, verdict};
use crate::output::Table;
use crate::units;

/// Tables and paragraphs.
pub fn markdown(findings: &Findings) -> Vec<String> {
    let mut parts = Vec::new();
    if !findings.costs.is_empty() {
        let headings = ["work", "figure", "against", "ratio", "target", "result"];
        parts.push(Table::new(headings, findings.costs.iter().map(cost_cells)).markdown());
        let methods: Vec<_> = findings.methods.iter().map(|it| format!("- {it}")).collect();
        parts.push(methods.join("\n"));
    }
    for family in findings.families() {
        let figures: Vec<_> = family[0].y.iter().map(|axis| axis.name.as_str()).collect();
        parts.push(format!("{} Each cell is {}.", family[0].caption, figures.join(" / ")));
        parts.push(curve_table(family));
    }
    parts
}

fn cost_cells(cost: &Cost) -> [String; 6] {
    let show = |value| cost.unit.show(value);
    let Spread { median, min, max } = cost.figure;
    let figure = match cost.ratio {
        None if min < max => format!("{} ({} to {})", show(median), show(min), show(max)),
        _ => show(median),
    };
    let target = cost.target.map(|target| {
        let (words, bound) = match target {
            Target::Under(bound) => ("under", bound),
            Target::AtMost(bound) => ("at most", bound),
            Target::AtLeast(bound) => ("at least", bound),
        };
        let bound = if cost.ratio.is_some() { format!("{bound}x") } else { show(bound) };
        format!("{words} {bound}")
    });
    let ratio = cost.ratio.as_ref().map(|ratio| match ratio.min < ratio.max {
        true => ratio.times(),
        false => format!("{}x", units::figure(ratio.median)),
    });
    let against = cost.against.as_ref().map(|(name, value)| format!("{name}: {}", show(*value)));
    [
        cost.work.clone(),
        figure,
        against.unwrap_or_default(),
        ratio.unwrap_or_default(),
        target.unwrap_or_default(),
        cost.met.map(verdict).unwrap_or_default(),
    ]
}

/// A column for each curve.
fn curve_table(family: &[Curve]) -> String {
    let axis = &family[0].x;
    let mut steps: Vec<_> = family.iter().flat_map(|it| &it.points).map(|point| point.x).collect();
    steps.sort_by(f64::total_cmp);
    steps.dedup();
    let headings = [&axis.name].into_iter().chain(family.iter().map(|curve| &curve.name));
    let rows = steps.into_iter().map(|x| {
        let cells = family.iter().map(|curve| {
            let point = curve.points.iter().find(|point| point.x == x);
            point.map(|point| point_cell(curve, point)).unwrap_or_default()
        });
        [axis.unit.show(x)].into_iter().chain(cells).collect()
    });
    Table::of_any_width(headings.cloned().collect(), rows).markdown()
}

fn point_cell(curve: &Curve, point: &Point) -> String {
    let figures = curve.y.iter().zip(&point.y).map(|(axis, y)| axis.unit.show(y.median));
    figures.collect::<Vec<_>>().join(" / ") + if point.cliff { " **cliff**" } else { "" }
}
