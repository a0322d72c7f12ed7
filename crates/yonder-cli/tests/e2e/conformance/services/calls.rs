//! Calls that succeed.

use std::thread;

use futures_lite::future::{block_on, zip};
use yonder::ErrorKind::Stale;
use yonder::{MAX_ITEMS, MAX_SHORT_LEN};

use super::*;

cases!(every_shape_is_echoed, many_calls_are_in_flight_and_each_runs_once);

fn every_shape_is_echoed(setup: Setup) {
    let rig = setup.start();
    for (name, kind) in [("embedded", Kind::Embedded), ("attached", Kind::Attached)] {
        let server = Echo::serve(name, |script| rig.spawn_as(kind, "n2", script));
        let target = rig.client.connect(name).unwrap();
        assert_route(&rig, &target);
        assert_eq!(who(&target), server.client);
        echo_shapes(&target);

        // Uneven lengths, several times around any ring.
        let (mut rng, bytes) = (rng(1), noise(1, MAX_SHORT_LEN));
        for _ in 0..scaled(300, 30) {
            let piece = &bytes[rng.usize(..bytes.len())..];
            assert_same(&target.call(piece).unwrap(), piece);
        }
    }
}

fn echo_shapes(target: &Target) {
    let lens = [0, 1, 8, 63, 64, 65, 4096, MAX_SHORT_LEN, MAX_SHORT_LEN + 1, scaled(9 * MIB, MIB)];
    let several: [&[usize]; 5] = [
        &[],
        &[0, 0, 5, 0],
        &[3, LONG, 0, 7, LONG],
        &[MAX_SHORT_LEN / MAX_ITEMS; MAX_ITEMS],
        &[KIB + 1; MAX_ITEMS],
    ];
    for (stream, lens) in (0..).zip(lens.chunks(1).chain(several)) {
        let items = items(stream, lens);
        let fits = lens.iter().sum::<usize>() <= MAX_SHORT_LEN;
        let forms =
            if fits { vec![Message::short(), Message::long()] } else { vec![Message::new()] };
        for form in forms {
            let reply = target.call(with_items(form, &items)).unwrap();
            assert_items(reply.items(), &items);
            assert_same(reply.bytes(), &items.concat());
        }
    }
}

const AT_ONCE: u64 = 100;
const THREADS: u64 = 3;

fn calls_per_thread() -> u64 {
    scaled(700, 100)
}

fn many_calls_are_in_flight_and_each_runs_once(setup: Setup) {
    let rig = setup.start();
    let service = serve(&rig);
    let mut actor = caller(&rig, call_in_every_way);
    let sender = actor.hear();

    // None is answered until all have arrived, and then the last is first.
    let requests: Vec<_> = (0..AT_ONCE).map(|_| service.receive().unwrap()).collect();
    for (number, request) in (0..AT_ONCE).rev().zip(requests.iter().rev()) {
        assert_eq!((request.sender(), request.tenant()), (sender, rig.client.tenant()));
        assert_eq!((request.is_call(), request.return_buffer_len()), (true, None));
        assert_eq!(word(request.bytes(), 0), number);
        request.reply(echo(request)).unwrap();
    }

    let mut seen: Vec<_> = thread::scope(|scope| {
        let servers = [(); 3].map(|()| scope.spawn(|| echo_until_closed(service.clone())));
        actor.finish();
        service.close();
        servers.into_iter().flat_map(|server| server.join().unwrap()).collect()
    });
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..THREADS * calls_per_thread()));
}

/// Returns the number in each call.
fn echo_until_closed(service: Service) -> Vec<u64> {
    let mut seen = Vec::new();
    let mut next = service.receive();
    while let Ok(request) = next {
        seen.push(word(request.bytes(), 0));
        next = service.reply_and_receive(&request, echo(&request));
    }
    fails(next, Stale);
    seen
}

fn call_in_every_way(parent: &mut Parent) {
    let (client, target) = dial(parent);
    parent.say(client.id());
    let numbered = |number: u64| {
        let len = if number % 50 == 7 { LONG } else { number as usize % 300 };
        [&number.to_ne_bytes()[..], &noise(number, len)].concat()
    };
    let pipeline = |numbers: std::ops::Range<u64>| {
        let calls: Vec<_> = numbers.map(|at| (at, target.call_async(&numbered(at)))).collect();
        for (number, call) in calls {
            assert_same(&call.wait().unwrap(), &numbered(number));
        }
    };
    pipeline(0..AT_ONCE);

    // The threads share one connection.
    let count = calls_per_thread();
    thread::scope(|scope| {
        scope.spawn(|| pipeline(0..count));
        scope.spawn(|| {
            for bytes in (count..2 * count).map(numbered) {
                assert_same(&target.call(&bytes).unwrap(), &bytes);
            }
        });
        for number in (2 * count..3 * count).step_by(2) {
            let [one, other] = [number, number + 1].map(numbered);
            // This executor sleeps until it is woken, so a lost wake-up is a hang.
            let replies = block_on(zip(target.call_async(&one), target.call_async(&other)));
            assert_same(&replies.0.unwrap(), &one);
            assert_same(&replies.1.unwrap(), &other);
        }
    });
}
