//! What links are asked to do, and how it can fail.

use crate::memory::Key;

/// An operation on remote memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// Copies remote bytes to local ones.
    Read,
    /// Copies local bytes to remote ones.
    Write,
    /// Adds to a word.
    FetchAdd(u64),
    /// Replaces a word that has the first value by the second.
    CompareSwap(u64, u64),
    /// Adds the second value to a word that has none of the first one's bits. No NIC can do this.
    AddIfClear(u64, u64),
}

impl Op {
    /// Whether it acts on one word and yields that word's former value.
    #[inline]
    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }

    /// Checks that the operation can be done on `len` bytes at `offset` of `size` bytes.
    #[inline]
    pub fn check(self, offset: u64, len: u64, size: u64) -> Result<(), Fault> {
        if offset > size || len > size - offset {
            Err(Fault::OutOfRange)
        } else if self.is_atomic() && (len != 8 || !offset.is_multiple_of(8)) {
            Err(Fault::Invalid)
        } else {
            Ok(())
        }
    }
}

/// What lets a link use local memory in place rather than through its staging.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    /// Ordinary memory.
    None,
    /// Memory that this node's NIC knows by this local key.
    Registered(u32),
    /// Part of a buffer that the daemon maps too.
    Shared {
        /// The daemon's number for the buffer. It is never 0.
        buffer: u32,
        /// The address of the buffer's first byte in this process.
        base: usize,
    },
}

/// The local side of an operation. For an atomic it takes the former value, and may be null.
#[derive(Debug, Clone, Copy)]
pub struct Local {
    /// The first byte.
    pub base: *mut u8,
    /// The number of bytes, which is 8 for an atomic.
    pub len: usize,
    /// What kind of memory it is.
    pub anchor: Anchor,
}

// SAFETY: it is only an address. Whoever posts it vouches for the memory, on every thread.
unsafe impl Send for Local {}
// SAFETY: as above.
unsafe impl Sync for Local {}

impl Local {
    /// No bytes.
    pub const EMPTY: Self = Self::plain(std::ptr::null_mut(), 0);
    /// For an atomic whose former value is wanted only in its job.
    pub const WORD: Self = Self::plain(std::ptr::null_mut(), 8);

    /// Ordinary memory.
    #[inline]
    pub const fn plain(base: *mut u8, len: usize) -> Self {
        Self { base, len, anchor: Anchor::None }
    }

    /// The `len` bytes from `start` on.
    #[inline]
    pub fn part(self, start: usize, len: usize) -> Self {
        Self { base: self.base.wrapping_add(start), len, ..self }
    }

    /// Everything from `start` on.
    #[inline]
    pub fn skip(self, start: usize) -> Self {
        self.part(start, self.len - start)
    }
}

/// One operation on one extent.
#[derive(Debug, Clone, Copy)]
pub struct Work {
    /// What to do.
    pub op: Op,
    /// The extent.
    pub key: Key,
    /// Where in the extent.
    pub offset: u64,
    /// The local bytes.
    pub local: Local,
    /// It takes effect after the work posted before it, and only if that succeeded.
    pub follows: bool,
}

/// Why a piece of work failed. The numbers are part of the wire format; the lowest explains most.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Fault {
    /// The extent has been retired.
    Stale = 1,
    /// The range is not inside the extent.
    OutOfRange = 2,
    /// The request makes no sense.
    Invalid = 3,
    /// The link broke after the work was sent, so it may have happened or may still.
    Lost = 4,
    /// The link broke before the work was sent.
    Broken = 5,
    /// The link's queue was full.
    Busy = 6,
    /// The caller gave up before the work was sent.
    Cancelled = 7,
    /// The work that it follows failed.
    Skipped = 8,
    /// The extent was retired part of the way through. A job counts this as `Stale` after a success.
    Interrupted = 9,
    /// The extent may only be read.
    Denied = 10,
    /// The poster's client has been fenced.
    Fenced = 11,
}

impl Fault {
    pub(crate) const ALL: [Self; 11] = [
        Self::Stale,
        Self::OutOfRange,
        Self::Invalid,
        Self::Lost,
        Self::Broken,
        Self::Busy,
        Self::Cancelled,
        Self::Skipped,
        Self::Interrupted,
        Self::Denied,
        Self::Fenced,
    ];

    /// The number of an outcome: 0 for success.
    pub(crate) fn encode<T>(outcome: &Result<T, Self>) -> u8 {
        outcome.as_ref().err().map_or(0, |&fault| fault as u8)
    }

    pub(crate) fn decode(number: u8) -> Result<(), Self> {
        match number {
            0 => Ok(()),
            _ => Err(Self::ALL.get(usize::from(number) - 1).copied().unwrap_or(Self::Invalid)),
        }
    }
}
