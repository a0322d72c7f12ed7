//! A hash table with open addressing, after Abseil's.
//!
//! hashbrown would do but for three things: its layout may change with the compiler, an empty table
//! points into the program, and its group size depends on the CPU.

use std::alloc::Layout;
use std::ops::Index;
use std::ptr::NonNull;
use std::{fmt, mem};

use yonder::Result;

use super::{Description, Empty, Key, Mut, Portable, Source};
use crate::LoneHeap;

/// Each slot has a tag: one of these, or the top seven bits of its key's hash. Eight make a group.
const VACANT: u8 = 0xff;
const DELETED: u8 = 0x80;
const GROUP: usize = 8;
const LOW_BITS: u64 = u64::from_ne_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);

/// A hash map in a segment, with a random seed of its own. It changes through a [`Mut`].
#[repr(C)]
pub struct HashMap<K, V> {
    /// The slots, and then their tags.
    slots: Option<NonNull<Slot<K, V>>>,
    /// A power of two, or zero.
    capacity: usize,
    len: usize,
    /// How many more vacant slots may be filled.
    room: usize,
    seed: [u64; 2],
}

#[repr(C)]
struct Slot<K, V> {
    key: K,
    value: V,
}

// SAFETY: it owns its entries.
unsafe impl<K: Send, V: Send> Send for HashMap<K, V> {}
// SAFETY: as above.
unsafe impl<K: Sync, V: Sync> Sync for HashMap<K, V> {}

/// The tags of a group.
#[derive(Clone, Copy)]
struct Group(u64);

impl Group {
    /// It can also name a filled slot with another tag.
    #[inline]
    fn matching(self, tag: u8) -> impl Iterator<Item = usize> {
        let differences = self.0 ^ (LOW_BITS * u64::from(tag));
        lanes(differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS)
    }

    #[inline]
    fn has_vacancy(self) -> bool {
        self.0 & (self.0 << 1) & HIGH_BITS != 0
    }
}

/// The bytes of `mask` whose high bit is set.
#[inline]
fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize / 8);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline]
fn tag_of(hash: u64) -> u8 {
    (hash >> 57) as u8
}

fn most_entries(capacity: usize) -> usize {
    capacity / 8 * 7
}

impl<K: Key, V: Portable> HashMap<K, V> {
    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value of a key.
    #[inline]
    pub fn get(&self, key: &K::Borrowed) -> Option<&V> {
        let index = self.find(key, K::hash(key, self.seed))?;
        // SAFETY: the slot is filled.
        Some(unsafe { &(*self.slot(index)).value })
    }

    /// Whether it has the key.
    #[inline]
    pub fn contains_key(&self, key: &K::Borrowed) -> bool {
        self.get(key).is_some()
    }

    /// Its entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        // SAFETY: the slots are filled.
        self.filled()
            .map(|index| unsafe { &*self.slot(index) })
            .map(|slot| (&slot.key, &slot.value))
    }

    #[inline]
    fn slot(&self, index: usize) -> *mut Slot<K, V> {
        self.slots.map_or(std::ptr::null_mut(), NonNull::as_ptr).wrapping_add(index)
    }

    #[inline]
    fn tag(&self, index: usize) -> *mut u8 {
        self.slot(self.capacity).cast::<u8>().wrapping_add(index)
    }

    /// # Safety
    /// A group must start at `index`.
    #[inline]
    unsafe fn group(&self, index: usize) -> Group {
        // SAFETY: its tags are inside the table.
        Group(u64::from_le_bytes(unsafe { self.tag(index).cast::<[u8; GROUP]>().read() }))
    }

    fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.capacity).step_by(GROUP).flat_map(|start| {
            // SAFETY: a group starts there.
            lanes(!unsafe { self.group(start) }.0 & HIGH_BITS).map(move |lane| start + lane)
        })
    }

    /// Visits the groups of a table that has some, until `visit` says what it has found. Steps that
    /// grow by one reach every group, and some group always has a vacancy.
    #[inline]
    fn probe<T>(&self, hash: u64, mut visit: impl FnMut(usize, Group) -> Option<T>) -> T {
        let (mut start, mut step) = ((hash as usize).wrapping_mul(GROUP), 0);
        loop {
            start = start.wrapping_add(step) & (self.capacity - 1);
            // SAFETY: it is a multiple of the group's size, inside the table.
            match visit(start, unsafe { self.group(start) }) {
                Some(found) => return found,
                None => step += GROUP,
            }
        }
    }

    #[inline]
    fn find(&self, key: &K::Borrowed, hash: u64) -> Option<usize> {
        self.slots?;
        self.probe(hash, |start, group| {
            let mut candidates = group.matching(tag_of(hash)).map(|lane| start + lane);
            // SAFETY: only filled slots match.
            let found =
                candidates.find(|&index| unsafe { (*self.slot(index)).key.borrowed() == key });
            (found.is_some() || group.has_vacancy()).then_some(found)
        })
    }

    /// Adds an entry whose key is new, and returns its place.
    ///
    /// # Safety
    /// There must be room, and the entry must be of this segment.
    #[inline]
    unsafe fn place(&mut self, hash: u64, entry: Slot<K, V>) -> usize {
        let index =
            self.probe(hash, |start, group| Some(start + lanes(group.0 & HIGH_BITS).next()?));
        // SAFETY: the slot is inside the table, and not filled.
        unsafe {
            self.room -= usize::from(self.tag(index).replace(tag_of(hash)) == VACANT);
            self.slot(index).write(entry);
        }
        self.len += 1;
        index
    }
}

