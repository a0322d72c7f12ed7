//! The coordinator. It writes out of place, so only the changes of one key wait for each other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use yonder::{Batch, Result, error};

use super::cache::Cache;
use crate::board::Board;
use crate::change::{Attempt, Change, Newest, Outcome};
use crate::chunks::{carve, run, with_buffer};
use crate::cursors::Cursor;
use crate::place::{Place, room_for};
use crate::record::Kind;
use crate::recovery::Contents;
use crate::server::Heap;
use crate::wire::{Size, encode};

/// A reply stops after this many bytes of values.
const REPLY_BYTES: u64 = 4 << 20;

pub struct Coordinator {
    heap: Arc<Heap>,
    cache: Cache,
    state: Mutex<State>,
    unlocked: Condvar,
}

#[derive(Default)]
struct State {
    index: HashMap<Box<[u8]>, (Place, Newest)>,
    deleted: HashSet<Box<[u8]>>,
    /// The hashes of the keys that are being changed.
    locked: HashSet<u64>,
    last_number: u64,
}

impl Coordinator {
    pub fn new(heap: Arc<Heap>, contents: Contents, cache: u64) -> Self {
        let mut state = State::default();
        for (key, kept) in contents {
            state.deleted.extend((kept.header.kind == Kind::Delete).then(|| key.clone()));
            state.index.insert(key, (kept.place, kept.header.into()));
        }
        Self { heap, cache: Cache::new(cache), state: Mutex::new(state), unlocked: Condvar::new() }
    }

    pub fn count(&self) -> usize {
        let state = self.state.lock();
        state.index.len() - state.deleted.len()
    }

    /// The whole reply to a get.
    pub fn get(&self, keys: &[&[u8]]) -> Result<Vec<u8>> {
        let mut earlier = vec![];
        loop {
            let records = self.locate(keys);
            if let Some(reply) = with_buffer(|buffer| self.read(keys, &records, buffer))? {
                return Ok(reply);
            }
            // Otherwise a record was retired while it was read.
            if std::mem::replace(&mut earlier, records) == earlier {
                return Err(error!(Io, "a record has been damaged in memory"));
            }
        }
    }

    /// The records of as many of the first keys as one reply takes.
    fn locate(&self, keys: &[&[u8]]) -> Vec<Option<(Place, u64)>> {
        let (state, mut bytes) = (self.state.lock(), 0);
        let records = keys.iter().map(|&key| state.index.get(key).filter(|it| !it.1.is_deleted()));
        let records = records.map(|it| it.map(|(place, newest)| (*place, newest.id)));
        let has_room = |record: &Option<(Place, u64)>| {
            let before = bytes;
            bytes += record.map_or(0, |it| it.0.len());
            before < REPLY_BYTES
        };
        records.take_while(has_room).collect()
    }

    fn read(
        &self,
        keys: &[&[u8]],
        records: &[Option<(Place, u64)>],
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let chunks = &self.heap.chunks;
        let cached: Vec<_> = records.iter().map(|it| self.cache.get((*it)?.1)).collect();
        let missing =
            records.iter().zip(&cached).map(|(it, cached)| it.filter(|_| cached.is_none()));
        let mut parts =
            carve(buffer, missing.clone().map(|it| it.map_or(0, |it| it.0.len() as usize)));
        let mut batch = Batch::new();
        for ((place, _), part) in
            missing.clone().zip(&mut parts).filter_map(|it| Some((it.0?, it.1)))
        {
            let replicas = chunks.of(place)?.replicas.iter();
            if let Some((node, region)) = replicas.min_by_key(|it| chunks.loads.of(it.0)) {
                chunks.loads.count(*node);
                batch.read(region, place.offset(), part);
            }
        }
        if missing.clone().any(|it| it.is_some()) {
            run(&mut batch, "read")?;
        }
        let value = |(index, missing): (usize, Option<(Place, u64)>)| {
            let Some((place, id)) = missing else {
                return Some(cached[index].as_deref().unwrap_or_default());
            };
            let record = chunks.salt.whole(place, parts[index], keys[index]);
            record.filter(|it| it.0.id == id).map(|it| it.1).inspect(|it| self.cache.add(id, it))
        };
        let values: Option<Vec<_>> = missing.enumerate().map(value).collect();
        let exist: Result<Vec<_>> = Ok(records.iter().map(Option::is_some).collect());
        Ok(values.map(|values| encode(&exist, &values)))
    }

