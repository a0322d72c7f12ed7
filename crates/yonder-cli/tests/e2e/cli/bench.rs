//! `yonder bench`: that its figures agree with each other, never that they are good.

use serde_json::Value;

use crate::harness::*;

cases!(every_benchmark_reports);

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
