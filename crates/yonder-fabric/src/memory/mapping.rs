//! Shared mappings of sealed memory files.

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::{Context, Result, error};

/// Mapped memory that other processes or a NIC may write at any time.
pub struct Mapping {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping hands out only raw pointers and atomics, and any thread may unmap it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

const WRITABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const FIXED_SIZE: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

impl Mapping {
    /// Maps a new file of zeros, whose size nobody can change.
    pub fn create(name: &str, len: usize) -> Result<(Self, OwnedFd)> {
        Self::create_with(name, len, MemfdFlags::empty(), FIXED_SIZE)
    }

    /// The same on 2 MiB pages, which fails unless the system has enough of them set aside.
    pub(crate) fn create_huge(name: &str, len: usize) -> Result<(Self, OwnedFd)> {
        Self::create_with(name, len, MemfdFlags::HUGETLB | MemfdFlags::HUGE_2MB, FIXED_SIZE)
    }

    /// The same, but only this mapping can ever write the file.
    pub(crate) fn create_published(name: &str, len: usize) -> Result<(Self, OwnedFd)> {
        Self::create_with(name, len, MemfdFlags::empty(), FIXED_SIZE | SealFlags::FUTURE_WRITE)
    }

    fn create_with(
        name: &str,
        len: usize,
        flags: MemfdFlags,
        seals: SealFlags,
    ) -> Result<(Self, OwnedFd)> {
        let create = || {
            let file =
                fs::memfd_create(name, flags | MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            fs::ftruncate(&file, len as u64)?;
            let mapping = Self::map(&file, 0..len as u64, WRITABLE, MapFlags::SHARED)?;
            fs::fcntl_add_seals(&file, seals)?;
            rustix::io::Result::Ok((mapping, file))
        };
        create().context(format_args!("cannot make {len} bytes of shared memory"))
    }

    /// Maps the whole of a file that another process made.
    pub fn open(file: impl AsFd) -> Result<Self> {
        let len = sealed_size(&file)?;
        Self::map(file, 0..len as u64, WRITABLE, MapFlags::SHARED)
            .context("cannot map shared memory")
    }

    /// Maps, for reading only, a file that another process made and that must be `len` bytes long.
    pub(crate) fn open_read_only(file: impl AsFd, len: usize) -> Result<Self> {
        if Self::size_of_untrusted(&file)? != len {
            return Err(error!(InvalidInput, "shared memory is not of the agreed {len} bytes"));
        }
        // Kernels before 6.7 refuse even a read-only shared mapping of a file sealed against writes.
        // A private one that is never written shows the same pages.
        Self::map(file, 0..len as u64, ProtFlags::READ, MapFlags::PRIVATE)
            .context("cannot map shared memory")
    }

    /// The size of a file whose mapping its owner cannot make fault.
    pub(super) fn size_of_untrusted(file: impl AsFd) -> Result<usize> {
        let size = sealed_size(&file)?;
        // Touching a huge page that its owner has punched out can kill.
        if fs::fstatfs(&file)
            .is_ok_and(|system| system.f_type as u32 == libc::HUGETLBFS_MAGIC as u32)
        {
            return Err(error!(InvalidInput, "this shared memory must not be on huge pages"));
        }
        Ok(size)
    }

    /// Maps a part of a file that has been checked.
    pub(super) fn open_part(file: impl AsFd, range: Range<u64>) -> Result<Self> {
        Self::map(file, range, WRITABLE, MapFlags::SHARED).context("cannot map shared memory")
    }

    fn map(
        file: impl AsFd,
        range: Range<u64>,
        access: ProtFlags,
        flags: MapFlags,
    ) -> rustix::io::Result<Self> {
        let len = (range.end - range.start) as usize;
        // SAFETY: the kernel picks an unused address, so nothing is replaced.
        let base = unsafe { mm::mmap(ptr::null_mut(), len, access, flags, file, range.start)? };
        let base = NonNull::new(base.cast()).ok_or(rustix::io::Errno::NOMEM)?;
        Ok(Self { base, len })
    }

    /// Asks for transparent huge pages, which the system may or may not give to shared memory, or for none.
    pub(crate) fn advise_huge_pages(&self, wanted: bool) {
        let advice = if wanted { mm::Advice::LinuxHugepage } else { mm::Advice::LinuxNoHugepage };
        // SAFETY: the range is this mapping, and the advice changes no contents.
        let _ = unsafe { mm::madvise(self.base().cast(), self.len, advice) };
    }

    /// Gives whole pages of a writable mapping back to the system. They then read as zeros.
    pub(crate) fn discard(&self, start: usize, len: usize) {
        assert!(start + len <= self.len);
        // SAFETY: the range is inside the mapping, whose bytes may change at any time anyway.
        let _ = unsafe { mm::madvise(self.base().add(start).cast(), len, mm::Advice::LinuxRemove) };
    }

    /// Makes a read-only mapping read as zeros from now on, in one step.
    pub(crate) fn blank(&self) -> rustix::io::Result<()> {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: only this mapping's range is replaced, and it stays readable throughout.
        unsafe {
            mm::mmap_anonymous(self.base().cast(), self.len, ProtFlags::READ, flags).map(drop)
        }
    }

    /// The first byte.
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The memory as atomic words. Those of a read-only mapping allow only relaxed loads.
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the memory is page-aligned, lives as long as `self`, and is valid as any bits.
        // Atomics may change behind a shared reference.
        unsafe { std::slice::from_raw_parts(self.base().cast(), self.len / 8) }
    }
}

/// The size of a file that cannot shrink, so that touching its mapping cannot raise SIGBUS.
fn sealed_size(file: impl AsFd) -> Result<usize> {
    let seals = fs::fcntl_get_seals(&file).context("not a shared memory file")?;
    if !seals.contains(FIXED_SIZE) {
        return Err(error!(InvalidInput, "the size of shared memory is not sealed"));
    }
    Ok(fs::fstat(&file).context("cannot measure shared memory")?.st_size as usize)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever holds a pointer into the mapping also keeps the mapping alive.
        let _ = unsafe { mm::munmap(self.base().cast(), self.len) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anothers_file_on_huge_pages_is_refused() {
        let file = fs::memfd_create(
            "huge",
            MemfdFlags::HUGETLB | MemfdFlags::HUGE_2MB | MemfdFlags::ALLOW_SEALING,
        )
        .unwrap();
        fs::ftruncate(&file, 2 << 20)
            .and_then(|()| fs::fcntl_add_seals(&file, FIXED_SIZE))
            .unwrap();
        let refusal = Mapping::open_read_only(file, 2 << 20).err().unwrap();
        assert!(refusal.to_string().contains("huge pages"), "{refusal}");
    }
}
