//! Getting memory back: evicting, closing the gaps that removed items leave, and finding expired ones.
//!
//! A sweep takes items off the log's front, and moves to its back those that are to stay. Evicting
//! spares an item once for each use, so it is CLOCK with a small counter.

use serde::{Deserialize, Serialize};

use super::index::Entry;
use super::item::{DEAD, HEADER_LEN};
use super::{FETCHED, Header, Item, Lost, Partition, STATE_LEN};
use crate::clock::Now;
use crate::counters::Counters;

/// Gaps are closed when they exceed this part of the items' bytes. Less would cost more copying.
const GAP_SHARE: usize = 8;
const FLUSHED_STEP: usize = 256 << 10;
const CRAWLED_SLOTS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    /// Keeps every item.
    Compact,
    /// Drops the items that have not been used.
    Evict,
    /// The same but for the newest, for which the room is being made.
    EvictOthers,
}

/// The search for expired items, which goes through the index.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Crawl {
    /// The next slot, during a pass.
    slot: Option<usize>,
    /// When the next pass will find something.
    due: Option<u32>,
}

impl Crawl {
    #[inline]
    pub fn note(&mut self, expires: u32) {
        if expires != 0 && self.due.is_none_or(|due| expires < due) {
            self.due = Some(expires);
        }
    }
}

impl Partition {
    /// Sweeps if there are too many gaps.
    pub fn compact(&mut self, step: usize, now: Now, seen: &mut Counters) -> Result<usize, Lost> {
        let gaps = self.state.log.len().saturating_sub(self.state.live);
        let is_due = self.state.flushed > 0 || gaps > self.state.live / GAP_SHARE + step;
        if is_due { self.sweep(Sweep::Compact, step, now, seen) } else { Ok(0) }
    }

    /// Sweeps about `step` bytes, and says how many.
    pub fn sweep(
        &mut self,
        kind: Sweep,
        step: usize,
        now: Now,
        seen: &mut Counters,
    ) -> Result<usize, Lost> {
        let front = self.state.log.front();
        let mut swept = self.state.flushed.min(front.len()).min(FLUSHED_STEP);
        self.state.flushed -= swept;
        let end = if swept > 0 { 0 } else { front.len().min(step.max(1)) };
        let age = |queued: u64| now.millis().saturating_sub(queued);
        while swept < end {
            let header: Header = self.memory.read(front.start + swept)?;
            // By now another partition probably has older items.
            if kind != Sweep::Compact
                && swept > 0
                && age(header.queued()) < age(self.state.oldest) / 2
            {
                break;
            }
            if !header.has(DEAD) {
                let item = self.item_at(front.start + swept, header)?;
                self.judge(item, kind, now, seen)?;
            }
            swept += header.size();
        }
        let freed = self.state.log.pop(swept);
        self.memory.discard(freed);
        if self.state.log.len() > 0 && self.state.flushed == 0 {
            self.state.oldest = self.memory.read::<Header>(self.state.log.front().start)?.queued();
        }
        self.state.index.shrink(&mut self.memory).map(|()| swept)
    }

    fn item_at(&self, at: usize, header: Header) -> Result<(Item, u32), Lost> {
        let hash = self.hash(self.memory.bytes(at + HEADER_LEN, header.key_len.into())?);
        let is_it = |slot, found| Ok((found == at).then_some((Item { header, at, slot }, hash)));
        self.state.index.find(&self.memory, hash, is_it)?.ok_or_else(Lost::damaged)
    }

    fn judge(
        &mut self,
        (item, hash): (Item, u32),
        kind: Sweep,
        now: Now,
        seen: &mut Counters,
    ) -> Result<(), Lost> {
        let mut header = item.header;
        if now.has_reached(header.expires) {
            seen.reclaimed += 1;
            seen.expired_unfetched += u64::from(!header.has(FETCHED));
            return self.remove(item);
        }
        let is_newest = item.at == self.newest;
        let stays =
            header.uses() > 0 || kind == Sweep::Compact || kind == Sweep::EvictOthers && is_newest;
        let Some(at) = stays.then(|| self.state.log.push(header.size())).flatten() else {
            seen.evictions += 1;
            seen.evicted_unfetched += u64::from(!header.has(FETCHED));
            seen.evicted_nonzero += u64::from(header.expires != 0);
            return self.remove(item);
        };
        if is_newest {
            self.newest = at;
        }
        if kind != Sweep::Compact {
            header.set_uses(header.uses().saturating_sub(1));
            header.queue(now);
        }
        self.memory.copy(item.at, at, header.size())?;
        self.memory.write(at, header)?;
        self.state.index.set(&mut self.memory, item.slot, Entry::new(hash, at))
    }

    /// Looks for expired items in some slots. False if there was no need.
    pub fn crawl(&mut self, now: Now, seen: &mut Counters) -> Result<bool, Lost> {
        let Crawl { slot, due } = &mut self.state.crawl;
        let start = || due.take_if(|due| now.has_reached(*due)).map(|_| 0);
        let Some(mut slot) = slot.take().or_else(start) else { return Ok(false) };
        for _ in 0..CRAWLED_SLOTS {
            if slot >= self.state.index.slots() {
                return Ok(true);
            }
            if let Some(entry) = self.state.index.get(&self.memory, slot)? {
                let header: Header = self.memory.read(entry.at())?;
                if now.has_reached(header.expires) {
                    seen.crawler_reclaimed += 1;
                    seen.expired_unfetched += u64::from(!header.has(FETCHED));
                    // Another entry may take its slot.
                    self.remove(Item { header, at: entry.at(), slot })?;
                    continue;
                }
                self.state.crawl.note(header.expires);
            }
            slot += 1;
        }
        self.state.crawl.slot = Some(slot);
        Ok(true)
    }

    /// Gives back the pages that had to stay while the segment was on the move.
    pub fn tidy(&mut self) {
        if std::mem::take(&mut self.memory.is_littered) {
            let mut used: Vec<_> = self.state.log.pages().collect();
            used.extend([self.state.index.place(), self.memory.size()..self.memory.size()]);
            used.sort_by_key(|range| range.start);
            let mut free = STATE_LEN;
            for range in used {
                self.memory.discard(free..range.start);
                free = range.end;
            }
        }
    }
}
