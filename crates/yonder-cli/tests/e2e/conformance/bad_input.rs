//! Calls that are refused: each names its cause, changes no byte and leaks nothing.

use yonder::ErrorKind::{InvalidInput, Misaligned, NotFound, OutOfMemory, OutOfRange, Unsupported};
use yonder::{Atomics, RegionOptions};

use crate::harness::*;

cases!(bad_offsets_change_nothing, impossible_regions_leave_nothing);
cases!(on [shm, tcp]: nic_atomics_need_a_device);

fn bad_offsets_change_nothing(setup: Setup) {
    const SIZE: u64 = 20_004;
    let rig = setup.start();
    let region = rig.striped(SIZE as usize);
    let bytes = noise(1, SIZE as usize);
    region.write(0, &bytes).unwrap();

    let ranges =
        [(SIZE, 1), (SIZE - 1, 2), (SIZE + 1, 0), (0, SIZE + 1), (1 << 32, 1), (u64::MAX - 1, 4)];
    for (offset, len) in ranges {
        let cause = offset.to_string();
        let mut slice = vec![0xEE; len as usize];
        refused(region.write(offset, &slice), OutOfRange, &cause);
        refused(region.read(offset, &mut slice), OutOfRange, &cause);
        assert_same(&slice, &vec![0xEE; len as usize]);
    }
    // The first of these words starts inside the region and ends outside.
    let outside = [SIZE - 4, SIZE + 4, u64::MAX - 7].map(|offset| (offset, OutOfRange));
    let misaligned = [1, 4, 4103].map(|offset| (offset, Misaligned));
    for (offset, kind) in outside.into_iter().chain(misaligned) {
        refused(region.fetch_add(offset, 1), kind, &offset.to_string());
        refused(region.compare_swap(offset, 0, 1), kind, &offset.to_string());
    }
    assert_same(&contents(&region), &bytes);
    refused(rig.region(0).fetch_add(0, 1), OutOfRange, "0");
}

fn impossible_regions_leave_nothing(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let idle = memory_used(client);
    let named = || RegionOptions::named("attempt");

    refused(client.create_with(MIB as u64, &named().on(["n2", "nowhere"])), NotFound, "nowhere");
    refused(client.create_with(8, &named().on([""; 0])), InvalidInput, "node");
    for size in [1 << 50, u64::MAX - 63, u64::MAX] {
        refused(client.create_with(size, &named()), OutOfMemory, "memory");
        refused(client.create_with(size, &named().on(["n2", "n3"])), OutOfMemory, "memory");
        refused(client.buffer(size as usize), OutOfMemory, "memory");
    }

    assert!(names(client).is_empty());
    until("the refusals leaving nothing", || memory_used(client), |&used| used == idle);
    rig.named("attempt", 8);
}

fn nic_atomics_need_a_device(setup: Setup) {
    let rig = setup.start();
    let created = rig.client.create_with(8, &RegionOptions::new().on(["n2"]).atomics(Atomics::Nic));
    if verbs_device().is_some() {
        assert_eq!(created.unwrap().atomics(), Atomics::Nic);
    } else {
        refused(created, Unsupported, "verbs");
        assert_eq!(usage(&rig.client, "n2").memory_used, 0);
    }
}
