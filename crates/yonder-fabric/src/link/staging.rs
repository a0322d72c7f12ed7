//! Space in memory that a link keeps, through which callers' slices pass.

use std::collections::VecDeque;

use super::{Fault, Op, Queue, Work};

const CACHE_LINE: usize = 64;

/// Hands out ranges of a ring, and takes them back in the same order.
pub(crate) struct Staging {
    base: *mut u8,
    size: usize,
    /// The start of each range that is out, oldest first.
    starts: VecDeque<usize>,
    end: usize,
}

// SAFETY: the carrier that owns this also owns the mapping behind `base`.
unsafe impl Send for Staging {}

impl Staging {
    /// Manages `size` bytes at `base`.
    ///
    /// # Safety
    /// They must be aligned to 8, and stay valid for as long as work is staged or completed here.
    pub unsafe fn new(base: *mut u8, size: usize) -> Self {
        Self { base, size, starts: VecDeque::new(), end: 0 }
    }

    /// Takes a range for `work`, and copies a write's bytes there. Returns its offset.
    ///
    /// # Safety
    /// The work's local memory must be valid.
    pub unsafe fn stage(&mut self, work: &Work) -> Option<usize> {
        let start = self.take(work.local.len)?;
        if work.op == Op::Write {
            // SAFETY: the range is inside staging, and the caller vouches for the source.
            unsafe { self.base.add(start).copy_from(work.local.base, work.local.len) };
        }
        Some(start)
    }

    /// Completes the oldest work in `queue`, with the result that lies at `staged` if it has a range.
    pub fn complete(
        &mut self,
        queue: &mut Queue,
        staged: Option<usize>,
        outcome: Result<(), Fault>,
    ) {
        let mut former = 0;
        if let (Some(start), Some(entry)) = (staged, queue.oldest_sent()) {
            let (result, local) = (self.base.wrapping_add(start), entry.work.local);
            match entry.work.op {
                _ if outcome.is_err() => {}
                // SAFETY: the range was taken for this work, whose poster has not detached it.
                Op::Read if !entry.is_detached() => unsafe {
                    local.base.copy_from(result, local.len)
                },
                Op::Read | Op::Write => {}
                // SAFETY: the range was taken for this work, and starts at a cache line.
                _ => former = unsafe { result.cast::<u64>().read_volatile() },
            }
            self.give_back();
        }
        queue.complete(outcome.map(|()| former));
    }

    /// As [`Self::complete`], for [`Queue::interrupt`].
    pub fn interrupt(&mut self, queue: &mut Queue, staged: Option<usize>, written: u64) {
        staged.inspect(|_| self.give_back());
        queue.interrupt(written);
    }

    /// The offset of `len` free bytes, if there are that many in a row.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let len = len.max(1).next_multiple_of(CACHE_LINE);
        let start = match self.starts.front() {
            // Starting over whenever possible keeps a light user on one warm page.
            None => (len <= self.size).then_some(0),
            Some(&oldest) if self.end <= oldest => (self.end + len <= oldest).then_some(self.end),
            Some(_) if self.end + len <= self.size => Some(self.end),
            Some(&oldest) => (len <= oldest).then_some(0),
        }?;
        self.starts.push_back(start);
        self.end = start + len;
        Some(start)
    }

    /// Frees the oldest range.
    pub fn give_back(&mut self) {
        self.starts.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn ranges_never_overlap(steps in prop::collection::vec((any::<bool>(), 1..=1024usize), 0..200)) {
            // SAFETY: no work is staged.
            let mut staging = unsafe { Staging::new(std::ptr::null_mut(), 2048) };
            let mut out = VecDeque::new();
            for (give_back, len) in steps {
                if give_back && out.pop_front().is_some() {
                    staging.give_back();
                } else if let Some(start) = staging.take(len) {
                    prop_assert!(start + len <= 2048);
                    prop_assert!(out.iter().all(|&(from, to)| start >= to || start + len <= from));
                    out.push_back((start, start + len));
                } else {
                    prop_assert!(!out.is_empty());
                }
            }
        }
    }
}
