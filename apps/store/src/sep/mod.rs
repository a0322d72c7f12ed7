//! The sep design: each key's versions form a chain, which clients read and extend without locks.
//!
//! A version is written and persisted in a place that its client was given ahead of time, and committed by
//! one compare-and-swap on its predecessor's link. The link need not be persisted, since a recovery goes
//! by the records' stamps. The server starts chains, and frees every version but the newest that it has
//! heard of.

mod chain;
mod mapped;
mod metadata;
mod supply;
mod walk;
mod write;

use std::sync::Arc;

use yonder::Result;

pub use self::chain::{BOARD_LEN, Links};
pub use self::metadata::Metadata;
use self::supply::Supply;
use crate::change::Change;
use crate::client::{Engine, Found, Ground};
use crate::record::Kind;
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
        let rest = self.get_mapped(keys, found)?;
        if rest.is_empty() {
            return Ok(());
        }
        let others: Vec<_> = rest.iter().map(|&index| keys[index]).collect();
        self.find_tails(&others, true, &mut |index, _, value| found(rest[index], value))
    }

    #[inline]
    fn get_quickly(&self, key: &[u8], value: &mut Vec<u8>) -> Option<bool> {
        self.get_one_mapped(key, value)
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
