//! Reading entries in the log's order.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use yonder::{Backoff, Error, Result, error};

use crate::chunk::{Found, Window};
use crate::holes::Patience;
use crate::mark::{CELL, Mark, word_at};
use crate::ring::Ring;
use crate::{record, search};

/// An entry, borrowed from its [`Reader`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Its place in the log. Positions rise, with gaps, and are never used twice.
    pub position: u64,
    /// The position of the first entry of its transaction, which the commit returned.
    pub transaction: u64,
    /// Whether it is the last of its transaction.
    pub ends_transaction: bool,
    /// What was committed.
    pub bytes: &'a [u8],
}

/// Reads a log from some position on. Every reader meets the same entries in the same order.
///
/// A reader that the cleaner has passed fails with [`OutOfRange`](yonder::ErrorKind::OutOfRange).
/// One that meets damage fails with [`Io`](yonder::ErrorKind::Io), and can then go on after it.
pub struct Reader {
    ring: Arc<Ring>,
    timeout: Duration,
    /// Every entry below it has been given, or was not wanted.
    position: u64,
    /// It is to start at the oldest entry, wherever that is by then.
    follows_head: bool,
    /// The next cell to fetch, once that has been looked for.
    cursor: Option<u64>,
    reach: u64,
    patience: Patience,
    cells: Vec<u8>,
    /// The entries of the records that have been fetched.
    entries: Vec<u8>,
    records: VecDeque<Fetched>,
    /// The start of the transaction that is being given.
    transaction: Option<u64>,
}

/// What is left to give of a record.
struct Fetched {
    position: u64,
    entries: Range<usize>,
    end: u64,
}

enum Step {
    Moved,
    /// A writer that has not finished comes before one that has.
    Held,
    /// It has yet to give its first entry, and the oldest has changed meanwhile.
    Overtaken,
    CaughtUp,
}

impl Reader {
    pub(crate) fn new(ring: Arc<Ring>, timeout: Duration, from: Option<u64>) -> Self {
        Self {
            ring,
            timeout,
            position: from.unwrap_or(0),
            follows_head: from.is_none(),
            cursor: None,
            reach: 0,
            patience: Patience::default(),
            cells: vec![],
            entries: vec![],
            records: VecDeque::new(),
            transaction: None,
        }
    }

