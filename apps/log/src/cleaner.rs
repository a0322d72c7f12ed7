//! Making room. Any handle cleans when it needs to, and several may at once.
//!
//! A chunk's region is used again only if every reservation in it was committed, since then no write
//! can still be on its way there. Any other is freed, which shuts out the writers that were skipped.

use yonder::Result;

use crate::chunk::Found;
use crate::control::{HEAD, SWEPT};
use crate::holes::Patience;
use crate::mark::{self, CELL, Mark};
use crate::ring::Ring;
use crate::{record, search};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    Made,
    /// The oldest entries have not been trimmed.
    Full,
    /// A writer has not finished with the oldest chunk.
    Held,
}

#[derive(Default)]
pub struct Cleaner {
    sweep: Option<Sweep>,
    patience: Patience,
    /// A position that the entries are known to reach.
    end: u64,
}

/// A walk over the marks of the oldest chunk, which goes on where it had to stop.
#[derive(Clone, Copy)]
struct Sweep {
    from: u64,
    cursor: u64,
    last_record: Option<u64>,
    is_tainted: bool,
}

/// Makes a chunk ready if the one before it in its place has been swept. False if that has not.
pub fn open_swept(ring: &Ring, number: u64) -> Result<bool> {
    if let Some(old) = number.checked_sub(ring.shape.places) {
        if ring.swept()? < ring.shape.range(old).end {
            return Ok(false);
        }
        // A restart can have set the seat back by a lap that nobody wrote in.
        let seat = ring.seat(number)?;
        if seat.lap < ring.lap(number) {
            ring.renew(number, true)?;
            ring.retire(seat.lap * ring.shape.places + number % ring.shape.places, false)?;
        }
    }
    ring.renew(number, true)?;
    Ok(true)
}

impl Cleaner {
    /// Takes a step towards making a chunk ready. It never waits.
    pub fn prepare(&mut self, ring: &Ring, number: u64) -> Result<Progress> {
        if open_swept(ring, number)? {
            return Ok(Progress::Made);
        }
        let from = ring.swept()?;
        let oldest = ring.shape.chunk_at(from);
        if oldest + ring.shape.places > number {
            return Ok(Progress::Made);
        }
        if !ring.shape.overwrites && self.is_kept(ring, oldest)? {
            return Ok(Progress::Full);
        }
        let fresh = Sweep { from, cursor: from, last_record: None, is_tainted: false };
        let mut sweep = self.sweep.take().filter(|it| it.from == from).unwrap_or(fresh);
        let progress = self.sweep(ring, oldest, &mut sweep)?;
        self.sweep = Some(sweep);
        Ok(progress)
    }

    /// Makes room of the chunks below `head`, as far as that needs no wait.
    pub fn reclaim(&mut self, ring: &Ring, head: u64) -> Result<()> {
        for old in ring.shape.chunk_at(ring.swept()?)..ring.shape.chunk_at(head) {
            while !open_swept(ring, old + ring.shape.places)? {
                if self.prepare(ring, old + ring.shape.places)? != Progress::Made {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Whether entries await their trim. Space that only dead writers took needs none.
    fn is_kept(&mut self, ring: &Ring, number: u64) -> Result<bool> {
        let head = ring.head()?;
        if head >= ring.shape.range(number).end {
            return Ok(false);
        }
        if self.end <= head {
            self.end = search::end(ring)?;
        }
        Ok(self.end > head)
    }

    fn sweep(&mut self, ring: &Ring, number: u64, sweep: &mut Sweep) -> Result<Progress> {
        let (end, mut bytes) = (ring.shape.range(number).end, vec![]);
        while sweep.cursor < end {
            let window = match ring.window(sweep.cursor..end, &mut bytes)? {
                Found::Ready(window) => window,
                Found::Early => return open_swept(ring, number).map(|_| Progress::Made),
                Found::Gone => break,
            };
            if ring.swept()? != sweep.from {
                return Ok(Progress::Made);
            }
            for (position, word, mark) in window.marks() {
                let seen = match mark {
                    Mark::Unknown => ring.mark_at(position)?.unwrap_or((word, mark)),
                    _ => (word, mark),
                };
                if !sweep.pass(seen) {
                    return self.wait_for(ring, position);
                }
            }
        }
        step!("swept");
        finish(ring, number, sweep)
    }

    fn wait_for(&mut self, ring: &Ring, hole: u64) -> Result<Progress> {
        let most = search::reach(ring)?.min(hole + record::span(ring.most_entries()));
        let next = search::next_record(ring, hole + CELL..most)?.unwrap_or(most.max(hole + CELL));
        Ok(if self.patience.resolve(ring, hole..next)? { Progress::Made } else { Progress::Held })
    }
}

impl Sweep {
    /// Takes in the mark at the cursor. False if its writer has not finished.
    #[inline]
    fn pass(&mut self, (word, mark): (u64, Mark)) -> bool {
        let owner = self.cursor.checked_sub(mark::back(word) * CELL);
        match mark {
            Mark::Empty | Mark::Prepared => return false,
            Mark::Committed => self.last_record = Some(self.cursor),
            Mark::Inner if owner.is_some() && owner == self.last_record => {}
            Mark::Inner | Mark::Skipped | Mark::Unknown => self.is_tainted = true,
        }
        self.cursor += CELL;
        true
    }
}

/// Gives up a chunk. Each step leaves a state from which any other cleaner can go on.
fn finish(ring: &Ring, number: u64, sweep: &Sweep) -> Result<Progress> {
    // The last record may run on into later chunks, and is read through its first cell.
    let entries_end = match sweep.last_record {
        Some(position) => ring.span_at(position)?.map_or(0, |span| position + span),
        None => 0,
    };
    if ring.swept()? != sweep.from {
        return Ok(Progress::Made);
    }
    if ring.shape.overwrites {
        ring.raise(HEAD, entries_end)?;
        step!("trimmed");
    } else if ring.head()? < entries_end {
        return Ok(Progress::Full);
    }
    if ring.is_durable() {
        // So that after a restart it still tells the readers that have been passed.
        ring.control.persist(HEAD, 8)?;
    }
    if sweep.is_tainted {
        // Before the sweep is published, after which others would take the region for clean.
        ring.retire(number, true)?;
    }
    ring.raise(SWEPT, entries_end.max(ring.shape.range(number).end))?;
    step!("published");
    Ok(Progress::Made)
}
