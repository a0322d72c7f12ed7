//! Zeros in a mapping of their own, which take memory only where and while they are used. The allocator
//! would keep half a megabyte for each thread that has pulled, and would write all that it reuses.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;

use rustix::mm::{self, MapFlags, ProtFlags};

/// # Safety
/// Zeros must be a valid value.
pub unsafe trait Zero: 'static {}
// SAFETY: it is a number.
unsafe impl Zero for u8 {}
// SAFETY: it is a number.
unsafe impl Zero for AtomicU64 {}

pub struct Zeroed<T: Zero>(&'static mut [T]);

impl<T: Zero> Zeroed<T> {
    /// `len` must not be 0.
    pub fn new(len: usize) -> Self {
        let (size, access) = (len * size_of::<T>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks unused addresses.
        let start = unsafe { mm::mmap_anonymous(null_mut(), size, access, MapFlags::PRIVATE) };
        let start = start.unwrap_or_else(|_| handle_alloc_error(Layout::new::<T>()));
        // SAFETY: the zeros are valid, and no borrow of them outlives `self`.
        Self(unsafe { std::slice::from_raw_parts_mut(start.cast(), len) })
    }
}

impl<T: Zero> Deref for Zeroed<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0
    }
}

impl<T: Zero> DerefMut for Zeroed<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0
    }
}

impl<T: Zero> Drop for Zeroed<T> {
    fn drop(&mut self) {
        let values = std::mem::take(&mut self.0);
        // SAFETY: the mapping is this value's, and is no longer borrowed.
        let _ = unsafe { mm::munmap(values.as_mut_ptr().cast(), size_of_val(values)) };
    }
}
