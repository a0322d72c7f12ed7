//! The I/O of the region life cycle.

use std::sync::Arc;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::{Control, Event};
use crate::directory::LEASE;
use crate::lifecycle::Action;
use crate::node::session::Session;
use crate::node::shared::Shared;
use crate::protocol::{Asker, DirectoryRequest, FullName, NodeRef, RegionId, RegionRequest, Reply};

impl Control {
    pub(super) fn serve_region(&mut self, asker: Asker, request: RegionRequest) {
        let (holder, coordinator) = (&mut self.holder, &mut self.coordinator);
        let reply = match request {
            RegionRequest::Create(spec, plan) => {
                return coordinator.create(asker, spec, plan, self.shared.id());
            }
            RegionRequest::Free(id) => match holder.record(id) {
                Ok(record) => return coordinator.free(asker, &record.description),
                Err(cause) => Err(cause),
            },
            RegionRequest::Reserve { spec, share, coordinator } => {
                return holder.reserve(asker, spec, share, coordinator);
            }
            RegionRequest::Commit(record) => holder.commit(record).map(Reply::from),
            RegionRequest::Drop(id) => return holder.drop_part(id, Some(asker)),
            RegionRequest::Describe(id) => holder.record(id).map(Reply::from),
            RegionRequest::List { tenant, after } => Ok(holder.list(&tenant, after).into()),
            RegionRequest::ClientGone(client) => {
                coordinator.client_gone(client);
                holder.client_gone(client);
                Ok(().into())
            }
        };
        holder.actions.push(Action::Answer(asker, reply));
    }

    pub(super) fn carry_out_region_actions(&mut self) {
        loop {
            let actions: Vec<_> =
                self.holder.actions.drain(..).chain(self.coordinator.actions.drain(..)).collect();
            if actions.is_empty() {
                return;
            }
            // Before the answers, so that the caller's next placement sees this one.
            self.report_load();
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
    }

    fn carry_out(&mut self, action: Action) {
        let (shared, chores) = (self.shared.clone(), &self.shared.chores);
        match action {
            Action::Answer(Asker::Task(task), reply) => {
                self.coordinator.answered(task, shared.id(), reply)
            }
            Action::Answer(Asker::Remote { connection, number }, reply) => {
                self.callers
                    .get(&connection)
                    .inspect(|caller| caller.connection.answer(number, reply));
            }
            Action::Ask { task, node, request } if node.id == shared.id() => {
                self.serve_region(Asker::Task(task), request)
            }
            Action::Ask { task, node, request } => match shared.peers.live(node.id) {
                Some(session) => ask(&shared, &session, task, request),
                None => self.dial(node, task, request),
            },
            Action::Claim(id, name) => self.claim(id, name),
            Action::Allocate(spec, share) => {
                chores.run(move || {
                    shared.send(Event::Allocated(spec.id, shared.allocate_part(&spec, share)))
                });
            }
            Action::Reclaim(id, keys) => chores.run(move || {
                shared.reclaim(&keys);
                shared.send(Event::Reclaimed(id));
            }),
            Action::Unclaim(id, name) => self.unclaim(id, name),
        }
    }

    fn dial(&mut self, node: NodeRef, task: u64, request: RegionRequest) {
        let waiting = self.dialling.entry(node.id).or_default();
        waiting.push((task, request));
        if waiting.len() == 1 {
            let shared = self.shared.clone();
            self.shared.chores.run(move || {
                let session = shared.session(&node, Deadline::after(LEASE));
                shared.send(Event::Dialled(node, session));
            });
        }
    }

    pub(super) fn dialled(&mut self, node: &NodeRef, session: Result<Arc<Session>>) {
        for (task, request) in self.dialling.remove(&node.id).unwrap_or_default() {
            match &session {
                Ok(session) => ask(&self.shared, session, task, request),
                Err(cause) => self.coordinator.answered(task, node.id, Err(cause.clone())),
            }
        }
        if session.is_err() && self.shared.roster.read().has_outlived(node) {
            self.forget(node.id);
        }
    }

    fn claim(&mut self, id: RegionId, name: FullName) {
        let directory = match self.shared.directory() {
            Ok(directory) => directory,
            Err(cause) => return self.holder.claimed(id, Err(cause)),
        };
        let (events, connection) = (self.shared.events.clone(), directory.id());
        directory.ask_then(DirectoryRequest::Claim(name, id).into(), vec![], move |answer| {
            let _ = events.send(Event::Claimed(id, connection, answer.map(drop)));
        });
    }

    /// A claim holds only on the connection that made it: a later announcement has left the name out.
    pub(super) fn claimed(&mut self, id: RegionId, connection: u64, result: Result<()>) {
        let current = self.shared.directory().is_ok_and(|directory| directory.id() == connection);
        let result = if current {
            result
        } else {
            Err(error!(Unreachable, "touch with the directory was lost"))
        };
        self.holder.claimed(id, result);
    }

    fn unclaim(&mut self, id: RegionId, name: FullName) {
        let Ok(directory) = self.shared.directory() else { return self.holder.unclaimed(id) };
        let events = self.shared.events.clone();
        directory.ask_then(DirectoryRequest::Release(name, id).into(), vec![], move |_| {
            let _ = events.send(Event::Unclaimed(id));
        });
    }
}

/// The answer comes, or else the session closes when the node's lease runs out.
fn ask(shared: &Shared, session: &Session, task: u64, request: RegionRequest) {
    let (events, node) = (shared.events.clone(), session.peer.node.id);
    session.connection.ask_then(request.into(), vec![], move |answer| {
        let _ = events.send(Event::Answered(task, node, answer.map(|(reply, _)| reply)));
    });
}
