//! The objects of one kind. Slots never move and are never freed, so any number can be looked up.

use std::cell::UnsafeCell;
use std::mem::{self, MaybeUninit};
use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::process::{self, salt};
use super::types::NAMES;
use super::{ERA_SHIFT, INDEX, INDEX_BITS, KIND, KIND_SHIFT, USES};
use crate::error::{Error, Result, error};

const CHUNK: usize = 1024;
/// A slot that has been used this often is left empty, so that no handle recurs.
const MOST_USES: u64 = USES >> INDEX_BITS;

pub(crate) struct Table<T> {
    /// Having these here saves most programs a load.
    first: [Slot<T>; CHUNK],
    chunks: [AtomicPtr<Slot<T>>; (INDEX as usize + 1) / CHUNK],
}

#[repr(C, align(64))]
struct Slot<T> {
    /// The handle, with the count of its holders in place of the index. Closing clears the kind.
    state: AtomicU64,
    object: UnsafeCell<MaybeUninit<T>>,
    uses: AtomicU64,
}

// SAFETY: an object is written before its handle opens, shared while that is held, and moved out by
// the one thread that finds it closed and unheld.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

/// An object that is in use.
pub(crate) struct Held<T: 'static> {
    slot: &'static Slot<T>,
    id: u64,
}

impl<T> Table<T> {
    pub(super) const fn new() -> Self {
        Self {
            first: [const { Slot::new() }; CHUNK],
            chunks: [const { AtomicPtr::new(std::ptr::null_mut()) }; (INDEX as usize + 1) / CHUNK],
        }
    }

    #[inline]
    pub(super) fn insert<R>(
        &self,
        kind: usize,
        object: T,
        look: impl FnOnce(&T) -> R,
    ) -> Result<(u64, R)> {
        let index = process::claim(kind).ok_or_else(|| {
            error!(YONDER_BUSY, "{} handles of {} are open already", INDEX + 1, NAMES[kind])
        })? as usize;
        let slot = self.slot(index).unwrap_or_else(|| self.grow(index));
        let uses = slot.uses.load(Relaxed) + 1;
        slot.uses.store(uses, Relaxed);
        // SAFETY: the slot is free, and this thread has claimed it.
        let seen = look(unsafe { (*slot.object.get()).write(object) });
        let state = salt() ^ ((kind as u64) << KIND_SHIFT) ^ (uses << INDEX_BITS);
        slot.state.store(state, Release);
        Ok((state | index as u64, seen))
    }

    /// The object, if the handle is open.
    ///
    /// # Safety
    /// Something else must keep the object from being moved out while it is borrowed.
    #[inline(always)]
    pub(super) unsafe fn peek(&self, kind: usize, id: u64) -> Option<&T> {
        let slot = self.find(kind, id).filter(|slot| is_open(slot.state.load(Acquire), id))?;
        // SAFETY: an open slot has an object, which the caller keeps there.
        Some(unsafe { (*slot.object.get()).assume_init_ref() })
    }

    #[inline]
    pub(super) fn hold(&'static self, kind: usize, id: u64) -> Result<Held<T>> {
        let slot = self.find(kind, id).ok_or_else(|| self.refusal(kind, id))?;
        let one_more = |state| (is_open(state, id) && state & INDEX != INDEX).then(|| state + 1);
        match slot.state.fetch_update(Acquire, Relaxed, one_more) {
            Ok(_) => Ok(Held { slot, id }),
            Err(state) => Err(self.failure(kind, id, state)),
        }
    }

    #[inline]
    pub(super) fn take(&self, kind: usize, id: u64) -> Result<T> {
        let slot = self.find(kind, id).ok_or_else(|| self.refusal(kind, id))?;
        match slot.state.compare_exchange(id & !INDEX, 0, Acquire, Relaxed) {
            // SAFETY: this thread has closed it while nobody held it.
            Ok(_) => Ok(unsafe { slot.vacate(id) }),
            Err(state) => Err(self.failure(kind, id, state)),
        }
    }

