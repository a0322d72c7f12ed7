//! Giving every block a new leaf, after a return to the last save.
//!
//! The holder has seen some of the saved leaves in the accesses that were lost. Seeing one again
//! would tell it that the same block is wanted.

use std::mem;
use std::ops::Range;

use yonder::Result;

use super::Engine;
use crate::holder::Holder;
use crate::positions::{Positions, STASHED};
use crate::shape::{SLOTS, slots_of};
use crate::tree::{STEP_LEN, Version};

/// How much of the new tree is put together in memory at once.
pub const WINDOW_LEN: usize = 256 << 20;

struct Former {
    versions: Vec<Version>,
    positions: Positions,
}

impl<H: Holder> Engine<H> {
    /// Reads all of the old tree for each window of the new, so the order shows nothing. It must
    /// follow a save, so that it writes the copies that it does not read. A failure ends the engine.
    pub(super) fn reshuffle(&mut self, window_len: usize) -> Result<()> {
        let shape = self.state.shape;
        let shuffled = Positions::shuffled(shape, &mut self.random)?;
        let positions = mem::replace(&mut self.state.positions, shuffled);
        let former = Former { versions: self.state.versions.clone(), positions };
        let (buckets, step) = (Vec::from_iter(0..shape.buckets()), shape.buckets_in(STEP_LEN));
        for window in buckets.chunks(shape.buckets_in(window_len)) {
            let mut bytes = vec![0; window.len() * shape.bucket_len()];
            let slots = window[0] * SLOTS..(window[0] + window.len()) * SLOTS;
            self.gather(&former, &buckets, &slots, &mut bytes)?;
            for (part, bytes) in
                window.chunks(step).zip(bytes.chunks_mut(step * shape.bucket_len()))
            {
                self.tree.write(&mut self.state.versions, part, bytes)?;
            }
        }
        Ok(())
    }

    /// Copies the blocks that now belong in `slots` to `window`, and those of the stash there.
    fn gather(
        &mut self,
        former: &Former,
        buckets: &[usize],
        slots: &Range<usize>,
        window: &mut [u8],
    ) -> Result<()> {
        let (shape, positions) = (self.state.shape, &mut self.state.positions);
        let mut keep = |block: usize, bytes: &[u8]| match positions.place(block).slot {
            STASHED => drop(positions.replace(block, bytes.to_vec())),
            slot if slots.contains(&(slot as usize)) => {
                let start = (slot as usize - slots.start) * shape.slot_len();
                window[start..][..shape.block_size].copy_from_slice(bytes);
            }
            _ => {}
        };
        former.positions.stash().iter().for_each(|(block, bytes)| keep(*block, bytes));
        let mut opened = vec![];
        for part in buckets.chunks(shape.buckets_in(STEP_LEN)) {
            opened.resize(part.len() * shape.bucket_len(), 0);
            self.tree.read(&former.versions, part, &mut opened)?;
            let old_slots = part.iter().copied().flat_map(slots_of);
            for (slot, bytes) in old_slots.zip(opened.chunks_exact(shape.slot_len())) {
                if let Some(block) = former.positions.occupant(slot) {
                    keep(block, &bytes[..shape.block_size]);
                }
            }
        }
        Ok(())
    }
}
