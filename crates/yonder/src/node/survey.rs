//! Questions that go to every member.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use yonder_fabric::interrupt;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{ErrorKind, Result};

use super::shared::Shared;
use crate::protocol::{LinkRequest, Member, PAGE_LEN, RegionId, RegionRequest};
use crate::{NodeState, NodeStatus, RegionInfo, Status};

pub const USAGE_TIMEOUT: Duration = Duration::from_secs(2);
pub const ASKERS: usize = 16;

impl Shared {
    pub fn status(&self, deadline: Deadline) -> Status {
        self.refresh_roster(deadline);
        let (up, down): (Vec<_>, Vec<_>) = {
            let roster = self.roster.read();
            (roster.up().cloned().collect(), roster.down().cloned().collect())
        };
        let usage = |member: &Member| match member.node.id == self.id() {
            true => Some(self.usage()),
            false => {
                self.ask(&member.node, LinkRequest::Usage, deadline.within(USAGE_TIMEOUT)).ok()
            }
        };
        let about = |member: &Member| match member.node.id == self.id() {
            true => Some(self.about()),
            false => {
                self.ask(&member.node, LinkRequest::About, deadline.within(USAGE_TIMEOUT)).ok()
            }
        };
        let answers = ask_each(&up, |member| usage(member).map(|usage| (usage, about(member))));
        let (directory_up, directory) =
            (self.directory().is_ok(), self.directory.lock().address.clone());
        let up = up.into_iter().zip(answers).map(|(member, answer)| {
            let (usage, about) = answer.unzip();
            // With no directory nobody is expelled, so its own node's death would never show.
            let is_up = directory_up || usage.is_some();
            let state = if is_up { NodeState::Up } else { NodeState::Down };
            NodeStatus { about: about.flatten(), ..describe(member, state, usage) }
        });
        let mut nodes: Vec<_> = up
            .chain(down.into_iter().map(|member| describe(member, NodeState::Down, None)))
            .collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Status { via: self.options.name.clone(), directory, directory_up, nodes }
    }

    /// The directory's address, and then every daemon's.
    pub fn join_addresses(&self) -> Vec<String> {
        let directory = self.directory.lock().address.clone();
        let roster = self.roster.read();
        let daemons = roster.up().filter(|member| !member.guest && member.address != directory);
        [directory.clone()]
            .into_iter()
            .chain(daemons.map(|member| member.address.clone()))
            .collect()
    }

    /// One page of a tenant's regions, in the order of their ids.
    pub fn list(
        &self,
        tenant: &Arc<str>,
        after: Option<RegionId>,
        deadline: Deadline,
    ) -> Result<Vec<(RegionId, RegionInfo)>> {
        self.refresh_roster(deadline);
        let may_hold = |member: &&Member| {
            !member.guest || member.load.regions > 0 || member.node.id == self.id()
        };
        let members: Vec<_> = self.roster.read().up().filter(may_hold).cloned().collect();
        let page = |member: &Member| loop {
            match self.ask::<Vec<_>>(
                &member.node,
                RegionRequest::List { tenant: tenant.clone(), after },
                deadline,
            ) {
                // A node that has just died is soon known to be down, and then holds nothing.
                Err(_) if self.roster.read().get(member.node.id).is_none() => return Ok(vec![]),
                Err(cause)
                    if cause.kind() == ErrorKind::Unreachable
                        && deadline.left() > super::account::RETRY_INTERVAL =>
                {
                    nap(super::account::RETRY_INTERVAL);
                }
                page => return page.map_err(|cause| cause.uncertain(false)),
            }
        };
        let pages: Vec<Vec<(RegionId, RegionInfo)>> =
            ask_each(&members, page).into_iter().collect::<Result<_>>()?;
        Ok(pages
            .into_iter()
            .flatten()
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .take(PAGE_LEN)
            .collect())
    }
}

/// Asks on several threads, so that silent members cost their timeouts together.
pub fn ask_each<M: Sync, T: Send>(members: &[M], ask: impl Fn(&M) -> T + Sync) -> Vec<T> {
    let is_interrupted = AtomicBool::new(interrupt::has_come());
    let ask_group = |group: &[M]| {
        let ask_all = || group.iter().map(&ask).collect::<Vec<_>>();
        interrupt::watch(|| is_interrupted.load(Relaxed), ask_all).0
    };
    std::thread::scope(|scope| {
        let groups = members.chunks(members.len().div_ceil(ASKERS).max(1));
        let start = |group| {
            (group, std::thread::Builder::new().spawn_scoped(scope, move || ask_group(group)))
        };
        let threads: Vec<_> = groups.map(start).collect();
        while interrupt::is_possible()
            && !is_interrupted.load(Relaxed)
            && threads.iter().flat_map(|(_, thread)| thread).any(|thread| !thread.is_finished())
        {
            nap(Duration::from_micros(500));
            is_interrupted.store(interrupt::has_come(), Relaxed);
        }
        let finish =
            |(group, thread): (_, std::io::Result<std::thread::ScopedJoinHandle<'_, _>>)| {
                thread
                    .ok()
                    .and_then(|thread| thread.join().ok())
                    .unwrap_or_else(|| ask_group(group))
            };
        threads.into_iter().flat_map(finish).collect()
    })
}

fn describe(member: Member, state: NodeState, usage: Option<crate::Usage>) -> NodeStatus {
    let Member { node, address, pid, guest, transport, load, .. } = member;
    NodeStatus {
        name: node.name.to_string(),
        address,
        pid,
        state,
        guest,
        draining: load.draining,
        transport,
        usage,
        about: None,
    }
}
