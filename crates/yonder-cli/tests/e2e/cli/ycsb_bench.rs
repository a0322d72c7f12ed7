//! `bench ycsb`: that it makes the requests it is asked for and that its figures agree with each
//! other, never that they are good.

use std::path::Path;
use std::{env, fs};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

/// The time is so long that each run ends by its count of operations.
const COUNTED: &str = "bench ycsb --rounds 1 --seconds 600";
const ONE_STORE: &str = "--design sep --replicas 1 --persist off";

fn rows(report: &Value) -> &[Value] {
    report["rows"].as_array().unwrap()
}

fn counts(figures: &Value) -> [u64; 4] {
    ["read", "update", "insert", "read_modify_write"]
        .map(|kind| figures["operations"][kind].as_u64().unwrap())
}

#[test]
fn each_design_is_measured_with_replicas_and_persistence() {
    let line = format!("{COUNTED} --workload a --records 40 --operations 40 --depth 16 --json");
    let report = Scratch::new().run(&format!("{line} --replicas 2 --transport shm")).json();
    let setup = |row: &Value| json!([row["design"], row["persist"], row["replicas"], row["link"]]);
    let designs = |persist| ["sep", "central", "direct"].map(|it| json!([it, persist, 2, "shm"]));
    assert_eq!(
        rows(&report).iter().map(setup).collect::<Vec<_>>(),
        [false, true].map(designs).concat()
    );
    for row in rows(&report) {
        let [reads, updates, ..] = counts(&row["store"]);
        assert!(
            reads + updates == 40 && reads.min(updates) > 0 && row["target"].is_null(),
            "{row}"
        );
    }
}

#[test]
fn redis_gets_the_same_requests_and_b_and_c_have_targets() {
    for (link, target) in [("shm", 20.0), ("tcp --attached", 2.0)] {
        let line = format!("{COUNTED} {ONE_STORE} --records 50 --operations 100 --json");
        let report = Scratch::new().run(&format!("{line} --transport {link}")).json();
        if report["redis"].is_null() {
            return skip("redis-server is not on PATH");
        }
        let cells: Value =
            rows(&report).iter().map(|it| json!([it["workload"], it["depth"]])).collect();
        assert_eq!(cells, json!([["A", 1], ["A", 16], ["B", 1], ["B", 16], ["C", 1], ["C", 16]]));
        for row in rows(&report) {
            let rate = |side: &str| row[side]["ops_per_s"]["median"].as_f64().unwrap();
            let ratio = row["ratio"]["median"].as_f64().unwrap();
            assert!((ratio - rate("store") / rate("redis")).abs() < 1e-6, "{row}");
            assert_eq!(counts(&row["store"]), counts(&row["redis"]));
            assert_eq!(row["met"].as_bool(), (row["workload"] != "A").then_some(ratio >= target));
            assert!(row["target"].is_null() || row["target"] == target, "{row}");
        }
    }
}

#[test]
fn ycsbs_own_files_run_as_they_say_but_for_scans() {
    let Some(data) = env::var_os("YONDER_TEST_DATA") else {
        return skip("YONDER_TEST_DATA is not set, so YCSB's files are not at hand");
    };
    let scratch = Scratch::new();
    let run = |letters: &str| {
        let files = letters.chars().map(|it| Path::new(&data).join(format!("ycsb/workload{it}")));
        let line = format!("{COUNTED} {ONE_STORE} --depth 16 --json");
        Process::spawn(scratch.command(&line).args(files)).finish()
    };
    let report = run("abcfd").json();
    let expected =
        [[500, 500, 0, 0], [950, 50, 0, 0], [1000, 0, 0, 0], [500, 0, 0, 500], [950, 0, 50, 0]];
    assert_eq!(rows(&report).len(), expected.len());
    for (row, expected) in rows(&report).iter().zip(expected) {
        let is_near = |(made, share): (u64, u64)| made.abs_diff(share) <= 3 * share.isqrt();
        assert!(counts(&row["store"]).into_iter().zip(expected).all(is_near), "{row}");
        assert_eq!(counts(&row["store"]).iter().sum::<u64>(), 1000);
    }
    let d = &report["workloads"][4];
    assert!(
        d["distribution"] == "latest" && d["records"] == 1000 && d["value_bytes"] == 1000,
        "{d}"
    );
    run("ae").fails(1, "scans are not supported");
}

#[test]
fn a_file_has_ycsbs_defaults_and_redis_may_be_missing() {
    let scratch = Scratch::new();
    scratch.write("mine", b"recordcount=9999\r\noperationcount = 50\r\nreadproportoin=1\r\n");
    let mut command = scratch.command(&format!("{COUNTED} {ONE_STORE} --records 20 mine"));
    let outcome = Process::spawn(command.env("PATH", "")).finish();
    assert_mentions(&outcome.stderr, "apt install redis-server");
    assert_mentions(&outcome.stderr, "line 3: the property \"readproportoin\" is ignored");
    for words in ["mine: 95% reads, 5% updates; 20 records", "uniform", "after 50 operations"] {
        assert_mentions(&outcome.text(), words);
    }
}

#[test]
fn bad_files_and_options_are_refused() {
    let scratch = Scratch::new();
    for (text, cause) in [
        ("recordcount=1\nscanproportion=0.1", "line 2: scanproportion is \"0.1\": scans are not"),
        ("# A comment\r\nrecordcount=1,000", "line 2: recordcount is \"1,000\""),
        ("readproportion=NaN", "line 1: readproportion"),
        ("requestdistribution=hotspot", "expected uniform, zipfian or latest"),
        ("readproportion=0\nupdateproportion=0", "every proportion is 0"),
        ("fieldcount=0", "values of 0 bytes"),
        ("readproportion=1", "--records"),
        ("", "none of the properties"),
        ("r\0e\0", "UTF-16"),
    ] {
        scratch.write("bad", text.as_bytes());
        scratch.run("bench ycsb bad").fails(1, cause);
    }
    scratch.run("bench ycsb absent").fails(1, "cannot read \"absent\"");
    scratch.run("bench ycsb --nodes 1").fails(2, "2 replicas need as many --nodes");
    scratch.run("bench ycsb --size 7").fails(2, "--size");
}

#[test]
fn an_interrupt_leaves_no_process_or_file() {
    let scratch = Scratch::new();
    let temporary = scratch.path("temporary");
    fs::create_dir(&temporary).unwrap();
    let line = "bench ycsb --design sep --replicas 1 --persist on --records 20 --operations 1000";
    let mut command = scratch.command(&format!("{line} --rounds 60000"));
    let bench = Process::spawn(command.env("TMPDIR", &temporary));
    let list = format!("/proc/{0}/task/{0}/children", bench.id());
    let children = || -> Vec<u32> {
        let pids = fs::read_to_string(&list).unwrap();
        pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    };
    let started = until("two nodes and a server run", children, |pids| pids.len() >= 3);
    bench.signal(Signal::INT);
    assert!(bench.finish().stdout.is_empty());
    assert!(!started.into_iter().any(is_running));
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}
