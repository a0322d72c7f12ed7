//! An item as it lies in a partition's log: a header, the key, the value, and padding to 8 bytes.

use crate::clock::Now;

pub const HEADER_LEN: usize = size_of::<Header>();
const _: () = assert!(HEADER_LEN == 32);

/// It has been read since it was stored.
pub const FETCHED: u8 = 1;
/// It has been invalidated, and is served as stale.
pub const STALE: u8 = 2;
/// A client has been told to renew it.
pub const WON: u8 = 4;
/// Its key came in base64.
pub const ENCODED: u8 = 8;
/// The index no longer has it.
pub(super) const DEAD: u8 = 16;
/// The rest of the marks counts the evictions that it will still be spared.
const USE: u8 = 32;
const MOST_USES: u8 = 3;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Header {
    pub cas: u64,
    pub flags: u32,
    /// A date, or 0 for never.
    pub expires: u32,
    pub accessed: u32,
    pub(super) value_len: u32,
    /// When it was stored or last spared, in milliseconds.
    queued: [u16; 3],
    pub(super) key_len: u8,
    pub marks: u8,
}

impl Header {
    pub fn new(flags: u32, expires: u32) -> Self {
        Self { flags, expires, ..Self::default() }
    }

    pub fn value_len(&self) -> usize {
        self.value_len as usize
    }

    /// Of the whole item.
    pub fn size(&self) -> usize {
        (HEADER_LEN + usize::from(self.key_len) + self.value_len()).next_multiple_of(8)
    }

    pub fn has(&self, mark: u8) -> bool {
        self.marks & mark != 0
    }

    /// Seconds left, or -1 for no end.
    pub fn ttl(&self, now: Now) -> i64 {
        if self.expires == 0 { -1 } else { self.expires.saturating_sub(now.seconds).into() }
    }

    pub fn note_fetch(&mut self, now: Now) {
        self.marks |= FETCHED;
        self.note_use(now);
    }

    pub fn note_use(&mut self, now: Now) {
        self.accessed = now.seconds;
        self.set_uses((self.uses() + 1).min(MOST_USES));
    }

    pub(super) fn uses(&self) -> u8 {
        self.marks / USE
    }

    pub(super) fn set_uses(&mut self, uses: u8) {
        self.marks = self.marks % USE + uses * USE;
    }

    /// It takes the old one's turn in the queue along with its bytes.
    pub(super) fn in_place_of(self, old: &Self) -> Self {
        Self { queued: old.queued, ..self }
    }

    pub(super) fn queued(&self) -> u64 {
        self.queued.iter().fold(0, |millis, &part| millis << 16 | u64::from(part))
    }

    pub(super) fn queue(&mut self, now: Now) {
        self.queued = [32, 16, 0].map(|shift| (now.millis() >> shift) as u16);
    }
}

/// An item that has been found. It is valid until the partition gains or loses one.
#[derive(Debug, Clone, Copy)]
pub struct Item {
    pub header: Header,
    pub(super) at: usize,
    pub(super) slot: usize,
}
