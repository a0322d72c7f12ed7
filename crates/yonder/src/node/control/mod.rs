//! The control thread: it feeds events to the state machines, and carries out what they ask.

mod callers;
mod regions;
mod restoring;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use yonder_fabric::Result;

use self::callers::Caller;
use self::restoring::Restoring;
use super::session::Session;
use super::shared::Shared;
use crate::ClientId;
use crate::directory::LEASE;
use crate::durable::Part;
use crate::lifecycle::{Coordinator, Done, Holder, Place, Record};
use crate::protocol::{
    Asker, Connection, Incoming, Load, NodeId, NodeRef, Notice, PAGE_LEN, RegionId, RegionRequest,
    Reply, SessionId,
};

const TICK: Duration = Duration::from_secs(1);

/// How a connection came in.
#[derive(Clone)]
pub enum Origin {
    Tcp {
        on_loopback: bool,
    },
    Local,
    /// With the tenant whose socket it came by, if any.
    Client {
        uid: u32,
        tenant: Option<Arc<str>>,
    },
}

pub enum Event {
    Accepted(Arc<Connection>, Origin),
    Incoming {
        connection: u64,
        incoming: Incoming,
        _counted: Arc<()>,
    },
    /// The node has joined the directory at this address. The sender is told when that is handled.
    Joined(Arc<Connection>, String, mpsc::Sender<()>),
    Expelled(mpsc::Sender<()>),
    Gone(NodeId),
    /// A session that this node opened has closed.
    Withdrawn(SessionId),
    CleanUp(RegionRequest, Vec<NodeRef>),
    /// Word of a move, with the connection and number to answer.
    Moved(Arc<Record>, Weak<Connection>, u64),
    Spread(Asker, Vec<NodeRef>, RegionRequest),
    Retract(RegionId),
    /// With the connection that the answer came by.
    Claimed(RegionId, u64, Result<()>),
    Allocated(RegionId, Result<Vec<Place>>),
    Reclaimed(RegionId),
    Loaded(Arc<Part>, Result<Vec<Place>>),
    Done(RegionId, Done),
    ClientGone(ClientId),
    /// The tenant of the client that asked this number on this connection.
    Identified(u64, u64, Arc<str>),
    Unclaimed(RegionId),
    Answered(u64, NodeId, Result<Reply>),
    Dialled(NodeRef, Result<Arc<Session>>),
    Stop,
}

pub struct Control {
    shared: Arc<Shared>,
    callers: HashMap<u64, Caller>,
    /// The callers that have yet to say hello, oldest first, with when they came.
    strangers: BTreeMap<u64, Instant>,
    holder: Holder,
    coordinator: Coordinator,
    restoring: Restoring,
    /// The nodes that something here relies on but the roster lacks, and since when.
    missing: HashMap<NodeId, Instant>,
    reported: Load,
    /// The requests that wait for a session. One thread dials for all, so a silent node costs no more.
    dialling: HashMap<NodeId, Vec<(u64, RegionRequest)>>,
}

