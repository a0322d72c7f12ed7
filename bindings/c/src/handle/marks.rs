//! Hazard pointers for regions: each thread shows which handle it is using.
//!
//! A user sets its mark and then checks that the handle is open. A closer closes it and then looks
//! at the marks. Both need a fence in between, and the closer pays for both, with `membarrier`.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

use super::process::books;

/// No closer would see this thread's mark.
const UNLISTED: u64 = 0;
const IDLE: u64 = 1;

thread_local! {
    // Apart from `LISTING`, because a value with no destructor is quicker to reach.
    static MARK: AtomicU64 = const { AtomicU64::new(UNLISTED) };
    static LISTING: Listing = Listing::new();
}

/// A thread's mark. It is in the books only while that thread lives.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place(*const AtomicU64);

// SAFETY: it leads to an atomic, and is followed only under the lock that its thread takes to end.
unsafe impl Send for Place {}

impl Place {
    #[inline(always)]
    pub(super) fn own() -> Self {
        Self(MARK.with(std::ptr::from_ref))
    }

    #[inline(always)]
    fn word(&self) -> &AtomicU64 {
        // SAFETY: it is this thread's, or the books are locked.
        unsafe { &*self.0 }
    }
}

struct Listing;

impl Listing {
    fn new() -> Self {
        books().marks.push(Place::own());
        Place::own().word().store(IDLE, Relaxed);
        Self
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        Place::own().word().store(UNLISTED, Relaxed);
        books().marks.retain(|place| *place != Place::own());
    }
}

/// Clears this thread's mark when it is dropped.
pub(super) struct Mark(Place);

impl Drop for Mark {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.word().store(IDLE, Release);
    }
}

/// `None` if this thread is not [enrolled](enrol), or its mark is in use.
#[inline(always)]
pub(super) fn set(id: u64) -> Option<Mark> {
    let place = Place::own();
    if place.word().load(Relaxed) != IDLE {
        return None;
    }
    place.word().store(id, Relaxed);
    compiler_fence(SeqCst);
    Some(Mark(place))
}

/// Whether the kernel fences other threads for this one. Where it doesn't, no mark is ever set.
pub(super) fn are_possible() -> bool {
    static GRANTED: OnceLock<bool> = OnceLock::new();
    *GRANTED.get_or_init(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok())
}

/// Lets this thread use its mark from now on.
pub(super) fn enrol() {
    if are_possible() {
        let _ = LISTING.try_with(|_| ());
    }
}

/// Waits until no thread is using a handle that has been closed.
pub(super) fn wait_until_clear(id: u64) {
    // A thread that enrols later takes the books' lock first, and so sees that the handle is closed.
    if books().marks.iter().all(|place| *place == Place::own()) {
        return;
    }
    membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was granted before");
    super::wait_until(|| books().marks.iter().all(|place| place.word().load(Acquire) != id));
}
