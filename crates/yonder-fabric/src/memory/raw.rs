//! The operations themselves, on memory that others use at the same time.
//!
//! No reference to such memory is ever formed. An aligned 8-byte copy is a single access, so that a
//! word can be read and written beside atomics without tearing.

use std::ptr;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

use crate::link::Op;

/// # Safety
/// Both ranges must be valid for `len` bytes.
#[inline]
pub unsafe fn read(shared: *mut u8, into: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the ranges, and the alignment is checked.
    unsafe {
        if len == 8 && shared.addr().is_multiple_of(8) {
            into.cast::<u64>().write_unaligned(AtomicU64::from_ptr(shared.cast()).load(Relaxed));
        } else {
            ptr::copy(shared, into, len);
        }
    }
}

/// # Safety
/// Both ranges must be valid for `len` bytes.
#[inline]
pub unsafe fn write(shared: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller vouches for the ranges, and the alignment is checked.
    unsafe {
        if len == 8 && shared.addr().is_multiple_of(8) {
            AtomicU64::from_ptr(shared.cast()).store(from.cast::<u64>().read_unaligned(), Relaxed);
        } else {
            ptr::copy(from, shared, len);
        }
    }
}

/// Runs any operation, and returns the word's former value for an atomic.
///
/// # Safety
/// `shared` must be valid for `len` bytes, which for an atomic are one aligned word. For a read or
/// write, so must `local`.
#[inline]
pub unsafe fn execute(op: Op, shared: *mut u8, local: *mut u8, len: usize) -> u64 {
    // SAFETY: the caller vouches for the ranges and the alignment.
    unsafe {
        let word = || AtomicU64::from_ptr(shared.cast());
        match op {
            Op::Read => read(shared, local, len),
            Op::Write => write(shared, local, len),
            Op::FetchAdd(add) => return word().fetch_add(add, SeqCst),
            Op::CompareSwap(expected, new) => {
                let (Ok(former) | Err(former)) =
                    word().compare_exchange(expected, new, SeqCst, SeqCst);
                return former;
            }
            Op::AddIfClear(mask, add) => {
                let sum = |value: u64| (value & mask == 0).then(|| value.wrapping_add(add));
                let (Ok(former) | Err(former)) = word().fetch_update(SeqCst, SeqCst, sum);
                return former;
            }
        }
    }
    0
}
