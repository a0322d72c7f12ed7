//! This process's copies of pages: taking them in, and dropping those that have changed.
//!
//! It is behind one lock, under which nothing waits for a link or touches a page that is not there.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use yonder::Result;
use yonder_fabric::error;

use super::holds::Holds;
use super::memory::Memory;
use super::table::Table;
use crate::layout::{self, Layout, Run};

/// No version is good enough.
const NEVER: u64 = u64::MAX;

pub struct Cache {
    pub(super) layout: Layout,
    pub(super) memory: Memory,
    pub(super) table: Table,
    pub(super) holds: Holds,
    /// In pages.
    capacity: usize,
    /// Pages that have changed, and that cannot be dropped but must be mended where they are.
    pub(super) stale: BTreeSet<usize>,
    /// Reads under way, each with the least version that each of its pages must turn out to have.
    flights: HashMap<u64, (Run, Vec<u64>)>,
    last_flight: u64,
    pub(super) feeds: Vec<Feed>,
    pub pulled: u64,
}

/// How far this process has followed a home's notices.
pub struct Feed {
    next: u64,
    /// Those of its own releases, which its copies include.
    pub own: VecDeque<Range<u64>>,
}

impl Cache {
    pub fn new(layout: Layout, memory: Memory, capacity: usize, heads: Vec<u64>) -> Self {
        let feeds = heads.into_iter().map(|next| Feed { next, own: VecDeque::new() }).collect();
        let (holds, stale, flights) = Default::default();
        let table = Table::new(layout);
        Self {
            layout,
            memory,
            table,
            holds,
            capacity,
            stale,
            flights,
            last_flight: 0,
            feeds,
            pulled: 0,
        }
    }

    pub fn has(&self, page: usize) -> bool {
        self.table.version(page).is_some()
    }

    pub fn missing(&self, pages: Range<usize>) -> impl Iterator<Item = usize> {
        pages.filter(|&page| !self.has(page))
    }

    /// Fails unless these pages can all be cached at once, and keeps those that are.
    pub fn reserve(&mut self, pages: &Range<usize>) -> Result<()> {
        let kept = self.table.len() - self.table.within(pages.clone()).count();
        let kept = if self.memory.is_lazy() { 0 } else { kept.saturating_sub(self.holds.pages()) };
        let (capacity, page) = (self.capacity * self.layout.page, self.layout.page);
        if pages.len() > self.capacity {
            return Err(error!(TooLarge, "the cache has room for {capacity} bytes"));
        }
        if kept + pages.len() > self.capacity {
            let kept = kept * page;
            return Err(error!(
                OutOfMemory,
                "{kept} of the cache's {capacity} bytes are taken; evict some"
            ));
        }
        self.table.renew(pages);
        Ok(())
    }

    /// Notes a read before it starts, so that what changes meanwhile is not taken in.
    pub fn take_off(&mut self, run: &Run) -> u64 {
        self.last_flight += 1;
        self.flights.insert(self.last_flight, (run.clone(), vec![0; run.slots.len()]));
        self.last_flight
    }

    pub fn call_off(&mut self, flight: u64) {
        self.flights.remove(&flight);
    }

    /// Takes in what a read has brought, where `versions` has the pages that were whole. Returns a
    /// bit for each page that must be read again.
    pub fn land(&mut self, flight: u64, versions: &[Option<u64>], bytes: &[u8]) -> Result<u64> {
        let (run, floors) = self.flights.remove(&flight).expect("a flight lands once");
        let (size, mut again) = (self.layout.page, 0);
        self.make_room(run.slots.len())?;
        // Pages that are new, as runs that are alike in being writable.
        let mut news = Vec::<(Range<usize>, usize, bool)>::new();
        for (at, page) in self.layout.spread(&run).flatten().enumerate() {
            let (known, floor) = (self.table.version(page), floors[at]);
            match (known, versions[at]) {
                (Some(_), _) if !self.stale.contains(&page) => {}
                (Some(known), Some(version)) if floor != NEVER && !self.is_releasing(page) => {
                    if version >= known {
                        self.mend(page, &bytes[at * size..][..size])?;
                        self.table.insert(page, version);
                    }
                    if version >= floor {
                        self.stale.remove(&page);
                    }
                }
                (None, Some(version)) if version >= floor => {
                    let is_writable = self.is_writable(page);
                    match news.last_mut() {
                        Some((pages, _, alike)) if pages.end == page && *alike == is_writable => {
                            pages.end += 1
                        }
                        _ => news.push((page..page + 1, at, is_writable)),
                    }
                }
                _ => again |= 1 << at,
            }
        }
        for (pages, at, is_writable) in news {
            let bytes = &bytes[at * size..][..pages.len() * size];
            self.memory.install(pages.start, bytes, is_writable)?;
            for ((page, version), bytes) in
                pages.clone().zip(&versions[at..]).zip(bytes.chunks(size))
            {
                self.table.insert(page, version.unwrap_or(0));
                self.holds.note_arrival(page, bytes);
            }
            self.table.renew(&pages);
        }
        self.pulled += bytes.len() as u64;
        Ok(again)
    }

