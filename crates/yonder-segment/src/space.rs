//! This process's arena: the reservation, and which parts of it are in use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use yonder::Result;
use yonder_fabric::fork::{PerProcess, lock};
use yonder_fabric::memory::paged;
use yonder_fabric::{Context, error};

#[derive(Default)]
struct Space {
    arena: Range<usize>,
    /// By their starts.
    lots: BTreeMap<usize, Use>,
}

struct Use {
    end: usize,
    pins: Arc<()>,
}

/// A child of `fork` inherits no mapping of the arena, and so starts anew.
fn space() -> MutexGuard<'static, Space> {
    static SPACE: PerProcess<Mutex<Space>> = PerProcess::empty();
    lock(SPACE.get_or_make(Mutex::default))
}

pub fn reserved() -> Option<Range<usize>> {
    Some(space().arena.clone()).filter(|arena| !arena.is_empty())
}

pub fn reserve(range: &Range<usize>) -> Result<()> {
    let mut space = space();
    if space.arena == *range {
        return Ok(());
    }
    if !space.arena.is_empty() {
        return Err(error!(
            InvalidInput,
            "this process has its arena at {:?} already",
            Span(&space.arena)
        ));
    }
    let advice = "set YONDER_ARENA to another BASE,SIZE in every process";
    match cover(range) {
        Ok(()) => {}
        Err(Errno::EXIST) => {
            return Err(error!(
                AlreadyExists,
                "a part of {:?} is already mapped; {advice}",
                Span(range)
            ));
        }
        Err(cause) => {
            return Err(error!(
                OutOfMemory,
                "the addresses {:?} cannot be had ({cause}); raise `ulimit -v`, or {advice}",
                Span(range)
            ));
        }
    }
    paged::declare(range.start, range.len());
    space.arena = range.clone();
    Ok(())
}

/// Reserves addresses that must be free.
pub fn cover(range: &Range<usize>) -> rustix::io::Result<()> {
    // SAFETY: the flag forbids replacing anything.
    unsafe { blank(range, MapFlags::FIXED_NOREPLACE) }
}

/// # Safety
/// With `FIXED`, nothing may use what is there.
unsafe fn blank(range: &Range<usize>, placing: MapFlags) -> rustix::io::Result<()> {
    let (start, len) = (pointer(range.start), range.len());
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | placing;
    // SAFETY: the caller vouches for the range, and what is unmapped was mapped just now.
    unsafe {
        let mapped = mm::mmap_anonymous(start, len, ProtFlags::empty(), flags)?;
        if mapped != start {
            // Old kernels and emulators take the address as a hint.
            return mm::munmap(mapped, len).and(Err(Errno::EXIST));
        }
        mm::madvise(start, len, Advice::LinuxDontFork)
    }
}

/// Addresses of the arena that one segment may map. Dropping it unmaps them.
pub struct Lot(Range<usize>);

impl Lot {
    /// Fails if they are outside the arena, or in use.
    pub fn take(range: Range<usize>) -> Result<Self> {
        let mut space = space();
        if range.start < space.arena.start || range.end > space.arena.end {
            return Err(error!(
                Incompatible,
                "it lies at {:?}, outside the arena at {:?}; give every process the same YONDER_ARENA",
                Span(&range),
                Span(&space.arena)
            ));
        }
        if space.lots.range(..range.end).next_back().is_some_and(|(_, lot)| lot.end > range.start) {
            return Err(error!(
                AlreadyExists,
                "this process has a segment or space at {:?} already",
                Span(&range)
            ));
        }
        space.lots.insert(range.start, Use { end: range.end, pins: Arc::default() });
        Ok(Self(range))
    }

    /// Its addresses.
    pub fn range(&self) -> &Range<usize> {
        &self.0
    }
}

impl Drop for Lot {
    fn drop(&mut self) {
        // SAFETY: the segment that had the addresses is gone.
        let blanked = unsafe { blank(&self.0, MapFlags::FIXED) };
        match blanked.context("cannot unmap a segment") {
            Ok(()) => drop(space().lots.remove(&self.0.start)),
            Err(cause) => tracing::warn!(%cause),
        }
    }
}

/// Keeps [`discard`] from a lot. A NIC would stay on the pages that it took away.
pub struct Pin {
    _count: Option<Arc<()>>,
}

impl Pin {
    pub fn new(start: usize) -> Self {
        Self { _count: space().lots.get(&start).map(|lot| lot.pins.clone()) }
    }
}

/// Gives the whole pages of a range back to the system, unless their segment is on the move. False
/// if it has kept some.
///
/// # Safety
/// The bytes must be of no further use.
pub unsafe fn discard(range: Range<usize>) -> bool {
    let page = rustix::param::page_size();
    let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
    if start >= end {
        return true;
    }
    let space = space();
    let lot = space.lots.range(..=start).next_back();
    lot.is_some_and(|(_, lot)| end <= lot.end && Arc::strong_count(&lot.pins) == 1)
        // SAFETY: the caller vouches for the bytes.
        && unsafe { mm::madvise(pointer(start), end - start, Advice::LinuxRemove) }.is_ok()
}

struct Span<'a>(&'a Range<usize>);

impl std::fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#x}..{:#x}", self.0.start, self.0.end)
    }
}
