//! Connections: each keeps the order of its messages, and can stall, or break and lose its tail.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use yonder_fabric::{Error, Result, error};

use super::memory::Work;
use super::thread::Thread;
use super::world::{Event, Pid, World, ms};
use crate::ClientId;
use crate::protocol::{DirectoryRequest, Member, NodeId, Notice, RegionRequest, Reply};
use crate::sync::pleas::{Plea, Verdict};

/// One end of a connection. The other end's differs in the lowest bit.
pub type SocketId = usize;

/// A session's sockets end together, but what goes by one can overtake what goes by another.
#[derive(Clone, Copy)]
pub enum Lane {
    Control,
    Link,
    Trunk,
}

#[derive(Debug)]
pub enum Ask {
    Join(Box<Member>, Option<u64>),
    Directory(DirectoryRequest),
    Session { from: NodeId, to: NodeId },
    Region(RegionRequest),
    AwaitEnd(ClientId),
    EndClient(ClientId),
    Bar(NodeId),
    Work(Work),
    Plea(ClientId, Plea),
}

#[derive(Debug)]
pub enum Answer {
    Reply(Reply),
    Verdict(Verdict),
}

#[derive(Debug)]
pub enum Packet {
    Ask(u64, Ask),
    Answer(u64, Result<Answer>),
    Notice(Notice),
    Closed,
}

type Then = Box<dyn FnOnce(&mut World, Result<Answer>)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Caller,
    Stranger,
    Member,
    Peer(NodeId),
}

pub struct Socket {
    pub pid: Pid,
    pub role: Role,
    pub is_open: bool,
    /// Nothing more gets through to it.
    is_broken: bool,
    coming: [VecDeque<Packet>; 3],
    /// It keeps those that their askers have given up on, so that each must still be answered.
    asked: BTreeMap<u64, (Lane, Then)>,
}

impl Socket {
    pub fn unanswered(&self) -> usize {
        self.asked.len()
    }
}

pub fn done() -> Result<Answer> {
    Ok(Answer::Reply(Reply::Done(())))
}

pub fn reply(answer: Result<Answer>) -> Result<Reply> {
    match answer? {
        Answer::Reply(reply) => Ok(reply),
        other => panic!("{other:?} is no reply"),
    }
}

impl World {
    pub fn connect(&mut self, from: Pid, host: usize) -> SocketId {
        let (socket, to) = (self.sockets.len(), self.hosts[host]);
        for (pid, role) in [(from, Role::Caller), (to, Role::Stranger)] {
            let (coming, asked) = Default::default();
            self.sockets.push(Socket { pid, role, is_open: true, is_broken: false, coming, asked });
        }
        if self.nodes[to].is_dead && !self.nodes[to].is_silent {
            self.close(socket ^ 1);
        }
        socket
    }

    pub fn ask_then(
        &mut self,
        socket: SocketId,
        ask: Ask,
        then: impl FnOnce(&mut Self, Result<Answer>) + 'static,
    ) {
        let Socket { pid, is_open, .. } = self.sockets[socket];
        if !is_open {
            return self.after(ms(0), pid, |world| then(world, Err(error!(Unreachable, "closed"))));
        }
        let lane = match ask {
            Ask::Work(_) => Lane::Link,
            Ask::Plea(..) => Lane::Trunk,
            _ => Lane::Control,
        };
        let number = self.fresh();
        self.sockets[socket].asked.insert(number, (lane, Box::new(then)));
        self.send(socket, lane, Packet::Ask(number, ask));
    }

    pub fn answer(&mut self, socket: SocketId, number: u64, answer: Result<Answer>) {
        let asker = &self.sockets[socket ^ 1];
        match asker.asked.get(&number) {
            Some(&(lane, _)) => self.send(socket, lane, Packet::Answer(number, answer)),
            None => assert!(!asker.is_open, "request {number} was answered twice"),
        }
    }

    pub fn tell(&mut self, socket: SocketId, notice: Notice) {
        self.send(socket, Lane::Control, Packet::Notice(notice));
    }

