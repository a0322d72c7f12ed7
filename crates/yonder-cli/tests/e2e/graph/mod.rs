//! The graph engine, and `yonder graph`.

mod answers;
mod command;
mod failures;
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
        notice(&format!("YONDER_TEST_DATA is not set, so generated graphs stand in for {name}"));
    }
    Some(PathBuf::from(data?).join(name))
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
