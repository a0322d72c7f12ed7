//! The shared-memory link: an extent that this process has mapped.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Key, Mapping, Presence, TableView, raw};
use crate::link::{Fault, Local, Op};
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
        mapping.advise_huge_pages(true);
        Ok(Self { mapping, table })
    }

    /// The start of `len` bytes at `offset`, if they are inside this pool.
    pub fn locate(&self, offset: u64, len: u64) -> Result<*mut u8> {
        let inside = offset.checked_add(len).is_some_and(|end| end <= self.mapping.size() as u64);
        if !inside {
            return Err(error!(OutOfRange, "{len} bytes at {offset} are not inside their pool"));
        }
        Ok(self.mapping.base().wrapping_add(offset as usize))
    }
}

/// Direct access to one extent, for as long as its generation and that of its client's pass stand.
#[derive(Clone)]
pub struct Window {
    base: *mut u8,
    len: u64,
    extent: Generation,
    pass: Generation,
    presence: &'static Presence,
    _pool: Arc<PoolView>,
}

/// A word of the holder's table, and what it must hold.
#[derive(Clone, Copy)]
struct Generation(*const AtomicU64, u64);

// SAFETY: the pointers lead into shared mappings that `_pool` keeps alive, and no reference to the
// extent's bytes is ever formed.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// A window on the extent `key`, which is `len` bytes at `offset` of `pool`, for the
    /// client that holds `pass`.
    pub fn new(pool: Arc<PoolView>, key: Key, pass: Key, offset: u64, len: u64) -> Result<Self> {
        let base = pool.locate(offset, len)?;
        let generation = |key: Key| {
            let word = pool.table.word(key.slot).filter(|_| key.tag != 0);
            word.map(|word| Generation(word, key.generation()))
                .ok_or_else(|| error!(InvalidInput, "{key:?} is no extent"))
        };
        let (extent, pass) = (generation(key)?, generation(pass)?);
        Ok(Self { base, len, extent, pass, presence: Presence::get()?, _pool: pool })
    }

    /// Whether the extent was still there a moment ago.
    #[inline]
    pub fn is_live(&self) -> bool {
        // SAFETY: the words are part of the table, which `_pool` keeps mapped.
        [self.extent, self.pass].iter().all(|known| unsafe { (*known.0).load(Relaxed) == known.1 })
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

    /// Checks the range and alignment of an operation.
    #[inline]
    pub fn check(&self, op: Op, offset: u64, len: usize) -> Result<(), Fault> {
        op.check(offset, len as u64, self.len)?;
        if op.is_atomic() && !self.base.addr().is_multiple_of(8) {
            return Err(Fault::Invalid);
        }
        Ok(())
    }

    /// Runs an operation on `len` bytes at `offset`. Returns the former value for an atomic.
    ///
    /// # Safety
    /// For a read or write, `local` must be valid for it over `len` bytes.
    #[inline(always)]
    pub unsafe fn execute(
        &self,
        op: Op,
        offset: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<u64, Fault> {
        self.check(op, offset, len)?;
        self.presence.inside(
            self.extent.1,
            self.pass.1,
            #[inline(always)]
            || {
                if !self.is_live() {
                    return Err(Fault::Stale);
                }
                // SAFETY: the range and alignment are checked, and the holder doesn't reuse the
                // extent while this thread is inside it. The caller vouches for `local`.
                Ok(unsafe { raw::execute(op, self.base.add(offset as usize), local, len) })
            },
        )
    }

    /// Runs operations, each with its offset, until one fails, and returns how many have run. They
    /// share one fence, so others may see them in any order.
    ///
    /// # Safety
    /// Their local memory must be valid for them. For an atomic it takes the former value.
    #[inline]
    pub unsafe fn execute_all(&self, operations: impl Iterator<Item = (Op, u64, Local)>) -> usize {
        let (mut operations, mut done) = (operations.peekable(), 0);
        self.presence.inside(self.extent.1, self.pass.1, || {
            while let Some((op, offset, local)) = operations.next()
                && self.check(op, offset, local.len).is_ok()
                && self.is_live()
            {
                if let Some(&(_, next, Local { len, .. })) = operations.peek() {
                    raw::prefetch(self.base.wrapping_add(next as usize), len);
                }
                // SAFETY: as in `execute`; and the caller vouches for the place of a former value.
                unsafe {
                    let shared = self.base.add(offset as usize);
                    let former = raw::execute(op, shared, local.base, local.len);
                    if op.is_atomic() {
                        local.base.cast::<u64>().write_unaligned(former);
                    }
                }
                done += 1;
            }
        });
        done
    }
}
