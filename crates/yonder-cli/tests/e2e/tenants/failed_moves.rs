//! Moves that meet a full node, a death or a free.

use std::thread;
use std::time::Duration;

use yonder::ErrorKind::{NotFound, OutOfMemory, OverQuota, Stale, TimedOut, Unreachable};
use yonder::NodeState;

use super::*;

links!([shm, tcp]:
    no_room_leaves_the_region_whole,
    a_silent_target_leaves_the_region_whole,
    the_death_of_a_target_loses_only_what_it_held,
    the_death_of_a_source_loses_only_what_it_held,
    a_free_wins_against_a_move,
    a_freed_name_is_not_kept_by_a_former_holder,
);
cases!(on [shm, tcp]: the_death_of_the_caller_leaves_the_region_whole);

const SIZE: usize = 12 * MIB;

fn no_room_leaves_the_region_whole(link: Link) {
    let settings = "tenants.alice.memory = \"6MiB\"";
    let site = Site::with_flags(link, 3, settings, "--memory 8MiB");
    let alice = site.client("alice", "n1");
    let (region, bytes) = stocked(&alice, "data", 4 * MIB, &["n2"]);

    let others = create(&site.operator, "ballast", 6 * MIB, &["n3"]);
    let error = fails(region.move_to("n3"), OutOfMemory);
    assert_mentions(&error.to_string(), "n3");
    assert_whole(&region, &bytes);
    let own = create(&alice, "ballast", 4 * MIB, &["n1"]);
    assert_mentions(&fails(region.move_to("n1"), OverQuota).to_string(), "memory");
    assert_whole(&region, &bytes);
    until("nothing leaking", || memory_used(&alice), |&used| used == 14 * MIB as u64);

    for (ballast, node) in [(others, "n3"), (own, "n1")] {
        ballast.free().unwrap();
        region.move_to(node).unwrap();
        assert_all_on(&region, node);
    }
    assert_whole(&region, &bytes);
}

fn a_silent_target_leaves_the_region_whole(link: Link) {
    let mut site = Site::start(link);
    let (region, bytes) = stocked(&site.operator, "data", MIB, &["n2"]);
    site.cluster.pause("n3");
    fails(region.with_timeout(Duration::from_millis(100)).move_to("n3"), TimedOut);
    site.cluster.kill("n3");
    assert_whole(&region, &bytes);
    site.cluster.await_state(&site.operator, "n3", NodeState::Down);
    fails(region.move_to("n3"), Unreachable);
    assert_all_on(&region, "n2");

    region.move_to("n1").unwrap();
    assert_whole(&region, &bytes);
}

fn the_death_of_a_source_loses_only_what_it_held(link: Link) {
    let mut site = Site::start(link);
    let client = site.client("alice", "n1");
    let (region, bytes) = stocked(&client, "data", SIZE, &["n2"]);
    region.move_range_to(0, MIB as u64, "n3").unwrap();
    let mover = region.clone();
    let moving = thread::spawn(move || mover.move_to("n3"));
    until("the move beginning", || usage(&client, "n3").memory_used, |&used| used > MIB as u64);
    site.cluster.kill("n2");
    let _ = moving.join().unwrap();
    site.cluster.await_state(&client, "n2", NodeState::Down);

    let (region, mut kept) = (client.open("data").unwrap(), 0);
    for (index, expected) in bytes.chunks(MIB).enumerate() {
        let mut found = vec![0; MIB];
        match region.read((index * MIB) as u64, &mut found) {
            Ok(()) => {
                assert_same(&found, expected);
                kept += MIB as u64;
            }
            Err(error) => assert_eq!(error.kind(), Unreachable, "{error}"),
        }
    }
    assert!(kept >= MIB as u64);
    until("the spare room returning", || usage(&client, "n3").memory_used, |&used| used == kept);
    region.free().unwrap();
    await_memory(&client, "n3", 0);
}

