//! Memory of this process whose pages may have yet to come over a link.
//!
//! A thread that met such a page while it had a link's lock would wait for itself, so a caller's bytes
//! are touched before any lock is taken.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static START: AtomicUsize = AtomicUsize::new(0);
static LEN: AtomicUsize = AtomicUsize::new(0);

/// Names the one range of addresses where that can be.
pub fn declare(start: usize, len: usize) {
    START.store(start, Relaxed);
    LEN.store(len, Relaxed);
}

/// Brings in the pages of `len` bytes at `base`, if they are in that range.
///
/// # Safety
/// The bytes must be valid for reads.
#[inline]
pub unsafe fn touch(base: *const u8, len: usize) {
    if base.addr().wrapping_sub(START.load(Relaxed)) < LEN.load(Relaxed) {
        for offset in (0..len).step_by(4096).chain(len.checked_sub(1)) {
            // SAFETY: the offset is inside the bytes.
            unsafe { base.add(offset).cast::<std::mem::MaybeUninit<u8>>().read_volatile() };
        }
    }
}

/// [`touch`] for a slice.
#[inline]
pub fn touched(bytes: &[u8]) -> &[u8] {
    // SAFETY: a slice can be read.
    unsafe { touch(bytes.as_ptr(), bytes.len()) };
    bytes
}