    /// The homes that this process has pages of or is reading from, each with its next notice.
    pub fn subscriptions(&mut self) -> Vec<(usize, u64)> {
        let mut subscriptions = vec![];
        for (home, feed) in self.feeds.iter_mut().enumerate() {
            match self.table.has_any_of(home) || self.flights.values().any(|it| it.0.home == home) {
                true => subscriptions.push((home, feed.next)),
                false => feed.own.clear(),
            }
        }
        subscriptions
    }

    /// Acts on a home's notices from the number `first` on.
    pub fn heed(&mut self, home: usize, first: u64, notices: &[u64]) -> Result<()> {
        for (number, &notice) in (first..).zip(notices) {
            let feed = &self.feeds[home];
            if number >= feed.next && !feed.own.iter().any(|own| own.contains(&number)) {
                self.outdate(
                    &Run { home, slots: layout::noticed(notice) },
                    layout::version_with(number),
                )?;
            }
        }
        self.skip_to(home, first + notices.len() as u64);
        Ok(())
    }

    /// Takes all of a home's pages to have changed, because its notices cannot be had.
    pub fn distrust(&mut self, home: usize) -> Result<()> {
        self.outdate(&Run { home, slots: 0..self.layout.slots() }, NEVER)
    }

    pub fn skip_to(&mut self, home: usize, next: u64) {
        let feed = &mut self.feeds[home];
        feed.next = feed.next.max(next);
        feed.own.retain(|own| own.end > next);
    }

    /// Has reads that are under way bring these pages again.
    pub(super) fn recall(&mut self, pages: &Range<usize>) {
        for (run, floors) in self.flights.values_mut() {
            raise(run, floors, &self.layout.share(run.home, pages), NEVER);
        }
    }

    fn outdate(&mut self, changed: &Run, floor: u64) -> Result<()> {
        let (layout, Run { home, slots }) = (self.layout, changed);
        for (run, floors) in self.flights.values_mut().filter(|it| it.0.home == *home) {
            raise(run, floors, slots, floor);
        }
        let span = layout.page_at(*home, slots.start)..layout.page_at(*home, slots.end);
        let is_old =
            |&(page, version): &(usize, u64)| version < floor && layout.locate(page).0 == *home;
        let old: Vec<_> = self.table.within(span).filter(is_old).map(|it| it.0).collect();
        for &page in &old {
            // Nobody else can have changed a page that this process is writing all of.
            let is_own =
                self.is_writable(page) && !self.is_releasing(page) && self.gaps(page).is_empty();
            if !is_own && (self.holds.has(page) || !self.memory.is_lazy()) {
                self.stale.insert(page);
            }
        }
        if self.memory.is_lazy() { self.drop_pages(old) } else { Ok(()) }
    }

    /// Drops those of these pages that are not acquired.
    pub fn evict(&mut self, pages: Range<usize>) -> Result<()> {
        self.drop_pages(self.table.within(pages).map(|it| it.0).collect())
    }

    /// The same for all pages of a home that is gone.
    pub fn evict_home(&mut self, home: usize) -> Result<()> {
        let all = self.table.within(0..self.layout.pages()).map(|it| it.0);
        self.drop_pages(all.filter(|&page| self.layout.locate(page).0 == home).collect())
    }

    /// The pages must be there, and in order.
    pub(super) fn drop_pages(&mut self, pages: Vec<usize>) -> Result<()> {
        let mut runs = vec![];
        let free = pages.into_iter().filter(|&page| !self.holds.has(page));
        free.for_each(|page| layout::extend(&mut runs, page..page + 1));
        for run in runs {
            self.memory.remove(&run)?;
            for page in run {
                self.table.remove(page);
                self.stale.remove(&page);
            }
        }
        Ok(())
    }

    pub(super) fn make_room(&mut self, pages: usize) -> Result<()> {
        while self.memory.is_lazy()
            && self.table.len() + pages > self.capacity + self.holds.pages()
            && let Some(oldest) = self.table.pop_oldest()
        {
            self.evict(oldest)?;
        }
        Ok(())
    }
}

fn raise(run: &Run, floors: &mut [u64], slots: &Range<usize>, floor: u64) {
    for slot in layout::overlap(&run.slots, slots) {
        let known = &mut floors[slot - run.slots.start];
        *known = floor.max(*known);
    }
}
