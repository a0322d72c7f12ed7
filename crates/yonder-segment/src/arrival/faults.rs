//! `userfaultfd`: hearing of touches of missing pages, and supplying those.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use linux_raw_sys::general::{
    UFFD_EVENT_PAGEFAULT, UFFD_USER_MODE_ONLY, uffd_msg, uffdio_api, uffdio_copy, uffdio_range,
    uffdio_register,
};
use linux_raw_sys::ioctl::{
    UFFDIO_API, UFFDIO_COPY, UFFDIO_REGISTER, UFFDIO_UNREGISTER, UFFDIO_WAKE,
};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use yonder_fabric::fork::Uninherited;

const API: u64 = 0xaa;
const MODE_MISSING: u64 = 1;
/// `USERFAULTFD_IOC_NEW`
const NEW: u32 = 0xaa00;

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

    pub fn register(&self, start: usize, len: usize) -> Result<()> {
        let mut request =
            uffdio_register { range: range(start, len), mode: MODE_MISSING, ioctls: 0 };
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_REGISTER, &mut request) }
    }

    /// Missing pages are zeros from now on, also for the threads that wait.
    pub fn unregister(&self, start: usize, len: usize) -> Result<()> {
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_UNREGISTER, &mut range(start, len))? };
        self.wake(start, len)
    }

    pub fn wake(&self, start: usize, len: usize) -> Result<()> {
        // SAFETY: the request takes this struct.
        unsafe { self.control(UFFDIO_WAKE, &mut range(start, len)) }
    }

    /// The address of a touch that waits.
    pub fn next(&self) -> Option<usize> {
        let mut bytes = [0; size_of::<uffd_msg>()];
        rustix::io::read(&self.0, &mut bytes).ok()?;
        // SAFETY: any bytes are a message, and that of a fault has this member.
        unsafe {
            let message = bytes.as_ptr().cast::<uffd_msg>().read_unaligned();
            (u32::from(message.event) == UFFD_EVENT_PAGEFAULT)
                .then_some(message.arg.pagefault.address as usize)
        }
    }

    /// Supplies those of the pages at `start` that are missing, and returns how many bytes those were.
    pub fn install(&self, start: usize, bytes: &[u8]) -> Result<usize> {
        let (page, mut done, mut new) = (rustix::param::page_size(), 0, 0);
        while done < bytes.len() {
            let (dst, src) =
                ((start + done) as u64, bytes[done..].as_ptr().expose_provenance() as u64);
            let mut request =
                uffdio_copy { dst, src, len: (bytes.len() - done) as u64, mode: 0, copy: 0 };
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
