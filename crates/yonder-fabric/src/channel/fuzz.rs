//! Each end of a channel, against another that writes anything into their file.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::RwLock;
use yonder_fuzz::{Fuzz, script, steps, to_bytes, words};

use super::{End, FILE_BYTES, Grant, Grants, RING_WORDS, Responder, STAGING_BYTES, Terms};
use crate::engine::{Engine, Source, Turn};
use crate::fixtures::{Caller, FRESH, Fenced};
use crate::link::Link;
use crate::memory::{Extents, Key, Mapping};
use crate::net::Stream;
use crate::ring::Record;
use crate::ring_pair::{self, Side};
use crate::tcp;
use crate::traffic::{Meter, Tally, Turnstile};

const SIZE: u64 = 32 << 10;
const LANES: u64 = 7;

/// Overwrites any word of either ring, sequence numbers included.
fn scribble(end: &End, [place, value]: [u64; 2]) {
    end.memory.words()[place as usize % (2 * RING_WORDS)].store(value, Relaxed);
}

/// Grant 0 is of half of its extent, 1 is for reading, and 2 is for other links.
fn terms(link: &Arc<Link>, keys: [Key; 3], buffer: &Arc<Fenced>) -> Terms {
    let (meter, mut grants) = (Arc::new(Meter::new(Arc::default())), Grants::new(drop));
    for (key, (len, lanes)) in keys.into_iter().zip([(SIZE / 2, LANES), (SIZE, LANES), (SIZE, 8)]) {
        let tally = Tally {
            meter: meter.clone(),
            ledger: Arc::default(),
            moves: 0,
            salt: 0,
            witness: None,
        };
        grants.extents.insert(Grant { tag: 1, key, len, lanes, tally: tally.into() });
    }
    grants.buffers.insert(buffer.block());
    let turnstile = Turnstile::new(meter, link.clone(), true, None);
    Terms { turnstile, lanes: LANES, grants: Arc::new(RwLock::new(grants)), noise: Duration::ZERO }
}

/// Whether the grants above allow a request.
fn is_allowed(&[head, tag, offset, first, _, buffer, start]: &Record) -> bool {
    let (op, grant) = (head as u32 & !0x100, head >> 32);
    let len = if op <= 2 { first } else { 8 };
    let fits =
        |from: u64, size| from.saturating_add(len) <= size && (op <= 2 || from.is_multiple_of(8));
    let remote = matches!((op, grant), (1..=5, 0)) && fits(offset, SIZE / 2)
        || (op, grant) == (1, 1) && fits(offset, SIZE);
    tag == 1
        && remote
        && (buffer == 0 && fits(start, STAGING_BYTES as u64) || buffer == 1 && fits(start, SIZE))
}

/// The daemon's end, with a real TCP link to a real holder behind it. The steps post a record, with
/// or without a turn for the daemon, scribble, and give the buffer back.
#[test]
fn postings() {
    let post = |record: Record| (record[2] as u8 % 2, to_bytes(&record));
    let seeds = [
        script(
            [[2, 1, 8, 100, 0, 0, 64], [0x101, 1, 1, 9, 0, 0, 0], [3, 1, 8, 5, 0, 1, 8]].map(post),
        ),
        script(
            [
                [1 | 1 << 32, 1, 0, SIZE, 0, 1, 0],
                [0x102, 1, 1, 9000, 0, 1, 0],
                [0x104, 1, 16, 1, 2, 0, 0],
            ]
            .map(post),
        ),
        script([post([2, 1, 0, 64, 0, 1, 0]), (3, vec![]), (2, to_bytes(&[16, 2]))]),
    ];
    let extents = Arc::new(Extents::new().unwrap());
    Fuzz::from(seeds).mutations(500).most_bytes(4 << 20).run(|input| {
        let engine = Engine::unattended().unwrap();
        let [half, read_only, foreign, buffer] = [(); 4].map(|()| Fenced::new(SIZE as usize));
        let keys =
            [(&half, true), (&read_only, false), (&foreign, true)].map(|(memory, writable)| {
                extents.install_parcel(memory.block(), 0..SIZE, writable).unwrap()
            });
        let [near, far] = ring_pair::doorbells().unwrap().map(|socket| Stream::new(socket, 0));
        let (link, holder) =
            (tcp::link(&engine, near), tcp::Responder::start(&engine, far, extents.clone()));
        let terms = terms(&link, keys, &buffer);
        let (grants, (daemon, [file, doorbell])) =
            (terms.grants.clone(), Responder::start(&engine, terms).unwrap());
        let mut end = End::new(Mapping::open(file).unwrap(), doorbell, Side::Dialler);
        let settle = || while (daemon.drive() == Turn::Busy) | (holder.drive() == Turn::Busy) {};

        let (mut posted, mut has_scribbled) = (vec![], false);
        for (choice, bytes) in steps(input) {
            match choice % 4 {
                2 => (has_scribbled, ()) = (true, scribble(&end, words(bytes))),
                3 => grants.write().buffers.clear(),
                choice => {
                    posted.push(words(bytes));
                    end.push(&words(bytes));
                    (choice == 1).then(|| daemon.drive());
                }
            }
        }
        settle();
        assert!(!link.is_broken(), "a client has broken the link that all share");
        let untouched =
            [&half.to_vec()[SIZE as usize / 2..], &read_only.to_vec(), &foreign.to_vec()].concat();
        assert!(untouched == vec![FRESH; untouched.len()], "memory has changed beyond the grants");
        for record in posted.iter().filter(|_| !has_scribbled) {
            let [fault, ..] = end.pop().expect("a request got no reply");
            // One that follows can be skipped, and the buffer may have gone.
            let must_work = is_allowed(record) && record[0] & 0x100 == 0 && record[5] == 0;
            assert!(
                if fault == 0 { is_allowed(record) } else { !must_work },
                "{record:?} gave {fault}"
            );
        }
        keys.into_iter().for_each(|key| drop(extents.retire(key)));
        posted.iter().all(is_allowed)
    });
}

/// The client's end. The steps post work, give it up, reply, and scribble.
#[test]
fn replies() {
    let step = |(choice, words): (u8, [u64; 2])| (choice, to_bytes(&words));
    let seeds = [
        script(
            [(0, [0, 5]), (0, [1, 9]), (0, [2, 0]), (2, [0, 0]), (2, [9, 4]), (2, [0, 0])]
                .map(step),
        ),
        script([(0, [0, 200_000]), (2, [0, 0]), (1, [0, 0]), (2, [0, 0]), (3, [0, 1])].map(step)),
        script([(0, [1, 64]), (2, [0, 0]), (0, [0, 64]), (2, [0, 0])].map(step)),
    ];
    Fuzz::from(seeds).mutations(300).most_bytes(8 << 20).run(|input| {
        let (engine, (memory, file)) =
            (Engine::unattended().unwrap(), Mapping::create("channel", FILE_BYTES).unwrap());
        let [ours, theirs] = ring_pair::doorbells().unwrap();
        let mut end = End::new(memory, ours, Side::Answerer);
        let mut caller = Caller::new(super::link(&engine, [file, theirs]).unwrap());
        for (choice, bytes) in steps(input) {
            match choice % 4 {
                0 => caller.post(words(bytes)),
                1 => caller.give_up(words(bytes)),
                2 => end.push(&words(bytes)),
                _ => scribble(&end, words(bytes)),
            }
            while caller.link.poll() {}
        }
        caller.finish()
    });
}
