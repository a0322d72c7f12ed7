//! What a client has its node do through a handle, besides reads, writes and atomics.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{ErrorKind, Result, error};

use super::Account;
use super::account::RETRY_INTERVAL;
use super::opening::{Opening, PATIENCE};
use super::tenancy::Line;
use crate::Access;
use crate::protocol::{
    Commission, Deed, DirectoryRequest, FullName, LinkRequest, NodeRef, RegionId, RegionRequest,
    Reply, STEP_BYTES, random_id,
};

impl Account {
    /// `other` is the destination of a copy.
    pub fn perform(
        &self,
        opening: &Opening,
        deed: Deed,
        other: Option<&Opening>,
        deadline: Deadline,
    ) -> Result<Reply> {
        let outcome = self.perform_quietly(opening, deed, other, deadline);
        self.note(outcome, |line| Line { region: Some(opening.record().spec.label()), ..line })
    }

    fn perform_quietly(
        &self,
        opening: &Opening,
        deed: Deed,
        other: Option<&Opening>,
        deadline: Deadline,
    ) -> Result<Reply> {
        let (spec, shared) = (opening.record().spec.clone(), &self.shared);
        if spec.id.0 == [0; 16] && !matches!(deed, Deed::Refresh { .. })
            || other.is_some_and(|other| other.record().spec.id.0 == [0; 16])
        {
            return Err(error!(InvalidInput, "lent memory is no region"));
        }
        let line = |event| Line { region: Some(spec.label()), ..self.line(event) };
        Ok(match deed {
            Deed::Refresh { offset, needed } => {
                self.locate(opening, offset, deadline)?;
                opening.describe(&self.tenant, needed)?.into()
            }
            Deed::Info => {
                let describe = |holder: &NodeRef| {
                    shared.ask::<Arc<_>>(holder, RegionRequest::Describe(spec.id), deadline)
                };
                let record = opening.learn(&*self.at_any_holder(opening, deadline, describe)?);
                record.check(&self.tenant, Access::Read)?;
                (record.info(&self.tenant), opening.describe(&self.tenant, Access::Read)?).into()
            }
            Deed::Free => self.free(opening, deadline)?.into(),
            Deed::Permit(tenant, access) => {
                let right = (Arc::<str>::from(tenant), access);
                match spec.durable {
                    true => self.permit_durable(&opening.record(), right.clone(), deadline)?,
                    false => self.permit(opening, &right, deadline)?,
                }
                let (event, access) = (
                    if access.is_some() { "grant" } else { "revoke" },
                    access.map(|access| access.to_string()),
                );
                self.log(Line { to: Some(right.0), access, ..line(event) });
                Reply::Done(())
            }
            Deed::Move { range, node } => {
                let left = self.shift(opening, range.clone(), &node, deadline)?;
                if left == 0 {
                    self.log(Line {
                        to: Some(node.into()),
                        offset: Some(range.start),
                        len: Some(range.end - range.start),
                        ..line("move")
                    });
                }
                left.into()
            }
            Deed::Fill { range, byte } => {
                self.commission(opening, range, Err(byte), deadline)?.into()
            }
            Deed::Copy { range, to_offset } => {
                let to = other.ok_or_else(|| error!(InvalidInput, "a copy needs a destination"))?;
                self.commission(opening, range, Ok((to, to_offset)), deadline)?.into()
            }
            Deed::Persist(ranges) => self.persist(opening, &ranges, deadline)?.into(),
        })
    }

    fn permit(
        &self,
        opening: &Opening,
        right: &(Arc<str>, Option<Access>),
        deadline: Deadline,
    ) -> Result<()> {
        let (region, by) = (opening.record().spec.id, &self.tenant);
        let request = || RegionRequest::Permit { region, by: by.clone(), right: right.clone() };
        let permit = |holder: &NodeRef| self.shared.ask::<()>(holder, request(), deadline);
        // The target of a move is about to hear that it holds the bytes.
        let mut uncertain = false;
        while let Err(cause) = self.at_any_holder(opening, deadline, permit) {
            uncertain |= cause.may_have_happened();
            if cause.kind() != ErrorKind::Busy || deadline.left() <= RETRY_INTERVAL {
                return Err(cause.after(uncertain));
            }
            nap(RETRY_INTERVAL);
        }
        Ok(())
    }

    pub fn free(&self, opening: &Opening, deadline: Deadline) -> Result<()> {
        let spec = opening.record().spec.clone();
        let request = || RegionRequest::Free { region: spec.id, by: self.tenant.clone() };
        let free = |holder: &NodeRef| self.shared.ask::<()>(holder, request(), deadline);
        match spec.durable {
            true => self.free_durable(&opening.record(), deadline)?,
            false => self.at_any_holder(opening, deadline, free)?,
        }
        self.log(Line { region: Some(spec.label()), ..self.line("free") });
        if let Some(name) = spec.full_name() {
            self.await_release(name, spec.id, deadline.within(PATIENCE));
        }
        Ok(())
    }

