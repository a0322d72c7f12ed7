//! SIGKILL on either side, with every kind of transfer under way.

use std::{iter, thread};

use yonder::ErrorKind::Unreachable;
use yonder::Request;

use super::*;

cases!(a_dead_server_fails_what_was_under_way, a_dead_caller_leaves_whole_messages_or_none);

fn bulk() -> usize {
    scaled(4 * MIB, 256 * KIB)
}

fn a_dead_server_fails_what_was_under_way(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let mut server = rig.spawn_apart("n2", hold_everything);
    server.expect("serving");
    let target = client.connect("desk").unwrap();
    assert_route(&rig, &target);

    let buffer = noisy_buffer(client, 1, LONG);
    let received = target.call_into(b"received", client.buffer(LONG).unwrap());
    let offered = target.send_async(Message::new().buffer(&buffer));
    server.expect("holding");
    target.send(b"lost with the receiver").unwrap();
    let queued: Vec<_> = (0..BEYOND_A_SHARE).map(|_| target.call_async(b"queued")).collect();
    let unsent = target.call_async(&noise(2, LONG));
    drop(server);

    let error = fails(received.wait(), Unreachable);
    assert_mentions(&error.to_string(), "desk");
    assert!(error.may_have_happened());
    fails(offered.wait(), Unreachable);
    queued.into_iter().chain([unsent]).for_each(|call| drop(fails(call.wait(), Unreachable)));
    fails(target.flush(), Unreachable);
    target.flush().unwrap();
    until("the lent buffer coming back", || Arc::strong_count(&buffer), |&count| count == 1);
    drop(buffer);

    // And while requests and replies are being pulled and pushed.
    let (server, busy) = echo_apart(&rig);
    let bytes = noise(3, bulk());
    let start = |index| match index % 2 {
        0 => busy.call_async(&bytes),
        _ => busy.call_into(&bytes, client.buffer(bytes.len()).unwrap()),
    };
    server.actor.process().pause();
    let mut calls = (0..8).map(start).collect::<Vec<_>>().into_iter();
    server.actor.process().signal(rustix::process::Signal::CONT);
    for call in calls.by_ref().take(rng(1).usize(1..3)) {
        assert_same(&call.wait().unwrap(), &bytes);
    }
    drop(server);
    for outcome in calls.map(|call| call.wait()) {
        match outcome {
            Ok(reply) => assert_same(&reply, &bytes),
            Err(error) => assert_eq!(error.kind(), Unreachable, "{error}"),
        }
    }
    assert_nothing_left(client);
}

fn hold_everything(parent: &mut Parent) {
    let service = parent.connect().serve("desk").unwrap();
    parent.say("serving");
    let _held = (service.receive().unwrap(), service.receive_offer().unwrap());
    parent.say("holding");
    loop {
        thread::park();
    }
}

fn a_dead_caller_leaves_whole_messages_or_none(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let actor = caller(&rig, |parent| {
        let (client, target) = dial(parent);
        let _calls = [(); 4].map(|()| target.call_into(b"?", client.buffer(LONG).unwrap()));
        let _offered = target.send_async(&noise(1, LONG));
        loop {
            thread::park();
        }
    });
    let calls = [(); 4].map(|()| service.receive().unwrap());
    let offer = service.receive_offer().unwrap();
    let death = rig.client.watch(offer.sender()).unwrap();
    drop(actor);
    death.wait().unwrap();
    await_zero("the caller's pipe ending", &rig.client, |now| now.pipes);

    // This may be given the dead caller's memory, which must be neither read nor written for it.
    let heir = rig.region(8 * LONG);
    heir.write(0, &[0xEE; 8 * LONG]).unwrap();
    match offer.pull() {
        Ok(request) => assert_same(request.bytes(), &noise(1, LONG)),
        Err(error) => assert_eq!(error.kind(), Unreachable, "{error}"),
    }
    replies_to_the_dead_fail(&rig, &calls);
    assert_same(&contents(&heir), &[0xEE; 8 * LONG]);
    heir.free().unwrap();

    let mut actor = caller(&rig, stream);
    let first = service.reply_and_receive(&calls[3], b"to nobody").unwrap();
    actor.expect("streaming");
    let second = service.receive().unwrap();
    drop(actor);
    let last = caller(&rig, |parent| dial(parent).1.send_async(b"last").wait().unwrap());
    let rest = iter::repeat_with(|| service.receive().unwrap());
    let arrived = [first, second].into_iter().chain(rest);
    // A long message dies with its sender, and a short one that was behind it may still come.
    let mut sent = (0..STREAMED).map(streamed);
    for request in arrived.take_while(|request| request.bytes() != b"last") {
        assert!(sent.any(|bytes| bytes == request.bytes()), "torn or out of order: {request:?}");
    }
    last.finish();
    assert_no_buffer_left(&rig.client);
    drop((calls, service));
    assert_nothing_left(&rig.client);
}

fn replies_to_the_dead_fail(rig: &Rig, calls: &[Request]) {
    let buffer = noisy_buffer(&rig.client, 2, LONG);
    fails(calls[0].reply_async(Message::new().buffer(&buffer)).wait(), Unreachable);
    fails(calls[1].reply_async(Message::long().buffer(&buffer)).wait(), Unreachable);
    fails(calls[2].reply(b"short"), Unreachable);
}

const STREAMED: u64 = 16;

/// Long and short by turns.
fn streamed(number: u64) -> Vec<u8> {
    noise(number, if number.is_multiple_of(2) { bulk() } else { 8 })
}

fn stream(parent: &mut Parent) {
    let (_client, target) = dial(parent);
    let _deliveries: Vec<_> =
        (0..STREAMED).map(|number| target.send_async(&streamed(number))).collect();
    parent.say("streaming");
    loop {
        thread::park();
    }
}
