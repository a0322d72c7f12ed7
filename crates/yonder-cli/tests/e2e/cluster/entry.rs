//! How programs get a client or start a node.

use std::os::unix::net::UnixListener;
use std::{fs, iter};

use yonder::ErrorKind::{AlreadyExists, InvalidInput, NotFound, Unreachable};
use yonder::{
    Atomics, AttachOptions, Client, Encryption, LinkKind, Node, NodeOptions, NodeState,
    RegionOptions, Transport,
};

use super::{assert_serves, guest, members};
use crate::harness::*;

#[test]
fn the_environment_names_the_cluster() {
    let cluster = Cluster::start(2, "");
    let mut actor = Actor::spawn(&cluster, &Door::attached(&cluster.dir(), "n1"), |parent| {
        parent.say(yonder::default_dir().display());
        let (attached, embedded) = (yonder::attach().unwrap(), yonder::embed().unwrap());
        assert_eq!(attached.node_name(), "n1");
        attached.create("greeting", 5).unwrap().write(0, b"hello").unwrap();
        assert_same(&contents(&embedded.open("greeting").unwrap()), b"hello");
    });
    actor.expect(cluster.dir().to_str().unwrap());
    actor.finish();
}

#[test]
fn attaching_finds_the_first_live_daemon() {
    let mut cluster = Cluster::empty();
    let mut options = AttachOptions::default();
    options.dir = Some(cluster.dir());
    refused(Client::attach(&options), Unreachable, cluster.dir().to_str().unwrap());

    cluster.launch("n1", "");
    cluster.await_ready("n1");
    // A socket that nobody listens on is what a killed daemon leaves.
    drop(UnixListener::bind(cluster.dir().join("a.sock")).unwrap());
    cluster.add("m", "");
    assert_eq!(Client::attach(&options).unwrap().node_name(), "m");
    cluster.kill("m");
    assert_eq!(Client::attach(&options).unwrap().node_name(), "n1");

    for via in ["m", "nowhere"] {
        options.via = Some(via.into());
        let error = Client::attach(&options).unwrap_err();
        assert!([Unreachable, NotFound].contains(&error.kind()), "{error}");
        assert_mentions(&error.to_string(), via);
    }
}

#[test]
fn a_program_can_be_the_daemon() {
    let scratch = Scratch::new();
    let mut options = NodeOptions::daemon("solo");
    options.dir = scratch.dir();
    let node = Node::start(options.clone()).unwrap();
    assert_eq!(node.name(), "solo");
    refused(Node::start(options.clone()), AlreadyExists, "solo");

    let status = scratch.run("status --json").json();
    assert_eq!(status["nodes"][0]["address"], node.address());
    // A client keeps its node running.
    let client = node.client();
    drop(node);
    assert_serves(&client, "solo");
    drop(client);
    assert!(!fs::exists(scratch.dir().join("solo.sock")).unwrap());
    assert_eq!(members(&Node::start(options).unwrap().client()), "solo up");
}

#[test]
fn bad_node_options_are_refused() {
    let cluster = Cluster::start(1, "");
    for name in ["", "two words", "../escape", "é", &"n".repeat(64)] {
        let mut options = guest(&cluster);
        options.name = name.into();
        refused(Node::start(options), InvalidInput, "name");
    }
    for connections in [0, 5] {
        let mut options = guest(&cluster);
        options.connections = connections;
        refused(Node::start(options), InvalidInput, "connections");
    }
    let taken = cluster.address("n1");
    cluster.run(&format!("node --name n2 --listen {taken} --join {taken}")).fails(1, &taken);
    assert_eq!(members(&cluster.attach("n1")), "n1 up");
}

#[test]
fn options_are_written_as_lower_case_words() {
    macro_rules! assert_words {
        ($type:ident: $($variant:ident),+) => {
            $(
                let word = stringify!($variant).to_lowercase();
                assert_eq!($type::$variant.to_string(), word);
                assert_eq!(word.parse::<$type>().unwrap(), $type::$variant);
            )+
            refused("pigeon".parse::<$type>(), InvalidInput, "pigeon");
        };
    }
    assert_words!(Transport: Auto, Shm, Tcp, Verbs);
    assert_words!(LinkKind: Shm, Tcp, Verbs);
    assert_words!(Encryption: Auto, Always, Never);
    assert_words!(Atomics: Cpu, Nic);
    assert_words!(NodeState: Up, Down);
}

#[test]
fn one_daemon_serves_two_hundred_clients() {
    const CLIENTS: u64 = 200;
    let cluster = Cluster::start(2, "--transport tcp");
    let first = cluster.attach("n1");
    let counter = first.create_with(8, &RegionOptions::named("counter").on(["n2"])).unwrap();
    assert_eq!(counter.fetch_add(0, 0).unwrap(), 0);
    let before = usage(&first, "n1");

    let open = || cluster.attach("n1").open("counter").unwrap();
    let handles: Vec<_> = iter::repeat_with(open).take(CLIENTS as usize).collect();
    let adds: Vec<_> = handles.iter().map(|handle| handle.fetch_add_async(0, 1)).collect();
    let mut tickets: Vec<_> = adds.into_iter().map(|add| add.wait().unwrap()).collect();
    tickets.sort_unstable();
    assert_eq!(tickets, Vec::from_iter(0..CLIENTS));
    let busy = usage(&first, "n1");
    assert_eq!((busy.clients, busy.connections), (before.clients + CLIENTS, before.connections));

    drop(handles);
    until("the clients leaving", || usage(&first, "n1"), |now| now.clients == before.clients);
    assert_eq!(counter.fetch_add(0, 0).unwrap(), CLIENTS);
}
