//! A home's side of its region: announcing a release, applying it, and settling its pages.

use std::collections::HashMap;
use std::ops::Range;

use yonder::{Batch, Region, Result};

use crate::layout::{self, HEAD, Layout, MOST_NOTICES_AT_ONCE, UNSETTLED};

/// Where a [ledger](super::ledger) keeps pages. Its errors end the home.
pub trait Pages {
    /// Has readers wait for these slots, then has them drop their copies. Returns the notices' numbers.
    fn announce(&mut self, slots: &[Range<usize>]) -> Result<Range<u64>>;
    /// `offset` counts from the first slot.
    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()>;
    /// Lets readers have the slots that were announced, unless another release has too.
    fn settle(&mut self, slots: &[Range<usize>]) -> Result<()>;
}

pub struct RegionPages {
    region: Region,
    layout: Layout,
    head: u64,
    /// How many releases are under way on each slot that has any.
    unsettled: HashMap<usize, u32>,
}

impl RegionPages {
    pub fn new(region: Region, layout: Layout) -> Self {
        Self { region, layout, head: 0, unsettled: HashMap::new() }
    }

    /// One word at a time, so that no reader sees half of one. A batch ends with a fence's effect.
    fn set_words(&self, words: impl Iterator<Item = (u64, u64)>) -> Result<()> {
        let words: Vec<_> = words.map(|(at, word)| (at, word.to_le_bytes())).collect();
        let mut batch = Batch::new();
        words.iter().for_each(|(at, word)| _ = batch.write(&self.region, *at, word));
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        batch.run()?;
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Ok(())
    }
}

impl Pages for RegionPages {
    fn announce(&mut self, slots: &[Range<usize>]) -> Result<Range<u64>> {
        let each = || slots.iter().flat_map(Range::clone);
        each().for_each(|slot| *self.unsettled.entry(slot).or_default() += 1);
        self.set_words(each().map(|slot| (self.layout.version_at(slot), UNSETTLED)))?;
        step!("home: marked");
        // Too many runs are announced together with the gaps between them.
        let groups = slots.chunks(slots.len().div_ceil(MOST_NOTICES_AT_ONCE as usize).max(1));
        let numbers = self.head..self.head + groups.len() as u64;
        let notices =
            groups.map(|group| layout::notice(&(group[0].start..group[group.len() - 1].end)));
        self.set_words(numbers.clone().map(layout::notice_at).zip(notices))?;
        self.head = numbers.end;
        self.region.write(HEAD, &self.head.to_le_bytes())?;
        Ok(numbers)
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.region.write(self.layout.data_at(0) + offset as u64, bytes)?;
        step!("home: wrote");
        Ok(())
    }

    fn settle(&mut self, slots: &[Range<usize>]) -> Result<()> {
        let mut settled = vec![];
        for slot in slots.iter().flat_map(Range::clone) {
            match self.unsettled.remove(&slot) {
                Some(count @ 2..) => _ = self.unsettled.insert(slot, count - 1),
                _ => settled.push((self.layout.version_at(slot), 2 * self.head)),
            }
        }
        self.set_words(settled.into_iter())
    }
}