    /// The slot of a handle of this kind and era.
    #[inline(always)]
    fn find(&self, kind: usize, id: u64) -> Option<&Slot<T>> {
        self.slot((id & INDEX) as usize).filter(|_| (id ^ salt()) >> KIND_SHIFT == kind as u64)
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> Option<&Slot<T>> {
        self.first.get(index).or_else(|| {
            let chunk = self.chunks[index / CHUNK].load(Acquire);
            // SAFETY: a chunk has that many slots, and is never freed.
            (!chunk.is_null()).then(|| unsafe { &*chunk.add(index % CHUNK) })
        })
    }

    #[cold]
    fn grow(&self, index: usize) -> &Slot<T> {
        let (_books, chunk) = (process::books(), &self.chunks[index / CHUNK]);
        if chunk.load(Relaxed).is_null() {
            let slots: Vec<_> = (0..CHUNK).map(|_| Slot::new()).collect();
            chunk.store(slots.leak().as_mut_ptr(), Release);
        }
        self.slot(index).expect("its chunk is there now")
    }

    #[cold]
    fn failure(&self, kind: usize, id: u64, state: u64) -> Error {
        match is_open(state, id) {
            true => error!(YONDER_BUSY, "another thread is using this handle of {}", NAMES[kind]),
            false => self.refusal(kind, id),
        }
    }

    #[cold]
    fn refusal(&self, kind: usize, id: u64) -> Error {
        let (plain, wanted) = (id ^ salt(), NAMES[kind]);
        let given = NAMES.get(kind_of(id)).filter(|name| !name.is_empty());
        let was_issued = |slot: &Slot<T>| {
            (1..=slot.uses.load(Relaxed)).contains(&(plain >> INDEX_BITS & MOST_USES))
        };
        match given {
            _ if id == 0 => error!(YONDER_BAD_HANDLE, "the handle of {wanted} is null"),
            Some(_) if process::is_inherited(id) => error!(
                YONDER_FORKED,
                "this handle of {wanted} was made before a fork, and only the parent can use it"
            ),
            Some(given) if plain >> ERA_SHIFT == 0 && *given != wanted => {
                error!(YONDER_BAD_HANDLE, "this is a handle of {given}, not of {wanted}")
            }
            _ if self.find(kind, id).is_some_and(was_issued) => closed(id),
            _ => error!(YONDER_BAD_HANDLE, "{id:#x} is no handle of {wanted} in this process"),
        }
    }
}

#[inline(always)]
fn is_open(state: u64, id: u64) -> bool {
    state ^ id <= INDEX
}

fn kind_of(id: u64) -> usize {
    ((id & KIND) >> KIND_SHIFT) as usize
}

#[cold]
fn closed(id: u64) -> Error {
    error!(YONDER_BAD_HANDLE, "this handle of {} has been closed", NAMES[kind_of(id)])
}

impl<T> Slot<T> {
    const fn new() -> Self {
        let object = UnsafeCell::new(MaybeUninit::uninit());
        Self { state: AtomicU64::new(0), object, uses: AtomicU64::new(0) }
    }

    /// # Safety
    /// It must have the object of `id`, be closed, and be held by no other thread.
    #[inline]
    unsafe fn vacate(&self, id: u64) -> T {
        // SAFETY: as the caller says.
        let object = unsafe { (*self.object.get()).assume_init_read() };
        if self.uses.load(Relaxed) < MOST_USES {
            process::give_back(kind_of(id), (id & INDEX) as u32);
        }
        object
    }
}

impl<T> Held<T> {
    /// Closes the handle. Only one of the threads that try succeeds.
    pub(crate) fn close(&self) -> Result {
        match self.slot.state.fetch_and(!KIND, AcqRel) & KIND {
            0 => Err(closed(self.id)),
            _ => Ok(()),
        }
    }

    /// Waits for the other holders. Only the thread that closed the handle may.
    pub(super) fn into_inner(self) -> T {
        let (slot, id) = (self.slot, self.id);
        mem::forget(self);
        super::wait_until(|| slot.state.load(Acquire) & (KIND | INDEX) == 1);
        // SAFETY: it is closed, and this thread is its last holder.
        unsafe { slot.vacate(id) }
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the object stays while it is held.
        unsafe { (*self.slot.object.get()).assume_init_ref() }
    }
}

impl<T> Drop for Held<T> {
    #[inline]
    fn drop(&mut self) {
        // A callback may have forked, and the child leaves its parent's objects alone.
        if self.slot.state.fetch_sub(1, AcqRel) & (KIND | INDEX) == 1
            && !process::is_inherited(self.id)
        {
            // SAFETY: it is closed, and this thread was its last holder.
            drop(unsafe { self.slot.vacate(self.id) });
        }
    }
}
