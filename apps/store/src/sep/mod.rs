//! The sep design: each key's versions form a chain, which clients read and extend without locks.
//!
//! A version is written and persisted in a place that its client was given ahead of time, and committed by
//! one compare-and-swap on its predecessor's link. The link need not be persisted, since a recovery goes
//! by the records' stamps. The server starts chains, and frees every version but the newest that it has
//! heard of.

mod chain;
mod metadata;
mod supply;
mod walk;
mod write;

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use yonder::Result;

pub use self::chain::{BOARD_LEN, Links};
pub use self::metadata::Metadata;
use self::supply::Supply;
use crate::change::Change;
use crate::client::{Engine, Found, Ground};
use crate::record::{HEADER_LEN, Header, ID, Kind, LINK, word};
use crate::wire::Line;

pub struct Sep {
    ground: Ground,
    links: Links,
    supply: Arc<Supply>,
}

impl Sep {
    pub fn new(ground: Ground, line: Line) -> Result<Self> {
        let (links, supply) = (Links(ground.chunks.epoch), Supply::start(line)?);
        Ok(Self { ground, links, supply })
    }
}

impl Engine for Sep {
    fn get(&self, keys: &[&[u8]], found: Found) -> Result<()> {
        self.find_tails(keys, true, &mut |index, _, value| found(index, value))
    }

    /// A mapped record is copied once, and needs no checksum: if its link is still open afterwards, it
    /// was not retired meanwhile.
    #[inline]
    fn get_quickly(&self, key: &[u8], value: &mut Vec<u8>) -> Option<bool> {
        const LONGEST_KEY: usize = 200;
        let Ground { board, chunks, cursors, .. } = &self.ground;
        let cursor = cursors.get(chunks.salt.hash(key))?;
        let (node, region) = &chunks.find(cursor.place).ok()??.replicas[0];
        (region.is_mapped() && board.check().is_ok()).then_some(())?;
        let (mut start, offset) = ([0; HEADER_LEN + LONGEST_KEY], cursor.place.offset());
        let start = start.get_mut(..HEADER_LEN + key.len())?;
        region.read(offset, start).ok()?;
        let header = Header::peek(start).filter(|header| header.key_len == key.len())?;
        let fits = header.len() as u64 <= cursor.place.len();
        (fits && word(start, ID) == cursor.id && start[HEADER_LEN..] == *key).then_some(())?;
        value.resize(header.value_len, 0);
        region.read(offset + start.len() as u64, value).ok()?;
        fence(Ordering::Acquire);
        let mut link = [0; 8];
        region.read(offset + LINK, &mut link).ok()?;
        self.supply.count_now_and_then(*node);
        (u64::from_le_bytes(link) == self.links.open(cursor)).then_some(header.kind != Kind::Delete)
    }

    fn change(&self, changes: &mut [Change]) -> Result<()> {
        let creation = changes.iter().find(|it| it.is_open() && it.progress.kind == Kind::Create);
        match creation.map(|change| change.key) {
            None => self.commit_all(changes),
            // Two creations must not race, or a recovery could take the loser's record for the winner's.
            Some(key) => self.supply.while_reserved(key, || self.commit_all(changes)),
        }
    }

    fn leave(&self) -> Result<()> {
        self.supply.leave()
    }
}

impl Drop for Sep {
    fn drop(&mut self) {
        self.supply.stop();
    }
}
