//! What the clients saw of the moves.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use hdrhistogram::Histogram;
use serde::Serialize;

use super::stage::{SERVERS, node_name};
use super::{Events, Move, Sample};
use crate::bench::cache::latencies;
use crate::bench::charts;
use crate::bench::findings::{Axis, Cost, Curve, Point, Target, Unit};
use crate::output::Table;
use crate::units;

/// How many points a server has in the chart.
const WINDOWS: u32 = 100;

#[derive(Serialize)]
pub struct Balancing {
    servers: Vec<Shares>,
    moves: Vec<MoveReport>,
    curves: Vec<Curve>,
}

/// A server's share of the gets, before the first move and after the last.
#[derive(Serialize)]
struct Shares {
    node: String,
    before: f64,
    after: f64,
}

#[derive(Serialize)]
struct MoveReport {
    partition: usize,
    share: f64,
    from: String,
    to: String,
    start_s: f64,
    end_s: f64,
    /// Those that overlap the move.
    gets: u64,
    p99_us: f64,
    max_us: f64,
}

/// `samples` are in the order in which they ended, and there has been a move.
pub(super) fn of(events: &Events, samples: &[Sample]) -> (Balancing, Vec<Cost>) {
    let Events { during, moves } = events;
    let samples = ended_in(samples, during);
    let before = ended_in(samples, &(during.start..moves[0].during.start));
    // The clients have learnt of the last move by half way through the pause after it.
    let settled = during.end - (during.end - moves[moves.len() - 1].during.end) / 2;
    let after = ended_in(samples, &(settled..during.end));
    let shares = |server| Shares {
        node: node_name(server),
        before: share(before, server),
        after: share(after, server),
    };
    let balancing = Balancing {
        servers: (0..SERVERS).map(shares).collect(),
        moves: moves.iter().map(|it| MoveReport::of(it, during.start, samples)).collect(),
        curves: (0..SERVERS).map(|server| curve(server, during, samples)).collect(),
    };
    (balancing, costs(events, samples))
}

fn costs(events: &Events, samples: &[Sample]) -> Vec<Cost> {
    let in_a_move = |sample: &Sample| events.moves.iter().any(|it| overlap(sample, it));
    let p99s = [true, false].map(|side| p99(&nanos(samples, |it| in_a_move(it) == side)));
    let work = "p99 of gets that overlap a move".into();
    let rate = samples.len() as f64 / (events.during.end - events.during.start).as_secs_f64();
    vec![
        Cost::of_pairs(work, Unit::Seconds, "outside moves", &[p99s]).target(Target::AtMost(2.0)),
        Cost::new("gets of all servers, while balancing".into(), Unit::PerSecond, [rate]),
    ]
}

impl MoveReport {
    fn of(moved: &Move, origin: Instant, samples: &[Sample]) -> Self {
        let nanos = nanos(samples, |sample| overlap(sample, moved));
        Self {
            partition: moved.partition,
            share: moved.share,
            from: node_name(moved.from),
            to: node_name(moved.to),
            start_s: (moved.during.start - origin).as_secs_f64(),
            end_s: (moved.during.end - origin).as_secs_f64(),
            gets: nanos.len(),
            p99_us: p99(&nanos) * 1e6,
            max_us: nanos.max() as f64 / 1e3,
        }
    }

    fn cells(&self) -> [String; 7] {
        [
            self.partition.to_string(),
            Unit::Share.show(self.share),
            format!("{} to {}", self.from, self.to),
            units::time(self.end_s - self.start_s),
            units::count(self.gets as i64),
            units::time(self.p99_us / 1e6),
            units::time(self.max_us / 1e6),
        ]
    }
}

impl Balancing {
    pub fn markdown(&self) -> [String; 2] {
        let cells = |it: &Shares| {
            [it.node.clone(), Unit::Share.show(it.before), Unit::Share.show(it.after)]
        };
        let servers = ["server", "share of gets before the moves", "after"];
        let moves =
            ["partition", "share of gets", "moved", "in", "gets meanwhile", "p99", "slowest"];
        [
            Table::new(servers, self.servers.iter().map(cells)).markdown(),
            Table::new(moves, self.moves.iter().map(MoveReport::cells)).markdown(),
        ]
    }

    pub fn chart(&self) -> Result<String> {
        let marks: Vec<_> = self.moves.iter().map(|it| it.start_s..it.end_s).collect();
        charts::timeline(&self.curves, &marks)
    }
}

fn curve(server: usize, during: &Range<Instant>, samples: &[Sample]) -> Curve {
    let step = (during.end - during.start) / WINDOWS;
    let point = |index| {
        let start = during.start + step * index;
        let nanos = nanos(ended_in(samples, &(start..start + step)), |it| it.server == server);
        let x = step.as_secs_f64() * (f64::from(index) + 0.5);
        (!nanos.is_empty())
            .then(|| Point { x, ..Point::new(0, &[[nanos.mean() / 1e9, p99(&nanos)]]) })
    };
    Curve {
        family: "cache".into(),
        caption: "Gets by the server that was asked, and by when they ended.".into(),
        name: node_name(server),
        x: Axis::new("time, with the moves in grey", Unit::Seconds),
        y: vec![Axis::new("mean", Unit::Seconds), Axis::new("p99", Unit::Seconds)],
        points: (0..WINDOWS).filter_map(point).collect(),
    }
}

fn ended_in<'a>(samples: &'a [Sample], span: &Range<Instant>) -> &'a [Sample] {
    let index = |time| samples.partition_point(|sample| sample.during.end < time);
    &samples[index(span.start)..index(span.end)]
}

fn overlap(sample: &Sample, moved: &Move) -> bool {
    sample.during.start < moved.during.end && moved.during.start < sample.during.end
}

fn share(samples: &[Sample], server: usize) -> f64 {
    samples.iter().filter(|it| it.server == server).count() as f64 / samples.len().max(1) as f64
}

fn nanos(samples: &[Sample], wanted: impl Fn(&Sample) -> bool) -> Histogram<u64> {
    let mut nanos = latencies();
    for Sample { during, .. } in samples.iter().filter(|it| wanted(it)) {
        nanos.saturating_record((during.end - during.start).as_nanos() as u64);
    }
    nanos
}

/// In seconds.
fn p99(nanos: &Histogram<u64>) -> f64 {
    nanos.value_at_quantile(0.99) as f64 / 1e9
}
