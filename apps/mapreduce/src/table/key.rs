//! Keys of a fixed size.

use std::cmp::Ordering;
use std::num::NonZeroU64;

const MAX_SHORT: usize = 15;
const LONG: u8 = 0x7f;
const TAKEN: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();

/// Up to 15 bytes, zeros, and their count. So most keys take one comparison and no second cache miss.
/// A longer key is its offset (8 bytes) in an arena, its length (4), some of its hash (3) and [`LONG`].
#[derive(Clone, Copy)]
pub struct Key([u8; 16]);

/// A key in a table, where an empty slot then takes no more room than a full one.
#[derive(Clone, Copy, PartialEq)]
pub struct Packed(u64, NonZeroU64);

impl Key {
    /// A short `key` that lies well inside `text`, read with one load and no branch on its length.
    #[inline(always)]
    pub fn within(text: &[u8], key: &[u8]) -> Option<Self> {
        const MASKS: [u128; MAX_SHORT + 1] = {
            let (mut masks, mut len) = ([0; MAX_SHORT + 1], 0);
            while len <= MAX_SHORT {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        let offset = key.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let window = u128::from_le_bytes(*text.get(offset..)?.first_chunk()?);
        Some(Self((window & MASKS.get(key.len())? | (key.len() as u128) << 120).to_le_bytes()))
    }

    pub fn short(key: &[u8]) -> Option<Self> {
        let mut bytes = [0; 16];
        bytes[..MAX_SHORT].get_mut(..key.len())?.copy_from_slice(key);
        bytes[15] = key.len() as u8;
        Some(Self(bytes))
    }

    pub fn long(offset: usize, len: usize, hash: u64) -> Self {
        let high = len as u64 | (hash >> 40) << 32 | u64::from(LONG) << 56;
        Self((offset as u128 | u128::from(high) << 64).to_le_bytes())
    }

    #[inline(always)]
    pub fn is_long(self) -> bool {
        self.0[15] == LONG
    }

    #[inline(always)]
    pub fn number(self) -> u128 {
        u128::from_le_bytes(self.0)
    }

    #[inline(always)]
    pub fn pack(self) -> Packed {
        Packed(self.number() as u64, TAKEN | (self.number() >> 64) as u64)
    }

    #[inline]
    pub fn bytes<'a>(&'a self, arena: &'a [u8]) -> &'a [u8] {
        match self.0[15] {
            LONG => {
                &arena[self.number() as u64 as usize..][..(self.number() >> 64) as u32 as usize]
            }
            len => &self.0[..len.into()],
        }
    }

    /// The order of the keys' bytes.
    #[inline]
    pub fn compare(&self, other: &Self, arena: &[u8]) -> Ordering {
        match self.is_long() || other.is_long() {
            true => self.bytes(arena).cmp(other.bytes(arena)),
            // Where padding ties with zeros, the length decides.
            false => u128::from_be_bytes(self.0).cmp(&u128::from_be_bytes(other.0)),
        }
    }
}

impl Packed {
    #[inline(always)]
    pub fn unpack(self) -> Key {
        Key((u128::from(self.0) | u128::from(self.1.get() ^ TAKEN.get()) << 64).to_le_bytes())
    }

    /// Whether two long keys may be equal, as seen without their arena.
    #[inline]
    pub fn resembles(self, other: Self) -> bool {
        self.1 == other.1
    }
}
