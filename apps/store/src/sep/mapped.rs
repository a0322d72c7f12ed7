//! Gets through current cursors into mapped memory, which need no checksum: a record whose link is
//! still open after it has been copied was not retired meanwhile.

use std::sync::atomic::{Ordering, fence};

use yonder::{Batch, Region, Result};

use super::Sep;
use crate::chunks::{carve, run, with_buffer};
use crate::client::Found;
use crate::cursors::Cursor;
use crate::record::{HEADER_LEN, Header, ID, Kind, LINK, word};

/// Longer keys, and in a batch longer records, take the usual way.
const LONGEST_KEY: usize = 200;
const LONGEST_RECORD: u64 = 32 << 10;

impl Sep {
    #[inline]
    fn mapped(&self, hash: u64) -> Option<(Cursor, &Region)> {
        let cursor = self.ground.cursors.get(hash)?;
        let (node, region) = &self.ground.chunks.find(cursor.place).ok()??.replicas[0];
        region.is_mapped().then(|| self.supply.count_now_and_then(*node))?;
        Some((cursor, region))
    }

    #[inline]
    pub(super) fn get_one_mapped(&self, key: &[u8], value: &mut Vec<u8>) -> Option<bool> {
        let (cursor, region) = self.mapped(self.ground.chunks.salt.hash(key))?;
        self.ground.board.check().ok()?;
        let (mut start, mut link) = ([0; HEADER_LEN + LONGEST_KEY], [0; 8]);
        let (start, offset) = (start.get_mut(..HEADER_LEN + key.len())?, cursor.place.offset());
        region.read(offset, start).ok()?;
        let header = header_of(start, cursor, key)?;
        value.resize(header.value_len, 0);
        region.read(offset + start.len() as u64, value).ok()?;
        fence(Ordering::Acquire);
        region.read(offset + LINK, &mut link).ok()?;
        (word(&link, 0) == self.links.open(cursor)).then_some(header.kind != Kind::Delete)
    }

    /// Returns the indexes of the keys that it leaves.
    pub(super) fn get_mapped(&self, keys: &[&[u8]], found: Found) -> Result<Vec<usize>> {
        let (mut known, mut rest) = (Vec::with_capacity(keys.len()), vec![]);
        let hashes: Vec<_> = keys.iter().map(|key| self.ground.chunks.salt.hash(key)).collect();
        hashes.iter().for_each(|&hash| self.ground.cursors.touch(hash));
        for (index, &hash) in hashes.iter().enumerate() {
            match self.mapped(hash).filter(|it| it.0.place.len() <= LONGEST_RECORD) {
                Some((cursor, region)) => known.push((index, cursor, region)),
                None => rest.push(index),
            }
        }
        if known.is_empty() {
            return Ok(rest);
        }
        self.ground.board.check()?;
        // A word of each first, so that the misses of the cache and the page tables overlap.
        for &(_, cursor, region) in &known {
            let _ = region.read(cursor.place.offset(), &mut [0; 8]);
        }
        with_buffer(|buffer| {
            let mut parts = carve(buffer, known.iter().map(|it| it.1.place.len() as usize));
            let mut batch = Batch::new();
            for (&(_, cursor, region), part) in known.iter().zip(&mut parts) {
                batch.read(region, cursor.place.offset(), part);
            }
            run(&mut batch, "read")?;
            for (&(index, cursor, region), part) in known.iter().zip(&parts) {
                let mut link = [0; 8];
                let is_open = region.read(cursor.place.offset() + LINK, &mut link).is_ok()
                    && word(&link, 0) == self.links.open(cursor);
                match header_of(part, cursor, keys[index]).filter(|_| is_open) {
                    Some(Header { kind: Kind::Delete, .. }) => found(index, None),
                    Some(header) => found(index, Some(&part[header.value_start()..header.len()])),
                    None => rest.push(index),
                }
            }
            Ok(rest)
        })
    }
}

/// The header that `bytes` start with, if it is the cursor's and the key's.
#[inline]
fn header_of(bytes: &[u8], cursor: Cursor, key: &[u8]) -> Option<Header> {
    let header = Header::peek(bytes).filter(|it| it.len() as u64 <= cursor.place.len())?;
    let is_meant =
        word(bytes, ID) == cursor.id && bytes.get(HEADER_LEN..header.value_start())? == key;
    is_meant.then_some(header)
}
