//! A segment that holds one container.

use std::alloc::Layout;
use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;

use yonder::Result;
use yonder_fabric::Context;

use super::{Description, Mut, Portable};
use crate::{Arena, Departure, Heap, Inbox, Progress, Segment, TransferError};

/// A `T` in a segment of its own. It reads as a `&T`, and changes through [`edit`](Self::edit).
///
/// A transfer consumes it, so no reference is left behind:
///
/// ```compile_fail,E0505
/// # use yonder_segment::*;
/// fn send(list: Migratable<Vector<u64>>) -> u64 {
///     let first = &list[0];
///     drop(list.transfer());
///     *first
/// }
/// ```
pub struct Migratable<T: Portable> {
    segment: Segment,
    root: std::marker::PhantomData<T>,
}

impl Arena {
    /// Makes a segment of `size` bytes that holds an empty `T`. Only the pages in use take memory, so
    /// be generous: a segment cannot grow.
    pub fn create<T: Portable>(&self, name: &str, size: usize) -> Result<Migratable<T>> {
        let mut segment = self.allocate(name, size)?;
        // SAFETY: the root becomes a `T`, since new memory is zeros, before the segment can leave.
        unsafe {
            segment.set_layout(&Description::of::<T>())?;
            let heap = segment.heap()?;
            let root = heap.allocate(Layout::new::<T>()).context(segment.about("cannot create"))?;
            root.write_bytes(0, size_of::<T>());
            heap.set_root(root.as_ptr());
        }
        Ok(Migratable::of(segment))
    }
}

impl Inbox {
    /// [`receive`](Self::receive) for a container. One of another type stays with its source, and both
    /// sides get [`Incompatible`](yonder::ErrorKind::Incompatible).
    pub fn receive_as<T: Portable>(&self) -> Result<Migratable<T>> {
        self.receive_layout(&Description::of::<T>()).map(Migratable::of)
    }
}

impl<T: Portable> Migratable<T> {
    /// The segment must have the layout of a `T`.
    fn of(segment: Segment) -> Self {
        Self { segment, root: std::marker::PhantomData }
    }

    /// Its segment's allocator, to see how full that is.
    #[inline]
    pub fn heap(&self) -> &Heap {
        // SAFETY: a segment of this layout starts with one.
        unsafe { &*self.segment.base().cast() }
    }

    #[inline]
    fn root(&self) -> NonNull<T> {
        NonNull::new(self.heap().root().cast()).expect("a container's segment has a root")
    }

    /// The right to change it.
    #[inline]
    pub fn edit(&mut self) -> Mut<'_, T> {
        // SAFETY: the root is a `T`, and it and the heap are reached only through `self`.
        unsafe { Mut { value: self.root().as_mut(), heap: self.heap().alone() } }
    }

    /// Its segment, for the calls that are not repeated here.
    pub fn segment(&self) -> &Segment {
        &self.segment
    }

    /// See [`Segment::connect`].
    pub fn connect(&self, inbox: &str) -> Result<()> {
        self.segment.connect(inbox)
    }

    /// See [`Segment::transfer`].
    pub fn transfer(self) -> Result<Departure<Self>, TransferError<Self>> {
        self.segment.transfer_as(Self::of)
    }

    /// See [`Segment::finish_migration`].
    pub fn finish_migration(&self) -> Result<()> {
        self.segment.finish_migration()
    }

    /// See [`Segment::progress`].
    pub fn progress(&self) -> Option<Progress> {
        self.segment.progress()
    }

    /// See [`Segment::rebind`].
    pub fn rebind(&mut self, arena: &Arena) -> Result<()> {
        self.segment.rebind(arena)
    }
}

impl<T: Portable> Deref for Migratable<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the root is a `T`, which changes only through `&mut self`.
        unsafe { self.root().as_ref() }
    }
}

impl<T: Portable> fmt::Debug for Migratable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Migratable").field(&self.segment).finish()
    }
}
