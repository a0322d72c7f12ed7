//! One process, and its control thread. It models `node/control`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use yonder_fabric::{Result, error};

use super::directory::Served;
use super::lives::{Life, Watched, Watcher};
use super::memory::Memory;
use super::network::{Answer, Ask, Role, SocketId, done, reply};
use super::thread::{Thread, Ticket};
use super::warden::Warden;
use super::world::{Pid, World, ms};
use crate::ClientId;
use crate::directory::{LEASE, Roster};
use crate::lifecycle::{self, Action, Coordinator, Holder};
use crate::protocol::{
    Asker, DirectoryRequest, FullName, NodeId, NodeRef, Notice, RegionId, RegionRequest,
};

const TICK: Duration = Duration::from_secs(1);

pub struct Node {
    pub host: usize,
    pub me: NodeRef,
    pub is_dead: bool,
    /// Its host has died with it, so nothing has told its peers.
    pub is_silent: bool,
    pub paused_until: Duration,

    pub roster: Roster,
    pub holder: Holder,
    pub coordinator: Coordinator,
    pub warden: Warden,
    pub served: Option<Served>,

    pub resigned: Option<Duration>,
    pub memory: Memory,
    pub directory: Option<SocketId>,
    /// Wakes the thread that renews the lease.
    pub keeper: Option<Ticket>,
    pub peers: BTreeMap<NodeId, Option<SocketId>>,
    /// The peers that a thread is dialling, with the threads that wait for their turn.
    pub dialling: BTreeMap<NodeId, Vec<Ticket>>,
    pub inbounds: BTreeMap<NodeId, SocketId>,
    pub barred: BTreeSet<NodeId>,
    pub lives: BTreeMap<ClientId, Life>,
    pub obituaries: BTreeMap<ClientId, Watched>,
    unsent: BTreeMap<NodeId, Vec<(u64, RegionRequest)>>,
    missing: BTreeMap<NodeId, Duration>,
}

impl World {
    pub fn start_node(&mut self, host: usize) {
        let pid = self.nodes.len();
        let me = NodeRef { id: self.new_id(host), name: format!("n{host}").into() };
        self.nodes.push(Node {
            host,
            me,
            is_dead: false,
            is_silent: false,
            paused_until: Duration::ZERO,
            roster: Roster::default(),
            holder: Holder::default(),
            coordinator: Coordinator::default(),
            warden: Warden::default(),
            served: None,
            resigned: None,
            memory: Memory::default(),
            directory: None,
            keeper: None,
            peers: BTreeMap::new(),
            dialling: BTreeMap::new(),
            inbounds: BTreeMap::new(),
            barred: BTreeSet::new(),
            lives: BTreeMap::new(),
            obituaries: BTreeMap::new(),
            unsent: BTreeMap::new(),
            missing: BTreeMap::new(),
        });
        match self.hosts.get_mut(host) {
            Some(latest) => *latest = pid,
            None => self.hosts.push(pid),
        }
        self.log(pid, format_args!("starts"));
        self.after(TICK, pid, move |world| world.tick(pid));
        self.spawn(pid, Thread::keep_membership);
    }

    /// In a trace, 203 is the third life of `n2`.
    fn new_id(&mut self, host: usize) -> NodeId {
        self.weather.hosts[host].lives += 1;
        NodeId(100 * host as u64 + self.weather.hosts[host].lives)
    }

    pub fn serve(&mut self, pid: Pid, socket: SocketId, number: u64, ask: Ask) {
        let (asker, connection) = ((socket, number), socket as u64);
        match ask {
            Ask::Join(member, epoch) => self.admit_member(pid, asker, *member, epoch),
            Ask::Directory(request) => self.serve_directory(pid, asker, request),
            Ask::Session { from, to } => {
                let answer = self.admit_peer(pid, socket, from, to);
                self.answer(socket, number, answer);
            }
            Ask::Region(request) => {
                self.serve_region(pid, Asker::Remote { connection, number }, request)
            }
            Ask::AwaitEnd(client) => self.answer_at_end(pid, asker, client),
            Ask::EndClient(client) => self.end_client(pid, asker, client),
            Ask::Bar(node) => {
                let answer = self.bar(pid, node).and_then(|()| done());
                self.answer(socket, number, answer);
            }
            Ask::Work(work) => {
                let answer = self.execute(pid, work).map(|word| Answer::Reply(word.into()));
                self.answer(socket, number, answer);
            }
            Ask::Plea(client, plea) => self.hear_plea(pid, asker, client, plea),
        }
    }

