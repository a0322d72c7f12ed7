//! A node's extents, with one number for every 64 bytes. It models `node/storage.rs`,
//! `node/chores.rs` and the links.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Weak;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use yonder_fabric::memory::Key;
use yonder_fabric::{Error, Result, error};

use super::network::Ask;
use super::oracle::Grant;
use super::thread::Thread;
use super::world::{Pid, World};
use crate::directory::LEASE;
use crate::lifecycle::{Chore, Done, Place, Share, Spec};
use crate::protocol::{Location, RegionId, Reply};

pub const CELL: u64 = 64;

/// A region's last cell can be short.
pub fn cells(bytes: u64) -> u64 {
    bytes.div_ceil(CELL)
}

#[derive(Default)]
pub struct Memory {
    pub extents: BTreeMap<u64, Extent>,
    pub words: BTreeMap<u64, Weak<AtomicU64>>,
}

pub struct Extent {
    pub spec: Arc<Spec>,
    pub cells: Vec<u64>,
    /// Whether the other tenant has a key of its own to it.
    is_shared: bool,
}

/// What goes by a link.
#[derive(Debug)]
pub enum Work {
    /// Reads a cell and writes it.
    Swap {
        key: Key,
        offset: u64,
        meant: Meant,
    },
    Copy {
        key: Key,
        offset: u64,
        cells: Vec<u64>,
    },
    AddIfClear {
        key: Key,
        mask: u64,
        addend: u64,
    },
    CompareSwap {
        key: Key,
        expected: u64,
        new: u64,
    },
    /// A write to what a lock guards, of which every node has some.
    Guarded(Grant),
    Mark,
}

/// What a handle's user means to reach. Only the oracle looks at the region and cell.
#[derive(Debug, Clone, Copy)]
pub struct Meant {
    pub region: RegionId,
    pub cell: u64,
    pub is_guest: bool,
}

fn stale() -> Error {
    error!(Stale, "the key is retired")
}

impl Memory {
    pub fn retire(&mut self, key: Key) {
        assert!(self.extents.remove(&key.tag).is_some(), "{key:?} was given back twice");
    }

    pub fn admit(&mut self, key: Key) -> Result<Reply> {
        self.extents.get_mut(&key.tag).ok_or_else(stale)?.is_shared = true;
        Ok(key.into())
    }

    pub fn bytes(&self, of: impl Fn(&Spec) -> bool) -> u64 {
        let extents = self.extents.values().filter(|extent| of(&extent.spec));
        extents.map(|extent| extent.cells.len() as u64 * CELL).sum()
    }

    fn word(&self, key: Key) -> Result<std::rc::Rc<AtomicU64>> {
        self.words.get(&key.tag).and_then(Weak::upgrade).ok_or_else(stale)
    }
}

impl World {
    pub fn allocate(&mut self, pid: Pid, spec: &Arc<Spec>, share: Share) -> Result<Vec<Place>> {
        let Share::Fresh { least, most } = share else { unreachable!("no client offers memory") };
        let node = &self.nodes[pid];
        let free = self.weather.hosts[node.host].memory - node.memory.bytes(|_| true);
        if free < least {
            self.count("seen: node out of memory");
            return Err(error!(OutOfMemory, "it is full"));
        }
        self.check_name(pid, spec);
        let len = most.min(free);
        let first = if self.one_in(3) { self.rng.u64(..=len / CELL) * CELL } else { len };
        let lens = [first, len - first].into_iter().filter(|&len| len > 0);
        Ok(lens.map(|len| self.install(pid, spec, len, vec![0; cells(len) as usize])).collect())
    }

    fn install(&mut self, pid: Pid, spec: &Arc<Spec>, len: u64, cells: Vec<u64>) -> Place {
        let key = Key { slot: 0, tag: self.fresh() };
        let extent = Extent { spec: spec.clone(), cells, is_shared: false };
        self.nodes[pid].memory.extents.insert(key.tag, extent);
        Place { key, len, location: Some(Location { pool: 0, offset: 0 }) }
    }

    fn cut(&mut self, pid: Pid, key: Key, ranges: Vec<Range<u64>>) -> Result<(Vec<Place>, bool)> {
        let Extent { spec, cells, .. } =
            self.nodes[pid].memory.extents.remove(&key.tag).ok_or_else(stale)?;
        let part = |range: Range<u64>| {
            let kept = &cells[(range.start / CELL) as usize..self::cells(range.end) as usize];
            self.install(pid, &spec, range.end - range.start, kept.into())
        };
        Ok((ranges.into_iter().map(part).collect(), !self.one_in(50)))
    }

    pub fn execute(&mut self, pid: Pid, work: Work) -> Result<u64> {
        let (value, memory) = (self.fresh(), &mut self.nodes[pid].memory);
        match work {
            Work::Swap { key, offset, meant } => {
                let extent = memory.extents.get_mut(&key.tag);
                let extent = extent.filter(|extent| extent.is_shared || !meant.is_guest);
                let cell = extent.ok_or_else(stale)?.cells.get_mut((offset / CELL) as usize);
                let former =
                    std::mem::replace(cell.expect("a handle reached out of bounds"), value);
                self.check_swap(pid, meant, former, value);
                Ok(former)
            }
            Work::Copy { key, offset, cells } => {
                let room = &mut memory.extents.get_mut(&key.tag).ok_or_else(stale)?.cells;
                room[(offset / CELL) as usize..][..cells.len()].copy_from_slice(&cells);
                self.tempt(pid);
                Ok(0)
            }
            Work::AddIfClear { key, mask, addend } => {
                let add = |word| Some(if word & mask == 0 { word + addend } else { word });
                Ok(memory.word(key)?.fetch_update(SeqCst, SeqCst, add).unwrap())
            }
            Work::CompareSwap { key, expected, new } => {
                let swapped = memory.word(key)?.compare_exchange(expected, new, SeqCst, SeqCst);
                Ok(swapped.unwrap_or_else(|found| found))
            }
            Work::Guarded(grant) => {
                self.check_guarded_write(pid, grant);
                Ok(0)
            }
            Work::Mark => Ok(0),
        }
    }
}

impl Thread {
    pub async fn do_chore(&self, spec: &Arc<Spec>, chore: Chore) -> Done {
        self.sleep(self.with(World::work_time)).await;
        match chore {
            Chore::Prepare(intake, len) => {
                let share = Share::Fresh { least: len, most: len };
                Done::Prepared(intake, self.world().allocate(self.pid, spec, share))
            }
            Chore::Cut(key, ranges) => Done::Cut(key, self.world().cut(self.pid, key, ranges)),
            Chore::Copy { from, to, place, offset } => {
                let cells = self.node().memory.extents[&from.tag].cells.clone();
                let copy = Ask::Work(Work::Copy { key: place.key, offset, cells });
                let copied = self.ask::<u64>(&to, copy, self.now() + LEASE).await;
                let outcome =
                    if copied.is_ok() { "seen: chunk moved" } else { "seen: copy failed" };
                self.world().count(outcome);
                self.world().tempt(self.pid);
                Done::Copied(copied.map(drop))
            }
            Chore::Discard(key) => {
                self.node().memory.retire(key);
                Done::Ended
            }
            Chore::Save(asker, _) => Done::Saved(asker, Ok(())),
            Chore::Expel(keys, _) => {
                for key in keys {
                    self.node().memory.extents.entry(key.tag).and_modify(|it| it.is_shared = false);
                }
                Done::Ended
            }
        }
    }
}
