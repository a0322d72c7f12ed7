//! Where regions go, and what happens when memory runs out.

use yonder::ErrorKind::OutOfMemory;
use yonder::{Region, RegionOptions};

use crate::harness::*;

cases!(
    stripes_are_even,
    the_emptiest_daemon_is_chosen,
    a_placement_counts_the_one_just_before,
    a_region_can_exceed_one_node,
    a_node_fills_to_exactly_its_limit,
    reused_memory_reads_as_zeros,
);

const LIMIT: usize = 4 * MIB;

/// How many of the region's bytes each daemon holds. Asserts that the extents leave no gap.
fn shares(region: &Region) -> [usize; 3] {
    let extents = region.placement();
    let end = extents.iter().fold(0, |end, extent| {
        assert_eq!(extent.offset, end, "{extents:?}");
        end + extent.len
    });
    assert_eq!(end, region.size());
    ["n1", "n2", "n3"].map(|node| {
        extents.iter().filter(|extent| extent.node == node).map(|extent| extent.len as usize).sum()
    })
}

fn on(nodes: &[&str]) -> RegionOptions {
    RegionOptions::new().on(nodes.iter().copied())
}

fn stripes_are_even(setup: Setup) {
    let rig = setup.start();
    let region = rig.create(2 * MIB, &on(&["n3", "n2"]));
    assert_eq!(shares(&region), [0, MIB, MIB]);
    assert_eq!(region.placement()[0].node, "n3");
    for node in ["n2", "n3"] {
        assert_eq!(usage(&rig.client, node).memory_used, MIB as u64);
    }
    // Too small to be worth splitting.
    assert_eq!(rig.striped(100).placement().len(), 1);
}

fn the_emptiest_daemon_is_chosen(setup: Setup) {
    let rig = setup.memory(16 * MIB).start();
    // An embedded guest has more room than any daemon, and must still be passed over.
    let _ballast =
        [("n1", 8), ("n2", 4), ("n3", 2)].map(|(node, size)| rig.create(size * MIB, &on(&[node])));
    let first = rig.create(4 * MIB, &RegionOptions::new());
    assert_eq!(shares(&first), [0, 0, 4 * MIB]);
    let second = rig.client.create("second", MIB as u64).unwrap();
    assert_eq!(shares(&second), [0, MIB, 0]);
}

/// A holder's word to the directory races the creator's next question, so this takes many turns.
fn a_placement_counts_the_one_just_before(setup: Setup) {
    let rig = setup.start();
    await_zero("the probe going", &rig.client, |usage| usage.memory_used);
    let regions: Vec<_> = (0..300).map(|_| rig.create(4096, &RegionOptions::new())).collect();
    for (turn, region) in regions.iter().enumerate() {
        assert_eq!(shares(region)[turn % 3], 4096, "turn {turn}");
    }
}

fn a_region_can_exceed_one_node(setup: Setup) {
    let rig = setup.memory(LIMIT).start();
    let idle = memory_used(&rig.client);
    refused(rig.client.create("vast", 3 * LIMIT as u64 + 1), OutOfMemory, "memory");
    until("the refusal leaving nothing", || memory_used(&rig.client), |&used| used == idle);

    let bytes = noise(1, LIMIT + LIMIT / 2 + 1);
    let region = rig.create(bytes.len(), &RegionOptions::named("vast"));
    assert_eq!(shares(&region).iter().sum::<usize>(), bytes.len());
    assert!(shares(&region).iter().all(|&share| share <= LIMIT));
    region.write(0, &bytes).unwrap();
    assert_same(&contents(&rig.sibling().open("vast").unwrap()), &bytes);
}

fn a_node_fills_to_exactly_its_limit(setup: Setup) {
    let rig = setup.memory(LIMIT).start();
    let create = |size: usize, nodes| rig.client.create_with(size as u64, &on(nodes));
    refused(create(LIMIT + 1, &["n2"]), OutOfMemory, "n2");

    let full = rig.region(LIMIT);
    let bytes = noise(1, LIMIT);
    full.write(0, &bytes).unwrap();
    let now = usage(&rig.client, "n2");
    assert_eq!((now.memory_used, now.memory_limit), (LIMIT as u64, LIMIT as u64));
    refused(create(1, &["n2"]), OutOfMemory, "n2");

    // The stripe that did fit is given back.
    refused(create(MIB, &["n3", "n2"]), OutOfMemory, "n2");
    until("n3 emptying", || usage(&rig.client, "n3"), |now| now.memory_used == 0);
    assert_eq!(names(&rig.client), [""]);
    assert_same(&contents(&full), &bytes);

    full.free().unwrap();
    let _byte = rig.region(1);
    assert_eq!(usage(&rig.client, "n2").memory_used, 64);
}

fn reused_memory_reads_as_zeros(setup: Setup) {
    let rig = setup.memory(MIB).start();
    // Each round needs all the memory that the one before dirtied.
    for sizes in [&[MIB][..], &[64, 4032, MIB - 4096], &[MIB]] {
        let regions: Vec<_> = sizes.iter().map(|&size| rig.region(size)).collect();
        for (region, &size) in regions.into_iter().zip(sizes) {
            assert_same(&contents(&region), &vec![0; size]);
            region.write(0, &vec![0xFF; size]).unwrap();
            region.free().unwrap();
        }
    }
}
