//! A partition: the items of some keys, in one segment that can move to another server.
//!
//! The segment starts with a page for the [`State`], which is written there only to move. The
//! [index](index) has the rest of its first eighth, and the [log](log) all that follows. Servers of any
//! build read each other's segments, so a change of this layout needs a new [`LAYOUT`].

mod index;
mod item;
mod log;
mod memory;
mod sweep;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::index::{Entry, Index};
use self::item::{DEAD, HEADER_LEN};
pub use self::item::{ENCODED, FETCHED, Header, Item, STALE, WON};
use self::log::Log;
pub use self::memory::{Lost, Memory};
pub use self::sweep::Sweep;
use crate::clock::Now;
use crate::counters::Counters;

pub const LAYOUT: &str = "yonder-cache 1";
const STATE_LEN: usize = 4096;

pub struct Partition {
    pub memory: Memory,
    state: State,
    /// The bytes of values that have been stored here, which measures the work done.
    pub written: usize,
    /// Where the item that was added last is.
    newest: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct State {
    index: Index,
    log: Log,
    /// Random, so that clients cannot know which keys collide.
    seed: u64,
    /// The bytes of the items that the index has.
    live: usize,
    /// The bytes at the log's front that a flush has emptied.
    flushed: usize,
    /// When the item at the log's front was queued.
    oldest: u64,
    flush_at: u32,
    last_cas: u64,
    crawl: sweep::Crawl,
    /// Requests, each of which counts for less as it ages.
    load: u64,
}

impl Partition {
    pub fn new(mut memory: Memory) -> Result<Self, Lost> {
        let state = State {
            index: Index::new(&mut memory)?,
            log: Log::new(memory.size() / 8..memory.size()),
            seed: crate::random(),
            live: 0,
            flushed: 0,
            oldest: 0,
            flush_at: 0,
            last_cas: 0,
            crawl: sweep::Crawl::default(),
            load: 0,
        };
        Ok(Self { memory, state, written: 0, newest: 0 })
    }

    /// Makes the memory hold everything, for [`restore`](Self::restore).
    pub fn save(&mut self) -> Result<(), Lost> {
        let page = self.memory.bytes_mut(0, STATE_LEN)?;
        postcard::to_slice(&self.state, page).map(drop).map_err(|_| Lost::damaged())
    }

    pub fn restore(memory: Memory) -> Result<Self, Lost> {
        let (state, size) = (postcard::from_bytes(memory.bytes(0, STATE_LEN)?), memory.size());
        let state = state.ok().filter(|State { index, log, live, flushed, .. }| {
            let is_counted = live.checked_add(*flushed).is_some_and(|sum| sum <= log.len());
            index.is_sound(size / 8) && log.is_sound(&(size / 8..size)) && is_counted
        });
        Ok(Self { memory, state: state.ok_or_else(Lost::damaged)?, written: 0, newest: 0 })
    }

    pub fn items(&self) -> usize {
        self.state.index.count()
    }

    pub fn live_bytes(&self) -> usize {
        self.state.live
    }

    /// What counts against the server's memory limit.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.state.log.len() + self.state.index.footprint()
    }

    pub fn index_bytes(&self) -> usize {
        self.state.index.place().len()
    }

    /// When what a sweep would meet first was queued, in milliseconds.
    #[inline]
    pub fn oldest(&self) -> Option<u64> {
        (self.state.log.len() > 0).then_some(self.state.oldest)
    }

    pub fn load(&mut self) -> &mut u64 {
        &mut self.state.load
    }

    /// A CAS value that it has never given, and that is at least `floor`.
    pub fn next_cas(&mut self, floor: u64) -> u64 {
        self.state.last_cas = floor.max(self.state.last_cas.wrapping_add(1));
        self.state.last_cas
    }

    /// Empties it at a date, in place of any flush that is pending.
    pub fn flush_at(&mut self, date: u32, now: Now) -> Result<(), Lost> {
        self.catch_up(now)?;
        self.state.flush_at = date;
        self.catch_up(now)
    }

    /// Carries out a flush that is due. It must come before any look at the items.
    #[inline]
    pub fn catch_up(&mut self, now: Now) -> Result<(), Lost> {
        if now.has_reached(self.state.flush_at) { self.flush() } else { Ok(()) }
    }

    /// The log's pages are left to later sweeps, so that this takes little time.
    #[cold]
    fn flush(&mut self) -> Result<(), Lost> {
        let Self { memory, state, .. } = self;
        memory.discard(state.index.place());
        state.index = Index::new(memory)?;
        (state.live, state.flushed, state.oldest, state.flush_at) = (0, state.log.len(), 0, 0);
        Ok(())
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        xxh3_64_with_seed(key, self.state.seed) as u32
    }

