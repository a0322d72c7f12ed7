//! A segment's bytes: a memory file, mapped at the segment's addresses or parked elsewhere.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{null_mut, with_exposed_provenance_mut as pointer};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{self, MemfdFlags, SealFlags, SeekFrom};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use yonder::Result;
use yonder_fabric::fork::{Uninherited, lock};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, error};

use crate::MAX_SEGMENT_SIZE;
use crate::runs::{Runs, pieces};
use crate::space::{self, Lot, Pin};

/// A segment's size in whole pages, and the addresses that it takes.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub size: usize,
    pub span: usize,
    pub align: usize,
}

impl Shape {
    /// A mapping that fills whole entries of the page tables moves by those, in a time that hardly
    /// depends on its size.
    pub fn of(size: u64) -> Result<Self> {
        if size == 0 || size > MAX_SEGMENT_SIZE as u64 {
            return Err(error!(
                InvalidInput,
                "a segment has 1 to {MAX_SEGMENT_SIZE} bytes, not {size}"
            ));
        }
        let size = (size as usize).next_multiple_of(rustix::param::page_size());
        let align = if size <= 32 << 20 { 2 << 20 } else { 1 << 30 };
        Ok(Self { size, span: size.next_multiple_of(align), align })
    }
}

pub struct Memory {
    pub base: usize,
    pub shape: Shape,
    /// Absent once vacated, or if something else got the addresses while they were bare.
    lot: Mutex<Option<Lot>>,
    file: Uninherited,
}

impl Memory {
    /// Maps a new file, which faults at any touch until it is [opened](Self::open).
    pub fn map(base: usize, shape: Shape) -> Result<Arc<Self>> {
        let lot = Lot::take(base..base.saturating_add(shape.span))?;
        let map = || {
            let file = fs::memfd_create(
                "yonder-segment",
                MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
            )?;
            fs::ftruncate(&file, shape.size as u64)?;
            fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
            let flags = MapFlags::SHARED | MapFlags::FIXED;
            // SAFETY: only the lot's reservation is replaced.
            unsafe {
                mm::mmap(pointer(base), shape.span, ProtFlags::empty(), flags, &file, 0)?;
                // A child would share the pages, and fill those that have yet to come with zeros.
                mm::madvise(pointer(base), shape.span, Advice::LinuxDontFork)?;
            }
            rustix::io::Result::Ok(file)
        };
        let file = map().context("cannot map its memory")?.into();
        Ok(Arc::new(Self { base, shape, lot: Mutex::new(Some(lot)), file }))
    }

    pub fn open(&self) -> Result<()> {
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: it allows more, on the segment's own mapping.
        unsafe { mm::mprotect(pointer(self.base), self.shape.span, access) }
            .context("cannot map its memory")
    }

    /// Gives pages their memory now, so that copying them in later takes only the link's time. It
    /// stops early rather than keep the source waiting until its deadline.
    pub fn warm(&self, pages: &Runs) -> Result<()> {
        const STEP: u64 = 16 << 20;
        let deadline = Deadline::after(Duration::from_secs(2));
        self.open()?;
        // SAFETY: the ranges are of the segment's own mapping, which nothing uses yet.
        unsafe {
            for step in
                pages.iter().flat_map(|run| pieces(run, STEP)).take_while(|_| !deadline.passed())
            {
                let (start, len) =
                    (pointer(self.base + step.start as usize), (step.end - step.start) as usize);
                // Kernels before 5.14 refuse, and supply each page at its first touch.
                let _ = mm::madvise(start, len, Advice::LinuxPopulateWrite);
            }
            mm::mprotect(pointer(self.base), self.shape.span, MprotectFlags::empty())
                .context("cannot map its memory")
        }
    }

    /// Makes a page fault for good.
    pub fn spoil(&self, page: Range<u64>) -> rustix::io::Result<()> {
        let (start, len) = (self.base + page.start as usize, (page.end - page.start) as usize);
        // SAFETY: the page is the segment's, and has no contents that anyone could have read.
        unsafe { mm::mprotect(pointer(start), len, MprotectFlags::empty()) }
    }

