//! The ranges that this process's threads have acquired, and what they have changed there.
//!
//! An acquired page has a *twin*: its bytes as its home has them. That shows what a release must send,
//! and whether a byte was written that nobody had acquired.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use yonder::Result;
use yonder_fabric::error;

use super::cache::Cache;
use crate::layout::{self, overlap};

/// Fresh memory costs more than the copy into it does, so this many bytes of twins are kept.
const MOST_SPARE: usize = 64 << 20;
/// A blank page is installed from here, this many at a time.
const ZEROS: usize = 64;

/// What one hold has.
pub struct Claim {
    pub number: u64,
    /// In order, and not touching.
    pub ranges: Vec<Range<usize>>,
}

/// Bytes that a release sends.
pub struct Change {
    pub bytes: Range<usize>,
    /// Of a part of a page, which another hold can have writable meanwhile.
    pub copy: Option<Box<[u8]>>,
}

/// What a release has done.
pub struct Released<'a> {
    pub changes: &'a [Change],
    /// By home.
    pub notices: &'a [(usize, Range<u64>)],
}

#[derive(Default)]
pub struct Holds {
    /// By their starts.
    ranges: BTreeMap<usize, Held>,
    /// For every acquired page that is there. One that is being wholly overwritten needs none.
    twins: HashMap<usize, Option<Box<[u8]>>>,
    spares: Vec<Box<[u8]>>,
    /// The holds whose pages had a stray write, with its offset.
    strays: HashMap<u64, usize>,
}

struct Held {
    end: usize,
    number: u64,
    is_releasing: bool,
}

impl Holds {
    /// How many acquired pages are there.
    pub fn pages(&self) -> usize {
        self.twins.len()
    }

    /// Whether a page that is there is acquired.
    pub fn has(&self, page: usize) -> bool {
        self.twins.contains_key(&page)
    }

    pub fn is_free(&self, bytes: &Range<usize>) -> bool {
        self.on(bytes.clone()).next().is_none()
    }

    /// Makes the twin of a page, if it is acquired.
    pub fn note_arrival(&mut self, page: usize, bytes: &[u8]) {
        if !self.is_free(&(page * bytes.len()..(page + 1) * bytes.len())) {
            let spare = self.spares.pop().map(|mut twin| {
                twin.copy_from_slice(bytes);
                twin
            });
            self.twins.insert(page, Some(spare.unwrap_or_else(|| bytes.into())));
        }
    }

    /// The held parts of some bytes, from the last to the first.
    fn on(&self, bytes: Range<usize>) -> impl Iterator<Item = (Range<usize>, &Held)> {
        let earlier = self.ranges.range(..bytes.end).rev();
        let parts = earlier.map(move |(&start, held)| (overlap(&(start..held.end), &bytes), held));
        parts.take_while(|(part, _)| !part.is_empty())
    }

    fn retire(&mut self, page: usize) {
        let twin = self.twins.remove(&page).flatten();
        self.spares.extend(twin.filter(|twin| self.spares.len() * twin.len() < MOST_SPARE));
    }
}

impl Claim {
    pub fn pages(&self, layout: &layout::Layout) -> Vec<Range<usize>> {
        layout::joined(self.ranges.iter().map(|range| layout.pages_of(range)))
    }
}

impl Cache {
    pub fn is_writable(&self, page: usize) -> bool {
        self.holds.on(self.bytes_of(page)).any(|(_, held)| !held.is_releasing)
    }

    pub(super) fn is_releasing(&self, page: usize) -> bool {
        self.holds.on(self.bytes_of(page)).any(|(_, held)| held.is_releasing)
    }

    /// The bytes of a page that no thread has acquired.
    pub(super) fn gaps(&self, page: usize) -> Vec<Range<usize>> {
        let (Range { start, mut end }, mut gaps) = (self.bytes_of(page), vec![]);
        for part in self.holds.on(start..end).map(|it| it.0).chain(std::iter::once(start..start)) {
            gaps.extend(Some(part.end..end).filter(|gap| !gap.is_empty()));
            end = part.start;
        }
        gaps
    }

