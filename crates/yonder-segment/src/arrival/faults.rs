//! `userfaultfd`: hearing of touches of missing pages, and supplying those.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use linux_raw_sys::general::{
    UFFD_EVENT_PAGEFAULT, UFFD_PAGEFAULT_FLAG_WP, UFFD_USER_MODE_ONLY, uffd_msg, uffdio_api,
    uffdio_copy, uffdio_range, uffdio_register, uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{
    UFFDIO_API, UFFDIO_COPY, UFFDIO_REGISTER, UFFDIO_UNREGISTER, UFFDIO_WAKE, UFFDIO_WRITEPROTECT,
};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use yonder_fabric::fork::Uninherited;

const API: u64 = 0xaa;
const MODE_MISSING: u64 = 1;
const MODE_PROTECTED: u64 = 2;
const COPY_QUIETLY: u64 = 1;
const COPY_PROTECTED: u64 = 2;
/// `USERFAULTFD_IOC_NEW`
const NEW: u32 = 0xaa00;

/// A thread that waits for a page.
#[derive(Debug, Clone, Copy)]
pub struct Touch {
    /// Where the page starts.
    pub address: usize,
    /// Whether it writes a page that is there, and protected.
    pub is_forbidden: bool,
}

/// Closing it would fill the missing pages with zeros, so it must outlive their mapping.
pub struct Faults(Uninherited);

impl Faults {
    /// Prefers a descriptor that also hears of the kernel's touches, which takes privilege.
    pub fn open() -> Result<Self> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK;
        // SAFETY: a descriptor with nothing registered changes nothing.
        let open = |flags| unsafe { userfaultfd(flags) };
        let fd = open(flags)
            .or_else(|_| through_device(flags))
            .or_else(|_| open(flags | UserfaultfdFlags::from_bits_retain(UFFD_USER_MODE_ONLY)))?;
        let faults = Self(fd.into());
        // SAFETY: the request takes this struct.
        unsafe {
            faults.control(UFFDIO_API, &mut uffdio_api { api: API, features: 0, ioctls: 0 })?
        };
        Ok(faults)
    }

    /// Hears of touches of these addresses from now on.
    pub fn register(&self, start: usize, len: usize) -> Result<()> {
        self.register_for(start, len, MODE_MISSING)
    }

    /// Also hears of writes of protected pages, which x86-64 can since Linux 5.7 and arm64 since 6.10.
    pub fn register_with_protection(&self, start: usize, len: usize) -> Result<()> {
        self.register_for(start, len, MODE_MISSING | MODE_PROTECTED)
    }

    fn register_for(&self, start: usize, len: usize, mode: u64) -> Result<()> {
        let mut request = uffdio_register { range: range(start, len), mode, ioctls: 0 };
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_REGISTER, &mut request) }
    }

    /// Forbids or allows writing those of the pages that are there.
    pub fn protect(&self, start: usize, len: usize, is_protected: bool) -> Result<()> {
        let mut request =
            uffdio_writeprotect { range: range(start, len), mode: is_protected.into() };
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_WRITEPROTECT, &mut request) }
    }

    /// Missing pages are zeros from now on, also for the threads that wait.
    pub fn unregister(&self, start: usize, len: usize) -> Result<()> {
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_UNREGISTER, &mut range(start, len))? };
        self.wake(start, len)
    }

    /// Has the threads that wait for these pages try again.
    pub fn wake(&self, start: usize, len: usize) -> Result<()> {
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_WAKE, &mut range(start, len)) }
    }

    /// The address of a touch that waits.
    pub fn next(&self) -> Option<usize> {
        self.touches::<1>().next().map(|touch| touch.address)
    }

    /// Up to `MOST` of the touches that wait.
    pub fn touches<const MOST: usize>(&self) -> impl Iterator<Item = Touch> + use<MOST> {
        const LEN: usize = size_of::<uffd_msg>();
        let mut messages = [[0; LEN]; MOST];
        let count = rustix::io::read(&self.0, messages.as_flattened_mut()).unwrap_or(0) / LEN;
        messages.into_iter().take(count).filter_map(|bytes| {
            // SAFETY: any bytes are a message, and that of a fault has this member.
            let (event, fault) = unsafe {
                let message = bytes.as_ptr().cast::<uffd_msg>().read_unaligned();
                (message.event, message.arg.pagefault)
            };
            let is_forbidden = fault.flags & u64::from(UFFD_PAGEFAULT_FLAG_WP) != 0;
            (u32::from(event) == UFFD_EVENT_PAGEFAULT)
                .then_some(Touch { address: fault.address as usize, is_forbidden })
        })
    }

    /// Supplies those of the pages at `start` that are missing, and returns how many bytes those were.
    pub fn install(&self, start: usize, bytes: &[u8]) -> Result<usize> {
        self.copy(start, bytes, 0)
    }

    /// The same, but the threads that wait go on only when they are [woken](Self::wake).
    pub fn install_quietly(&self, start: usize, bytes: &[u8], is_protected: bool) -> Result<usize> {
        self.copy(start, bytes, COPY_QUIETLY | if is_protected { COPY_PROTECTED } else { 0 })
    }

    fn copy(&self, start: usize, bytes: &[u8], mode: u64) -> Result<usize> {
        let (page, mut done, mut new) = (rustix::param::page_size(), 0, 0);
        while done < bytes.len() {
            let (dst, src) =
                ((start + done) as u64, bytes[done..].as_ptr().expose_provenance() as u64);
            let mut request =
                uffdio_copy { dst, src, len: (bytes.len() - done) as u64, mode, copy: 0 };
            // SAFETY: the request takes this struct, reads only `bytes`, and changes no page that exists.
            let outcome = unsafe { self.control(UFFDIO_COPY, &mut request) };
            let copied = request.copy.max(0) as usize;
            (done, new) = (done + copied, new + copied);
            match outcome {
                Ok(()) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(Errno::EXIST) => {
                    self.wake(start + done, page)?;
                    done += page;
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(new)
    }

    /// # Safety
    /// `argument` must be what `request` takes.
    unsafe fn control<T>(&self, request: u32, argument: &mut T) -> Result<()> {
        // SAFETY: the caller vouches for the argument.
        check(unsafe { libc::ioctl(self.as_fd().as_raw_fd(), request as _, argument as *mut T) })
            .map(drop)
    }
}

impl AsFd for Faults {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn through_device(flags: UserfaultfdFlags) -> Result<OwnedFd> {
    let device =
        rustix::fs::open("/dev/userfaultfd", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    // SAFETY: the request takes flags, and returns a new descriptor.
    unsafe {
        check(libc::ioctl(device.as_raw_fd(), NEW as _, flags.bits()))
            .map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

fn range(start: usize, len: usize) -> uffdio_range {
    uffdio_range { start: start as u64, len: len as u64 }
}

fn check(result: i32) -> Result<i32> {
    if result >= 0 {
        return Ok(result);
    }
    Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}
