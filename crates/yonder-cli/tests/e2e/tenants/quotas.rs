//! Limits on what a tenant holds.

use std::thread;

use yonder::ErrorKind::{InvalidInput, OverQuota, PermissionDenied};
use yonder::{Limits, Node, NodeOptions, Priority, TenantOptions};

use super::*;

/// Asserts a refusal that names the tenant, the quota and its value.
#[track_caller]
fn over_quota<T>(result: yonder::Result<T>, quota: &str, value: usize) {
    let error = fails(result, OverQuota);
    for words in ["alice", quota, &value.to_string()] {
        assert_mentions(&error.to_string(), words);
    }
    assert!(!error.may_have_happened(), "{error}");
}

fn try_create(client: &Client, size: usize, on: &[&str]) -> yonder::Result<Region> {
    client.create_with(size as u64, &RegionOptions::new().on(on.iter().copied()))
}

#[test]
fn memory_counts_regions_and_buffers_on_each_node() {
    let site = Site::configured(Link::Tcp, 2, "tenants.alice.memory = \"1MiB\"");
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n1"));
    let region = try_create(&alice, MIB / 2, &["n1"]).unwrap();
    let buffer = alice.buffer(MIB / 2).unwrap();
    assert_eq!(site.account("alice", "n1").memory, MIB as u64);
    over_quota(alice.buffer(1), "memory", MIB);
    over_quota(try_create(&site.client("alice", "n2"), 1, &["n1"]), "memory", MIB);
    over_quota(try_create(&alice, 64 * KIB, &["n2", "n1"]), "memory", MIB);
    try_create(&bob, 2 * MIB, &["n1"]).unwrap();

    // The refused stripes have left nothing, and placement finds the node with quota to spare.
    let elsewhere = eventually("room on n2", || alice.create("elsewhere", MIB as u64));
    assert_all_on(&elsewhere, "n2");
    fails(alice.create("nowhere", 64), OverQuota);
    // Publishing takes no more memory.
    let published = alice.publish(buffer, &RegionOptions::new()).unwrap();
    assert_eq!(site.account("alice", "n1").memory, MIB as u64);
    drop((region, published));
    until("the memory returning", || site.account("alice", "n1").memory, |&used| used == 0);
    alice.buffer(MIB).unwrap();
}

#[test]
fn regions_services_and_clients_are_counted_and_given_back() {
    let settings =
        "tenants.alice.regions = 3\ntenants.alice.services = 2\ntenants.alice.clients = 4";
    let site = Site::configured(Link::Shm, 2, settings);
    let mut clients: Vec<_> = (0..4).map(|_| site.client("alice", "n1")).collect();
    let alice = clients[0].clone();
    let mut regions: Vec<_> = (0..3).map(|_| try_create(&alice, 64, &["n1"]).unwrap()).collect();
    let mut services = vec![alice.serve("one").unwrap(), clients[1].serve("two").unwrap()];
    let account = site.account("alice", "n1");
    assert_eq!((account.regions, account.services, account.clients), (3, 2, 4));

    over_quota(try_create(&alice, 0, &["n1"]), "regions", 3);
    over_quota(alice.serve("three"), "services", 2);
    over_quota(alice.callback(drop), "services", 2);
    over_quota(site.try_client("alice", "n1"), "clients", 4);
    let outside = try_create(&site.client("alice", "n2"), 64, &["n2"]).unwrap();
    over_quota(outside.move_to("n1"), "regions", 3);
    let bob = site.client("bob", "n1");
    let _unaffected = (bob.serve("three").unwrap(), try_create(&bob, 64, &["n1"]).unwrap());

    drop((regions.pop(), services.pop(), clients.pop()));
    outside.move_to("n1").unwrap();
    alice.serve("three").unwrap();
    eventually("the client's place", || site.try_client("alice", "n1"));
}

#[test]
fn racing_clients_cannot_overshoot() {
    let settings = "tenants.alice.regions = 10\ntenants.bob.memory = 40960";
    let site = Site::configured(Link::Tcp, 2, settings);
    for tenant in ["alice", "bob"] {
        let clients = ["n1", "n2", "n1", "n2"].map(|via| site.client(tenant, via));
        let outcomes: Vec<_> = thread::scope(|scope| {
            let grab =
                |client| (0..8).map(|_| try_create(client, 4096, &["n2"])).collect::<Vec<_>>();
            let threads = clients.each_ref().map(|client| scope.spawn(move || grab(client)));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        let refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        assert_eq!(refusals.map(yonder::Error::kind).collect::<Vec<_>>(), [OverQuota; 22]);
    }
}

#[test]
fn limits_change_while_running() {
    let site = Site::configured(Link::Tcp, 2, "tenants.alice.regions = 1");
    let alice = site.client("alice", "n1");
    let (region, bytes) = stocked(&alice, "data", 8192, &["n2"]);
    refused(alice.set_limits("alice", &Limits::default()), PermissionDenied, "operator");
    over_quota(try_create(&alice, 64, &["n2"]), "regions", 1);

    let mut limits = Limits::default();
    (limits.memory, limits.priority, limits.weight) = (Some(4096), Priority::High, 7);
    site.operator.set_limits("alice", &limits).unwrap();
    let bad: [fn(&mut Limits); 4] = [
        |limits| limits.weight = 0,
        |limits| limits.weight = 1001,
        |limits| limits.ops_per_second = Some(0),
        |limits| limits.bytes_per_second = Some(0),
    ];
    for spoil in bad {
        let mut limits = Limits::default();
        spoil(&mut limits);
        fails(site.operator.set_limits("alice", &limits), InvalidInput);
    }
    assert!(["n1", "n2"].iter().all(|node| site.account("alice", node).limits == limits));

    // What it holds already stays.
    over_quota(try_create(&alice, 64, &["n2"]), "memory", 4096);
    assert_whole(&region, &bytes);
    site.limit("alice", |_| {});
    try_create(&alice, MIB, &["n2"]).unwrap();
}

#[test]
fn a_node_takes_a_new_configuration_whole_or_not_at_all() {
    let scratch = Scratch::new();
    let mut options = NodeOptions::daemon("n1");
    options.dir = scratch.dir();
    let node = Node::start(options.clone()).unwrap();
    let attach = || Door::attached(&scratch.dir(), "n1").open().1;
    let operator = attach();

    let mut alice = TenantOptions::default();
    alice.users = vec![rustix::process::geteuid().as_raw().to_string()];
    alice.limits.memory = Some(4096);
    options.tenants.insert("alice".into(), alice);
    node.reconfigure(&options).unwrap();
    over_quota(attach().buffer(8192), "memory", 4096);
    operator.buffer(8192).unwrap();

    options.tenants.get_mut("alice").unwrap().limits.memory = None;
    options.default_limits.weight = 0;
    refused(node.reconfigure(&options), InvalidInput, "weight");
    over_quota(attach().buffer(8192), "memory", 4096);
}
