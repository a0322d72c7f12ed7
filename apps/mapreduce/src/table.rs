//! The hash table in which values are combined.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use yonder::Result;

use crate::MapReduce;

const MAX_SHORT: usize = 15;
const LONG: u8 = 0xff;

/// Up to 15 bytes, zeros, and their count. So most keys take one comparison and no second cache miss.
/// A longer key is its offset (8 bytes) and length (4) in the table's arena, zeros, and [`LONG`].
#[derive(Clone, Copy, PartialEq)]
pub struct Key([u8; 16]);

impl Key {
    /// A short `key` that lies well inside `text`, read with one load and no branch on its length.
    #[inline(always)]
    pub fn within(text: &[u8], key: &[u8]) -> Option<Self> {
        const MASKS: [u128; MAX_SHORT + 1] = {
            let (mut masks, mut len) = ([0; MAX_SHORT + 1], 0);
            while len <= MAX_SHORT {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        let offset = key.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let window = u128::from_le_bytes(*text.get(offset..)?.first_chunk()?);
        Some(Self((window & MASKS.get(key.len())? | (key.len() as u128) << 120).to_le_bytes()))
    }

    fn short(key: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes[..key.len()].copy_from_slice(key);
        bytes[15] = key.len() as u8;
        Self(bytes)
    }

    fn long(offset: usize, len: usize) -> Self {
        Self((offset as u128 | (len as u128) << 64 | u128::from(LONG) << 120).to_le_bytes())
    }

    #[inline(always)]
    fn number(self) -> u128 {
        u128::from_le_bytes(self.0)
    }

    #[inline]
    fn bytes<'a>(&'a self, arena: &'a [u8]) -> &'a [u8] {
        match self.0[15] {
            LONG => {
                &arena[self.number() as u64 as usize..][..(self.number() >> 64) as u32 as usize]
            }
            len => &self.0[..len.into()],
        }
    }

    #[inline]
    fn hash(self, hasher: &RandomState, arena: &[u8]) -> u64 {
        match self.0[15] {
            LONG => hasher.hash_one(self.bytes(arena)),
            _ => hasher.hash_one(self.number()),
        }
    }

    /// The order of the keys' bytes.
    #[inline]
    fn compare(&self, other: &Self, arena: &[u8]) -> Ordering {
        match self.0[15] == LONG || other.0[15] == LONG {
            true => self.bytes(arena).cmp(other.bytes(arena)),
            // Where padding ties with zeros, the length decides.
            false => u128::from_be_bytes(self.0).cmp(&u128::from_be_bytes(other.0)),
        }
    }
}

pub struct Table<V> {
    slots: HashTable<(Key, V)>,
    arena: Vec<u8>,
    hasher: RandomState,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { slots: HashTable::new(), arena: Vec::new(), hasher: RandomState::default() }
    }
}

impl<V> Table<V> {
    #[inline(always)]
    pub fn add_short(&mut self, key: Key, value: V, combine: impl FnOnce(&mut V, V)) {
        let hash = self.hasher.hash_one(key.number());
        match self.slots.find_mut(hash, |slot| slot.0 == key) {
            Some(slot) => combine(&mut slot.1, value),
            None => self.insert(hash, key, value),
        }
    }

    /// `key` must be at most [`MAX_RECORD_LEN`](crate::MAX_RECORD_LEN) bytes.
    #[inline(never)]
    pub fn add(&mut self, key: &[u8], value: V, combine: impl FnOnce(&mut V, V)) {
        if key.len() <= MAX_SHORT {
            return self.add_short(Key::short(key), value, combine);
        }
        let hash = self.hasher.hash_one(key);
        match self.slots.find_mut(hash, |slot| slot.0.bytes(&self.arena) == key) {
            Some(slot) => combine(&mut slot.1, value),
            None => {
                let long = Key::long(self.arena.len(), key.len());
                self.arena.extend_from_slice(key);
                self.insert(hash, long, value);
            }
        }
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, key: Key, value: V) {
        self.slots.insert_unique(hash, (key, value), |slot| slot.0.hash(&self.hasher, &self.arena));
    }

    /// The bytes that it takes, apart from any that its values own.
    pub fn footprint(&self) -> usize {
        self.slots.allocation_size() + self.arena.len()
    }

    pub fn try_for_each(self, mut each: impl FnMut(&[u8], V) -> Result<()>) -> Result<()> {
        self.slots.into_iter().try_for_each(|(key, value)| each(key.bytes(&self.arena), value))
    }

    /// Reduces every key, and keeps the first `limit` results.
    pub fn reduce<M>(self, job: &M, limit: Option<u64>) -> Result<Sorted<M::Output>>
    where
        M: MapReduce<Value = V>,
    {
        let (arena, mut rows) = (self.arena, Vec::with_capacity(self.slots.len()));
        for (key, value) in self.slots {
            rows.extend(job.reduce(key.bytes(&arena), value)?.map(|output| (key, output)));
        }
        let order = |a: &(Key, M::Output), b: &(Key, M::Output)| {
            job.order(&a.1, &b.1).then_with(|| a.0.compare(&b.0, &arena))
        };
        if let Some(limit) = limit.filter(|limit| *limit < rows.len() as u64) {
            rows.select_nth_unstable_by(limit as usize, order);
            rows.truncate(limit as usize);
        }
        rows.sort_unstable_by(order);
        Ok(Sorted { rows, arena })
    }
}

/// Results in their order.
pub struct Sorted<O> {
    rows: Vec<(Key, O)>,
    arena: Vec<u8>,
}

impl<O> Sorted<O> {
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &O)> {
        self.rows.iter().map(|(key, output)| (key.bytes(&self.arena), output))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::WordCount;

    #[test]
    fn keys_of_every_length_and_origin_combine_and_sort_as_their_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let text: Vec<u8> = (0..300).map(|_| [0, 0, 0, 1, 15, 0xff][rng.usize(..6)]).collect();
        let (mut table, mut model) = (Table::default(), BTreeMap::<&[u8], u64>::new());
        for _ in 0..20_000 {
            let rest = &text[rng.usize(..text.len())..];
            let key = &rest[..rng.usize(..=rest.len().min(20))];
            *model.entry(key).or_default() += 1;
            match Key::within(&text, key).filter(|_| rng.bool()) {
                Some(short) => table.add_short(short, 1, |sum, one| *sum += one),
                None => table.add(key, 1, |sum, one| *sum += one),
            }
        }
        let mut expected: Vec<_> = model.iter().map(|(key, count)| (*key, count)).collect();
        expected.sort_by_key(|row| std::cmp::Reverse(row.1));
        assert_eq!(table.reduce(&WordCount, None).unwrap().iter().collect::<Vec<_>>(), expected);
    }
}
