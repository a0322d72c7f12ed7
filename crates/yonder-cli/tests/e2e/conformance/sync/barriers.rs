//! Barriers: their rounds, their parties, and the loss of one.

use std::thread;

use yonder::ErrorKind::{InvalidInput, MemberLost, TimedOut};
use yonder::{Barrier, Client, NodeState, Result};

use super::{SHORT, assert_nothing_leaks, introduce, meet};
use crate::harness::*;

cases!(a_barrier_holds_every_round, a_lost_member_is_named);
cases!(on [shm, tcp]: a_barrier_outlives_its_home);

fn join(client: &Client) -> Barrier {
    client.barrier("meeting", 3).unwrap()
}

#[track_caller]
fn await_arrivals(barrier: &Barrier, count: usize) {
    until("the arrivals", || barrier.waiting().unwrap(), |&waiting| waiting == count);
}

/// Lets all wait at once, and returns the round that they agree on.
#[track_caller]
fn pass(parties: [&Barrier; 3]) -> u64 {
    let rounds = thread::scope(|scope| {
        parties.map(|party| scope.spawn(|| party.wait().unwrap())).map(|wait| wait.join().unwrap())
    });
    assert_eq!(rounds, [rounds[0]; 3]);
    rounds[0]
}

fn a_barrier_holds_every_round(setup: Setup) {
    let rig = setup.start();
    let clients = [rig.client.clone(), rig.sibling(), rig.cluster.attach("n3")];
    rig.named("arrivals", 8);
    let rounds = scaled(100, 5);
    let [a, b, c] = clients.each_ref().map(join);
    assert_eq!((a.name(), a.parties()), ("meeting", 3));
    thread::scope(|scope| {
        for (client, party) in clients.iter().zip([&a, &b, &c]) {
            scope.spawn(move || {
                let arrivals = client.open("arrivals").unwrap();
                for round in 0..rounds {
                    // Anyone who left a round early would come before the last of that round.
                    assert_eq!(arrivals.fetch_add(0, 1).unwrap() / 3, round);
                    assert_eq!(party.wait().unwrap(), round);
                }
            });
        }
    });

    // If an arrival outlived its timeout, the third of these would pass.
    for party in [&a, &b, &c] {
        refused(party.with_timeout(SHORT).wait(), TimedOut, "meeting");
        await_arrivals(party, 0);
    }
    wrong_counts_are_refused(&rig.client);
    assert_eq!(pass([&a, &b, &c]), rounds);
    drop((a, b, c));
    assert_nothing_leaks(&rig.client);

    // The name is free for another count.
    let alone = rig.client.barrier("meeting", 1).unwrap();
    assert_eq!([alone.wait().unwrap(), alone.wait().unwrap()], [0, 1]);
}

fn wrong_counts_are_refused(client: &Client) {
    for parties in [0, 2, 3, 4] {
        refused(client.barrier("meeting", parties), InvalidInput, "meeting");
    }
    fails(client.barrier("nobody", 0), InvalidInput);
    fails(client.barrier("", 1), InvalidInput);
    // With room to spare, only the count can be at fault.
    let _first = client.barrier("pair", 2).unwrap();
    refused(client.barrier("pair", 3), InvalidInput, "2");
}

fn a_lost_member_is_named(setup: Setup) {
    let rig = setup.start();
    let (a, b) = (join(&rig.client), join(&rig.cluster.attach("n3")));
    let names = |wait: Result<u64>, lost: yonder::ClientId| {
        assert_mentions(&fails(wait, MemberLost).to_string(), &lost.to_string());
    };

    // `a` is waiting when the member is killed, and `b` comes later.
    let mut victim = rig.spawn(|parent| {
        let client = introduce(parent);
        let barrier = client.barrier(&parent.hear::<String>(), 3).unwrap();
        parent.say("joined");
        barrier.wait().unwrap();
    });
    let id = meet(&mut victim, "meeting");
    victim.expect("joined");
    thread::scope(|scope| {
        let waiting = scope.spawn(|| a.wait());
        await_arrivals(&b, 2);
        drop(victim);
        names(waiting.join().unwrap(), id);
    });
    names(b.wait(), id);

    // Each is told once, and the place is free.
    let sibling = rig.sibling();
    let c = join(&sibling);
    let round = pass([&a, &b, &c]);

    // A member that leaves between rounds is lost as well.
    drop(c);
    names(a.wait(), sibling.id());
    names(b.wait(), sibling.id());
    assert_eq!(pass([&a, &b, &join(&sibling)]), round + 1);
    drop((a, b));
    assert_nothing_leaks(&rig.client);
}

fn a_barrier_outlives_its_home(setup: Setup) {
    let mut rig = setup.start();
    let mut pairs =
        (0..100).map(|number| rig.client.barrier(&format!("pair {number}"), 2).unwrap());
    let a = loop {
        let barrier = pairs.next().expect("no barrier has that home");
        if usage(&rig.client, "n2").locks > 0 {
            break barrier;
        }
        drop(barrier);
        assert_nothing_leaks(&rig.client);
    };
    let b = rig.cluster.attach("n3").barrier(a.name(), 2).unwrap();
    let pass = || {
        thread::scope(|scope| {
            let other = scope.spawn(|| b.wait().unwrap());
            [a.wait().unwrap(), other.join().unwrap()]
        })
    };
    assert_eq!(pass(), [0, 0]);

    thread::scope(|scope| {
        let waiting = scope.spawn(|| a.wait());
        await_arrivals(&b, 1);
        rig.cluster.kill("n2");
        let error = waiting.join().unwrap().expect_err("one party passed alone");
        assert_ne!(error.kind(), TimedOut, "{error}");
        assert_mentions(&error.to_string(), a.name());
    });
    rig.cluster.await_state(&rig.client, "n2", NodeState::Down);
    assert_eq!([pass(), pass()], [[0, 0], [1, 1]]);
    drop((a, b));
    assert_nothing_leaks(&rig.client);
}
