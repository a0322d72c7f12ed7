//! What a master and its workers say to each other.

use serde::{Deserialize, Serialize};
use yonder::{Error, ErrorKind, Result};

use crate::layout::Share;
use crate::{Engine, Program, board};

/// Of these messages, the parts' layout and the bulletins.
const VERSION: u32 = 1;
/// Keeps sizes in bytes far from overflowing.
const MAX_ARCS: u64 = 1 << 56;

/// The kind of job that runs `P`. A worker refuses a kind that it doesn't know, and names those it does.
pub fn kind<P: Program>() -> String {
    format!("graph {VERSION}: {}", P::NAME)
}

pub const BARRIER_LABEL: &str = "steps";

pub fn part_label(worker: usize) -> String {
    format!("part{worker}")
}

pub fn board_label(worker: usize) -> String {
    format!("board{worker}")
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Load(Plan),
    /// Asks whether the host has this much memory to spare for so many workers.
    Fit {
        bytes: u64,
        workers: usize,
    },
    Run,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub engine: Engine,
    pub shares: Vec<Share>,
    /// What the master takes the program for.
    pub shape: Shape,
}

impl Plan {
    /// The size of each of a worker's two slots. A sole worker has none.
    pub fn slot_len(&self, worker: usize) -> Option<usize> {
        let own = self.shares[worker].own.len();
        (self.shares.len() > 1).then(|| board::slot_len(own, self.shape.signal_len))
    }

    /// Checks that the shares follow each other, and gives the number of vertices.
    pub fn vertices(&self, workers: usize) -> Result<u32> {
        let follow = |end: u32, Share { own, arcs }: &Share| {
            (own.start == end && own.start <= own.end && *arcs < MAX_ARCS).then_some(own.end)
        };
        let end = self.shares.iter().try_fold(0, follow);
        end.filter(|_| self.shares.len() == workers).ok_or_else(|| malformed("plan"))
    }
}

/// What a program's regions depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub state_len: usize,
    pub signal_len: usize,
    pub is_weighted: bool,
}

impl Shape {
    pub fn of<P: Program>() -> Self {
        let (state_len, signal_len) = (size_of::<P::State>(), size_of::<P::Signal>());
        Self { state_len, signal_len, is_weighted: P::IS_WEIGHTED }
    }
}

/// A worker's answer.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub steps: u64,
    pub visits: u64,
}

#[cold]
pub fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("a graph job met a malformed {what}"))
}
