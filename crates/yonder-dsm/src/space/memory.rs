//! A space's addresses in this process: which pages are there, and which may be written.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr::{null_mut, with_exposed_provenance_mut as pointer};
use std::sync::Arc;

use rustix::fs::{self, FallocateFlags, MemfdFlags};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use yonder::Result;
use yonder_fabric::fork::Uninherited;
use yonder_fabric::{Context, error};
use yonder_segment::paging::{Faults, Lot};

use crate::layout::Layout;

const READ: MprotectFlags = MprotectFlags::READ;
const WRITE: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::WRITE);

pub struct Memory {
    pub base: usize,
    layout: Layout,
    /// Without it the kernel chose the addresses. It goes before the backing.
    lot: Option<Lot>,
    backing: Backing,
    /// Pages that have been made to fault, because a touch of them could not go on.
    spoiled: BTreeSet<usize>,
}

enum Backing {
    /// Private memory. If `userfaultfd` cannot protect pages, `mprotect` does.
    Faults { faults: Arc<Faults>, protects: bool },
    /// A memory file, which is written through its descriptor. So no thread sees a page half there.
    File(Uninherited),
}

impl Memory {
    /// Maps a space with no page there, at `base` or anywhere. With no `faults` a touch is fatal.
    pub fn map(layout: Layout, base: Option<usize>, faults: Option<Arc<Faults>>) -> Result<Self> {
        let len = layout.pages() * layout.page;
        let take =
            |base| yonder_segment::paging::addresses().and_then(|_| Lot::take(base..base + len));
        let lot = base.map(take).transpose()?;
        let (start, placing) =
            base.map_or((null_mut(), MapFlags::empty()), |base| (pointer(base), MapFlags::FIXED));
        let map = || {
            let backing = match faults {
                Some(faults) => Backing::Faults { faults, protects: false },
                None => Backing::File(fs::memfd_create("yonder-dsm", MemfdFlags::CLOEXEC)?.into()),
            };
            let (none, flags) = (ProtFlags::empty(), MapFlags::NORESERVE | placing);
            // SAFETY: only the lot's reservation is replaced, or the kernel picks unused addresses.
            let start = unsafe {
                match &backing {
                    Backing::Faults { .. } => {
                        mm::mmap_anonymous(start, len, none, flags | MapFlags::PRIVATE)
                    }
                    Backing::File(file) => {
                        mm::mmap(start, len, none, flags | MapFlags::SHARED, file, 0)
                    }
                }
            };
            let base = start?.expose_provenance();
            Self { base, layout, lot, backing, spoiled: BTreeSet::new() }.prepare(len)
        };
        map().context("cannot map its memory")
    }

    fn prepare(mut self, len: usize) -> rustix::io::Result<Self> {
        // SAFETY: the mapping is this value's, and nothing uses it yet.
        unsafe {
            // A child would read zeros. Under `mlockall`, no page could be dropped.
            mm::madvise(pointer(self.base), len, Advice::LinuxDontFork)?;
            let _ = mm::munlock(pointer(self.base), len);
            let _ = mm::madvise(pointer(self.base), len, Advice::LinuxNoHugepage);
        }
        match &mut self.backing {
            Backing::File(file) => fs::ftruncate(file, len as u64)?,
            Backing::Faults { faults, protects } => {
                *protects = faults.register_with_protection(self.base, len).is_ok();
                if !*protects {
                    faults.register(self.base, len)?;
                }
                self.allow(&(0..self.layout.pages()), self.access(false))?;
            }
        }
        Ok(self)
    }

    /// Whether a touch brings in a page.
    pub fn is_lazy(&self) -> bool {
        matches!(self.backing, Backing::Faults { .. })
    }

    /// Supplies pages that are not there. Threads that wait for them are still to be woken.
    pub fn install(&mut self, first: usize, bytes: &[u8], is_writable: bool) -> Result<()> {
        let pages = first..first + bytes.len() / self.layout.page;
        let offset = first * self.layout.page;
        let installed = match &self.backing {
            Backing::Faults { faults, protects } => {
                let (start, size) = (self.base + offset, self.layout.page);
                let install = |at, bytes| {
                    faults.install_quietly(at, bytes, *protects && !is_writable).map(drop)
                };
                match install(start, bytes) {
                    // The kernel has the pages in several mappings, as after `mprotect`.
                    Err(Errno::NOENT) => (start..)
                        .step_by(size)
                        .zip(bytes.chunks(size))
                        .try_for_each(|(at, page)| install(at, page)),
                    outcome => outcome,
                }
            }
            Backing::File(file) => write_all(file, offset, bytes)
                .and_then(|()| self.allow(&pages, self.access(is_writable))),
        };
        let outcome = explain(installed.and_then(|()| self.heal(&pages, is_writable)));
        // Pages that the cache does not know of would never be refreshed.
        if outcome.is_err() && self.remove(&pages).is_err() && self.is_lazy() {
            std::process::abort();
        }
        outcome
    }