    /// Unmaps the segment's addresses and frees them for another, whoever still holds this.
    pub fn vacate(&self) {
        drop(lock(&self.lot).take());
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn pin(&self) -> Pin {
        Pin::new(self.base)
    }

    /// The pages that have been touched.
    pub fn touched(&self) -> Result<Runs> {
        let (mut runs, mut at) = (Runs::default(), 0);
        loop {
            let start = match fs::seek(&self.file, SeekFrom::Data(at)) {
                Err(Errno::NXIO) => return Ok(runs),
                start => start.context("cannot find the pages in use")?,
            };
            at = fs::seek(&self.file, SeekFrom::Hole(start))
                .context("cannot find the pages in use")?;
            runs.push(start..at);
        }
    }

    /// Moves the mapping to `bay`, so that a touch at the segment's addresses faults. Protecting it in
    /// place would visit every page.
    ///
    /// # Safety
    /// No reference into the segment may be used from now on.
    pub unsafe fn park(self: &Arc<Self>, bay: Bay) -> Result<Parked> {
        // SAFETY: the bay is reserved for this, and the caller vouches for the segment.
        let moved = unsafe { relocate(self.base, bay.0.start, self.shape.span) };
        if let Err(cause) = moved {
            // It may have been unmapped, and be another's by now.
            std::mem::forget(bay);
            return Err(cause);
        }
        let mut lot = lock(&self.lot);
        std::mem::forget(lot.take_if(|lot| space::cover(lot.range()).is_err()));
        Ok(Parked { memory: self.clone(), bay })
    }
}

/// # Safety
/// Nothing may use either range.
unsafe fn relocate(from: usize, to: usize, len: usize) -> Result<()> {
    // SAFETY: the caller vouches for the ranges.
    let moved =
        unsafe { mm::mremap_fixed(pointer(from), len, len, MremapFlags::MAYMOVE, pointer(to)) };
    moved.map(drop).context("cannot move its mapping")
}

/// Addresses outside the arena, aligned as a segment's are.
pub struct Bay(Range<usize>);

impl Bay {
    pub fn new(shape: Shape) -> Result<Self> {
        let (len, flags) = (shape.span + shape.align, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel picks unused addresses.
        let mapped = unsafe { mm::mmap_anonymous(null_mut(), len, ProtFlags::empty(), flags) };
        let first = mapped.context("cannot reserve addresses")?.expose_provenance();
        let start = first.next_multiple_of(shape.align);
        drop([Self(first..start), Self(start + shape.span..first + len)]);
        Ok(Self(start..start + shape.span))
    }
}

impl Drop for Bay {
    fn drop(&mut self) {
        // SAFETY: nothing else uses these addresses. An empty range is refused, which is as well.
        let _ = unsafe { mm::munmap(pointer(self.0.start), self.0.len()) };
    }
}

/// The bytes of a segment that has been transferred. Nothing writes them.
pub struct Parked {
    pub memory: Arc<Memory>,
    bay: Bay,
}

impl Parked {
    /// The pages that are worth sending. A NIC's registration and a peer's read touch pages too, so
    /// those that were not touched `before` count only if they are not all zeros.
    pub fn used(&self, before: &Runs) -> Result<Runs> {
        let (touched, page) = (self.memory.touched()?, rustix::param::page_size());
        let mut blank = Runs::default();
        for offset in touched.without(before).iter().flat_map(|run| run.step_by(page)) {
            let words = pointer::<u64>(self.bay.0.start + offset as usize);
            // SAFETY: the page is inside the file, which is mapped in the bay and no longer changes.
            if unsafe { std::slice::from_raw_parts(words, page / 8) }.iter().all(|&word| word == 0)
            {
                blank.push(offset..offset + page as u64);
            }
        }
        Ok(touched.without(&blank))
    }

    /// Puts the mapping back. After an error it is still parked.
    pub fn restore(parked: &mut Option<Self>) -> Result<Arc<Memory>> {
        let Self { memory, bay } = parked.as_ref().ok_or_else(gone)?;
        if lock(&memory.lot).is_none() {
            return Err(error!(AlreadyExists, "something else has been mapped at its addresses"));
        }
        // SAFETY: the lot holds only a reservation, and the bay is not used again.
        unsafe { relocate(bay.0.start, memory.base, memory.shape.span)? };
        let Self { memory, bay } = parked.take().ok_or_else(gone)?;
        std::mem::forget(bay);
        Ok(memory)
    }
}

pub fn gone() -> yonder::Error {
    error!(Stale, "its pages are no longer here")
}
