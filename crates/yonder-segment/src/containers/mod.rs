//! Containers that live wholly in a segment.
//!
//! Safe code never owns one: it gets `&T` to read and [`Mut`] to change, and values go in as copies.
//! So nothing in a segment can point outside it, and nothing outside it outlives a transfer.

mod bytes;
mod key;
mod map;
mod migratable;
mod portable;
#[cfg(test)]
mod tests;
mod vector;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

pub use bytes::ByteString;
pub use key::Key;
pub use map::HashMap;
pub use migratable::Migratable;
pub use portable::{Description, Plain, Portable};
pub use vector::Vector;
use yonder::Result;

use crate::LoneHeap;

/// The right to change a value in a segment. It reads as a `&T`, and for a [`Plain`] type as a `&mut T`.
/// It stays on its thread, which spares the segment's heap a lock.
///
/// A container cannot be moved out, to where it would outlive its segment:
///
/// ```compile_fail,E0596
/// # use yonder_segment::*;
/// fn swap(mut a: Mut<'_, ByteString>, mut b: Mut<'_, ByteString>) {
///     std::mem::swap::<ByteString>(&mut a, &mut b);
/// }
/// ```
pub struct Mut<'a, T> {
    value: &'a mut T,
    heap: &'a LoneHeap,
}

impl<T: Portable> Mut<'_, T> {
    /// The same right, for a shorter time.
    pub fn reborrow(&mut self) -> Mut<'_, T> {
        Mut { value: self.value, heap: self.heap }
    }

    /// Replaces the value. After an error it is as it was.
    #[inline]
    pub fn set(&mut self, source: impl Source<T>) -> Result<()> {
        // SAFETY: the new value goes into this heap's segment, and the old one was its own.
        unsafe { std::mem::replace(self.value, source.build(self.heap)?).release(self.heap) };
        Ok(())
    }

    /// A field of a struct that [`portable!`](crate::portable) declared.
    pub fn field<U>(&mut self, field: Field<T, U>) -> Mut<'_, U> {
        // SAFETY: a `T` has a `U` at that offset.
        let value = unsafe { &mut *std::ptr::from_mut(self.value).byte_add(field.0).cast() };
        Mut { value, heap: self.heap }
    }
}

impl<T: Portable, const N: usize> Mut<'_, [T; N]> {
    /// An element of an array.
    pub fn at(&mut self, index: usize) -> Option<Mut<'_, T>> {
        Some(Mut { value: self.value.get_mut(index)?, heap: self.heap })
    }
}

impl<T> Deref for Mut<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value
    }
}

impl<T: Plain> DerefMut for Mut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Mut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// Names a field of type `U` in the struct `T`, for [`Mut::field`].
#[derive(Debug)]
pub struct Field<T, U>(usize, PhantomData<fn(T) -> U>);

impl<T, U> Field<T, U> {
    /// # Safety
    /// A `T` must have an aligned field of type `U` at `offset`, which may take any value.
    #[doc(hidden)]
    pub const unsafe fn at(offset: usize) -> Self {
        Self(offset, PhantomData)
    }
}

/// What a `T` in a segment can be made from: a [`Plain`] value itself, any bytes for a [`ByteString`],
/// a slice for a [`Vector`], and [`Empty`] for everything.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Source<T> {
    /// # Safety
    /// The result must be put in the heap's segment, or released.
    #[doc(hidden)]
    unsafe fn build(self, heap: &LoneHeap) -> Result<T>;
}

/// An empty container, a zero, or a struct of those.
#[derive(Debug, Clone, Copy)]
pub struct Empty;

// SAFETY: it points nowhere.
unsafe impl<T: Portable> Source<T> for Empty {
    #[inline]
    unsafe fn build(self, _: &LoneHeap) -> Result<T> {
        // SAFETY: zeros are a value of every portable type.
        Ok(unsafe { std::mem::zeroed() })
    }
}

// SAFETY: it points nowhere.
unsafe impl<T: Plain> Source<T> for T {
    #[inline]
    unsafe fn build(self, _: &LoneHeap) -> Result<T> {
        Ok(self)
    }
}
