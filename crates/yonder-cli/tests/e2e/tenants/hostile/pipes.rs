//! Callers and services that abuse their pipes.

use std::time::Duration;

use yonder::{Callback, Target};

use super::*;

links!([shm, tcp]:
    nonsense_in_a_pipe_ends_only_that_pipe,
    a_caller_that_never_reads_is_cut_off,
    a_service_that_never_reads_holds_up_only_its_callers,
);

const SLOTS: u64 = 512;
const CALL: u64 = 1;
const REPLY: u64 = 5;

/// A call with an 8-byte body, in one slot.
fn call(id: u64, body: u64) -> Record {
    [24, CALL, id, body, 0, 0, 0]
}

/// Alice's service on `n2`, which replies with `len` bytes, and Bob's way to it from `n1`.
fn service(site: &Site, len: usize) -> (Callback, Target) {
    let reply = move |request: yonder::Request| drop(request.reply(&vec![7; len]));
    let service = site.client("alice", "n2").callback(reply).unwrap();
    let target = site.client("bob", "n1").connect_to(service.address()).unwrap();
    (service, target)
}

fn dial(forger: &mut Forger, service: &Callback) -> Rings {
    let [node, number] = identity(service.address().to_bytes());
    Rings::new(forger.ask(&[DIAL, node, number]).unwrap(), SLOTS)
}

fn nonsense_in_a_pipe_ends_only_that_pipe(link: Link) {
    withstand(link, |site, _| {
        let ((service, bobs), mut forger) = (service(site, 8), Forger::attach(site, "n1"));
        let mut pipe = dial(&mut forger, &service);
        pipe.push(call(9, 0));
        let [_, header, id, body, ..] = pipe.pop();
        assert_eq!((header & 0xFF, id, body), (REPLY, 9, u64::from_le_bytes([7; 8])));

        // Too long, outside the ring, acknowledging nothing, too short, and of no known kind.
        let fatal = [[u32::MAX.into(), 0], [4096, 1 << 20], [99 << 32, 0], [3, CALL], [24, 0xEE]];
        for [first, second] in fatal {
            let mut pipe = dial(&mut forger, &service);
            pipe.push([first, second, 0, 0, 0, 0, 0]);
            until("the pipe closing", || pipe.is_closed(), |&closed| closed);
        }
        let mut rng = rng(1);
        for _ in 0..100 {
            let mut pipe = dial(&mut forger, &service);
            for _ in 0..8 {
                // Any kind of record, whose body may claim to list items and parcels.
                let mut record = call(rng.u64(..4), 0);
                record[..2]
                    .copy_from_slice(&[rng.u64(16..=48), rng.u64(1..=11) | rng.u64(..2) << 8]);
                record[3..].fill_with(|| rng.u64(..) & 0x0301_0301_0301_0301);
                record[rng.usize(..7)] ^= awkward(&mut rng) * u64::from(rng.u8(..4) == 0);
                pipe.push(record);
            }
            assert_same(&bobs.call(b"").unwrap(), &[7; 8]);
        }
    });
}

fn a_caller_that_never_reads_is_cut_off(link: Link) {
    const LEN: usize = 50 * KIB;
    withstand(link, |site, _| {
        let ((service, bobs), mut forger) = (service(site, LEN), Forger::attach(site, "n1"));
        let (mut pipe, mut ids) = (dial(&mut forger, &service), 1..);
        let flood = || {
            ids.by_ref().take(64).for_each(|id| pipe.push(call(id, 0)));
            assert_same(&bobs.call(b"").unwrap(), &[7; LEN]);
            pipe.is_closed()
        };
        until("the pipe closing", flood, |&closed| closed);
    });
}

fn a_service_that_never_reads_holds_up_only_its_callers(link: Link) {
    withstand(link, |site, crowd| {
        let mut server = site.spawn("mallory", "n2", |parent| {
            let options = yonder::ServiceOptions::named("sink").allow_all();
            let _service = parent.connect().serve_with(&options).unwrap();
            parent.say("serving");
            parent.expect("never");
        });
        server.expect("serving");
        // Her other calls share the link with these.
        let carol = site.client("carol", "n1");
        let targets = [(); 8].map(|()| carol.connect("mallory/sink").unwrap());
        server.process().pause();
        for target in &targets {
            let target = target.with_timeout(Duration::from_millis(10));
            let refusal = (0..1000).map(|_| target.send(&[0; 50 * KIB])).find(Result::is_err);
            fails(refusal.expect("nothing limits what waits"), yonder::ErrorKind::TimedOut);
        }
        crowd.advance();
    });
}
