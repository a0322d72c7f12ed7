//! One pool, and the blocks that are carved from it.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use rustix::fs::FallocateFlags;

use super::allocator::Allocator;
use super::{ALIGNMENT, GuestFile, Mapping, raw};
use crate::link::Anchor;
use crate::verbs::{Device, Registration};
use crate::{Context, Result, error};

pub(super) const HUGE_PAGE: u64 = 2 << 20;
/// From this size on, freed memory goes back to the system instead of being cleared in place.
const PUNCH_FROM: u64 = 256 << 10;

/// Marks the id of a pool that is a [`GuestFile`].
const GUEST_FILE: u64 = 1 << 62;

/// A run of memory that belongs to one tenant for life, and that the NIC knows by one registration.
pub struct Pool {
    id: u64,
    tenant: Arc<str>,
    base: *mut u8,
    size: u64,
    allocator: Mutex<Allocator>,
    /// Held for writing while registering: a page punched out later would leave the NIC on the old one.
    pinning: RwLock<()>,
    // Declared before `backing`, so that the NIC lets go first.
    registration: OnceLock<Registration>,
    backing: Backing,
}

enum Backing {
    File(MemoryFile),
    /// A program's own memory. The guard is dropped when the last access has ended.
    Foreign {
        _guard: Box<dyn Send + Sync>,
    },
    /// The guard holds what the file is charged against.
    Guest {
        file: GuestFile,
        _guard: Box<dyn Send + Sync>,
    },
}

struct MemoryFile {
    mapping: Mapping,
    fd: OwnedFd,
    huge: bool,
    /// Whether its bytes are left as they are, for the processes that still map it.
    abandoned: AtomicBool,
}

// SAFETY: `base` points into `backing`, which the pool owns, and is only handed out as a raw pointer.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    pub(super) fn create(
        tenant: Arc<str>,
        size: u64,
        try_huge: bool,
        advise_huge: bool,
    ) -> Result<Arc<Self>> {
        const NAME: &str = "yonder-pool";
        let huge = (try_huge && size.is_multiple_of(HUGE_PAGE))
            .then(|| Mapping::create_huge(NAME, size as usize).ok())
            .flatten();
        let file = match huge {
            Some((mapping, fd)) => MemoryFile { mapping, fd, huge: true, abandoned: false.into() },
            None => {
                let (mapping, fd) = Mapping::create(NAME, size as usize)?;
                mapping.advise_huge_pages(advise_huge);
                MemoryFile { mapping, fd, huge: false, abandoned: false.into() }
            }
        };
        Ok(Self::new(tenant, file.mapping.base(), size, Backing::File(file)))
    }

    fn new(tenant: Arc<str>, base: *mut u8, size: u64, backing: Backing) -> Arc<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let mark = if matches!(backing, Backing::Guest { .. }) { GUEST_FILE } else { 0 };
        Arc::new(Self {
            id: mark | (LAST_ID.fetch_add(1, Relaxed) + 1),
            tenant,
            base,
            size,
            allocator: Mutex::new(Allocator::new(size)),
            pinning: RwLock::new(()),
            registration: OnceLock::new(),
            backing,
        })
    }

    /// A number that no other pool of this process has had.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether the pool with this id is a program's own file. Its bytes cannot be moved, and a mapping
    /// that outlasted its region would keep all its memory.
    pub fn is_guest_file(id: u64) -> bool {
        id & GUEST_FILE != 0
    }

    /// Whose memory it is.
    pub fn tenant(&self) -> &Arc<str> {
        &self.tenant
    }

    /// Whether another process can map it.
    pub fn is_mappable(&self) -> bool {
        self.fd().is_some()
    }

    /// A descriptor by which another process maps the pool.
    pub fn share(&self) -> Result<OwnedFd> {
        let fd = self.fd().ok_or_else(|| error!(Unsupported, "exposed memory cannot be mapped"))?;
        fd.try_clone().context("cannot share a pool")
    }

    /// Registers the pool with `device`, the first time. That pins every page, and can take seconds.
    pub fn register(&self, device: &Device) -> Result<()> {
        let _pinning = self.pinning.write();
        if self.registration.get().is_none() {
            // SAFETY: the registration is dropped before the memory, by the order of the fields.
            let registration = unsafe { Registration::new(device, self.base, self.size as usize)? };
            self.registration.get_or_init(|| registration);
        }
        Ok(())
    }

    pub(crate) fn registration(&self) -> Option<&Registration> {
        self.registration.get()
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn used(&self) -> u64 {
        self.allocator.lock().used()
    }

    pub(super) fn largest_hole(&self) -> u64 {
        self.allocator.lock().largest_hole()
    }

    pub(super) fn is_huge(&self) -> bool {
        self.file().is_some_and(|file| file.huge)
    }

    pub(super) fn allocate(self: &Arc<Self>, len: u64, at_random: bool) -> Option<Block> {
        let mut allocator = self.allocator.lock();
        let offset = match at_random {
            true => allocator.allocate_at_random(
                footprint(len),
                ALIGNMENT,
                u64::from_ne_bytes(crate::random()),
            ),
            false => allocator.allocate(footprint(len)),
        };
        Some(Block {
            pool: self.clone(),
            offset: offset?,
            len,
            forsaken: Mutex::default(),
            is_kept_whole: false.into(),
        })
    }

    pub(super) fn abandon(&self) {
        self.file().inspect(|file| file.abandoned.store(true, Relaxed));
    }

    fn file(&self) -> Option<&MemoryFile> {
        match &self.backing {
            Backing::File(file) => Some(file),
            Backing::Foreign { .. } | Backing::Guest { .. } => None,
        }
    }

    fn fd(&self) -> Option<&OwnedFd> {
        match &self.backing {
            Backing::File(MemoryFile { fd, .. })
            | Backing::Guest { file: GuestFile { fd, .. }, .. } => Some(fd),
            Backing::Foreign { .. } => None,
        }
    }

    fn release(&self, file: &MemoryFile, offset: u64, len: u64) {
        if file.abandoned.load(Relaxed) {
            return;
        }
        let punched = len >= PUNCH_FROM && !file.huge && {
            let _pinning = self.pinning.read();
            self.registration.get().is_none() && file.punch(offset, len)
        };
        if !punched {
            // SAFETY: the range is inside the pool, and its last user has just let go of it.
            unsafe { self.base.add(offset as usize).write_bytes(0, len as usize) };
        }
        self.allocator.lock().free(offset, len);
    }
}

