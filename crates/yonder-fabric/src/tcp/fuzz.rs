//! Each side of a TCP link, against a peer that sends anything.

use std::sync::Arc;

use yonder_fuzz::{Fuzz, script, steps, to_bytes, words};
use zerocopy::FromBytes;

use super::{PIECE_LIMIT, Responder};
use crate::engine::{Engine, Source, Turn};
use crate::fixtures::{Caller, FRESH, Far, Fenced};
use crate::link::Fault;
use crate::link::frame::{Reply, ReplyFrame};
use crate::memory::{Extents, Key};

const SIZE: u64 = 40 << 10;
/// The extents: where each lies in one block, and whether it may be written. The last is retired.
const EXTENTS: [(u64, u64, bool); 5] =
    [(0, SIZE, true), (0, SIZE, false), (64, 200, true), (3, 100, true), (0, SIZE, true)];

/// A request's outcome, and the bytes that it read.
type Outcome = (Result<u64, Fault>, Vec<u8>);

/// What the responder must do, written down a second time.
struct Model {
    memory: Vec<u8>,
    outcomes: Vec<Outcome>,
}

impl Model {
    fn run(
        &mut self,
        extent: Option<usize>,
        [head, _, offset, first, second]: [u64; 5],
        byte: u8,
    ) -> Outcome {
        let (op, follows) = (head as u8, head & 0x100 != 0);
        let len = if op <= 2 { first } else { 8 };
        let fault = match extent.and_then(|extent| EXTENTS[..4].get(extent)) {
            _ if follows && self.outcomes.last().is_some_and(|last| last.0.is_err()) => {
                Fault::Skipped
            }
            None => Fault::Stale,
            Some((start, end, _)) if offset.saturating_add(len) > end - start => Fault::OutOfRange,
            Some(_) if op > 2 && offset % 8 != 0 => Fault::Invalid,
            Some((.., false)) if op != 1 => Fault::Denied,
            Some((start, ..)) if op > 2 && start % 8 != 0 => Fault::Invalid,
            Some((start, ..)) => {
                let place = &mut self.memory[(start + offset) as usize..][..len as usize];
                let [former] = words(place);
                let new = match op {
                    1 => return (Ok(0), place.to_vec()),
                    2 => {
                        place.fill(byte);
                        return (Ok(0), vec![]);
                    }
                    3 => former.wrapping_add(first),
                    4 if former == first => second,
                    5 if former & first == 0 => former.wrapping_add(second),
                    _ => former,
                };
                place.copy_from_slice(&new.to_le_bytes());
                return (Ok(former), vec![]);
            }
        };
        (Err(fault), vec![])
    }
}

fn outcomes_in(mut replies: &[u8]) -> Vec<Outcome> {
    let (mut outcomes, mut bytes) = (vec![], vec![]);
    while let Ok((frame, rest)) = ReplyFrame::read_from_prefix(replies) {
        replies = rest;
        match frame.parse().unwrap() {
            Reply::Bytes { len } => bytes = replies.split_off(..len as usize).unwrap().to_vec(),
            Reply::Done { count, outcome } => {
                outcomes.extend((0..count).map(|_| (outcome, std::mem::take(&mut bytes))))
            }
            Reply::Interrupted { .. } => panic!("nothing was retired meanwhile"),
        }
    }
    outcomes
}

fn install(extents: &Extents, memory: &Arc<Fenced>) -> [Key; 5] {
    let install =
        |(start, end, writable)| extents.install_parcel(memory.block(), start..end, writable);
    let keys = EXTENTS.map(|extent| install(extent).unwrap());
    extents.retire(keys[4]);
    keys
}

