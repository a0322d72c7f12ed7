//! The metadata server: where each chain starts, and which client has which places.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use yonder::{Batch, ClientId, Result, error};

use super::chain::Links;
use crate::MAX_KEY_LEN;
use crate::chunks::run;
use crate::cursors::Cursor;
use crate::moment::Moment;
use crate::place::Place;
use crate::record::{HEADER_LEN, Kind, LINK, word};
use crate::recovery::Contents;
use crate::server::Heap;
use crate::wire::{Exchange, Granted, Head, Version, nonsense};

/// How long a creation may keep another of the same key waiting, before its client is fenced.
const LONGEST_CREATION: Duration = Duration::from_secs(3);
const FLOORS: usize = 1024;

pub struct Metadata {
    heap: Arc<Heap>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    chains: HashMap<Box<[u8]>, Chain>,
    /// The chains that end in a deletion.
    deleted: HashSet<Box<[u8]>>,
    /// By hash, the lowest number for a first version. It is above any attempt on a forgotten chain.
    floors: Vec<u64>,
    granted: HashMap<ClientId, HashSet<Place>>,
    reserved: HashMap<Box<[u8]>, (ClientId, Moment)>,
    /// The clients that have kept a creation waiting for too long.
    tardy: HashSet<ClientId>,
}

struct Chain {
    /// The newest version that has been reported. Neither it nor any later one has been retired.
    head: Cursor,
    /// How many earlier versions have yet to be reported.
    unreported: u64,
}

impl Metadata {
    pub fn new(heap: Arc<Heap>, contents: Contents) -> Self {
        let mut state = State { floors: vec![1; FLOORS], ..State::default() };
        for (key, kept) in contents {
            state.deleted.extend((kept.header.kind == Kind::Delete).then(|| key.clone()));
            state.chains.insert(key, Chain { head: kept.cursor(), unreported: 0 });
        }
        Self { heap, state: Mutex::new(state) }
    }

    pub fn count(&self) -> usize {
        let state = self.state.lock();
        state.chains.len() - state.deleted.len()
    }

    fn floor_of(&self, key: &[u8]) -> usize {
        self.heap.chunks.salt.hash(key) as usize % FLOORS
    }

    pub fn look(&self, keys: &[&[u8]]) -> Vec<Head> {
        let state = self.state.lock();
        let absent = |key| Head::Absent(state.floors[self.floor_of(key)]);
        let head = |&key| state.chains.get(key).map_or_else(|| absent(key), |it| Head::At(it.head));
        keys.iter().map(head).collect()
    }

    pub fn reserve(&self, client: ClientId, key: &[u8]) -> Result<()> {
        let state = &mut *self.state.lock();
        if let Some(&(holder, until)) = state.reserved.get(key) {
            state.tardy.extend(until.has_passed().then_some(holder));
            return Err(error!(Busy, "another client is creating the key"));
        }
        state.granted.entry(client).or_default();
        state.reserved.insert(key.into(), (client, Moment::after(LONGEST_CREATION)));
        Ok(())
    }

    pub fn exchange(&self, client: ClientId, news: &Exchange, keys: &[&[u8]]) -> Result<Granted> {
        let (keys, released) = keys.split_at_checked(news.versions.len()).ok_or_else(nonsense)?;
        news.loads.iter().for_each(|&(node, count)| self.heap.chunks.loads.add(node, count));
        let (mut state, mut firsts) = (self.state.lock(), vec![]);
        let mut own = state.granted.remove(&client).unwrap_or_default();
        self.heap.retire(news.spent.iter().copied().filter(|place| own.remove(place)));
        self.heap.give_back(news.unused.iter().copied().filter(|place| own.remove(place)));
        for (&version, key) in news.versions.iter().zip(keys) {
            let may_start = || {
                !state.chains.contains_key(*key)
                    && version.cursor.number >= state.floors[self.floor_of(key)]
            };
            let is_committed =
                (!version.is_first || may_start()) && own.remove(&version.cursor.place);
            firsts.extend(version.is_first.then_some(is_committed));
            if is_committed {
                self.note(&mut state, key, version);
            }
        }
        state.granted.insert(client, own);
        for &key in released {
            if state.reserved.get(key).is_some_and(|holder| holder.0 == client) {
                state.reserved.remove(key);
            }
        }
        drop(state);
        let places: Vec<_> =
            news.wants.iter().map(|&(size, count)| self.heap.take(size, count)).collect();
        let given = places.iter().flatten().flatten().map(|place| place.0);
        self.state.lock().granted.entry(client).or_default().extend(given);
        Ok(Granted { firsts, places })
    }

