//! Reading pages from their homes, one-sidedly. A page counts only if it had the same, settled version
//! before and after.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use yonder::{Buffer, BufferBatch, ErrorKind, Pending, Result};
use yonder_fabric::error;
use yonder_fabric::fork::lock;
use yonder_fabric::wait::Deadline;

use super::Shared;
use super::homes::PATIENCE;
use crate::home::ledger::LONGEST_RELEASE;
use crate::layout::{self, Run, UNSETTLED};
use crate::wire::Request;

/// The most bytes of one read, which then stays in the processor's cache until it is installed.
const LARGEST_READ: usize = 256 << 10;
const MOST_PAGES: usize = u64::BITS as usize;
/// Room for the versions before and after, ahead of the pages.
const PREAMBLE: usize = 2 * 8 * MOST_PAGES;
pub const READS_IN_FLIGHT: usize = 4;
const MOST_SPARES: usize = 16;
/// From this size on, pool memory saves more than it costs.
const LEAST_POOLED: usize = 32 << 10;

/// Memory to read into.
#[derive(Default)]
pub struct Spares {
    pooled: Mutex<Vec<Buffer>>,
    plain: Mutex<Vec<Vec<u8>>>,
}

enum Reading {
    Pooled(Pending<Buffer>),
    Plain(Pending<Vec<u8>>),
}

/// A read that is bound for the cache.
pub struct Flight<'a> {
    shared: &'a Shared,
    pub run: Run,
    id: u64,
    reading: Option<Reading>,
}

impl Flight<'_> {
    /// Returns a bit for each page that must be read again.
    pub fn land(mut self) -> Result<u64> {
        let (shared, reading) = (self.shared, self.reading.take().expect("it lands once"));
        let land = |versions: &[_], bytes: &[u8]| shared.cache().land(self.id, versions, bytes);
        let again = shared.finish(reading, &self.run, land)?;
        self.id = 0;
        Ok(again)
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if self.id != 0 {
            self.shared.cache().call_off(self.id);
        }
    }
}

impl Shared {
    pub fn gather(&self, pages: impl Iterator<Item = usize>) -> Vec<Run> {
        self.layout.gather(pages, (LARGEST_READ / self.layout.page).clamp(1, MOST_PAGES))
    }

