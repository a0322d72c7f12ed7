//! The tree's dimensions, and where its parts lie in the region.

use yonder::{Result, error};

use crate::cipher::TAG_LEN;

/// The slots of a bucket.
pub const SLOTS: usize = 4;
pub const HEADER_LEN: usize = 64;

const MOST_BLOCKS: u64 = 1 << 26;
const LARGEST_BLOCK: usize = 1 << 20;

/// Buckets are numbered from the root, level by level, and slots through all the buckets.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub blocks: usize,
    pub block_size: usize,
    /// The level of the leaves. The root's is 0.
    height: u32,
}

impl Shape {
    pub fn new(blocks: u64, block_size: usize) -> Result<Self> {
        if !(1..=MOST_BLOCKS).contains(&blocks) {
            return Err(error!(
                InvalidInput,
                "there must be 1 to {MOST_BLOCKS} blocks, not {blocks}"
            ));
        }
        if !(1..=LARGEST_BLOCK).contains(&block_size) {
            return Err(error!(
                InvalidInput,
                "a block must have 1 to {LARGEST_BLOCK} bytes, not {block_size}"
            ));
        }
        // The leaves alone could hold every block, so about half of all slots stay empty.
        let height = blocks.div_ceil(SLOTS as u64).next_power_of_two().ilog2();
        Ok(Self { blocks: blocks as usize, block_size, height })
    }

    pub fn leaves(self) -> u32 {
        1 << self.height
    }

    pub fn buckets(self) -> usize {
        (2 << self.height) - 1
    }

    pub fn slot_len(self) -> usize {
        self.block_size + TAG_LEN
    }

    pub fn bucket_len(self) -> usize {
        SLOTS * self.slot_len()
    }

    pub fn region_size(self) -> u64 {
        self.offset(0, 2)
    }

    /// Where one of a bucket's two copies starts.
    pub fn offset(self, bucket: usize, copy: u8) -> u64 {
        let before = usize::from(copy) * self.buckets() + bucket;
        HEADER_LEN as u64 + before as u64 * self.bucket_len() as u64
    }

    /// The buckets from the root to `leaf`.
    pub fn path(self, leaf: u32) -> impl DoubleEndedIterator<Item = usize> {
        (0..=self.height).rev().map(move |up| ((self.leaves() + leaf) >> up) as usize - 1)
    }

    /// How many buckets the paths to two leaves have in common.
    pub fn shared(self, one: u32, other: u32) -> usize {
        (self.height + 1 - (u32::BITS - (one ^ other).leading_zeros())) as usize
    }

    /// How many buckets fit in `bytes`, and at least one.
    pub fn buckets_in(self, bytes: usize) -> usize {
        (bytes / self.bucket_len()).max(1)
    }
}

pub fn slots_of(bucket: usize) -> std::ops::Range<usize> {
    bucket * SLOTS..(bucket + 1) * SLOTS
}
