//! What bounds the speed of prefetching, in bytes a second.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{self, MapFlags, ProtFlags, UserfaultfdFlags};
use yonder::Atomics;

use crate::bench::rig::Rig;
use crate::bench::work::{Operation, Work};

/// That of `bench read --size 1M --depth 8`, for about as long as `bytes` take.
pub fn link(rig: &Rig, bytes: u64) -> Result<f64> {
    let work = Work { operation: Operation::Read, size: 1 << 20, depth: 8, atomics: Atomics::Cpu };
    Ok(work.measure(rig, Duration::from_nanos(bytes.max(10_000_000)))?.bytes_per_s)
}

/// One thread's `UFFDIO_COPY` from a buffer in its cache to a new memory file, if that is allowed.
pub fn installation(bytes: usize) -> Option<f64> {
    const CHUNK: usize = 256 << 10;
    const USER_MODE_ONLY: u32 = 1;
    const API: u32 = 0xc018_aa3f;
    const REGISTER: u32 = 0xc020_aa00;
    const COPY: u32 = 0xc028_aa03;
    let (len, chunk) = (bytes.next_multiple_of(CHUNK), vec![1u8; CHUNK]);
    let file = memfd_create("floor", MemfdFlags::CLOEXEC).ok()?;
    ftruncate(&file, len as u64).ok()?;
    // SAFETY: the mapping is new and never touched, and each request gets the words that it takes.
    unsafe {
        let faults = mm::userfaultfd(
            UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::from_bits_retain(USER_MODE_ONLY),
        )
        .ok()?;
        let ask = |request: u32, words: &mut [u64]| {
            libc::ioctl(faults.as_raw_fd(), request as _, words.as_mut_ptr()) == 0
        };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let mapping =
            mm::mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0).ok()?;
        let (base, from) = (mapping as u64, chunk.as_ptr() as u64);
        let is_ready = ask(API, &mut [0xaa, 0, 0]) && ask(REGISTER, &mut [base, len as u64, 1, 0]);
        let start = Instant::now();
        let copy = |at| ask(COPY, &mut [base + at as u64, from, CHUNK as u64, 0, 0]);
        let speed = (is_ready && (0..len).step_by(CHUNK).all(copy))
            .then(|| len as f64 / start.elapsed().as_secs_f64());
        mm::munmap(mapping, len).ok().and(speed)
    }
}
