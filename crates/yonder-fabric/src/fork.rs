//! What lets a child of `fork` start afresh: it has none of its parent's threads, and it must not
//! keep open the descriptors whose closing shows its parent's death.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Result, error};

/// How many forks lie between this process and the first that used the library.
static DEPTH: AtomicU64 = AtomicU64::new(0);
static UNINHERITED: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

thread_local! {
    /// Held from just before a fork until just after, so that the child finds the set whole.
    static FORKING: Cell<Option<Descriptors>> = const { Cell::new(None) };
}

type Descriptors = MutexGuard<'static, BTreeSet<RawFd>>;

/// The process in which something was made, for code that cannot know whether it has been forked since.
///
/// A child of `fork` can make clients of its own. It must neither use nor drop what it inherits:
/// where [`is_here`](Self::is_here) is false, [`forget`](std::mem::forget) that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin(u64);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        watch_forks();
        Self(DEPTH.load(Relaxed))
    }

    /// Whether it is this process. That takes one load.
    #[inline]
    pub fn is_here(self) -> bool {
        self.0 == DEPTH.load(Relaxed)
    }

    /// Fails unless it is this process.
    #[inline]
    pub fn check(self) -> Result<()> {
        match self.is_here() {
            true => Ok(()),
            false => Err(error!(
                Unsupported,
                "this was inherited across fork, and belongs to the parent; attach again in the child"
            )),
        }
    }
}

/// A static value that each process makes for itself. A child leaks its parent's.
pub struct PerProcess<T>(AtomicPtr<(Origin, T)>, PhantomData<T>);

impl<T: Send + Sync> PerProcess<T> {
    /// One that has not been made.
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// This process's value, if it has been made.
    pub fn get(&'static self) -> Option<&'static T> {
        Self::own(self.0.load(Acquire))
    }

    /// This process's value. Threads that race may each `make` one, and all but one are dropped.
    pub fn get_or_make(&'static self, make: impl FnOnce() -> T) -> &'static T {
        let known = self.0.load(Acquire);
        Self::own(known).unwrap_or_else(|| {
            let fresh = Box::into_raw(Box::new((Origin::here(), make())));
            if self.0.compare_exchange(known, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: the box was never shared.
                drop(unsafe { Box::from_raw(fresh) });
            }
            self.get().expect("some thread has just made it")
        })
    }

    fn own(made: *mut (Origin, T)) -> Option<&'static T> {
        // SAFETY: it is null, or a box that is never freed.
        let (origin, value) = unsafe { made.as_ref()? };
        origin.is_here().then_some(value)
    }
}

/// A descriptor that a child of `fork` gets no copy of.
#[derive(Debug)]
pub struct Uninherited(Option<OwnedFd>);

impl From<OwnedFd> for Uninherited {
    fn from(fd: OwnedFd) -> Self {
        watch_forks();
        descriptors().insert(fd.as_raw_fd());
        Self(Some(fd))
    }
}

impl AsFd for Uninherited {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().expect("only dropping takes it").as_fd()
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        // It closes under the lock, so that no fork finds it open and unlisted.
        let mut descriptors = descriptors();
        self.0.take().map(|fd| descriptors.remove(&fd.as_raw_fd()));
    }
}

fn descriptors() -> Descriptors {
    UNINHERITED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It doesn't wait for another thread that is doing the same: a fork may have left that one behind.
fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Relaxed) && !IS_WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers are sound at any fork, and the C library forgets them when this code is unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.set(Some(descriptors())));
}

extern "C" fn in_parent() {
    drop(FORKING.try_with(Cell::take));
}

extern "C" fn in_child() {
    DEPTH.fetch_add(1, Relaxed);
    crate::memory::forget_line();
    let Ok(Some(mut descriptors)) = FORKING.try_with(Cell::take) else { return };
    // Their numbers stay taken, so that an inherited owner never closes something else.
    // SAFETY: only the library's own descriptors are replaced, and one that is opened here is closed.
    unsafe {
        let nothing = libc::open(c"/".as_ptr(), libc::O_PATH | libc::O_CLOEXEC);
        if nothing >= 0 {
            descriptors.iter().for_each(|&fd| _ = libc::dup3(nothing, fd, libc::O_CLOEXEC));
            libc::close(nothing);
        }
    }
    std::mem::forget(std::mem::take(&mut *descriptors));
}

/// Locks a mutex of the standard library. Threads that sleep for long do so on those: `parking_lot`
/// lists its sleepers in a global table, where a child would find pointers into threads that are gone.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
