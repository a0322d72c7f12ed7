//! Fills and copies, which run where the bytes are.

use yonder::Access::{Read, Write};
use yonder::ErrorKind::{InvalidInput, OutOfRange, Stale};

use super::*;

links!([shm, tcp, encrypted, verbs]: fills_and_copies_match_a_model);
links!([shm, tcp]: long_overlaps_are_moves_in_both_directions, copies_follow_a_moving_region);
links!([tcp]: no_payload_passes_through_the_caller);
cases!(on [shm, tcp]: a_bad_fill_or_copy_changes_nothing);

fn fills_and_copies_match_a_model(link: Link) {
    let size = scaled(400 * KIB, 40 * KIB) + 13;
    let site = Site::start(link);
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n1"));
    let (foreign, bytes) = stocked(&bob, "foreign", size, &["n3"]);
    foreign.grant("alice", Write).unwrap();
    let (regions, mut models): (Vec<_>, Vec<_>) = [
        stocked(&alice, "plain", size, &["n2"]),
        stocked(&alice, "striped", size, &["n1", "n2", "n3"]),
        (alice.open("bob/foreign").unwrap(), bytes),
    ]
    .into_iter()
    .unzip();

    let mut rng = rng(1);
    for round in 0..scaled(72, 12) {
        // Every pair of regions comes up, each with itself too.
        let (from, to) = (round % 3, round / 3 % 3);
        let most = [9, size / 8, size, size][rng.usize(..4)];
        let len = rng.usize(..=most);
        let [source, target] = [(); 2].map(|()| rng.usize(..=size - len));
        if round % 11 == 10 {
            regions[to].fill(target as u64, len as u64, round as u8).unwrap();
            models[to][target..][..len].fill(round as u8);
            assert_same(&contents(&regions[to]), &models[to]);
            // Copies of equal bytes would hide their mistakes.
            models[to] = noise(round as u64, size);
            regions[to].write(0, &models[to]).unwrap();
        } else {
            regions[from].copy_to(source as u64, len as u64, &regions[to], target as u64).unwrap();
            let copied = models[from][source..][..len].to_vec();
            models[to][target..][..len].copy_from_slice(&copied);
            assert_same(&contents(&regions[to]), &models[to]);
        }
    }
    regions.iter().zip(&models).for_each(|(region, model)| assert_same(&contents(region), model));
}

fn long_overlaps_are_moves_in_both_directions(link: Link) {
    const SIZE: usize = 10 * MIB;
    let site = Site::start(link);
    let (_node, guest) = site.guest();
    let (region, mut model) = stocked(&guest, "data", SIZE, &["n2", "n3"]);
    region.move_range_to(MIB as u64 + 64, 5 * MIB as u64, "n1").unwrap();
    // An overlap is one of bytes, whichever handles name them.
    let twin = guest.open("data").unwrap();
    for (shift, to) in [(1, &region), (4099, &twin), (3 * MIB + 1, &region), (0, &twin)] {
        for (source, target) in [(0, shift), (shift, 0)] {
            region.copy_to(source as u64, (SIZE - shift) as u64, to, target as u64).unwrap();
            model.copy_within(source..source + SIZE - shift, target);
            assert_same(&contents(&region), &model);
        }
    }
    region.fill(1, SIZE as u64 - 2, 0xAB).unwrap();
    model[1..SIZE - 1].fill(0xAB);
    assert_same(&contents(&region), &model);
}

fn copies_follow_a_moving_region(link: Link) {
    const SIZE: usize = 256 * KIB;
    let site = Site::start(link);
    let alice = site.client("alice", "n1");
    let [one, other] = ["one", "other"].map(|name| create(&alice, name, SIZE, &["n2"]));
    let copier: Chore = Box::new(|round| {
        let mut model = noise(round, SIZE);
        one.write(0, &model).unwrap();
        one.fill(100, 1000, round as u8).unwrap();
        one.copy_to(0, SIZE as u64 - 7, &one, 7).unwrap();
        one.copy_to(0, SIZE as u64, &other, 0).unwrap();
        model[100..1100].fill(round as u8);
        model.copy_within(..SIZE - 7, 7);
        assert_same(&contents(&other), &model);
    });
    beside([copier], |_| {
        for node in ["n3", "n1", "n2"].repeat(5) {
            one.move_to(node).unwrap();
            other.move_range_to(0, SIZE as u64 / 2, node).unwrap();
        }
    });
}

fn no_payload_passes_through_the_caller(link: Link) {
    const SIZE: u64 = 4 << 20;
    let site = Site::start(link);
    let (source, mut bytes) = stocked(&site.client("bob", "n2"), "source", SIZE as usize, &["n2"]);
    source.grant("alice", Read).unwrap();
    let alice = site.client("alice", "n1");
    let source = alice.open("bob/source").unwrap();
    let target = create(&alice, "target", SIZE as usize, &["n3"]);
    let carried = || {
        let traffic = site.account("alice", "n1").traffic;
        traffic.bytes_read + traffic.bytes_written
    };

    source.copy_to(0, SIZE, &target, 0).unwrap();
    target.copy_to(0, SIZE - 1, &target, 1).unwrap();
    target.fill(0, SIZE / 2, 7).unwrap();
    target.move_to("n2").unwrap();
    assert_eq!(carried(), 0);
    bytes.copy_within(..SIZE as usize - 1, 1);
    bytes[..SIZE as usize / 2].fill(7);
    assert_same(&contents(&target), &bytes);
    assert_eq!(carried(), SIZE);
}

fn a_bad_fill_or_copy_changes_nothing(setup: Setup) {
    const SIZE: u64 = 16 << 10;
    let rig = setup.start();
    let (region, bytes) = stocked(&rig.client, "data", SIZE as usize, &["n2", "n3"]);
    let (zeros, freed) = (rig.region(SIZE as usize), rig.region(SIZE as usize));
    freed.clone().free().unwrap();
    for (offset, len) in [(1, SIZE), (SIZE + 1, 0), (u64::MAX, 2), (2, u64::MAX)] {
        fails(region.fill(offset, len, 0), OutOfRange);
        fails(zeros.copy_to(offset, len, &region, 0), OutOfRange);
        fails(zeros.copy_to(0, len, &region, offset), OutOfRange);
    }
    region.fill(SIZE, 0, 0).unwrap();
    zeros.copy_to(SIZE, 0, &region, SIZE).unwrap();
    fails(freed.fill(0, 1, 0), Stale);
    fails(freed.copy_to(0, SIZE, &region, 0), Stale);
    fails(region.copy_to(0, SIZE, &freed, 0), Stale);
    let anothers = rig.sibling().open("data").unwrap();
    refused(zeros.copy_to(0, SIZE, &anothers, 0), InvalidInput, "client");
    assert_same(&contents(&region), &bytes);
}
