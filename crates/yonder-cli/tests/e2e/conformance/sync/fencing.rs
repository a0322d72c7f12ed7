//! Once `fence` has returned, nothing that its target does or did can land.

use std::collections::VecDeque;

use rustix::process::Signal;
use yonder::ErrorKind::{Fenced, TimedOut};
use yonder::{Client, ClientId, Region, RegionOptions, Result};

use super::{SHORT, await_fenced, introduce, meet};
use crate::harness::*;

cases!(running_and_dead_clients_are_fenced);
// A paused embedded client takes a lease to fence.
cases!(on [shm, tcp, verbs]: a_paused_client_is_fenced);

const STRIPE: usize = 16 * KIB;

/// Has a stripe on `n1`, which its attached clients map whatever the link, and one on `n2`.
fn canvas(rig: &Rig) -> Region {
    rig.create(2 * STRIPE, &RegionOptions::named("canvas").on(["n1", "n2"]))
}

/// Writes in every way, and always with some writes in flight, until one fails.
fn scribble(region: &Region, mut after_a_round: impl FnMut()) -> Result<()> {
    let mut flying = VecDeque::new();
    loop {
        for start in [0, STRIPE as u64] {
            flying.push_back(region.write_async(start + 16, vec![1; STRIPE - 16]));
            region.write(start + 8, &[1; 8])?;
            region.fetch_add(start, 1)?;
        }
        while flying.len() > 4 {
            flying.pop_front().unwrap().wait()?;
        }
        after_a_round();
    }
}

fn scribbler(parent: &mut Parent) {
    let client = introduce(parent);
    let region = client.open(&parent.hear::<String>()).unwrap();
    let mut rounds = 0;
    let stopped = scribble(&region, || {
        rounds += 1;
        if rounds == 3 {
            parent.say("scribbling");
        }
    });
    assert!(stopped.is_err());
    hear_the_verdict(parent, &client, &region);
}

fn hear_the_verdict(parent: &mut Parent, client: &Client, region: &Region) {
    let was_expelled: bool = parent.hear();
    if was_expelled {
        await_fenced(|| region.write(0, &[1; 8]));
    }
    assert_fenced(client, region);
}

fn start_scribbler(rig: &Rig) -> (Actor, ClientId) {
    let mut actor = rig.spawn(scribbler);
    let id = meet(&mut actor, "canvas");
    actor.expect("scribbling");
    (actor, id)
}

#[track_caller]
fn assert_fenced(client: &Client, region: &Region) {
    for start in [0, STRIPE as u64] {
        fails(region.write(start, &[1; 8]), Fenced);
        fails(region.write_async(start, vec![1; 8]).wait(), Fenced);
        fails(region.fetch_add(start, 1), Fenced);
        fails(region.read(start, &mut [0]), Fenced);
    }
    refused(client.open("canvas"), Fenced, "fenced");
    refused(client.create("afterlife", 8), Fenced, "fenced");
    refused(client.free("canvas"), Fenced, "fenced");
    refused(client.lock("afterlife"), Fenced, "fenced");
}

/// Wipes the canvas, lets the fenced client do its worst, and asserts that it left no mark.
#[track_caller]
fn assert_no_mark(canvas: &Region, worst: impl FnOnce()) {
    canvas.write(0, &[0; 2 * STRIPE]).unwrap();
    worst();
    assert_same(&contents(canvas), &[0; 2 * STRIPE]);
}

fn dismiss(mut fenced: Actor, was_expelled: bool) {
    fenced.say(was_expelled);
    fenced.finish();
}

fn running_and_dead_clients_are_fenced(setup: Setup) {
    let rig = setup.start();
    let canvas = canvas(&rig);

    // A client of the same node, whose links the fencer shares and goes on using.
    let sibling = rig.sibling();
    let (handle, death) = (sibling.open("canvas").unwrap(), rig.client.watch(sibling.id()));
    handle.write(0, &[1; 2 * STRIPE]).unwrap();
    sibling.create_with(8, &RegionOptions::named("tied").tied_to_client()).unwrap();
    rig.client.fence(sibling.id()).unwrap();
    assert_no_mark(&canvas, || assert_fenced(&sibling, &handle));
    death.unwrap().wait().unwrap();
    refused(sibling.fence(rig.client.id()), Fenced, "fenced");
    until("its tied region ending", || names(&rig.client), |names| names == &["canvas"]);
    rig.client.fence(sibling.id()).unwrap();

    let far = rig.cluster.attach("n3");
    for round in 0..scaled(4, 1) {
        let (running, id) = start_scribbler(&rig);
        [&far, &rig.client][round % 2].fence(id).unwrap();
        assert_no_mark(&canvas, || dismiss(running, false));
    }

    let (dead, id) = start_scribbler(&rig);
    drop(dead);
    rig.client.fence(id).unwrap();
    assert_no_mark(&canvas, || rig.probe("n2"));
}

fn a_paused_client_is_fenced(setup: Setup) {
    let rig = setup.start();
    let canvas = canvas(&rig);
    let mut idle = rig.spawn(|parent| {
        let client = introduce(parent);
        let region = client.open(&parent.hear::<String>()).unwrap();
        region.write(0, &[1; 2 * STRIPE]).unwrap();
        parent.say("idle");
        hear_the_verdict(parent, &client, &region);
    });
    let idle_id = meet(&mut idle, "canvas");
    idle.expect("idle");
    let (busy, busy_id) = start_scribbler(&rig);

    idle.process().pause();
    busy.process().pause();
    rig.client.fence(idle_id).unwrap();
    // A thread that was stopped inside a mapping will finish its copy, so `fence` must wait for it.
    let hasty = rig.client.with_timeout(40 * SHORT).fence(busy_id);
    if hasty.is_err() {
        fails(hasty, TimedOut);
        busy.process().signal(Signal::CONT);
        rig.client.fence(busy_id).unwrap();
    }
    assert_no_mark(&canvas, || {
        for actor in [idle, busy] {
            actor.process().signal(Signal::CONT);
            dismiss(actor, setup.kind == Kind::Embedded);
        }
    });
}

#[test]
fn a_fenced_client_keeps_its_buffers_until_it_drops_them() {
    let cluster = Cluster::start(1, "--memory 16M");
    let (client, victim) = (cluster.attach("n1"), cluster.attach("n1"));
    let mut buffer = victim.buffer(10 * MIB).unwrap();
    buffer.fill(7);
    client.fence(victim.id()).unwrap();
    drop(victim);
    for _ in 0..20 {
        fails(client.create("successor", 10 << 20), yonder::ErrorKind::OutOfMemory);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(buffer.iter().all(|byte| *byte == 7));
    drop(buffer);
    until("its memory coming free", || client.create("successor", 10 << 20), Result::is_ok)
        .unwrap();
}
