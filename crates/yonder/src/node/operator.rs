//! What only the operator may ask: the tenant of a node's own Unix user.

use std::sync::Arc;

use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::Account;
use super::account::RETRY_INTERVAL;
use super::opening::Opening;
use super::survey::{USAGE_TIMEOUT, ask_each};
use super::tenancy::Line;
use crate::lifecycle::Record;
use crate::protocol::{LinkRequest, Member, NodeRef, RegionRequest};
use crate::{Finding, Limits, Report, TenantStatus, names};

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

    /// A node that doesn't answer is left out. The directory is not asked, so its loss delays nothing.
    pub(super) fn reports(&self, deadline: Deadline) -> Result<Vec<Report>> {
        self.check_operator()?;
        let shared = &self.shared;
        let mut peers: Vec<_> = shared.roster.read().up().map(|it| it.node.clone()).collect();
        peers.retain(|peer| peer.id != shared.id());
        let ask = |peer: &NodeRef| {
            shared.ask::<Vec<Report>>(peer, LinkRequest::Report, deadline.within(USAGE_TIMEOUT))
        };
        let mut all = vec![shared.report()];
        all.extend(ask_each(&peers, ask).into_iter().flatten().flatten());
        all.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(all)
    }

    pub(super) fn diagnose(&self, node: &str, deadline: Deadline) -> Result<Vec<Finding>> {
        self.check_operator()?;
        if node == self.shared.options.name {
            return Ok(self.shared.diagnose(deadline));
        }
        self.shared.refresh_roster(deadline);
        let node = self.shared.roster.read().named(node)?.node.clone();
        let session = self.shared.session(&node, deadline)?;
        session.ask(LinkRequest::Diagnose(deadline.left().mul_f32(0.9)), deadline)
    }

    /// Moves some of a node's bytes away. Returns a number that falls with progress, and is 0 at the end.
    pub(super) fn drain(&self, node: &str, deadline: Deadline) -> Result<u64> {
        self.check_operator()?;
        let members = self.members(deadline);
        let source = self.shared.roster.read().named(node)?.node.clone();
        let passed_over = self.life.state.lock().passed_over.take();
        let (after, stuck) =
            passed_over.as_ref().map_or((None, 0), |passed| (Some(passed.0), passed.1));
        let (parts, record): (u64, Option<Arc<Record>>) =
            self.shared.ask(&source, RegionRequest::Evacuate(after), deadline)?;
        let Some(record) = record else {
            match (passed_over, parts) {
                (Some((_, stuck, cause)), _) => {
                    return Err(cause).context(format_args!("{stuck} of its regions stay"));
                }
                (None, 0) => self.log(Line { to: Some(node.into()), ..self.line("drain") }),
                // These are being created or freed.
                _ => nap(RETRY_INTERVAL / 10),
            }
            return Ok(parts << 40);
        };
        let held: Vec<_> =
            record.holdings.iter().filter(|holding| holding.holder == source).collect();
        let moved = match held.first() {
            Some(first) => self.evacuate(
                &Opening::new(record.clone(), false),
                first.start..first.end(),
                roomiest(members, &source),
                deadline,
            ),
            // Its move is ending, or one to here beginning.
            None => {
                nap(RETRY_INTERVAL / 10);
                Ok(())
            }
        };
        // One region that cannot move must not keep the others here.
        self.life.state.lock().passed_over =
            match moved.context(format_args!("cannot move region {:?}", record.spec.label())) {
                Ok(()) => passed_over,
                Err(cause) => {
                    Some((record.spec.id, stuck + 1, passed_over.map_or(cause, |passed| passed.2)))
                }
            };
        Ok((parts.saturating_sub(stuck) << 40)
            + (held.iter().map(|holding| holding.len).sum::<u64>() >> 6)
            + 1)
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
            let mut first_left = None;
            loop {
                match self.shift_to(opening, &range, &to, None, deadline) {
                    Ok(0) => return Ok(()),
                    // Its own room is reserved by now, so the next call would choose another target.
                    Ok(left) if deadline.left() > 30 * RETRY_INTERVAL => {
                        _ = first_left.get_or_insert(left)
                    }
                    Ok(left) if first_left.is_some_and(|first| left >= first && left > 1) => {
                        return Err(error!(
                            TimedOut,
                            "its move makes no progress; a thread may be paused inside it"
                        ));
                    }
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
