//! The keys of maps, and their hashing, which is the same in every build.

use siphasher::sip::SipHasher13;
use yonder::Result;

use super::{ByteString, Portable, Source};
use crate::LoneHeap;

/// A map's key: an integer, an array of bytes, or a [`ByteString`].
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Key: Portable {
    /// What it is looked up by: itself, or for a [`ByteString`] a `[u8]`.
    type Borrowed: Eq + ?Sized;

    #[doc(hidden)]
    fn borrowed(&self) -> &Self::Borrowed;

    #[doc(hidden)]
    fn hash(key: &Self::Borrowed, seed: [u64; 2]) -> u64;

    /// # Safety
    /// As for [`Source::build`].
    #[doc(hidden)]
    unsafe fn copy(key: &Self::Borrowed, heap: &LoneHeap) -> Result<Self>;
}

/// The function of the standard library's map, which keys from a network cannot be chosen to defeat.
#[inline(always)]
fn hash(bytes: &[u8], seed: [u64; 2]) -> u64 {
    SipHasher13::new_with_keys(seed[0], seed[1]).hash(bytes)
}

macro_rules! plain_keys {
    ($([$($parameter:tt)*] $type:ty, $bytes:expr;)+) => {$(
        // SAFETY: it is plain.
        unsafe impl<$($parameter)*> Key for $type {
            type Borrowed = Self;

            #[inline]
            fn borrowed(&self) -> &Self {
                self
            }

            #[inline]
            fn hash(key: &Self, seed: [u64; 2]) -> u64 {
                hash(&$bytes(*key), seed)
            }

            #[inline]
            unsafe fn copy(key: &Self, _: &LoneHeap) -> Result<Self> {
                Ok(*key)
            }
        }
    )+};
    ($($integer:ty),+) => { plain_keys!($([] $integer, <$integer>::to_le_bytes;)+); };
}
plain_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
plain_keys!([const N: usize] [u8; N], std::convert::identity;);

// SAFETY: its copy is made in the heap.
unsafe impl Key for ByteString {
    type Borrowed = [u8];

    #[inline]
    fn borrowed(&self) -> &[u8] {
        self
    }

    #[inline]
    fn hash(key: &[u8], seed: [u64; 2]) -> u64 {
        hash(key, seed)
    }

    #[inline]
    unsafe fn copy(key: &[u8], heap: &LoneHeap) -> Result<Self> {
        // SAFETY: the caller vouches for the result.
        unsafe { key.build(heap) }
    }
}

/// Random, and without a system call for each of many small maps.
#[cold]
pub fn new_seed() -> [u64; 2] {
    use std::hash::BuildHasher;
    let state = std::hash::RandomState::new();
    [0u8, 1].map(|half| state.hash_one(half) | 1)
}
