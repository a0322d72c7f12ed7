//! Receivers that say where each item goes.

use std::ops::Range;

use yonder::ErrorKind::{OutOfRange, TooLarge};
use yonder::{BytesMut, Request};

use super::*;

cases!(items_land_in_their_windows_or_nowhere);

const SHORT_LENS: [usize; 3] = [5, 0, 900];
const LONG_LENS: [usize; 3] = [5, 2 * LONG, LONG];
const UNTOUCHED: u8 = 0xEE;

/// One way to receive a message into ranges of some memory. It returns all of that memory.
type Way = fn(&Rig, &Service, &[Range<usize>]) -> (yonder::Result<Request>, Vec<u8>);

const WAYS: [Way; 4] = [
    |_, service, ranges| into_slices(ranges, |windows| service.receive_into(windows)),
    |_, service, ranges| into_slices(ranges, |windows| service.receive_offer()?.pull_into(windows)),
    |_, service, ranges| into_ranges(service, vec![0; ROOM], ranges),
    |rig, service, ranges| into_ranges(service, rig.client.buffer(ROOM).unwrap(), ranges),
];
const ROOM: usize = 4 * LONG;

fn items_land_in_their_windows_or_nowhere(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, send_to_windows);

    for lens in [SHORT_LENS, LONG_LENS] {
        // Backwards and unaligned. The first has room to spare, and the last window is not needed.
        let fitting =
            [3 * LONG + 50..3 * LONG + 90, LONG + 9..LONG + 9 + lens[1], 3..3 + lens[2], 0..2];
        let mut tight = fitting.clone();
        tight[2].end -= 1;
        for way in WAYS {
            for bad in [&tight, &fitting[..2]] {
                let (outcome, memory) = way(&rig, &service, bad);
                refused(outcome, TooLarge, "window");
                assert_same(&memory, &[UNTOUCHED; ROOM]);
            }
            let (outcome, memory) = way(&rig, &service, &fitting);
            assert_landed(&outcome.unwrap(), &memory, &fitting, &lens);
        }
    }

    let offer = service.receive_offer().unwrap();
    assert_eq!((offer.sender(), offer.tenant()), (actor.hear(), rig.client.tenant()));
    assert!(offer.lens().eq(LONG_LENS));
    let header = items(1, &LONG_LENS).remove(0);
    assert_eq!([0, 1, 3].map(|index| offer.peek(index)), [Some(&header[..]), None, None]);
    assert_items(offer.pull().unwrap().items(), &items(1, &LONG_LENS));

    let outside = [0..5, 5..5 + 2 * LONG, ROOM - LONG + 1..ROOM + 1];
    let overlapping = [0..5, 5..5 + 2 * LONG, 2 * LONG..3 * LONG];
    for ranges in [outside, overlapping] {
        let (outcome, memory) = into_ranges(&service, vec![0; ROOM], &ranges);
        refused(outcome, OutOfRange, "window");
        assert_same(&memory, &[UNTOUCHED; ROOM]);
    }
    assert_no_buffer_left(&rig.client);
    actor.say("leave");
    actor.finish();
}

fn send_to_windows(parent: &mut Parent) {
    let (client, target) = dial(parent);
    for lens in [SHORT_LENS, LONG_LENS] {
        let items = items(1, &lens);
        let message = with_items(Message::new(), &items);
        for _ in WAYS {
            refused(target.send_async(message.clone()).wait(), TooLarge, "window");
            refused(target.call(message.clone()), TooLarge, "window");
            assert_same(&target.call(message.clone()).unwrap(), b"landed");
        }
    }
    parent.say(client.id());
    let items = items(1, &LONG_LENS);
    let message = with_items(Message::new(), &items);
    target.send(message.clone()).unwrap();
    for _ in 0..2 {
        assert!(!target.send(message.clone()).unwrap_err().may_have_happened());
    }
    parent.expect("leave");
}

/// Asserts that each item is at the start of its window and nothing else changed, and replies.
fn assert_landed(request: &Request, memory: &[u8], windows: &[Range<usize>], lens: &[usize]) {
    let mut expected = vec![UNTOUCHED; ROOM];
    for (item, window) in items(1, lens).iter().zip(windows) {
        expected[window.start..][..item.len()].copy_from_slice(item);
    }
    assert_same(memory, &expected);
    assert!(request.lens().eq(lens.iter().copied()));
    assert_eq!((request.bytes().len(), request.items().count()), (0, 0));
    request.reply(b"landed").unwrap();
}

fn into_slices(
    ranges: &[Range<usize>],
    receive: impl FnOnce(&mut [&mut [u8]]) -> yonder::Result<Request>,
) -> (yonder::Result<Request>, Vec<u8>) {
    let mut memory = vec![UNTOUCHED; ROOM];
    // The ranges run backwards, so each is cut from the end of what is left.
    let mut rest = &mut memory[..];
    let cut = |range: &Range<usize>| &mut rest.split_off_mut(range.start..).unwrap()[..range.len()];
    let mut windows: Vec<_> = ranges.iter().map(cut).collect();
    (receive(&mut windows), memory)
}

fn into_ranges<B: BytesMut>(
    service: &Service,
    mut memory: B,
    ranges: &[Range<usize>],
) -> (yonder::Result<Request>, Vec<u8>) {
    memory.fill(UNTOUCHED);
    let address = memory.as_ptr();
    let (outcome, memory) = match service.receive_offer().unwrap().pull_into_ranges(memory, ranges)
    {
        Ok((request, memory)) => (Ok(request), memory),
        Err(failure) => (Err(failure.error), failure.value.expect("the memory was kept")),
    };
    assert_eq!(memory.as_ptr(), address, "other memory came back");
    (outcome, memory.to_vec())
}
