//! The I/O of the region life cycle.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::{Control, Event};
use crate::Access;
use crate::directory::LEASE;
use crate::lifecycle::{self, Action, Spec};
use crate::node::session::Session;
use crate::node::shared::Shared;
use crate::node::storage::Storage;
use crate::protocol::{Asker, DirectoryRequest, FullName, NodeRef, RegionId, RegionRequest, Reply};

impl Control {
    pub(super) fn serve_region(&mut self, asker: Asker, request: RegionRequest) {
        if let Some(answer) = self.start_serving(asker, request).transpose() {
            self.holder.actions.push(Action::Answer(asker, answer));
        }
    }

    /// With no reply, a machine answers later.
    fn start_serving(&mut self, asker: Asker, request: RegionRequest) -> Result<Option<Reply>> {
        match &request {
            RegionRequest::Reserve { spec, .. } => self.check_quota(spec)?,
            RegionRequest::Receive { record, .. }
                if self.holder.record(record.spec.id).is_err() =>
            {
                self.check_quota(&record.spec)?
            }
            &RegionRequest::Admit { region, key, ref tenant } => {
                let writable = self.holder.admit(region, key, tenant)? >= Access::Write;
                let Storage { aliases, extents, .. } = &self.shared.storage;
                return Ok(Some(aliases.get(extents, key, tenant.clone(), writable)?.into()));
            }
            RegionRequest::Evacuate(_) => self.shared.draining.store(true, Relaxed),
            _ => {}
        }
        let machines = (&mut self.holder, &mut self.coordinator);
        lifecycle::serve(machines, &self.shared.node(), asker, request)
    }

    fn check_quota(&self, spec: &Spec) -> Result<()> {
        self.shared.tenant_named(&spec.tenant).check_regions(self.holder.count_of(&spec.tenant))
    }

    pub(super) fn carry_out_region_actions(&mut self) {
        loop {
            let actions: Vec<_> =
                self.holder.actions.drain(..).chain(self.coordinator.actions.drain(..)).collect();
            if actions.is_empty() {
                return;
            }
            self.report_load();
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
    }

    fn carry_out(&mut self, action: Action) {
        let shared = self.shared.clone();
        // What a tenant's stuck threads can hold up runs on that tenant's workers.
        let workers = |spec: &Spec| self.shared.tenant_named(&spec.tenant);
        match action {
            Action::Answer(Asker::Task(task), reply) => {
                self.coordinator.answered(task, shared.id(), reply)
            }
            Action::Answer(Asker::Mover(id, intake), reply) => self.holder.heard(id, intake, reply),
            Action::Answer(Asker::Remote { connection, number }, reply) => {
                if let Some(caller) = self.callers.get_mut(&connection) {
                    caller.tell_load(self.reported);
                    caller.connection.answer(number, reply);
                }
            }
            Action::Ask { task, node, request } if node.id == shared.id() => {
                self.serve_region(Asker::Task(task), request)
            }
            Action::Ask { task, node, request } => match shared.peers.live(node.id) {
                Some(session) => ask(&shared, &session, task, request),
                None => self.dial(node, task, request),
            },
            Action::Relay(asker, node, request) => self.coordinator.relay(asker, node, request),
            Action::Spread(asker, nodes, request) => self.shared.chores.run(move || {
                if let RegionRequest::Merge { record, .. } = &request
                    && record.has_moved()
                {
                    shared.spread_tidings(record);
                }
                shared.send(Event::Spread(asker, nodes, request));
            }),
            Action::Claim(id, name) => self.claim(id, name),
            Action::Unclaim(id, name) => self.unclaim(id, name),
            Action::Mourn(client) => shared.mourn(client),
            Action::Allocate(spec, share) => {
                self.shared.chores.run(move || {
                    shared.send(Event::Allocated(spec.id, shared.allocate_part(&spec, share)))
                });
            }
            Action::Reclaim(spec, keys) => workers(&spec).chores.run(move || {
                shared.reclaim(&keys);
                shared.vault.as_ref().inspect(|vault| vault.delete(spec.id));
                shared.send(Event::Reclaimed(spec.id));
            }),
            Action::Chore(spec, chore) => workers(&spec)
                .chores
                .run(move || shared.send(Event::Done(spec.id, shared.do_chore(&spec, chore)))),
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
        self.note_claim(id, &result);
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
