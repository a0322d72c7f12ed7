//! `yonder bench`: that its figures agree with each other, never that they are good.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

cases!(every_benchmark_reports, calls_messages_and_locks_report);

#[track_caller]
fn assert_consistent(report: &Value, link: Link, size: f64) {
    assert_eq!(report["link"], link.kind().to_string(), "{report}");
    assert_eq!(report["encrypted"], link == Link::Encrypted, "{report}");
    let figures = ["mean_us", "p50_us", "p99_us", "ops_per_s", "bytes_per_s"]
        .map(|name| report[name].as_f64().unwrap_or_else(|| panic!("no {name} in {report}")));
    assert!(figures.iter().all(|&figure| figure > 0.0), "{report}");
    let [_, p50, p99, operations, bytes] = figures;
    assert!(p50 <= p99, "{report}");
    assert!((bytes / operations / size - 1.0).abs() < 0.01, "{report}");
}

fn every_benchmark_reports(setup: Setup) {
    let scratch = Scratch::new();
    let client = if setup.kind == Kind::Attached { "--attached" } else { "" };
    for (work, size) in [("read --size 4k", 4096.0), ("write --depth 8", 8.0), ("fetch-add", 8.0)] {
        let line = format!("bench {work} {client} {} --seconds 0.1 --json", setup.link.flags());
        assert_consistent(&scratch.run(&line).json(), setup.link, size);
    }
}

fn calls_messages_and_locks_report(setup: Setup) {
    let scratch = Scratch::new();
    // Each run starts a cluster, so the two kinds of client share the variants between them.
    let works = match setup.kind {
        Kind::Embedded => [("rpc --depth 8", 8), ("message --size 64k", 64 * KIB), ("lock", 8)],
        Kind::Attached => [
            ("rpc --attached --size 64k", 64 * KIB),
            ("message --attached --depth 8", 8),
            ("lock --attached", 8),
        ],
    };
    for (work, size) in works {
        let line = format!("bench {work} {} --seconds 0.02 --json", setup.link.flags());
        assert_consistent(&scratch.run(&line).json(), setup.link, size as f64);
    }
}

#[test]
fn a_running_cluster_can_be_measured_and_is_left_clean() {
    let cluster = Cluster::start(2, "--transport tcp");
    for client in ["", "--attached"] {
        let line = format!("bench read --transport tcp --on n2 {client} --seconds 0.1 --json");
        assert_consistent(&cluster.run(&line).json(), Link::Tcp, 8.0);
    }
    assert_mentions(&cluster.run("bench write --on n2 --seconds 0.1").text(), "tcp");
    cluster.run("bench read --on n9 --seconds 0.1").fails(1, "n9");
    let client = cluster.attach("n1");
    until("the memory returning", || usage(&client, "n2"), |now| now.memory_used == 0);
}

#[test]
fn calls_and_locks_are_measured_on_a_running_cluster_that_is_left_clean() {
    let cluster = Cluster::start(2, "--transport tcp");
    for work in ["rpc", "message --attached", "lock", "lock --attached"] {
        let line = format!("bench {work} --transport tcp --on n2 --seconds 0.02 --json");
        assert_consistent(&cluster.run(&line).json(), Link::Tcp, 8.0);
    }
    cluster.run("bench rpc --on n9").fails(1, "no daemon named \"n9\"");
    cluster.run("bench lock --on n9").fails(1, "n9");
    cluster.run("bench rpc --attached --via n2 --on n2 --transport tcp").fails(1, "over shm");
    let client = cluster.attach("n1");
    until("the servers ending", || client.services().unwrap(), Vec::is_empty);
    until("n2 letting go", || usage(&client, "n2"), |now| now.locks + now.clients == 0);
}

#[test]
fn a_node_of_another_host_needs_bench_serve() {
    // A daemon with a folder of its own is as far out of reach as one on another host.
    let mut cluster = Cluster::start(1, "--transport tcp");
    cluster.add("far", "--transport tcp --dir far --key-file cluster/key");
    cluster.run("bench rpc --on far").fails(1, "yonder bench serve --via far");

    let server = Process::spawn(&mut cluster.command("bench serve --dir far --attached"));
    assert_mentions(&server.line_after("ready for "), "--on far");
    cluster.run("bench serve --dir far --attached").fails(1, "bench@far");
    for (work, size) in [("message --size 1M", 1_048_576.0), ("rpc", 8.0), ("message", 8.0)] {
        let line = format!("bench {work} --on far --seconds 0.02 --json");
        assert_consistent(&cluster.run(&line).json(), Link::Tcp, size);
    }
    server.signal(Signal::INT);
    server.finish().ok();
    assert_eq!(cluster.run("service ls --json").json()["services"], json!([]));
}

#[test]
fn a_server_ends_with_its_daemon() {
    let mut cluster = Cluster::start(1, "");
    let server = Process::spawn(&mut cluster.command("bench serve --attached"));
    server.line_after("ready for ");
    cluster.kill("n1");
    let end = server.finish();
    assert_eq!(end.code, Some(1), "{}", end.stderr);
    assert_mentions(&end.stderr, "cannot serve any longer");
}

#[test]
fn compare_measures_calls_beside_their_rivals_and_their_cpu_time() {
    let scratch = Scratch::new();
    let compare = |only: &str| {
        let mut command = scratch.command("bench compare --pairs 1 --seconds 0.02 --json --only");
        // Other projects' programs stay out of it, even where they are installed.
        Process::spawn(command.arg(only).env("PATH", "")).finish().json()
    };
    let rivals = |report: &Value| -> Vec<Value> {
        let rows = report["comparisons"].as_array().unwrap();
        assert!(rows.iter().all(|row| row["speed_up"]["median"].as_f64() > Some(0.0)), "{report}");
        rows.iter().map(|row| row["against"].clone()).collect()
    };
    assert_eq!(rivals(&compare("tcp lock")), ["Yonder, fetch-add"]);
    let report = compare("shm rpc");
    assert_eq!(rivals(&report), ["two cache lines", "Yonder, embedded"]);
    for side in ["caller", "server"] {
        assert!(report["cpu"][0][side]["median"].as_f64() > Some(0.0), "{report}");
    }
}

/// That its figures agree with each other, never that they are good.
#[test]
fn scale_compares_each_step_with_ten_times_as_much() {
    let report = Scratch::new().run("bench scale --only region --percent 1 --json").json();
    let rows = report["rows"].as_array().unwrap();
    for row in rows {
        let figure = |size: &str, name: &str| row[size][name].as_f64().unwrap();
        assert_eq!(figure("tenfold", "size"), 10.0 * figure("usual", "size"));
        assert!(figure("usual", "cpu_us") > 0.0 && figure("tenfold", "wall_us") > 0.0, "{row}");
        let growth = figure("tenfold", "cpu_us") / figure("usual", "cpu_us");
        assert!((row["growth"].as_f64().unwrap() / growth - 1.0).abs() < 1e-6, "{row}");
    }
    assert!(rows.iter().any(|row| row["job"] == "regions" && row["step"] == "list"));
}