    pub fn hear_notice(&mut self, pid: Pid, socket: SocketId, notice: Notice) {
        if self.sockets[socket].role == Role::Member {
            return self.with_server(pid, |server, now| server.notice(socket as u64, notice, now));
        }
        let mut gone = self.nodes[pid].roster.apply(socket as u64, notice);
        // They come in the order of a hash map.
        gone.sort();
        gone.into_iter().for_each(|node| self.forget(pid, node));
    }

    pub fn closed(&mut self, pid: Pid, socket: SocketId) {
        let node = &mut self.nodes[pid];
        match self.sockets[socket].role {
            Role::Member => self.with_server(pid, |server, now| server.closed(socket as u64, now)),
            Role::Peer(_) => node.inbounds.retain(|_, inbound| *inbound != socket),
            _ if node.directory == Some(socket) => {
                node.keeper.take().into_iter().for_each(|keeper| self.wake(keeper))
            }
            _ => {}
        }
    }

    fn tick(&mut self, pid: Pid) {
        let node = &mut self.nodes[pid];
        node.coordinator.tick();
        node.holder.tick();
        self.audit(pid);
        self.renew_inquiries(pid);
        self.after(TICK, pid, move |world| world.tick(pid));
    }

    pub fn forget(&mut self, pid: Pid, gone: NodeId) {
        self.log(pid, format_args!("forgets {}", gone.0));
        self.shut_out(pid, gone);
        self.publish(pid, |client| client.node == gone);
        self.nodes[pid].peers.remove(&gone).flatten().inspect(|&session| self.close(session));
        let node = &mut self.nodes[pid];
        node.holder.node_gone(gone);
        node.coordinator.node_gone(gone);
    }

    fn audit(&mut self, pid: Pid) {
        let (in_touch, now, node) = (self.directory(pid).is_ok(), self.now, &mut self.nodes[pid]);
        let mut relied_on = node.holder.relies_on();
        let linked = node.peers.keys().chain(node.inbounds.keys()).copied();
        let watched = node.obituaries.keys().map(|client| client.node);
        relied_on.extend(node.coordinator.awaited().chain(linked).chain(watched));
        relied_on.retain(|&other| in_touch && node.roster.get(other).is_none());
        node.missing.retain(|other, _| relied_on.contains(other));
        for other in relied_on {
            if now - *self.nodes[pid].missing.entry(other).or_insert(now) > LEASE {
                self.count("seen: node found missing by the audit");
                self.forget(pid, other);
            }
        }
    }

    pub fn start_over(&mut self, pid: Pid) {
        self.count("seen: expelled node starts over");
        self.log(pid, format_args!("starts over"));
        self.note_new_life(pid);
        let (old, new) = (self.nodes[pid].me.id, self.new_id(self.nodes[pid].host));
        let clients: Vec<_> = self.nodes[pid].lives.keys().copied().collect();
        clients.into_iter().for_each(|client| self.end_life(pid, client));
        let node = &mut self.nodes[pid];
        node.obituaries.values_mut().for_each(|watched| watched.cancel(Watcher::Warden));
        (node.me.id, node.roster.epoch, node.warden) = (new, None, Warden::default());
        node.holder.drop_all();
        node.coordinator.node_gone(old);
        let peers = std::mem::take(&mut node.peers).into_values().flatten();
        let sessions = peers.chain(std::mem::take(&mut node.inbounds).into_values());
        sessions.for_each(|session| self.close(session));
    }

    fn serve_region(&mut self, pid: Pid, asker: Asker, request: RegionRequest) {
        if let RegionRequest::Commit(record) = &request {
            self.fill_once(record);
            self.tempt(pid);
        }
        let is_admission = matches!(request, RegionRequest::Admit { .. });
        let Node { holder, coordinator, me, memory, .. } = &mut self.nodes[pid];
        let served = lifecycle::serve((holder, coordinator), me, asker, request).transpose();
        let answer = match served {
            Some(key) if is_admission => key.and_then(|key| memory.admit(key.try_into()?)),
            Some(answer) => answer,
            None => return,
        };
        holder.actions.push(Action::Answer(asker, answer));
    }

    /// Does what the machines of a process ask, after each of its events.
    pub fn carry_out(&mut self, pid: Pid) {
        self.carry_out_directory_actions(pid);
        loop {
            let Node { holder, coordinator, .. } = &mut self.nodes[pid];
            if holder.actions.is_empty() && coordinator.actions.is_empty() {
                return;
            }
            let actions: Vec<_> =
                holder.actions.drain(..).chain(coordinator.actions.drain(..)).collect();
            actions.into_iter().for_each(|action| self.carry_out_one(pid, action));
        }
    }

