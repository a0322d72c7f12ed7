//! What a node makes of its data folder.

use std::fs;
use std::path::PathBuf;

use super::*;

/// A node's files whose names end so.
pub fn of(cluster: &Cluster, node: &str, end: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(cluster.path("data").join(node)).unwrap();
    entries.map(|it| it.unwrap().path()).filter(|it| it.to_str().unwrap().ends_with(end)).collect()
}

#[test]
fn a_node_refuses_files_that_it_cannot_trust_and_leaves_them() {
    let mut cluster = Cluster::start(1, "--data data");
    cluster.write("book", &book());
    cluster.run("region put book book --durable").ok();
    cluster.run("node --name n1 --data data --dir other").fails(1, "another node has it open");
    cluster.kill("n1");

    let [label, bytes] = [".region", ".bytes"].map(|end| of(&cluster, "n1", end).remove(0));
    let text = fs::read_to_string(&label).unwrap();
    let cases = [
        (&label, Some(text.replace("book", "look")), "is damaged"),
        (&label, Some(text.replace("region-1", "region-2")), "version 2"),
        (&label, Some(String::new()), "is damaged"),
        (&label, None, "no such file"),
        (&bytes, Some("short".into()), "it has 5 of"),
        (&bytes, None, "no such file"),
    ];
    for (path, damaged, cause) in cases {
        let whole = fs::read(path).unwrap();
        damaged.map_or_else(|| fs::remove_file(path), |it| fs::write(path, it)).unwrap();
        let outcome = cluster.run("node --name n1 --data data");
        outcome.fails(1, cause);
        outcome.fails(1, path.to_str().unwrap());
        fs::write(path, whole).unwrap();
    }
    cluster.run("node --name n1 --data data --memory 64k").fails(1, "raise --memory");
    fs::rename(cluster.path("data/n1"), cluster.path("data/n2")).unwrap();
    cluster.run("node --name n2 --data data").fails(1, "belongs to node n1");
    fs::rename(cluster.path("data/n2"), cluster.path("data/n1")).unwrap();

    // What a crash leaves of a creation, and of a change of rights.
    let unborn = label.with_file_name("ab".repeat(16));
    for path in [unborn.with_extension("draft"), unborn.with_extension("bytes")] {
        fs::write(path, "torn").unwrap();
    }
    fs::write(label.with_extension("draft"), "torn").unwrap();
    cluster.restart("n1");
    assert_same(cluster.run("region get book").ok(), &book());
    assert_eq!(of(&cluster, "n1", ".bytes"), [bytes]);
}

#[test]
#[ignore = "needs root"]
fn root_sees_a_full_disk_refuse_only_what_needs_more() {
    let mut cluster = Cluster::empty();
    let _disk = SmallDisk::mount(&cluster.path("data"), "2m");
    cluster.launch("n1", "--data data");
    cluster.await_ready("n1");
    let client = cluster.attach("n1");
    let region = client.create_with(1 << 20, &durable("kept", &["n1"])).unwrap();
    refused(client.create_with(1 << 20, &durable("more", &["n1"])), ErrorKind::Io, "no space");
    assert_eq!(names(&client), ["kept"]);
    fs::write(cluster.path("data/filler"), vec![1; 2 * MIB]).unwrap_err();

    assert_mentions(
        &fails(region.grant("bob", Access::Read), ErrorKind::Io).to_string(),
        "no space",
    );
    region.write(0, &noise(1, MIB)).and_then(|()| region.persist(0, 1 << 20)).unwrap();
    cluster.kill("n1");
    cluster.restart("n1");
    assert_same(cluster.run("region get kept").ok(), &noise(1, MIB));
}
