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

/// Hints that a range is about to be copied. The processor's own prefetching stops at each page, and
/// takes over once this has fetched the first few lines.
#[inline]
pub fn prefetch(start: *const u8, len: usize) {
    for line in (0..len.min(256)).step_by(64).map(|offset| start.wrapping_add(offset)) {
        // SAFETY: a prefetch changes no memory and never faults.
        #[cfg(not(miri))]
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::x86_64::_mm_prefetch(line.cast(), std::arch::x86_64::_MM_HINT_T0);
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, preserves_flags));
        }
        let _ = line;
    }
}

/// Runs any operation, and returns the word's former value for an atomic.
///
/// # Safety
/// `shared` must be valid for `len` bytes, which for an atomic are one aligned word. For a read or
/// write, so must `local`.
#[inline(always)]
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::Fenced;

    /// Miri would report a race if a word's copy were not one atomic access.
    #[test]
    fn an_atomic_runs_beside_copies_of_its_word() {
        const BOTH_HALVES: u64 = 1 << 32 | 1;
        let shared = Fenced::new(8);
        let run = |op| {
            // The local side need not be aligned.
            let mut local = [0; 9];
            // SAFETY: the shared word is aligned, and both sides have 8 bytes.
            unsafe { execute(op, shared.base(), local[1..].as_mut_ptr(), 8) };
            yonder_fuzz::words::<1>(&local[1..])[0]
        };
        run(Op::Write);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                [Op::FetchAdd(BOTH_HALVES), Op::Write].repeat(50).into_iter().map(run).count()
            });
            (0..100).for_each(|_| assert_eq!(run(Op::Read) % BOTH_HALVES, 0));
        });
    }
}
