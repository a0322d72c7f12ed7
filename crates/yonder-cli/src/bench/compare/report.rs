//! The figures of a comparison, as Markdown or JSON.

use serde::Serialize;

use super::Args;
use super::rows::Row;
use crate::bench::findings::Findings;
use crate::bench::service::CpuShares;
use crate::bench::summary::{Spread, hardware, verdict};
use crate::bench::tables;
use crate::bench::work::Work;
use crate::output::Table;
use crate::units::{self, figure};

#[derive(Default, Serialize)]
pub struct Report {
    hardware: String,
    pairs: u16,
    seconds: f64,
    percent: f64,
    pub comparisons: Vec<Comparison>,
    pub work_requests: Vec<WorkRequests>,
    pub cpu: Vec<CpuUse>,
    #[serde(flatten)]
    pub findings: Findings,
    /// The experiments that could not be made, and why.
    pub failed: Vec<String>,
    /// Why rivals were left out.
    pub skipped: Vec<String>,
}

/// One row beside one rival. Speeds are medians.
#[derive(Serialize)]
pub struct Comparison {
    work: String,
    #[serde(skip)]
    shape: Work,
    yonder_ops_per_s: f64,
    yonder_p50_us: f64,
    yonder_p99_us: f64,
    against: String,
    against_ops_per_s: f64,
    speed_up: Spread,
    target: Option<f64>,
    met: Option<bool>,
}

#[derive(Serialize)]
pub struct WorkRequests {
    work: String,
    mean_us: f64,
    per_op: f64,
    target: u32,
    met: bool,
}

/// Shares of one core, at a steady rate of calls.
#[derive(Serialize)]
pub struct CpuUse {
    work: String,
    calls_per_s: f64,
    caller: Spread,
    server: Spread,
    target: f64,
    met: bool,
}

impl Comparison {
    /// `pairs` holds Yonder's and the rival's operations per second, from adjacent runs, and
    /// `latencies` Yonder's p50 and p99 in microseconds.
    pub fn new(
        row: &Row,
        against: String,
        target: Option<f64>,
        pairs: &[[f64; 2]],
        latencies: &[[f64; 2]],
    ) -> Self {
        let speed_up = Spread::of(pairs.iter().map(|[ours, theirs]| ours / theirs));
        let [ours, theirs] = Spread::of_columns(pairs);
        let [p50, p99] = Spread::of_columns(latencies);
        Self {
            work: row.to_string(),
            shape: row.work,
            yonder_ops_per_s: ours.median,
            yonder_p50_us: p50.median,
            yonder_p99_us: p99.median,
            against,
            against_ops_per_s: theirs.median,
            met: target.map(|target| speed_up.median >= target),
            speed_up,
            target,
        }
    }

    fn cells(&self) -> [String; 8] {
        let latencies = [self.yonder_p50_us, self.yonder_p99_us].map(|us| units::time(us / 1e6));
        [
            self.work.clone(),
            self.shape.speed(self.yonder_ops_per_s),
            if self.shape.is_about_latency() { latencies.join(" / ") } else { String::new() },
            self.against.clone(),
            self.shape.speed(self.against_ops_per_s),
            self.speed_up.times(),
            self.target.map(|target| format!("{target}x")).unwrap_or_default(),
            self.met.map(verdict).unwrap_or_default(),
        ]
    }
}

impl WorkRequests {
    pub fn new(row: &Row, mean_us: f64, per_op: f64, target: u32) -> Self {
        // The node's count includes whatever else it posts meanwhile.
        let met = per_op < f64::from(target) + 0.01;
        Self { work: row.to_string(), mean_us, per_op, target, met }
    }

    fn cells(&self) -> [String; 5] {
        [
            self.work.clone(),
            units::time(self.mean_us / 1e6),
            figure(self.per_op),
            format!("at most {}", self.target),
            verdict(self.met),
        ]
    }
}

impl CpuUse {
    pub fn new(row: &Row, runs: &[CpuShares], target: f64) -> Self {
        let spread = |figure: fn(&CpuShares) -> f64| Spread::of(runs.iter().map(figure));
        let (caller, server) = (spread(|run| run.caller), spread(|run| run.server));
        let calls_per_s = spread(|run| run.calls_per_s).median;
        let met = caller.median.max(server.median) < target;
        Self { work: row.to_string(), calls_per_s, caller, server, target, met }
    }

    fn cells(&self) -> [String; 6] {
        let percent = |&Spread { median, min, max }| {
            let [median, min, max] = [median, min, max].map(|share| figure(100.0 * share));
            format!("{median}% ({min}-{max})")
        };
        [
            self.work.clone(),
            units::rate(self.calls_per_s),
            percent(&self.caller),
            percent(&self.server),
            format!("under {:.0}% of a core", 100.0 * self.target),
            verdict(self.met),
        ]
    }
}

impl Report {
    pub fn new(args: &Args) -> Self {
        Self {
            hardware: hardware(),
            pairs: args.pairs,
            seconds: args.seconds.as_secs_f64(),
            percent: args.percent,
            ..Self::default()
        }
    }

    pub fn speed_ups_over(&self, rival: &str) -> Vec<(&str, &Spread)> {
        let rows = self.comparisons.iter().filter(|it| it.against.starts_with(rival));
        rows.map(|it| (it.work.as_str(), &it.speed_up)).collect()
    }

    pub fn markdown(&self) -> String {
        let mut parts = Vec::new();
        if !self.comparisons.is_empty() {
            let headings = [
                "work",
                "Yonder",
                "p50 / p99",
                "against",
                "its figure",
                "speed-up",
                "target",
                "result",
            ];
            let rows = self.comparisons.iter().map(Comparison::cells);
            parts.push(Table::new(headings, rows).markdown());
            parts.push(format!(
                "Medians of {} alternating pairs of {} s runs, with the least and greatest \
                 speed-up in brackets.\nTimes are whole round trips. Nothing is encrypted \
                 unless it says so.\nOperations under 2 µs are timed in groups, so their \
                 percentiles are those of the groups' means.",
                self.pairs, self.seconds
            ));
        }
        if !self.work_requests.is_empty() {
            let headings = ["work", "Yonder", "work requests each", "target", "result"];
            let rows = self.work_requests.iter().map(WorkRequests::cells);
            parts.push(Table::new(headings, rows).markdown());
        }
        if !self.cpu.is_empty() {
            let headings =
                ["work", "rate reached", "caller's CPU", "server's CPU", "target", "result"];
            parts.push(Table::new(headings, self.cpu.iter().map(CpuUse::cells)).markdown());
        }
        parts.extend(tables::markdown(&self.findings));
        if self.percent < 100.0 {
            parts.push(format!("Counts and sizes are {}% of a full run's.", self.percent));
        }
        parts.extend(
            self.skipped.iter().chain(&self.failed).map(|reason| format!("Left out: {reason}.")),
        );
        parts.push(format!("Hardware: {}.", self.hardware));
        parts.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::super::rows;
    use super::*;

    #[test]
    fn the_verdict_follows_the_median_of_the_pairs_ratios() {
        // The ratios are 1, 4 and 1, though the ratio of the medians is 2.
        let pairs = [[1.0, 1.0], [4.0, 1.0], [2.0, 2.0]];
        let row = &rows::all()[0];
        let met = |target| Comparison::new(row, String::new(), target, &pairs, &pairs).met;
        assert_eq!([met(Some(1.0)), met(Some(1.5)), met(None)], [Some(true), Some(false), None]);
    }
}
