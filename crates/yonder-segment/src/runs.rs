//! Sets of a segment's bytes, as ranges in order.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Some NICs register no more than 2 GiB at once.
const LARGEST_WINDOW: u64 = 1 << 30;
/// Each window costs a region, while a gap inside one costs only pinned memory, and only on verbs.
const MOST_GAPS: usize = 7;
const LEAST_GAP: u64 = 2 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs(Vec<Range<u64>>);

impl Runs {
    /// Adds bytes after all the others.
    pub fn push(&mut self, run: Range<u64>) {
        match self.0.last_mut() {
            _ if run.is_empty() => {}
            Some(last) if last.end == run.start => last.end = run.end,
            _ => self.0.push(run),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<u64>> + '_ {
        self.0.iter().cloned()
    }

    pub fn bytes(&self) -> u64 {
        self.iter().map(|run| run.end - run.start).sum()
    }

    /// Its parts that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let later = &self.0[self.0.partition_point(|run| run.end <= range.start)..];
        let cut = move |run: &Range<u64>| run.start.max(range.start)..run.end.min(range.end);
        later.iter().map(cut).take_while(|part| !part.is_empty())
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for run in self.iter() {
            let mut start = run.start;
            for hole in other.within(run.clone()) {
                rest.push(start..hole.start);
                start = hole.end;
            }
            rest.push(start..run.end);
        }
        rest
    }

    pub fn longest(&self, count: usize) -> Self {
        let mut runs = self.0.clone();
        runs.sort_by_key(|run| std::cmp::Reverse(run.end - run.start));
        runs.truncate(count);
        runs.sort_by_key(|run| run.start);
        Self(runs)
    }

    /// A few ranges that cover it, and leave out its widest gaps.
    pub fn windows(&self) -> Self {
        let (Some(first), Some(last)) = (self.0.first(), self.0.last()) else {
            return Self::default();
        };
        let mut gaps: Vec<_> = self.0.windows(2).map(|pair| pair[0].end..pair[1].start).collect();
        gaps.retain(|gap| gap.end - gap.start >= LEAST_GAP);
        let wide = Self(std::iter::once(first.start..last.end).collect())
            .without(&Self(gaps).longest(MOST_GAPS));
        Self(wide.iter().flat_map(|wide| pieces(wide, LARGEST_WINDOW)).collect())
    }

    /// Whether what a peer sent is in order, and whole pages of a segment of `size` bytes.
    pub fn is_sound(&self, size: u64, page: u64) -> bool {
        let is_pages = |run: Range<u64>| {
            !run.is_empty() && run.end <= size && (run.start | run.end).is_multiple_of(page)
        };
        self.iter().all(is_pages) && self.0.windows(2).all(|pair| pair[0].end <= pair[1].start)
    }
}

pub fn pieces(run: Range<u64>, most: u64) -> impl Iterator<Item = Range<u64>> {
    run.clone().step_by(most as usize).map(move |start| start..run.end.min(start + most))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const UNIT: u64 = 1 << 26;

    fn units(runs: &Runs) -> BTreeSet<u64> {
        assert!(runs.is_sound(100 * UNIT, UNIT), "{runs:?}");
        runs.iter().flat_map(|run| run.start / UNIT..run.end / UNIT).collect()
    }

    #[test]
    fn runs_behave_as_sets_and_few_windows_cover_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [a, b] = [(); 2].map(|()| {
                let (mut runs, share) = (Runs::default(), rng.f32());
                (0..100)
                    .filter(|_| rng.f32() < share)
                    .for_each(|at| runs.push(at * UNIT..(at + 1) * UNIT));
                runs
            });
            assert_eq!(units(&a.without(&b)), &units(&a) - &units(&b));
            let windows = a.windows();
            assert!(units(&windows).is_superset(&units(&a)));
            assert!(a.iter().len() > MOST_GAPS + 1 || units(&windows) == units(&a));
            assert!(windows.iter().all(|window| window.end - window.start <= LARGEST_WINDOW));
            assert!(windows.iter().len() <= MOST_GAPS + 1 + 6);
        }
    }
}
