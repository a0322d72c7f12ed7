//! A client's bounded memory of where keys' records are.
//!
//! Threads share it with no lock. An entry's tag depends on all its words, so one that is torn is no key's:
//! a put numbers its record by a cursor before it has checked that.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::place::Place;

const WAYS: usize = 4;

/// One committed version of a key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub place: Place,
    pub id: u64,
    /// Its number in its key's sequence; or in a direct store, its key's entry in the index.
    pub number: u64,
}

pub struct Cursors(Box<[Set]>);

/// Each entry is a tag and a cursor.
#[derive(Default)]
#[repr(align(128))]
struct Set([[AtomicU64; 4]; WAYS]);

impl Cursors {
    pub fn new(count: usize) -> Self {
        Self((0..count.div_ceil(WAYS).max(1)).map(|_| Set::default()).collect())
    }

    /// A key is in the first of its two sets unless that was full. With one, some keys would evict each
    /// other for good even in a cache that is mostly empty.
    #[inline]
    fn entries(&self, hash: u64) -> impl Iterator<Item = &[AtomicU64; 4]> {
        [hash, hash.rotate_left(32)].into_iter().flat_map(|hash| &self.set_of(hash).0)
    }

    #[inline]
    fn set_of(&self, hash: u64) -> &Set {
        &self.0[((u128::from(hash) * self.0.len() as u128) >> 64) as usize]
    }

    /// Starts to fetch a key's entry, so that the cache misses of many lookups overlap.
    #[inline]
    pub fn touch(&self, hash: u64) {
        std::hint::black_box(self.set_of(hash).0[0][0].load(Relaxed));
    }

    #[inline]
    pub fn get(&self, hash: u64) -> Option<Cursor> {
        let find = |set: &Set| set.0.iter().map(read).find(|entry| entry.0 == hash);
        let entry = find(self.set_of(hash)).or_else(|| find(self.set_of(hash.rotate_left(32))));
        entry.map(|entry| entry.1)
    }

    /// If both sets are full, a newcomer replaces an entry at random.
    pub fn set(&self, hash: u64, cursor @ Cursor { place, id, number }: Cursor) {
        let find = |wanted| self.entries(hash).find(|entry| read(entry).0 == wanted);
        let any = &self.set_of(hash).0[(hash ^ id) as usize % WAYS];
        let (entry, words) = (
            find(hash).or_else(|| find(0)).unwrap_or(any),
            [hash ^ mix(cursor), place.0, id, number],
        );
        entry.iter().zip(words).for_each(|(to, word)| to.store(word, Relaxed));
    }
}

/// With its key's hash, which is 0 if it is empty.
#[inline]
fn read(entry: &[AtomicU64; 4]) -> (u64, Cursor) {
    let [tag, place, id, number] = entry.each_ref().map(|word| word.load(Relaxed));
    let cursor = Cursor { place: Place(place), id, number };
    (tag ^ mix(cursor), cursor)
}

#[inline]
fn mix(Cursor { place, id, number }: Cursor) -> u64 {
    let number = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    place.0.wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(32) ^ id ^ number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_is_half_full_keeps_nearly_all() {
        let (cursors, hash) =
            (Cursors::new(20_000), |key: u64| crate::record::Salt(1).hash(&key.to_le_bytes()));
        (0..10_000).for_each(|id| cursors.set(hash(id), Cursor { id, ..Cursor::default() }));
        let kept = (0..10_000).filter(|&id| cursors.get(hash(id)).is_some_and(|it| it.id == id));
        assert!(kept.count() > 9950);
    }

    #[test]
    fn an_entry_with_a_word_of_another_is_no_keys() {
        let (ours, cursors) = (Cursor { place: Place(1), id: 2, number: 3 }, Cursors::new(1));
        for word in 1..4 {
            cursors.set(7, ours);
            assert_eq!(cursors.get(7), Some(ours));
            cursors.0[0].0.iter().for_each(|entry| entry[word].store(1_000_000, Relaxed));
            assert_eq!(cursors.get(7), None);
        }
    }
}
