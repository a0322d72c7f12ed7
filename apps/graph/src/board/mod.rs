//! Where workers show each other their signals. This is all that the two engines differ in.
//!
//! Each worker has two slots, which it posts to in turn. Nobody can be a whole step behind, so a
//! slot is never written while it is read, and one barrier a step is enough.

pub mod bulletin;
mod regions;
mod spaces;

use std::ops::Range;

use bytemuck::Pod;
pub use regions::Regions;
pub use spaces::Spaces;
use yonder::{ErrorKind, Result};

use self::bulletin::{HEAD_LEN, Head};
use crate::{Step, TOTALS};

/// A post is first read this far, so that a short one takes a single round trip.
const GLANCE: usize = 512;
/// Slots start at multiples of this, so that no page is written while it is read.
const ALIGNMENT: usize = 64 << 10;

/// The slots of all workers, as one of them sees them.
pub trait Board {
    /// Fills the start of an own slot with one piece after the other.
    fn post(&mut self, side: usize, pieces: [&[u8]; 2]) -> Result<()>;

    /// Waits until all have posted.
    fn meet(&mut self) -> Result<()>;

    fn read(&mut self, worker: usize, side: usize, offset: usize, into: &mut [u8]) -> Result<()>;
}

/// The size of each slot of a worker with `own` vertices.
pub fn slot_len(own: usize, signal_len: usize) -> usize {
    (HEAD_LEN + own * bulletin::change_len(signal_len)).next_multiple_of(ALIGNMENT)
}

/// Waits at a barrier for as long as the others' steps take. The master ends the job, and so the
/// wait, if one of them dies or falls silent.
fn persist<T>(mut wait: impl FnMut() -> Result<T>) -> Result<()> {
    loop {
        match wait() {
            Err(error) if error.kind() == ErrorKind::TimedOut && !error.may_have_happened() => {
                yonder::check_interrupt()?;
            }
            outcome => return outcome.map(drop),
        }
    }
}

/// What all workers have posted in a step.
pub struct News {
    pub totals: [f64; TOTALS],
    /// Whether any has posted all of its signals.
    pub is_dense: bool,
    /// Whether none has changed a signal, or has work left.
    pub is_quiet: bool,
}

/// One worker's posts and reads.
pub struct Exchange {
    /// A sole worker has nobody to tell.
    board: Option<Box<dyn Board>>,
    index: usize,
    posts: Vec<Post>,
    bytes: Vec<u8>,
}

/// A worker's latest post.
struct Post {
    own: Range<usize>,
    head: Head,
    glance: [u8; GLANCE],
}

impl Exchange {
    pub fn new<'a>(
        board: Option<Box<dyn Board>>,
        index: usize,
        owns: impl Iterator<Item = &'a Range<u32>>,
    ) -> Self {
        let owns = owns.map(|own| own.start as usize..own.end as usize);
        let posts = owns.map(|own| Post { own, head: Head::default(), glance: [0; GLANCE] });
        Self { board, index, posts: posts.collect(), bytes: vec![] }
    }

    pub fn workers(&self) -> usize {
        self.posts.len()
    }

    pub fn post_all<S: Pod>(&mut self, step: &Step, signals: &[S]) -> Result<News> {
        let head = Head { step: step.number, changes: None, is_busy: false, totals: step.totals };
        self.bytes.clear();
        self.bytes.extend(head.encode());
        self.post(head, bytemuck::cast_slice(signals))
    }

    pub fn post_some<S: Pod>(
        &mut self,
        step: &Step,
        is_busy: bool,
        changes: impl Iterator<Item = (u32, S)>,
    ) -> Result<News> {
        self.bytes.resize(HEAD_LEN, 0);
        let push = |(own, signal)| bulletin::push_change(&mut self.bytes, own, &signal);
        let changes = Some(changes.map(push).count() as u64);
        let head = Head { step: step.number, changes, is_busy, totals: step.totals };
        self.bytes[..HEAD_LEN].copy_from_slice(&head.encode());
        self.post(head, &[])
    }

    fn post(&mut self, head: Head, rest: &[u8]) -> Result<News> {
        self.posts[self.index].head = head;
        if let Some(board) = &mut self.board {
            board.post(side(&head), [&self.bytes, rest])?;
            board.meet()?;
            for (worker, post) in self.posts.iter_mut().enumerate().filter(|it| it.0 != self.index)
            {
                board.read(worker, side(&head), 0, &mut post.glance)?;
                post.head = Head::decode(&post.glance, head.step, post.own.len())?;
            }
        }
        let heads = || self.posts.iter().map(|post| &post.head);
        Ok(News {
            // Every worker adds in the same order, and so comes to the same decisions.
            totals: std::array::from_fn(|total| heads().map(|head| head.totals[total]).sum()),
            is_dense: heads().any(|head| head.changes.is_none()),
            is_quiet: heads().all(|head| head.changes == Some(0) && !head.is_busy),
        })
    }

    /// Stores the others' signals, and tells of each in a sparse post its vertex, old and new value.
    #[inline]
    pub fn receive<S: Pod>(
        &mut self,
        signals: &mut [S],
        mut changed: impl FnMut(u32, [S; 2]) -> Result<()>,
    ) -> Result<()> {
        let Some(board) = &mut self.board else { return Ok(()) };
        // Each starts with its neighbour, so that not all read from one node at once.
        for worker in (self.index + 1..self.posts.len()).chain(0..self.index) {
            let post = &self.posts[worker];
            let mut read = |into: &mut [u8]| match post.glance[HEAD_LEN..].get(..into.len()) {
                Some(known) => {
                    into.copy_from_slice(known);
                    Ok(())
                }
                None => board.read(worker, side(&post.head), HEAD_LEN, into),
            };
            let (first, signals) = (post.own.start as u32, &mut signals[post.own.clone()]);
            let Some(changes) = post.head.changes else {
                read(bytemuck::cast_slice_mut(signals))?;
                continue;
            };
            self.bytes.resize(changes as usize * bulletin::change_len(size_of::<S>()), 0);
            read(&mut self.bytes)?;
            bulletin::take_changes(&self.bytes, signals, |own, change| {
                changed(first + own, change)
            })?;
        }
        Ok(())
    }
}

fn side(head: &Head) -> usize {
    (head.step % 2) as usize
}
