//! A string of bytes.

use std::fmt;
use std::ops::Deref;

use yonder::Result;

use super::{Description, Mut, Portable, Source, Vector};
use crate::LoneHeap;

/// Bytes in a segment, which can be a map's key. It reads as a `[u8]`, and changes through a [`Mut`].
#[repr(transparent)]
pub struct ByteString(Vector<u8>);

impl Deref for ByteString {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for ByteString {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Mut<'_, ByteString> {
    /// Its bytes, to change or add to.
    #[inline]
    pub fn bytes(&mut self) -> Mut<'_, Vector<u8>> {
        Mut { value: &mut self.value.0, heap: self.heap }
    }
}

// SAFETY: it is a vector.
unsafe impl Portable for ByteString {
    fn describe(into: &mut Description) {
        into.put("ByteString");
    }

    #[inline]
    unsafe fn release(&mut self, heap: &LoneHeap) {
        // SAFETY: the caller vouches for it.
        unsafe { self.0.release(heap) }
    }
}

// SAFETY: it is a vector.
unsafe impl<S: AsRef<[u8]> + ?Sized> Source<ByteString> for &S {
    #[inline]
    unsafe fn build(self, heap: &LoneHeap) -> Result<ByteString> {
        // SAFETY: the caller vouches for the result.
        unsafe { Source::<Vector<u8>>::build(self, heap).map(ByteString) }
    }
}

impl fmt::Debug for ByteString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}