impl Control {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            callers: HashMap::new(),
            strangers: BTreeMap::new(),
            holder: Holder::default(),
            coordinator: Coordinator::default(),
            restoring: Restoring::default(),
            missing: HashMap::new(),
            reported: Load::default(),
            dialling: HashMap::new(),
        }
    }

    pub fn run(mut self, inbox: &mpsc::Receiver<Event>) {
        let mut next_tick = Instant::now() + TICK;
        loop {
            match inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(Event::Stop) => break,
                Ok(event) => self.handle(event),
                Err(_) => {}
            }
            let now = Instant::now();
            if now >= next_tick {
                next_tick = now + TICK;
                self.tick(now);
            }
            self.carry_out_region_actions();
        }
        self.stop();
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Accepted(connection, origin) => self.accept(connection, origin),
            Event::Incoming { connection, incoming, .. } => self.hear(connection, incoming),
            Event::Joined(connection, address, done) => {
                self.announce(connection, address);
                self.restore();
                self.carry_out_region_actions();
                let _ = done.send(());
            }
            Event::Expelled(done) => {
                self.start_over();
                let _ = done.send(());
            }
            Event::Gone(node) => self.forget(node),
            Event::Withdrawn(session) => self.tell_clients(&Notice::Withdrawn(session), |_| true),
            Event::CleanUp(request, nodes) => self.coordinator.clean_up(request, nodes),
            Event::Moved(record, connection, number) => {
                let users = self.shared.hear_tidings(&record);
                self.tell_clients(&Notice::Moved(record.spec.id), |tenant| users.contains(tenant));
                connection.upgrade().inspect(|connection| connection.answer(number, Ok(())));
            }
            Event::Spread(asker, nodes, request) => self.coordinator.spread(asker, nodes, request),
            Event::Retract(id) => self.holder.drop_part(id, None),
            Event::Claimed(id, connection, result) => self.claimed(id, connection, result),
            Event::Allocated(id, result) => self.holder.allocated(id, result),
            Event::Reclaimed(id) => self.holder.reclaimed(id),
            Event::Loaded(part, places) => self.loaded(&part, places),
            Event::Done(id, done) => self.holder.done(id, done),
            Event::ClientGone(client) => self.holder.client_gone(client),
            Event::Identified(id, number, tenant) => self.attach(id, number, tenant),
            Event::Unclaimed(id) => self.holder.unclaimed(id),
            Event::Answered(task, node, answer) => self.coordinator.answered(task, node, answer),
            Event::Dialled(node, session) => self.dialled(&node, session),
            Event::Stop => {}
        }
    }

    fn tick(&mut self, now: Instant) {
        self.coordinator.tick();
        self.holder.tick();
        self.restore();
        self.shared
            .tenancy
            .all()
            .iter()
            .for_each(|tenant| tenant.watch(&self.shared.options.defences, now));
        self.drop_silent_strangers(now);
        self.audit(now);
        self.report_load();
        self.shared.renew_inquiries();
        self.shared.passes.review(&self.shared.storage);
        let unsettled = self.shared.lives.all().into_iter().filter(|life| life.check().is_err());
        unsettled.for_each(|life| self.shared.settle_later(life));
        if self.shared.storage.has_quarantine() {
            let shared = self.shared.clone();
            self.shared.chores.run(move || shared.storage.review_quarantine());
        }
    }

    fn announce(&mut self, connection: Arc<Connection>, address: String) {
        for page in self.holder.names().chunks(PAGE_LEN) {
            connection.tell(Notice::Announce { names: page.to_vec(), last: false });
        }
        self.reported = Load { serial: self.reported.serial + 1, ..self.shared.load() };
        self.shared.offices.announce(&connection, || {
            connection.tell(Notice::Announce { names: vec![], last: true });
            connection.tell(Notice::Load(self.reported));
            *self.shared.directory.lock() = super::shared::DirectoryLink {
                address,
                connection: Some(connection.clone()),
                trouble: None,
            };
        });
    }

    fn report_load(&mut self) {
        self.shared.regions.store(self.holder.count() as u64, std::sync::atomic::Ordering::Relaxed);
        for (tenant, count) in self.holder.tenants() {
            self.shared
                .tenant_named(tenant)
                .regions
                .store(count, std::sync::atomic::Ordering::Relaxed);
        }
        let load = Load { serial: self.reported.serial, ..self.shared.load() };
        if load != self.reported {
            self.reported = Load { serial: load.serial + 1, ..load };
            if let Ok(directory) = self.shared.directory() {
                directory.tell(Notice::Load(self.reported));
            }
        }
    }

    /// Ends everything that involves a node which is no longer a member.
    fn forget(&mut self, node: NodeId) {
        self.shared.inbounds.close(node);
        self.shared.passes.revoke(ClientId::of_node(node), &self.shared.storage);
        self.shared.obituaries.publish(|client| client.node == node);
        self.shared.peers.forget(node);
        self.holder.node_gone(node);
        self.coordinator.node_gone(node);
    }

    /// Catches nodes that came and went while this one was out of touch, or that were expelled and
    /// don't know it yet. A newcomer is missing only for a moment.
    fn audit(&mut self, now: Instant) {
        let shared = self.shared.clone();
        let mut relied_on = self.holder.relies_on();
        relied_on.extend(self.coordinator.awaited().chain(shared.peers.ids()));
        relied_on.extend(shared.obituaries.awaited().iter().map(|client| client.node));
        relied_on.extend(shared.inbounds.all().iter().map(|inbound| inbound.from));
        let in_touch = shared.directory().is_ok();
        relied_on.retain(|&node| in_touch && shared.roster.read().get(node).is_none());
        self.missing.retain(|node, _| relied_on.contains(node));
        for node in relied_on {
            if now - *self.missing.entry(node).or_insert(now) > LEASE {
                self.forget(node);
            }
        }
    }

    /// The cluster has declared this node's memory lost, so it must never be reached again.
    fn start_over(&mut self) {
        let old = self.shared.id();
        self.shared.start_over();
        self.shared.passes.revoke_all(&self.shared.storage);
        self.shared.roster.write().epoch = None;
        self.close_sessions();
        self.shared.vault.as_ref().inspect(|vault| vault.set_all_aside());
        self.holder.drop_all();
        self.coordinator.node_gone(old);
    }

    fn close_sessions(&self) {
        self.shared.inbounds.all().iter().for_each(|inbound| self.shared.inbounds.remove(inbound));
        self.shared.peers.ids().into_iter().for_each(|node| self.shared.peers.forget(node));
    }

    fn stop(mut self) {
        self.shared.stopped.store(true, std::sync::atomic::Ordering::Relaxed);
        // Or else the closing of the members' connections would count against them.
        let host = self.shared.directory_host.lock().take();
        drop(host);
        self.shared.storage.pools.abandon();
        self.close_sessions();
        self.close_callers();
        self.shared.vault.as_ref().inspect(|vault| vault.close());
        self.shared.agents.dismiss();
        for life in self.shared.lives.all() {
            self.shared.end_life(&life);
            self.shared.lives.forget(life.party.id);
        }
        self.shared.directory.lock().connection.take().inspect(|connection| connection.close());
    }
}