    /// Lets a hold write. The pages that it has all of are zeros if it `is_blank`.
    /// After an error it is still to be [closed](Self::close).
    pub fn open(&mut self, claim: &Claim, is_blank: bool) -> Result<()> {
        let audited = self.audit_ends(claim);
        for range in &claim.ranges {
            let held = Held { end: range.end, number: claim.number, is_releasing: false };
            self.holds.ranges.insert(range.start, held);
        }
        let blank: Vec<_> =
            claim.ranges.iter().filter(|_| is_blank).map(|it| self.whole_pages(it)).collect();
        // A page that was pulled explicitly must outlast an undoing, and so gets its twin.
        for pages in blank.iter().filter(|_| self.memory.is_lazy()) {
            self.holds.twins.extend(self.table.within(pages.clone()).map(|(page, _)| (page, None)));
        }
        let all = claim.pages(&self.layout);
        for (page, _) in all.iter().flat_map(|pages| self.table.within(pages.clone())) {
            if !self.holds.has(page) {
                // SAFETY: the page is there, and nobody had acquired any of it.
                self.holds.note_arrival(page, unsafe { self.memory.bytes(&self.bytes_of(page)) });
            }
        }
        audited?;
        all.iter().try_for_each(|pages| self.set_writable(pages.clone(), true))?;
        blank.into_iter().try_for_each(|pages| self.add_blanks(pages))
    }

    /// Ends a hold's writing, and returns the bytes that it has changed.
    pub fn seal(&mut self, claim: &Claim) -> Result<Vec<Change>> {
        self.protect(claim)?;
        self.audit_ends(claim)?;
        if let Some(offset) = self.holds.strays.get(&claim.number) {
            return Err(error!(
                NotHolder,
                "the byte at offset {offset} was written, but nobody had acquired it"
            ));
        }
        let (size, mut changes) = (self.layout.page, Vec::<Change>::new());
        for range in &claim.ranges {
            for (page, _) in self.table.within(self.layout.pages_of(range)) {
                let part = overlap(range, &self.bytes_of(page));
                // SAFETY: the page is there, and the hold has been given up.
                let bytes = unsafe { self.memory.bytes(&part) };
                let twin = self.twin(page).map(|twin| &twin[part.start % size..][..part.len()]);
                let copy = || (part.len() < size).then(|| bytes.into());
                match changes.last_mut() {
                    _ if twin == Some(bytes) => {}
                    Some(Change { bytes: last, copy: None })
                        if last.end == part.start && part.len() == size =>
                    {
                        last.end = part.end
                    }
                    _ => changes.push(Change { copy: copy(), bytes: part }),
                }
            }
        }
        Ok(changes)
    }

    /// Ends a hold, and undoes its changes unless they were `released`.
    pub fn close(&mut self, claim: &Claim, released: Option<Released>) -> Result<()> {
        let mut outcome = if released.is_some() {
            Ok(())
        } else {
            self.protect(claim).and(self.audit_ends(claim))
        };
        claim.ranges.iter().for_each(|range| _ = self.holds.ranges.remove(&range.start));
        self.holds.strays.remove(&claim.number);
        let mut doomed = vec![];
        if let Some(Released { changes, notices }) = released {
            changes.iter().for_each(|change| self.update_twin(change));
            notices.iter().for_each(|(home, own)| self.feeds[*home].own.push_back(own.clone()));
            outcome = self.audit_ends(claim);
        } else {
            for range in &claim.ranges {
                outcome = outcome.and(self.undo(range, &mut doomed));
            }
        }
        for pages in claim.pages(&self.layout) {
            self.recall(&pages);
            self.table.renew(&pages);
            for (page, _) in self.table.within(pages.clone()) {
                if self.holds.is_free(&self.bytes_of(page)) {
                    self.holds.retire(page);
                }
            }
            doomed.extend(self.stale.range(pages).filter(|_| self.memory.is_lazy()));
        }
        doomed.sort_unstable();
        doomed.dedup();
        outcome.and(self.drop_pages(doomed)).and_then(|()| self.make_room(0))
    }

    /// Restores the bytes of a range that is no longer held, on the pages that cannot just be `doomed`.
    fn undo(&mut self, range: &Range<usize>, doomed: &mut Vec<usize>) -> Result<()> {
        let mut outcome = Ok(());
        for page in Vec::from_iter(self.table.within(self.layout.pages_of(range)).map(|it| it.0)) {
            let must_stay = !self.holds.is_free(&self.bytes_of(page)) || !self.memory.is_lazy();
            match must_stay && self.twin(page).is_some() {
                true => {
                    outcome = outcome.and(self.restore(page, &overlap(range, &self.bytes_of(page))))
                }
                false => doomed.push(page),
            }
        }
        outcome
    }

