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
        let line = format!("bench {work} {client} {} --seconds 0.01 --json", setup.link.flags());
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
        let line = format!("bench {work} {} --seconds 0.01 --json", setup.link.flags());
        assert_consistent(&scratch.run(&line).json(), setup.link, size as f64);
    }
}

#[test]
fn a_migration_reports_its_gap_and_draws_its_gets() {
    let scratch = Scratch::new();
    for (link, client) in [("tcp", ""), ("shm", "--attached")] {
        let options = "--size 1M --rounds 1 --seconds 0.01 --chart gets.svg --json";
        let report =
            scratch.run(&format!("bench migrate --transport {link} {client} {options}")).json();
        assert_eq!((&report["link"], &report["entries"]), (&json!(link), &json!(3906)));
        for name in ["gap_us", "stop_and_copy_us", "mean_us", "p99_us", "ops_per_s", "bytes_per_s"]
        {
            assert!(report[name].as_f64().is_some_and(|figure| figure > 0.0), "{name}: {report}");
        }
        assert_mentions(&String::from_utf8(scratch.read("gets.svg")).unwrap(), "stop-and-copy");
    }
    scratch.run("bench migrate --size 8").fails(2, "64k");
}

#[test]
fn a_running_cluster_can_be_measured_and_is_left_clean() {
    let cluster = Cluster::start(2, "--transport tcp");
    for client in ["", "--attached"] {
        let line = format!("bench read --transport tcp --on n2 {client} --seconds 0.01 --json");
        assert_consistent(&cluster.run(&line).json(), Link::Tcp, 8.0);
    }
    assert_mentions(&cluster.run("bench write --on n2 --seconds 0.01").text(), "tcp");
    cluster.run("bench read --on n9").fails(1, "n9");
    let client = cluster.attach("n1");
    until("the memory returning", || usage(&client, "n2"), |now| now.memory_used == 0);
}

#[test]
fn calls_and_locks_are_measured_on_a_running_cluster_that_is_left_clean() {
    let cluster = Cluster::start(2, "--transport tcp");
    for work in ["rpc", "message --attached", "lock", "lock --attached"] {
        let line = format!("bench {work} --transport tcp --on n2 --seconds 0.01 --json");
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
        let line = format!("bench {work} --on far --seconds 0.01 --json");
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

/// A very short `bench compare` of what `only` selects.
fn compare(scratch: &Scratch, flags: &str, only: &[&str]) -> Value {
    let line = format!("bench compare --pairs 1 --seconds 0.005 --json {flags}");
    let mut command = scratch.command(&line);
    command.args(only.iter().flat_map(|only| ["--only", only]));
    // Other projects' programs stay out of it, even where they are installed.
    Process::spawn(command.env("PATH", "")).finish().json()
}

fn list<'a>(value: &'a Value, name: &str) -> &'a [Value] {
    value[name].as_array().unwrap_or_else(|| panic!("no {name} in {value}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn compare_measures_rows_beside_their_rivals_and_the_cpu_time_of_calls() {
    let only =
        ["tcp lock", "shm rpc", "same-node rpc", "same-node read, 8", "tenant's tcp read, 1"];
    let report = compare(&Scratch::new(), "", &only);
    let rows = list(&report, "comparisons");
    for row in rows {
        assert!(number(&row["speed_up"]["median"]) > 0.0, "{row}");
        let [p50, p99] = ["yonder_p50_us", "yonder_p99_us"].map(|name| number(&row[name]));
        assert!(0.0 < p50 && p50 <= p99, "{row}");
    }
    let rivals: Vec<_> = rows.iter().map(|row| &row["against"]).collect();
    assert_eq!(rivals[..3], ["two cache lines", "Yonder, embedded", "Yonder, fetch-add"]);
    assert_eq!(rivals[3..], ["Yonder, the owner"; 3]);
    for side in ["caller", "server"] {
        assert!(number(&report["cpu"][0][side]["median"]) > 0.0, "{report}");
    }
}

#[test]
fn compare_makes_every_experiment_and_saves_tables_and_charts() {
    let scratch = Scratch::new();
    let report = compare(&scratch, "--percent 0.02 --out out", &["cost:", "curve:", "lite:"]);
    let saved = |name: &str| String::from_utf8(scratch.read(&format!("out/{name}"))).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&saved("results.json")).unwrap(), report);
    let markdown = saved("results.md");

    let costs = list(&report, "costs");
    for cost in costs {
        assert_mentions(&markdown, cost["work"].as_str().unwrap());
        assert_eq!(cost["met"].is_null(), cost["target"].is_null(), "{cost}");
        if let Some(ratio) = cost["ratio"]["median"].as_f64() {
            let expected = number(&cost["figure"]["median"]) / number(&cost["against"][1]);
            assert!((ratio - expected).abs() <= 1e-6 * ratio.abs(), "{cost}");
        }
    }
    for counted in [
        "shm regions: pools",
        "shm regions: descriptors, both sides",
        "tcp regions: descriptors, both sides",
        "2 clients: connections to the peer",
        "2 nodes: pairs that talk",
    ] {
        let cost = costs.iter().find(|cost| cost["work"] == counted);
        assert!(cost.is_some_and(|cost| cost["met"] == true), "{counted}: {cost:?}");
    }

    let mut families = Vec::new();
    for curve in list(&report, "curves") {
        let (family, points) = (curve["family"].as_str().unwrap(), list(curve, "points"));
        let mut figures = points.iter().flat_map(|point| list(point, "y"));
        assert!(points.len() > 1 && figures.all(|y| number(&y["median"]) > 0.0), "{curve}");
        assert_mentions(&saved(&format!("{family}.svg")), curve["name"].as_str().unwrap());
        families.push(family);
    }
    families.dedup();
    let expected = "regions sizes-read sizes-write sizes-rpc threads footprint lifecycle pace";
    assert_eq!(families.join(" "), expected);
}

#[test]
fn compare_takes_one_point_alone_and_reports_what_it_cannot_measure() {
    let scratch = Scratch::new();
    let report = compare(&scratch, "", &["read over shm, 4 at once"]);
    let points = list(&report, "curves").iter().flat_map(|curve| list(curve, "points"));
    assert_eq!(points.map(|point| number(&point["x"])).collect::<Vec<_>>(), [4.0]);

    let end = scratch.run("bench compare --only creation --memory 1M");
    assert_eq!(end.code, Some(1), "{}", end.stderr);
    assert_mentions(&end.stderr, "cannot measure cost: creation over shm");
    scratch.run("bench compare --only nonsense").fails(2, "lite: footprint over tcp");
    scratch.run("bench compare --percent 0").fails(2, "above 0");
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
