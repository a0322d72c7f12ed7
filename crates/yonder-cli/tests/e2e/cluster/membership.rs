//! Joining and leaving.

use std::fs;
use std::time::Duration;

use yonder::ErrorKind::{AlreadyExists, OutOfMemory, TimedOut, Unreachable};
use yonder::{Node, NodeState, RegionOptions, Transport};

use super::{assert_serves, guest, members};
use crate::harness::*;

#[test]
fn a_node_joins_late_through_any_member() {
    let mut cluster = Cluster::start(2, "");
    let early = cluster.attach("n2");
    early.create("old", 3).unwrap().write(0, b"old").unwrap();

    // Nothing listens at the first address, and the second is not the directory's.
    let join = format!("--join {}:1,{} --transport tcp", cluster.host(), cluster.address("n2"));
    cluster.launch("late", &join);
    cluster.await_ready("late");
    let late = cluster.attach("late");
    assert_same(&contents(&late.open("old").unwrap()), b"old");
    cluster.await_state(&early, "late", NodeState::Up);
    assert_serves(&early, "late");

    let status = late.status().unwrap();
    assert_eq!((&*status.via, status.directory_up), ("late", true));
    assert_eq!(status.directory, cluster.address("n1"));
    assert_eq!(members(&late), "late up, n1 up, n2 up");
    assert_eq!(status.nodes[0].transport, Transport::Tcp);
    for node in status.nodes {
        assert_eq!(node.address, cluster.address(&node.name));
        assert_eq!((node.pid, node.guest), (cluster.process(&node.name).id(), false));
    }
}

#[test]
fn a_node_waits_for_its_directory() {
    let mut cluster = Cluster::empty();
    cluster.run("key new secret").ok();
    let address = format!("{}:7411", cluster.host());
    cluster.launch("n2", &format!("--key-file secret --join {address}"));

    // One with a deadline gives up, which also gives n2 time to fail its first attempts.
    let mut hasty = guest(&cluster);
    (hasty.join, hasty.key_file) = (vec![address.clone()], Some(cluster.path("secret")));
    hasty.join_timeout = Some(Duration::from_millis(500));
    let error = Node::start(hasty).unwrap_err();
    assert!([Unreachable, TimedOut].contains(&error.kind()), "{error}");
    assert_mentions(&error.to_string(), &address);
    assert!(!fs::exists(cluster.dir().join("n2.sock")).unwrap());

    cluster.launch_at("n1", &address, "--key-file secret");
    cluster.await_ready("n1");
    cluster.await_ready("n2");
    assert_serves(&cluster.attach("n2"), "n1");
}

#[test]
fn a_daemon_that_leaves_is_down_and_a_guest_is_gone() {
    let mut cluster = Cluster::start(3, "");
    let client = cluster.attach("n1");
    let node = Node::start(guest(&cluster)).unwrap();
    let status = client.status().unwrap();
    let listed = status.nodes.iter().find(|member| member.name == node.name()).unwrap();
    assert!(listed.guest && listed.state == NodeState::Up, "{listed:?}");

    drop(node);
    cluster.stop("n2").ok();
    until("both leaving", || members(&client), |now| now == "n1 up, n2 down, n3 up");
    assert!(!fs::exists(cluster.dir().join("n2.sock")).unwrap());
    refused(client.create_with(8, &RegionOptions::new().on(["n2"])), Unreachable, "n2");
    assert_serves(&client, "n3");
}

#[test]
fn a_node_without_memory_holds_nothing() {
    let mut cluster = Cluster::start(1, "--memory 0 --transport tcp");
    let client = cluster.attach("n1");
    refused(client.create("anywhere", 1), OutOfMemory, "memory");
    cluster.add("n2", "");
    assert_eq!(client.create("anywhere", 1).unwrap().placement()[0].node, "n2");
    assert_serves(&client, "n2");
}

#[test]
fn a_name_is_one_nodes_alone() {
    let cluster = Cluster::start(2, "");
    let join = format!("--join {}", cluster.address("n1"));
    // In one folder the lock file refuses, and from another the directory does.
    cluster.run(&format!("node --name n2 {join}")).fails(1, "n2");
    cluster
        .run(&format!("node --name n2 {join} --dir other --key-file cluster/key"))
        .fails(1, "n2");
    let mut twin = guest(&cluster);
    twin.name = "n1".into();
    refused(Node::start(twin), AlreadyExists, "n1");

    let client = cluster.attach("n2");
    assert_eq!(members(&client), "n1 up, n2 up");
    assert_serves(&cluster.attach("n1"), "n2");
}
