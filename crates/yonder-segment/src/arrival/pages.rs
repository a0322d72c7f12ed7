//! Fetching and installing pages, and knowing which are here.
//!
//! Any thread may fetch any page. Installing never replaces one, so two that race do no harm.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use yonder::Result;
use yonder_fabric::Context;
use yonder_fabric::fork::lock;

use super::Arrival;
use super::faults::Faults;
use super::zeroed::Zeroed;
use crate::runs::Runs;

/// What is read at once. It stays in the cache until it is installed, and a fault may wait behind it.
const CHUNK: usize = 512 << 10;
/// The same where pages are read into their place, and nothing waits.
const COPIED_CHUNK: usize = 2 << 20;
/// With less to pull, a second thread would not pay for its start.
const WORTH_A_HELPER: u64 = 4 << 20;

impl Arrival {
    /// Brings in every page of a range, and zeros too, so that system calls can use it.
    pub fn pull(&self, range: Range<u64>) -> Result<()> {
        let pages = range.start / self.page * self.page..range.end.next_multiple_of(self.page);
        if range.is_empty() || matches!(self.outcome.get(), Some(Ok(()))) {
            return Ok(());
        }
        let (mut staging, mut at) = (vec![], pages.start);
        while let Some(run) = self.next_missing(at..pages.end) {
            self.note_demand();
            staging.resize(staging.len().max((run.end - run.start) as usize), 0);
            let supplied = self.supply(run, &mut staging);
            let Some(end) = self.judge(supplied)? else { break };
            at = end;
        }
        Ok(())
    }

    /// Runs `work` with a staging buffer, and beside it on a second thread if there is much to pull.
    /// That one is only for speed, so neither its result nor a failure to start it counts.
    pub(super) fn in_parallel<T: Send>(&self, work: impl Fn(&mut [u8]) -> T + Sync) -> T {
        let work = || work(&mut Zeroed::new(self.chunk()));
        let is_much = self.source.known().is_some_and(|used| used.bytes() > WORTH_A_HELPER);
        std::thread::scope(|scope| {
            let _second = is_much.then(|| std::thread::Builder::new().spawn_scoped(scope, work));
            work()
        })
    }

    /// Pulls the next pages that no other thread has set out for. False if there are none.
    pub(super) fn prefetch(&self, staging: &mut [u8]) -> Result<bool> {
        let Some(used) = self.judge(self.source.used())?.filter(|_| self.outcome.get().is_none())
        else {
            return Ok(false);
        };
        let Some(run) = self.claim(used, staging.len()) else { return Ok(false) };
        self.judge(self.fetch(run, staging)).map(|fetched| fetched.is_some())
    }

    fn claim(&self, used: &Runs, most: usize) -> Option<Range<u64>> {
        let mut cursor = lock(&self.cursor);
        let run = used.within(*cursor..u64::MAX).find_map(|run| self.next_missing(run));
        let run = run.map(|run| run.start..run.end.min(run.start + most as u64));
        *cursor = run.as_ref().map_or(u64::MAX, |run| run.end);
        run
    }

    /// [`Self::supply`] for one page, with a step of prefetching in the same round trip.
    pub(super) fn supply_and_prefetch(&self, page: Range<u64>, staging: &mut [u8]) -> Result<()> {
        let is_used = |used: &&Runs| {
            self.outcome.get().is_none() && used.within(page.clone()).next().is_some()
        };
        let (first, rest) = staging.split_at_mut(self.page as usize);
        let Some(more) =
            self.source.known().filter(is_used).and_then(|used| self.claim(used, rest.len()))
        else {
            return self.supply(page, first).map(drop);
        };
        let starts = [page.start, more.start];
        for (start, bytes) in
            starts.into_iter().zip(self.source.read_both([page, more], [first, rest])?)
        {
            self.pulled.fetch_add(self.install(start, bytes)? as u64, Relaxed);
        }
        Ok(())
    }

    /// Installs pages from the start of `run` on, whether they are used or zeros. Returns their end.
    pub(super) fn supply(&self, run: Range<u64>, staging: &mut [u8]) -> Result<u64> {
        // The first touches need not wait for the source to find out which pages are used.
        if self.source.known().is_none()
            && run.end - run.start == self.page
            && self.source.has_window_on(run.start)
        {
            return self.fetch(run, staging);
        }
        match self.source.used()?.within(run.clone()).next() {
            Some(used) if used.start == run.start => self.fetch(used, staging),
            later => {
                let len = later.map_or(run.end, |later| later.start) - run.start;
                staging[..len as usize].fill(0);
                self.install(run.start, &staging[..len as usize]).map(|_| run.start + len)
            }
        }
    }

    /// Reads and installs pages from the start of `run` on, and returns their end.
    pub(super) fn fetch(&self, run: Range<u64>, staging: &mut [u8]) -> Result<u64> {
        self.outcome.get().cloned().transpose()?;
        let (len, new) = if self.faults.is_some() {
            let bytes = self.source.read(run.clone(), staging)?;
            (bytes.len(), self.install(run.start, bytes)?)
        } else {
            let start =
                std::ptr::with_exposed_provenance_mut(self.memory.base + run.start as usize);
            // SAFETY: the pages are the segment's, which the program has yet to get, and the cursor
            // gives them to one thread.
            let place =
                unsafe { std::slice::from_raw_parts_mut(start, (run.end - run.start) as usize) };
            let len = self.source.read(run.clone(), place)?.len();
            self.note_present(run.start, len);
            (len, len)
        };
        self.pulled.fetch_add(new as u64, Relaxed);
        Ok(run.start + len as u64)
    }

    /// Returns how many of the bytes were missing.
    pub(super) fn install(&self, offset: u64, bytes: &[u8]) -> Result<usize> {
        let install = |faults: &Faults| faults.install(self.memory.base + offset as usize, bytes);
        let new = self.while_mapped(|| self.faults.as_ref().map(install)).flatten();
        let new = new.unwrap_or(Ok(0)).context("cannot install pages")?;
        self.note_present(offset, bytes.len());
        Ok(new)
    }

    fn note_present(&self, offset: u64, len: usize) {
        for page in offset / self.page..(offset + len as u64) / self.page {
            self.present[page as usize / 64].fetch_or(1 << (page % 64), Release);
        }
    }

    pub(super) fn chunk(&self) -> usize {
        if self.faults.is_some() { CHUNK } else { COPIED_CHUNK }
    }

    pub(super) fn is_present(&self, offset: u64) -> bool {
        let page = offset / self.page;
        self.present[page as usize / 64].load(Acquire) & (1 << (page % 64)) != 0
    }

    /// The first missing pages of `range` that lie together, up to a chunk of them.
    pub(super) fn next_missing(&self, range: Range<u64>) -> Option<Range<u64>> {
        let pages = |range: Range<u64>| range.step_by(self.page as usize);
        let start = pages(range.clone()).find(|&offset| !self.is_present(offset))?;
        let limit = range.end.min(start + self.chunk() as u64);
        let end = pages(start + self.page..limit).find(|&offset| self.is_present(offset));
        Some(start..end.unwrap_or(limit))
    }

    pub(super) fn note_demand(&self) {
        self.last_demand.store(self.start.elapsed().as_micros() as u64, Relaxed);
    }

    pub(super) fn since_demand(&self) -> Option<Duration> {
        let last = self.last_demand.load(Relaxed);
        (last > 0).then(|| self.start.elapsed().saturating_sub(Duration::from_micros(last)))
    }
}
