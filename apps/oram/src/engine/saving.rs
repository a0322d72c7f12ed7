//! Creating, saving and reopening.

use yonder::Result;

use super::reshuffle::WINDOW_LEN;
use super::{Engine, Step};
use crate::file::StateFile;
use crate::holder::Holder;
use crate::state::State;
use crate::tree::{STEP_LEN, check_stamp};

impl<H: Holder> Engine<H> {
    /// Fills the tree of a new state with zeros, and saves.
    pub fn create(state: State, holder: H, file: StateFile, stash_limit: usize) -> Result<Self> {
        let mut engine = Self::new(state, holder, file, stash_limit)?;
        let State { shape, versions, id, generation, .. } = &mut engine.state;
        engine.tree.stamp(*id, *generation)?;
        for buckets in Vec::from_iter(0..shape.buckets()).chunks(shape.buckets_in(STEP_LEN)) {
            engine.tree.write(
                versions,
                buckets,
                &mut vec![0; buckets.len() * shape.bucket_len()],
            )?;
        }
        engine.save(true).map(|()| engine)
    }

    pub fn open(state: State, holder: H, file: StateFile, stash_limit: usize) -> Result<Self> {
        let was_left_open = state.is_open;
        let mut engine = Self::new(state, holder, file, stash_limit)?;
        // Before any bucket is written. This outdates every copy of the file, and marks it as open.
        engine.save(true)?;
        if was_left_open {
            engine.reshuffle(WINDOW_LEN)?;
            engine.save(true)?;
        }
        Ok(engine)
    }

    /// Unless it `stays_open`, no access may follow.
    pub fn save(&mut self, stays_open: bool) -> Result<()> {
        self.finish()?;
        self.tree.secure(&self.state.versions).map_err(|cause| cause.uncertain(false))?;
        self.commit(stays_open)
    }

    pub(super) fn commit(&mut self, stays_open: bool) -> Result<()> {
        check_stamp(&mut self.tree.holder, self.state.id, self.state.generation)?;
        let draft = self.file.draft(&self.state.encode_next(stays_open))?;
        self.unfinished = Some(Step::Save);
        self.file.commit(draft).map_err(|cause| cause.uncertain(true))?;
        let State { generation, versions, id, .. } = &mut self.state;
        *generation += 1;
        versions.iter_mut().for_each(|version| version.is_saved = true);
        self.tree.stamp(*id, *generation).map_err(|cause| cause.uncertain(true))?;
        self.unfinished = None;
        Ok(())
    }
}
