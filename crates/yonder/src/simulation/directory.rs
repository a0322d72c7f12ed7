//! Where the directory runs, and what it saves to: a file on the first host, or a store such as
//! etcd, which elects a daemon and refuses the saves of one that it has deposed.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use yonder_fabric::error;

use super::network::{Answer, Role, SocketId};
use super::world::{Pid, World};
use crate::directory::{Action, Server};
use crate::protocol::{DirectoryRequest, Member, NodeId, View};

pub struct Store {
    pub is_elected: bool,
    /// The host that members are sent to.
    pub host: usize,
    /// Who is a member by what is saved, whatever any node believes.
    pub members: BTreeSet<NodeId>,
    saved: View,
    term: u64,
}

pub struct Served {
    server: Server,
    term: u64,
}

impl Store {
    pub fn new(is_elected: bool) -> Self {
        Self { is_elected, host: 0, members: BTreeSet::new(), saved: View::default(), term: 0 }
    }
}

impl World {
    pub fn elect_if_vacant(&mut self) {
        let pid = self.hosts[self.store.host];
        if !self.nodes[pid].is_dead && self.nodes[pid].served.is_none() {
            self.elect(pid);
        }
    }

    pub fn elect(&mut self, pid: Pid) {
        self.log(pid, format_args!("serves the directory"));
        self.stop_serving(pid);
        (self.store.host, self.store.term) = (self.nodes[pid].host, self.store.term + 1);
        // No two hosts agree on the date, and none keeps it across a restart.
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(self.rng.u64(1..7200));
        let server = Server::new(self.store.saved.clone(), self.instant(), date);
        self.nodes[pid].served = Some(Served { server, term: self.store.term });
    }

    pub fn is_deposed(&self, pid: Pid) -> bool {
        self.nodes[pid].served.as_ref().is_some_and(|served| served.term != self.store.term)
    }

    pub fn stop_serving(&mut self, pid: Pid) {
        self.nodes[pid].served = None;
        for socket in self.sockets_of(pid) {
            if self.sockets[socket].role == Role::Member {
                self.close(socket);
            }
        }
    }

    pub fn with_server(&mut self, pid: Pid, step: impl FnOnce(&mut Server, Instant)) {
        let now = self.instant();
        if let Some(served) = &mut self.nodes[pid].served {
            step(&mut served.server, now);
        }
    }

    pub fn admit_member(
        &mut self,
        pid: Pid,
        (socket, number): (SocketId, u64),
        member: Member,
        epoch: Option<u64>,
    ) {
        if self.nodes[pid].served.is_none() {
            return self.answer(socket, number, Err(error!(Unreachable, "no directory is here")));
        }
        self.sockets[socket].role = Role::Member;
        self.with_server(pid, |server, now| server.join(socket as u64, number, member, epoch, now));
    }

    pub fn serve_directory(
        &mut self,
        pid: Pid,
        (socket, number): (SocketId, u64),
        request: DirectoryRequest,
    ) {
        if self.is_deposed(pid) && !matches!(request, DirectoryRequest::Heartbeat) {
            self.count("seen: name served by a deposed directory");
        }
        self.with_server(pid, |server, now| server.request(socket as u64, number, request, now));
    }

    pub fn carry_out_directory_actions(&mut self, pid: Pid) {
        let Some(served) = &mut self.nodes[pid].served else { return };
        for action in served.server.take_actions() {
            match action {
                Action::Save(_) if self.is_deposed(pid) => {
                    self.count("seen: save refused");
                    return self.stop_serving(pid);
                }
                Action::Save(view) => {
                    self.store.saved = view;
                    self.note_members(self.store.saved.up.iter().map(|up| up.node.id).collect());
                    if self.crashes_after_save(pid) {
                        return;
                    }
                }
                Action::Answer { connection, number, reply } => {
                    self.answer(connection as SocketId, number, reply.map(Answer::Reply))
                }
                Action::Tell(connection, notice) => self.tell(connection as SocketId, notice),
                Action::Close(connection) => self.close(connection as SocketId),
            }
        }
    }
}
