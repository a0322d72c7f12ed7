//! Merging the reducers' sorted output.

use std::ops::Range;
use std::{fmt, vec};

use yonder::{Region, Result};

use crate::job::{Row, compare};
use crate::{MapReduce, record, regions};

/// A job's results, in order. They lie in regions that go when this is dropped, and need no worker.
pub struct Results<M: MapReduce> {
    job: M,
    /// Each with its next result, and the one whose result comes first at the end.
    runs: Vec<(Box<Run>, M::Output)>,
    /// Whether that result has been given out.
    has_begun: bool,
    left: u64,
}

impl<M: MapReduce> Results<M> {
    pub(crate) fn new(job: M, runs: Vec<Run>, limit: Option<u64>) -> Result<Self> {
        let left = limit.unwrap_or(u64::MAX);
        let mut results = Self { job, runs: Vec::new(), has_begun: false, left };
        runs.into_iter().try_for_each(|run| results.advance(Box::new(run)))?;
        Ok(results)
    }

    /// The next key and its result. After an error there are no more.
    pub fn next_row(&mut self) -> Result<Option<(&[u8], &M::Output)>> {
        if self.left == 0 {
            return Ok(None);
        }
        if let Some((run, _)) = self.runs.pop_if(|_| self.has_begun) {
            self.advance(run).inspect_err(|_| self.left = 0)?;
        }
        (self.has_begun, self.left) = (true, self.left - 1);
        Ok(self.runs.last().map(row::<M>))
    }

    fn advance(&mut self, mut run: Box<Run>) -> Result<()> {
        if let Some(output) = run.advance()? {
            let new = (run, output);
            let is_later = |other: &_| compare(&self.job, row::<M>(other), row::<M>(&new)).is_gt();
            self.runs.insert(self.runs.partition_point(is_later), new);
        }
        Ok(())
    }
}

fn row<M: MapReduce>((run, output): &(Box<Run>, M::Output)) -> Row<'_, M> {
    (&run.block[run.key.clone()], output)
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
    unread: Range<usize>,
}

impl Run {
    pub fn new(region: Region, lens: Vec<u64>) -> Self {
        let lens = lens.into_iter();
        Self { region, lens, offset: 0, block: Vec::new(), key: 0..0, unread: 0..0 }
    }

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
        Ok(Some(output))
    }
}
