//! A client's bounded memory of where keys' records are.
//!
//! Threads share it with no lock, so an entry can be torn, as it can be out of date or another key's.
//! Whoever uses one checks it against the record.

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

/// Each entry is a key's hash and a cursor.
#[derive(Default)]
#[repr(align(128))]
struct Set([[AtomicU64; 4]; WAYS]);

impl Cursors {
    pub fn new(count: usize) -> Self {
        Self((0..count.div_ceil(WAYS).max(1)).map(|_| Set::default()).collect())
    }

    #[inline]
    fn set_of(&self, hash: u64) -> &[[AtomicU64; 4]; WAYS] {
        &self.0[((u128::from(hash) * self.0.len() as u128) >> 64) as usize].0
    }

    #[inline]
    pub fn get(&self, hash: u64) -> Option<Cursor> {
        let [_, rest @ ..] = self.set_of(hash).iter().find(|it| it[0].load(Relaxed) == hash)?;
        let [place, id, number] = rest.each_ref().map(|word| word.load(Relaxed));
        Some(Cursor { place: Place(place), id, number })
    }

    /// In a full set, a newcomer replaces an entry at random.
    pub fn set(&self, hash: u64, Cursor { place, id, number }: Cursor) {
        let set = self.set_of(hash);
        let way = |wanted| set.iter().position(|entry| entry[0].load(Relaxed) == wanted);
        let way = way(hash).or_else(|| way(0)).unwrap_or(hash as usize % WAYS);
        set[way].iter().zip([hash, place.0, id, number]).for_each(|(to, it)| to.store(it, Relaxed));
    }
}