impl MemoryFile {
    fn punch(&self, offset: u64, len: u64) -> bool {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        rustix::fs::fallocate(&self.fd, flags, offset, len).is_ok()
    }
}

impl Drop for MemoryFile {
    /// Frees the pages even though other processes may still map the file.
    fn drop(&mut self) {
        if !*self.abandoned.get_mut() {
            self.punch(0, self.mapping.size() as u64);
        }
    }
}

/// The room that `len` bytes take in a pool.
pub(super) fn footprint(len: u64) -> u64 {
    len.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX)
}

/// A range of a pool. It starts as zeros, and is cleared and given back when dropped.
pub struct Block {
    pool: Arc<Pool>,
    offset: u64,
    len: u64,
    /// The parts that have gone back to the pool already.
    forsaken: Mutex<Vec<Range<u64>>>,
    is_kept_whole: AtomicBool,
}

impl Block {
    /// Wraps memory that the program owns, in a pool of its own.
    ///
    /// # Safety
    /// The memory must stay valid for reads and writes until `guard` has been dropped.
    pub unsafe fn foreign(
        tenant: Arc<str>,
        base: *mut u8,
        len: usize,
        guard: Box<dyn Send + Sync>,
    ) -> Self {
        Self::whole(Pool::new(tenant, base, len as u64, Backing::Foreign { _guard: guard }))
    }

    pub(super) fn of_guest(tenant: Arc<str>, file: GuestFile, guard: Box<dyn Send + Sync>) -> Self {
        let (base, len) = (file.mapping.base(), file.mapping.size() as u64);
        Self::whole(Pool::new(tenant, base, len, Backing::Guest { file, _guard: guard }))
    }

    fn whole(pool: Arc<Pool>) -> Self {
        Self {
            len: pool.size,
            pool,
            offset: 0,
            forsaken: Mutex::default(),
            is_kept_whole: false.into(),
        }
    }

    /// The pool that it is part of.
    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// Where it starts in its pool's file.
    pub fn offset(&self) -> u64 {
        match &self.pool.backing {
            Backing::Guest { file, .. } => file.offset,
            _ => self.offset,
        }
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// The first byte.
    pub fn base(&self) -> *mut u8 {
        self.pool.base.wrapping_add(self.offset as usize)
    }

    /// Copies bytes out while others may write them. No aligned word is torn.
    pub fn copy_out(&self, offset: u64, into: &mut [u8]) {
        let start = self.checked(offset, into.len());
        for (index, word) in into.chunks_mut(8).enumerate() {
            // SAFETY: the range is inside the block.
            unsafe { raw::read(start.add(8 * index), word.as_mut_ptr(), word.len()) };
        }
    }

    /// Copies bytes in.
    pub fn copy_in(&self, offset: u64, from: &[u8]) {
        // SAFETY: the range is inside the block.
        unsafe { raw::write(self.checked(offset, from.len()), from.as_ptr(), from.len()) };
    }

    fn checked(&self, offset: u64, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len as u64 <= self.len - offset);
        self.base().wrapping_add(offset as usize)
    }

    /// Makes [`Self::forsake`] do nothing, because a client may still reach all of the block.
    pub fn keep_whole(&self) {
        self.is_kept_whole.store(true, Relaxed);
    }

    /// Gives a part back to the pool ahead of the rest.
    ///
    /// # Safety
    /// Unless the block is kept whole, nothing may use the part from now on. It must not have been given
    /// back before, and must start, and unless it ends with the block also end, at a multiple of [`ALIGNMENT`].
    pub unsafe fn forsake(&self, part: Range<u64>) {
        let part = part.start..part.end.next_multiple_of(ALIGNMENT);
        let Some(file) = self.pool.file().filter(|_| !self.is_kept_whole.load(Relaxed)) else {
            return;
        };
        let mut forsaken = self.forsaken.lock();
        self.pool.release(file, self.offset + part.start, part.end - part.start);
        match forsaken.last_mut() {
            Some(last) if last.end == part.start => last.end = part.end,
            _ => forsaken.push(part),
        }
    }

    /// How a link of this node uses the block without a copy.
    pub fn anchor(&self) -> Anchor {
        self.pool.registration().map_or(Anchor::None, |known| Anchor::Registered(known.local_key()))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(file) = self.pool.file() {
            let (forsaken, end, mut from) = (self.forsaken.get_mut(), footprint(self.len), 0);
            forsaken.sort_by_key(|part| part.start);
            for next in forsaken.iter().cloned().chain(std::iter::once(end..end)) {
                if next.start > from {
                    self.pool.release(file, self.offset + from, next.start - from);
                }
                from = next.end;
            }
        }
    }
}
