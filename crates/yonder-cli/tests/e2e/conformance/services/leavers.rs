//! Senders that drop their handles and futures, and come back.

use yonder::ErrorKind::{Busy, Interrupted, TimedOut};

use super::*;

cases!(on [shm, tcp]: a_sender_that_reconnects_keeps_its_order_and_its_share, what_is_dropped_ends_in_time);

fn a_sender_that_reconnects_keeps_its_order_and_its_share(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, |parent| {
        let (client, first) = dial(parent);
        drop(first);
        let client = client.with_timeout(10 * BRIEF);
        let mut sent = 0_u32;
        let refusal = loop {
            let target = match client.connect("desk") {
                Ok(target) => target,
                Err(refusal) => break refusal,
            };
            for _ in 0..3 {
                target.send(&sent.to_le_bytes()).unwrap();
                sent += 1;
            }
            assert!(sent < 1000, "each new connection brought a new share");
        };
        assert_eq!(refusal.kind(), Busy, "{refusal}");
        parent.say(sent);
    });
    for number in 0..actor.hear::<u32>() {
        assert_eq!(service.receive().unwrap().bytes(), number.to_le_bytes());
    }
    actor.finish();
}

fn what_is_dropped_ends_in_time(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, |parent| {
        let (client, target) = dial(parent);
        let buffer = noisy_buffer(&client, 1, LONG);
        drop(target.with_timeout(BRIEF).call_async(Message::new().buffer(&buffer)));
        until(
            "the abandoned call's loan ending",
            || Arc::strong_count(&buffer),
            |&count| count == 1,
        );
        parent.say("given up");
        parent.expect("restarted");
        until("word of the end", || target.link(), Option::is_none);
        drop(target.send_async(b"last words"));
    });
    actor.expect("given up");
    fails(service.with_timeout(BRIEF).receive(), TimedOut);

    let mut waiting = service.receive_async();
    assert!(
        futures_lite::future::block_on(futures_lite::future::poll_once(&mut waiting)).is_none()
    );
    service.interrupt();
    drop(waiting);
    fails(service.try_receive(), Interrupted);

    drop(service);
    let service = serve(&rig);
    actor.say("restarted");
    assert_eq!(service.receive().unwrap().bytes(), b"last words");
    actor.finish();
}
