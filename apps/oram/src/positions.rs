//! Where each block is: the position map and the stash. It does no I/O.

use std::cmp::Reverse;
use std::mem;

use yonder::Result;

use crate::random::Random;
use crate::shape::{SLOTS, Shape, slots_of};

/// The slot of a block that is in the stash.
pub const STASHED: u32 = u32::MAX;
const EMPTY: u32 = u32::MAX;

/// A block is in the stash, or on the path to its leaf. A one-sided read needs the exact slot.
#[derive(Clone, Copy)]
pub struct Place {
    pub leaf: u32,
    pub slot: u32,
}

pub struct Positions {
    shape: Shape,
    places: Vec<Place>,
    /// The block in each slot.
    occupants: Vec<u32>,
    stash: Vec<(usize, Vec<u8>)>,
}

impl Positions {
    pub fn empty(shape: Shape) -> Self {
        let occupants = vec![EMPTY; shape.buckets() * SLOTS];
        Self { shape, places: Vec::with_capacity(shape.blocks), occupants, stash: vec![] }
    }

    /// Gives each block a random leaf, and the deepest slot that is left. Those with none are zeros
    /// in the stash.
    pub fn shuffled(shape: Shape, random: &mut Random) -> Result<Self> {
        let mut positions = Self::empty(shape);
        for _ in 0..shape.blocks {
            let leaf = random.leaf(shape)?;
            let mut slots = shape.path(leaf).rev().flat_map(slots_of);
            match slots.find(|&slot| positions.occupant(slot).is_none()) {
                Some(slot) => positions.add(leaf, slot),
                None => positions.add_stashed(leaf, vec![0; shape.block_size]),
            }
        }
        Ok(positions)
    }

    /// Adds the next block, in an empty slot on its path.
    pub fn add(&mut self, leaf: u32, slot: usize) {
        self.occupants[slot] = self.places.len() as u32;
        self.places.push(Place { leaf, slot: slot as u32 });
    }

    pub fn add_stashed(&mut self, leaf: u32, bytes: Vec<u8>) {
        self.stash.push((self.places.len(), bytes));
        self.places.push(Place { leaf, slot: STASHED });
    }

    pub fn place(&self, block: usize) -> Place {
        self.places[block]
    }

    pub fn occupant(&self, slot: usize) -> Option<usize> {
        Some(self.occupants[slot]).filter(|&block| block != EMPTY).map(|block| block as usize)
    }

    pub fn stash(&self) -> &[(usize, Vec<u8>)] {
        &self.stash
    }

    /// The bytes of a block that is in the stash.
    pub fn stashed(&self, block: usize) -> &[u8] {
        &self.stash[self.stash_index(block)].1
    }

    /// Changes a block that is in the stash, and returns what it was.
    pub fn replace(&mut self, block: usize, bytes: Vec<u8>) -> Vec<u8> {
        let index = self.stash_index(block);
        mem::replace(&mut self.stash[index].1, bytes)
    }

    /// Gives a block that is in the stash another leaf.
    pub fn remap(&mut self, block: usize, leaf: u32) {
        self.places[block].leaf = leaf;
    }

    /// Takes the blocks of an opened path into the stash.
    pub fn absorb(&mut self, path: &[usize], bytes: &[u8]) {
        let slots = path.iter().copied().flat_map(slots_of);
        for (slot, bytes) in slots.zip(bytes.chunks_exact(self.shape.slot_len())) {
            if let Some(block) = self.occupant(slot) {
                (self.occupants[slot], self.places[block].slot) = (EMPTY, STASHED);
                self.stash.push((block, bytes[..self.shape.block_size].to_vec()));
            }
        }
    }

    /// Fills the absorbed path to `leaf` with as many stashed blocks as fit, each as deep as it may
    /// go, and returns their indices in the path. They stay in the stash until [`Self::release`].
    pub fn pack(&mut self, leaf: u32, bytes: &mut [u8]) -> Vec<usize> {
        let Self { shape, places, stash, .. } = self;
        let reach = |block: usize| SLOTS * shape.shared(leaf, places[block].leaf);
        stash.sort_unstable_by_key(|(block, _)| Reverse(reach(*block)));
        bytes.fill(0);
        let (mut indices, mut free) = (Vec::with_capacity(stash.len()), usize::MAX);
        for (block, contents) in stash.iter() {
            let Some(index) = free.min(reach(*block)).checked_sub(1) else { break };
            bytes[index * shape.slot_len()..][..shape.block_size].copy_from_slice(contents);
            indices.push(index);
            free = index;
        }
        indices
    }

    /// Notes that what [`Self::pack`] has just chosen is in the tree.
    pub fn release(&mut self, path: &[usize], indices: &[usize]) {
        for ((block, _), index) in self.stash.drain(..indices.len()).zip(indices) {
            let slot = path[index / SLOTS] * SLOTS + index % SLOTS;
            (self.occupants[slot], self.places[block].slot) = (block as u32, slot as u32);
        }
    }

    fn stash_index(&self, block: usize) -> usize {
        let index = self.stash.iter().position(|(stashed, _)| *stashed == block);
        index.expect("a block with no slot is in the stash")
    }
}
