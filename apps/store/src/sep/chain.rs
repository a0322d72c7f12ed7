//! The words that lead from one version to the next, and the shortcuts that pass them.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::cursors::Cursor;
use crate::place::{ADDRESS_BITS, Place};
use crate::record::word;

const POINTER: u64 = 1 << 63;
const ID_BITS: u32 = 63 - ADDRESS_BITS;

pub const SHORTCUT_LEN: usize = 32;
/// Keys share them by hash, so a shortcut needs no place of its own.
const SHORTCUTS: u64 = 1 << 15;
pub const BOARD_LEN: u64 = SHORTCUTS * SHORTCUT_LEN as u64;

/// The links of one epoch.
#[derive(Clone, Copy)]
pub struct Links(pub u32);

/// The next version, as far as a link can tell it. Its number must match too.
#[derive(Clone, Copy)]
pub struct Next {
    pub address: u64,
    id_bits: u64,
}

impl Links {
    /// Of a deletion that the server is about to forget.
    pub const CLOSED: u64 = 0;

    /// Of the newest version. No other record, place or epoch has the same, so a compare-and-swap through
    /// an outdated cursor fails.
    #[inline]
    pub fn open(self, Cursor { place, id, .. }: Cursor) -> u64 {
        let seed = place.address() ^ u64::from(self.0).rotate_right(28);
        xxh3_64_with_seed(&id.to_le_bytes(), seed) & !POINTER | 1
    }

    pub fn to(Cursor { place, id, .. }: Cursor) -> u64 {
        POINTER | place.address() << ID_BITS | (id % (1 << ID_BITS))
    }

    pub fn next(link: u64) -> Option<Next> {
        let (address, id_bits) = ((link & !POINTER) >> ID_BITS, link % (1 << ID_BITS));
        (link & POINTER != 0).then_some(Next { address, id_bits })
    }
}

impl Next {
    pub fn may_be(self, id: u64) -> bool {
        id % (1 << ID_BITS) == self.id_bits
    }
}

/// Where a key's shortcut is on the board.
pub fn shortcut_of(hash: u64) -> u64 {
    hash % SHORTCUTS * SHORTCUT_LEN as u64
}

/// Appends a shortcut, and says where.
pub fn encode_shortcut(into: &mut Vec<u8>, hash: u64, cursor: Cursor) -> Range<usize> {
    into.extend(
        [hash, cursor.place.0, cursor.id, cursor.number].map(u64::to_le_bytes).as_flattened(),
    );
    into.len() - SHORTCUT_LEN..into.len()
}

/// It may be torn, like any cursor.
pub fn decode_shortcut(bytes: &[u8], hash: u64) -> Option<Cursor> {
    let cursor =
        Cursor { place: Place(word(bytes, 8)), id: word(bytes, 16), number: word(bytes, 24) };
    (word(bytes, 0) == hash).then_some(cursor)
}
