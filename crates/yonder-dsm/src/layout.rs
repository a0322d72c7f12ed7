//! Which home has which page, and what a home's region holds.
//!
//! | a home's region | |
//! |---|---|
//! | the head | how many notices the home has given |
//! | a ring of notices | runs of its pages that a release is about to change |
//! | a version for each page | twice the head when it last settled, or odd while a release is under way |
//! | the pages | in the order of their addresses; a page's place here is its *slot* |

use std::ops::Range;

use serde::{Deserialize, Serialize};
use yonder::Result;
use yonder_fabric::error;

use crate::{MAX_HOMES, MAX_SPACE_SIZE, SpaceOptions};

pub const HEAD: u64 = 0;
pub const NOTICES: u64 = 1 << 14;
/// The most notices of one release. They are written before the head passes them.
pub const MOST_NOTICES_AT_ONCE: u64 = 256;
pub const UNSETTLED: u64 = 1;
const RING: u64 = 64;
const VERSIONS: u64 = RING + NOTICES * 8;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub size: usize,
    pub page: usize,
    /// In pages.
    pub stripe: usize,
    pub homes: usize,
}

/// Consecutive slots of one home.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub home: usize,
    pub slots: Range<usize>,
}

impl Layout {
    pub fn of(options: &SpaceOptions) -> Result<Self> {
        let (&SpaceOptions { size, homes, stripe }, page) = (options, rustix::param::page_size());
        Self { size, page, stripe: stripe.min(size).div_ceil(page), homes }.checked()
    }

    pub fn checked(self) -> Result<Self> {
        let (Self { size, page, stripe, homes }, own) = (self, rustix::param::page_size());
        if page != own {
            Err(error!(Incompatible, "its pages have {page} bytes, and this host's {own}"))
        } else if !(1..=MAX_SPACE_SIZE).contains(&size) {
            Err(error!(InvalidInput, "a space has 1 to {MAX_SPACE_SIZE} bytes, not {size}"))
        } else if !(1..=MAX_HOMES).contains(&homes) {
            Err(error!(InvalidInput, "a space has 1 to {MAX_HOMES} homes, not {homes}"))
        } else if !(1..=self.pages()).contains(&stripe) {
            Err(error!(InvalidInput, "a stripe cannot have {stripe} pages"))
        } else {
            Ok(self)
        }
    }

    pub fn pages(&self) -> usize {
        self.size.div_ceil(self.page)
    }

    /// The pages that some bytes lie on.
    pub fn pages_of(&self, bytes: &Range<usize>) -> Range<usize> {
        let first = bytes.start / self.page;
        first..if bytes.is_empty() { first } else { bytes.end.div_ceil(self.page) }
    }

    pub fn bytes_of(&self, pages: &Range<usize>) -> Range<usize> {
        pages.start * self.page..pages.end * self.page
    }

    /// A page's home, and its slot there.
    pub fn locate(&self, page: usize) -> (usize, usize) {
        let stripe = page / self.stripe;
        (stripe % self.homes, stripe / self.homes * self.stripe + page % self.stripe)
    }

    pub fn page_at(&self, home: usize, slot: usize) -> usize {
        (slot / self.stripe * self.homes + home) * self.stripe + slot % self.stripe
    }

    /// How many of the pages before `page` a home has.
    fn slots_before(&self, home: usize, page: usize) -> usize {
        let round = self.stripe * self.homes;
        page / round * self.stripe
            + (page % round).saturating_sub(home * self.stripe).min(self.stripe)
    }

    /// A home's share of some pages, which may be empty.
    pub fn share(&self, home: usize, pages: &Range<usize>) -> Range<usize> {
        self.slots_before(home, pages.start)..self.slots_before(home, pages.end)
    }

    /// The pages in some slots, stripe by stripe.
    pub fn spread(&self, run: &Run) -> impl Iterator<Item = Range<usize>> + use<> {
        let (layout, home) = (*self, run.home);
        let unit = if self.homes == 1 { usize::MAX } else { self.stripe };
        cut(run.slots.clone(), unit).map(move |slots| {
            let first = layout.page_at(home, slots.start);
            first..first + slots.len()
        })
    }

    /// Gathers rising pages into runs of at most `most`.
    pub fn gather(&self, pages: impl Iterator<Item = usize>, most: usize) -> Vec<Run> {
        let mut runs = Vec::<Run>::new();
        for (home, slot) in pages.map(|page| self.locate(page)) {
            match runs.iter_mut().rev().take(2 * self.homes).find(|run| run.home == home) {
                Some(run) if run.slots.end == slot && run.slots.len() < most => run.slots.end += 1,
                _ => runs.push(Run { home, slots: slot..slot + 1 }),
            }
        }
        runs
    }

    /// Every home has room for as many as the first.
    pub fn slots(&self) -> usize {
        self.slots_before(0, self.pages())
    }

    pub fn version_at(&self, slot: usize) -> u64 {
        VERSIONS + slot as u64 * 8
    }

    pub fn data_at(&self, slot: usize) -> u64 {
        self.version_at(self.slots()).next_multiple_of(self.page as u64) + (slot * self.page) as u64
    }

    pub fn region_size(&self) -> u64 {
        self.data_at(self.slots())
    }
}

pub fn notice_at(number: u64) -> u64 {
    RING + number % NOTICES * 8
}

pub fn notice(slots: &Range<usize>) -> u64 {
    (slots.start as u64) << 32 | slots.len() as u64
}

pub fn noticed(notice: u64) -> Range<usize> {
    let first = (notice >> 32) as usize;
    first..first + notice as u32 as usize
}

/// The least version of a page that has what the notice of this number announced.
pub fn version_with(notice: u64) -> u64 {
    notice.saturating_add(1).saturating_mul(2)
}

/// Cuts a range at the multiples of `unit`.
pub fn cut(mut range: Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let piece = range.start..range.end.min(range.start - range.start % unit + unit);
        range.start = piece.end;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let start = one.start.max(other.start);
    start..one.end.min(other.end).max(start)
}

/// Adds a range that starts no earlier than the last, and joins the two if they touch.
pub fn extend(ranges: &mut Vec<Range<usize>>, next: Range<usize>) {
    match ranges.last_mut() {
        _ if next.is_empty() => {}
        Some(last) if last.end >= next.start => last.end = last.end.max(next.end),
        _ => ranges.push(next),
    }
}

/// The same numbers as few ranges, in order.
pub fn joined(ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let (mut ranges, mut joined) = (Vec::from_iter(ranges), vec![]);
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.into_iter().for_each(|range| extend(&mut joined, range));
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_page_has_one_slot_and_stripes_go_round() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let options = SpaceOptions::new(rng.usize(1..1 << 20)).homes(rng.usize(1..6));
            let layout = Layout::of(&options.stripe(rng.usize(1..1 << 16))).unwrap();
            let first = rng.usize(..layout.pages());
            let pages = first..rng.usize(first..=layout.pages());
            for page in pages.clone() {
                let (home, slot) = layout.locate(page);
                assert_eq!(home, page / layout.stripe % layout.homes);
                assert_eq!(layout.page_at(home, slot), page);
                assert!(slot < layout.slots());
            }
            let shares =
                (0..layout.homes).map(|home| Run { home, slots: layout.share(home, &pages) });
            for runs in [shares.collect(), layout.gather(pages.clone(), 7)] {
                let mut found: Vec<_> =
                    runs.iter().flat_map(|run| layout.spread(run)).flatten().collect();
                found.sort();
                assert_eq!(found, Vec::from_iter(pages.clone()));
            }
        }
    }
}
