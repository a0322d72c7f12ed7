use std::sync::Arc;

use yonder_fuzz::to_bytes;

use super::{COPY_LIMIT, Responder};
use crate::engine::{Engine, Source};
use crate::fixtures::{Caller, Far, Fenced};
use crate::link::{Fault, Op};
use crate::memory::{Block, Extents};

#[test]
fn a_read_does_not_succeed_without_its_bytes() {
    let (engine, (far, stream)) = (Engine::unattended().unwrap(), Far::pair());
    let mut caller = Caller::new(super::link(&engine, stream));
    caller.post([0, 5]);
    far.send(&to_bytes(&[1 | 1 << 32, 0]));
    caller.link.poll();
    assert!(!caller.finish(), "the link must break");
}

#[test]
fn requests_are_taken_no_faster_than_they_are_served() {
    let (extents, memory) = (Arc::new(Extents::new().unwrap()), Fenced::new(COPY_LIMIT));
    let key = extents.install(memory.block(), None).unwrap();
    let (engine, (far, stream)) = (Engine::unattended().unwrap(), Far::pair());
    let responder = Responder::start(&engine, stream, extents);
    let read = to_bytes(&[1 | u64::from(key.slot) << 32, key.tag, 0, COPY_LIMIT as u64, 0]);
    let (reads, mut taken) = (read.repeat(1000), 0);
    for _ in 0..200 {
        taken += far.send(&reads[taken % read.len()..]);
        responder.drive();
        far.receive(&mut vec![]);
    }
    assert!(taken < 2 << 20, "it has buffered {taken} bytes of requests");
}

#[test]
fn an_atomic_on_memory_that_is_not_aligned_is_refused() {
    let (extents, memory) = (Extents::new().unwrap(), Fenced::new(64));
    // SAFETY: the range is inside the memory, which the guard keeps.
    let block = unsafe { Block::foreign("a".into(), memory.base().add(1), 32, Box::new(memory)) };
    let key = extents.install(block.into(), None).unwrap();
    assert_eq!(extents.hold().locate(Op::FetchAdd(1), key, 0, 8), Err(Fault::Invalid));
}
