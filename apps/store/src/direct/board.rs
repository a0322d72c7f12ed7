//! A direct store's board: its index, and the free space that clients take from.
//!
//! | words | hold |
//! |---|---|
//! | 0, 1 | how many entries and free runs there are |
//! | 2 | the bytes that a client has failed to find, which asks the server for a recovery |
//! | then | each free run, as a place |
//! | then | the entries, as a table with linear probing |

use xxhash_rust::xxh3::xxh3_64_with_seed;
use yonder::{Region, Result, error};

use crate::place::Place;
use crate::record::{Salt, word};

pub const WANTED: u64 = 16;
pub const RUNS: u64 = 24;
pub const ENTRY_LEN: usize = 48;
/// The words of an entry.
pub const HASH: u64 = 0;
pub const CHECK: u64 = 8;
pub const LOCK: u64 = 16;
pub const NUMBER: u64 = 24;
pub const COMMITTED: u64 = 32;
pub const REDO: u64 = 40;
/// How far from its first place an entry may be.
pub const LONGEST_PROBE: u64 = 128;
const FEWEST_ENTRIES: u64 = 1 << 14;
const MOST_RUNS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Layout {
    pub entries: u64,
    pub runs: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Entry {
    pub hash: u64,
    /// A second hash, which the first writer sets.
    pub check: u64,
    /// The number of the user that holds it, and a count of that user's; or 0.
    pub lock: u64,
    pub committed: Place,
    pub redo: Place,
}

impl Entry {
    pub fn decode(bytes: &[u8]) -> Self {
        let [hash, check, lock, committed, redo] =
            [HASH, CHECK, LOCK, COMMITTED, REDO].map(|offset| word(bytes, offset));
        Self { hash, check, lock, committed: Place(committed), redo: Place(redo) }
    }
}

/// A key's two hashes. They differ by epoch, so that keys which collide do so only for a while.
pub fn hashes(salt: Salt, epoch: u32, key: &[u8]) -> (u64, u64) {
    let seed = salt.0 ^ u64::from(epoch);
    (Salt(seed).hash(key), xxh3_64_with_seed(key, !seed).max(1))
}

impl Layout {
    pub fn read(board: &Region) -> Result<Self> {
        let mut bytes = [0; 16];
        board.read(0, &mut bytes)?;
        let (entries, runs) = (word(&bytes, 0), word(&bytes, 8));
        let fits = entries > 0 && entries.max(runs) < board.size();
        let layout = Some(Self { entries, runs }).filter(|it| fits && it.len() <= board.size());
        layout.ok_or_else(|| error!(Io, "the store's board has been damaged in memory"))
    }

    /// Where an entry is. The table goes on past its last first place, so that no probe wraps.
    pub fn entry(self, index: u64) -> u64 {
        RUNS + 8 * self.runs + index * ENTRY_LEN as u64
    }

    pub fn first_index(self, hash: u64) -> u64 {
        hash % self.entries
    }

    pub fn read_runs(self, board: &Region) -> Result<Vec<Place>> {
        let mut bytes = vec![0; 8 * self.runs as usize];
        board.read(RUNS, &mut bytes)?;
        Ok((0..self.runs).map(|index| Place(word(&bytes, 8 * index))).collect())
    }

    fn len(self) -> u64 {
        self.entry(self.entries + LONGEST_PROBE)
    }
}

/// The whole board: a table of `sparseness` places for each of these entries, and the longest of these runs.
pub fn build(entries: &[Entry], sparseness: f64, mut runs: Vec<Place>) -> Result<Vec<u8>> {
    runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
    runs.truncate(MOST_RUNS);
    let count = ((sparseness * entries.len() as f64) as u64).max(FEWEST_ENTRIES);
    let layout = Layout { entries: count, runs: runs.len() as u64 };
    let head = [layout.entries, layout.runs, 0].into_iter().chain(runs.iter().map(|run| run.0));
    let mut bytes: Vec<_> = head.flat_map(u64::to_le_bytes).collect();
    bytes.resize(layout.len() as usize, 0);
    for &Entry { hash, check, committed, redo, .. } in entries {
        let probe = (0..LONGEST_PROBE).map(|step| layout.entry(layout.first_index(hash) + step));
        let at = probe.into_iter().find(|&at| [0, hash].contains(&word(&bytes, at)));
        let at = at.filter(|&at| word(&bytes, at) == 0);
        let at = at.ok_or_else(|| error!(Busy, "keys collide in this epoch's index"))? as usize;
        let words = [hash, check, 0, 0, committed.0, redo.0].map(u64::to_le_bytes);
        bytes[at..at + ENTRY_LEN].copy_from_slice(words.as_flattened());
    }
    Ok(bytes)
}
