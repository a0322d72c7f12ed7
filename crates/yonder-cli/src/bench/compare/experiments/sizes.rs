//! The latency of an operation against its size.

use anyhow::Result;
use yonder::Atomics;

use super::plan::Plan;
use crate::bench::findings::{Axis, Curve, Findings, Unit};
use crate::bench::work::{Operation, Work};

const CLIFF: f64 = 2.0;

const METHOD: &str = "A cliff is a p50 over twice what the neighbouring sizes predict. At the \
    largest sizes p99 is the slowest of a few.";

pub fn run(plan: &Plan, operation: Operation) -> Result<Findings> {
    let mut rig = plan.embedded()?;
    if operation.needs_server() {
        rig.add_server(&plan.node)?;
    }
    let mut points = plan.sweep(|size| {
        let work = Work { operation, size: size as usize, depth: 1, atomics: Atomics::Cpu };
        let report = work.measure(&rig, plan.briefly())?;
        Ok([report.p50_us / 1e6, report.p99_us / 1e6])
    })?;
    let times: Vec<_> = points.iter().map(|point| (point.x, point.y[0].median)).collect();
    points.iter_mut().enumerate().for_each(|(index, point)| point.cliff = is_cliff(&times, index));
    Ok(Findings::of_curve(Curve {
        family: format!("sizes-{operation}"),
        caption: format!("One {operation} at a time, against its size. {METHOD}"),
        name: plan.link.to_string(),
        x: Axis::new("size", Unit::Bytes),
        y: ["p50 latency", "p99 latency"].map(|name| Axis::new(name, Unit::Seconds)).into(),
        points,
    }))
}

/// `times` holds sizes and their times. A fixed cost and a cost for each byte would put a time on
/// the line between its neighbours, and at most in proportion to the one before.
fn is_cliff(times: &[(f64, f64)], index: usize) -> bool {
    let Some(&(smaller, before)) = times[..index].last() else { return false };
    let (size, time) = times[index];
    let on_the_line = times.get(index + 1).map_or(f64::INFINITY, |(larger, after)| {
        before + (after - before) * (size - smaller) / (larger - smaller)
    });
    time > CLIFF * on_the_line.min(before * size / smaller)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cliffs(times: [f64; 4]) -> Vec<usize> {
        let times: Vec<_> = [1.0, 4.0, 16.0, 64.0].into_iter().zip(times).collect();
        (0..times.len()).filter(|&index| is_cliff(&times, index)).collect()
    }

    #[test]
    fn steps_and_spikes_are_cliffs_and_straight_lines_are_not() {
        assert_eq!(cliffs([11.0, 14.0, 26.0, 74.0]), [0; 0]);
        assert_eq!(cliffs([1.0, 4.0, 16.0, 64.0]), [0; 0]);
        assert_eq!(cliffs([1.0, 1.0, 4.0, 4.0]), [2]);
        assert_eq!(cliffs([1.0, 3.0, 1.0, 1.0]), [1]);
        assert_eq!(cliffs([1.0, 4.0, 16.0, 200.0]), [3]);
    }
}
