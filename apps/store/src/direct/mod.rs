//! The direct design: a key has a committed space, which is read by checksum, and a redo space, which a
//! writer fills and persists first, under the key's lock.
//!
//! Within an epoch no space is reused, so a remembered place never holds another key. What deletions and
//! growing values leave behind comes back with the next recovery, which a client asks for when it finds no room.

pub mod board;
mod locks;
mod read;
mod space;
mod write;

use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use yonder::{Batch, Result};

use self::board::{ENTRY_LEN, Entry, HASH, LONGEST_PROBE, Layout, hashes};
use self::space::Space;
use crate::change::Change;
use crate::chunks::{broken, run};
use crate::client::{Engine, Found, Ground};
use crate::cursors::Cursor;

pub struct Direct {
    ground: Ground,
    layout: Layout,
    space: Mutex<Space>,
    /// Why the last recovery could not make the room that it was asked for.
    shortage: Option<String>,
    last_lock: AtomicU64,
}

impl Direct {
    pub fn new(ground: Ground, shortage: Option<String>) -> Result<Self> {
        let layout = Layout::read(&ground.board.region).map_err(broken)?;
        Ok(Self { ground, layout, space: Mutex::default(), shortage, last_lock: 0.into() })
    }

    fn hashes(&self, key: &[u8]) -> (u64, u64) {
        hashes(self.ground.chunks.salt, self.ground.chunks.epoch, key)
    }

    fn entry(&self, index: u64) -> Result<Entry> {
        let mut bytes = [0; ENTRY_LEN];
        run(
            Batch::new().read(&self.ground.board.region, self.layout.entry(index), &mut bytes),
            "index",
        )?;
        Ok(Entry::decode(&bytes))
    }

    /// The index of the entry with this hash. With `may_add` there is one unless the table is too full.
    fn probe(&self, hash: u64, may_add: bool) -> Result<Option<u64>> {
        const AT_ONCE: usize = 8;
        let (board, first) = (&self.ground.board.region, self.layout.first_index(hash));
        for start in (first..first + LONGEST_PROBE).step_by(AT_ONCE) {
            let mut bytes = [0; AT_ONCE * ENTRY_LEN];
            run(Batch::new().read(board, self.layout.entry(start), &mut bytes), "index")?;
            for (index, entry) in (start..).zip(bytes.chunks(ENTRY_LEN).map(Entry::decode)) {
                let mut found = entry.hash;
                if found == 0 && may_add {
                    let offset = self.layout.entry(index) + HASH;
                    run(Batch::new().compare_swap(board, offset, 0, hash, &mut found), "claim")?;
                }
                if found == hash || found == 0 {
                    return Ok((found == hash || may_add).then_some(index));
                }
            }
        }
        Ok(None)
    }

    fn remember(&self, index: u64, entry: &Entry) {
        self.ground
            .cursors
            .set(entry.hash, Cursor { place: entry.committed, id: 0, number: index });
    }
}

impl Engine for Direct {
    fn get(&self, keys: &[&[u8]], found: Found) -> Result<()> {
        self.ground.board.check()?;
        self.read_all(keys, found)
    }

    fn change(&self, changes: &mut [Change]) -> Result<()> {
        self.change_all(changes)
    }
}
