//! `bench cache`: that its figures agree with each other, never that they are good.

use serde_json::Value;

use crate::harness::*;

const TINY: &str = "bench cache --keys 2000 --clients 4 --rounds 1 --seconds 0.02 --json";

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn the_cache_is_measured_beside_memcached_and_redis() {
    let line = format!("{TINY} --only unpipelined,pipelined,memory,hits --limit 2M");
    let report = Scratch::new().run(&line).json();
    if report["rivals"].as_array().unwrap().len() < 2 {
        return skip("memcached and redis-server are not both on PATH");
    }
    let mut targets = Vec::new();
    for cost in report["costs"].as_array().unwrap().iter().filter(|it| it["against"].is_array()) {
        let (ours, theirs) = (figure(&cost["figure"]["median"]), figure(&cost["against"][1]));
        assert!(ours > 0.0 && (cost["unit"] != "share" || ours.max(theirs) < 1.0), "{cost}");
        assert!((figure(&cost["ratio"]["median"]) - ours / theirs).abs() < 1e-6, "{cost}");
        if cost["met"].is_boolean() {
            targets.push([&cost["work"], &cost["against"][0]].map(|it| it.as_str().unwrap()));
        }
    }
    let expected = [
        ["memory for each item", "memcached"],
        ["unpipelined, throughput", "memcached"],
        ["unpipelined, p99", "memcached"],
        ["depth 32, throughput", "memcached"],
        ["depth 32, throughput", "Redis"],
        ["equal sizes, hit rate", "memcached"],
        ["mixed sizes, hit rate", "memcached"],
    ];
    assert_eq!(targets, expected);
}

#[test]
fn hot_partitions_move_under_load() {
    let scratch = Scratch::new();
    let report = scratch.run(&format!("{TINY} --only balance --moves 2 --chart moves.svg")).json();
    let [servers, moves] =
        ["servers", "moves"].map(|it| report["balancing"][it].as_array().unwrap());
    assert_eq!((servers.len(), moves.len()), (4, 2));
    assert_eq!(moves[0]["from"], "n1");
    assert!(moves.iter().all(|it| figure(&it["start_s"]) < figure(&it["end_s"])), "{report}");
    assert!(report["costs"][0]["met"].is_boolean(), "{report}");
    assert_mentions(&String::from_utf8(scratch.read("moves.svg")).unwrap(), "n4");
}

#[test]
fn a_missing_rival_is_left_out() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&format!("{TINY} --only memory"));
    let outcome = Process::spawn(command.env("PATH", "")).finish();
    assert_mentions(&outcome.stderr, "apt install redis-server");
    assert!(outcome.json()["costs"][0]["against"].is_null());
}

#[test]
fn options_that_cannot_be_met_are_refused() {
    let scratch = Scratch::new();
    scratch.run("bench cache --limit 2500k").fails(2, "whole number of MiB");
    scratch.run("bench cache --only hits --chart moves.svg").fails(2, "--chart");
}
