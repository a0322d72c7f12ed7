//! Exit codes, help, and `status`.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_wrong_call_exits_with_2() {
    let scratch = Scratch::new();
    let calls = [
        ("", "usage"),
        ("fly", "fly"),
        ("node", "--name"),
        ("node --name n1 --transport pigeon", "pigeon"),
        ("node --name n1 --connections 5", "5"),
        ("node --name n1 --memory lots", "lots"),
        ("up --nodes 0", "--nodes"),
        ("key new", "file"),
        ("region create only-a-name", "size"),
        ("region create name 12q", "12q"),
        ("region create name 99999999999999999999", "99999999999999999999"),
        ("region get name --offset x", "--offset"),
        ("bench read --depth 0", "--depth"),
        ("bench fetch-add --size 16", "--size"),
        ("bench lock --size 16", "--size"),
        ("bench lock --depth 2", "--depth"),
        ("bench rpc --atomics nic", "--atomics"),
    ];
    for (line, cause) in calls {
        scratch.run(line).fails(2, cause);
    }
}

#[test]
fn help_and_version_are_results() {
    let scratch = Scratch::new();
    let help = scratch.run("--help").text();
    for command in ["up", "node", "key", "status", "region", "service", "bench"] {
        assert_mentions(&help, command);
        assert_mentions(&scratch.run(&format!("{command} --help")).text(), "usage");
    }
    assert_mentions(&scratch.run("--version").text(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn without_a_cluster_commands_say_where_they_looked() {
    let scratch = Scratch::new();
    for line in
        ["status", "region ls", "region get name", "region rm name", "service ls", "bench serve"]
    {
        scratch.run(line).fails(1, scratch.dir().to_str().unwrap());
    }
    // The option overrides the variable.
    scratch.run("status --dir elsewhere").fails(1, "elsewhere");
}

#[test]
fn status_lists_members_even_when_some_are_down() {
    let mut cluster = Cluster::start(3, "--memory 1.5M");
    cluster.run("region create name 1000 --on n2").ok();
    cluster.kill("n3");
    let status = until(
        "n3 being down",
        || cluster.run("status --json").json(),
        |status| status["nodes"][2]["state"] == "down" && status["nodes"][1]["usage"].is_object(),
    );
    assert_eq!(status["nodes"].as_array().unwrap().len(), 3);
    let n2 = &status["nodes"][1];
    assert_eq!(
        json!([n2["name"], n2["address"], n2["pid"], n2["state"]]),
        json!(["n2", cluster.address("n2"), cluster.process("n2").id(), "up"])
    );
    assert_eq!(n2["usage"]["memory_limit"], 3 * MIB / 2);
    assert_eq!(n2["usage"]["memory_used"], 1024);

    let table = cluster.run("status --via n2").text();
    assert!(table.lines().any(|row| row.starts_with("n3") && row.contains("down")), "{table}");
    cluster.run("status --via n3").fails(1, "n3");
}
