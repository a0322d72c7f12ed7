//! The hash table in which values are combined.
//!
//! A large table waits mostly for memory. This one probes linearly, so a key's place follows from
//! its hash alone and can be fetched well ahead, which the usual libraries don't allow.

mod hints;
mod key;

use std::hash::{BuildHasher, Hasher};
use std::{iter, mem};

use foldhash::fast::RandomState;
use yonder::Result;

use self::hints::{large_vec, prefetch};
pub use self::key::Key;
use self::key::Packed;
use crate::MapReduce;

type Slot<V> = Option<(Packed, V)>;

pub struct Table<V> {
    /// A power of two of them, of which at least a quarter are empty.
    slots: Vec<Slot<V>>,
    len: usize,
    arena: Vec<u8>,
    /// Seeded anew for each table, so that one's order makes no clusters in another.
    hasher: RandomState,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { slots: empty_slots(16), len: 0, arena: Vec::new(), hasher: RandomState::default() }
    }
}

fn empty_slots<V>(count: usize) -> Vec<Slot<V>> {
    let mut slots = large_vec(count);
    slots.extend(iter::repeat_with(|| None).take(count));
    slots
}

impl<V> Table<V> {
    /// Gives a short key's hash, and starts to fetch its slot.
    #[inline(always)]
    pub fn prepare(&self, key: Key) -> u64 {
        let hash = self.hash_short(key);
        prefetch(&self.slots[hash as usize & (self.slots.len() - 1)]);
        hash
    }

    #[inline(always)]
    pub fn add_short(&mut self, hash: u64, key: Key, value: V, combine: impl FnOnce(&mut V, V)) {
        let key = key.pack();
        match probe(&mut self.slots, hash, |other| other == key) {
            Some((_, old)) => combine(old, value),
            empty => {
                *empty = Some((key, value));
                self.count_one_more();
            }
        }
    }

    /// `bytes` must be too many for a short key, and at most [`MAX_RECORD_LEN`](crate::MAX_RECORD_LEN).
    pub fn add_long(&mut self, bytes: &[u8], value: V, combine: impl FnOnce(&mut V, V)) {
        let hash = self.hasher.hash_one(bytes);
        let key = Key::long(self.arena.len(), bytes.len(), hash).pack();
        let is_it = |it: Packed| it.resembles(key) && it.unpack().bytes(&self.arena) == bytes;
        match probe(&mut self.slots, hash, is_it) {
            Some((_, old)) => combine(old, value),
            empty => {
                *empty = Some((key, value));
                self.arena.extend_from_slice(bytes);
                self.count_one_more();
            }
        }
    }

    #[inline(always)]
    fn hash_short(&self, key: Key) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u128(key.number());
        hasher.finish()
    }

    #[inline(always)]
    fn count_one_more(&mut self) {
        self.len += 1;
        if self.len > self.slots.len() / 4 * 3 {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let larger = empty_slots(2 * self.slots.len());
        for (key, value) in entries(mem::replace(&mut self.slots, larger)) {
            let hash = match key.is_long() {
                true => self.hasher.hash_one(key.bytes(&self.arena)),
                false => self.hash_short(key),
            };
            *probe(&mut self.slots, hash, |_| false) = Some((key.pack(), value));
        }
    }

    /// The bytes that it takes, apart from any that its values own.
    pub fn footprint(&self) -> usize {
        size_of_val(&self.slots[..]) + self.arena.len()
    }

    pub fn try_for_each(self, mut each: impl FnMut(&[u8], V) -> Result<()>) -> Result<()> {
        entries(self.slots).try_for_each(|(key, value)| each(key.bytes(&self.arena), value))
    }

    /// Reduces every key, and keeps the first `limit` results.
    pub fn reduce<M>(self, job: &M, limit: Option<u64>) -> Result<Sorted<M::Output>>
    where
        M: MapReduce<Value = V>,
    {
        let (arena, mut rows) = (self.arena, large_vec(self.len));
        for (key, value) in entries(self.slots) {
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

/// The slot that has the key, or else the empty one where it belongs.
#[inline(always)]
fn probe<V>(slots: &mut [Slot<V>], hash: u64, is_it: impl Fn(Packed) -> bool) -> &mut Slot<V> {
    let mask = slots.len() - 1;
    let mut at = hash as usize & mask;
    while matches!(&slots[at], Some((key, _)) if !is_it(*key)) {
        at = (at + 1) & mask;
    }
    &mut slots[at]
}

fn entries<V>(slots: Vec<Slot<V>>) -> impl Iterator<Item = (Key, V)> {
    slots.into_iter().flatten().map(|(key, value)| (key.unpack(), value))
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
    use crate::job::fill;
    use crate::{Emitter, WordCount};

    #[test]
    fn keys_of_every_length_and_origin_combine_and_sort_as_their_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let text: Vec<u8> = (0..300).map(|_| [0, 0, 0, 1, 15, 0xff][rng.usize(..6)]).collect();
        let (mut table, mut model) = (Table::default(), BTreeMap::<&[u8], u64>::new());
        let emit = |out: &mut Emitter<WordCount>| {
            for _ in 0..20_000 {
                let rest = &text[rng.usize(..text.len())..];
                let key = &rest[..rng.usize(..=rest.len().min(20))];
                *model.entry(key).or_default() += 1;
                let copy = key.to_vec();
                out.emit(if rng.bool() { key } else { &copy }, 1);
            }
            Ok(())
        };
        fill(&WordCount, &mut table, &text, emit).unwrap();
        let mut expected: Vec<_> = model.iter().map(|(key, count)| (*key, count)).collect();
        expected.sort_by_key(|row| std::cmp::Reverse(row.1));
        assert_eq!(table.reduce(&WordCount, None).unwrap().iter().collect::<Vec<_>>(), expected);
    }
}
