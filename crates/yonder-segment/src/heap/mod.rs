//! An allocator whose whole state is in the memory that it manages.
//!
//! Its layout is fixed, since programs of any build and language take turns at one heap: a change
//! needs a new [`MAGIC`].

mod blocks;

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::fmt;
use std::ptr::{NonNull, with_exposed_provenance_mut as pointer};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use yonder::Result;
use yonder_fabric::error;

use self::blocks::{GRAIN, State, TAG, block_size};

const MAGIC: u64 = u64::from_le_bytes(*b"yheap\0\0\x01");
/// Stands in for the magic while one thread sets the heap up.
const STARTING: u64 = MAGIC - 1;

/// A segment's allocator. It is at the same address in every owner, and any thread may use it.
#[repr(C)]
pub struct Heap {
    magic: AtomicU64,
    root: AtomicPtr<u8>,
    is_locked: AtomicBool,
    lone: LoneHeap,
}

const _: () = assert!(size_of::<Heap>() == 2656);

// SAFETY: the state is reached only under the lock, or by a thread that is alone with it.
unsafe impl Sync for Heap {}

impl Heap {
    /// The heap of `size` bytes at `base`, which is set up if they start with zeros.
    ///
    /// # Safety
    /// The memory must be aligned to 16 bytes, have room for a `Heap`, and be this heap's alone for `'a`.
    #[doc(hidden)]
    pub unsafe fn at<'a>(base: *mut u8, size: usize) -> Result<&'a Self> {
        // SAFETY: any bytes are a valid word.
        let magic = unsafe { AtomicU64::from_ptr(base.cast()) };
        loop {
            match magic.compare_exchange(0, STARTING, Acquire, Acquire) {
                Ok(_) => {
                    let start = base.expose_provenance();
                    let bottom = (start + size_of::<Self>() + TAG).next_multiple_of(GRAIN) - TAG;
                    // SAFETY: this thread alone uses the rest of the header until the magic is set.
                    unsafe {
                        base.add(8).write_bytes(0, size_of::<Self>() - 8);
                        let state = &mut *(*base.cast::<Self>()).lone.0.get();
                        (state.bottom, state.top, state.end) = (bottom, bottom, start + size);
                    }
                    magic.store(MAGIC, Release);
                }
                Err(STARTING) => std::thread::yield_now(),
                // SAFETY: it has been set up.
                Err(MAGIC) => return Ok(unsafe { &*base.cast() }),
                Err(_) => return Err(error!(Incompatible, "its first bytes hold something else")),
            }
        }
    }

    /// Memory with any contents, or [`OutOfMemory`](yonder::ErrorKind::OutOfMemory) if the segment is full.
    #[inline]
    pub fn allocate(&self, layout: Layout) -> Result<NonNull<u8>> {
        self.locked(|heap| heap.allocate(layout))
    }

    /// Gives memory back. Returns false, and does nothing, if it sees that the memory is not in use.
    ///
    /// # Safety
    /// This heap must have allocated it, and nothing may use it any more.
    #[inline]
    pub unsafe fn free(&self, memory: NonNull<u8>) -> bool {
        // SAFETY: the caller vouches for the memory.
        self.locked(|heap| unsafe { heap.free(memory) })
    }

    /// The bytes in use, with 8 for each allocation and its rounding to 16.
    pub fn used(&self) -> usize {
        self.locked(|heap| heap.with(|state| state.used))
    }

    /// The bytes that it has to give.
    pub fn capacity(&self) -> usize {
        self.locked(|heap| heap.with(|state| state.end - state.bottom))
    }

    /// The pointer by which the next owner finds the data. At first it is null.
    pub fn root(&self) -> *mut u8 {
        self.root.load(Acquire)
    }

    /// Sets that pointer.
    ///
    /// # Safety
    /// It must be what the segment's [layout](crate::Segment::layout) promises.
    pub unsafe fn set_root(&self, root: *mut u8) {
        self.root.store(root, Release);
    }

    /// # Safety
    /// No other thread may use the heap while the result is in use.
    #[inline]
    pub(crate) unsafe fn alone(&self) -> &LoneHeap {
        &self.lone
    }

    #[inline]
    fn locked<T>(&self, work: impl FnOnce(&LoneHeap) -> T) -> T {
        while self.is_locked.compare_exchange_weak(false, true, Acquire, Relaxed).is_err() {
            std::thread::yield_now();
        }
        let result = work(&self.lone);
        self.is_locked.store(false, Release);
        result
    }
}

/// A heap in the hands of one thread. Its calls are those of [`Heap`].
#[repr(transparent)]
pub struct LoneHeap(UnsafeCell<State>);

