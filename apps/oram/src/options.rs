//! An ORAM's options, and their checks.

use yonder::{Result, error};

/// How to use an [`Oram`](crate::Oram). None of this is saved, so it can differ at each opening.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OramOptions {
    /// The share of reads, from 0 to 1, that fetch only their block and change nothing. They are
    /// chosen at random. The default is 0, which is plain Path ORAM.
    pub one_sided_share: f64,
    /// Makes one-sided reads even while a part of the region is reached over TCP. **The holder then
    /// sees which slots they read.**
    pub one_sided_over_tcp: bool,
    /// The most blocks that stay in this process between calls. The default is 128.
    pub stash_limit: usize,
}

impl Default for OramOptions {
    fn default() -> Self {
        Self { one_sided_share: 0.0, one_sided_over_tcp: false, stash_limit: 128 }
    }
}

impl OramOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let share = self.one_sided_share;
        if !(0.0..=1.0).contains(&share) {
            return Err(error!(InvalidInput, "one_sided_share must be from 0 to 1, not {share}"));
        }
        if self.stash_limit == 0 {
            return Err(error!(InvalidInput, "stash_limit must be at least 1"));
        }
        Ok(())
    }
}
