//! A look into a pipe's incoming ring that takes no lock, for a thread that spins on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::rings::{INLINE_BYTES, SLOTS, Slot};
use crate::memory::Mapping;
use crate::ring;

pub(crate) struct Peephole {
    memory: Arc<Mapping>,
    /// The word at which the ring starts.
    start: usize,
    /// How many slots have been taken. It changes under the trunk's lock, so a look may be behind.
    pub(super) position: AtomicU64,
    /// Whether the last look or receive found nothing.
    pub(super) was_empty: AtomicBool,
}

/// A copy of the next record of a pipe, which stays there until it is [claimed](super::Trunk::claim).
pub struct Glimpse {
    pub(super) position: u64,
    pub(super) slot: Slot,
}

impl Peephole {
    pub(super) fn new(memory: Arc<Mapping>, start: usize) -> Self {
        Self { memory, start, position: 0.into(), was_empty: true.into() }
    }

    /// The next slot, if it has come.
    #[inline]
    pub(super) fn look(&self) -> Option<Glimpse> {
        let position = self.position.load(Relaxed);
        let words = &self.memory.words()[self.start..][..ring::words(SLOTS)];
        let Some(record) = ring::peek(words, position) else {
            self.was_empty.store(true, Relaxed);
            return None;
        };
        Some(Glimpse { position, slot: zerocopy::transmute!(record) })
    }
}

impl Glimpse {
    /// The slot's bytes and how many of them are the record, if that travels in its slot.
    #[inline]
    pub fn record(&self) -> Option<(&[u8; INLINE_BYTES], usize)> {
        let len = self.slot.len as usize;
        (1..=INLINE_BYTES).contains(&len).then_some((&self.slot.bytes, len))
    }
}
