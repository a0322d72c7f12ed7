//! Only holders of the cluster's key can join.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use yonder::ErrorKind::{AlreadyExists, WrongKey};
use yonder::Node;

use super::{assert_serves, guest, members};
use crate::harness::*;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn keys_are_private_distinct_and_never_replaced() {
    let cluster = Cluster::start(1, "");
    yonder::create_key(&cluster.path("first")).unwrap();
    cluster.run("key new second").ok();
    let files = ["cluster/key", "first", "second"];
    assert_eq!(files.map(|file| mode(&cluster.path(file))), [0o600; 3]);
    let keys = files.map(|file| cluster.read(file));
    assert!(keys[0] != keys[1] && keys[1] != keys[2] && keys[2] != keys[0]);

    refused(yonder::create_key(&cluster.path("first")), AlreadyExists, "first");
    cluster.run("key new second").fails(1, "second");
    cluster.run("key new no/such/folder").fails(1, "no/such");
    assert_eq!(files.map(|file| cluster.read(file)), keys);
}

#[test]
fn a_wrong_or_malformed_key_is_refused() {
    let cluster = Cluster::start(2, "");
    cluster.run("key new wrong").ok();
    let mut options = guest(&cluster);
    options.key_file = Some(cluster.path("wrong"));
    refused(Node::start(options), WrongKey, "key");

    let key = cluster.read("cluster/key");
    let malformed = [("empty", &[][..]), ("cut", &key[..key.len() / 3]), ("noise", &noise(1, 999))];
    for (file, bytes) in malformed {
        cluster.write(file, bytes);
        fs::set_permissions(cluster.path(file), PermissionsExt::from_mode(0o600)).unwrap();
    }
    for (file, cause) in [("wrong", "key"), ("empty", "empty"), ("cut", "cut"), ("noise", "noise")]
    {
        let line = format!("node --name n3 --join {} --key-file {file}", cluster.address("n2"));
        cluster.run(&line).fails(1, cause);
    }

    let client = cluster.attach("n1");
    assert_eq!(members(&client), "n1 up, n2 up");
    assert_serves(&client, "n2");
}

#[test]
fn a_node_that_joins_never_makes_a_key() {
    let cluster = Cluster::start(1, "");
    let elsewhere = Scratch::new();
    let mut options = yonder::NodeOptions::daemon("n2");
    (options.dir, options.join) = (elsewhere.dir(), vec![cluster.address("n1")]);
    options.join_timeout = Some(Duration::from_secs(1));
    let error = Node::start(options).unwrap_err();
    let key = elsewhere.dir().join("key");
    assert_mentions(&error.to_string(), key.to_str().unwrap());
    assert!(!fs::exists(key).unwrap());
}
