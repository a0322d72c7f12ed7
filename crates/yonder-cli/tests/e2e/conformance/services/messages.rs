//! Messages arrive whole and in order, and their senders learn when.

use std::collections::HashMap;

use futures_lite::future::{block_on, poll_once};
use yonder::ErrorKind::{Refused, TimedOut};

use super::*;

cases!(each_senders_messages_arrive_in_order, a_sender_learns_when_its_buffers_are_free);

fn count() -> u64 {
    scaled(1500, 100)
}

/// Mostly short, so that they would overtake the long ones if they could.
fn numbered(number: u64) -> Vec<Vec<u8>> {
    let mut rng = rng(number);
    let most = if rng.u8(..10) == 0 { 2 * LONG } else { 200 };
    let lens: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..most)).collect();
    [vec![number.to_ne_bytes().into()], items(number, &lens)].concat()
}

fn each_senders_messages_arrive_in_order(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let senders = [(); 2].map(|()| caller(&rig, send_in_every_way));

    let mut counts = HashMap::new();
    for turn in 0..2 * count() {
        let request = match turn % 5 {
            0 => block_on(service.receive_async()),
            1 => service.receive_offer().and_then(|offer| offer.pull()),
            _ => service.receive(),
        };
        let request = request.unwrap();
        let number = counts.entry(request.sender()).or_insert(0);
        assert_eq!(word(request.bytes(), 0), *number);
        let expected = numbered(*number);
        assert_items(request.items(), &expected);
        assert!(request.lens().eq(expected.iter().map(Vec::len)) && !request.is_call());
        *number += 1;
    }
    for mut sender in senders {
        assert_eq!(counts[&sender.hear()], count());
        sender.finish();
    }
    assert!(service.try_receive().unwrap().is_none());
}

fn send_in_every_way(parent: &mut Parent) {
    let (client, target) = dial(parent);
    let mut deliveries = Vec::new();
    for number in 0..count() {
        let items = numbered(number);
        let form = if number % 13 == 0 { Message::long() } else { Message::new() };
        match number % 4 {
            0 => target.send(with_items(form, &items)).unwrap(),
            _ => deliveries.push(target.send_async(with_items(form, &items))),
        }
    }
    target.flush().unwrap();
    deliveries.into_iter().for_each(|delivery| delivery.wait().unwrap());
    parent.say(client.id());
}

fn a_sender_learns_when_its_buffers_are_free(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, lend_buffers);

    actor.expect("sent");
    assert_same(service.receive().unwrap().bytes(), b"short");
    let offer = service.receive_offer().unwrap();
    actor.say("offered");
    actor.expect("still lent");
    let whole = noise(1, LONG);
    let expected = [b"head".into(), whole.clone(), whole[5..LONG - 9].into(), noise(2, LONG)];
    assert_items(offer.pull().unwrap().items(), &expected);
    assert_same(service.receive().unwrap().bytes(), &[0x11; LONG]);
    drop(service.receive_offer().unwrap());
    let undecided = service.receive_offer().unwrap();
    actor.expect("a flush waits for the verdict");
    drop(undecided);

    // A send that gave up may still be pulled, but never with other bytes in it.
    let offer = service.receive_offer().unwrap();
    actor.expect("gave up");
    if let Ok(request) = offer.pull() {
        assert_same(request.bytes(), &noise(3, LONG));
    }
    assert_same(service.receive().unwrap().bytes(), &noise(4, LONG));
    assert_no_buffer_left(&rig.client);
    actor.say("leave");
    actor.finish();
}

fn lend_buffers(parent: &mut Parent) {
    let (client, target) = dial(parent);
    let mut short = target.send_async(b"short");
    let (mut buffer, mut slice) = (noisy_buffer(&client, 1, LONG), noise(2, LONG));
    let message = Message::new().item(b"head").buffer(&buffer).buffer_range(&buffer, 5..LONG - 9);
    let mut long = target.send_async(message.item(&slice));
    slice.fill(0xEE);
    fails(target.with_timeout(BRIEF).flush(), TimedOut);
    assert!(block_on(poll_once(&mut short)).is_none(), "delivered before it was received");
    parent.say("sent");

    parent.expect("offered");
    block_on(short).unwrap();
    assert!(block_on(poll_once(&mut long)).is_none(), "delivered before it was pulled");
    assert!(Arc::get_mut(&mut buffer).is_none(), "a lent buffer can be written");
    assert!(usage(&client, client.node_name()).loans > 0);
    parent.say("still lent");
    block_on(long).unwrap();
    Arc::get_mut(&mut buffer).expect("a delivered message kept its buffer").fill(0x11);
    target.send(Message::new().buffer(&buffer)).unwrap();
    assert!(Arc::get_mut(&mut buffer).is_some(), "a sent message kept its buffer");

    refused(target.send(Message::new().buffer(&buffer)), Refused, "desk");
    until("a refused buffer coming back", || Arc::strong_count(&buffer), |&count| count == 1);
    drop(buffer);
    target.send(b"short, and refused").unwrap();
    fails(target.with_timeout(BRIEF).flush(), TimedOut);
    parent.say("a flush waits for the verdict");
    fails(target.flush(), Refused);
    target.flush().unwrap();

    let late =
        fails(target.with_timeout(scaled(3 * BRIEF, 10 * BRIEF)).send(&noise(3, LONG)), TimedOut);
    assert!(late.may_have_happened());
    let next = target.send_async(&noise(4, LONG));
    parent.say("gave up");
    next.wait().unwrap();
    parent.expect("leave");
}
