//! Slots in regions, which are written and read by one-sided operations.

use yonder::{Barrier, Region, Result};
use yonder_workers::Context;

use super::{Board, persist};
use crate::layout::{read_all, write_all};
use crate::wire::{BARRIER_LABEL, board_label};

pub struct Regions {
    /// Each worker's two slots.
    regions: Vec<Region>,
    index: usize,
    barrier: Barrier,
}

impl Regions {
    pub fn open(context: &Context) -> Result<Self> {
        let (client, workers) = (context.client(), context.workers());
        let open = |worker| client.open(&context.region_name(&board_label(worker)));
        Ok(Self {
            regions: (0..workers).map(open).collect::<Result<_>>()?,
            index: context.index(),
            barrier: client.barrier(&context.region_name(BARRIER_LABEL), workers as u32)?,
        })
    }

    fn slot(&self, worker: usize, side: usize) -> (&Region, u64) {
        (&self.regions[worker], self.regions[worker].size() / 2 * side as u64)
    }
}

impl Board for Regions {
    fn post(&mut self, side: usize, [first, second]: [&[u8]; 2]) -> Result<()> {
        let (region, start) = self.slot(self.index, side);
        write_all(region, start, first)?;
        write_all(region, start + first.len() as u64, second)
    }

    fn meet(&mut self) -> Result<()> {
        persist(|| self.barrier.wait())
    }

    fn read(&mut self, worker: usize, side: usize, offset: usize, into: &mut [u8]) -> Result<()> {
        let (region, start) = self.slot(worker, side);
        read_all(region, start + offset as u64, into)
    }
}
