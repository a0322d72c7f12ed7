//! Starting work again that came to nothing because its bytes had moved, or its key had changed.

use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::link::{Failure, Fault, Op};
use yonder_fabric::wait::nap;
use yonder_fabric::{Context, Error, ErrorKind, Result};

use super::handle::Handle;
use super::transfer::Transfer;
use crate::Access;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

#[inline]
pub fn needed_for(op: Op) -> Access {
    if op == Op::Read { Access::Read } else { Access::Write }
}

impl Transfer {
    /// Plans anew what has failed or not begun, if that can help. False if the transfer has ended.
    #[cold]
    pub(super) fn rebound(&mut self) -> bool {
        let mut failures = self.job.take_failures();
        let did_nothing = |failure: &Failure| {
            matches!(
                failure.fault,
                Fault::Stale | Fault::Interrupted | Fault::Denied | Fault::Broken | Fault::Skipped
            )
        };
        if failures.is_empty() || !failures.iter().all(did_nothing) || self.deadline().passed() {
            return false;
        }
        failures.sort_by_key(|failure| (failure.work, failure.start));
        let (first, fault) = (self.origin(failures[0].work), failures[0].fault);
        let unposted =
            self.posted.checked_sub(1).map_or(0, |last| self.runs[last].end)..self.works.len();
        let whole = |work: usize| Failure {
            work,
            start: 0,
            len: self.works[work].local.len,
            fault: Fault::Skipped,
        };
        let rest = failures.into_iter().chain(unposted.map(whole)).map(
            |Failure { work, start, len, .. }| {
                let (handle, offset, op) = self.origin(work);
                (handle, op, offset + start as u64, self.works[work].local.part(start, len))
            },
        );
        let rest: Vec<_> = rest.collect();
        // A broken link is made anew by planning, which looks further only if that fails.
        let refreshed =
            if fault == Fault::Broken { Ok(()) } else { self.follow(&first.0, first.1, first.2) };
        self.start_over();
        self.failure = refreshed
            .and_then(|()| {
                rest.into_iter().try_for_each(|(handle, op, offset, local)| {
                    self.add(&handle, op, offset, local)
                })
            })
            .err();
        self.failure.is_none()
    }

    /// Finds out whether planning could do better than fail with `cause`, and returns that if not.
    #[cold]
    pub(super) fn recover(
        &mut self,
        handle: &Arc<Handle>,
        offset: u64,
        op: Op,
        cause: Error,
    ) -> Result<()> {
        let holder = handle.layout().holder_at(offset).id;
        match cause.kind() {
            _ if self.deadline().passed() => {}
            ErrorKind::Stale => return self.follow(handle, offset, op),
            ErrorKind::Unreachable => match self.follow(handle, offset, op) {
                Ok(()) if handle.layout().holder_at(offset).id != holder || self.refreshes == 1 => {
                    return Ok(());
                }
                Err(end) if end.kind() == ErrorKind::Fenced => return Err(end),
                _ => {}
            },
            _ => {}
        }
        Err(cause).context(handle)
    }

    /// Asks where a byte is now. From the second time on it waits first, since a move takes a moment.
    pub(super) fn follow(&mut self, handle: &Handle, offset: u64, op: Op) -> Result<()> {
        if let Some(pauses) = self.refreshes.checked_sub(1) {
            nap((FIRST_PAUSE * (1 << pauses.min(8))).min(LONGEST_PAUSE));
        }
        self.refreshes += 1;
        handle.refresh(offset, needed_for(op), self.deadline()).context(handle)
    }

    /// The handle, the offset there and the operation of one of the works.
    fn origin(&self, work: usize) -> (Arc<Handle>, u64, Op) {
        let run = &self.runs[self.runs.partition_point(|run| run.end <= work)];
        (run.handle.clone(), self.offsets[work], self.works[work].op)
    }
}
