//! Finding records by their marks.

use std::ops::Range;

use yonder::Result;

use crate::chunk::{Found, WINDOW};
use crate::holes;
use crate::mark::{self, CELL, Mark};
use crate::ring::Ring;

/// What is looked for is usually near, so windows start small.
const FIRST_WINDOW: u64 = 1 << 10;

/// Where the first record in `range` starts.
pub fn next_record(ring: &Ring, mut range: Range<u64>) -> Result<Option<u64>> {
    let (mut bytes, mut len) = (vec![], FIRST_WINDOW);
    while !range.is_empty() {
        match ring.window(range.start..range.end.min(range.start + len), &mut bytes)? {
            Found::Ready(window) => match window.marks().find(|it| it.2.starts_record()) {
                Some((position, ..)) => return Ok(Some(position)),
                None => range.start = window.end(),
            },
            // A writer that is further on may have made a later chunk ready first.
            Found::Early | Found::Gone => {
                range.start = ring.shape.range(ring.shape.chunk_at(range.start)).end
            }
        }
        len = WINDOW.min(4 * len);
    }
    Ok(None)
}

/// Where the last record ends, or the head if that is later.
pub fn end(ring: &Ring) -> Result<u64> {
    loop {
        let end = match last_record(ring)? {
            None => 0,
            // After a restart, this is how an acknowledged one can look.
            Some((position, Mark::Prepared)) => {
                holes::settle(ring, position)?;
                continue;
            }
            Some((position, _)) => ring.span_at(position)?.map_or(0, |span| position + span),
        };
        return Ok(end.max(ring.head()?));
    }
}

fn last_record(ring: &Ring) -> Result<Option<(u64, Mark)>> {
    let (mut bytes, mut len) = (vec![], FIRST_WINDOW);
    let mut end = reach(ring)?;
    while end > 0 {
        let chunk = ring.shape.range(ring.shape.chunk_at(end - CELL));
        let start = chunk.start.max(end.saturating_sub(len));
        end = match ring.window(start..end, &mut bytes)? {
            Found::Ready(window) => match window.marks().rfind(|it| it.2.starts_record()) {
                Some((position, _, mark)) => return Ok(Some((position, mark))),
                None => start,
            },
            Found::Early => chunk.start,
            Found::Gone => break,
        };
        len = WINDOW.min(4 * len);
    }
    Ok(None)
}

/// A position that no record lies beyond. The tail itself can be far ahead, where writers wait.
pub fn reach(ring: &Ring) -> Result<u64> {
    let tail = ring.tail()?;
    let swept = ring.swept()?;
    let last = ring.shape.range(ring.shape.chunk_at(swept) + ring.shape.places);
    Ok(tail.min(last.end))
}

/// The cell from which to read, to meet every entry from `position` on.
pub fn seek(ring: &Ring, position: u64) -> Result<u64> {
    let cell = position / CELL * CELL;
    let Some((word, Mark::Inner)) = ring.mark_at(cell)? else { return Ok(cell) };
    let start = cell.saturating_sub(mark::back(word) * CELL);
    let is_inside = ring.mark_at(start)?.is_some_and(|it| it.1.starts_record())
        && ring.span_at(start)?.is_some_and(|span| position < start + span);
    Ok(if is_inside { start } else { cell })
}
