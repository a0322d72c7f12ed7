//! Where a record lies, in one word.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Records start at multiples of this.
pub const GRANULE: u64 = 64;
pub const MOST_CHUNKS: usize = 1 << 11;
pub const LARGEST_CHUNK: u64 = 1 << 30;
pub const ADDRESS_BITS: u32 = 35;
const LEN_BITS: u32 = 25;

/// A run of granules inside one chunk. Places are ordered by where they start, and the default is none.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Place(pub u64);

impl Place {
    #[inline]
    pub fn new(chunk: usize, offset: u64, len: u64) -> Self {
        Self::at((chunk as u64 * LARGEST_CHUNK + offset) / GRANULE, len)
    }

    /// `len` is rounded up to granules.
    #[inline]
    pub fn at(address: u64, len: u64) -> Self {
        Self(address << LEN_BITS | len.div_ceil(GRANULE))
    }

    /// Its first granule, counted over all chunks.
    #[inline]
    pub fn address(self) -> u64 {
        self.0 >> LEN_BITS
    }

    #[inline]
    pub fn chunk(self) -> usize {
        (self.address() / (LARGEST_CHUNK / GRANULE)) as usize
    }

    #[inline]
    pub fn offset(self) -> u64 {
        self.address() % (LARGEST_CHUNK / GRANULE) * GRANULE
    }

    #[inline]
    pub fn len(self) -> u64 {
        self.0 % (1 << LEN_BITS) * GRANULE
    }

    pub fn range(self) -> Range<u64> {
        self.offset()..self.offset() + self.len()
    }

    /// Its first `len` bytes, and the rest.
    pub fn split(self, len: u64) -> (Self, Self) {
        (Self::at(self.address(), len), Self::at(self.address() + len / GRANULE, self.len() - len))
    }
}

/// The room that is taken for a record. There are eight sizes to each doubling, so that freed places
/// fit later records, and at most an eighth is wasted.
#[inline]
pub fn room_for(len: usize) -> u64 {
    (len as u64).next_multiple_of(((len as u64).next_power_of_two() / 16).max(GRANULE))
}
