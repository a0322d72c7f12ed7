//! Services as nodes come and go, and what needs testing on one link only.

use std::sync::Arc;
use std::time::Duration;

use yonder::ErrorKind::{AlreadyExists, OutOfMemory, TimedOut, Unreachable};
use yonder::{LinkKind, Message};

use crate::harness::*;

fn echo_at(cluster: &Cluster, via: &str, name: &str) -> Echo {
    Echo::serve(name, |script| Actor::spawn(cluster, &Door::attached(&cluster.dir(), via), script))
}

#[test]
fn calls_within_a_node_bypass_its_daemon() {
    let cluster = Cluster::start(1, "--transport tcp");
    let server = echo_at(&cluster, "n1", "echo");
    let target = cluster.attach("n1").connect("echo").unwrap();
    assert_eq!((target.link(), target.is_encrypted()), (Some(LinkKind::Shm), false));
    let bytes = noise(1, MIB);
    assert_same(&target.call(&bytes).unwrap(), &bytes);

    cluster.pause("n1");
    assert_eq!(who(&target), server.client);
    cluster.resume("n1");
}

#[test]
fn a_client_can_call_its_own_service() {
    let cluster = Cluster::start(1, "");
    for client in
        [cluster.attach("n1"), yonder::Node::start(super::guest(&cluster)).unwrap().client()]
    {
        let service = client.serve("mirror").unwrap();
        let target = client.connect("mirror").unwrap();
        for bytes in [noise(1, 8), noise(2, MIB)] {
            let call = target.call_async(&bytes);
            let request = service.receive().unwrap();
            assert_eq!(request.sender(), client.id());
            request.reply(echo(&request)).unwrap();
            assert_same(&call.wait().unwrap(), &bytes);
        }
    }
}

#[test]
fn names_outlive_the_directory_and_calls_do_not_need_it() {
    let mut cluster = Cluster::start(3, "--transport tcp");
    let server = echo_at(&cluster, "n2", "echo");
    let client = cluster.attach("n3");
    let target = client.connect("echo").unwrap();

    cluster.kill("n1");
    let bytes = noise(1, MIB);
    assert_same(&target.call(&bytes).unwrap(), &bytes);
    cluster.restart("n1");
    let newcomer = cluster.attach("n1");
    refused(newcomer.serve("echo"), AlreadyExists, "echo");
    assert_eq!(who(&newcomer.connect("echo").unwrap()), server.client);
    assert_eq!(who(&target), server.client);
}

#[test]
fn a_daemons_death_fails_only_its_own_services() {
    for link in [Link::Shm, Link::Tcp] {
        let mut rig = Setup::new(link, Kind::Attached).start();
        let mut doomed = rig.spawn_at("n2", |parent| {
            let service = parent.connect().serve("moving").unwrap();
            parent.say("serving");
            let _held = service.receive().unwrap();
            parent.say("holding");
            fails(service.with_timeout(PATIENCE).receive(), Unreachable);
        });
        doomed.expect("serving");
        let bystander = echo_at(&rig.cluster, "n3", "bystander");
        let [target, other] = ["moving", "bystander"].map(|name| rig.client.connect(name).unwrap());
        let call = target.call_async(&noise(1, MIB));
        doomed.expect("holding");

        rig.cluster.kill("n2");
        assert!(fails(call.wait(), Unreachable).may_have_happened());
        doomed.finish();
        assert_eq!(who(&other), bystander.client);
        rig.cluster.restart("n2");
        let successor = echo_at(&rig.cluster, "n2", "moving");
        assert_eq!(who(&target), successor.client);
        await_zero("every loan returning", &rig.client, |now| now.loans);
    }
}

#[test]
fn a_paused_daemon_delays_only_its_own_services() {
    let cluster = Cluster::start(3, "--transport tcp");
    let [slow, quick] =
        [("n2", "slow"), ("n3", "quick")].map(|(via, name)| echo_at(&cluster, via, name));
    let client = cluster.attach("n1");
    let [target, other] = ["slow", "quick"].map(|name| client.connect(name).unwrap());

    cluster.pause("n2");
    let bytes = noise(1, 50 * KIB);
    let calls: Vec<_> = (0..100).map(|_| target.call_async(&bytes)).collect();
    fails(target.with_timeout(Duration::from_millis(100)).call(b"late"), TimedOut);
    assert_eq!(who(&other), quick.client);
    cluster.resume("n2");
    calls.into_iter().for_each(|call| assert_same(&call.wait().unwrap(), &bytes));
    assert_eq!(who(&target), slow.client);
}

#[test]
fn a_message_larger_than_its_nodes_memory_is_refused() {
    let cluster = Cluster::start(2, "--transport tcp --memory 4M");
    let server = echo_at(&cluster, "n2", "echo");
    let client = cluster.attach("n1");
    let target = client.connect("echo").unwrap();
    refused(target.call(&vec![0; 5 * MIB]), OutOfMemory, "--memory");
    assert_eq!(who(&target), server.client);
    // Spare staging memory must make way for what fits.
    for len in [MIB, 2 * MIB, 3 * MIB] {
        assert_eq!(target.call(&vec![0; len]).unwrap().len(), len);
    }
}

/// Every block starts with its own index, so a piece that is lost or misplaced shows.
#[test]
fn a_call_carries_a_gibibyte() {
    const LEN: usize = 1 << 30;
    const BLOCK: usize = 512;
    let rig = Setup::new(Link::Tcp, Kind::Embedded).memory(2 * LEN).start();
    let mut server = rig.spawn_apart("n2", |parent| {
        let service = parent.connect().serve("sink").unwrap();
        parent.say("serving");
        let request = service.receive().unwrap();
        let marks = request.bytes().chunks(BLOCK).map(|block| word(block, 0));
        assert!(marks.eq(0..(LEN / BLOCK) as u64), "the payload was damaged");
        request.reply(b"intact").unwrap();
        parent.expect("leave");
    });
    let mut buffer = rig.client.buffer(LEN).unwrap();
    for (block, index) in buffer.chunks_mut(BLOCK).zip(0_u64..) {
        block[..8].copy_from_slice(&index.to_ne_bytes());
    }
    server.expect("serving");
    let target = rig.client.connect("sink").unwrap();
    assert_same(&target.call(Message::new().buffer(&Arc::new(buffer))).unwrap(), b"intact");
    assert_eq!(target.link(), Some(LinkKind::Tcp));
    server.say("leave");
    server.finish();
}
