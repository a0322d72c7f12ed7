//! What the kernel and the link cost, with no shared space.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use std::{ptr, thread};

use anyhow::{Context, Result, anyhow};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use yonder::{BufferBatch, Client, Region};
use yonder_segment::paging::Faults;

pub const PIECE: usize = 256 << 10;
const READS_IN_FLIGHT: usize = 4;

/// Fresh memory whose pages come by `userfaultfd`.
struct Hole {
    start: *mut u8,
    len: usize,
    faults: Faults,
}

impl Hole {
    fn new(len: usize) -> Result<Self> {
        let faults = Faults::open().context("userfaultfd is forbidden here")?;
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
        // SAFETY: the kernel picks unused addresses.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, flags) }?;
        let hole = Self { start: start.cast(), len, faults };
        // SAFETY: the advice changes no contents. A kernel without huge pages refuses it.
        let _ = unsafe { mm::madvise(start, len, Advice::LinuxNoHugepage) };
        hole.faults.register(start.addr(), len)?;
        Ok(hole)
    }
}

impl Drop for Hole {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's, and nothing borrows from it.
        let _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}

/// The seconds that a touch takes at each of these offsets, in `len` bytes.
pub fn fault_time(len: usize, offsets: &[usize]) -> Result<f64> {
    let (hole, is_over) = (Hole::new(len)?, AtomicBool::new(false));
    let (faults, base, page) =
        (&hole.faults, hole.start.addr(), vec![1; rustix::param::page_size()]);
    thread::scope(|scope| {
        let handler = scope.spawn(|| {
            while !is_over.load(Relaxed) {
                if let Some(Err(cause)) = faults.next().map(|at| faults.install(at, &page)) {
                    // That lets the toucher go on.
                    return faults.unregister(base, len).and(Err(cause));
                }
            }
            Ok(())
        });
        // SAFETY: the offsets are inside the mapping.
        let touch = |&offset: &usize| _ = unsafe { hole.start.add(offset).read_volatile() };
        // The first waits for the handler to start.
        offsets[..1].iter().for_each(touch);
        let start = Instant::now();
        offsets[1..].iter().for_each(touch);
        let time = start.elapsed();
        is_over.store(true, Relaxed);
        handler.join().map_err(|_| anyhow!("the fault handler panicked"))??;
        Ok(time.as_secs_f64() / (offsets.len() - 1) as f64)
    })
}

/// The bytes a second at which the kernel installs `len` bytes of pages.
pub fn installation_rate(len: usize) -> Result<f64> {
    let (hole, piece) = (Hole::new(len)?, vec![1; PIECE]);
    let start = Instant::now();
    for offset in (0..len).step_by(PIECE) {
        hole.faults.install(hole.start.addr() + offset, &piece)?;
    }
    Ok(len as f64 / start.elapsed().as_secs_f64())
}

/// The bytes a second at which a whole region is read into pool memory.
pub fn link_rate(client: &Client, region: &Region) -> Result<f64> {
    let mut spares =
        (0..READS_IN_FLIGHT).map(|_| client.buffer(PIECE)).collect::<Result<Vec<_>, _>>()?;
    spares.iter_mut().for_each(|buffer| buffer.fill(1));
    let (start, mut reads) = (Instant::now(), VecDeque::<yonder::Pending<_>>::new());
    for offset in (0..region.size()).step_by(PIECE) {
        let buffer = match spares.pop() {
            Some(buffer) => buffer,
            None => reads.pop_front().context("no read is in flight")?.wait()?,
        };
        reads.push_back(BufferBatch::new().read(region, offset, 0..PIECE).start(buffer));
    }
    reads.into_iter().try_for_each(|read| read.wait().map(drop))?;
    Ok(region.size() as f64 / start.elapsed().as_secs_f64())
}
