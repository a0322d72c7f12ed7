//! Committing a record: reserve its space, write it, and add to its mark.

use std::ops::Range;
use std::time::Duration;

use yonder::{Backoff, Batch, Error, ErrorKind, Result, error};

use crate::chunk::{Chunk, Found, unless_freed};
use crate::cleaner::{Cleaner, Progress};
use crate::control::{OPEN, TAIL, checked};
use crate::mark::{CELL, COMMIT, HALF, Mark};
use crate::record::{self, Draft};
use crate::ring::Ring;

/// How long others leave the cleaning to the writer that first needed a chunk.
const DEFERENCE: Duration = Duration::from_millis(20);

/// What one thread needs to commit.
#[derive(Default)]
pub struct Writer {
    pub draft: Draft,
    cells: Vec<u8>,
    /// The chunks of the last reservation. The next usually falls in the last of them.
    chunks: Vec<Chunk>,
    pub cleaner: Cleaner,
    /// Its last attempt found no room, and perhaps could not give its reservation back.
    was_refused: bool,
    /// The mark of its last commit, which is on the disk only as prepared.
    unsaved: Option<(Chunk, u64)>,
}

impl Writer {
    /// Commits the draft, and returns its position.
    #[inline]
    pub fn commit(&mut self, ring: &Ring, wait: &mut Backoff) -> Result<u64> {
        loop {
            if let Some(start) = self.reserve(ring, wait).map_err(did_not_happen)?
                && self.fill(ring, start)?
            {
                return Ok(start);
            }
            self.chunks.clear();
            if !wait.pause()? {
                let timeout = wait.timeout();
                return Err(error!(
                    TimedOut,
                    "for {timeout:?}, each attempt was skipped as too slow"
                ));
            }
        }
    }

    /// Takes space, and finds its chunks. None if it has been skipped and cleaned away meanwhile.
    #[inline]
    fn reserve(&mut self, ring: &Ring, wait: &mut Backoff) -> Result<Option<u64>> {
        let span = record::span(self.draft.len());
        if self.was_refused {
            self.await_chunk(ring, ring.shape.chunk_at(ring.tail()? + span - 1), true, wait)?;
            self.was_refused = false;
        }
        let start = checked(ring.control.fetch_add(TAIL, span)? & !OPEN)?;
        step!("reserved");
        if let [chunk] = &self.chunks[..]
            && chunk.range.start <= start
            && start + span <= chunk.range.end
        {
            return Ok(Some(start));
        }
        let found = self.find_chunks(ring, start..start + span, wait);
        if found.is_err() {
            self.was_refused = true;
            // That fails if another has reserved since, and readers then skip the hole.
            let _ = ring.control.compare_swap(TAIL, OPEN | (start + span), OPEN | start);
            step!("returned");
        }
        Ok(found?.then_some(start))
    }

    #[cold]
    fn find_chunks(&mut self, ring: &Ring, space: Range<u64>, wait: &mut Backoff) -> Result<bool> {
        self.chunks.clear();
        for number in ring.shape.chunk_at(space.start)..=ring.shape.chunk_at(space.end - 1) {
            let is_first = ring.shape.range(number).start >= space.start;
            let Some(chunk) = self.await_chunk(ring, number, is_first, wait)? else {
                return Ok(false);
            };
            self.chunks.push(chunk);
        }
        step!("found");
        Ok(true)
    }

    fn await_chunk(
        &mut self,
        ring: &Ring,
        number: u64,
        is_first: bool,
        wait: &mut Backoff,
    ) -> Result<Option<Chunk>> {
        let mut cleaning = Backoff::new(wait.timeout().max(ring.client.timeout()));
        loop {
            match ring.find(number)? {
                Found::Ready(chunk) => return Ok(Some(chunk)),
                Found::Gone => return Ok(None),
                Found::Early => {}
            }
            let progress = match is_first || wait.waited() >= DEFERENCE.min(wait.timeout() / 2) {
                true => self.cleaner.prepare(ring, number),
                false => Ok(Progress::Held),
            };
            let may_go_on = match &progress {
                Ok(Progress::Made) => !cleaning.is_over(),
                // The region that is being replaced may not have given its memory back yet.
                Err(cause) => cause.kind() == ErrorKind::OutOfMemory && wait.pause()?,
                Ok(_) => wait.pause()?,
            };
            if !may_go_on {
                return Err(no_room(progress?, wait.timeout()));
            }
        }
    }