    /// No two of the changes have the same key.
    pub fn change(&self, changes: &mut [Change], board: &Board) -> Result<()> {
        let hashes: Vec<_> = changes.iter().map(|it| self.heap.chunks.salt.hash(it.key)).collect();
        let mut state = self.state.lock();
        self.unlocked
            .wait_while(&mut state, |state| hashes.iter().any(|it| state.locked.contains(it)));
        state.locked.extend(&hashes);
        state.last_number += 1;
        let number = state.last_number;
        let newest: Vec<_> = changes.iter().map(|it| Some(state.index.get(it.key)?.1)).collect();
        drop(state);
        // After a failure, what the index says of a key may not be what a recovery will find.
        let outcome = self.heap.check().and_then(|()| board.check()).and_then(|()| {
            changes
                .iter_mut()
                .zip(&newest)
                .for_each(|(change, newest)| change.consider(*newest, self.heap.chunks.epoch));
            self.write(changes, (number, &newest), board)
        });
        let mut state = self.state.lock();
        hashes.iter().for_each(|hash| _ = state.locked.remove(hash));
        self.unlocked.notify_all();
        outcome
    }

    fn write(
        &self,
        changes: &mut [Change],
        (number, newest): (u64, &[Option<Newest>]),
        board: &Board,
    ) -> Result<()> {
        let (chunks, mut records) = (&self.heap.chunks, vec![]);
        let stamp = (chunks.epoch, number);
        let mut open: Vec<_> = changes.iter_mut().zip(newest).filter(|it| it.0.is_open()).collect();
        for (change, _) in &open {
            let is_for_deletion = change.progress.kind == Kind::Delete;
            let taken = self.heap.take(Size { len: room_for(change.len()), is_for_deletion }, 1);
            let give_back = |_: &_| self.heap.give_back(records.iter().map(|it: &(Place, _)| it.0));
            let (place, mut record) = (taken.inspect_err(give_back)?[0].0, vec![]);
            chunks.salt.encode(&mut record, (place, 0), change.draft(stamp));
            records.push((place, record));
        }
        for (change, newest) in &mut open {
            let replaces = newest.is_some_and(|newest| !newest.is_deleted());
            change.progress.attempt =
                Some(Attempt { stamp, was_newest: true, replaces, has_lost: false });
        }
        let writes: Vec<_> =
            records.iter().map(|(place, record)| (*place, 0, &record[..])).collect();
        let written = chunks.store(&writes, "write").and_then(|()| board.check());
        written.inspect_err(|cause| self.heap.fail(cause))?;
        let mut state = self.state.lock();
        for ((change, _), (place, _)) in open.iter_mut().zip(records) {
            let (id, kind) = (change.progress.id, change.progress.kind);
            let earlier =
                state.index.insert(change.key.into(), (place, Newest { id, stamp, kind }));
            match kind == Kind::Delete {
                true => state.deleted.insert(change.key.into()),
                false => state.deleted.remove(change.key),
            };
            self.heap.seal(Cursor { place, id, number });
            self.heap.retire(earlier.map(|earlier| earlier.0));
            change.progress.outcome = Some(Outcome::Done);
        }
        Ok(())
    }

    /// Erases what has been retired. A deletion is forgotten only after all that it hides is erased.
    pub fn collect(&self) -> Result<()> {
        let due: Vec<_> = {
            let state = self.state.lock();
            let deleted = state.deleted.iter().filter(|_| self.heap.is_settled);
            deleted.map(|key| (key.clone(), state.index[key].1.id)).collect()
        };
        drop(self.heap.collect()?);
        let mut state = self.state.lock();
        for (key, id) in due {
            if state.index.get(&key).is_some_and(|it| it.1.id == id) {
                state.deleted.remove(&key);
                self.heap.retire(state.index.remove(&key).map(|it| it.0));
            }
        }
        Ok(())
    }
}
