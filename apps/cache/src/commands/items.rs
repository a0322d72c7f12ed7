//! What the three protocols do to items alike.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::Now;
use crate::counters::Counters;
use crate::protocol::{Mode, nominal_size, numbers};
use crate::store::{Header, Item, Lost, Partition, STALE, WON};

/// What holds for all of a server's partitions.
pub struct Rules {
    pub largest_item: usize,
    /// The last CAS value. It is kept up with the clock, so that a partition which restarts empty
    /// gives no value of its earlier life.
    last_cas: AtomicU64,
}

impl Rules {
    pub fn new(largest_item: usize) -> Self {
        Self { largest_item, last_cas: 0.into() }
    }

    fn next_cas(&self, now: Now) -> u64 {
        let next = |last: u64| now.micros.max(last + 1);
        let last = self.last_cas.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        next(last.unwrap_or_else(|last| last))
    }
}

/// A partition in the hands of one request.
pub struct Access<'a> {
    pub partition: &'a mut Partition,
    pub seen: &'a mut Counters,
    pub rules: &'a Rules,
    pub now: Now,
}

pub struct Store {
    pub mode: Mode,
    /// Of the new item. Its CAS value is 0, unless the client has chosen one.
    pub header: Header,
    /// What the old item's CAS value must be, or 0.
    pub cas: u64,
    /// Whether an older CAS value still stores, but as stale.
    pub allows_stale: bool,
    /// The expiry, if appending to nothing creates the item.
    pub vivify: Option<u32>,
}

impl Store {
    pub fn new(mode: Mode, header: Header, cas: u64) -> Self {
        Self { mode, header, cas, allows_stale: false, vivify: None }
    }
}

/// How a change has ended.
pub enum Outcome<T = Item> {
    Done(T),
    NotStored,
    Exists,
    NotFound,
    NotANumber,
    NoMemory,
}

pub struct Count {
    pub is_up: bool,
    pub delta: u64,
    /// What the CAS value must be, or 0.
    pub cas: u64,
    pub new_cas: u64,
    /// The number and expiry of an item that a miss creates.
    pub vivify: Option<(u64, u32)>,
}

pub struct Counted {
    pub item: Item,
    pub number: u64,
    pub is_new: bool,
}