    /// Where it stands: after the last entry or damage that it gave. Another reader can go on from there, and
    /// the log can be trimmed up to there.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next entry, or None once it has given every commit that had returned before this call.
    /// It waits only for a writer that comes before such a commit, and skips one that is overdue.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        self.next_within(None)
    }

    /// The next entry, for which it waits up to `timeout`. It looks at least every 10 ms.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Entry<'_>>> {
        self.next_within(Some(timeout))
    }

    #[inline]
    fn next_within(&mut self, follow: Option<Duration>) -> Result<Option<Entry<'_>>> {
        let mut wait = Backoff::new(follow.unwrap_or(self.timeout));
        loop {
            let Some(record) = self.records.front_mut() else {
                match self.refill(&mut wait, follow.is_some()) {
                    Ok(true) => continue,
                    Ok(false) => return Ok(None),
                    Err(cause) => return Err(self.ring.explain(cause.uncertain(false))),
                }
            };
            let (position, rest) = (record.position, record.entries.clone());
            let Some(parsed) = record::parse(&self.entries[..rest.end], rest.start) else {
                let commit = position..record.end;
                (self.transaction, _) = (None, self.records.pop_front());
                let damage = self.pass_damage(commit);
                return Err(self.ring.explain(damage));
            };
            record.position += (parsed.bytes.end - rest.start) as u64;
            record.entries.start = parsed.bytes.end;
            let next = if record.entries.is_empty() { record.end } else { record.position };
            if record.entries.is_empty() {
                self.records.pop_front();
            }
            let (transaction, ends_transaction) =
                (self.transaction.unwrap_or(position), parsed.ends_transaction);
            self.transaction = (!ends_transaction).then_some(transaction);
            if position >= self.position {
                (self.position, self.follows_head) = (next, false);
                let bytes = &self.entries[parsed.bytes];
                return Ok(Some(Entry { position, transaction, ends_transaction, bytes }));
            }
        }
    }

    /// Fetches at least one record. False if there is none.
    fn refill(&mut self, wait: &mut Backoff, follows: bool) -> Result<bool> {
        self.entries.clear();
        while self.records.is_empty() {
            let obstacle = match self.fetch()? {
                Step::Moved => continue,
                Step::CaughtUp if !follows => return Ok(false),
                Step::Overtaken => "its oldest entries were dropped faster than they could be read",
                Step::Held | Step::CaughtUp => "a slow writer was in the way",
            };
            match wait.pause()? {
                true => {}
                false if follows => return Ok(false),
                false => return Err(error!(TimedOut, "for {:?}, {obstacle}", wait.timeout())),
            }
        }
        Ok(true)
    }

    fn fetch(&mut self) -> Result<Step> {
        let ring = self.ring.clone();
        let Some(cursor) = self.cursor else {
            self.is_kept()?;
            self.cursor = Some(search::seek(&ring, self.position)?);
            return Ok(Step::Moved);
        };
        if cursor >= self.reach {
            self.reach = search::reach(&ring)?;
            if cursor >= self.reach {
                return Ok(Step::CaughtUp);
            }
        }
        let mut cells = std::mem::take(&mut self.cells);
        let found = ring.window(cursor..self.reach, &mut cells)?;
        step!("read");
        // The head rises before any space is used again, so this vouches for what has been read.
        let step = match (self.is_kept()?, found) {
            (false, _) => Ok(Step::Overtaken),
            (true, Found::Ready(window)) => self.take(&window),
            (true, Found::Early) => self.wait_for(cursor, Mark::Empty),
            // So it held no entry for this reader.
            (true, Found::Gone) => {
                self.cursor = Some(ring.shape.range(ring.shape.chunk_at(cursor)).end);
                Ok(Step::Moved)
            }
        };
        self.cells = cells;
        step
    }

    /// Fails if the cleaner has passed the reader. False if it has moved up to the head instead.
    fn is_kept(&mut self) -> Result<bool> {
        let head = self.ring.head()?;
        if head <= self.position {
            return Ok(true);
        } else if !self.follows_head {
            return Err(passed(self.position, head));
        }
        (self.position, self.cursor) = (head, None);
        Ok(false)
    }

    /// Takes the records that a window starts with. What needs a closer look gets one only when
    /// it is first, so that the entries before it are given whatever comes of that.
    fn take(&mut self, window: &Window) -> Result<Step> {
        let mut position = window.start;
        while position < window.end() {
            let cells = window.from(position);
            let mark = Mark::of(word_at(cells, 0), window.chunk.age);
            let span = match mark {
                Mark::Inner | Mark::Skipped => Some(CELL),
                Mark::Committed => self.accept(cells, position),
                _ => None,
            };
            position += match (span, mark) {
                (Some(span), _) => span,
                _ if position > window.start => break,
                (_, Mark::Committed) => return self.take_alone(position),
                (_, Mark::Unknown) => return self.look_again(position),
                _ => return self.wait_for(position, mark),
            };
        }
        self.cursor = Some(position);
        Ok(Step::Moved)
    }

    /// Queues the record that `cells` start with, if it is whole, and returns its span.
    fn accept(&mut self, cells: &[u8], position: u64) -> Option<u64> {
        let start = self.entries.len();
        record::gather(cells, position, &mut self.entries).then(|| {
            let entries = start..self.entries.len();
            let span = record::span(entries.len());
            self.records.push_back(Fetched { position, entries, end: position + span });
            span
        })
    }

    /// For a record that runs past its window, or was being written while that was read.
    fn take_alone(&mut self, position: u64) -> Result<Step> {
        let mut cells = vec![];
        self.ring.load(position, &mut cells)?;
        if !self.is_kept()? {
            return Ok(Step::Overtaken);
        }
        let end = position + CELL.max(cells.len() as u64);
        self.cursor = Some(end);
        match cells.is_empty() || self.accept(&cells, position).is_some() {
            true => Ok(Step::Moved),
            false => Err(self.pass_damage(position..end)),
        }
    }

    fn look_again(&mut self, position: u64) -> Result<Step> {
        let mark = self.ring.mark_at(position)?;
        if self.is_kept()? && matches!(mark, Some((_, Mark::Unknown))) {
            self.cursor = Some(position + CELL);
            return Err(self.pass_damage(position..position + CELL));
        }
        Ok(Step::Moved)
    }

    fn pass_damage(&mut self, commit: Range<u64>) -> Error {
        (self.position, self.follows_head) = (self.position.max(commit.end), false);
        error!(Io, "the commit at position {} is damaged", commit.start)
    }

    /// A hole matters only once a record follows it. Until then its writer may be waiting for room.
    fn wait_for(&mut self, hole: u64, mark: Mark) -> Result<Step> {
        self.reach = search::reach(&self.ring)?;
        let end = match mark {
            Mark::Prepared => Some(hole),
            _ => search::next_record(&self.ring, hole..self.reach)?,
        };
        Ok(match end {
            None => Step::CaughtUp,
            Some(end) if self.patience.resolve(&self.ring, hole..end.max(hole + CELL))? => {
                Step::Moved
            }
            Some(_) => Step::Held,
        })
    }
}

pub(crate) fn passed(position: u64, head: u64) -> Error {
    error!(OutOfRange, "position {position} has been trimmed; the oldest that is kept is {head}")
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Reader");
        out.field("log", &self.ring.name).field("position", &self.position).finish()
    }
}
