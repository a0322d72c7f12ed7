//! An allocator whose whole state is in the memory that it manages.
//!
//! Blocks have boundary tags and merge when freed. Free ones are listed by size, and the rest of the
//! memory lies untouched above `top`. The layout is fixed, since programs of any build and language
//! take turns at one heap: a change needs a new [`MAGIC`].

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::fmt;
use std::ptr::{NonNull, with_exposed_provenance_mut as pointer};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use yonder::Result;
use yonder_fabric::error;

const MAGIC: u64 = u64::from_le_bytes(*b"yheap\0\0\x01");
/// Stands in for the magic while one thread sets the heap up.
const STARTING: u64 = MAGIC - 1;

/// A block is a word with its size and these flags, and then bytes that are aligned to `GRAIN`. A free
/// one holds the addresses of its neighbours in its list, and ends with its size.
const FREE: usize = 1;
const AFTER_FREE: usize = 2;
const GRAIN: usize = 16;
const TAG: usize = 8;
const NEXT: usize = 8;
const PREVIOUS: usize = 16;
const SMALLEST: usize = 32;
/// Below this each size has a list of its own, and from it on each doubling has eight.
const EXACT: usize = 1024;
const LISTS: usize = 320;
/// The pages of a freed block of this size go back to the system, and so are not sent.
const DISCARD_FROM: usize = 1 << 20;

/// A segment's allocator. It is at the same address in every owner, and any thread may use it.
#[repr(C)]
pub struct Heap {
    magic: AtomicU64,
    root: AtomicPtr<u8>,
    is_locked: AtomicBool,
    state: UnsafeCell<State>,
}

#[repr(C)]
struct State {
    bottom: usize,
    top: usize,
    end: usize,
    used: usize,
    /// A bit for each list that has a block.
    filled: [u64; LISTS / 64],
    lists: [usize; LISTS],
}

const _: () = assert!(size_of::<Heap>() == 2656);

