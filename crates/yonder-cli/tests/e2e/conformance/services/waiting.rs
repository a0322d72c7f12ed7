//! The ways to wait for a request, and to stop waiting.

use std::sync::mpsc;
use std::{panic, thread};

use futures_lite::future::{block_on, poll_once};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use yonder::ErrorKind::{Interrupted, NotFound, Refused, Stale, TimedOut, Unreachable};
use yonder::{Address, Request};

use super::*;

cases!(a_receive_can_be_polled_interrupted_and_closed, a_callback_can_be_passed_on);

fn a_receive_can_be_polled_interrupted_and_closed(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, send_on_demand);
    assert!(service.try_receive().unwrap().is_none());
    refused(service.with_timeout(BRIEF).receive(), TimedOut, "no request");

    interrupts_end_waits(&service);
    cancelling_loses_nothing(&service, &mut actor);
    the_descriptor_wakes_an_event_loop(&service, &mut actor);

    actor.say(0);
    let received = service.receive().unwrap();
    actor.expect("more are on their way");
    service.close();
    assert!(is_readable(&service, PATIENCE), "an event loop would never learn of the end");
    fails(service.receive(), Stale);
    fails(service.try_receive(), Stale);
    fails(block_on(service.receive_async()), Stale);
    received.reply(&noise(1, LONG)).unwrap();
    actor.finish();
    drop((received, service));
    assert_nothing_left(&rig.client);
}

fn interrupts_end_waits(service: &Service) {
    service.interrupt();
    refused(service.receive(), Interrupted, "interrupt");
    assert!(service.try_receive().unwrap().is_none(), "one interrupt counted twice");

    let mut futures = [(); 2].map(|()| service.receive_async());
    assert!(futures.iter_mut().all(|future| block_on(poll_once(future)).is_none()));
    service.interrupt();
    futures.into_iter().for_each(|future| drop(fails(block_on(future), Interrupted)));

    thread::scope(|scope| {
        let blocked = scope.spawn(|| service.receive_offer().map(drop));
        // Long enough for the other thread to fall asleep.
        fails(service.with_timeout(BRIEF).receive(), TimedOut);
        service.interrupt();
        fails(blocked.join().unwrap(), Interrupted);
    });
}

fn cancelling_loses_nothing(service: &Service, sender: &mut Actor) {
    for len in [8, 10 * LONG] {
        let mut idle = service.receive_async();
        assert!(block_on(poll_once(&mut idle)).is_none());
        sender.say(len);
        sender.expect("sent");
        drop(idle);
        let attempt = || block_on(poll_once(service.receive_async())).ok_or("pending");
        assert_same(eventually("a message", attempt).unwrap().bytes(), &noise(1, len));
    }
}

fn the_descriptor_wakes_an_event_loop(service: &Service, sender: &mut Actor) {
    for len in [8, LONG, 9].into_iter().cycle().take(scaled(60, 6)) {
        let quiet = || {
            assert!(service.try_receive().unwrap().is_none());
            !is_readable(service, Duration::ZERO)
        };
        until("the descriptor falling quiet", quiet, |&quiet| quiet);
        sender.say(len);
        assert_same(next_event(service).unwrap().bytes(), &noise(1, len));
        sender.expect("sent");
    }
    // It stays readable until all have been taken.
    for len in 1..=3 {
        sender.say(len);
        sender.expect("sent");
    }
    (1..=3).for_each(|len| assert_same(next_event(service).unwrap().bytes(), &noise(1, len)));
    service.interrupt();
    fails(next_event(service), Interrupted);
}

/// Receives as an event loop does, only when the descriptor says so.
fn next_event(service: &Service) -> yonder::Result<Request> {
    let attempt = || {
        assert!(is_readable(service, PATIENCE), "the descriptor never became readable");
        service.try_receive().transpose().ok_or("nothing to report")
    };
    eventually("an event", attempt)
}

fn is_readable(service: &Service, within: Duration) -> bool {
    let mut descriptors = [PollFd::from_borrowed_fd(service.fd().unwrap(), PollFlags::IN)];
    poll(&mut descriptors, Some(&Timespec::try_from(within).unwrap())).unwrap() == 1
}

/// Sends a message of each length that it hears. After a zero, it meets a service that closes.
fn send_on_demand(parent: &mut Parent) {
    let (_client, target) = dial(parent);
    while let len @ 1.. = parent.hear() {
        drop(target.send_async(&noise(1, len)));
        parent.say("sent");
    }
    let received = target.call_async(b"received");
    let call = target.call_async(b"not received");
    let delivery = target.send_async(&noise(1, LONG));
    parent.say("more are on their way");
    refused(call.wait(), Unreachable, "desk");
    refused(delivery.wait(), Unreachable, "desk");
    assert_same(&received.wait().unwrap(), &noise(1, LONG));
}

fn a_callback_can_be_passed_on(setup: Setup) {
    let rig = setup.start();
    let (events, seen) = mpsc::channel();
    let handler = move |request: Request| match request.bytes() {
        b"panic" => panic::resume_unwind(Box::new("the handler is broken")),
        bytes if request.is_call() => request.reply(bytes).unwrap(),
        bytes => events.send((request.sender(), bytes.to_vec(), thread::current().id())).unwrap(),
    };
    let callback = rig.client.callback(handler).unwrap();
    assert!(rig.client.services().unwrap().is_empty(), "a callback has no name to list");

    // The address reaches its user by way of a third process.
    let (_relay, relay) = echo_apart(&rig);
    let relayed = relay.call(&callback.address().to_bytes()).unwrap();
    let mut actor = rig.spawn_apart("n3", notify);
    actor.say(Address::from_bytes(relayed.bytes().try_into().unwrap()));
    actor.expect(&intended_route(&rig));
    let notifier = actor.hear();
    for len in [8, LONG] {
        let (sender, bytes, thread) = seen.recv_timeout(PATIENCE).unwrap();
        assert!(sender == notifier && thread != thread::current().id());
        assert_same(&bytes, &noise(1, len));
    }

    actor.expect("done");
    drop(callback);
    assert!(seen.try_recv() == Err(mpsc::TryRecvError::Disconnected), "the handler lives on");
    actor.say("dropped");
    actor.finish();
}

fn notify(parent: &mut Parent) {
    let client = parent.connect();
    let address = parent.hear();
    let target = client.connect_to(address).unwrap();
    parent.say(route(&target));
    parent.say(client.id());
    target.send(&noise(1, 8)).unwrap();
    fails(target.call(b"panic"), Refused);
    target.send(&noise(1, LONG)).unwrap();
    assert_same(&target.call(b"still there").unwrap(), b"still there");
    parent.say("done");
    parent.expect("dropped");
    assert_ended(&target);
    refused(client.connect_to(address), NotFound, "ended");
}