/// Each step is a request, whose tag is the number of an extent. Its choice says where it is cut in two.
#[test]
fn requests() {
    let request = |words: [u64; 5]| (words[2] as u8, to_bytes(&words));
    let seeds = [
        script(
            [[2, 0, 8, 100, 0], [0x101, 1, 0, 200, 0], [3, 2, 8, 5, 0], [1, 3, 90, 7, 0]]
                .map(request),
        ),
        script([[2, 0, 1, 30_000, 0], [1, 1, 0, SIZE, 0], [4, 0, SIZE - 8, 1, 2]].map(request)),
        script(
            [[2, 4, 0, 20_000, 0], [0x105, 0, 0, 1, 2], [5, 2, 128, 1, 2], [3, 3, 0, 1, 0]]
                .map(request),
        ),
    ];
    let extents = Arc::new(Extents::new().unwrap());
    Fuzz::from(seeds).mutations(500).most_bytes(24 << 20).run(|input| {
        let (engine, memory, (far, stream)) =
            (Engine::unattended().unwrap(), Fenced::new(SIZE as usize), Far::pair());
        let (keys, responder) =
            (install(&extents, &memory), Responder::start(&engine, stream, extents.clone()));
        let (mut model, mut replies) =
            (Model { memory: memory.to_vec(), outcomes: vec![] }, vec![]);
        // False once the responder has hung up.
        let mut send = |mut bytes: &[u8]| loop {
            bytes = &bytes[far.send(bytes)..];
            let turn = responder.drive();
            far.receive(&mut replies);
            if turn == Turn::Done || (turn == Turn::Idle && bytes.is_empty()) {
                break turn == Turn::Idle;
            }
        };
        let mut waiting = vec![];
        let is_sane = steps(input).all(|(cut, bytes)| {
            let mut frame @ [head, extent, _, len, _] = words::<5>(bytes);
            let key = keys.get(extent as usize);
            key.inspect(|key| {
                (frame[0], frame[1]) = (head & 0xffff_ffff | u64::from(key.slot) << 32, key.tag)
            });
            let is_sane = matches!(head as u32 & !0x100, 1..=5)
                && (head as u8 > 2 || len <= PIECE_LIMIT as u64);
            if !is_sane {
                assert!(send(&waiting) && !send(&to_bytes(&frame)), "nonsense was taken");
                return false;
            }
            let payload = if head as u8 == 2 { len } else { 0 };
            if payload <= 2 * SIZE {
                let outcome = model.run(key.map(|_| extent as usize), frame, cut);
                model.outcomes.push(outcome);
                waiting
                    .extend_from_slice(&[to_bytes(&frame), vec![cut; payload as usize]].concat());
                let early = if cut == 0 { 0 } else { waiting.len().saturating_sub(cut.into()) };
                assert!(send(waiting.drain(..early).as_slice()), "it hung up on a sound request");
            }
            true
        });
        assert_eq!(send(&waiting), is_sane);
        assert!(outcomes_in(&replies) == model.outcomes, "the replies differ from the model's");
        assert!(memory.to_vec() == model.memory, "the memory differs from the model's");
        keys.into_iter().for_each(|key| drop(extents.retire(key)));
        is_sane
    });
}

/// The steps post work, give it up, send bytes as they are, and send a run of a read's bytes.
#[test]
fn replies() {
    let step = |(choice, words): (u8, [u64; 2])| (choice, to_bytes(&words));
    let (done, bytes) = (|count: u64| (2, [1 | count << 32, 0]), |len| (2, [2, len]));
    let seeds = [
        script([(0, [0, 5]), (0, [1, 9]), (0, [2, 0]), bytes(5), (3, [5, 0]), done(3)].map(step)),
        script(
            [
                (0, [0, 40_000]),
                bytes(40_000),
                (3, [100, 0]),
                (1, [0, 0]),
                (3, [39_900, 0]),
                done(1),
            ]
            .map(step),
        ),
        script([(0, [1, 300_000]), (0, [0, 8]), (1, [0, 0]), (2, [0x1_0000_0901, 70])].map(step)),
    ];
    Fuzz::from(seeds).mutations(500).most_bytes(8 << 20).run(|input| {
        let (engine, (far, stream)) = (Engine::unattended().unwrap(), Far::pair());
        let mut caller = Caller::new(super::link(&engine, stream));
        for (choice, bytes) in steps(input) {
            match choice % 5 {
                0 => caller.post(words(bytes)),
                1 => caller.give_up(words(bytes)),
                2 => {
                    _ = far.send(
                        &bytes
                            .iter()
                            .map(|&byte| byte ^ u8::from(byte == FRESH))
                            .collect::<Vec<_>>(),
                    )
                }
                3 => _ = far.send(&vec![1; words::<1>(bytes)[0] as u16 as usize]),
                _ => far.receive(&mut vec![]),
            }
            while caller.link.poll() {}
        }
        caller.finish()
    });
}
