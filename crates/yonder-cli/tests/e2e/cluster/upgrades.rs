//! Moving a cluster to a release with another protocol, one node at a time.
//!
//! The new release is a second build of `yonder`, with the feature `test-protocol-2`. The old one is
//! the program under test, and the clients in this process are old too.

use std::env;

use serde_json::json;
use yonder::ErrorKind::Incompatible;
use yonder::{AttachOptions, Client, Node};

use super::load::{Load, clients_everywhere, echo_in_a_guest};
use super::{assert_serves, guest, members};
use crate::harness::*;

/// The commands that run a release which speaks versions 1 and 2, and one which speaks only 2.
fn later_releases() -> Option<[Vec<String>; 2]> {
    let Ok(program) = env::var("YONDER_TEST_NEXT_BINARY") else {
        skip("the tests of upgrades need YONDER_TEST_NEXT_BINARY; scripts/test builds it");
        return None;
    };
    let run = |setting: &str| ["env", setting, &program].map(String::from).into();
    Some([run("YONDER_LOG=info"), run("YONDER_ONLY_PROTOCOL_2=1")])
}

/// The versions that each daemon speaks, as `yonder status` has them.
fn protocols(cluster: &Cluster) -> serde_json::Value {
    let status = cluster.run("status --json --via n1").json();
    let daemons = status["nodes"].as_array().unwrap().iter().filter(|node| node["guest"] == false);
    daemons.map(|node| node["protocols"].clone()).collect()
}

#[test]
fn a_loaded_cluster_moves_to_a_new_protocol_node_by_node() {
    let Some([next, only_2]) = later_releases() else { return };
    let mut cluster = Cluster::start(3, "--transport tcp");
    let _echo = echo_in_a_guest(&cluster);
    let book = book();
    cluster.write("book", &book);
    cluster.run("region put book book --on n1,n2,n3").ok();
    let load = Load::start(clients_everywhere(&cluster));
    let mut expected = json!([[1], [1], [1]]);

    // The directory's node is in the middle, so that each release serves it to the other.
    for (index, name) in [(1, "n2"), (0, "n1"), (2, "n3")] {
        assert_eq!(protocols(&cluster), expected);
        cluster.run(&format!("drain {name}")).ok();
        cluster.stop(name).ok();
        cluster.set_program(name, &next);
        cluster.restart(name);
        expected[index] = json!([1, 2]);
        until("the new release showing", || protocols(&cluster), |now| *now == expected);
        load.await_round();
        assert_same(cluster.run(&format!("region get book --via {name}")).ok(), &book);
    }
    assert_mentions(&cluster.run("status").text(), "(protocol 2)");

    let errors = load.finish();
    assert!(errors[0].of_handles.is_empty(), "the guest noticed: {:?}", errors[0]);
    assert!(errors[1..].iter().all(|errors| !errors.of_handles.is_empty()), "{errors:?}");

    // Now a release that has dropped version 1 can join, and take bytes.
    cluster.set_program("n4", &only_2);
    cluster.add("n4", "--transport tcp");
    let client = cluster.attach("n2");
    ["n1", "n3", "n4"].iter().for_each(|name| assert_serves(&client, name));
    // Only version 2 tells a node which process asks.
    let log = cluster.stop("n3").stderr;
    let heard = |pid: u32| log.contains(&format!("process {pid} asks about regions in version 2"));
    assert!(heard(cluster.process("n2").id()) && !heard(std::process::id()), "{log}");
}

#[test]
fn with_no_common_version_the_refusal_names_both() {
    let Some([_, only_2]) = later_releases() else { return };
    const BY_THE_OLD: &str = "speaks version 2 of the protocol, and this one version 1";
    let mut old = Cluster::start(1, "");
    old.set_program("n2", &only_2);
    old.launch("n2", &format!("--join {}", old.address("n1")));
    old.process("n2").finish().fails(1, "speaks version 1 of the protocol, and this one version 2");
    assert_eq!(members(&old.attach("n1")), "n1 up");

    let mut new = Cluster::empty();
    new.set_program("n1", &only_2);
    new.launch("n1", "");
    new.await_ready("n1");
    new.run(&format!("node --name n2 --join {}", new.address("n1"))).fails(1, BY_THE_OLD);
    let mut options = guest(&new);
    options.join = vec![new.address("n1")];
    refused(Node::start(options), Incompatible, BY_THE_OLD);
    let mut options = AttachOptions::default();
    (options.dir, options.wait) = (Some(new.dir()), PATIENCE);
    refused(Client::attach(&options), Incompatible, BY_THE_OLD);
}
