//! Where the directory runs, and what it saves to: a file on the first host, or etcd, which seats one
//! daemon and refuses the saves of any other. It models `directory/host.rs` and `node/election.rs`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use yonder_fabric::{Result, error};

use super::network::{Answer, Role, SocketId};
use super::world::{Pid, World, ms};
use crate::directory::{Action, Saved, Server};
use crate::protocol::{DirectoryRequest, Member, NodeId};

const TICK: Duration = Duration::from_millis(250);
const ABSTENTION: Duration = Duration::from_secs(4);

pub struct Store {
    pub is_etcd: bool,
    /// The process whose saves are taken.
    pub seated: Option<Pid>,
    /// Counts the changes of that.
    pub term: u64,
    /// Who is a member by what is saved, whatever any node believes.
    pub members: BTreeSet<NodeId>,
    saved: Saved,
}

pub struct Served {
    server: Server,
    term: u64,
}

impl Store {
    pub fn new(is_etcd: bool) -> Self {
        Self { is_etcd, seated: None, term: 0, members: BTreeSet::new(), saved: Saved::new(1) }
    }

    /// Frees the seat, unless that term is over.
    pub fn end_term(&mut self, term: u64) {
        if self.is_etcd && self.term == term {
            (self.seated, self.term) = (None, term + 1);
        }
    }
}

impl World {
    /// The host that serves the directory, which this process may have to do itself.
    pub fn locate_directory(&mut self, pid: Pid) -> Result<usize> {
        let node = &self.nodes[pid];
        let (host, is_serving) = (node.host, node.served.is_some());
        if !self.store.is_etcd {
            if host == 0 && !is_serving {
                self.take_seat(pid);
            }
            return Ok(0);
        }
        let is_abstaining = node.resigned.is_some_and(|since| self.now < since + ABSTENTION);
        let may_stand = self.weather.hosts[host].memory > 0 && !is_abstaining;
        let incumbent = self.store.seated.map(|other| &self.nodes[other]);
        match incumbent
            .map(|it| (it.me.id, it.host, it.is_dead && (!it.is_silent || it.host == host)))
        {
            _ if is_serving => {}
            Some((_, other, is_known_dead)) if !may_stand || !is_known_dead => {
                self.nodes[pid].resigned.take_if(|_| other != host);
                return Ok(other);
            }
            dead if may_stand => {
                self.count("seen: daemon elected");
                let insists = self.nodes[pid].resigned.take().is_some();
                self.take_seat(pid);
                self.with_server(pid, |server, now| {
                    dead.inspect(|dead| server.suspect(dead.0, now));
                    server.allow_resigning(insists);
                });
            }
            _ => return Err(error!(Unreachable, "no daemon serves")),
        }
        Ok(host)
    }

    fn take_seat(&mut self, pid: Pid) {
        self.log(pid, format_args!("serves the directory"));
        let term = self.store.term + 1;
        (self.store.seated, self.store.term) = (Some(pid), term);
        self.share_trouble(pid);
        // No two hosts agree on the date, and none keeps it across a restart.
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(self.rng.u64(1..7200));
        let server = Server::new(self.store.saved.clone(), self.instant(), date);
        self.nodes[pid].served = Some(Served { server, term });
        self.after(ms(0), pid, move |world| world.tick_directory(pid, term));
    }

    fn tick_directory(&mut self, pid: Pid, term: u64) {
        if self.nodes[pid].served.as_ref().is_some_and(|served| served.term == term) {
            self.with_server(pid, |server, now| server.tick(now));
            self.after(TICK, pid, move |world| world.tick_directory(pid, term));
        }
    }

    pub fn is_deposed(&self, pid: Pid) -> bool {
        self.nodes[pid].served.is_some() && self.store.seated != Some(pid)
    }

    pub fn stop_serving(&mut self, pid: Pid) {
        self.log(pid, format_args!("stops serving the directory"));
        self.nodes[pid].served.take().inspect(|served| self.store.end_term(served.term));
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
                _ if action.must_be_current() && self.is_deposed(pid) => {
                    return self.stop_serving(pid);
                }
                Action::Save(change) => {
                    self.store.saved.apply(change);
                    let up = self.store.saved.members.values().filter(|saved| saved.up);
                    self.note_members(up.map(|saved| saved.member.node.id).collect());
                    if self.crashes_after_save(pid) {
                        return;
                    }
                }
                Action::Answer { connection, number, reply } => {
                    self.answer(connection as SocketId, number, reply.map(Answer::Reply))
                }
                Action::Tell(connection, notice) => self.tell(connection as SocketId, notice),
                Action::Close(connection) => self.close(connection as SocketId),
                Action::Resign => {
                    self.count("seen: directory resigns");
                    self.nodes[pid].resigned = Some(self.now);
                    self.stop_serving(pid);
                }
            }
        }
    }
}