    /// Brings the bytes of a page that nobody here has acquired up to date.
    pub(super) fn mend(&mut self, page: usize, fresh: &[u8]) -> Result<()> {
        if !self.holds.has(page) {
            return self.memory.patch(page * fresh.len(), fresh, false);
        }
        self.audit(page)?;
        for gap in self.gaps(page) {
            let within = gap.start % fresh.len()..gap.start % fresh.len() + gap.len();
            if let Some(Some(twin)) = self.holds.twins.get_mut(&page)
                && twin[within.clone()] != fresh[within.clone()]
            {
                twin[within.clone()].copy_from_slice(&fresh[within]);
                self.restore(page, &gap)?;
            }
        }
        Ok(())
    }

    /// Stops a hold's writes, on the pages that no other is writing.
    fn protect(&mut self, claim: &Claim) -> Result<()> {
        for range in &claim.ranges {
            self.holds.ranges.entry(range.start).and_modify(|held| held.is_releasing = true);
        }
        claim.ranges.iter().try_for_each(|range| {
            let Range { start, end } = self.layout.pages_of(range);
            let start = start + usize::from(self.is_writable(start));
            let end = end - usize::from(self.is_writable(end - 1));
            self.set_writable(start..end.max(start), false)
        })
    }

    fn set_writable(&mut self, pages: Range<usize>, is_writable: bool) -> Result<()> {
        let mut runs = vec![];
        match self.memory.is_lazy() {
            true => layout::extend(&mut runs, pages),
            false => self
                .table
                .within(pages)
                .for_each(|(page, _)| layout::extend(&mut runs, page..page + 1)),
        }
        runs.iter().try_for_each(|run| self.memory.set_writable(run, is_writable))
    }

    fn add_blanks(&mut self, pages: Range<usize>) -> Result<()> {
        let mut runs = vec![];
        self.missing(pages).for_each(|page| layout::extend(&mut runs, page..page + 1));
        let zeros = vec![0; if runs.is_empty() { 0 } else { ZEROS * self.layout.page }];
        for run in runs.into_iter().flat_map(|run| layout::cut(run, ZEROS)) {
            self.memory.install(run.start, &zeros[..run.len() * self.layout.page], true)?;
            for page in run {
                self.table.insert(page, 0);
                self.holds.twins.insert(page, None);
            }
        }
        Ok(())
    }

    /// Audits the pages that a hold has only a part of.
    fn audit_ends(&mut self, claim: &Claim) -> Result<()> {
        let size = self.layout.page;
        let ends = claim.ranges.iter().flat_map(|range| [range.start, range.end]);
        ends.filter(|end| !end.is_multiple_of(size)).try_for_each(|end| self.audit(end / size))
    }

    /// Undoes stray writes on a page. Any of its holders may be the culprit, so all their releases fail.
    fn audit(&mut self, page: usize) -> Result<()> {
        for gap in self.gaps(page) {
            let Some(twin) = self.twin(page) else { break };
            let twin = &twin[gap.start % twin.len()..][..gap.len()];
            // SAFETY: a page with a twin is there, and no hold has these bytes.
            let bytes = unsafe { self.memory.bytes(&gap) };
            if bytes != twin {
                let offset = gap.start + bytes.iter().zip(twin).take_while(|(a, b)| a == b).count();
                let holders =
                    self.holds.on(self.bytes_of(page)).map(|(_, held)| (held.number, offset));
                let holders: Vec<_> = holders.collect();
                self.holds.strays.extend(holders);
                self.restore(page, &gap)?;
            }
        }
        Ok(())
    }

    fn restore(&mut self, page: usize, part: &Range<usize>) -> Result<()> {
        let is_writable = self.is_writable(page);
        let Some(Some(twin)) = self.holds.twins.get(&page) else { return Ok(()) };
        self.memory.patch(part.start, &twin[part.start % twin.len()..][..part.len()], is_writable)
    }

    /// Only a page that is partly another's keeps its twin.
    fn update_twin(&mut self, Change { bytes, copy }: &Change) {
        let size = self.layout.page;
        if let (Some(copy), Some(Some(twin))) =
            (copy, self.holds.twins.get_mut(&(bytes.start / size)))
        {
            twin[bytes.start % size..][..copy.len()].copy_from_slice(copy);
        }
    }

    fn twin(&self, page: usize) -> Option<&[u8]> {
        self.holds.twins.get(&page)?.as_deref()
    }

    fn bytes_of(&self, page: usize) -> Range<usize> {
        self.layout.bytes_of(&(page..page + 1))
    }

    fn whole_pages(&self, bytes: &Range<usize>) -> Range<usize> {
        let first = bytes.start.div_ceil(self.layout.page);
        first..first.max(bytes.end / self.layout.page)
    }
}
