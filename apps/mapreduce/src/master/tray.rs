//! The regions through which splits reach one worker.

use std::collections::VecDeque;

use yonder::{Region, Result};

use super::Team;
use crate::regions;
use crate::task::Piece;

/// Enough splits that a worker still has one while the master waits for a core.
pub const SLOTS: usize = 3;

/// It belongs to the master, and the worker reads from it.
#[derive(Default)]
pub struct Tray {
    ring: Option<Region>,
    /// The splits that are under way, each with a region of its own if it fits no slot.
    taken: VecDeque<Option<Region>>,
    count: usize,
    /// Each ring has a new name, because the worker keeps its handle of the last.
    cleared: usize,
}

impl Tray {
    pub fn len(&self) -> usize {
        self.taken.len()
    }

    /// Lays a split down. There must be fewer than [`SLOTS`].
    pub fn put(&mut self, team: &Team, worker: usize, slot: usize, bytes: &[u8]) -> Result<Piece> {
        let create = |label: &str, size: usize| {
            let name = team.job.region_name(label);
            let node = Some(team.job.node_of(worker));
            regions::create(
                team.job.client(),
                Some(&name),
                size as u64,
                node,
                "a split of the input",
            )
        };
        self.count += 1;
        let (label, offset, own) = if bytes.len() > slot {
            let label = format!("in.{worker}.{}", self.count);
            let own = create(&label, bytes.len())?;
            regions::write(&own, 0, bytes)?;
            (label, 0, Some(own))
        } else {
            let (label, offset) =
                (format!("ring.{worker}.{}", self.cleared), (self.count % SLOTS * slot) as u64);
            let ring = self.ring.take().map_or_else(|| create(&label, SLOTS * slot), Ok)?;
            regions::write(self.ring.insert(ring), offset, bytes)?;
            (label, offset, None)
        };
        self.taken.push_back(own);
        Ok(Piece { label, range: offset..offset + bytes.len() as u64 })
    }

    /// Takes the oldest split away.
    pub fn take(&mut self) {
        self.taken.pop_front().flatten().map(Region::free);
    }

    /// Gives its memory back. What cannot be freed now goes with the job.
    pub fn clear(&mut self) {
        self.cleared += 1;
        self.taken.drain(..).flatten().chain(self.ring.take()).for_each(|it| drop(it.free()));
    }
}
