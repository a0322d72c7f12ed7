//! The format of the control region, which gives a log its name and shape.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;
use yonder::{Error, Result, error};

use crate::mark::CELL;

pub const HEADER_LEN: usize = 48;
/// Where the next reservation starts, with [`OPEN`]. It has its cache lines to itself.
pub const TAIL: u64 = 128;
/// The oldest position that may be read.
pub const HEAD: u64 = 256;
/// How far the cleaner has found every reservation ended.
pub const SWEPT: u64 = 264;
/// A [`Seat`] for each place in the ring.
pub const SEATS: u64 = 384;
/// The tail is never persisted, so a restart clears this bit.
pub const OPEN: u64 = 1 << 63;

pub const SIZES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 40;
const MAGIC: &[u8; 14] = b"yonder-log-v:\0";
const FORMAT: u8 = 1;
const PLACES: std::ops::RangeInclusive<u64> = 8..=1024;
/// Writers wait while the cleaner reads one chunk.
const GOOD_CHUNK: u64 = 4 << 20;

/// Refuses a tail or sweep that no writer or cleaner could have left.
#[inline]
pub fn checked(position: u64) -> Result<u64> {
    if position.is_multiple_of(CELL) && position < OPEN / 2 { Ok(position) } else { Err(damaged()) }
}

#[cold]
pub fn damaged() -> Error {
    error!(Io, "its control region is damaged")
}

/// What never changes in a log's life.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    /// Keeps its regions apart from those of an earlier log of the same name.
    pub id: u64,
    pub chunk_len: u64,
    pub places: u64,
    pub overwrites: bool,
}

impl Shape {
    pub fn new(id: u64, size: u64, overwrites: bool) -> Self {
        let places = size.div_ceil(GOOD_CHUNK).clamp(*PLACES.start(), *PLACES.end());
        Self { id, chunk_len: size.div_ceil(places).next_multiple_of(CELL), places, overwrites }
    }

    pub fn size(&self) -> u64 {
        self.chunk_len * self.places
    }

    pub fn control_len(&self) -> u64 {
        SEATS + 8 * self.places
    }

    /// A record must never need the space that it, or the one before it, takes.
    pub fn max_entry_len(&self) -> usize {
        (self.size() / 4).min(16 << 20) as usize
    }

    /// The number of the chunk that holds a position. Numbers go on rising as the ring wraps.
    pub fn chunk_at(&self, position: u64) -> u64 {
        position / self.chunk_len
    }

    pub fn range(&self, number: u64) -> Range<u64> {
        number * self.chunk_len..(number + 1) * self.chunk_len
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &[FORMAT, self.overwrites.into()]].concat();
        bytes.extend([self.id, self.chunk_len, self.places].into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; HEADER_LEN]) -> Result<Self> {
        if *bytes == [0; HEADER_LEN] {
            return Err(error!(NotFound, "its creation has not finished; if it died, remove it"));
        }
        if bytes.starts_with(MAGIC) && bytes[14] > FORMAT {
            let format = bytes[14];
            return Err(error!(Incompatible, "it has format {format}, and this is {FORMAT}"));
        }
        let [id, chunk_len, places] = [16, 24, 32].map(|at| crate::mark::word_at(bytes, at));
        let shape = Self { id, chunk_len, places, overwrites: bytes[15] != 0 };
        let is_possible = PLACES.contains(&places)
            && chunk_len.is_multiple_of(CELL)
            && SIZES.contains(&chunk_len.saturating_mul(places));
        match is_possible && shape.encode() == bytes {
            true => Ok(shape),
            false => Err(error!(Io, "its header is damaged")),
        }
    }
}

/// Which lap a place of the ring is on, and which region serves it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Seat {
    pub lap: u64,
    /// If not, the region is to be freed, and one made that is born in this lap.
    pub is_ready: bool,
    /// How many laps the region has served before this one.
    pub age: u16,
}

impl Seat {
    /// The lap that names its region.
    pub fn birth(self) -> u64 {
        self.lap.saturating_sub(self.age.into())
    }

    pub fn from_word(word: u64) -> Self {
        Self { lap: word >> 17, is_ready: word >> 16 & 1 == 1, age: word as u16 }
    }

    pub fn word(self) -> u64 {
        self.lap << 17 | u64::from(self.is_ready) << 16 | u64::from(self.age)
    }
}