// SAFETY: the state is reached only under the lock.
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
                        let state = &mut *(*base.cast::<Self>()).state.get();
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
        // SAFETY: the state is consistent, as only these calls change it.
        let block = self
            .locked(|state| unsafe { state.allocate(block_size(layout.size()), layout.align()) });
        block
            .and_then(|block| NonNull::new(pointer(block + TAG)))
            .ok_or_else(|| self.full(layout.size()))
    }

    /// Gives memory back. Returns false, and does nothing, if it sees that the memory is not in use.
    ///
    /// # Safety
    /// This heap must have allocated it, and nothing may use it any more.
    #[inline]
    pub unsafe fn deallocate(&self, memory: NonNull<u8>) -> bool {
        let block = memory.addr().get().wrapping_sub(TAG);
        // SAFETY: the caller vouches for the block.
        self.locked(|state| unsafe { state.is_in_use(block).then(|| state.free(block)).is_some() })
    }

    /// Makes memory at least `size` bytes long where it is, and says whether it could.
    ///
    /// # Safety
    /// This heap must have allocated it.
    pub(crate) unsafe fn extend(&self, memory: NonNull<u8>, size: usize) -> bool {
        // SAFETY: the caller vouches for the block.
        self.locked(|state| unsafe { state.extend(memory.addr().get() - TAG, block_size(size)) })
    }

    /// The bytes in use, with 8 for each allocation and its rounding to 16.
    pub fn used(&self) -> usize {
        self.locked(|state| state.used)
    }

    /// The bytes that it has to give.
    pub fn capacity(&self) -> usize {
        self.locked(|state| state.end - state.bottom)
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

    #[cold]
    pub(crate) fn full(&self, wanted: usize) -> yonder::Error {
        let (used, capacity) = (self.used(), self.capacity());
        error!(
            OutOfMemory,
            "the segment is full: {wanted} bytes are needed, and {used} of its {capacity} are in use"
        )
    }

    #[inline]
    fn locked<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        while self.is_locked.compare_exchange_weak(false, true, Acquire, Relaxed).is_err() {
            std::thread::yield_now();
        }
        // SAFETY: this thread has the lock.
        let result = work(unsafe { &mut *self.state.get() });
        self.is_locked.store(false, Release);
        result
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

/// No segment is as large as the cap, which keeps sums from overflowing.
fn block_size(bytes: usize) -> usize {
    (bytes.min(1 << 41) + TAG).next_multiple_of(GRAIN).max(SMALLEST)
}

fn list_of(size: usize) -> usize {
    if size < EXACT {
        return size / GRAIN;
    }
    let power = size.ilog2() as usize;
    (EXACT / GRAIN + (power - EXACT.ilog2() as usize) * 8 + (size >> (power - 3) & 7))
        .min(LISTS - 1)
}

/// # Safety
/// The address must be that of a word of the heap that no allocation has.
unsafe fn word<'a>(address: usize) -> &'a mut usize {
    // SAFETY: the caller vouches for the address.
    unsafe { &mut *pointer(address) }
}

/// # Safety
/// A block must start there.
unsafe fn size_of_block(block: usize) -> usize {
    // SAFETY: that is its tag.
    unsafe { *word(block) & !(GRAIN - 1) }
}

/// Each call needs a consistent heap, and blocks that are its own. Each keeps it so that no free block
/// lies before another, or before `top`.
impl State {
    #[inline]
    unsafe fn allocate(&mut self, size: usize, align: usize) -> Option<usize> {
        // SAFETY: the block is taken from this heap, and is cut only inside itself.
        unsafe {
            if align <= GRAIN {
                return self.take(size);
            }
            let block = self.take(size + align.min(1 << 41) + SMALLEST)?;
            let aligned = (block + TAG + SMALLEST).next_multiple_of(align) - TAG;
            self.split(block, aligned - block);
            self.free(block);
            self.trim(aligned, size);
            Some(aligned)
        }
    }

    #[inline]
    unsafe fn take(&mut self, size: usize) -> Option<usize> {
        // Any block of this list or a later one is large enough.
        let list = if size < EXACT { list_of(size) } else { list_of(size) + 1 };
        // SAFETY: listed blocks are free blocks, and the bytes above `top` are nobody's.
        unsafe {
            let mut found = self.first_filled(list).map(|list| self.lists[list]);
            if size >= EXACT {
                // A buffer that is freed and made again finds its old place among the first few.
                let tries =
                    if found.is_some() || size <= self.end - self.top { 4 } else { usize::MAX };
                found = self.search(size, tries).or(found);
            }
            let Some(block) = found else {
                let block = self.top;
                (size <= self.end - block).then(|| *word(block) = size)?;
                (self.top, self.used) = (block + size, self.used + size);
                return Some(block);
            };
            self.claim(block);
            self.trim(block, size);
            Some(block)
        }
    }

    #[inline]
    fn first_filled(&self, from: usize) -> Option<usize> {
        (from / 64..LISTS / 64).find_map(|index| {
            let bits =
                self.filled[index] & (u64::MAX << if index == from / 64 { from % 64 } else { 0 });
            (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
        })
    }

    /// Looks through the list that has blocks both smaller and larger than `size`.
    unsafe fn search(&self, size: usize, tries: usize) -> Option<usize> {
        let some = |block: usize| (block != 0).then_some(block);
        // SAFETY: listed blocks are free blocks.
        unsafe {
            let blocks = std::iter::successors(some(self.lists[list_of(size)]), |&block| {
                some(*word(block + NEXT))
            });
            blocks.take(tries).find(|&block| size_of_block(block) >= size)
        }
    }

    unsafe fn extend(&mut self, block: usize, size: usize) -> bool {
        // SAFETY: a block ends at another or at `top`.
        unsafe {
            let next = block + size_of_block(block);
            let more = size.saturating_sub(next - block);
            if more > 0 && next == self.top && more <= self.end - next {
                (self.top, self.used) = (next + more, self.used + more);
                *word(block) += more;
            } else if more > 0
                && next != self.top
                && *word(next) & FREE != 0
                && size_of_block(next) >= more
            {
                self.claim(next);
                *word(block) += size_of_block(next);
                self.trim(block, size);
            }
            size_of_block(block) >= size
        }
    }

    /// Puts a free block in use.
    #[inline]
    unsafe fn claim(&mut self, block: usize) {
        // SAFETY: a free block ends at one that is in use.
        unsafe {
            let size = self.unlist(block);
            *word(block) = size;
            *word(block + size) &= !AFTER_FREE;
            self.used += size;
        }
    }

    /// Frees what a block has beyond `size`, if that makes a block.
    #[inline]
    unsafe fn trim(&mut self, block: usize, size: usize) {
        // SAFETY: the cut is inside the block.
        unsafe {
            if size_of_block(block) - size >= SMALLEST {
                self.split(block, size);
                self.merge(block + size);
            }
        }
    }

    /// Makes two blocks in use of one.
    #[inline]
    unsafe fn split(&mut self, block: usize, size: usize) {
        // SAFETY: the cut is inside the block.
        unsafe {
            *word(block + size) = size_of_block(block) - size;
            *word(block) = size | (*word(block) & AFTER_FREE);
        }
    }

    #[inline]
    unsafe fn is_in_use(&self, block: usize) -> bool {
        let is_placed =
            (self.bottom..self.top).contains(&block) && (block + TAG).is_multiple_of(GRAIN);
        // SAFETY: the word is inside the heap.
        is_placed
            && unsafe {
                *word(block) & FREE == 0
                    && (SMALLEST..=self.top - block).contains(&size_of_block(block))
            }
    }

    #[inline]
    unsafe fn free(&mut self, block: usize) {
        // SAFETY: the block is of no further use, and the words that a free block needs are spared.
        unsafe {
            let size = size_of_block(block);
            if size >= DISCARD_FROM {
                crate::space::discard(block + SMALLEST..block + size - TAG);
            }
            self.merge(block);
        }
    }

    /// Makes a block in use free, and one with its free neighbours.
    #[inline]
    unsafe fn merge(&mut self, block: usize) {
        // SAFETY: the flag says that a free block's last word comes before, and a block ends at another or at `top`.
        unsafe {
            let (mut start, mut end) = (block, block + size_of_block(block));
            self.used -= end - start;
            if *word(block) & AFTER_FREE != 0 {
                start -= *word(block - TAG);
                self.unlist(start);
            }
            // So that freeing it again is noticed.
            *word(block) |= FREE;
            if end == self.top {
                return self.top = start;
            }
            if *word(end) & FREE != 0 {
                end += self.unlist(end);
            }
            (*word(start), *word(end - TAG)) = ((end - start) | FREE, end - start);
            *word(end) |= AFTER_FREE;
            self.list(start, end - start);
        }
    }

    #[inline]
    unsafe fn list(&mut self, block: usize, size: usize) {
        let list = list_of(size);
        let next = std::mem::replace(&mut self.lists[list], block);
        self.filled[list / 64] |= 1 << (list % 64);
        // SAFETY: both are free blocks.
        unsafe {
            (*word(block + NEXT), *word(block + PREVIOUS)) = (next, 0);
            if next != 0 {
                *word(next + PREVIOUS) = block;
            }
        }
    }

    /// Returns the block's size.
    #[inline]
    unsafe fn unlist(&mut self, block: usize) -> usize {
        // SAFETY: it and its neighbours in the list are free blocks.
        unsafe {
            let (size, next, previous) =
                (size_of_block(block), *word(block + NEXT), *word(block + PREVIOUS));
            let list = list_of(size);
            match previous {
                0 => self.lists[list] = next,
                _ => *word(previous + NEXT) = next,
            }
            if next != 0 {
                *word(next + PREVIOUS) = previous;
            } else if previous == 0 {
                self.filled[list / 64] &= !(1 << (list % 64));
            }
            size
        }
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
            heap.locked(|state| (state.used, state.top - state.bottom, state.filled)),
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
                    assert!(heap.deallocate(memory));
                    assert!(!heap.deallocate(memory));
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
                    3 if live.last().is_some_and(|last| unsafe { heap.extend(last.0, len) }) => {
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
                assert!(heap.deallocate(blocks[3]));
                assert_eq!(take(5000).unwrap(), blocks[3]);
                blocks.iter().for_each(|&block| assert!(heap.deallocate(block)));
            }
            assert!(
                take(isize::MAX as usize).unwrap_err().to_string().contains("the segment is full")
            );
            assert!(heap.allocate(Layout::from_size_align(1, 1 << 62).unwrap()).is_err());
        });
    }
}