    /// Takes word of a committed version, which may come in any order. The older of it and the head retires.
    fn note(&self, state: &mut State, key: &[u8], Version { cursor, is_deleted, .. }: Version) {
        let retired = match state.chains.get_mut(key) {
            None => {
                state.chains.insert(key.into(), Chain { head: cursor, unreported: 0 });
                None
            }
            Some(chain) if cursor.number > chain.head.number => {
                chain.unreported += cursor.number - chain.head.number - 1;
                Some(std::mem::replace(&mut chain.head, cursor).place)
            }
            Some(chain) => {
                chain.unreported = chain.unreported.saturating_sub(1);
                return self.heap.retire([cursor.place]);
            }
        };
        match is_deleted {
            true => drop(state.deleted.insert(key.into())),
            false if !state.deleted.is_empty() => drop(state.deleted.remove(key)),
            false => {}
        }
        self.heap.seal(cursor);
        self.heap.retire(retired);
    }

    /// The clients that have places, and those that should be fenced although they may live.
    pub fn clients(&self) -> (Vec<ClientId>, Vec<ClientId>) {
        let state = &mut *self.state.lock();
        (state.granted.keys().copied().collect(), state.tardy.drain().collect())
    }

    /// Erases what has been retired. A deletion is forgotten only after all that it hides is erased.
    pub fn collect(&self) -> Result<()> {
        let is_due = |state: &State, key: &[u8]| {
            let chain = state.chains.get(key).filter(|_| !state.reserved.contains_key(key))?;
            (chain.unreported == 0 && self.heap.is_settled).then_some(chain.head)
        };
        let due: Vec<_> = {
            let state = self.state.lock();
            state
                .deleted
                .iter()
                .filter_map(|key| Some((key.clone(), is_due(&state, key)?)))
                .collect()
        };
        let _collecting = self.heap.collect()?;
        let (links, mut formers) = (Links(self.heap.chunks.epoch), vec![0; due.len()]);
        let mut batch = Batch::new();
        for ((_, head), former) in due.iter().zip(&mut formers) {
            let (region, offset) =
                (self.heap.chunks.of(head.place)?.primary(), head.place.offset());
            batch.compare_swap(region, offset + LINK, links.open(*head), Links::CLOSED, former);
        }
        if !due.is_empty() {
            run(&mut batch, "close")?;
        }
        let mut state = self.state.lock();
        for ((key, head), _) in
            due.iter().zip(formers).filter(|(it, former)| *former == links.open(it.1))
        {
            let floor = &mut state.floors[self.floor_of(key)];
            *floor = (head.number + 2).max(*floor);
            state.chains.remove(key);
            state.deleted.remove(key);
            self.heap.retire([head.place]);
        }
        Ok(())
    }

    /// Takes back the places of a client that has been fenced, and notes what it had committed in them.
    pub fn clear_up_after(&self, client: ClientId) -> Result<()> {
        let places = self.state.lock().granted.remove(&client).unwrap_or_default();
        // No place is reused while this is held, so chains can be followed from their heads.
        let collecting = self.heap.collect()?;
        for place in places {
            match self.committed_in(place)? {
                Some((key, version)) => self.note(&mut self.state.lock(), &key, version),
                None => self.heap.retire([place]),
            }
        }
        drop(collecting);
        drop(self.heap.collect()?);
        self.state.lock().reserved.retain(|_, holder| holder.0 != client);
        Ok(())
    }

    fn committed_in(&self, place: Place) -> Result<Option<(Box<[u8]>, Version)>> {
        let chunks = &self.heap.chunks;
        let bytes = chunks.read(place, (HEADER_LEN + MAX_KEY_LEN) as u64)?;
        let Some((header, key)) = chunks.salt.header(place, &bytes) else { return Ok(None) };
        let Some(head) = self.state.lock().chains.get(key).map(|it| it.head) else {
            return Ok(None);
        };
        let link_at =
            |address| Result::<u64>::Ok(word(&chunks.read(Place::at(address, 8), 8)?, LINK));
        let mut address = Some(head.place.address());
        for _ in head.number..header.stamp.1 {
            let Some(known) = address else { break };
            address = link_at(known).map(|link| Links::next(link).map(|next| next.address))?;
        }
        // Only a committed version has a successor.
        let is_passed =
            header.stamp.1 < head.number && Links::next(link_at(place.address())?).is_some();
        let cursor = Cursor { place, id: header.id, number: header.stamp.1 };
        let version = Version { cursor, is_deleted: header.kind == Kind::Delete, is_first: false };
        Ok((is_passed || address == Some(place.address())).then(|| (key.into(), version)))
    }
}