    fn carry_out_one(&mut self, pid: Pid, action: Action) {
        self.log(pid, format_args!("{action:?}"));
        let Node { holder, coordinator, me, .. } = &mut self.nodes[pid];
        match action {
            Action::Answer(Asker::Task(task), reply) => coordinator.answered(task, me.id, reply),
            Action::Answer(Asker::Mover(id, intake), reply) => holder.heard(id, intake, reply),
            Action::Answer(Asker::Remote { connection, number }, reply) => {
                self.answer(connection as SocketId, number, reply.map(Answer::Reply))
            }
            Action::Ask { task, node, request } if node.id == me.id => {
                self.serve_region(pid, Asker::Task(task), request)
            }
            Action::Ask { task, node, request } => match self.live_session(pid, node.id) {
                Some(session) => self.ask_for_task(pid, (session, node.id), task, request),
                None => self.dial(pid, node, task, request),
            },
            Action::Relay(asker, node, request) => coordinator.relay(asker, node, request),
            // The time stands for that of the tidings, which only spare handles a question.
            Action::Spread(asker, nodes, request) => self.on_worker(pid, move |world| {
                world.nodes[pid].coordinator.spread(asker, nodes, request)
            }),
            Action::Claim(id, name) => self.claim(pid, id, name),
            Action::Unclaim(id, name) => self.unclaim(pid, id, name),
            Action::Mourn(client) => self.watch(pid, client, Watcher::Holder),
            Action::Allocate(spec, share) => self.on_worker(pid, move |world| {
                let places = world.allocate(pid, &spec, share);
                world.nodes[pid].holder.allocated(spec.id, places);
            }),
            Action::Reclaim(spec, keys) => {
                self.check_reclaim(pid, spec.id);
                self.on_worker(pid, move |world| {
                    keys.iter().for_each(|&key| world.nodes[pid].memory.retire(key));
                    world.nodes[pid].holder.reclaimed(spec.id);
                })
            }
            Action::Chore(spec, chore) => self.spawn(pid, async move |thread| {
                let done = thread.do_chore(&spec, chore).await;
                thread.node().holder.done(spec.id, done);
            }),
        }
    }

    pub fn on_worker(&mut self, pid: Pid, job: impl FnOnce(&mut Self) + 'static) {
        let delay = self.work_time();
        self.after(delay, pid, job);
    }

    fn ask_for_task(
        &mut self,
        pid: Pid,
        (session, node): (SocketId, NodeId),
        task: u64,
        request: RegionRequest,
    ) {
        self.ask_then(session, Ask::Region(request), move |world, answer| {
            world.nodes[pid].coordinator.answered(task, node, reply(answer))
        });
    }

    fn dial(&mut self, pid: Pid, to: NodeRef, task: u64, request: RegionRequest) {
        let unsent = self.nodes[pid].unsent.entry(to.id).or_default();
        unsent.push((task, request));
        if unsent.len() == 1 {
            self.spawn(pid, async move |thread| {
                let session = thread.session(&to, thread.now() + LEASE).await;
                thread.world().dialled(pid, &to, &session);
            });
        }
    }

    fn dialled(&mut self, pid: Pid, to: &NodeRef, session: &Result<SocketId>) {
        for (task, request) in self.nodes[pid].unsent.remove(&to.id).unwrap_or_default() {
            match session {
                Ok(session) => self.ask_for_task(pid, (*session, to.id), task, request),
                Err(cause) => self.nodes[pid].coordinator.answered(task, to.id, Err(cause.clone())),
            }
        }
        if session.is_err() && self.nodes[pid].roster.has_outlived(to) {
            self.forget(pid, to.id);
        }
    }

    fn claim(&mut self, pid: Pid, id: RegionId, name: FullName) {
        let directory = match self.directory(pid) {
            Ok(directory) => directory,
            Err(cause) => return self.nodes[pid].holder.claimed(id, Err(cause)),
        };
        let claim = Ask::Directory(DirectoryRequest::Claim(name, id));
        self.ask_then(directory, claim, move |world, answer| {
            let result = match world.directory(pid).ok() == Some(directory) {
                true => answer.map(drop),
                false => Err(error!(Unreachable, "touch was lost")),
            };
            world.nodes[pid].holder.claimed(id, result);
        });
    }

    fn unclaim(&mut self, pid: Pid, id: RegionId, name: FullName) {
        let unclaimed = move |world: &mut Self| world.nodes[pid].holder.unclaimed(id);
        let release = Ask::Directory(DirectoryRequest::Release(name, id));
        match self.directory(pid) {
            Ok(directory) => self.ask_then(directory, release, move |world, _| unclaimed(world)),
            Err(_) => self.after(ms(0), pid, unclaimed),
        }
    }
}
