//! Grants, moves, `drain` and `yonder tenant`. The tenants have sockets in folders of their names.

use serde_json::{Value, json};

use crate::harness::*;

const CONFIG: &str = "
default_limits.services = 7
tenants.ann.socket_dir = 'ann'
tenants.bob = { socket_dir = 'bob', clients = 50, weight = 2 }
";

fn start() -> Cluster {
    let mut cluster = Cluster::empty();
    cluster.write("a.toml", CONFIG.as_bytes());
    let flags = "--config a.toml --transport tcp --memory 64M";
    cluster.launch("n1", flags);
    cluster.await_ready("n1");
    cluster.add("n2", flags);
    cluster.add("n3", flags);
    cluster
}

/// The words of the table's row that starts with `first`.
#[track_caller]
fn row<'a>(table: &'a str, first: &[&str]) -> Vec<&'a str> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row.starts_with(first)).unwrap_or_else(|| panic!("no {first:?} in:\n{table}"))
}

fn entries(cluster: &Cluster, flags: &str, tenant: &str) -> Vec<Value> {
    let listing = cluster.run(&format!("tenant ls --json {flags}")).json();
    let all = listing["tenants"].as_array().unwrap().iter();
    all.filter(|it| it["tenant"] == tenant).cloned().collect()
}

#[test]
fn each_level_of_access_allows_its_commands() {
    let cluster = start();
    let ann = |line: &str| cluster.run(&format!("region {line} --dir ann"));
    let bob = |line: &str| cluster.run(&format!("region {line} --dir bob"));
    cluster.write("old", b"old");
    cluster.write("new", b"new");
    ann("put ann/notes old --on n2").ok();
    bob("get ann/notes").fails(1, "read");
    bob("put ann/other new").fails(1, "ann/other");
    assert_eq!(bob("ls --json").json()["regions"], json!([]));

    ann("grant notes bob read").ok();
    assert_eq!(bob("get ann/notes").text(), "old");
    bob("put ann/notes new").fails(1, "write");
    assert!(row(&ann("ls").text(), &["notes"]).contains(&"bob:read"));
    assert!(row(&bob("ls").text(), &["ann/notes"]).contains(&"bob:read"));
    let listed = &bob("ls --json").json()["regions"][0];
    assert_eq!(
        json!([listed["tenant"], listed["name"], listed["access"], listed["grants"]]),
        json!(["ann", "notes", "read", {"bob": "read"}])
    );

    ann("grant notes bob write").ok();
    bob("put ann/notes new").ok();
    assert_eq!(ann("get notes").text(), "new");
    for line in ["rm ann/notes", "grant ann/notes eve read", "move ann/notes --to n3"] {
        bob(line).fails(1, "master");
    }

    ann("revoke notes bob").ok();
    bob("get ann/notes").fails(1, "read");
    ann("grant notes bob master").ok();
    bob("revoke ann/notes ann").fails(1, "owner");
    bob("rm ann/notes").ok();
    assert_eq!(ann("ls --json").json()["regions"], json!([]));
}

#[test]
fn a_region_moves_in_parts_or_whole() {
    let mut cluster = start();
    let bytes = noise(1, 256 * KIB);
    cluster.write("file", &bytes);
    cluster.run("region put r file --on n2").ok();
    let client = cluster.attach("n1");
    let after = |flags: &str| {
        assert_eq!(cluster.run(&format!("region move r {flags}")).text(), "");
        let placement = client.open("r").unwrap().placement();
        let holder =
            |at: u64| placement.iter().rfind(|it| it.offset <= at << 10).unwrap().node.clone();
        [0, 64, 128, 192].map(holder)
    };
    assert_eq!(after("--to n3 --offset 64k --length 64k"), ["n2", "n3", "n2", "n2"]);
    assert_eq!(after("--to n1 --offset 192k"), ["n2", "n3", "n2", "n1"]);
    assert_eq!(after("--to n1 --length 64k"), ["n1", "n3", "n2", "n1"]);
    assert_eq!(after("--to n3"), ["n3"; 4]);
    cluster.run("region move r --to n9").fails(1, "n9");
    cluster.run("region move r --to n1 --offset 1M").fails(1, "range");
    cluster.kill("n2");
    assert_same(cluster.run("region get r").ok(), &bytes);
}