    /// Writes and commits the draft at `start`. False if its reservation has been skipped.
    #[inline]
    fn fill(&mut self, ring: &Ring, start: u64) -> Result<bool> {
        self.draft.lay_out(start, &mut self.cells);
        let (space, first) = (start..start + self.cells.len() as u64, &self.chunks[0]);
        for chunk in &self.chunks {
            let part = inside(&space, chunk, start);
            record::mark_inner(&mut self.cells[part.clone()], part.start as u64 / CELL, chunk.age);
        }
        let add = if ring.is_durable() { HALF } else { COMMIT };
        // An operation on a freed region does nothing, and the addition is the last.
        let Some(former) = unless_freed(self.send(&space, add))? else {
            return ring.check_gone(first.number).map(|()| false);
        };
        step!("marked");
        let is_mine = Mark::of(former, first.age) == Mark::Empty
            && Mark::of(former + add, first.age).starts_record();
        if is_mine && ring.is_durable() {
            self.persist(ring, &space, former + HALF)?;
        }
        Ok(is_mine)
    }

    /// Writes all but the first mark, then adds to that and returns its former value.
    #[inline]
    fn send(&self, space: &Range<u64>, add: u64) -> Result<u64> {
        let (first, mut former) = (&self.chunks[0], 0);
        let (region, mark) = (&first.region, first.offset(space.start));
        if self.chunks.len() == 1 && !region.is_mapped() {
            let mut batch = Batch::ordered();
            batch.write(region, mark + 8, &self.cells[8..]);
            batch.fetch_add(region, mark, add, &mut former).run()?;
            return Ok(former);
        }
        for chunk in &self.chunks {
            let part = inside(&(space.start + 8..space.end), chunk, space.start);
            let offset = chunk.offset(space.start + part.start as u64);
            chunk.region.write(offset, &self.cells[part]).map_err(did_not_happen)?;
            step!("written");
        }
        region.fetch_add(mark, add)
    }

    /// Takes a prepared record to the disk, and only then shows it to readers.
    fn persist(&mut self, ring: &Ring, space: &Range<u64>, prepared: u64) -> Result<()> {
        // That rides along if it can. It lets a restart tell damage from a commit that was torn.
        if self.unsaved.as_ref().is_some_and(|it| it.0.number != self.chunks[0].number) {
            self.save_mark();
        }
        let mut earlier = self.unsaved.take().map(|(_, mark)| mark..mark + 8);
        for chunk in &self.chunks {
            let part = inside(space, chunk, chunk.range.start);
            let ranges = earlier.take().into_iter().chain(Some(part.start as u64..part.end as u64));
            let persisted = chunk.region.persist_ranges(&ranges.collect::<Vec<_>>());
            if unless_freed(persisted).map_err(|cause| cause.uncertain(true))?.is_none() {
                // The cleaner finishes a prepared commit before it passes it.
                return ring.check_gone(chunk.number).map_err(|cause| cause.uncertain(true));
            }
            step!("persisted");
        }
        let (first, mark) = (&self.chunks[0], self.chunks[0].offset(space.start));
        // If this fails, a reader does it.
        let _ = first.region.compare_swap(mark, prepared, prepared + HALF);
        step!("shown");
        self.unsaved = Some((first.clone(), mark));
        Ok(())
    }

    fn save_mark(&mut self) {
        if let Some((chunk, mark)) = self.unsaved.take() {
            let _ = chunk.region.persist(mark, 8);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.save_mark();
    }
}

/// The part of `space` that lies in `chunk`, counted from `origin`.
#[inline]
fn inside(space: &Range<u64>, chunk: &Chunk, origin: u64) -> Range<usize> {
    let (start, end) = (space.start.max(chunk.range.start), space.end.min(chunk.range.end));
    (start - origin) as usize..(end - origin) as usize
}

/// Whatever became of a step before the mark, nothing has been committed.
fn did_not_happen(cause: Error) -> Error {
    cause.uncertain(false)
}

fn no_room(progress: Progress, timeout: Duration) -> Error {
    match progress {
        Progress::Full => error!(TimedOut, "it is full, and was not trimmed within {timeout:?}"),
        Progress::Held => error!(TimedOut, "a slow writer held up the cleaning for {timeout:?}"),
        Progress::Made => error!(TimedOut, "the cleaning did not reach the tail in {timeout:?}"),
    }
}
