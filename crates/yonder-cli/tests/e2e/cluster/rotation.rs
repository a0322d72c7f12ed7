//! Replacing the cluster's key while it runs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::process::Signal;
use yonder::ErrorKind::{InvalidInput, WrongKey};
use yonder::{Client, KeyStep, Node, NodeOptions};

use super::load::{Load, clients_everywhere, echo_in_a_guest};
use super::{assert_serves, guest};
use crate::harness::*;

const DAEMONS: [&str; 3] = ["n1", "n2", "n3"];

fn copy(scratch: &Scratch, from: &str, to: &str) {
    fs::copy(scratch.path(from), scratch.path(to)).unwrap();
}

/// The fingerprints that a node reports, as `yonder key show` prints them.
fn keys_of(client: &Client, name: &str) -> Option<String> {
    let node = client.status().unwrap().nodes.into_iter().find(|node| node.name == name)?;
    Some(node.about?.keys.join(",") + "\n")
}

fn guest_with(cluster: &Cluster, key_file: &str) -> yonder::Result<Node> {
    let mut options = guest(cluster);
    options.key_file = Some(cluster.path(key_file));
    Node::start(options)
}

/// Each daemon has a key file of its own, as on separate hosts. The guests have the folder's.
fn cluster_of_hosts() -> Cluster {
    let mut cluster = Cluster::empty();
    cluster.run("key new master").ok();
    DAEMONS.iter().for_each(|name| copy(&cluster, "master", name));
    cluster.launch("n1", "--transport tcp --key-file n1");
    cluster.await_ready("n1");
    for name in &DAEMONS[1..] {
        cluster.add(name, &format!("--transport tcp --key-file {name}"));
    }
    copy(&cluster, "master", "cluster/key");
    cluster
}

#[test]
fn the_key_rotates_under_load_and_the_old_one_is_then_refused() {
    let mut cluster = cluster_of_hosts();
    let _echo = echo_in_a_guest(&cluster);
    let clients = clients_everywhere(&cluster);
    let (veteran, observer) = (clients[0].clone(), clients[1].clone());
    let load = Load::start(clients);

    for step in ["add", "promote", "retire"] {
        let before = format!("before-{step}");
        copy(&cluster, "master", &before);
        let keys = cluster.run(&format!("key {step} master")).text();
        for name in DAEMONS {
            copy(&cluster, "master", name);
            cluster.process(name).signal(Signal::HUP);
            let is_read = |now: &Option<String>| now.as_ref() == Some(&keys);
            until("the new keys", || keys_of(&observer, name), is_read);
            // Half-way, new connections work between all, whichever side of the step they are on.
            for file in [&before, "master"].into_iter().filter(|_| name == "n2") {
                let newcomer = guest_with(&cluster, file).unwrap().client();
                ["n2", "n3"].iter().for_each(|holder| assert_serves(&newcomer, holder));
            }
        }
        copy(&cluster, "master", "cluster/key");
        load.await_round();
    }

    // The second of these accepts the cluster's key, and proves the retired one.
    for file in ["before-add", "before-promote"] {
        refused(guest_with(&cluster, file), WrongKey, "key");
    }
    // A guest that began with the old key has had no signal, and can dial and be dialled.
    cluster.add("n4", "--transport tcp --key-file master");
    let keys = keys_of(&cluster.attach("n4"), veteran.node_name());
    assert_eq!(keys, Some(cluster.run("key show master").text()));
    assert_serves(&veteran, "n4");
    load.finish_unharmed();
}

#[test]
fn reconfiguring_reads_the_keys_again_unless_they_are_damaged() {
    let scratch = Scratch::new();
    let mut options = NodeOptions::daemon("n1");
    options.dir = scratch.dir();
    let node = Node::start(options.clone()).unwrap();
    let (client, file) = (node.client(), scratch.dir().join("key"));
    let first = keys_of(&client, "n1");

    yonder::rotate_key(&file, KeyStep::Add).unwrap();
    assert_eq!(keys_of(&client, "n1"), first);
    node.reconfigure(&options).unwrap();
    let both = Some(scratch.run("key show cluster/key").text());
    assert!(keys_of(&client, "n1") == both && both != first);

    let whole = scratch.read("cluster/key");
    scratch.write("cluster/key", &whole[..whole.len() - 9]);
    refused(node.reconfigure(&options), InvalidInput, "line 2");
    assert_eq!(keys_of(&client, "n1"), both);
}

#[test]
fn a_step_out_of_turn_or_cut_short_changes_nothing() {
    const STEPS: [&str; 3] = ["add", "promote", "retire"];
    let scratch = Scratch::new();
    scratch.run("key new real").ok();
    fs::set_permissions(scratch.path("real"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real", scratch.path("link")).unwrap();
    let old = scratch.run("key show link").text();

    let shown = STEPS.map(|step| {
        let before = scratch.read("real");
        for other in STEPS.iter().filter(|&&other| other != step) {
            scratch.run(&format!("key {other} link")).fails(1, &format!("yonder key {step}"));
        }
        // The kernel kills it in the middle of a key.
        let mut crash = scratch.program(Path::new("prlimit"));
        crash.args(["--fsize=40", "--core=0"]).arg(binary()).args(["key", step, "link"]);
        assert_ne!(Process::spawn(&mut crash).finish().code, Some(0));
        assert_eq!(scratch.read("real"), before);
        scratch.run(&format!("key {step} link")).text()
    });

    let (old, new) = (old.trim(), shown[2].trim());
    assert_ne!(old, new);
    assert_eq!(shown[..2], [format!("{old},{new}\n"), format!("{new},{old}\n")]);
    assert!(scratch.path("link").is_symlink());
    assert_eq!(fs::metadata(scratch.path("real")).unwrap().permissions().mode() & 0o777, 0o640);
}
