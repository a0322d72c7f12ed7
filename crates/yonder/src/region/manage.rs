//! Granting, moving, filling and copying: what nodes do to a region at a handle's request.

use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::link::Op;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, Result, error};

use crate::lifecycle::Description;
use crate::protocol::{Deed, STEP_BYTES};
use crate::{Access, Region, RegionInfo, names};

impl Region {
    /// The tenant that created it, and whose memory it takes.
    pub fn owner(&self) -> &str {
        &self.handle.spec.tenant
    }

    /// Where it is and who may use it, as a holder says now.
    pub fn info(&self) -> Result<RegionInfo> {
        let (info, description): (Option<_>, Description) =
            self.handle.perform(Deed::Info, self.deadline()).context(&self.handle)?;
        self.handle.learn(description);
        info.ok_or_else(|| self.handle.stale())
    }

    /// Gives another tenant exactly this access. Lowering it is as strict as [`revoke`](Self::revoke).
    /// Only a master may.
    pub fn grant(&self, tenant: &str, access: Access) -> Result<()> {
        self.permit(tenant, Some(access)).context(format_args!("cannot grant {}", self.handle))
    }

    /// Takes a tenant's access away. Once this returns, none of its operations touches the region,
    /// whatever it had open or in flight. Only a master may, and the owner cannot be revoked.
    pub fn revoke(&self, tenant: &str) -> Result<()> {
        self.permit(tenant, None).context(format_args!("cannot revoke {}", self.handle))
    }

    /// Moves the region to a node while it is in use, and returns once its old nodes are not needed.
    /// Only a master may.
    ///
    /// The timeout limits each stretch with no progress. After a failure the region is whole and
    /// usable, and may have partly moved.
    pub fn move_to(&self, node: &str) -> Result<()> {
        self.shift(0..self.handle.spec.span(), node)
    }

    /// The same for a range, which is widened to multiples of 64 bytes.
    pub fn move_range_to(&self, offset: u64, len: u64, node: &str) -> Result<()> {
        self.handle.check(Op::Read, offset, len)?;
        self.shift(if len == 0 { 0..0 } else { offset..offset + len }, node)
    }

    /// Sets a range to one byte. The holders do that, so no payload passes through this process.
    /// The timeout limits each step of 8 MiB.
    pub fn fill(&self, offset: u64, len: u64, byte: u8) -> Result<()> {
        self.handle.check(Op::Write, offset, len)?;
        self.in_steps(offset, len, false, None, |range| Deed::Fill { range, byte })
            .context(format_args!("cannot fill {}", self.handle))
    }

    /// Copies a range to an offset of `to`, as if through a buffer, so the two may overlap. The
    /// holders of the source do that, as for [`fill`](Self::fill). Both handles must be of one client.
    pub fn copy_to(&self, offset: u64, len: u64, to: &Self, to_offset: u64) -> Result<()> {
        self.handle.check(Op::Read, offset, len).and(to.handle.check(Op::Write, to_offset, len))?;
        if !Arc::ptr_eq(&self.handle.client, &to.handle.client) {
            return Err(error!(InvalidInput, "a copy needs two handles of one client"));
        }
        let step = |range: std::ops::Range<u64>| Deed::Copy {
            to_offset: to_offset + (range.start - offset),
            range,
        };
        self.in_steps(offset, len, to_offset > offset, Some(to), step)
            .context(format_args!("cannot copy from {} to {}", self.handle, to.handle))
    }

    pub(super) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    fn permit(&self, tenant: &str, access: Option<Access>) -> Result<()> {
        names::check_name(tenant)?;
        self.handle.perform(Deed::Permit(tenant.into(), access), self.deadline())
    }

    fn shift(&self, range: std::ops::Range<u64>, node: &str) -> Result<()> {
        names::check_node_name(node)?;
        let step = |deadline| {
            self.handle.perform(Deed::Move { range: range.clone(), node: node.into() }, deadline)
        };
        until_done(self.timeout, step)
            .context(format_args!("cannot move {} to node {node}", self.handle))?;
        // The handle would find out by itself, but perhaps only from a node that has been shut down.
        let _ = self.info();
        Ok(())
    }

    fn in_steps(
        &self,
        offset: u64,
        len: u64,
        backwards: bool,
        other: Option<&Self>,
        deed: impl Fn(std::ops::Range<u64>) -> Deed,
    ) -> Result<()> {
        let (layout, mut steps) = (self.handle.layout().clone(), vec![]);
        for piece in layout.pieces(offset, len) {
            let (start, end) =
                (piece.start.max(offset), (piece.start + piece.len).min(offset + len));
            steps.extend(
                (start..end)
                    .step_by(STEP_BYTES as usize)
                    .map(|start| start..end.min(start + STEP_BYTES)),
            );
        }
        if backwards {
            steps.reverse();
        }
        for (done, range) in steps.into_iter().enumerate() {
            let holder = layout.holder_at(range.start);
            let outcome = self.handle.binder.perform(
                deed(range),
                other.map(|other| &*other.handle.binder),
                self.deadline(),
            );
            outcome.map_err(|cause: Error| {
                cause.may_have_happened().then(|| self.handle.client.doubts.add_node(holder));
                if done > 0 { cause.uncertain(true) } else { cause }
            })?;
        }
        Ok(())
    }
}

/// Repeats a step that returns how much is left, until that is 0 or hasn't fallen within `timeout`.
pub fn until_done(timeout: Duration, step: impl Fn(Deadline) -> Result<u64>) -> Result<()> {
    let (mut least, mut deadline) = (u64::MAX, Deadline::after(timeout));
    loop {
        match step(Deadline::after(timeout))? {
            0 => return Ok(()),
            left if left < least => (least, deadline) = (left, Deadline::after(timeout)),
            _ if deadline.passed() => {
                return Err(
                    error!(TimedOut, "it has made no progress in {timeout:?}").uncertain(true)
                );
            }
            _ => {}
        }
    }
}