    /// The source of a move that has just ended holds no bytes, so a free passes it by. But it may have
    /// yet to give up the name.
    fn await_release(&self, name: FullName, id: RegionId, deadline: Deadline) {
        let look_up = || self.consult(DirectoryRequest::Lookup(name.clone()), deadline);
        let is_it = |(listed, _): (RegionId, Vec<NodeRef>)| listed == id;
        while look_up().is_ok_and(|found| Option::is_some_and(found, is_it)) && !deadline.passed() {
            nap(Duration::from_millis(1));
        }
    }

    /// Has a part of the range moved, for about a second, and returns the bytes that are left.
    fn shift(
        &self,
        opening: &Opening,
        range: Range<u64>,
        node: &str,
        deadline: Deadline,
    ) -> Result<u64> {
        let span = opening.record().spec.span();
        if range.start > range.end || range.end > span {
            return Err(error!(OutOfRange, "the range {range:?} is not inside the region"));
        }
        let range = range.start / 64 * 64..range.end.next_multiple_of(64).min(span);
        self.shared.refresh_roster(deadline);
        let target = self.shared.roster.read().named(node)?.clone();
        self.check_host(&target)?;
        self.shift_to(opening, &range, &target.node, Some(self.tenant.clone()), deadline)
    }

    /// The same on behalf of `by`, or with none of the operator.
    pub(super) fn shift_to(
        &self,
        opening: &Opening,
        range: &Range<u64>,
        to: &NodeRef,
        by: Option<Arc<str>>,
        deadline: Deadline,
    ) -> Result<u64> {
        let elsewhere = || -> Vec<_> {
            opening
                .record()
                .holdings
                .iter()
                .filter(|holding| holding.holder != *to)
                .filter_map(|holding| holding.within(range))
                .collect()
        };
        // What the handle takes for being there may have been moved on since.
        let first = elsewhere().first().map_or(range.start, |holding| holding.start);
        let record = self.locate(opening, first, deadline)?;
        by.as_ref().map(|by| record.check(by, Access::Master)).transpose()?;
        // A source has done only when it says so, which is after its last chunk has gone.
        let unfinished = opening.mover.lock().take();
        let Some(source) = unfinished.or_else(|| Some(elsewhere().into_iter().next()?.holder))
        else {
            return Ok(0);
        };
        let request = RegionRequest::Shift {
            region: record.spec.id,
            by,
            range: range.clone(),
            to: to.clone(),
        };
        let others: u64 = elsewhere()
            .iter()
            .filter(|holding| holding.holder != source)
            .map(|holding| holding.len)
            .sum();
        match self.shared.ask::<u64>(&source, request, deadline) {
            Ok(left) => {
                *opening.mover.lock() = (left > 0).then_some(source);
                // A further call sees that nothing is left.
                Ok((others + left).max(1))
            }
            Err(cause)
                if matches!(cause.kind(), ErrorKind::Busy | ErrorKind::Stale)
                    && deadline.left() > 2 * RETRY_INTERVAL =>
            {
                // Two moves that are in each other's way must not come back together.
                nap(RETRY_INTERVAL.mul_f64((random_id() % 1000) as f64 / 1000.0));
                Ok(elsewhere().iter().map(|holding| holding.len).sum::<u64>().max(1))
            }
            Err(cause) => Err(cause),
        }
    }

    /// Has the holder of a range fill it with a byte, or copy it to an offset of another handle.
    fn commission(
        &self,
        opening: &Opening,
        range: Range<u64>,
        aim: Result<(&Opening, u64), u8>,
        deadline: Deadline,
    ) -> Result<()> {
        if range.start > range.end || range.end - range.start > STEP_BYTES {
            return Err(error!(
                OutOfRange,
                "one step of a fill or copy has at most {STEP_BYTES} bytes"
            ));
        }
        let ask = |record: Arc<_>, holder: &NodeRef| {
            let aim = aim.map(|(to, offset)| (to.record(), offset));
            let commission = Commission {
                client: self.life.party.clone(),
                record,
                range: range.clone(),
                aim,
                timeout: deadline.left(),
            };
            self.life.note_agent(holder)?;
            let outcome = self.shared.ask::<()>(
                holder,
                LinkRequest::Commission(Box::new(commission)),
                deadline,
            );
            let open = &mut self.life.state.lock().commissioned;
            if outcome.as_ref().is_err_and(crate::Error::may_have_happened)
                && !open.contains(holder)
            {
                open.push(holder.clone());
            }
            outcome
        };
        // Any node can do the work, so one that the bytes have left is only slower.
        let record = opening.record();
        match ask(record.clone(), &record.at(range.start).holder) {
            Err(cause)
                if !cause.may_have_happened()
                    && matches!(cause.kind(), ErrorKind::Unreachable | ErrorKind::Stale) =>
            {
                let now = self.locate(opening, range.start, deadline)?;
                let holder = &now.at(range.start).holder;
                if *holder == record.at(range.start).holder {
                    Err(cause)
                } else {
                    ask(now.clone(), holder)
                }
            }
            outcome => outcome,
        }
    }
}
