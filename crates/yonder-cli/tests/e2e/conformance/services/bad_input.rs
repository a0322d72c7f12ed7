//! Handlers that misbehave and messages that are too large: a clear error, and nothing leaked.

use std::panic::{self, AssertUnwindSafe};

use futures_lite::future::block_on;
use yonder::ErrorKind::{InvalidInput, OutOfRange, Refused, TimedOut, TooLarge, Unreachable};
use yonder::{MAX_ITEMS, MAX_PAYLOAD_LEN, MAX_SHORT_LEN};

use super::*;

cases!(a_bad_handler_fails_only_its_call, oversized_messages_are_refused);

fn a_bad_handler_fails_only_its_call(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, call_a_bad_handler);
    let next = || service.receive().unwrap();

    let request = next();
    request.refuse("closed for lunch").unwrap();
    refused(request.reply(b"after all"), InvalidInput, "");
    let request = next();
    let handler = AssertUnwindSafe(move || {
        let _held = request;
        panic::resume_unwind(Box::new("the handler is broken"))
    });
    panic::catch_unwind(handler).unwrap_err();
    (0..BEYOND_A_SHARE).for_each(|_| drop(next()));

    let request = next();
    request.reply(b"first").unwrap();
    refused(request.reply(&noise(1, LONG)), InvalidInput, "");
    refused(request.reply_async(b"third").wait(), InvalidInput, "");
    refused(request.refuse("fourth"), InvalidInput, "");
    let message = next();
    refused(message.reply(b"unasked"), InvalidInput, "message");

    // Their caller has given up by the time that it makes the last call.
    let [short, long, abandoned, last] = [(); 4].map(|()| next());
    short.reply(b"late").unwrap();
    // Its return buffer is being taken back.
    long.reply(&noise(1, LONG)).unwrap_or_else(|error| assert_eq!(error.kind(), Unreachable));
    abandoned.reply(&noise(1, LONG)).unwrap();
    last.reply(b"on time").unwrap();

    actor.expect("done");
    assert_no_buffer_left(&rig.client);
    assert!(service.try_receive().unwrap().is_none(), "a call was repeated");
    actor.say("leave");
    actor.finish();
}

fn call_a_bad_handler(parent: &mut Parent) {
    let (client, target) = dial(parent);
    assert_mentions(&fails(target.call(b"?"), Refused).to_string(), "closed for lunch");
    let panicked = fails(target.call(&noise(1, LONG)), Refused);
    assert!(panicked.may_have_happened(), "the handler did run: {panicked}");
    let dropped: Vec<_> = (0..BEYOND_A_SHARE).map(|_| target.call_async(&[0; KIB])).collect();
    dropped.into_iter().for_each(|call| drop(fails(call.wait(), Refused)));

    assert_same(&target.call(b"twice").unwrap(), b"first");
    target.send(b"no call").unwrap();
    target.flush().unwrap();

    let hasty = target.with_timeout(BRIEF);
    let unanswered = fails(hasty.call(b"?"), TimedOut);
    assert_mentions(&unanswered.to_string(), "desk");
    assert!(unanswered.may_have_happened());
    fails(block_on(hasty.call_into(b"?", client.buffer(LONG).unwrap())), TimedOut);
    drop(target.call_async(b"?"));
    assert_same(&target.call(b"?").unwrap(), b"on time");
    parent.say("done");
    parent.expect("leave");
}

const LIMIT: usize = 1000;

fn oversized_messages_are_refused(setup: Setup) {
    let rig = setup.start();
    let desk = serve(&rig);
    let narrow = serve_with(&rig, ServiceOptions::named("narrow").max_len(LIMIT as u64));
    let mut actor = caller(&rig, send_too_much);

    // The receivers see nothing of what was refused.
    let request = narrow.receive().unwrap();
    assert_same(request.bytes(), &[1; LIMIT]);
    request.reply(b"fits").unwrap();
    let request = desk.receive().unwrap();
    assert_same(request.bytes(), b"last");
    let too_long = Message::short().item(&[0; MAX_SHORT_LEN + 1]);
    refused(request.reply(too_long), TooLarge, &MAX_SHORT_LEN.to_string());

    actor.expect("done");
    assert_no_buffer_left(&rig.client);
    actor.say("leave");
    actor.finish();
}

fn send_too_much(parent: &mut Parent) {
    let (client, desk) = dial(parent);
    let narrow = client.connect("narrow").unwrap();
    let limit = LIMIT.to_string();
    let calls: Vec<_> = (0..BEYOND_A_SHARE).map(|_| narrow.call_async(&[0; LIMIT + 1])).collect();
    calls.into_iter().for_each(|call| refused(call.wait(), TooLarge, &limit));
    refused(narrow.send_async(&[0; LIMIT + 1]).wait(), TooLarge, &limit);
    refused(narrow.send(&noise(1, LONG)), TooLarge, &limit);
    // A short send may have returned before it is refused.
    let sent = narrow.send(&[0; LIMIT + 1]).and_then(|()| narrow.flush());
    assert_mentions(&fails(sent, TooLarge).to_string(), &limit);
    narrow.flush().unwrap();
    assert_same(&narrow.call(&[1; LIMIT]).unwrap(), b"fits");

    let halves = items(1, &[MAX_SHORT_LEN / 2, MAX_SHORT_LEN / 2 + 1]);
    let too_long = with_items(Message::short(), &halves);
    refused(desk.send(too_long.clone()), TooLarge, &MAX_SHORT_LEN.to_string());
    refused(desk.call(too_long), TooLarge, &MAX_SHORT_LEN.to_string());
    let crumbs = items(1, &[1; MAX_ITEMS + 1]);
    for form in [Message::new(), Message::short(), Message::long()] {
        refused(desk.call(with_items(form, &crumbs)), TooLarge, &MAX_ITEMS.to_string());
    }

    let len = MAX_PAYLOAD_LEN as usize / MAX_ITEMS + 1;
    let buffer = Arc::new(client.buffer(len).unwrap());
    for (start, end) in [(0, len + 1), (9, 8), (usize::MAX - 1, usize::MAX)] {
        refused(desk.send(Message::new().buffer_range(&buffer, start..end)), OutOfRange, "");
    }
    let huge = (0..MAX_ITEMS).fold(Message::new(), |message, _| message.buffer(&buffer));
    let huge = desk.call_async(huge);
    assert!(fails(desk.call(b"last"), TooLarge).may_have_happened(), "the handler did run");
    refused(huge.wait(), TooLarge, &MAX_PAYLOAD_LEN.to_string());
    drop(buffer);
    parent.say("done");
    parent.expect("leave");
}