#[test]
fn a_drained_node_is_shown_and_can_go() {
    let mut cluster = start();
    let bytes = noise(2, 64 * KIB);
    cluster.write("file", &bytes);
    cluster.run("region put r file --on n1,n2 --dir ann").ok();
    cluster.run("drain n2 --dir ann").fails(1, "operator");
    cluster.run("drain n9").fails(1, "n9");

    let drained = cluster.run("drain n2");
    assert_eq!((drained.text().as_str(), drained.stderr.as_str()), ("", ""));
    let status = cluster.run("status --json").json();
    assert_eq!([0, 1, 2].map(|i| status["nodes"][i]["draining"].clone()), [false, true, false]);
    let table = cluster.run("status --via n3").text();
    assert!(row(&table, &["n2"]).contains(&"drained"), "{table}");
    assert!(row(&table, &["n1"]).contains(&"directory"), "{table}");

    let directory = cluster.run("drain n1");
    directory.ok();
    assert_mentions(&directory.stderr, "serves the directory");
    cluster.kill("n2");
    assert_eq!(
        cluster.run("region ls --json --dir ann").json()["regions"][0]["nodes"],
        json!(["n3"])
    );
    assert_same(cluster.run("region get r --dir ann").ok(), &bytes);
}

#[test]
fn only_the_given_limits_change() {
    let cluster = start();
    let limits = |tenant| -> Vec<Value> {
        entries(&cluster, "", tenant).iter().map(|it| it["limits"].clone()).collect()
    };
    cluster.run("tenant set bob --memory 1M --bytes-per-second 2k --priority high").ok();
    cluster.run("tenant set bob --clients none --regions 3 --ops-per-second 100").ok();
    let expected = json!({
        "memory": MIB, "regions": 3, "services": 7, "clients": null,
        "ops_per_second": 100, "bytes_per_second": 2048, "priority": "high", "weight": 2,
    });
    assert_eq!(limits("bob"), vec![expected; 3]);
    cluster.run("region create big 2M --on n2 --dir bob").fails(1, "memory");
    cluster.run("tenant set bob --memory none --dir bob").fails(1, "operator");

    // No node has heard of this tenant, which the default limits bind all the same.
    cluster.run("tenant set eve --weight 9").ok();
    let eve = &limits("eve")[0];
    assert_eq!(json!([eve["weight"], eve["services"]]), json!([9, 7]));
}

#[test]
fn limits_that_differ_between_nodes_are_not_levelled_unasked() {
    let mut cluster = start();
    cluster.write("b.toml", CONFIG.replace("clients = 50", "clients = 60").as_bytes());
    cluster.add("n4", "--config b.toml --transport tcp");
    cluster.run("tenant set bob --regions 1").fails(1, "n4");
    assert!(entries(&cluster, "", "bob").iter().all(|it| it["limits"]["regions"].is_null()));
    cluster.run("tenant set bob --regions 1 --clients 55").ok();
}

#[test]
fn holdings_and_traffic_are_listed() {
    let cluster = start();
    cluster.write("file", &noise(3, 4 * KIB));
    cluster.run("region put r file --on n2 --dir ann").ok();
    cluster.run("region get r --length 1k --dir ann").ok();

    let [at_n1, at_n2, _] = &entries(&cluster, "--regions", "ann")[..] else { panic!("no ann") };
    let traffic = json!({"operations": 2, "bytes_read": 1024, "bytes_written": 4096});
    assert_eq!(at_n1["traffic"], traffic);
    assert_eq!(at_n1["by_region"], json!([{"region": "ann/r", "traffic": traffic}]));
    assert_eq!(json!([at_n2["node"], at_n2["memory"], at_n2["regions"]]), json!(["n2", 4096, 1]));

    let table = cluster.run("tenant ls").text();
    assert_eq!(row(&table, &["ann", "n2"])[2..8], ["4", "KiB", "1", "0", "of", "7"]);
    let table = cluster.run("tenant ls --regions").text();
    assert_eq!(row(&table, &["ann", "n1"])[2..], ["ann/r", "2", "1", "KiB", "4", "KiB"]);
    assert!(entries(&cluster, "--dir bob", "ann").is_empty());
    assert_eq!(entries(&cluster, "--dir bob", "bob").len(), 3);
}

#[test]
fn wrong_calls_exit_with_2() {
    let scratch = Scratch::new();
    for (line, cause) in [
        ("region grant r bob own", "master"),
        ("region move r", "--to"),
        ("drain", "node"),
        ("tenant set bob", "--memory"),
        ("tenant set bob --weight 0", "1 to 1000"),
        ("tenant set bob --regions lots", "none"),
        ("tenant set bob --ops-per-second 0", "none"),
        ("bench qos --transport shm", "shm"),
        ("bench defences --only domains", "noise_us"),
    ] {
        scratch.run(line).fails(2, cause);
    }
}
