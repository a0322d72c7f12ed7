//! What all handles of a process share, and what a fork does to that.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::marks::{self, Place};
use super::types::KINDS;
use super::{ERA_SHIFT, INDEX, KIND, KIND_SHIFT, USES};

/// Free slots of each kind that a thread keeps, so that a stream of calls takes no lock.
const MOST_SPARES: usize = 256;

/// Mixed into every handle. It has no bit of the kind or the index.
static SALT: AtomicU64 = AtomicU64::new(0);
/// How many forks lie between this process and the one that chose the salt.
static FORKS: AtomicU64 = AtomicU64::new(0);
static BOOKS: Mutex<Books> = Mutex::new(Books {
    free: [const { Vec::new() }; KINDS],
    made: [0; KINDS],
    marks: Vec::new(),
    vacant: Vec::new(),
});

pub(super) struct Books {
    free: [Vec<u32>; KINDS],
    /// How many slots of each kind have ever been used.
    made: [u32; KINDS],
    /// The places of the threads that are enrolled, and those that others have left.
    pub(super) marks: Vec<&'static Place>,
    pub(super) vacant: Vec<&'static Place>,
}

struct Spares([Vec<u32>; KINDS]);

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares([const { Vec::new() }; KINDS])) };
    static FORKING: Cell<Option<ManuallyDrop<MutexGuard<'static, Books>>>> = const { Cell::new(None) };
}

impl Drop for Spares {
    fn drop(&mut self) {
        books().free.iter_mut().zip(&mut self.0).for_each(|(free, spares)| free.append(spares));
    }
}

pub(super) fn books() -> MutexGuard<'static, Books> {
    BOOKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Comes before the first handle, and is quickest before the first thread.
pub(crate) fn prepare() {
    extern "C" fn once() {
        SALT.store(RandomState::new().hash_one(0) & !(KIND | INDEX), Relaxed);
        // SAFETY: the handlers take no lock but the books', and the library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        marks::prepare();
    }
    // If a fork comes meanwhile, this starts over in the child, where Rust's `Once` would hang.
    static mut PREPARED: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
    // SAFETY: nothing else touches the static.
    unsafe { libc::pthread_once(&raw mut PREPARED, once) };
}

#[inline(always)]
pub(super) fn salt() -> u64 {
    SALT.load(Relaxed)
}

/// Whether a handle is of the era of a process that this one was forked from.
pub(super) fn is_inherited(id: u64) -> bool {
    let forks_ago = (salt() >> ERA_SHIFT).wrapping_sub(id >> ERA_SHIFT) & u64::MAX >> ERA_SHIFT;
    (1..=FORKS.load(Relaxed)).contains(&forks_ago)
}

/// The index of a free slot, unless all are in use.
#[inline]
pub(super) fn claim(kind: usize) -> Option<u32> {
    let spare = SPARES.try_with(|spares| spares.borrow_mut().0[kind].pop());
    spare.ok().flatten().or_else(|| {
        prepare();
        let Books { free, made, .. } = &mut *books();
        let fresh = made[kind];
        free[kind].pop().or_else(|| {
            (u64::from(fresh) <= INDEX).then(|| std::mem::replace(&mut made[kind], fresh + 1))
        })
    })
}

#[inline]
pub(super) fn give_back(kind: usize, index: u32) {
    let kept = SPARES.try_with(|spares| {
        let spares = &mut spares.borrow_mut().0[kind];
        (spares.len() < MOST_SPARES).then(|| spares.push(index))
    });
    if kept.ok().flatten().is_none() {
        books().free[kind].push(index);
    }
}

/// It runs twice where [`prepare`] has started over.
extern "C" fn before_fork() {
    FORKING.set(FORKING.take().or_else(|| Some(ManuallyDrop::new(books()))));
}

extern "C" fn in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

/// The parent's objects are never touched again, not even to drop them.
extern "C" fn in_child() {
    let Some(mut books) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    books.marks.retain(|place| place.is_own());
    // Children of one parent share an era, and would issue the same numbers.
    let own =
        u64::from(std::process::id()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - KIND_SHIFT);
    SALT.store(salt().wrapping_add(1 << ERA_SHIFT) ^ (own & USES), Relaxed);
    FORKS.fetch_add(1, Relaxed);
}
