//! Taking space from the board's free runs, with no server.

use std::collections::BTreeSet;

use yonder::{Batch, Error, Result, error};

use super::Direct;
use super::board::{RUNS, WANTED};
use crate::chunks::{broken, run};
use crate::place::Place;
use crate::registry::OWNER;

/// What this client last saw of the runs, each as its length, its index and itself. They only shrink.
#[derive(Default)]
pub struct Space(Option<BTreeSet<(u64, u64, Place)>>);

impl Direct {
    /// The best fit, if there is any.
    pub(super) fn take_space(&self, len: u64) -> Result<Option<Place>> {
        let (board, mut space) = (&self.ground.board.region, self.space.lock());
        let runs = match &mut space.0 {
            Some(runs) => runs,
            none => none.insert(self.read_runs()?),
        };
        while let Some(&(_, index, seen)) = runs.range((len, 0, Place::default())..).next() {
            let ((taken, rest), mut now) = (seen.split(len), 0);
            run(
                Batch::new().compare_swap(board, RUNS + 8 * index, seen.0, rest.0, &mut now),
                "take",
            )?;
            let left = if now == seen.0 { rest } else { Place(now) };
            runs.remove(&(seen.len(), index, seen));
            runs.insert((left.len(), index, left));
            if now == seen.0 {
                return Ok(Some(taken));
            }
        }
        Ok(None)
    }

    fn read_runs(&self) -> Result<BTreeSet<(u64, u64, Place)>> {
        let runs = self.layout.read_runs(&self.ground.board.region).map_err(broken)?;
        Ok((0..).zip(runs).map(|(index, run)| (run.len(), index, run)).collect())
    }

    /// Asks the server for room, and returns the error that makes the caller wait for that, if it may help.
    pub(super) fn ask_for_room(&self, len: u64, has_asked: bool) -> Error {
        let ask = || {
            if let Some(shortage) = self.shortage.as_ref().filter(|_| has_asked) {
                return Err(error!(OutOfMemory, "{shortage}"));
            }
            if self.ground.registry.get(OWNER)?.is_none() {
                return Err(error!(
                    OutOfMemory,
                    "the store is full; run `yonder store serve` to grow it"
                ));
            }
            run(Batch::new().write(&self.ground.board.region, WANTED, &len.to_le_bytes()), "ask")
        };
        ask().err().unwrap_or_else(|| error!(Busy, "the store is full, and has yet to grow"))
    }
}
