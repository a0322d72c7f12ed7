//! Merging the reducers' sorted output.

use std::ops::Range;
use std::{fmt, vec};

use yonder::{Region, Result};

use crate::job::{Row, compare, prefix};
use crate::{MapReduce, record, regions};

/// A job's results, in order. They lie in regions that go when this is dropped, and need no worker.
pub struct Results<M: MapReduce> {
    job: M,
    /// A binary heap of the runs, each with its next result.
    heads: Vec<(Box<Run>, M::Output)>,
    /// Whether the first of those has been given out.
    has_begun: bool,
    left: u64,
}

impl<M: MapReduce> Results<M> {
    pub(crate) fn new(job: M, runs: Vec<Run>, limit: Option<u64>) -> Result<Self> {
        let mut heads = Vec::new();
        for mut run in runs {
            heads.extend(run.advance()?.map(|output| (Box::new(run), output)));
        }
        heads.sort_by(|a, b| compare(&job, row::<M>(a), row::<M>(b)));
        Ok(Self { job, heads, has_begun: false, left: limit.unwrap_or(u64::MAX) })
    }

    /// The next key and its result. After an error there are no more.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(&[u8], &M::Output)>> {
        if self.left == 0 {
            return Ok(None);
        }
        if self.has_begun {
            self.advance().inspect_err(|_| self.left = 0)?;
        }
        (self.has_begun, self.left) = (true, self.left - 1);
        Ok(self.heads.first().map(|(run, output)| (run.key(), output)))
    }

    /// Replaces the first result with the next of its run, and lets that sink to its place.
    fn advance(&mut self) -> Result<()> {
        let Self { job, heads, .. } = self;
        let Some((run, output)) = heads.first_mut() else { return Ok(()) };
        match run.advance()? {
            Some(next) => *output = next,
            None => drop(heads.swap_remove(0)),
        }
        let is_before = |a: &_, b: &_| compare(job, row::<M>(a), row::<M>(b)).is_lt();
        let (mut at, mut child) = (0, 1);
        while child < heads.len() {
            child +=
                usize::from(heads.get(child + 1).is_some_and(|it| is_before(it, &heads[child])));
            if !is_before(&heads[child], &heads[at]) {
                break;
            }
            heads.swap(at, child);
            (at, child) = (child, 2 * child + 1);
        }
        Ok(())
    }
}

#[inline(always)]
fn row<M: MapReduce>((run, output): &(Box<Run>, M::Output)) -> Row<'_, M> {
    (run.prefix, run.key(), output)
}

impl<M: MapReduce> fmt::Debug for Results<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results").field("kind", &M::KIND).finish_non_exhaustive()
    }
}

/// One reduce task's results, read a block at a time.
pub struct Run {
    region: Region,
    lens: vec::IntoIter<u64>,
    offset: u64,
    block: Vec<u8>,
    key: Range<usize>,
    prefix: u64,
    unread: Range<usize>,
}

impl Run {
    pub fn new(region: Region, lens: Vec<u64>) -> Self {
        let lens = lens.into_iter();
        Self { region, lens, offset: 0, block: Vec::new(), key: 0..0, prefix: 0, unread: 0..0 }
    }

    #[inline(always)]
    fn key(&self) -> &[u8] {
        &self.block[self.key.clone()]
    }

    #[inline]
    fn advance<O: serde::de::DeserializeOwned>(&mut self) -> Result<Option<O>> {
        while self.unread.is_empty() {
            let Some(len) = self.lens.next() else { return Ok(None) };
            let range = self.offset..self.offset.saturating_add(len);
            self.unread = 0..regions::read(&self.region, range, &mut self.block)?.len();
            self.region.done_with(self.offset, len);
            self.offset += len;
        }
        let (key, output, rest) = record::take(&self.block[self.unread.clone()])?;
        let start = key.as_ptr().addr() - self.block.as_ptr().addr();
        (self.key, self.unread.start) = (start..start + key.len(), self.unread.end - rest.len());
        self.prefix = prefix(key);
        Ok(Some(output))
    }
}
