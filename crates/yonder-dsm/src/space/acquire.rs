//! Taking ranges at their homes.

use std::sync::PoisonError;
use std::time::Duration;

use yonder::{ClientId, ErrorKind, Result};
use yonder_fabric::error;
use yonder_fabric::wait::Deadline;

use super::Shared;
use super::holds::Claim;
use crate::wire::Request;

impl Shared {
    /// The homes of a hold's pages, in order.
    pub fn homes_of(&self, claim: &Claim) -> Vec<usize> {
        let pages = claim.pages(&self.layout);
        let has_share =
            |&home: &usize| pages.iter().any(|it| !self.layout.share(home, it).is_empty());
        (0..self.layout.homes).filter(has_share).collect()
    }

    /// Takes a hold's ranges and catches up with earlier releases, or leaves no trace.
    pub fn acquire(&self, claim: &Claim, timeout: Duration) -> Result<()> {
        self.homes.check_debts()?;
        let (homes, deadline) = (self.homes_of(claim), Deadline::after(timeout));
        let acquire = || {
            self.take(claim, &homes, timeout)?;
            step!("granted");
            self.await_neighbours(claim, deadline)?;
            self.refresh(timeout).map(drop)
        };
        acquire().map_err(|cause| {
            self.homes.give_up(&homes, claim.number, false);
            cause.uncertain(false)
        })
    }

    /// Asks all homes at once. If one refuses, the rest are waited for in order, so that no two
    /// holders wait for each other.
    fn take(&self, claim: &Claim, homes: &[usize], timeout: Duration) -> Result<()> {
        let (number, deadline) = (claim.number, Deadline::after(timeout));
        let request = |waits| Request::Acquire { number, ranges: claim.ranges.clone(), waits };
        let rivals = self.homes.ask::<Option<ClientId>>(homes, timeout, |_| request(false));
        let rivals = rivals.into_iter().collect::<Result<Vec<_>>>()?;
        let Some((first, Some(rival))) = rivals.iter().enumerate().find(|(_, it)| it.is_some())
        else {
            return Ok(());
        };
        let early: Vec<_> =
            (first..homes.len()).filter(|&at| rivals[at].is_none()).map(|at| homes[at]).collect();
        let undo = Request::Yield { number, may_be_committed: false };
        self.homes.ask(&early, timeout, |_| undo.clone()).into_iter().collect::<Result<()>>()?;
        homes[first..].iter().try_for_each(|&home| {
            match self
                .homes
                .ask::<Option<ClientId>>(&[home], deadline.left(), |_| request(true))
                .remove(0)
            {
                Err(cause) if cause.kind() == ErrorKind::TimedOut => Err(error!(
                    TimedOut,
                    "they did not come free within {timeout:?}; client {rival} was in the way"
                )),
                granted => granted.map(drop),
            }
        })
    }

    /// The homes free a range a moment before the thread that had it has tidied up.
    fn await_neighbours(&self, claim: &Claim, deadline: Deadline) -> Result<()> {
        let free = deadline.wait_for(|time| {
            let is_taken = |cache: &mut super::cache::Cache| {
                !claim.ranges.iter().all(|it| cache.holds.is_free(it))
            };
            let waited = self.closed.wait_timeout_while(self.cache(), time, is_taken);
            (!waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()).then_some(())
        });
        free.ok_or_else(|| error!(TimedOut, "another thread has not finished releasing them"))
    }
}
