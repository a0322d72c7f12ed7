//! Emptying a node.

use yonder::Access::Read;
use yonder::ErrorKind::{NotFound, OutOfMemory, PermissionDenied};

use super::*;

links!([shm, tcp, encrypted]: a_drained_node_can_die);
links!([tcp]: new_regions_avoid_a_drained_node_until_it_restarts, a_drain_with_no_room_loses_nothing, a_region_that_cannot_move_keeps_no_other);

fn a_drained_node_can_die(link: Link) {
    let mut site = Site::start(link);
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n1"));
    let unnamed = bob.create_with(999, &RegionOptions::new().on(["n3"])).unwrap();
    unnamed.write(0, &noise(1, 999)).unwrap();
    let mut regions = vec![
        stocked(&alice, "whole", MIB, &["n3"]),
        stocked(&alice, "striped", MIB + 5, &["n3", "n2"]),
        stocked(&alice, "empty", 0, &["n3"]),
        stocked(&site.operator, "elsewhere", 4096, &["n2"]),
        (unnamed, noise(1, 999)),
    ];
    regions.extend((0..30).map(|number| stocked(&bob, &format!("r{number}"), 100, &["n3"])));
    regions[0].0.grant("bob", Read).unwrap();
    let counter = create(&bob, "counter", 8, &["n3"]);
    let adder: Chore = Box::new(|round| assert_eq!(counter.fetch_add(0, 1).unwrap(), round));

    refused(alice.drain("n3"), PermissionDenied, "operator");
    refused(site.operator.drain("n9"), NotFound, "n9");
    beside([adder], |_| {
        site.operator.drain("n3").unwrap();
        assert_eq!(usage(&site.operator, "n3").regions, 0);
        site.cluster.kill("n3");
    });
    regions.iter().for_each(|(region, bytes)| assert_whole(region, bytes));
    assert_same(&contents(&bob.open("alice/whole").unwrap()), &regions[0].1);
    assert_eq!(names(&alice), ["empty", "striped", "whole"]);
    assert_all_on(&regions[3].0, "n2");
}

fn new_regions_avoid_a_drained_node_until_it_restarts(link: Link) {
    let mut site = Site::configured(link, 2, "");
    let alice = site.client("alice", "n1");
    let draining = || -> Vec<_> {
        alice.status().unwrap().nodes.into_iter().map(|node| node.draining).collect()
    };
    // Now the other node has more room.
    create(&alice, "ballast", 8 * MIB, &["n1"]);
    site.operator.drain("n2").unwrap();
    assert_eq!(draining(), [false, true]);
    assert_all_on(&alice.create("anywhere", 64).unwrap(), "n1");
    create(&alice, "by name", 64, &["n2"]);
    site.operator.drain("n2").unwrap();
    assert_all_on(&alice.open("by name").unwrap(), "n1");

    site.cluster.stop("n2").ok();
    site.cluster.restart("n2");
    assert_eq!(draining(), [false, false]);
    assert_all_on(&alice.create("later", 64).unwrap(), "n2");
}

fn a_region_that_cannot_move_keeps_no_other(link: Link) {
    let site = Site::configured(link, 2, "tenants.alice.regions = 8");
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n1"));
    let mut movable = vec![];
    for number in 0..8 {
        // Her quota on the other node is used up.
        _ = ["n1", "n2"].map(|node| create(&alice, &format!("{node}-{number}"), 64, &[node]));
        movable.push(create(&bob, &format!("r{number}"), 64, &["n2"]));
    }
    let error = fails(site.operator.drain("n2"), yonder::ErrorKind::OverQuota);
    assert_mentions(&error.to_string(), "8 of its regions stay");
    movable.iter().for_each(|region| assert_all_on(region, "n1"));
}

fn a_drain_with_no_room_loses_nothing(link: Link) {
    let site = Site::with_flags(link, 3, "", "--memory 8MiB");
    let alice = site.client("alice", "n1");
    let (region, bytes) = stocked(&alice, "data", 8 * MIB, &["n3"]);
    let [first, _] = ["n1", "n2"].map(|node| create(&alice, node, 6 * MIB, &[node]));
    fails(site.operator.drain("n3"), OutOfMemory);
    assert_whole(&region, &bytes);

    // It fits now, but on no one node.
    first.free().unwrap();
    create(&alice, "small", 2 * MIB, &["n1"]);
    site.operator.drain("n3").unwrap();
    await_memory(&alice, "n3", 0);
    assert_whole(&region, &bytes);
}
