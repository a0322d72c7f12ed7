//! Pool buffers, and regions made from memory that a program already has.

use yonder::ErrorKind::{AlreadyExists, InvalidInput, NotFound, OutOfMemory, Stale, Unsupported};
use yonder::RegionOptions;

use crate::harness::*;

cases!(
    buffers_are_zeroed_and_counted,
    a_buffer_becomes_a_region,
    only_embedded_nodes_expose_memory
);

fn buffers_are_zeroed_and_counted(setup: Setup) {
    const LIMIT: usize = 4 * MIB;
    let rig = setup.memory(LIMIT).start();
    let client = &rig.client;
    let used = || usage(client, client.node_name()).memory_used;
    let idle = used();
    refused(client.buffer(LIMIT + 1), OutOfMemory, "memory");
    assert!(client.buffer(0).unwrap().is_empty());

    // Over half the limit, so each round gets memory that the one before dirtied.
    for _ in 0..2 {
        let mut buffer = client.buffer(3 * MIB).unwrap();
        assert_same(&buffer, &vec![0; 3 * MIB]);
        buffer.fill(0xFF);
        assert_eq!(used(), idle + 3 * MIB as u64);
        refused(client.buffer(2 * MIB), OutOfMemory, "memory");
        drop(buffer);
        until("the buffer's memory returning", used, |&used| used == idle);
    }
}

fn a_buffer_becomes_a_region(setup: Setup) {
    const SIZE: usize = 3 * MIB + 1;
    // There is no room for a copy.
    let rig = setup.memory(4 * MIB).start();
    let client = &rig.client;
    let _taken = rig.named("taken", 64);
    let idle = memory_used(client);
    let mut buffer = client.buffer(SIZE).unwrap();
    buffer.copy_from_slice(&noise(1, SIZE));

    let bad = [
        (RegionOptions::named("taken"), AlreadyExists),
        (RegionOptions::named("elsewhere").on(["n2"]), InvalidInput),
    ];
    for (options, kind) in bad {
        let failure = client.publish(buffer, &options).unwrap_err();
        assert_eq!(failure.error.kind(), kind, "{failure}");
        buffer = failure.value.expect("the buffer was not handed back");
    }

    let region = client.publish(buffer, &RegionOptions::named("published")).unwrap();
    assert_eq!(region.size(), SIZE as u64);
    assert_eq!(region.placement()[0].node, client.node_name());
    let other = rig.spawn_at("n2", |parent| {
        let region = parent.connect().open("published").unwrap();
        assert_same(&contents(&region), &noise(1, SIZE));
        region.write(0, &noise(2, SIZE)).unwrap();
    });
    other.finish();
    assert_same(&contents(&region), &noise(2, SIZE));
    region.free().unwrap();
    until("the memory returning", || memory_used(client), |&used| used == idle);
}

fn only_embedded_nodes_expose_memory(setup: Setup) {
    const WORDS: usize = 5000;
    // Declared first, so that it outlives the node even if the test panics.
    let mut memory: Vec<u64> = (0..WORDS as u64).collect();
    let rig = setup.start();
    let client = &rig.client;
    // Each end of a queue pair has one for its staging.
    let registrations = || {
        let usage = usage(client, client.node_name());
        usage.registrations.saturating_sub(usage.connections)
    };
    let before = registrations();

    let options = RegionOptions::named("exposed");
    // SAFETY: `memory` is aligned, outlives the handle, and is not touched until that is dropped.
    let exposed = unsafe { client.expose(memory.as_mut_ptr().cast(), WORDS * 8, &options) };
    if setup.kind == Kind::Attached {
        return refused(exposed, Unsupported, "embedded");
    }
    let region = exposed.unwrap();
    let mut other = rig.spawn_at("n2", |parent| {
        let region = parent.connect().open("exposed").unwrap();
        let expected: Vec<u8> = (0..WORDS as u64).flat_map(u64::to_ne_bytes).collect();
        assert_same(&contents(&region), &expected);
        region.write(8, &77_u64.to_ne_bytes()).unwrap();
        assert_eq!(region.fetch_add(16, 100).unwrap(), 2);
        parent.say("written");
        parent.expect("dropped");
        fails(region.write(0, &[0xFF; 8]), Stale);
    });
    other.expect("written");
    assert_eq!(region.fetch_add(16, 1).unwrap(), 102);
    if rig.link == Link::Verbs {
        assert_eq!(registrations(), before + 1);
    }

    drop(region);
    other.say("dropped");
    other.finish();
    assert_eq!(memory[..4], [0, 77, 103, 3]);
    fails(client.open("exposed"), NotFound);
    until("the registration ending", registrations, |&now| now == before);
}
