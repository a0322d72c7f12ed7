//! Reading without locks.

use std::time::Duration;

use yonder::{Backoff, Batch, Result, error};

use super::Direct;
use crate::chunks::{carve, run, with_buffer};
use crate::client::Found;
use crate::moment::Moment;
use crate::place::Place;
use crate::record::{Header, Kind};

/// The most that is read in one round trip. Larger spaces are read one by one.
const ROUND_BYTES: u64 = 8 << 20;

impl Direct {
    pub(super) fn read_all(&self, keys: &[&[u8]], found: Found) -> Result<()> {
        let (chunks, mut room) = (&self.ground.chunks, ROUND_BYTES);
        let remembered = |key: &&[u8]| {
            let place = self.ground.cursors.get(self.hashes(key).0).map(|cursor| cursor.place);
            let place =
                place.filter(|place| place.len() <= room || keys.len() == 1).unwrap_or_default();
            room = room.saturating_sub(place.len());
            place
        };
        let places: Vec<_> = keys.iter().map(remembered).collect();
        with_buffer(|buffer| {
            let mut parts = carve(buffer, places.iter().map(|place| place.len() as usize));
            let mut batch = Batch::new();
            for (&place, part) in places.iter().zip(&mut parts).filter(|it| it.0.len() > 0) {
                batch.read(chunks.of(place)?.primary(), place.offset(), part);
            }
            if room < ROUND_BYTES {
                run(&mut batch, "read")?;
            }
            for (index, (&key, (&place, part))) in
                keys.iter().zip(places.iter().zip(&parts)).enumerate()
            {
                match chunks.salt.whole(place, part, key) {
                    Some(record) => found(index, value_of(record)),
                    None => found(index, self.read_by_index(key)?.as_deref()),
                }
            }
            Ok(())
        })
    }

    /// A committed space that is torn is being written by the lock's holder, who has finished the redo
    /// copy by then. So a reader waits for no writer, not even a dead one.
    fn read_by_index(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let (salt, (hash, check)) = (self.ground.chunks.salt, self.hashes(key));
        let Some(index) = self.probe(hash, false)? else { return Ok(None) };
        let (deadline, mut backoff) =
            (Moment::after(self.ground.options.timeout), Backoff::new(Duration::MAX));
        while !deadline.has_passed() {
            let entry = self.entry(index)?;
            if entry.committed == Place::default() || entry.check != check {
                return Ok(None);
            }
            self.remember(index, &entry);
            if let Some(record) =
                salt.whole(entry.committed, &self.read_space(entry.committed)?, key)
            {
                return Ok(value_of(record).map(Vec::from));
            }
            let redo = self.read_space(entry.redo)?;
            if let Some(record) = salt.whole(entry.redo, &redo, key)
                && entry.lock != 0
                && self.entry(index)? == entry
            {
                return Ok(value_of(record).map(Vec::from));
            }
            backoff.pause()?;
            self.ground.board.check()?;
        }
        Err(error!(TimedOut, "the key's value is never whole"))
    }

    pub(super) fn read_space(&self, place: Place) -> Result<Vec<u8>> {
        if place.len() == 0 { Ok(vec![]) } else { self.ground.chunks.read(place, place.len()) }
    }
}

fn value_of((header, value): (Header, &[u8])) -> Option<&[u8]> {
    (header.kind != Kind::Delete).then_some(value)
}
