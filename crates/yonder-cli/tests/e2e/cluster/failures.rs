//! A node's crash or long pause fails only what involved it.

use yonder::ErrorKind::{Stale, Unreachable};
use yonder::{Batch, NodeState, Region, RegionOptions};

use crate::harness::*;

cases!(
    losing_the_first_stripe_spares_the_rest,
    losing_the_last_stripe_spares_the_rest,
    a_restart_ends_old_handles,
    a_long_pause_expels_a_node,
);
cases!(on [shm, tcp]: a_client_fails_when_its_daemons_die);

const SIZE: usize = 64 * KIB;

fn losing_the_first_stripe_spares_the_rest(setup: Setup) {
    lose_a_stripe(setup, "n2", "n3");
}

fn losing_the_last_stripe_spares_the_rest(setup: Setup) {
    lose_a_stripe(setup, "n3", "n2");
}

fn lose_a_stripe(setup: Setup, dead: &str, alive: &str) {
    let mut rig = setup.start();
    let region = rig.create(SIZE, &RegionOptions::named("striped").on(["n2", "n3"]));
    let bytes = noise(1, SIZE);
    region.write(0, &bytes).unwrap();
    let extent = |node| region.placement().into_iter().find(|extent| extent.node == node).unwrap();
    let (lost, kept) = (extent(dead).offset, extent(alive));

    rig.cluster.kill(dead);
    rig.cluster.await_state(&rig.client, dead, NodeState::Down);
    let reopened = rig.cluster.attach(alive).open("striped").unwrap();
    for handle in [&region, &reopened] {
        let read = until("the stripe failing", || handle.read(lost, &mut [0]), Result::is_err);
        assert_mentions(&fails(read, Unreachable).to_string(), dead);
        let mut stripe = vec![0; kept.len as usize];
        handle.read(kept.offset, &mut stripe).unwrap();
        assert_same(&stripe, &bytes[kept.offset as usize..][..stripe.len()]);
    }
    until("placement showing the loss", || extent(dead), |extent| extent.link.is_none());

    // In an ordered batch, nothing takes effect after a failure.
    region.write(kept.offset, &[0; 8]).unwrap();
    let mut batch = Batch::ordered();
    fails(
        batch.write(&region, lost, &[1; 8]).write(&region, kept.offset, &[1; 8]).run(),
        Unreachable,
    );
    rig.client.settle().unwrap();
    assert_eq!(region.fetch_add(kept.offset, 0).unwrap(), 0);

    rig.client.free("striped").unwrap();
    until("the survivor emptying", || usage(&rig.client, alive), |now| now.memory_used == 0);
    rig.create(SIZE, &RegionOptions::named("striped").on([alive]));
}

/// Asserts that `n2`, which has lost its memory, serves again and is out of `old`'s reach.
fn assert_reborn(rig: &Rig, old: &Region) {
    rig.cluster.await_state(&rig.client, "n2", NodeState::Up);
    until("n2 being empty", || usage(&rig.client, "n2"), |now| now.memory_used == 0);
    let new = rig.region(SIZE);
    assert_same(&contents(&new), &[0; SIZE]);
    new.write(0, &noise(2, SIZE)).unwrap();

    let mut seen = [0; 8];
    let read = || {
        let result = old.read(0, &mut seen);
        assert_ne!(seen, noise(2, SIZE)[..8], "an old handle read a new region");
        result
    };
    let read = until("the old handle failing", read, Result::is_err);
    for error in [read.unwrap_err(), old.write(0, &[1; SIZE]).unwrap_err()] {
        assert!([Unreachable, Stale].contains(&error.kind()), "{error}");
    }
    assert_same(&contents(&new), &noise(2, SIZE));
}

fn a_restart_ends_old_handles(setup: Setup) {
    let mut rig = setup.start();
    let old = rig.named("old", SIZE);
    old.write(0, &noise(1, SIZE)).unwrap();
    rig.cluster.kill("n2");
    rig.cluster.await_state(&rig.client, "n2", NodeState::Down);
    rig.cluster.restart("n2");
    assert_reborn(&rig, &old);
}

fn a_long_pause_expels_a_node(setup: Setup) {
    let rig = setup.start();
    let old = rig.named("old", SIZE);
    old.write(0, &noise(1, SIZE)).unwrap();
    rig.cluster.pause("n2");
    rig.cluster.await_state(&rig.client, "n2", NodeState::Down);
    rig.probe("n3");
    // Mapped or not, memory that the cluster has given up must be out of reach.
    fails(until("the old handle failing", || old.write(0, &[1]), Result::is_err), Unreachable);
    rig.cluster.resume("n2");
    assert_reborn(&rig, &old);
}

#[test]
fn a_buffer_keeps_its_bytes_when_its_daemon_stops() {
    let mut cluster = Cluster::start(1, "");
    let client = cluster.attach("n1");
    let buffers = [100, MIB].map(|len| {
        let mut buffer = client.buffer(len).unwrap();
        buffer.copy_from_slice(&noise(1, len));
        buffer
    });
    cluster.stop("n1").ok();
    fails(client.status(), Unreachable);
    buffers.iter().for_each(|buffer| assert_same(buffer, &noise(1, buffer.len())));
}

fn a_client_fails_when_its_daemons_die(setup: Setup) {
    let mut rig = setup.start();
    let region = rig.region(SIZE);
    for name in ["n1", "n2", "n3"] {
        rig.cluster.kill(name);
    }
    let read = until("the handle failing", || region.read(0, &mut [0]), Result::is_err);
    fails(read, Unreachable);
    fails(region.write_async(0, vec![0; 8]).wait(), Unreachable);
}
