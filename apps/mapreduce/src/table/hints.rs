//! Hints to the processor and the kernel, which change no result.

use rustix::mm::{Advice, madvise};

/// Starts to bring a value into the cache.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let address = std::ptr::from_ref(value);
    // SAFETY: a prefetch has no effect that a program can see, and every x86-64 has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    // SAFETY: the same of arm64.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// An empty vector with that capacity, in huge pages where the kernel has them.
pub fn large_vec<T>(capacity: usize) -> Vec<T> {
    const HUGE: usize = 2 << 20;
    let mut vec = Vec::<T>::with_capacity(capacity);
    let start = vec.as_mut_ptr().cast::<u8>();
    let skip = start.align_offset(HUGE);
    let len = (capacity * size_of::<T>()).saturating_sub(skip) / HUGE * HUGE;
    if len > 0 {
        // SAFETY: the range lies inside the vector's memory, and this advice changes no byte.
        let _ = unsafe { madvise(start.add(skip).cast(), len, Advice::LinuxHugepage) };
    }
    vec
}
