//! How two nodes choose their link.

use yonder::ErrorKind::Unsupported;
use yonder::{LinkKind, Node, RegionOptions, Transport};

use super::{assert_serves, guest};
use crate::harness::*;

/// The link from `via` to `holder`, once it has carried bytes, and whether it is encrypted.
#[track_caller]
fn link(cluster: &Cluster, via: &str, holder: &str) -> (LinkKind, bool) {
    let client = cluster.attach(via);
    assert_serves(&client, holder);
    let region = client.create_with(8, &RegionOptions::new().on([holder])).unwrap();
    let extent = &region.placement()[0];
    (extent.link.unwrap(), extent.encrypted)
}

#[test]
fn each_peer_gets_its_own_link() {
    let mut cluster = Cluster::start(2, "");
    cluster.add("plain", "--transport tcp");
    cluster.add("private", "--transport tcp --encryption always");
    cluster.add("open", "--transport tcp --encryption never");
    let pairs = [
        ("n1", "n2", (LinkKind::Shm, false)),
        ("n1", "plain", (LinkKind::Tcp, false)),
        ("n1", "private", (LinkKind::Tcp, true)),
        ("open", "private", (LinkKind::Tcp, true)),
    ];
    for (one, other, expected) in pairs {
        assert_eq!(link(&cluster, one, other), expected, "from {one} to {other}");
        assert_eq!(link(&cluster, other, one), expected, "from {other} to {one}");
    }
}

#[test]
fn two_named_transports_must_agree() {
    let mut cluster = Cluster::start(1, "");
    cluster.add("near", "--transport shm");
    cluster.add("far", "--transport tcp");
    let client = cluster.attach("near");
    let created = client.create_with(8, &RegionOptions::new().on(["far"]));
    let error = fails(created.and_then(|region| region.write(0, b"unheard")), Unsupported);
    for word in ["shm", "tcp"] {
        assert_mentions(&error.to_string(), word);
    }
    assert_serves(&client, "n1");
    assert_serves(&cluster.attach("far"), "n1");
}

#[test]
fn a_missing_device_is_named() {
    let cluster = Cluster::start(1, "");
    let mut options = guest(&cluster);
    (options.transport, options.verbs.device) = (Transport::Verbs, Some("absent0".into()));
    refused(Node::start(options), Unsupported, "absent0");

    let scratch = Scratch::new();
    scratch.run("node --name n1 --transport verbs --device absent0").fails(1, "absent0");
    scratch.run("up --transport verbs --device absent0 -- echo ran").fails(1, "absent0");
    if verbs_device().is_none() {
        scratch.run("node --name n1 --transport verbs").fails(1, "verbs");
    }
}