    #[inline]
    fn look_up(&self, key: &[u8], hash: u32) -> Result<Option<Item>, Lost> {
        self.state.index.find(&self.memory, hash, |slot, at| {
            let header: Header = self.memory.read(at)?;
            let found = self.memory.bytes(at + HEADER_LEN, header.key_len.into())?;
            Ok((found == key).then_some(Item { header, at, slot }))
        })
    }

    /// The key's item, unless it has expired.
    #[inline]
    pub fn find(
        &mut self,
        key: &[u8],
        now: Now,
        seen: &mut Counters,
    ) -> Result<Option<Item>, Lost> {
        match self.look_up(key, self.hash(key))? {
            Some(item) if now.has_reached(item.header.expires) => {
                seen.get_expired += 1;
                self.remove(item).map(|()| None)
            }
            found => Ok(found),
        }
    }

    #[inline]
    pub fn value(&self, item: &Item) -> Result<&[u8], Lost> {
        let start = item.at + HEADER_LEN + usize::from(item.header.key_len);
        // An empty value can start at the very end of the memory.
        if item.header.value_len == 0 {
            return Ok(&[]);
        }
        self.memory.bytes(start, item.header.value_len())
    }

    /// Keeps the changes that were made to the item's header.
    #[inline]
    pub fn update(&mut self, item: &Item) -> Result<(), Lost> {
        // Most reads change nothing, and then leave the cache line clean.
        if self.memory.read::<Header>(item.at)? == item.header {
            return Ok(());
        }
        self.state.crawl.note(item.header.expires);
        self.memory.write(item.at, item.header)
    }

    pub fn remove(&mut self, mut item: Item) -> Result<(), Lost> {
        item.header.marks |= DEAD;
        self.state.live = self.state.live.saturating_sub(item.header.size());
        self.memory.write(item.at, item.header)?;
        self.state.index.remove(&mut self.memory, item.slot)
    }

    /// Stores an item in place of any that the key has. `None` if no partition could hold it.
    pub fn put(
        &mut self,
        (key, value): (&[u8], &[u8]),
        mut header: Header,
        now: Now,
        seen: &mut Counters,
    ) -> Result<Option<Item>, Lost> {
        let (Ok(key_len), Ok(value_len)) = (key.len().try_into(), value.len().try_into()) else {
            return Ok(None);
        };
        (header.key_len, header.value_len, header.accessed) = (key_len, value_len, now.seconds);
        header.queue(now);
        self.written = self.written.wrapping_add(value.len());
        let hash = self.hash(key);
        let old = self.look_up(key, hash)?;
        // Writing a key again is a use of it.
        header.set_uses(old.map_or(0, |old| old.header.uses().max(1)));
        let item = match old {
            Some(old) if old.header.size() == header.size() => {
                Some(Item { header: header.in_place_of(&old.header), ..old })
            }
            _ => {
                old.map_or(Ok(()), |old| self.remove(old))?;
                self.add(header, hash, now, seen)?
            }
        };
        let Some(item) = item else { return Ok(None) };
        self.state.crawl.note(header.expires);
        self.memory.write(item.at, item.header)?;
        let body = self.memory.bytes_mut(item.at + HEADER_LEN, key.len() + value.len())?;
        body[..key.len()].copy_from_slice(key);
        body[key.len()..].copy_from_slice(value);
        Ok(Some(item))
    }

    /// Finds a place in the log and the index, and evicts if this partition is at its own limits.
    fn add(
        &mut self,
        header: Header,
        hash: u32,
        now: Now,
        seen: &mut Counters,
    ) -> Result<Option<Item>, Lost> {
        if header.size() > self.state.log.capacity() {
            return Ok(None);
        }
        let at = loop {
            let State { index, log, .. } = &mut self.state;
            let has_slot = index.has_room(self.memory.size() / 8);
            match has_slot.then(|| log.push(header.size())).flatten() {
                Some(at) => break at,
                None if log.len() == 0 => return Err(Lost::damaged()),
                None => _ = self.sweep(Sweep::Evict, header.size(), now, seen)?,
            }
        };
        if self.state.log.len() == header.size() {
            self.state.oldest = now.millis();
        }
        (self.state.live, self.newest) = (self.state.live + header.size(), at);
        let slot = self.state.index.insert(&mut self.memory, Entry::new(hash, at))?;
        Ok(Some(Item { header, at, slot }))
    }
}
