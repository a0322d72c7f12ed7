//! What only the operator may ask: the tenant of a node's own Unix user.

use std::sync::Arc;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::Account;
use super::account::RETRY_INTERVAL;
use super::opening::Opening;
use super::survey::ask_each;
use super::tenancy::Line;
use crate::lifecycle::Record;
use crate::protocol::{LinkRequest, Member, NodeRef, RegionRequest};
use crate::{Limits, TenantStatus, names};

impl Account {
    fn is_operator(&self) -> bool {
        self.tenant == self.shared.tenant
    }

    pub(super) fn check_operator(&self) -> Result<()> {
        let refusal = || {
            error!(
                PermissionDenied,
                "tenant {:?} is not the operator, {:?}", self.tenant, self.shared.tenant
            )
        };
        self.is_operator().then_some(()).ok_or_else(refusal)
    }

    fn members(&self, deadline: Deadline) -> Vec<Member> {
        self.shared.refresh_roster(deadline);
        self.shared.roster.read().up().cloned().collect()
    }

    pub(super) fn set_limits(
        &self,
        tenant: &str,
        limits: &Limits,
        deadline: Deadline,
    ) -> Result<()> {
        self.check_operator().and(names::check_name(tenant)).and(limits.check())?;
        let mut daemons = self.members(deadline);
        daemons.retain(|member| !member.guest);
        let set = |member: &Member| {
            self.shared.ask::<()>(
                &member.node,
                LinkRequest::SetLimits(tenant.into(), limits.clone()),
                deadline,
            )
        };
        let outcome: Result<()> = ask_each(&daemons, set).into_iter().collect();
        self.log(Line {
            to: Some(tenant.into()),
            reason: serde_json::to_string(limits).ok(),
            ..self.line("limits")
        });
        outcome.map_err(|cause| cause.uncertain(true))
    }

    /// A node that doesn't answer is left out.
    pub(super) fn tenants(&self, deadline: Deadline) -> Vec<TenantStatus> {
        let only = (!self.is_operator()).then(|| self.tenant.clone());
        let ask = |member: &Member| {
            self.shared.ask::<Vec<TenantStatus>>(
                &member.node,
                LinkRequest::Tenants(only.clone()),
                deadline.within(40 * RETRY_INTERVAL),
            )
        };
        let mut all: Vec<_> =
            ask_each(&self.members(deadline), ask).into_iter().flatten().flatten().collect();
        all.sort_by(|a, b| (&a.tenant, &a.node).cmp(&(&b.tenant, &b.node)));
        all
    }

    /// Moves some of a node's bytes away. Returns a number that falls with progress, and is 0 at the end.
    pub(super) fn drain(&self, node: &str, deadline: Deadline) -> Result<u64> {
        self.check_operator()?;
        let members = self.members(deadline);
        let source = self.shared.roster.read().named(node)?.node.clone();
        let (parts, record): (u64, Option<Arc<Record>>) =
            self.shared.ask(&source, RegionRequest::Evacuate, deadline)?;
        let held = record
            .as_ref()
            .and_then(|record| record.holdings.iter().find(|holding| holding.holder == source));
        let (Some(record), Some(held)) = (&record, held) else {
            // Any parts that remain are being created, freed or moved.
            match parts {
                0 => self.log(Line { to: Some(node.into()), ..self.line("drain") }),
                _ => std::thread::sleep(RETRY_INTERVAL / 10),
            }
            return Ok(parts << 40);
        };
        let label = record.spec.label();
        let moved = self.evacuate(
            &Opening::new(record.clone(), false),
            held.start..held.end(),
            roomiest(members, &source),
            deadline,
        );
        moved.context(format_args!("cannot move region {label:?}"))?;
        let left: u64 = record
            .holdings
            .iter()
            .filter(|holding| holding.holder == source)
            .map(|holding| holding.len)
            .sum();
        Ok((parts << 40) + (left >> 6))
    }

    /// Tries each target in turn, with as much of the range as it has room for.
    fn evacuate(
        &self,
        opening: &Opening,
        range: std::ops::Range<u64>,
        targets: Vec<(u64, NodeRef)>,
        deadline: Deadline,
    ) -> Result<()> {
        let mut failure =
            error!(OutOfMemory, "no other node has room; free something or add a node");
        for (room, to) in targets {
            let range = range.start..range.end.min(range.start.saturating_add(room));
            loop {
                match self.shift_to(opening, &range, &to, None, deadline) {
                    Ok(0) => return Ok(()),
                    // Its own room is reserved by now, so the next call would choose another target.
                    Ok(_) if deadline.left() > 30 * RETRY_INTERVAL => {}
                    Ok(_) => return Ok(()),
                    Err(cause) if cause.kind() == ErrorKind::Stale => return Ok(()),
                    Err(cause)
                        if matches!(
                            cause.kind(),
                            ErrorKind::OutOfMemory
                                | ErrorKind::OverQuota
                                | ErrorKind::Unsupported
                                | ErrorKind::Unreachable
                        ) =>
                    {
                        failure = cause;
                        break;
                    }
                    Err(cause) => return Err(cause),
                }
            }
        }
        Err(failure)
    }
}

/// The daemons that could take bytes, each with its free memory, the most first.
fn roomiest(members: Vec<Member>, source: &NodeRef) -> Vec<(u64, NodeRef)> {
    let others = members
        .into_iter()
        .filter(|member| !member.guest && !member.load.draining && member.node != *source);
    let mut targets: Vec<_> = others
        .map(|member| {
            (member.memory_limit.saturating_sub(member.load.memory_used) / 64 * 64, member.node)
        })
        .collect();
    targets.retain(|target| target.0 > 0);
    targets.sort_by(|a, b| (b.0, &a.1.name).cmp(&(a.0, &b.1.name)));
    targets
}
