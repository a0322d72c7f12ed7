//! Slots in distributed shared memory, which are written and read by plain stores and loads.
//!
//! Each worker is the home of a space with its own two slots, so a release crosses no link, and a
//! worker with few vertices takes little room.

use yonder::{Barrier, Result};
use yonder_dsm::{Home, OpenOptions, Space, SpaceOptions};
use yonder_workers::Context;

use super::{Board, persist};
use crate::wire::{BARRIER_LABEL, board_label};

/// The most bytes of one release, which the home keeps a copy of until it is whole.
const RELEASE: usize = 1 << 20;

pub struct Spaces {
    /// Each worker's two slots.
    spaces: Vec<Space>,
    index: usize,
    barrier: Barrier,
    _home: Home,
}

impl Spaces {
    pub fn open(context: &Context, slot_len: usize) -> Result<Self> {
        let (client, index, workers) = (context.client(), context.index(), context.workers());
        let name = |worker| context.region_name(&board_label(worker));
        let home = Home::create(client, &name(index), &SpaceOptions::new(2 * slot_len))?;
        let barrier = client.barrier(&context.region_name(BARRIER_LABEL), workers as u32)?;
        persist(|| barrier.wait())?;
        // A touch of a dead home's page would kill this worker too, where a pull only fails.
        let options = OpenOptions::new().explicit_pull().any_address();
        let options = options.cache(yonder_dsm::MAX_SPACE_SIZE);
        let open = |worker| Space::open_with(client, &name(worker), &options);
        let spaces = (0..workers).map(open).collect::<Result<_>>()?;
        Ok(Self { spaces, index, barrier, _home: home })
    }

    fn slot(&self, worker: usize, side: usize) -> (&Space, usize) {
        (&self.spaces[worker], self.spaces[worker].size() / 2 * side)
    }
}

impl Board for Spaces {
    fn post(&mut self, side: usize, pieces: [&[u8]; 2]) -> Result<()> {
        let ((space, mut at), [mut first, mut second]) = (self.slot(self.index, side), pieces);
        while let len @ 1.. = RELEASE.min(first.len() + second.len()) {
            let mut guard = space.overwrite(at..at + len)?;
            let (start, end) = guard.as_mut_slice::<u8>().split_at_mut(len.min(first.len()));
            start.copy_from_slice(&first[..start.len()]);
            end.copy_from_slice(&second[..end.len()]);
            (first, second) = (&first[start.len()..], &second[end.len()..]);
            guard.release()?;
            at += len;
        }
        Ok(())
    }

    fn meet(&mut self) -> Result<()> {
        persist(|| self.barrier.wait())?;
        let mut others = self.spaces.iter().enumerate().filter(|it| it.0 != self.index);
        others.try_for_each(|(_, space)| space.refresh())
    }

    fn read(&mut self, worker: usize, side: usize, offset: usize, into: &mut [u8]) -> Result<()> {
        let (space, start) = self.slot(worker, side);
        let range = start + offset..start + offset + into.len();
        space.pull(range.clone())?;
        // SAFETY: the slot's owner writes it next after a barrier that this worker has yet to reach,
        // and no other thread here has the space.
        into.copy_from_slice(unsafe { space.slice(range) }?);
        Ok(())
    }
}
