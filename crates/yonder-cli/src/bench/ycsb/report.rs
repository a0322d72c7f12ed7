//! The figures, as JSON and as Markdown.

use std::iter;

use serde::Serialize;
use yonder::LinkKind;
use yonder_store::Design;

use super::driver::Runs;
use super::records::KEY_LEN;
use super::stage::{Setup, Stage};
use super::workload::{Distribution, Mix, Workload};
use crate::bench::summary::{Spread, verdict};
use crate::output::Table;
use crate::units;

const METHOD: &str = "\
One thread drives each server, from a CPU of its own where there are two, and all other processes \
share the rest. It sends a group of as many requests as the depth once the last is answered, reads \
first. The store gets `get_into` or `put` for a single request, and `get_each` and then `put_many` \
for more. Redis gets a group as one pipeline, over loopback TCP with persistence off, from a client \
that polls. The write of a read-modify-write waits for its read. Latency is that of a whole group, \
in a sample of the groups. Each read is checked for its length, record and version, and after each \
workload every byte of every record is. The client that loaded the records makes the runs, so its \
cursors are warm.";

#[derive(Serialize)]
pub struct Report {
    pub operation: &'static str,
    pub hardware: String,
    /// With its version.
    pub redis: Option<String>,
    pub attached: bool,
    pub rounds: u16,
    /// The bytes of values that a coordinator keeps.
    pub cache: u64,
    pub workloads: Vec<Workload>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    workload: String,
    depth: u16,
    design: String,
    replicas: u8,
    nodes: u8,
    persist: bool,
    link: String,
    encrypted: bool,
    store: Figures,
    redis: Option<Figures>,
    /// The store's rate as a multiple of Redis's in the same round.
    ratio: Option<Spread>,
    target: Option<f64>,
    met: Option<bool>,
}

#[derive(Serialize)]
struct Figures {
    ops_per_s: Spread,
    p50_us: f64,
    p99_us: f64,
    /// In all rounds, without the warm-ups.
    operations: Mix<u64>,
}

impl Figures {
    fn of(runs: &Runs) -> Self {
        let micros = |quantile| runs.latencies.value_at_quantile(quantile) as f64 / 1e3;
        let ops_per_s = Spread::of(runs.rates.iter().copied());
        Self { ops_per_s, p50_us: micros(0.5), p99_us: micros(0.99), operations: runs.counts }
    }

    fn cells(&self) -> [String; 2] {
        let [p50, p99] = [self.p50_us, self.p99_us].map(|micros| units::time(micros / 1e6));
        [units::rate(self.ops_per_s.median), format!("{p50} / {p99}")]
    }
}

impl Row {
    pub fn new(
        stage: &Stage,
        workload: &Workload,
        depth: u16,
        ours: &Runs,
        theirs: Option<&Runs>,
    ) -> Self {
        let Setup { design, replicas, nodes, persist } = stage.setup;
        let ratio =
            theirs.map(|it| Spread::of(iter::zip(&ours.rates, &it.rates).map(|(a, b)| a / b)));
        let target = target(stage, workload, depth).filter(|_| ratio.is_some());
        Self {
            workload: workload.name.clone(),
            depth,
            design: design.to_string(),
            replicas,
            nodes,
            persist,
            link: stage.link.kind.to_string(),
            encrypted: stage.link.encrypted,
            store: Figures::of(ours),
            redis: theirs.map(Figures::of),
            met: ratio.as_ref().zip(target).map(|(ratio, least)| ratio.median >= least),
            ratio,
            target,
        }
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = vec![
            self.workload.clone(),
            self.depth.to_string(),
            self.design.clone(),
            self.replicas.to_string(),
            if self.persist { "on" } else { "off" }.to_owned(),
        ];
        cells.extend(self.store.cells());
        if let (Some(redis), Some(ratio)) = (&self.redis, &self.ratio) {
            let target = self.target.zip(self.met);
            let target = target.map(|(least, met)| format!("{least}x: {}", verdict(met)));
            cells.extend(redis.cells());
            cells.extend([ratio.times(), target.unwrap_or_default()]);
        }
        cells
    }
}

/// The rate that the store should reach, as a multiple of Redis's.
fn target(stage: &Stage, workload: &Workload, depth: u16) -> Option<f64> {
    let Setup { design, replicas, persist, .. } = stage.setup;
    let is_like_redis = design == Design::Sep && replicas == 1 && !persist;
    let applies = is_like_redis && workload.is_b_or_c() && matches!(depth, 1 | 16);
    match stage.link.kind {
        LinkKind::Shm if applies => Some(20.0),
        LinkKind::Tcp if applies => Some(2.0),
        _ => None,
    }
}

impl Report {
    pub fn markdown(&self) -> String {
        let ours = ["workload", "depth", "design", "replicas", "persist", "rate", "p50 / p99"];
        let theirs = ["Redis", "Redis's p50 / p99", "ratio", "target"];
        let headings = ours.into_iter().chain(theirs.into_iter().filter(|_| self.redis.is_some()));
        let rows = self.rows.iter().map(Row::cells);
        let table = Table::of_any_width(headings.map(str::to_owned).collect(), rows).markdown();
        let workloads = self.workloads.iter().map(describe).collect::<Vec<_>>().join("\n");
        let (setting, hardware) = (self.setting(), &self.hardware);
        format!("{table}\n\n{workloads}\n\n{setting} {METHOD}\n\nHardware: {hardware}.")
    }

    fn setting(&self) -> String {
        let client = if self.attached { "attached" } else { "embedded" };
        let link = self.rows.first().map_or(String::new(), |row| {
            format!(" over {}{}", row.link, if row.encrypted { " (encrypted)" } else { "" })
        });
        let beside = self.redis.as_ref().map_or(String::new(), |it| format!(", beside {it}"));
        let cache = match self.cache {
            0 => String::new(),
            bytes => format!(" Central's coordinator keeps {} of values.", units::size(bytes)),
        };
        format!(
            "An {client} client{link}{beside}.{cache} Rates and ratios are medians of {} alternating \
             rounds, with the least and greatest ratio in brackets. In a round both servers start at \
             the same place in one stream of requests.",
            self.rounds
        )
    }
}

fn describe(workload: &Workload) -> String {
    let Workload { name, shares, seconds, .. } = workload;
    let kinds = [
        (shares.read, "reads"),
        (shares.update, "updates"),
        (shares.insert, "inserts"),
        (shares.read_modify_write, "read-modify-writes"),
    ];
    let show = |(share, kind)| format!("{}% {kind}", f64::round(1e4 * share) / 100.0);
    let mix: Vec<_> = kinds.into_iter().filter(|it| it.0 > 0.0).map(show).collect();
    let popularity = match workload.distribution {
        Distribution::Uniform => "uniform",
        Distribution::Zipfian => "Zipf 0.99, scrambled",
        Distribution::Latest => "Zipf 0.99, the latest first",
    };
    let [records, operations] =
        [workload.records, workload.operations].map(|count| units::count(count.into()));
    format!(
        "- {name}: {}; {records} records with keys of {KEY_LEN} B and values of {}; {popularity}. \
         A run ends after {operations} operations or {seconds} s.",
        mix.join(", "),
        units::size(workload.value_bytes as u64)
    )
}