    fn send(&mut self, from: SocketId, lane: Lane, packet: Packet) {
        let (sender, receiver) = (&self.sockets[from], &self.sockets[from ^ 1]);
        if sender.is_open && receiver.is_open && !receiver.is_broken {
            let (hosts, pid) = (self.route(from ^ 1), receiver.pid);
            self.sockets[from ^ 1].coming[lane as usize].push_back(packet);
            let when = self.now + self.latency(hosts);
            self.schedule(when, Some(pid), Event::Deliver(from ^ 1, lane));
        }
    }

    /// The hosts from and to which packets come to a socket.
    fn route(&self, to: SocketId) -> (usize, usize) {
        let host = |socket: SocketId| self.nodes[self.sockets[socket].pid].host;
        (host(to ^ 1), host(to))
    }

    pub fn deliver(&mut self, socket: SocketId, lane: Lane) {
        let Socket { pid, is_open: true, .. } = self.sockets[socket] else { return };
        if let Some(healed) = self.weather.cut_until(self.route(socket), self.now) {
            let resent = healed + self.up_to(ms(400));
            return self.schedule(resent, Some(pid), Event::Deliver(socket, lane));
        }
        let Some(packet) = self.sockets[socket].coming[lane as usize].pop_front() else { return };
        let sender = self.nodes[self.sockets[socket ^ 1].pid].me.id.0;
        self.log(pid, format_args!("<- {sender} on {}: {packet:?}", socket / 2));
        match packet {
            Packet::Ask(number, ask) => self.serve(pid, socket, number, ask),
            Packet::Answer(number, answer) => {
                let asked = self.sockets[socket].asked.remove(&number);
                asked.expect("a request was answered twice").1(self, answer);
            }
            Packet::Notice(notice) => self.hear_notice(pid, socket, notice),
            Packet::Closed => self.close(socket),
        }
    }

    /// The other end hears of it after what was sent before.
    pub fn close(&mut self, socket: SocketId) {
        if !self.sockets[socket].is_open {
            return;
        }
        self.send(socket, Lane::Control, Packet::Closed);
        let Socket { pid, is_open, asked, .. } = &mut self.sockets[socket];
        let (pid, asked) = (*pid, std::mem::take(asked));
        *is_open = false;
        self.after(ms(0), pid, move |world| {
            for (_, then) in asked.into_values() {
                then(world, Err(error!(Unreachable, "closed").uncertain(true)));
            }
            world.closed(pid, socket);
        });
    }

    /// Loses some of what is on its way, and all that follows. Each end notices in its own time.
    pub fn break_connection(&mut self, socket: SocketId) {
        for end in [socket, socket ^ 1] {
            self.lose_tail(end);
            let most = if self.one_in(4) { ms(2000) } else { ms(20) };
            let delay = self.up_to(most);
            self.after(delay, self.sockets[end].pid, move |world| world.close(end));
        }
    }

    /// Closes one end without a word to the other.
    pub fn give_up_on(&mut self, socket: SocketId) {
        self.sockets[socket ^ 1].is_broken = true;
        self.close(socket);
    }

    fn lose_tail(&mut self, to: SocketId) {
        self.sockets[to].is_broken = true;
        for lane in 0..3 {
            let sent = self.sockets[to].coming[lane].len();
            let kept = self.rng.usize(..=sent);
            self.sockets[to].coming[lane].truncate(kept);
            (kept..sent).for_each(|_| self.count("seen: message lost"));
        }
    }

    pub fn sockets_of(&self, pid: Pid) -> Vec<SocketId> {
        let is_its = |socket: &Socket| socket.pid == pid && socket.is_open;
        (0..self.sockets.len()).filter(|&socket| is_its(&self.sockets[socket])).collect()
    }
}

impl Thread {
    pub async fn call(&self, socket: SocketId, ask: Ask, deadline: Duration) -> Result<Answer> {
        self.wait(deadline, |world, ticket| {
            world.ask_then(socket, ask, move |world, answer| world.resolve(ticket, answer))
        })
        .await
    }

    pub async fn ask_on<T>(&self, socket: SocketId, ask: Ask, deadline: Duration) -> Result<T>
    where
        T: TryFrom<Reply, Error = Error>,
    {
        reply(self.call(socket, ask, deadline).await)?.try_into()
    }
}
