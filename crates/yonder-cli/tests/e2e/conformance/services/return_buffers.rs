//! Callers that say where the reply goes.

use yonder::ErrorKind::TooLarge;

use super::*;

cases!(a_reply_fills_its_return_buffer);

const ROOM: usize = 3 * LONG;
const UNTOUCHED: u8 = 0xEE;

/// The lengths of a reply's items, whether the server makes it a long one, and whether it is pushed.
const FITTING: [(&[usize], bool, bool); 5] = [
    (&[5, 0, 900], false, false),
    (&[5, LONG, 0, LONG], false, true),
    (&[ROOM], false, true),
    (&[5, LONG, 0, LONG], true, false),
    (&[7], true, false),
];
/// The room offered, the reply's length, and whether the server makes it a long one.
const TOO_LARGE: [(usize, usize, bool); 3] =
    [(8, 9, false), (LONG, LONG + 1, false), (LONG, LONG + 1, true)];

fn form<'a>(long: bool) -> Message<'a> {
    if long { Message::long() } else { Message::new() }
}

fn a_reply_fills_its_return_buffer(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, offer_return_buffers);

    for (lens, long, _) in FITTING {
        let request = service.receive().unwrap();
        assert_eq!(request.return_buffer_len(), Some(ROOM));
        assert_same(request.bytes(), &noise(1, lens[0]));
        request.reply(with_items(form(long), &items(2, lens))).unwrap();
    }
    for (_, len, long) in TOO_LARGE {
        let reply = service.receive().unwrap().reply(form(long).item(&noise(2, len)));
        refused(reply, TooLarge, "return buffer");
    }

    // Pushed, pulled into a return buffer, and pulled into fresh memory.
    let mut buffer = noisy_buffer(&rig.client, 3, LONG);
    for long in [false, true, false] {
        service.receive().unwrap().reply_async(form(long).buffer(&buffer)).wait().unwrap();
        let bytes = Arc::get_mut(&mut buffer).expect("a delivered reply kept its buffer");
        // The caller would see this, were the reply not in its hands by now.
        bytes.fill(0);
        actor.expect("intact");
        bytes.copy_from_slice(&noise(3, LONG));
    }
    drop(buffer);
    assert_no_buffer_left(&rig.client);
    actor.say("leave");
    actor.finish();
}

fn offer_return_buffers(parent: &mut Parent) {
    let (client, target) = dial(parent);
    let mut buffer = client.buffer(ROOM).unwrap();
    let address = buffer.as_ptr();
    for (lens, _, pushed) in FITTING {
        buffer.fill(UNTOUCHED);
        let reply = target.call_into(&noise(1, lens[0]), buffer).wait().unwrap();
        assert_items(reply.items(), &items(2, lens));
        assert_eq!((reply.was_pushed(), reply.as_ptr()), (pushed, address), "{lens:?}");
        buffer = reply.into_buffer().unwrap();
        let mut expected = items(2, lens).concat();
        expected.resize(ROOM, UNTOUCHED);
        assert_same(&buffer, &expected);
    }
    drop(buffer);
    for (room, ..) in TOO_LARGE {
        let error = fails(target.call_into(b"?", client.buffer(room).unwrap()).wait(), TooLarge);
        assert_mentions(&error.to_string(), "return buffer");
        assert!(error.may_have_happened(), "the handler did run: {error}");
    }

    for offered in [true, true, false] {
        let call = match offered {
            true => target.call_into(b"?", client.buffer(LONG).unwrap()),
            false => target.call_async(b"?"),
        };
        let reply = call.wait().unwrap();
        assert_same(&reply, &noise(3, LONG));
        assert_eq!(reply.into_buffer().is_some(), offered);
        parent.say("intact");
    }
    parent.expect("leave");
}