/// Waits until a move has put something on `n3`, or is over.
fn await_arrival(client: &Client) {
    until("the move starting", || usage(client, "n3").memory_used, |&used| used > 0);
}

fn the_death_of_a_target_loses_only_what_it_held(link: Link) {
    const KEPT: u64 = 4096;
    let mut site = Site::start(link);
    let (region, bytes) = stocked(&site.operator, "data", SIZE, &["n2"]);
    thread::scope(|scope| {
        let mover = scope.spawn(|| {
            let nodes = ["n3", "n2"].into_iter().cycle().take(1000);
            nodes.map(|to| region.move_range_to(KEPT, SIZE as u64 - KEPT, to)).find(Result::is_err)
        });
        await_arrival(&site.operator);
        site.cluster.kill("n3");
        fails(mover.join().unwrap().unwrap(), Unreachable);
    });
    site.cluster.await_state(&site.operator, "n3", NodeState::Down);

    for handle in [&region, &site.cluster.attach("n2").open("data").unwrap()] {
        for run in handle.placement() {
            let mut back = vec![0xEE; run.len as usize];
            let read = handle.read(run.offset, &mut back);
            if run.node == "n3" {
                assert!(run.offset >= KEPT, "{run:?}");
                fails(read, Unreachable);
            } else {
                read.unwrap();
                assert_same(&back, &bytes[run.offset as usize..][..back.len()]);
                handle.write(run.offset, &back).unwrap();
            }
        }
    }
    region.free().unwrap();
    await_memory(&site.operator, "n2", 0);
}

fn the_death_of_the_caller_leaves_the_region_whole(setup: Setup) {
    let rig = setup.start();
    let (region, bytes) = stocked(&rig.client, "data", SIZE, &["n2"]);
    let mover = rig.spawn(|parent| {
        let region = parent.connect().open("data").unwrap();
        ["n3", "n2"].iter().cycle().take(1000).for_each(|node| region.move_to(node).unwrap());
    });
    await_arrival(&rig.client);
    drop(mover);

    assert_whole(&region, &bytes);
    until("nothing leaking", || memory_used(&rig.client), |&used| used == SIZE as u64);
    eventually("another move", || region.move_to("n1"));
    assert_all_on(&region, "n1");
    assert_same(&contents(&region), &bytes);
}

fn a_free_wins_against_a_move(link: Link) {
    let site = Site::start(link);
    let freer = site.cluster.attach("n3");
    for size in [64, 64 * KIB, MIB, SIZE] {
        let region = create(&site.operator, "data", size, &["n2"]);
        thread::scope(|scope| {
            let mover = scope.spawn(|| {
                let nodes = ["n3", "n2"].into_iter().cycle().take(100_000);
                nodes.map(|node| region.move_to(node)).find(Result::is_err)
            });
            await_arrival(&site.operator);
            freer.free("data").unwrap();
            fails(region.read(0, &mut [0]), Stale);
            fails(region.read(size as u64 - 1, &mut [0]), Stale);
            fails(freer.open("data"), NotFound);
            fails(mover.join().unwrap().unwrap(), Stale);
        });
        until("nothing leaking", || memory_used(&site.operator), |&used| used == 0);
        assert_eq!(names(&freer), [""; 0]);
    }
}

/// The source of a move gives up the name last of all, while the target can already free the region.
fn a_freed_name_is_not_kept_by_a_former_holder(link: Link) {
    let site = Site::start(link);
    let freer = site.cluster.attach("n3");
    for _ in 0..100 {
        let region = create(&site.operator, "data", 64, &["n2"]);
        thread::scope(|scope| {
            let mover = scope.spawn(|| region.move_to("n3"));
            let has_arrived = |info: yonder::RegionInfo| info.nodes == ["n3"];
            while !mover.is_finished() && !freer.regions().unwrap().into_iter().any(has_arrived) {}
            freer.free("data").unwrap();
            fails(freer.open("data"), NotFound);
        });
    }
}
