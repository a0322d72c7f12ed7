//! Hazard pointers for regions: each thread shows which handle it is using.
//!
//! A user sets its mark and then checks that the handle is open. A closer closes it and then looks
//! at the marks. Both need a fence in between, and the closer pays for both, with `membarrier`.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

use super::process::books;
use crate::error::{Result, error};

const IDLE: u64 = 0;

/// Whether the kernel fences other threads for this one. Where it doesn't, no mark is ever set.
static ARE_POSSIBLE: AtomicBool = AtomicBool::new(false);
/// The place of every thread that is not enrolled. It is never idle.
static NOWHERE: Place = Place(AtomicU64::new(!IDLE));

thread_local! {
    // Apart from `LISTING`, because a value with no destructor is quicker to reach.
    static OWN: Cell<&'static Place> = const { Cell::new(&NOWHERE) };
    static LISTING: Listing = Listing::new();
}

/// Where one thread sets its mark. It is never freed, because a thread that enrols from the
/// destructor of a pthread key ends without dropping its [`Listing`].
#[repr(align(128))]
pub(super) struct Place(AtomicU64);

impl Place {
    pub(super) fn is_own(&self) -> bool {
        std::ptr::eq(self, OWN.get())
    }
}

struct Listing;

impl Listing {
    fn new() -> Self {
        let mut books = books();
        OWN.set(books.vacant.pop().unwrap_or_else(|| Box::leak(Box::new(Place(IDLE.into())))));
        books.marks.push(OWN.get());
        Self
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut books = books();
        books.marks.retain(|place| !place.is_own());
        books.vacant.push(OWN.replace(&NOWHERE));
    }
}

/// Clears this thread's mark when it is dropped.
pub(super) struct Mark(&'static AtomicU64);

impl Drop for Mark {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(IDLE, Release);
    }
}

/// `None` if this thread is not [enrolled](enrol), or its mark is in use.
#[inline(always)]
pub(super) fn set(id: u64) -> Option<Mark> {
    let Place(word) = OWN.get();
    if word.load(Relaxed) != IDLE {
        return None;
    }
    word.store(id, Relaxed);
    compiler_fence(SeqCst);
    Some(Mark(word))
}

/// Asks the kernel for the fences. That takes milliseconds in a process that has threads.
pub(super) fn prepare() {
    ARE_POSSIBLE.store(membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok(), Release);
}

/// Lets this thread use its mark from now on.
pub(super) fn enrol() {
    if ARE_POSSIBLE.load(Acquire) {
        let _ = LISTING.try_with(|_| ());
    }
}

/// Waits until no thread is using a handle that has been closed. After a failure, one may be.
pub(super) fn wait_until_clear(id: u64) -> Result {
    // A thread that enrols later takes the books' lock first, and so sees that the handle is closed.
    if books().marks.iter().all(|place| place.is_own()) {
        return Ok(());
    }
    // A seccomp filter may have come since it was granted.
    membarrier(MembarrierCommand::PrivateExpedited).map_err(|cause| {
        error!(YONDER_IO, "the handle is closed, but its region stays open: membarrier: {cause}")
    })?;
    super::wait_until(|| books().marks.iter().all(|place| place.0.load(Acquire) != id));
    Ok(())
}