    pub fn take_off(&self, run: Run, timeout: Duration) -> Flight<'_> {
        let id = self.cache().take_off(&run);
        Flight { shared: self, id, reading: Some(self.start(&run, timeout)), run }
    }

    /// Caches those of some pages that are missing.
    pub fn pull(&self, pages: Range<usize>, timeout: Duration) -> Result<()> {
        let missing = |part| self.gather(self.cache().missing(part));
        self.bring(layout::cut(pages, 64 * MOST_PAGES).flat_map(missing), timeout)
    }

    /// Has every page of some runs cached, or mended. The timeout is for each run.
    pub fn bring(&self, mut runs: impl Iterator<Item = Run>, timeout: Duration) -> Result<()> {
        let mut flights = VecDeque::new();
        loop {
            let room = READS_IN_FLIGHT - flights.len();
            flights.extend(runs.by_ref().take(room).map(|run| self.take_off(run, timeout)));
            let Some(flight) = flights.pop_front() else { return Ok(()) };
            let (run, mut first) = (flight.run.clone(), Some(flight));
            self.insist(&run, timeout, |part, time| {
                first.take().unwrap_or_else(|| self.take_off(part.clone(), time)).land()
            })?;
        }
    }

    /// Copies bytes straight from their homes.
    pub fn read(&self, offset: usize, into: &mut [u8], timeout: Duration) -> Result<()> {
        let (wanted, size) = (offset..offset + into.len(), self.layout.page);
        let parts = layout::cut(self.layout.pages_of(&wanted), 64 * MOST_PAGES);
        let mut read = |run: &Run, time| {
            self.finish(self.start(run, time), run, |versions, bytes| {
                let mut again = 0;
                for (at, page) in self.layout.spread(run).flatten().enumerate() {
                    let part = layout::overlap(&wanted, &(page * size..(page + 1) * size));
                    let from = &bytes[at * size + part.start % size..][..part.len()];
                    match versions[at] {
                        Some(_) => into[part.start - offset..][..part.len()].copy_from_slice(from),
                        None => again |= 1 << at,
                    }
                }
                Ok(again)
            })
        };
        parts
            .flat_map(|part| self.gather(part))
            .try_for_each(|run| self.insist(&run, timeout, &mut read))
    }

    /// Reads a run, and then parts of it, until each of its pages has come through once.
    fn insist(
        &self,
        run: &Run,
        timeout: Duration,
        mut read: impl FnMut(&Run, Duration) -> Result<u64>,
    ) -> Result<()> {
        let bits = |count: usize| u64::MAX >> (MOST_PAGES - count);
        let (deadline, mut hurried) = (Deadline::after(timeout), Instant::now());
        let (mut left, mut misses) = (bits(run.slots.len()), 0u32);
        while left != 0 {
            // The shorter a read, the likelier it fits between two releases of a busy page.
            let first = left.trailing_zeros() as usize;
            let count = if misses == 0 { (left >> first).trailing_ones() as usize } else { 1 };
            let start = run.slots.start + first;
            let part = Run { home: run.home, slots: start..start + count };
            match read(&part, deadline.left().max(timeout.min(PATIENCE))) {
                Ok(again) if again == bits(count) => {}
                Ok(again) => {
                    (left, misses) = (left ^ ((bits(count) ^ again) << first), 0);
                    continue;
                }
                Err(cause) => match self.homes.explain(run.home, cause.uncertain(false)) {
                    cause if cause.kind() == ErrorKind::Unreachable && !deadline.passed() => {}
                    cause => return Err(cause),
                },
            }
            if deadline.passed() {
                let silence = error!(TimedOut, "a release has not settled within {timeout:?}");
                return Err(self.homes.explain(run.home, silence));
            }
            if hurried.elapsed() >= LONGEST_RELEASE / 4 {
                self.homes.tell(run.home, &Request::Hurry);
                hurried = Instant::now();
            }
            match misses.checked_sub(4) {
                None => std::thread::yield_now(),
                Some(waits) => yonder::sleep(Duration::from_micros(20 << waits.min(8)))?,
            }
            misses = misses.saturating_add(1);
        }
        Ok(())
    }

    fn start(&self, run: &Run, timeout: Duration) -> Reading {
        let (layout, region) = (&self.layout, self.homes.region(run.home).with_timeout(timeout));
        let (words, end) = (run.slots.len() * 8, PREAMBLE + run.slots.len() * layout.page);
        let mut batch = BufferBatch::ordered();
        batch.read(&region, layout.version_at(run.slots.start), 0..words);
        batch.read(&region, layout.data_at(run.slots.start), PREAMBLE..end);
        batch.read(&region, layout.version_at(run.slots.start), words..2 * words);
        if end >= LEAST_POOLED && !region.is_mapped() {
            let spare = lock(&self.spares.pooled).pop();
            let fresh = || {
                // A buffer's timeout also limits the wait to drop it, which can fall to the pager.
                let client = self.homes.client().with_timeout(timeout.min(super::pager::QUICK));
                client.buffer(PREAMBLE + LARGEST_READ.max(layout.page))
            };
            if let Some(buffer) = spare.or_else(|| fresh().ok()) {
                return Reading::Pooled(batch.start(buffer));
            }
        }
        let mut bytes = lock(&self.spares.plain).pop().unwrap_or_default();
        bytes.resize(bytes.len().max(end), 0);
        Reading::Plain(batch.start(bytes))
    }

    /// Shows `take` the pages' versions, with none for those that may be torn, and their bytes.
    fn finish(
        &self,
        reading: Reading,
        run: &Run,
        take: impl FnOnce(&[Option<u64>], &[u8]) -> Result<u64>,
    ) -> Result<u64> {
        let count = run.slots.len();
        let take = |bytes: &[u8]| {
            step!("read");
            let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
            let mut versions = [None; MOST_PAGES];
            for (at, version) in versions[..count].iter_mut().enumerate() {
                *version =
                    Some(word(at)).filter(|&it| it & UNSETTLED == 0 && it == word(count + at));
            }
            take(&versions[..count], &bytes[PREAMBLE..][..count * self.layout.page])
        };
        match reading {
            Reading::Pooled(pending) => recycle(pending.wait()?, &self.spares.pooled, take),
            Reading::Plain(pending) => recycle(pending.wait()?, &self.spares.plain, take),
        }
    }
}

fn recycle<B: std::ops::Deref<Target = [u8]>, T>(
    bytes: B,
    spares: &Mutex<Vec<B>>,
    take: impl FnOnce(&[u8]) -> T,
) -> T {
    let outcome = take(&bytes);
    let mut spares = lock(spares);
    if spares.len() < MOST_SPARES {
        spares.push(bytes);
    }
    outcome
}
