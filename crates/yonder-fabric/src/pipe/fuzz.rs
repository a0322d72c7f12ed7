//! Pipes over rings and over a trunk, against another end that sends anything.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use yonder_fuzz::{Fuzz, script, steps, to_bytes, words};

use super::rings::{INLINE_BYTES, Rings, SLOTS, SPILL_BYTES, SPILL_START};
use super::{Haste, Medium, Pipe, RECORD_LIMIT, Sink, frame};
use crate::engine::Engine;
use crate::fixtures::Far;
use crate::memory::Mapping;
use crate::ring_pair::{RingPair, Side};

/// What a pipe has delivered. An empty record stands for its end.
#[derive(Default)]
struct Heard(Mutex<Vec<Vec<u8>>>);

impl Heard {
    fn note(&self, record: &[u8]) {
        let mut records = self.0.lock();
        assert!(records.last().is_none_or(|last| !last.is_empty()), "something came after the end");
        records.push(record.into());
    }
}

impl Sink for Heard {
    fn deliver(&self, record: &[u8], _: bool) {
        assert!((1..=RECORD_LIMIT).contains(&record.len()));
        self.note(record);
    }

    fn closed(&self) {
        self.note(&[]);
    }
}

/// The steps push a slot, overwrite a word of either ring, and have the honest end send and tidy.
#[test]
fn rings() {
    let slot = |len: u64, taken: u64, start| (0, to_bytes(&[len | taken << 32, start]));
    let send = |len, count| (2, to_bytes(&[len, count]));
    let seeds = [
        script([slot(5, 0, 77), send(100, 1), slot(70_000, 1, 64), (3, vec![]), slot(0, 1, 0)]),
        script([
            send(80_000, 15),
            slot(0, 2, 0),
            (3, vec![]),
            slot(49, 9, SPILL_BYTES as u64 - 49),
        ]),
        script([send(8, 500), slot(48, 400, 1), (1, to_bytes(&[0, 1]))]),
    ];
    Fuzz::from(seeds).mutations(300).most_bytes(8 << 20).run(|input| {
        let [[file, doorbell], honest] = super::pair().unwrap();
        let mut hostile =
            RingPair::<SLOTS>::new(Mapping::open(file).unwrap(), doorbell, Side::Dialler);
        let (mut rings, mut has_scribbled) = (Rings::open(honest, false).unwrap(), false);
        let memory = hostile.memory.clone();
        // Whatever is taken for the hostile end's bytes is zeros, and the honest end's never are.
        steps(input).all(|(choice, bytes)| {
            let (record @ [first, second, ..], mut frames) = (words::<7>(bytes), vec![]);
            match choice % 4 {
                0 => hostile.push(&record),
                1 => {
                    (has_scribbled, ()) = (
                        true,
                        memory.words()[first as usize % (SPILL_START / 8)].store(second, Relaxed),
                    )
                }
                2 => {
                    let record = vec![0xff; (first as usize % RECORD_LIMIT).max(1)];
                    return (0..second % 600)
                        .all(|_| rings.queue(0, &[&record]).and(rings.flush()).is_ok());
                }
                _ => rings.tidy(),
            }
            let is_sane = rings.receive(&mut frames).is_ok();
            let len = if choice % 4 == 0 { first as u32 as usize } else { 0 };
            if is_sane && !has_scribbled {
                let sent = if len <= INLINE_BYTES {
                    to_bytes(&record[1..])[..len].into()
                } else {
                    vec![0; len]
                };
                let taken = frame::parse(&frames).unwrap().map(|frame| frame.record);
                assert!(
                    taken.unwrap_or_default() == sent,
                    "the record is not the one that was sent"
                );
            }
            is_sane
        })
    });
}

/// The steps are the pieces in which a stream comes, on which pipes 0 to 2 are open.
#[test]
fn trunk_frames() {
    let frame = |pipe, record: &[u8]| [&frame::header(pipe, record.len())[..], record].concat();
    let stream =
        [frame(0, b"a"), frame(0, b"bc"), frame(9, b"?"), frame(1, b""), frame(2, &[7; 300])]
            .concat();
    let seeds =
        [script([(0, stream.clone())]), script(stream.chunks(13).map(|piece| (0, piece.into())))];
    Fuzz::from(seeds).run(|input| {
        let (engine, (far, stream)) = (Engine::unattended().unwrap(), Far::pair());
        let trunk = crate::tcp::trunk(&engine, stream);
        let ends: [(Pipe, Arc<Heard>); 3] =
            [0, 1, 2].map(|id| (trunk.open(id).unwrap(), Arc::default()));
        ends.iter().for_each(|(pipe, heard)| pipe.listen(Arc::downgrade(heard) as Weak<dyn Sink>));
        let mut stream = vec![];
        for (choice, bytes) in steps(input) {
            stream.extend_from_slice(&bytes[..far.send(bytes)]);
            ends.get(usize::from(choice)).inspect(|end| end.0.send(&[b"x"], Haste::Now));
            while trunk.poll_once() {}
        }
        let (mut sent, is_sane) = records_in(&stream);
        assert_eq!(trunk.is_broken(), !is_sane);
        trunk.close_now();
        for ((_, heard), sent) in ends.iter().zip(&mut sent) {
            let mut heard = heard.0.lock();
            assert_eq!(heard.pop(), Some(vec![]), "a pipe was not told of its end");
            sent.truncate(sent.iter().position(Vec::is_empty).unwrap_or(sent.len()));
            // The last record before nonsense can go with the trunk.
            assert!(*heard == *sent || (!is_sane && sent.starts_with(&heard)));
        }
        is_sane
    });
}

/// Each pipe's records, and whether all lengths were within the limit.
fn records_in(mut stream: &[u8]) -> ([Vec<Vec<u8>>; 3], bool) {
    let mut records: [Vec<_>; 3] = Default::default();
    while let Some([header]) = stream.split_off(..8).map(words) {
        let (pipe, len) = (header as u32 as usize, (header >> 32) as usize);
        let Some(record) = stream.split_off(..len) else { return (records, len <= RECORD_LIMIT) };
        records.get_mut(pipe).into_iter().for_each(|records| records.push(record.to_vec()));
    }
    (records, true)
}
