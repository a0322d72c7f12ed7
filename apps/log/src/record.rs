//! The format of a record: whole transactions that were committed together.
//!
//! Its bytes are a length, a checksum and the entries, and run through cells around their marks.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::mark::{self, CELL, word_at};

const ROOM: usize = CELL as usize - 8;
const PREFIX: usize = 12;
/// The most that an entry's length takes.
pub const ENTRY_OVERHEAD: usize = 4;

/// The space that a record takes whose entries have `len` bytes, with their lengths.
pub fn span(len: usize) -> u64 {
    (PREFIX + len).div_ceil(ROOM) as u64 * CELL
}

/// The length that a record's first cell states.
pub fn stated_len(cell: &[u8]) -> usize {
    word_at(cell, 8) as u32 as usize
}

/// A record that is being put together.
pub struct Draft(Vec<u8>);

impl Default for Draft {
    fn default() -> Self {
        Self(vec![0; PREFIX])
    }
}

impl Draft {
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() - PREFIX
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(PREFIX + len);
    }

    /// Makes what follows `len` all of `other`.
    pub fn move_rest(&mut self, len: usize, other: &mut Self) {
        other.truncate(0);
        other.0.extend(self.0.drain(PREFIX + len..));
    }

    /// Adds an entry, and returns its offset.
    #[inline]
    pub fn push(&mut self, entry: &[u8]) -> usize {
        let (offset, mut rest) = (self.len(), entry.len() << 1);
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
        self.0.extend_from_slice(entry);
        offset
    }

    /// Makes the entry at `offset` the last of its transaction.
    #[inline]
    pub fn end_transaction(&mut self, offset: usize) {
        self.0[PREFIX + offset] |= 1;
    }

    /// Lays the record out for `position`, with no marks yet.
    #[inline]
    pub fn lay_out(&mut self, position: u64, cells: &mut Vec<u8>) {
        let (len, sum) = (self.len(), xxh3_64_with_seed(&self.0[PREFIX..], position));
        self.0[..4].copy_from_slice(&(len as u32).to_le_bytes());
        self.0[4..PREFIX].copy_from_slice(&sum.to_le_bytes());
        cells.clear();
        cells.resize(span(len) as usize, 0);
        let (whole, rest) = self.0.as_chunks::<ROOM>();
        let mut rooms = cells.chunks_exact_mut(CELL as usize).map(|cell| &mut cell[8..]);
        whole.iter().zip(&mut rooms).for_each(|(bytes, room)| room.copy_from_slice(bytes));
        rooms.for_each(|room| room[..rest.len()].copy_from_slice(rest));
    }
}

/// Marks cells of one chunk, of which the first is `back` cells into its record.
#[inline]
pub fn mark_inner(cells: &mut [u8], back: u64, age: u16) {
    for (back, cell) in (back..).zip(cells.chunks_exact_mut(CELL as usize)) {
        cell[..8].copy_from_slice(&mark::inner(back, age).to_le_bytes());
    }
}

/// Appends the entries of the record that `cells` start with. False, with nothing added, unless
/// all of the record that was committed at `position` is there.
pub fn gather(cells: &[u8], position: u64, entries: &mut Vec<u8>) -> bool {
    let (len, before) = (stated_len(cells), entries.len());
    let Some(cells) = cells.get(..span(len) as usize) else { return false };
    let ([first, others @ ..], _) = cells.as_chunks::<{ CELL as usize }>() else { return false };
    entries.extend_from_slice(&first[8 + PREFIX..]);
    // A cell of zeros that never reached the disk would pass the checksum, and not this.
    let mut is_marked = true;
    for (back, cell) in (1..).zip(others) {
        is_marked &= mark::back(word_at(cell, 0)) == back;
        entries.extend_from_slice(&cell[8..]);
    }
    entries.truncate(before + len);
    let is_whole =
        is_marked && xxh3_64_with_seed(&entries[before..], position) == word_at(first, 12);
    entries.truncate(if is_whole { before + len } else { before });
    is_whole
}

/// An entry inside a record's entries.
pub struct Parsed {
    pub bytes: std::ops::Range<usize>,
    pub ends_transaction: bool,
}

#[inline]
pub fn parse(entries: &[u8], offset: usize) -> Option<Parsed> {
    let mut value = 0;
    for (index, byte) in entries.get(offset..)?.iter().take(ENTRY_OVERHEAD).enumerate() {
        value |= usize::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            let bytes = offset + index + 1..offset + index + 1 + (value >> 1);
            let ends_transaction = value & 1 == 1;
            return (bytes.end <= entries.len()).then_some(Parsed { bytes, ends_transaction });
        }
    }
    None
}
