//! One chunk of the ring in one lap, and copies of its cells.

use std::ops::Range;

use yonder::{ErrorKind, Region, Result};

use crate::mark::{CELL, Mark, word_at};

/// The most that is read at once to look through cells.
pub const WINDOW: u64 = 256 << 10;

#[derive(Clone)]
pub struct Chunk {
    pub number: u64,
    pub range: Range<u64>,
    pub age: u16,
    pub region: Region,
}

impl Chunk {
    #[inline]
    pub fn offset(&self, position: u64) -> u64 {
        position - self.range.start
    }

    /// The mark at `position`, in one piece. None if the region has been freed.
    pub fn word(&self, position: u64) -> Result<Option<u64>> {
        let mut word = [0; 8];
        let read = unless_freed(self.region.read(self.offset(position), &mut word))?;
        Ok(read.map(|()| u64::from_le_bytes(word)))
    }
}

/// A region is freed to shut out the writers that were skipped, so others meet that too.
pub fn unless_freed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::Stale => Ok(None),
        other => other.map(Some),
    }
}

/// What there is of a chunk.
pub enum Found<T> {
    Ready(T),
    /// Its place is not yet on its lap.
    Early,
    /// The cleaner has given its place to a later one.
    Gone,
}

/// A copy of some cells of one chunk. Writers may have been at work while it was made.
pub struct Window<'a> {
    pub chunk: Chunk,
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Window<'_> {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    #[inline]
    pub fn from(&self, position: u64) -> &[u8] {
        &self.bytes[(position - self.start) as usize..]
    }

    /// Each cell's position, word and mark.
    #[inline]
    pub fn marks(&self) -> impl DoubleEndedIterator<Item = (u64, u64, Mark)> {
        self.bytes.chunks_exact(CELL as usize).enumerate().map(|(index, cell)| {
            let word = word_at(cell, 0);
            (self.start + index as u64 * CELL, word, Mark::of(word, self.chunk.age))
        })
    }
}