impl LoneHeap {
    #[inline]
    pub(crate) fn allocate(&self, layout: Layout) -> Result<NonNull<u8>> {
        // SAFETY: the state is consistent, as only these calls change it.
        let block =
            self.with(|state| unsafe { state.allocate(block_size(layout.size()), layout.align()) });
        block
            .and_then(|block| NonNull::new(pointer(block + TAG)))
            .ok_or_else(|| self.full(layout.size()))
    }

    /// # Safety
    /// As for [`Heap::free`].
    #[inline]
    pub(crate) unsafe fn free(&self, memory: NonNull<u8>) -> bool {
        let block = memory.addr().get().wrapping_sub(TAG);
        // SAFETY: the caller vouches for the block.
        self.with(|state| unsafe { state.is_in_use(block).then(|| state.free(block)).is_some() })
    }

    /// Makes memory at least `size` bytes long where it is, and says whether it could.
    ///
    /// # Safety
    /// This heap must have allocated it.
    pub(crate) unsafe fn extend(&self, memory: NonNull<u8>, size: usize) -> bool {
        // SAFETY: the caller vouches for the block.
        self.with(|state| unsafe { state.extend(memory.addr().get() - TAG, block_size(size)) })
    }

    #[cold]
    pub(crate) fn full(&self, wanted: usize) -> yonder::Error {
        let (used, capacity) = self.with(|state| (state.used, state.end - state.bottom));
        error!(
            OutOfMemory,
            "the segment is full: {wanted} bytes are needed, and {used} of its {capacity} are in use"
        )
    }

    #[inline]
    fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        // SAFETY: the type is not `Sync`, and no work comes back here.
        work(unsafe { &mut *self.0.get() })
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heap")
            .field("used", &self.used())
            .field("capacity", &self.capacity())
            .finish()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Runs `work` on a heap in ordinary memory, which must be empty again afterwards.
    pub fn with_heap(size: usize, work: impl FnOnce(&Heap)) {
        let mut memory = vec![0u128; size / 16];
        // SAFETY: the vector is aligned, and outlives the heap.
        let heap = unsafe { Heap::at(memory.as_mut_ptr().cast(), size) }.unwrap();
        work(heap);
        assert_eq!(
            heap.lone.with(|state| (state.used, state.top - state.bottom, state.filled)),
            (0, 0, [0; _])
        );
    }

    #[test]
    fn allocations_never_overlap_and_all_space_comes_back() {
        with_heap(256 << 10, |heap| {
            let (mut rng, mut live, mut refusals) = (fastrand::Rng::with_seed(1), vec![], 0);
            let free = |(memory, len, mark): (NonNull<u8>, usize, u8)| {
                // SAFETY: it was allocated with this length, and filled.
                unsafe {
                    assert!(std::slice::from_raw_parts(memory.as_ptr(), len) == vec![mark; len]);
                    assert!(heap.free(memory));
                    assert!(!heap.free(memory));
                }
            };
            for _ in 0..if cfg!(miri) { 1500 } else { 200_000 } {
                let (power, mark) = (rng.u32(..16), rng.u8(..));
                let (len, align) = (rng.usize(..=1 << power), 1 << rng.u32(..9));
                let memory = match rng.u8(..8) {
                    0..3 if !live.is_empty() => {
                        free(live.swap_remove(rng.usize(..live.len())));
                        continue;
                    }
                    // SAFETY: it is live.
                    3 if live
                        .last()
                        .is_some_and(|last| unsafe { heap.lone.extend(last.0, len) }) =>
                    {
                        live.pop().map(|it| it.0)
                    }
                    _ => heap
                        .allocate(Layout::from_size_align(len, align).unwrap())
                        .ok()
                        .inspect(|memory| assert!(memory.addr().get().is_multiple_of(align))),
                };
                refusals += usize::from(memory.is_none());
                // SAFETY: it has this length.
                live.extend(
                    memory
                        .inspect(|memory| unsafe { memory.write_bytes(mark, len) })
                        .map(|it| (it, len, mark)),
                );
            }
            assert!(refusals > 0);
            live.into_iter().for_each(free);
        });
    }

    #[test]
    fn a_hole_that_fits_is_found_and_absurd_sizes_are_refused() {
        with_heap(64 << 10, |heap| {
            let take = |len| heap.allocate(Layout::array::<u8>(len).unwrap());
            let blocks: Vec<_> = std::iter::from_fn(|| take(5000).ok()).collect();
            // SAFETY: each is freed once.
            unsafe {
                assert!(heap.free(blocks[3]));
                assert_eq!(take(5000).unwrap(), blocks[3]);
                blocks.iter().for_each(|&block| assert!(heap.free(block)));
            }
            assert!(
                take(isize::MAX as usize).unwrap_err().to_string().contains("the segment is full")
            );
            assert!(heap.allocate(Layout::from_size_align(1, 1 << 62).unwrap()).is_err());
        });
    }
}
