//! A partition's hash table, with linear probing. An entry is 32 bits of a key's hash and its item's
//! offset, so a probe seldom reads the wrong item and resizing reads none.
//!
//! A table of n bytes lies at offset n, so each size has a place of its own.

use serde::{Deserialize, Serialize};

use super::memory::{Lost, Memory};

const ENTRY_LEN: usize = 8;
const FEWEST_SLOTS: usize = 512;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Index {
    slots: usize,
    count: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Entry(u64);

impl Entry {
    pub fn new(hash: u32, at: usize) -> Self {
        Self(u64::from(hash) << 32 | (at / 8) as u64)
    }

    pub fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn at(self) -> usize {
        self.0 as u32 as usize * 8
    }
}

impl Index {
    pub fn new(memory: &mut Memory) -> Result<Self, Lost> {
        Self::with_slots(memory, FEWEST_SLOTS)
    }

    fn with_slots(memory: &mut Memory, slots: usize) -> Result<Self, Lost> {
        memory.bytes_mut(slots * ENTRY_LEN, slots * ENTRY_LEN)?.fill(0);
        Ok(Self { slots, count: 0 })
    }

    /// Whether it can be that of memory in which tables have `room` bytes.
    pub fn is_sound(&self, room: usize) -> bool {
        let fits = (FEWEST_SLOTS..=room / ENTRY_LEN / 2).contains(&self.slots);
        fits && self.slots.is_power_of_two() && self.count < self.slots
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn place(&self) -> std::ops::Range<usize> {
        self.slots * ENTRY_LEN..2 * self.slots * ENTRY_LEN
    }

    /// The bytes that evicting could free.
    pub fn footprint(&self) -> usize {
        (self.slots - FEWEST_SLOTS) * ENTRY_LEN
    }

    #[inline]
    pub fn home(&self, hash: u32) -> usize {
        hash as usize & (self.slots - 1)
    }

    #[inline]
    pub fn offset(&self, slot: usize) -> usize {
        (self.slots + slot) * ENTRY_LEN
    }

    #[inline]
    pub fn get(&self, memory: &Memory, slot: usize) -> Result<Option<Entry>, Lost> {
        memory.read(self.offset(slot)).map(|word: u64| (word != 0).then_some(Entry(word)))
    }

    pub fn set(&self, memory: &mut Memory, slot: usize, entry: Entry) -> Result<(), Lost> {
        memory.write(self.offset(slot), entry.0)
    }

    /// The slots from `first` on, once round.
    #[inline]
    fn from(&self, first: usize) -> impl Iterator<Item = usize> + use<> {
        let mask = self.slots - 1;
        (first..first + self.slots).map(move |slot| slot & mask)
    }

    /// What `accept` makes of the first slot and offset with this hash that it takes.
    #[inline]
    pub fn find<T>(
        &self,
        memory: &Memory,
        hash: u32,
        mut accept: impl FnMut(usize, usize) -> Result<Option<T>, Lost>,
    ) -> Result<Option<T>, Lost> {
        for slot in self.from(self.home(hash)) {
            let Some(entry) = self.get(memory, slot)? else { return Ok(None) };
            if entry.hash() == hash
                && let Some(found) = accept(slot, entry.at())?
            {
                return Ok(Some(found));
            }
        }
        Err(Lost::damaged())
    }

    /// Whether another entry fits, with tables that have `room` bytes.
    pub fn has_room(&self, room: usize) -> bool {
        !self.is_crowded() || 2 * self.place().end <= room
    }

    fn is_crowded(&self) -> bool {
        self.count >= self.slots / 4 * 3
    }

    /// Adds an entry for a key that has none, and gives its slot.
    pub fn insert(&mut self, memory: &mut Memory, entry: Entry) -> Result<usize, Lost> {
        if self.is_crowded() {
            self.resize(memory, self.slots * 2)?;
        }
        for slot in self.from(self.home(entry.hash())) {
            if self.get(memory, slot)?.is_none() {
                self.count += 1;
                return self.set(memory, slot, entry).map(|()| slot);
            }
        }
        Err(Lost::damaged())
    }

    /// Empties a slot, and closes the gap with later entries whose probes would end there.
    pub fn remove(&mut self, memory: &mut Memory, mut gap: usize) -> Result<(), Lost> {
        let mask = self.slots - 1;
        for slot in self.from(gap + 1) {
            let Some(entry) = self.get(memory, slot)? else { break };
            if slot.wrapping_sub(self.home(entry.hash())) & mask >= slot.wrapping_sub(gap) & mask {
                self.set(memory, gap, entry)?;
                gap = slot;
            }
        }
        self.count = self.count.saturating_sub(1);
        self.set(memory, gap, Entry(0))
    }

    pub fn shrink(&mut self, memory: &mut Memory) -> Result<(), Lost> {
        let slots = (self.count * 3).next_power_of_two().max(FEWEST_SLOTS);
        if slots < self.slots { self.resize(memory, slots) } else { Ok(()) }
    }

    fn resize(&mut self, memory: &mut Memory, slots: usize) -> Result<(), Lost> {
        let mut new = Self::with_slots(memory, slots)?;
        for slot in 0..self.slots {
            if let Some(entry) = self.get(memory, slot)? {
                // Only a wrong count crowds it, and growing again would overwrite this table.
                (!new.is_crowded()).then_some(()).ok_or_else(Lost::damaged)?;
                new.insert(memory, entry)?;
            }
        }
        memory.discard(std::mem::replace(self, new).place());
        Ok(())
    }
}
