//! Blocks with boundary tags, which merge when they are freed. Free ones are listed by size, and the
//! rest of the memory lies untouched above `top`.

use std::ptr::with_exposed_provenance_mut as pointer;

/// A block is a word with its size and these flags, and then bytes that are aligned to `GRAIN`. A free
/// one holds the addresses of its neighbours in its list, and ends with its size.
const FREE: usize = 1;
const AFTER_FREE: usize = 2;
pub const GRAIN: usize = 16;
pub const TAG: usize = 8;
const NEXT: usize = 8;
const PREVIOUS: usize = 16;
const SMALLEST: usize = 32;
/// Below this each size has a list of its own, and from it on each doubling has eight.
const EXACT: usize = 1024;
const LISTS: usize = 320;
/// The pages of a freed block of this size go back to the system, and so are not sent.
const DISCARD_FROM: usize = 1 << 20;

#[repr(C)]
pub struct State {
    pub bottom: usize,
    pub top: usize,
    pub end: usize,
    pub used: usize,
    /// A bit for each list that has a block.
    pub filled: [u64; LISTS / 64],
    lists: [usize; LISTS],
}

/// No segment is as large as the cap, which keeps sums from overflowing.
#[inline]
pub fn block_size(bytes: usize) -> usize {
    (bytes.min(1 << 41) + TAG).next_multiple_of(GRAIN).max(SMALLEST)
}

#[inline]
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
#[inline]
unsafe fn word<'a>(address: usize) -> &'a mut usize {
    // SAFETY: the caller vouches for the address.
    unsafe { &mut *pointer(address) }
}

/// # Safety
/// A block must start there.
#[inline]
unsafe fn size_of_block(block: usize) -> usize {
    // SAFETY: that is its tag.
    unsafe { *word(block) & !(GRAIN - 1) }
}

/// Each call needs a consistent heap, and blocks that are its own. Each keeps it so that no free block
/// lies before another, or before `top`.
impl State {
    #[inline]
    pub unsafe fn allocate(&mut self, size: usize, align: usize) -> Option<usize> {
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

    pub unsafe fn extend(&mut self, block: usize, size: usize) -> bool {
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
    pub unsafe fn is_in_use(&self, block: usize) -> bool {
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
    pub unsafe fn free(&mut self, block: usize) {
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
