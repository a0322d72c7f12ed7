//! A growable array.

use std::alloc::Layout;
use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;

use yonder::Result;

use super::{Description, Mut, Plain, Portable, Source};
use crate::LoneHeap;

/// A growable array in a segment. It reads as a slice, and changes through a [`Mut`].
#[repr(C)]
pub struct Vector<T> {
    start: Option<NonNull<T>>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Send> Send for Vector<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Vector<T> {}

impl<T> Vector<T> {
    /// How many elements it has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn start(&self) -> NonNull<T> {
        self.start.unwrap_or(NonNull::dangling())
    }

    #[inline]
    fn elements(&mut self) -> &mut [T] {
        // SAFETY: so many are there.
        unsafe { NonNull::slice_from_raw_parts(self.start(), self.len).as_mut() }
    }
}

impl<T> Deref for Vector<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: so many are there.
        unsafe { NonNull::slice_from_raw_parts(self.start(), self.len).as_ref() }
    }
}

impl<T: Portable> Mut<'_, Vector<T>> {
    /// Makes room for `more` elements.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if more <= self.capacity - self.len {
            Ok(())
        } else {
            self.grow(self.len.saturating_add(more))
        }
    }

    /// Doubles, or takes as much towards that as a segment that is nearly full has.
    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let mut capacity = needed.max(self.capacity.saturating_mul(2));
        loop {
            match self.resize_buffer(capacity) {
                Err(_) if capacity > needed => capacity = needed + (capacity - needed) / 2,
                outcome => return outcome,
            }
        }
    }

    fn resize_buffer(&mut self, capacity: usize) -> Result<()> {
        let (vector, heap) = (&mut *self.value, self.heap);
        let layout = Layout::array::<T>(capacity).map_err(|_| heap.full(usize::MAX))?;
        // SAFETY: the buffer is this heap's, and the new one has room for its elements.
        unsafe {
            if !vector.start.is_some_and(|start| heap.extend(start.cast(), layout.size())) {
                let start = heap.allocate(layout)?.cast();
                vector.start().copy_to_nonoverlapping(start, vector.len);
                vector.start.replace(start).map(|old| heap.free(old.cast()));
            }
        }
        vector.capacity = capacity;
        Ok(())
    }

    /// Adds an element at the end, and returns it.
    #[inline]
    pub fn push(&mut self, source: impl Source<T>) -> Result<Mut<'_, T>> {
        self.reserve(1)?;
        // SAFETY: there is room, in the segment of the heap that builds the element.
        unsafe {
            let mut place = self.start().add(self.len);
            place.write(source.build(self.heap)?);
            self.value.len += 1;
            Ok(Mut { value: place.as_mut(), heap: self.heap })
        }
    }

    /// The element at `index`, if there is one.
    #[inline]
    pub fn at(&mut self, index: usize) -> Option<Mut<'_, T>> {
        Some(Mut { value: self.value.elements().get_mut(index)?, heap: self.heap })
    }

    /// Every element in turn.
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = Mut<'_, T>> + ExactSizeIterator {
        let heap = self.heap;
        self.value.elements().iter_mut().map(move |value| Mut { value, heap })
    }

    /// Exchanges two elements.
    ///
    /// # Panics
    /// If an index is out of range.
    pub fn swap(&mut self, a: usize, b: usize) {
        self.value.elements().swap(a, b);
    }

    /// Keeps the first `len` elements, and its capacity.
    pub fn truncate(&mut self, len: usize) {
        for element in self.value.elements().get_mut(len..).unwrap_or_default() {
            // SAFETY: it is of this segment, and is about to lie beyond the length.
            unsafe { element.release(self.heap) };
        }
        self.value.len = self.len.min(len);
    }

    /// Removes every element. To free its buffer too, [`set`](Mut::set) it [`Empty`](crate::Empty).
    pub fn clear(&mut self) {
        self.truncate(0);
    }
}

impl<T: Plain> Mut<'_, Vector<T>> {
    /// Its elements.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        self.value.elements()
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.last().copied().inspect(|_| self.value.len -= 1)
    }

    /// Adds copies at the end.
    #[inline]
    pub fn extend_from_slice(&mut self, elements: &[T]) -> Result<()> {
        self.reserve(elements.len())?;
        // SAFETY: there is room, and the slice cannot be borrowed from this vector.
        unsafe {
            self.start()
                .add(self.len)
                .as_ptr()
                .copy_from_nonoverlapping(elements.as_ptr(), elements.len())
        };
        self.value.len += elements.len();
        Ok(())
    }
}

// SAFETY: zeros are an empty vector, and its buffer comes from its segment's heap.
unsafe impl<T: Portable> Portable for Vector<T> {
    fn describe(into: &mut Description) {
        into.put("Vector<").nest::<T>().put(">");
    }

    #[inline]
    unsafe fn release(&mut self, heap: &LoneHeap) {
        Mut { value: self, heap }.clear();
        // SAFETY: the buffer is this heap's.
        self.start.map(|start| unsafe { heap.free(start.cast()) });
    }
}

// SAFETY: the copy is made in the heap.
unsafe impl<T: Plain, S: AsRef<[T]> + ?Sized> Source<Vector<T>> for &S {
    #[inline]
    unsafe fn build(self, heap: &LoneHeap) -> Result<Vector<T>> {
        let (elements, mut vector) = (self.as_ref(), Vector { start: None, len: 0, capacity: 0 });
        if !elements.is_empty() {
            (vector.start, vector.capacity) =
                (Some(heap.allocate(Layout::for_value(elements))?.cast()), elements.len());
        }
        Mut { value: &mut vector, heap }.extend_from_slice(elements).map(|()| vector)
    }
}

impl<T: fmt::Debug> fmt::Debug for Vector<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}
