//! The graph engine, and `yonder graph`.

mod answers;
mod command;
mod failures;
mod files;
mod model;
mod programs;

use std::env;
use std::path::PathBuf;

use serde_json::Value;

use self::model::Graph;
use crate::harness::*;

const ENGINES: [&str; 2] = ["regions", "dsm"];

/// A file of the public data, if there is any.
fn public(name: &str) -> Option<PathBuf> {
    let data = env::var_os("YONDER_TEST_DATA");
    if data.is_none() {
        skip(&format!("YONDER_TEST_DATA is not set, so {name} is not at hand"));
    }
    Some(PathBuf::from(data?).join(name))
}

/// A member of the group `workers`.
fn start_worker(cluster: &Cluster, node: &str) -> Process {
    let worker = Process::spawn(&mut cluster.command(&format!("worker --via {node}")));
    worker.line_after("worker ready");
    worker
}

/// Lines of an id and a value, as the command prints them and as Graphalytics does.
fn values(text: &str) -> Vec<(u64, f64)> {
    let parse = |line: &str| {
        let (id, value) = line.split_once(['\t', ' ']).unwrap();
        let is_unreachable = value == i64::MAX.to_string();
        (id.parse().unwrap(), if is_unreachable { f64::INFINITY } else { value.parse().unwrap() })
    };
    text.lines().map(parse).collect()
}

#[track_caller]
fn assert_close(what: &str, found: &[(u64, f64)], wanted: &[(u64, f64)], tolerance: f64) {
    assert_eq!(found.len(), wanted.len(), "{what}");
    for (found, wanted) in found.iter().zip(wanted) {
        let is_close = wanted.1.is_finite() && (found.1 - wanted.1).abs() <= tolerance * wanted.1;
        let is_right = found == wanted || (found.0 == wanted.0 && is_close);
        assert!(is_right, "{what}: found {found:?} for {wanted:?}");
    }
}

/// Checks an answer against the model's, and gives the steps and the visits of edges that it took.
#[track_caller]
fn check(scratch: &Scratch, graph: &Graph, algorithm: &str, flags: &str) -> [usize; 2] {
    check_answer(scratch, graph.answer(algorithm, |vertex| vertex as u64), flags)
}

#[track_caller]
fn check_answer(scratch: &Scratch, answer: (String, Vec<(u64, f64)>), flags: &str) -> [usize; 2] {
    let line = format!("graph {} {flags} --stats", answer.0);
    let outcome = scratch.run(&line);
    let tolerance = if answer.0.starts_with("pagerank") { 1e-9 } else { 0.0 };
    assert_close(&line, &values(&outcome.text()), &answer.1, tolerance);
    let stats = stage(&outcome.stderr, "compute").unwrap();
    ["steps", "visits"].map(|count| stats[count].as_u64().unwrap() as usize)
}

/// What `--stats` has said of a stage.
fn stage(log: &str, name: &str) -> Option<Value> {
    let mut stages = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    stages.find(|it| it["stage"] == name)
}

#[track_caller]
fn await_nothing_left(cluster: &Cluster) {
    let client = cluster.attach("n1");
    await_zero("the job's regions going", &client, |usage| usage.regions);
    await_zero("the job's memory going", &client, |usage| usage.memory_used);
}
