//! What is freed when handles are dropped, and when clients end or are killed.

use std::thread;
use std::time::Duration;

use yonder::ErrorKind::{NotFound, Stale};
use yonder::{Client, RegionInfo, RegionOptions};

use crate::harness::*;

cases!(
    an_unnamed_region_ends_with_its_last_handle,
    a_tied_region_ends_with_its_client,
    a_named_region_outlives_its_creator,
    a_killed_client_leaves_only_named_regions,
);

fn an_unnamed_region_ends_with_its_last_handle(setup: Setup) {
    let rig = setup.start();
    let idle = usage(&rig.client, "n2");
    let first = rig.region(MIB);
    let (second, third) = (first.clone(), first.with_timeout(PATIENCE));
    first.write(0, &noise(1, MIB)).unwrap();
    drop((first, second));
    assert_eq!(names(&rig.client), [""]);
    assert_eq!(usage(&rig.client, "n2").memory_used, MIB as u64);
    assert_same(&contents(&third), &noise(1, MIB));

    drop(third);
    until("the region leaving the list", || names(&rig.client), Vec::is_empty);
    let freed = |now: &yonder::Usage| (now.memory_used, now.regions) == (0, idle.regions);
    until("the memory returning", || usage(&rig.client, "n2"), freed);
}

fn a_tied_region_ends_with_its_client(setup: Setup) {
    let rig = setup.start();
    let creator = rig.sibling();
    let options = RegionOptions::named("tied").on(["n2"]).tied_to_client();
    creator.create_with(4, &options).unwrap().write(0, b"tied").unwrap();

    // A clone is the same client, and so is a buffer: either keeps it alive.
    let buffer = creator.clone().buffer(8).unwrap();
    drop(creator);
    let watched = rig.client.open("tied").unwrap();
    assert_same(&contents(&watched), b"tied");

    drop(buffer);
    let gone = until("the region ending", || watched.read(0, &mut [0]), Result::is_err);
    fails(gone, Stale);
    until("its name ending", || names(&rig.client), Vec::is_empty);
    fails(rig.client.open("tied"), NotFound);
}

fn a_named_region_outlives_its_creator(setup: Setup) {
    let rig = setup.start();
    let creator = rig.spawn(|parent| {
        let client = parent.connect();
        client.create("legacy", 9999).unwrap().write(0, &noise(1, 9999)).unwrap();
        client.create_with(8, &RegionOptions::named("tied").tied_to_client()).unwrap();
    });
    creator.finish();
    until("the creator's end", || names(&rig.client), |names| names == &["legacy"]);
    // Closing a named region does not free it either.
    for _ in 0..2 {
        assert_same(&contents(&rig.client.open("legacy").unwrap()), &noise(1, 9999));
    }
}

/// A multiple of every rounding, so that a region's size is the memory that it takes.
const SIZE: usize = 64 * KIB;

/// Keeps one region, then makes, uses and frees every kind of thing until it is killed.
fn churn(parent: &mut Parent) {
    let client = parent.connect();
    let round: u64 = parent.hear();
    let bytes = noise(round, SIZE);
    let create = |options: RegionOptions| {
        let region = client.create_with(SIZE as u64, &options.on(["n2", "n3"])).unwrap();
        region.write(0, &bytes).unwrap();
        region
    };
    create(RegionOptions::named(&format!("kept {round}")));
    let _held = (create(RegionOptions::new()), client.buffer(SIZE).unwrap());
    parent.say("churning");
    loop {
        let named = create(RegionOptions::named(&format!("passing {round}")));
        let tied = create(RegionOptions::named(&format!("tied {round}")).tied_to_client());
        let unnamed = create(RegionOptions::new());
        let buffer = unnamed.read_async(0, client.buffer(SIZE).unwrap()).wait().unwrap();
        drop(client.publish(buffer, &RegionOptions::new()).unwrap());
        drop(unnamed.write_async(0, bytes.clone()));
        named.free().unwrap();
        tied.free().unwrap();
    }
}

/// What dead clients could leave behind, apart from memory.
fn members_and_clients(client: &Client) -> (usize, u64) {
    (client.status().unwrap().nodes.len(), usage(client, "n1").clients)
}

fn a_killed_client_leaves_only_named_regions(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let (idle, census) = (memory_used(client), members_and_clients(client));
    let rounds = scaled(12, 2);
    let mut rng = rng(1);
    for round in 0..rounds {
        let mut victim = rig.spawn(churn);
        victim.say(round);
        victim.expect("churning");
        // Not a wait for anything: it picks the moment of death.
        thread::sleep(Duration::from_micros(rng.u64(..scaled(20_000, 400_000))));
    }

    until("the deaths being noticed", || members_and_clients(client), |&now| now == census);
    let lasting = |region: &RegionInfo| region.name.is_some() && !region.tied_to_client;
    until(
        "only named regions remaining",
        || (client.regions().unwrap(), memory_used(client)),
        |(list, used)| list.iter().all(lasting) && *used == idle + (list.len() * SIZE) as u64,
    );
    for round in 0..rounds {
        let kept = client.open(&format!("kept {round}")).unwrap();
        assert_same(&contents(&kept), &noise(round, SIZE));
    }

    // What remains is whole enough to free, and no name is left half taken.
    for name in names(client) {
        client.free(&name).unwrap();
    }
    for round in 0..rounds {
        rig.named(&format!("passing {round}"), 8).free().unwrap();
        rig.named(&format!("tied {round}"), 8).free().unwrap();
    }
    until("all the memory returning", || memory_used(client), |&used| used == idle);
}
