//! Regions that move while nothing else happens.

use yonder::Access::{Read, Write};
use yonder::ErrorKind::{NotFound, OutOfRange, PermissionDenied, Stale, Unsupported};
use yonder::{Atomics, NodeState};

use super::*;

cases!(on [shm, tcp]:
    parts_move_as_the_model_says,
    unnamed_and_tied_regions_still_end_with_their_client,
    a_bad_move_changes_nothing,
);
links!([shm, tcp, encrypted, verbs]: handles_and_grants_outlive_the_old_nodes);
links!([shm, tcp]: an_idle_handle_never_needs_the_old_node);
links!([tcp]: exposed_memory_cannot_move);

fn handles_and_grants_outlive_the_old_nodes(link: Link) {
    let size = scaled(9 * MIB, 200 * KIB) + 8;
    let mut site = Site::start(link);
    let (_node, guest) = site.guest();
    let atomics = if link == Link::Verbs { Atomics::Nic } else { Atomics::Cpu };
    let options = RegionOptions::named("data").on(["n2", "n3"]).atomics(atomics);
    let (region, mut bytes) = (guest.create_with(size as u64, &options).unwrap(), noise(1, size));
    region.write(0, &bytes).unwrap();
    region.grant("bob", Write).unwrap();
    region.grant("carol", Read).unwrap();
    let name = format!("{}/data", guest.tenant());
    let [bobs, carols] = ["bob", "carol"].map(|who| site.client(who, "n1").open(&name).unwrap());
    // Only the mover has been told. The others sleep through both the moves and the deaths.
    let handles = [site.operator.open("data").unwrap(), bobs, guest.open("data").unwrap()];
    handles.iter().for_each(|handle| assert_same(&contents(handle), &bytes));

    region.move_to("n3").unwrap();
    assert_all_on(&region, "n3");
    site.cluster.kill("n2");
    region.move_to("n1").unwrap();
    site.cluster.kill("n3");

    for handle in &handles {
        let former = word(&bytes, size - 8);
        assert_eq!(handle.fetch_add(size as u64 - 8, 1).unwrap(), former);
        bytes[size - 8..].copy_from_slice(&former.wrapping_add(1).to_le_bytes());
        assert_whole(handle, &bytes);
        assert_all_on(handle, "n1");
    }
    refused(carols.write(0, &[0]), PermissionDenied, "write");
    assert_same(&contents(&site.client("carol", "n1").open(&name).unwrap()), &bytes);
    let info = region.info().unwrap();
    assert_eq!((info.nodes, info.atomics), (vec!["n1".into()], atomics));
    assert_eq!(names(&site.operator), ["data"]);

    site.cluster.await_state(&site.operator, "n3", NodeState::Down);
    site.operator.free("data").unwrap();
    fails(carols.read(0, &mut [0]), Stale);
    await_memory(&site.operator, "n1", 0);
}

fn an_idle_handle_never_needs_the_old_node(link: Link) {
    let site = Site::start(link);
    let (_node, guest) = site.guest();
    let region = create(&guest, "data", 8, &["n2"]);
    region.grant("bob", Write).unwrap();
    let name = format!("{}/data", guest.tenant());
    let idle = [&guest, &site.operator, &site.client("bob", "n1")].map(|c| c.open(&name).unwrap());
    let add_through_each = |from: u64| {
        for (handle, count) in idle.iter().zip(from..) {
            assert_eq!(handle.fetch_add(0, 1).unwrap(), count);
        }
    };
    add_through_each(0);
    region.move_to("n3").unwrap();
    // Like a host that is switched off, it closes no socket.
    site.cluster.pause("n2");
    add_through_each(3);
}

