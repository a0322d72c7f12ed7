//! One more than may be had, of things that come one at a time. Where the node does the counting,
//! the client is embedded, which gets there soonest.

use std::mem;

use yonder::ErrorKind::{Busy, InvalidInput, OverQuota};
use yonder::{Access, AttachOptions, BufferBatch, Client, Node, NodeOptions};
use yonder::{RegionOptions, ServiceOptions};

use super::*;

fn embedded() -> Setup {
    Setup::new(Link::Tcp, Kind::Embedded)
}

#[test]
fn a_clients_watches_are_bounded() {
    run(embedded(), |parent| {
        let client = enter(parent);
        fill(1 << 16, Busy, || client.watch(client.id()));
    });
}

#[test]
fn a_tenants_services_are_bounded() {
    run(embedded(), |parent| {
        enter(parent);
        let node = Node::start(NodeOptions::guest()).unwrap();
        let mut clients = [node.client(), node.client()];
        fill(1 << 16, OverQuota, || {
            clients.swap(0, 1);
            clients[0].serve_with(&ServiceOptions::new())
        });
    });
}

#[test]
fn a_groups_members_are_bounded() {
    run(embedded(), |parent| {
        let client = enter(parent);
        let members = fill(4096, OverQuota, || client.serve_with(&ServiceOptions::group("crowd")));
        assert_eq!(client.services().unwrap()[0].members.len(), members.len());
        // The end of the process takes them all at once.
        mem::forget(members);
    });
}

#[test]
fn a_regions_grants_are_bounded() {
    run(embedded(), |parent| {
        let client = enter(parent);
        let options = RegionOptions::named("shared").on([client.node_name()]);
        let region = client.create_with(64, &options).unwrap();
        let grant = |index: usize| region.grant(&format!("tenant-{index}"), Access::Read);
        (0..1024).for_each(|index| grant(index).unwrap());
        over(|| grant(1024), InvalidInput, "1024");
        region.grant("tenant-0", Access::Write).unwrap();
    });
}

#[test]
fn work_for_a_silent_peer_is_bounded() {
    const LOT: usize = 1 << 15;
    let rig = start(embedded());
    let mut actor = spawn(&rig, |parent| {
        let region = enter(parent).create_with(64, &RegionOptions::new().on(["n2"])).unwrap();
        let mut batch = BufferBatch::new();
        (0..LOT).for_each(|_| _ = batch.write(&region, 0, 0..8));
        parent.say("ready");
        parent.expect("paused");
        let queued: Vec<_> = (0..(1 << 20) / LOT).map(|_| batch.start(vec![0; 8])).collect();
        over(|| region.write(0, &[1]), Busy, "1048576");
        mem::forget((queued, region.clone()));
    });
    actor.expect("ready");
    // With the directory paused too, nobody is expelled however long this takes.
    ["n1", "n2"].into_iter().for_each(|name| rig.cluster.pause(name));
    actor.say("paused");
    actor.finish();
}

/// A daemon that may open few files refuses a tenant before it runs out of them.
#[test]
fn clients_and_pipes_keep_to_a_share_of_the_descriptors() {
    const SHARE: usize = 64;
    let rig = start(Setup::new(Link::Tcp, Kind::Attached));
    cap(rig.cluster.process("n3"), Resource::Nofile, 4 * SHARE as u64);
    let mut options = AttachOptions::default();
    (options.dir, options.via) = (Some(rig.cluster.dir()), Some("n3".into()));
    let clients = fill(SHARE, OverQuota, || Client::attach(&options));
    let connect = || {
        let service = rig.client.serve_with(&ServiceOptions::new())?;
        Ok((clients[0].connect_to(service.address())?, service))
    };
    let _pipes = fill(SHARE, OverQuota, connect);
    rig.probe("n3");
}
