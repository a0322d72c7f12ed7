//! A receiver that falls behind.

use std::iter;

use yonder::ErrorKind::{Busy, TimedOut};

use super::*;

cases!(a_full_receiver_slows_only_the_sender_that_filled_it);
// The caller's own library keeps these bounds.
cases!(on [shm, tcp]: calls_under_way_are_bounded);

/// Small messages run out of slots first, and large ones out of bytes.
const LENS: [usize; 2] = [8, 32 * KIB];

fn numbered(number: u64, len: usize) -> Vec<u8> {
    [&number.to_ne_bytes()[..], &noise(number, len - 8)].concat()
}

fn a_full_receiver_slows_only_the_sender_that_filled_it(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let (_echo, bystander) = echo_apart(&rig);
    let mut actor = caller(&rig, flood);

    for len in LENS {
        actor.say("flood");
        let accepted: u64 = actor.hear();
        let share = (512 * KIB / len).min(512) as u64;
        assert!((share / 2..=share * 2).contains(&accepted), "{accepted} messages of {len} bytes");
        // The link that the flood came over is still free.
        assert_same(&bystander.call(b"unhindered").unwrap(), b"unhindered");

        actor.say("go on");
        let mut others_turn = None;
        let mut number = 0;
        for turn in 0..=3 * accepted {
            let request = service.receive().unwrap();
            if request.bytes() == b"from another client" {
                others_turn = Some(turn);
            } else {
                // No gap, and no trace of the send that timed out.
                assert_same(request.bytes(), &numbered(number, len));
                number += 1;
            }
        }
        let turn = others_turn.expect("the other client's message was lost");
        assert!(turn < accepted, "the other client waited behind all {turn} of the flood");
    }
    actor.finish();
    assert!(service.try_receive().unwrap().is_none());
}

fn flood(parent: &mut Parent) {
    let (_client, target) = dial(parent);
    let other = parent.connect().connect("desk").unwrap();
    let hasty = target.with_timeout(BRIEF);
    for len in LENS {
        parent.expect("flood");
        let mut accepted = 0;
        let full = loop {
            match hasty.send(&numbered(accepted, len)) {
                Ok(()) => accepted += 1,
                Err(error) => break error,
            }
            assert!(accepted < 5000, "the receiver's queue has no bound");
        };
        refused(Err::<(), _>(full), TimedOut, "desk");
        other.send(b"from another client").unwrap();
        refused(hasty.send(&vec![0xEE; len]), TimedOut, "desk");
        parent.say(accepted);

        parent.expect("go on");
        (accepted..3 * accepted).for_each(|number| target.send(&numbered(number, len)).unwrap());
        target.flush().unwrap();
    }
}

fn calls_under_way_are_bounded(setup: Setup) {
    const MOST: usize = 16_384;
    let rig = setup.start();
    // Attached, because a guest that is paused for long loses its lease.
    let server = Echo::serve("echo", |script| rig.spawn_at("n2", script));
    let target = rig.client.connect("echo").unwrap();
    assert_route(&rig, &target);
    let piece = noise(1, 32 * KIB);

    // At most 64 MiB wait, besides the share at the receiver.
    for (bytes, fitting, excessive) in [(&piece[..8], MOST, MOST), (&piece[..], 2000, 2100)] {
        server.actor.process().pause();
        let calls: Vec<_> =
            iter::repeat_with(|| target.call_async(bytes)).take(excessive).collect();
        let excess = target.call_async(bytes);
        server.actor.process().signal(rustix::process::Signal::CONT);
        refused(excess.wait(), Busy, "echo");
        for (index, call) in calls.into_iter().enumerate() {
            match call.wait() {
                outcome @ Err(_) if index >= fitting => refused(outcome, Busy, "echo"),
                outcome => assert_same(&outcome.unwrap(), bytes),
            }
        }
    }
    assert_eq!(who(&target), server.client);
}
