//! Ending the reservations of writers that have died or paused.
//!
//! Nobody knows where such a reservation ends, or how many there are in a row. So every cell is
//! skipped by itself, and a commit competes with that on the mark of its first cell. Time only
//! decides when to begin: a writer that is skipped too early finds out, and reserves again.

use std::ops::Range;
use std::time::{Duration, Instant};

use yonder::{Batch, Result};

use crate::chunk::{Found, Window, unless_freed};
use crate::mark::{HALF, Mark, SKIPPED};
use crate::record;
use crate::ring::Ring;

const GRACE: Duration = Duration::from_millis(250);
/// A long record takes time to send, and would otherwise be skipped at every attempt.
const GRACE_PER_MIB: Duration = Duration::from_millis(50);

/// Since when everything below a position has been reserved. Holes that are old share one wait.
#[derive(Default)]
pub struct Patience(Option<(Instant, u64)>);

impl Patience {
    /// Ends what is unfinished in `hole`, if its writers have had their time. False if not.
    pub fn resolve(&mut self, ring: &Ring, hole: Range<u64>) -> Result<bool> {
        let Some((since, below)) = self.0.filter(|it| hole.start < it.1) else {
            self.0 = Some((Instant::now(), ring.tail()?));
            return Ok(false);
        };
        let len = (hole.end - hole.start).min(record::span(ring.most_entries()));
        if since.elapsed() < GRACE + GRACE_PER_MIB.mul_f64(len as f64 / f64::from(1 << 20)) {
            return Ok(false);
        }
        step!("overdue");
        skip(ring, hole.start..hole.end.min(below))?;
        Ok(true)
    }
}

fn skip(ring: &Ring, mut range: Range<u64>) -> Result<()> {
    let mut bytes = vec![];
    while !range.is_empty() {
        let number = ring.shape.chunk_at(range.start);
        match ring.window(range.clone(), &mut bytes)? {
            Found::Ready(window) => {
                step!("seen");
                skip_empty(&window)?;
                step!("skipped");
                let mut prepared = window.marks().filter(|it| it.2 == Mark::Prepared);
                prepared.try_for_each(|it| settle(ring, it.0))?;
                range.start = window.end();
            }
            Found::Early if crate::cleaner::open_swept(ring, number)? => {}
            Found::Early | Found::Gone => range.start = ring.shape.range(number).end,
        }
    }
    Ok(())
}

fn skip_empty(window: &Window) -> Result<()> {
    let empty = window.marks().filter(|it| it.2 == Mark::Empty);
    let mut swaps: Vec<_> = empty.map(|(position, word, _)| (position, word, 0)).collect();
    let (mut batch, chunk) = (Batch::new(), &window.chunk);
    for (position, word, former) in &mut swaps {
        batch.compare_swap(&chunk.region, chunk.offset(*position), *word, *word | SKIPPED, former);
    }
    unless_freed(batch.run()).map(drop)
}

/// Finishes the commit of a prepared record for its writer, or skips one that a restart has torn.
pub fn settle(ring: &Ring, position: u64) -> Result<()> {
    let Found::Ready(chunk) = ring.find(ring.shape.chunk_at(position))? else { return Ok(()) };
    let Some(word) = chunk.word(position)? else { return ring.check_gone(chunk.number) };
    let mut cells = vec![];
    if Mark::of(word, chunk.age) != Mark::Prepared || !ring.load(position, &mut cells)? {
        return Ok(());
    }
    let is_whole = record::gather(&cells, position, &mut vec![]);
    if is_whole {
        persist(ring, position..position + cells.len() as u64)?;
        step!("helped");
    } else {
        tracing::warn!("log {:?}: dropped a commit at {position} that a crash tore", ring.name);
    }
    let verdict = if is_whole { word + HALF } else { word | SKIPPED };
    unless_freed(chunk.region.compare_swap(chunk.offset(position), word, verdict))?;
    step!("settled");
    persist(ring, position..position + 8)
}

fn persist(ring: &Ring, range: Range<u64>) -> Result<()> {
    let numbers = ring.shape.chunk_at(range.start)..=ring.shape.chunk_at(range.end - 1);
    for number in numbers.filter(|_| ring.is_durable()) {
        if let Found::Ready(chunk) = ring.find(number)? {
            let (start, end) = (range.start.max(chunk.range.start), range.end.min(chunk.range.end));
            if unless_freed(chunk.region.persist(chunk.offset(start), end - start))?.is_none() {
                ring.check_gone(number)?;
            }
        }
    }
    Ok(())
}
