//! Path ORAM's accesses, and how each is taken up again after a failure.

#[cfg(test)]
mod mock;
mod reshuffle;
mod saving;
#[cfg(test)]
mod tests;

use yonder::{Result, error};

use crate::file::StateFile;
use crate::holder::Holder;
use crate::positions::STASHED;
use crate::random::Random;
use crate::state::State;
use crate::tree::Tree;

/// How many paths one call rewrites to make room in the stash.
const MOST_EVICTIONS: usize = 32;

pub struct Engine<H> {
    pub state: State,
    pub tree: Tree<H>,
    pub file: StateFile,
    pub random: Random,
    /// How many paths have been rewritten.
    pub full_accesses: u64,
    stash_limit: usize,
    unfinished: Option<Step>,
    /// Room for one path.
    buffer: Vec<u8>,
}

/// What the holder may have seen a part of. The next call does it first, whatever that call is for,
/// so the holder cannot tell a retry from any other call.
#[derive(Clone, Copy)]
enum Step {
    /// Reading a path, for a block whose leaf is then known and must change.
    Fetch { leaf: u32, block: Option<usize> },
    /// Writing a path back. Its blocks are in the stash meanwhile.
    Evict { leaf: u32 },
    /// Replacing the file. Until then either copy of a bucket may be the saved one.
    Save,
}

impl<H: Holder> Engine<H> {
    fn new(state: State, holder: H, file: StateFile, stash_limit: usize) -> Result<Self> {
        Ok(Self {
            tree: Tree::new(holder, state.shape, &state.key)?,
            buffer: vec![0; state.shape.path(0).count() * state.shape.bucket_len()],
            random: Random::default(),
            full_accesses: 0,
            unfinished: None,
            state,
            file,
            stash_limit,
        })
    }

    pub fn read(&mut self, block: usize, into: &mut [u8]) -> Result<()> {
        let leaf = self.bring_in(block)?;
        into.copy_from_slice(self.state.positions.stashed(block));
        self.evict(leaf)
    }

    /// After a failure the block is as it was.
    pub fn write(&mut self, block: usize, from: &[u8]) -> Result<()> {
        let leaf = self.bring_in(block)?;
        let former = self.state.positions.replace(block, from.to_vec());
        self.evict(leaf).inspect_err(|_| drop(self.state.positions.replace(block, former)))
    }

    pub fn read_one_sided(&mut self, block: usize, into: &mut [u8]) -> Result<()> {
        self.finish()?;
        let State { shape, versions, positions, .. } = &self.state;
        into.copy_from_slice(match positions.place(block).slot {
            STASHED => positions.stashed(block),
            slot => {
                self.tree.read_slot(
                    versions,
                    slot as usize,
                    &mut self.buffer[..shape.slot_len()],
                )?;
                &self.buffer[..shape.block_size]
            }
        });
        Ok(())
    }

    /// Completes what a failed call has left.
    pub fn finish(&mut self) -> Result<()> {
        match self.unfinished {
            None => Ok(()),
            Some(Step::Fetch { leaf, block }) => {
                self.fetch(leaf, block).and_then(|()| self.evict(leaf))
            }
            Some(Step::Evict { leaf }) => self.evict(leaf),
            Some(Step::Save) => self.commit(true),
        }
    }

    /// Gets a block into the stash, and returns the leaf whose path must be written back.
    fn bring_in(&mut self, block: usize) -> Result<u32> {
        self.finish()?;
        self.make_room()?;
        let leaf = self.state.positions.place(block).leaf;
        self.fetch(leaf, Some(block)).map(|()| leaf)
    }

    /// An access leaves at most one more block in the stash, and rewriting a path for no block none.
    fn make_room(&mut self) -> Result<()> {
        let mut evictions = 0..MOST_EVICTIONS;
        while self.state.positions.stash().len() >= self.stash_limit {
            if evictions.next().is_none() {
                return Err(error!(
                    Busy,
                    "the stash is full, at a limit of {} blocks. Nothing is lost: try again, or \
                     reopen with a higher stash_limit",
                    self.stash_limit
                ));
            }
            let leaf = self.random.leaf(self.state.shape)?;
            self.fetch(leaf, None)?;
            self.evict(leaf)?;
        }
        Ok(())
    }

    fn fetch(&mut self, leaf: u32, block: Option<usize>) -> Result<()> {
        let State { shape, versions, positions, .. } = &mut self.state;
        let (path, next_leaf) = (Vec::from_iter(shape.path(leaf)), self.random.leaf(*shape)?);
        self.unfinished = Some(Step::Fetch { leaf, block });
        self.tree.read(versions, &path, &mut self.buffer)?;
        positions.absorb(&path, &self.buffer);
        if let Some(block) = block {
            positions.remap(block, next_leaf);
        }
        self.unfinished = Some(Step::Evict { leaf });
        Ok(())
    }

    fn evict(&mut self, leaf: u32) -> Result<()> {
        let State { shape, versions, positions, .. } = &mut self.state;
        let path = Vec::from_iter(shape.path(leaf));
        let packed = positions.pack(leaf, &mut self.buffer);
        self.tree.write(versions, &path, &mut self.buffer)?;
        positions.release(&path, &packed);
        self.unfinished = None;
        self.full_accesses += 1;
        Ok(())
    }
}