    pub fn remove(&mut self, pages: &Range<usize>) -> Result<()> {
        let bytes = self.layout.bytes_of(pages);
        explain(match &self.backing {
            // SAFETY: the pages are a cache, and a touch brings them in again.
            Backing::Faults { .. } => unsafe {
                mm::madvise(pointer(self.base + bytes.start), bytes.len(), Advice::LinuxDontNeed)
            },
            Backing::File(file) => self.allow(pages, MprotectFlags::empty()).and_then(|()| {
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                fs::fallocate(file, punch, bytes.start as u64, bytes.len() as u64)
            }),
        })
    }

    /// Unless it [is lazy](Self::is_lazy), the pages must be there.
    pub fn set_writable(&mut self, pages: &Range<usize>, is_writable: bool) -> Result<()> {
        let bytes = self.layout.bytes_of(pages);
        let set = match &self.backing {
            Backing::Faults { faults, protects: true } => {
                faults.protect(self.base + bytes.start, bytes.len(), !is_writable)
            }
            _ => self.allow(pages, self.access(is_writable)),
        };
        explain(set.and_then(|()| self.heal(pages, is_writable)))
    }

    /// Changes bytes of pages that are there, and that are all writable or all not.
    pub fn patch(&mut self, offset: usize, bytes: &[u8], is_writable: bool) -> Result<()> {
        if let Backing::File(file) = &self.backing {
            return explain(write_all(file, offset, bytes));
        }
        let pages = self.layout.pages_of(&(offset..offset + bytes.len()));
        if !is_writable {
            self.set_writable(&pages, true)?;
        }
        // SAFETY: the pages are there and writable, and no hold lends these bytes.
        unsafe {
            pointer::<u8>(self.base + offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        if is_writable { Ok(()) } else { self.set_writable(&pages, false) }
    }

    /// # Safety
    /// Their pages must be there, and no hold may be lending them.
    pub unsafe fn bytes(&self, range: &Range<usize>) -> &[u8] {
        // SAFETY: the caller vouches for the bytes, and pages go only through `&mut self`.
        unsafe { std::slice::from_raw_parts(pointer(self.base + range.start), range.len()) }
    }

    /// Makes a write of a page fault, or any touch, until the page is next installed or acquired.
    pub fn spoil(&mut self, page: usize, is_readable: bool) -> Result<()> {
        self.spoiled.insert(page);
        explain(
            self.allow(&(page..page + 1), if is_readable { READ } else { MprotectFlags::empty() }),
        )
    }

    fn heal(&mut self, pages: &Range<usize>, is_writable: bool) -> rustix::io::Result<()> {
        while let Some(&page) = self.spoiled.range(pages.clone()).next() {
            self.allow(&(page..page + 1), self.access(is_writable))?;
            self.spoiled.remove(&page);
        }
        Ok(())
    }

    fn access(&self, is_writable: bool) -> MprotectFlags {
        let is_guarded = matches!(self.backing, Backing::Faults { protects: true, .. });
        if is_writable || is_guarded { WRITE } else { READ }
    }

    fn allow(&self, pages: &Range<usize>, access: MprotectFlags) -> rustix::io::Result<()> {
        let bytes = self.layout.bytes_of(pages);
        // SAFETY: the pages are this mapping's, and a touch that is not allowed only faults.
        unsafe { mm::mprotect(pointer(self.base + bytes.start), bytes.len(), access) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.lot.take().is_none() {
            // SAFETY: the mapping is this value's, and the last handle and hold are gone.
            let _ =
                unsafe { mm::munmap(pointer(self.base), self.layout.pages() * self.layout.page) };
        }
    }
}

fn write_all(file: &impl AsFd, offset: usize, bytes: &[u8]) -> rustix::io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        done += rustix::io::retry_on_intr(|| {
            rustix::io::pwrite(file, &bytes[done..], (offset + done) as u64)
        })?;
    }
    Ok(())
}

fn explain(outcome: rustix::io::Result<()>) -> Result<()> {
    match outcome {
        Err(Errno::NOMEM) => Err(error!(
            OutOfMemory,
            "this process is out of memory, or has more separate runs of pages than vm.max_map_count"
        )),
        // Not by its number, some of which would pass for the loss of a home.
        outcome => outcome.map_err(|cause| error!(Io, "cannot change the cached pages: {cause}")),
    }
}