fn parts_move_as_the_model_says(setup: Setup) {
    const SIZE: usize = 300 * KIB + 21;
    const NODES: [&str; 3] = ["n1", "n2", "n3"];
    let rig = setup.start();
    let (region, mut bytes) = stocked(&rig.client, "data", SIZE, &["n2", "n3"]);
    let other = rig.cluster.attach("n2").open("data").unwrap();
    // The node of each run of 64 bytes.
    let holders = |region: &Region| {
        let runs = layout(region);
        let at = |offset| runs.iter().rfind(|run| run.0 <= offset).unwrap().1.clone();
        (0..SIZE as u64).step_by(64).map(at).collect::<Vec<_>>()
    };
    let (mut model, mut rng) = (holders(&region), rng(1));
    for round in 0..24 {
        let start = rng.usize(..SIZE);
        let len = rng.usize(1..=[100, 10 * KIB, SIZE][round % 3].min(SIZE - start));
        let node = NODES[rng.usize(..3)];
        [&region, &other][round % 2].move_range_to(start as u64, len as u64, node).unwrap();
        model[start / 64..(start + len).div_ceil(64)].fill(node.into());
        assert_same(&contents(&other), &bytes);
        assert!(holders(&region) == model, "{start}+{len} to {node}: {:?}", layout(&region));
        bytes = noise(round as u64, SIZE);
        region.write(0, &bytes).unwrap();
    }

    region.move_to("n1").unwrap();
    assert_whole(&other, &bytes);
    await_memory(&rig.client, "n1", SIZE.next_multiple_of(64));
    for node in ["n2", "n3"] {
        await_memory(&rig.client, node, 0);
        assert_eq!(usage(&rig.client, node).regions, 0);
    }
}

fn unnamed_and_tied_regions_still_end_with_their_client(setup: Setup) {
    let mut rig = setup.start();
    let mut creator = rig.spawn(|parent| {
        let client = parent.connect();
        let tied = RegionOptions::named("tied").tied_to_client();
        let mut regions =
            Vec::from([tied, RegionOptions::new(), RegionOptions::new()].map(|options| {
                let region = client.create_with(4096, &options.on(["n2"])).unwrap();
                region.write(0, &noise(1, 4096)).unwrap();
                region
            }));
        regions[1..].iter().for_each(|region| region.move_to("n3").unwrap());
        parent.say("created");
        parent.expect("the old node is dead");
        regions.iter().for_each(|region| assert_whole(region, &noise(1, 4096)));
        regions.pop();
        parent.say("dropped one");
        parent.expect("never");
    });
    creator.expect("created");
    // Another client moves this one, so its creator never hears of the new node.
    rig.client.open("tied").unwrap().move_to("n1").unwrap();
    rig.cluster.kill("n2");
    creator.say("the old node is dead");
    creator.expect("dropped one");
    await_memory(&rig.client, "n3", 4096);

    drop(creator);
    await_memory(&rig.client, "n3", 0);
    await_memory(&rig.client, "n1", 0);
    until("the name going", || names(&rig.client), Vec::is_empty);
}

fn a_bad_move_changes_nothing(setup: Setup) {
    let rig = setup.start();
    let (region, bytes) = stocked(&rig.client, "data", 4096, &["n2"]);
    refused(region.move_to("n9"), NotFound, "n9");
    for (offset, len) in [(4096, 1), (1, 4096), (u64::MAX, 2), (2, u64::MAX)] {
        fails(region.move_range_to(offset, len, "n3"), OutOfRange);
    }
    region.move_range_to(100, 0, "n3").unwrap();
    region.move_to("n2").unwrap();
    assert_all_on(&region, "n2");
    assert_whole(&region, &bytes);
    assert_eq!(memory_used(&rig.client), 4096);

    let empty = create(&rig.client, "empty", 0, &["n2"]);
    empty.move_to("n3").unwrap();
    assert_eq!(empty.info().unwrap().nodes, ["n3"]);
    rig.client.free("data").unwrap();
    fails(region.move_to("n3"), Stale);
}

fn exposed_memory_cannot_move(link: Link) {
    let site = Site::configured(link, 1, "");
    let (_node, guest) = site.guest();
    let mut memory = [7_u64; 8];
    // SAFETY: the memory outlives the handle, and is not touched meanwhile.
    let region = unsafe { guest.expose(memory.as_mut_ptr().cast(), 64, &RegionOptions::new()) };
    let region = region.unwrap();
    refused(region.move_to("n1"), Unsupported, "exposed");
    assert_eq!(region.fetch_add(0, 1).unwrap(), 7);
    drop(region);
    assert_eq!(memory[0], 8);
}