impl Access<'_> {
    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Result<Option<Item>, Lost> {
        self.partition.find(key, self.now, self.seen)
    }

    /// `chosen`, unless that is 0.
    pub fn new_cas(&mut self, chosen: u64) -> u64 {
        if chosen != 0 { chosen } else { self.partition.next_cas(self.rules.next_cas(self.now)) }
    }

    #[inline]
    pub fn count_fetch(&mut self, touches: bool, is_hit: bool) {
        let seen = &mut *self.seen;
        let (all, hits, misses) = match touches {
            true => (&mut seen.cmd_touch, &mut seen.touch_hits, &mut seen.touch_misses),
            false => (&mut seen.cmd_get, &mut seen.get_hits, &mut seen.get_misses),
        };
        *all += 1;
        *if is_hit { hits } else { misses } += 1;
    }

    /// Finds an item for a client, and may give it a new expiry.
    #[inline]
    pub fn fetch(&mut self, key: &[u8], exptime: Option<i64>) -> Result<Option<Item>, Lost> {
        let mut found = self.find(key)?;
        self.count_fetch(exptime.is_some(), found.is_some());
        if let Some(item) = &mut found {
            item.header.expires = exptime.map_or(item.header.expires, |it| self.now.expiry(it));
            item.header.note_fetch(self.now);
            self.partition.update(item)?;
        }
        Ok(found)
    }

    pub fn put(&mut self, key: &[u8], value: &[u8], mut header: Header) -> Result<Outcome, Lost> {
        header.cas = self.new_cas(header.cas);
        let item = self.partition.put((key, value), header, self.now, self.seen)?;
        *if item.is_some() {
            &mut self.seen.total_items
        } else {
            &mut self.seen.store_no_memory
        } += 1;
        Ok(item.map_or(Outcome::NoMemory, Outcome::Done))
    }

    pub fn store(&mut self, key: &[u8], value: &[u8], store: &Store) -> Result<Outcome, Lost> {
        self.seen.cmd_set += 1;
        let old = if store.mode == Mode::Set { None } else { self.find(key)? };
        match (store.mode, old, store.vivify) {
            (Mode::Set, ..) | (Mode::Add, None, _) | (Mode::Replace, Some(_), _) => {
                self.put(key, value, store.header)
            }
            (Mode::Add, Some(mut old), _) => {
                old.header.note_use(self.now);
                self.partition.update(&old).map(|()| Outcome::NotStored)
            }
            (Mode::Cas, Some(old), _) => self.swap(key, value, store, old.header),
            (Mode::Cas, None, _) => {
                self.seen.cas_misses += 1;
                Ok(Outcome::NotFound)
            }
            (Mode::Append | Mode::Prepend, Some(old), _) => self.extend(key, value, store, old),
            (Mode::Append | Mode::Prepend, None, Some(expires)) => {
                let mut header = store.header;
                header.expires = expires;
                self.put(key, value, header)
            }
            (_, None, _) => Ok(Outcome::NotStored),
        }
    }

    fn swap(
        &mut self,
        key: &[u8],
        value: &[u8],
        store: &Store,
        old: Header,
    ) -> Result<Outcome, Lost> {
        let mut header = store.header;
        if store.allows_stale && (1..old.cas).contains(&store.cas) {
            header.expires = old.expires;
            header.marks |= STALE | old.marks & WON;
        } else if store.cas != old.cas {
            self.seen.cas_badval += 1;
            return Ok(Outcome::Exists);
        }
        self.seen.cas_hits += 1;
        self.put(key, value, header)
    }

    fn extend(
        &mut self,
        key: &[u8],
        value: &[u8],
        store: &Store,
        old: Item,
    ) -> Result<Outcome, Lost> {
        if store.cas != 0 && store.cas != old.header.cas {
            return Ok(Outcome::Exists);
        }
        let size = nominal_size(key.len(), old.header.flags, old.header.value_len() + value.len());
        if size > self.rules.largest_item {
            return Ok(Outcome::NotStored);
        }
        let before = self.partition.value(&old)?;
        let whole = if store.mode == Mode::Append { [before, value] } else { [value, before] };
        self.put(key, &whole.concat(), successor(&old.header, store.header.cas))
    }

    /// `cas` is what the item's value must be.
    pub fn delete(&mut self, key: &[u8], cas: Option<u64>) -> Result<Outcome<()>, Lost> {
        match self.find(key)? {
            Some(item) if cas.is_some_and(|cas| cas != item.header.cas) => Ok(Outcome::Exists),
            Some(item) => {
                self.seen.delete_hits += 1;
                self.partition.remove(item).map(Outcome::Done)
            }
            None => {
                self.seen.delete_misses += 1;
                Ok(Outcome::NotFound)
            }
        }
    }

    pub fn count(&mut self, key: &[u8], count: &Count) -> Result<Outcome<Counted>, Lost> {
        let Some(old) = self.find(key)? else { return self.count_from_nothing(key, count) };
        if old.header.value_len() > 0 && count.cas != 0 && count.cas != old.header.cas {
            return Ok(Outcome::Exists);
        }
        let Some(number) = numbers::unsigned(self.partition.value(&old)?) else {
            return Ok(Outcome::NotANumber);
        };
        let (number, hits) = match count.is_up {
            true => (number.wrapping_add(count.delta), &mut self.seen.incr_hits),
            false => (number.saturating_sub(count.delta), &mut self.seen.decr_hits),
        };
        *hits += 1;
        let mut text = number.to_string().into_bytes();
        if text.len() > old.header.value_len() {
            let put = self.put(key, &text, successor(&old.header, count.new_cas))?;
            return Ok(counted(put, number, false));
        }
        // Like memcached, a number that fits keeps its item, and is padded.
        text.resize(old.header.value_len(), b' ');
        let mut header = old.header;
        header.cas = self.new_cas(count.new_cas);
        let put = self.partition.put((key, &text), header, self.now, self.seen)?;
        Ok(counted(put.map_or(Outcome::NoMemory, Outcome::Done), number, false))
    }

    fn count_from_nothing(&mut self, key: &[u8], count: &Count) -> Result<Outcome<Counted>, Lost> {
        let Some((number, expires)) = count.vivify else {
            *if count.is_up { &mut self.seen.incr_misses } else { &mut self.seen.decr_misses } += 1;
            return Ok(Outcome::NotFound);
        };
        let mut header = Header::new(0, expires);
        header.cas = count.new_cas;
        Ok(counted(self.put(key, number.to_string().as_bytes(), header)?, number, true))
    }
}

/// The header of a new value that keeps the old one's flags and expiry.
fn successor(old: &Header, cas: u64) -> Header {
    let mut header = Header::new(old.flags, old.expires);
    header.cas = cas;
    header
}

fn counted(put: Outcome, number: u64, is_new: bool) -> Outcome<Counted> {
    match put {
        Outcome::Done(item) => Outcome::Done(Counted { item, number, is_new }),
        _ => Outcome::NoMemory,
    }
}
