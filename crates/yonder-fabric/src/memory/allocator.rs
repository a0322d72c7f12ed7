//! Best-fit allocation of ranges. Its state stays out of the pool, which clients can write.

use std::collections::{BTreeMap, BTreeSet};

pub struct Allocator {
    /// Holes as start to length. No two touch.
    by_start: BTreeMap<u64, u64>,
    /// The same holes as (length, start).
    by_len: BTreeSet<(u64, u64)>,
    used: u64,
}

impl Allocator {
    pub fn new(size: u64) -> Self {
        let mut allocator = Self { by_start: BTreeMap::new(), by_len: BTreeSet::new(), used: 0 };
        allocator.add_hole(0, size);
        allocator
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn largest_hole(&self) -> u64 {
        self.by_len.last().map_or(0, |&(len, _)| len)
    }

    /// Returns the start of a free range of `len` bytes, which must not be 0.
    pub fn allocate(&mut self, len: u64) -> Option<u64> {
        let &(hole, start) = self.by_len.range((len, 0)..).next()?;
        self.remove_hole(start, hole);
        self.add_hole(start + len, hole - len);
        self.used += len;
        Some(start)
    }

    /// The same, at a place in its hole that `dice` picks, in steps of `step` bytes.
    pub fn allocate_at_random(&mut self, len: u64, step: u64, dice: u64) -> Option<u64> {
        let &(hole, start) = self.by_len.range((len, 0)..).next()?;
        let before = dice % ((hole - len) / step + 1) * step;
        self.remove_hole(start, hole);
        self.add_hole(start, before);
        self.add_hole(start + before + len, hole - before - len);
        self.used += len;
        Some(start + before)
    }

    pub fn free(&mut self, mut start: u64, len: u64) {
        self.used -= len;
        let mut end = start + len;
        if let Some((&before, &hole)) = self.by_start.range(..start).next_back()
            && before + hole == start
        {
            self.remove_hole(before, hole);
            start = before;
        }
        if let Some(&hole) = self.by_start.get(&end) {
            self.remove_hole(end, hole);
            end += hole;
        }
        self.add_hole(start, end - start);
    }

    fn add_hole(&mut self, start: u64, len: u64) {
        if len > 0 {
            self.by_start.insert(start, len);
            self.by_len.insert((len, start));
        }
    }

    fn remove_hole(&mut self, start: u64, len: u64) {
        self.by_start.remove(&start);
        self.by_len.remove(&(len, start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SIZE: usize = 400;

    fn longest_free_run(taken: &[bool]) -> u64 {
        taken.split(|&taken| taken).map(<[bool]>::len).max().unwrap_or(0) as u64
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_bitmap(steps in prop::collection::vec((any::<bool>(), 1..90u64), 0..200)) {
            let mut allocator = Allocator::new(SIZE as u64);
            let mut taken = [false; SIZE];
            let mut live: Vec<(u64, u64)> = vec![];
            for (free, number) in steps {
                if free && !live.is_empty() {
                    let (start, len) = live.swap_remove(number as usize % live.len());
                    allocator.free(start, len);
                    taken[start as usize..][..len as usize].fill(false);
                } else if let Some(start) = allocator.allocate(number) {
                    let range = &mut taken[start as usize..][..number as usize];
                    prop_assert!(!range.contains(&true));
                    range.fill(true);
                    live.push((start, number));
                } else {
                    prop_assert!(longest_free_run(&taken) < number);
                }
                prop_assert_eq!(allocator.largest_hole(), longest_free_run(&taken));
                prop_assert_eq!(allocator.used(), live.iter().map(|(_, len)| len).sum::<u64>());
            }
        }
    }
}
