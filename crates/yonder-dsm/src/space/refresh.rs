//! Catching up with other processes' releases, by reading the homes' notices one-sidedly. So a home
//! need not know its readers, and waits for none.

use std::time::Duration;

use yonder::{BufferBatch, Error, ErrorKind, Pending, Result};

use super::Shared;
use super::homes::PATIENCE;
use crate::layout::{self, HEAD, MOST_NOTICES_AT_ONCE, NOTICES};

/// So many notices are read together with the head, on the chance that there are no more.
const GUESS: u64 = 62;

impl Shared {
    /// Leaves nothing in the cache that an earlier release has changed. If a home could not be asked,
    /// that takes dropping all its pages, and the cause is returned.
    pub fn refresh(&self, timeout: Duration) -> Result<Option<Error>> {
        let (subscriptions, patience) = (self.cache().subscriptions(), timeout.min(PATIENCE));
        let start = |(home, next)| (home, next, self.start_reading(home, next, GUESS, patience));
        let mut trouble = None;
        for (home, next, reading) in subscriptions.into_iter().map(start).collect::<Vec<_>>() {
            if let Err(cause) = self.follow(home, next, reading, patience) {
                self.cache().distrust(home)?;
                if cause.kind() != ErrorKind::TimedOut {
                    trouble = Some(self.homes.explain(home, cause.uncertain(false)));
                }
                if self.homes.check(home).is_err() {
                    self.cache().evict_home(home)?;
                }
            }
        }
        step!("refreshed");
        let stale = self.gather(self.cache().stale.iter().copied());
        self.bring(stale.into_iter(), timeout).map(|()| trouble)
    }

    fn follow(
        &self,
        home: usize,
        mut next: u64,
        mut reading: Pending<Vec<u8>>,
        patience: Duration,
    ) -> Result<()> {
        let mut goal = None;
        loop {
            let words: Vec<_> =
                reading.wait()?.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
            let (head, later_head, notices) = (words[0], words[1], &words[2..]);
            let mut cache = self.cache();
            if head < next || later_head.wrapping_sub(next) > NOTICES - MOST_NOTICES_AT_ONCE {
                // The ring has gone round.
                return cache.distrust(home).map(|()| cache.skip_to(home, head));
            }
            let notices = &notices[..notices.len().min((head - next) as usize)];
            cache.heed(home, next, notices)?;
            drop(cache);
            next += notices.len() as u64;
            match goal.get_or_insert(head).saturating_sub(next) {
                0 => return Ok(()),
                left => reading = self.start_reading(home, next, left, patience),
            }
        }
    }

    /// Gives the head before and after, and then up to `count` notices from `first` on.
    fn start_reading(
        &self,
        home: usize,
        first: u64,
        count: u64,
        timeout: Duration,
    ) -> Pending<Vec<u8>> {
        let region = self.homes.region(home).with_timeout(timeout);
        let end = 16 + 8 * count.min(NOTICES - first % NOTICES) as usize;
        let mut batch = BufferBatch::ordered();
        batch.read(&region, HEAD, 0..8).read(&region, layout::notice_at(first), 16..end);
        batch.read(&region, HEAD, 8..16).start(vec![0; end])
    }
}
