//! The shared-memory link: an extent that this process has mapped.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{ALIGNMENT, Key, Mapping, Presence, TableView, raw};
use crate::link::{Fault, Op};
use crate::{Result, error};

/// Another node's pool, as this process sees it.
pub struct PoolView {
    mapping: Mapping,
    table: Arc<TableView>,
}

impl PoolView {
    /// Maps a pool. Its node must have admitted this process's [`Presence`].
    pub fn open(file: impl AsFd, table: Arc<TableView>) -> Result<Self> {
        let mapping = Mapping::open(file)?;
        mapping.advise_huge_pages();
        Ok(Self { mapping, table })
    }

    /// The start of `len` bytes at `offset`, if they are a well-formed block of this pool.
    pub fn locate(&self, offset: u64, len: u64) -> Result<*mut u8> {
        let inside = offset.checked_add(len).is_some_and(|end| end <= self.mapping.size() as u64);
        if !inside || !offset.is_multiple_of(ALIGNMENT) {
            return Err(error!(
                OutOfRange,
                "{len} bytes at {offset} are not a block of their pool"
            ));
        }
        Ok(self.mapping.base().wrapping_add(offset as usize))
    }
}

/// Direct access to one extent, for as long as its generation stands.
#[derive(Clone)]
pub struct Window {
    base: *mut u8,
    len: u64,
    generation: *const AtomicU64,
    tag: u64,
    presence: &'static Presence,
    _pool: Arc<PoolView>,
}

// SAFETY: the pointers lead into shared mappings that `_pool` keeps alive, and no reference to the
// extent's bytes is ever formed.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// A window on the extent `key`, which is `len` bytes at `offset` of `pool`.
    pub fn new(pool: Arc<PoolView>, key: Key, offset: u64, len: u64) -> Result<Self> {
        let base = pool.locate(offset, len)?;
        let generation = pool.table.word(key.slot).filter(|_| key.tag != 0);
        let generation = generation.ok_or_else(|| error!(InvalidInput, "{key:?} is no extent"))?;
        Ok(Self { base, len, generation, tag: key.tag, presence: Presence::get()?, _pool: pool })
    }

    /// Whether the extent was still there a moment ago.
    #[inline]
    pub fn is_live(&self) -> bool {
        // SAFETY: the word is part of the table, which `_pool` keeps mapped.
        unsafe { (*self.generation).load(Relaxed) == self.tag }
    }

    /// Takes a range's pages out of this process's page tables. Their bytes stay as they are.
    pub fn evict(&self, offset: u64, len: u64) {
        if Op::Read.check(offset, len, self.len).is_ok() {
            let first = self.base.wrapping_add(offset as usize);
            let before = first.addr() % rustix::param::page_size();
            let (start, len) = (first.wrapping_sub(before).cast(), before + len as usize);
            // SAFETY: the pages are part of a shared mapping of a file, so the next touch finds them again.
            let _ = unsafe { rustix::mm::madvise(start, len, rustix::mm::Advice::LinuxDontNeed) };
        }
    }

    /// Runs an operation on `len` bytes at `offset`. Returns the former value for an atomic.
    ///
    /// # Safety
    /// For a read or write, `local` must be valid for it over `len` bytes.
    #[inline]
    pub unsafe fn execute(
        &self,
        op: Op,
        offset: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<u64, Fault> {
        op.check(offset, len as u64, self.len)?;
        self.presence.inside(self.tag, || {
            if !self.is_live() {
                return Err(Fault::Stale);
            }
            // SAFETY: the range and alignment are checked, and the holder doesn't reuse the extent
            // while this thread is inside it. The caller vouches for `local`.
            Ok(unsafe { raw::execute(op, self.base.add(offset as usize), local, len) })
        })
    }
}
