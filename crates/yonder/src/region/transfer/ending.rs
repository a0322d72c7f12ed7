//! How a transfer ends: its outcome, its error, and what stays in doubt.

use yonder_fabric::link::{Fault, QUEUE_LIMIT};
use yonder_fabric::{Error, Result, error};

use super::{Run, Transfer, Way};

impl Transfer {
    /// The outcome, after waiting. From here on no link touches local memory that has no anchor.
    #[inline]
    pub fn finish(&mut self) -> Result<u64> {
        if let Some(failure) = self.failure.take() {
            return Err(failure.uncertain(self.has_begun));
        }
        match self.job.is_done() && self.job.fault().is_none() && self.posted == self.runs.len() {
            true => Ok(self.job.former()),
            false => self.give_up(),
        }
    }

    #[cold]
    fn give_up(&mut self) -> Result<u64> {
        // Detaching takes each link's lock, so a completion that is under way ends first.
        self.links().iter().filter_map(|run| run.link()).for_each(|link| link.detach(&self.job));
        let (done, fault) = (self.job.is_done(), self.job.fault());
        if done && fault.is_none() && self.posted == self.runs.len() {
            return Ok(self.job.former());
        }
        if !self.is_settled() {
            self.record_doubt();
        }
        let cause = self.explain(fault.filter(|_| done).unwrap_or(Fault::Cancelled));
        Err(cause.uncertain(self.has_begun || self.job.may_have_happened()))
    }

    fn explain(&self, fault: Fault) -> Error {
        let posted = &self.runs[..self.posted];
        let suspect = |run: &&Run| match &run.way {
            Way::Link(link) => link.is_broken() || (fault == Fault::Cancelled && link.has_work()),
            Way::Mapped(bound) => !bound.route.is_live(),
        };
        let run = posted.iter().find(suspect).or(posted.last()).unwrap_or(&self.runs[0]);
        let (region, node) = (&run.handle, run.node().name);
        if let Err(end) = region.client.switchboard.check()
            && end.kind() == crate::ErrorKind::Fenced
        {
            return end;
        }
        match fault {
            Fault::Fenced => crate::node::fenced(),
            Fault::Denied => error!(PermissionDenied, "{region} may only be read"),
            Fault::Stale | Fault::Interrupted => {
                error!(TimedOut, "{region} was being moved or freed for all of {:?}", self.timeout)
            }
            Fault::Lost | Fault::Broken => {
                error!(Unreachable, "{region}: the link to node {node} broke")
            }
            Fault::Cancelled => {
                error!(TimedOut, "{region}: node {node} did not answer within {:?}", self.timeout)
            }
            Fault::Busy => {
                error!(Busy, "{region}: {QUEUE_LIMIT} operations are waiting for node {node}")
            }
            Fault::OutOfRange | Fault::Invalid | Fault::Skipped => {
                error!(Io, "{region}: node {node} refused the request ({fault:?})")
            }
        }
    }

    /// Whether nothing can touch the local memory any more, anchored or not.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.job.is_done() && !self.job.is_lost()
    }

    /// Lets posted work go on without a waiter, keeping `owner` and the handles until it has ended.
    pub fn leave(&mut self, owner: impl Send + 'static, doubt_is_recorded: bool) {
        if !self.is_settled() && !doubt_is_recorded {
            self.record_doubt();
        }
        if !self.job.is_done() {
            let handles: Vec<_> = self.runs.iter().map(|run| run.handle.clone()).collect();
            self.job.keep(Box::new((owner, handles)));
        }
    }

    fn record_doubt(&self) {
        for run in self.links() {
            run.link().inspect(|link| run.handle.client.doubts.add(&self.job, link, &run.node()));
        }
    }
}