impl<K: Key, V: Portable> Mut<'_, HashMap<K, V>> {
    /// Sets the value of a key, and says whether the key is new. After an error the map is as it was.
    #[inline]
    pub fn insert(&mut self, key: &K::Borrowed, source: impl Source<V>) -> Result<bool> {
        let hash = self.hash_to_add(key);
        match self.find(key, hash) {
            Some(index) => self.value_at(index).set(source).map(|()| false),
            None => self.add(key, hash, source).map(|_| true),
        }
    }

    /// The value of a key, which is added with an [`Empty`] one if it is new.
    #[inline]
    pub fn entry(&mut self, key: &K::Borrowed) -> Result<Mut<'_, V>> {
        let hash = self.hash_to_add(key);
        let index = self.find(key, hash).map_or_else(|| self.add(key, hash, Empty), Ok)?;
        Ok(self.value_at(index))
    }

    /// The value of a key.
    #[inline]
    pub fn get_mut(&mut self, key: &K::Borrowed) -> Option<Mut<'_, V>> {
        self.find(key, K::hash(key, self.seed)).map(|index| self.value_at(index))
    }

    /// Removes a key, and says whether it was there.
    #[inline]
    pub fn remove(&mut self, key: &K::Borrowed) -> bool {
        self.find(key, K::hash(key, self.seed)).map(|index| self.remove_at(index)).is_some()
    }

    /// Visits every entry, and keeps those for which `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, Mut<'_, V>) -> bool) {
        for index in 0..self.capacity {
            // SAFETY: the tag is inside the table, and says whether the slot is filled.
            let filled = unsafe { (*self.tag(index) < DELETED).then(|| &mut *self.slot(index)) };
            if filled.is_some_and(|Slot { key, value }| !keep(key, Mut { value, heap: self.heap }))
            {
                self.remove_at(index);
            }
        }
    }

    /// Makes room for `more` entries. Growing needs the old table and the new one at once.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if more <= self.room { Ok(()) } else { self.rebuild(self.len.saturating_add(more)) }
    }

    #[inline]
    fn hash_to_add(&mut self, key: &K::Borrowed) -> u64 {
        self.sow();
        K::hash(key, self.seed)
    }

    #[inline]
    fn sow(&mut self) {
        if self.seed == [0; 2] {
            self.value.seed = super::key::new_seed();
        }
    }

    #[inline]
    fn add(&mut self, key: &K::Borrowed, hash: u64, source: impl Source<V>) -> Result<usize> {
        self.reserve(1)?;
        // SAFETY: there is room, and both parts are made in this segment or released.
        unsafe {
            let mut value = source.build(self.heap)?;
            let key = K::copy(key, self.heap).inspect_err(|_| value.release(self.heap))?;
            Ok(self.value.place(hash, Slot { key, value }))
        }
    }

    #[inline]
    fn value_at(&mut self, filled: usize) -> Mut<'_, V> {
        // SAFETY: the slot is filled.
        Mut { value: unsafe { &mut (*self.slot(filled)).value }, heap: self.heap }
    }

    fn remove_at(&mut self, filled: usize) {
        // SAFETY: the slot is filled, and is marked as not being so.
        unsafe {
            // No search has ever gone on past a group with a vacancy.
            let is_vacant = self.group(filled / GROUP * GROUP).has_vacancy();
            *self.tag(filled) = if is_vacant { VACANT } else { DELETED };
            (self.value.len, self.value.room) = (self.len - 1, self.room + usize::from(is_vacant));
            (*self.slot(filled)).key.release(self.heap);
            (*self.slot(filled)).value.release(self.heap);
        }
    }

    /// Moves the entries to a table for `needed`, which is of the same size if deletions took the room.
    #[cold]
    fn rebuild(&mut self, needed: usize) -> Result<()> {
        self.sow();
        let most = most_entries(self.capacity);
        let wanted = if needed <= most / 2 { most } else { needed.max(most + 1) };
        let capacity = (wanted.min(1 << 48) * 8).div_ceil(7).next_power_of_two().max(GROUP);
        let layout = Layout::array::<Slot<K, V>>(capacity)
            .and_then(|slots| slots.extend(Layout::array::<u8>(capacity)?));
        let slots = self.heap.allocate(layout.map_err(|_| self.heap.full(usize::MAX))?.0)?;
        let new = HashMap {
            slots: Some(slots.cast()),
            capacity,
            len: 0,
            room: most_entries(capacity),
            seed: self.seed,
        };
        let old = mem::replace(self.value, new);
        // SAFETY: the new table has room for all, each entry moves once, and the old table is this heap's.
        unsafe {
            self.tag(0).write_bytes(VACANT, capacity);
            for index in old.filled() {
                let hash = K::hash((*old.slot(index)).key.borrowed(), old.seed);
                self.value.place(hash, old.slot(index).read());
            }
            old.slots.map(|slots| self.heap.free(slots.cast()));
        }
        Ok(())
    }
}

// SAFETY: zeros are an empty map, its table comes from its segment's heap, and its seed is its own.
unsafe impl<K: Key, V: Portable> Portable for HashMap<K, V> {
    fn describe(into: &mut Description) {
        into.put("HashMap<").nest::<K>().put(", ").nest::<V>().put(">");
    }

    unsafe fn release(&mut self, heap: &LoneHeap) {
        Mut { value: self, heap }.retain(|_, _| false);
        // SAFETY: the table is this heap's.
        self.slots.map(|slots| unsafe { heap.free(slots.cast()) });
    }
}

impl<K: Key, V: Portable> Index<&K::Borrowed> for HashMap<K, V> {
    type Output = V;

    /// # Panics
    /// If it lacks the key.
    fn index(&self, key: &K::Borrowed) -> &V {
        self.get(key).expect("the map lacks the key")
    }
}

impl<K: Key + fmt::Debug, V: Portable + fmt::Debug> fmt::Debug for HashMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
