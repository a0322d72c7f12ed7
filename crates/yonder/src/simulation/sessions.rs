//! Sessions between nodes. It models `node/peers.rs` and `node/inbound.rs`.

use std::time::Duration;

use yonder_fabric::{Error, Result, error};

use super::network::{Answer, Ask, Role, SocketId, done};
use super::thread::Thread;
use super::world::{Pid, World};
use crate::protocol::{NodeId, NodeRef, Reply};

impl World {
    pub fn live_session(&self, pid: Pid, to: NodeId) -> Option<SocketId> {
        self.nodes[pid].peers.get(&to)?.filter(|&session| self.sockets[session].is_open)
    }

    pub fn admit_peer(
        &mut self,
        pid: Pid,
        socket: SocketId,
        from: NodeId,
        to: NodeId,
    ) -> Result<Answer> {
        let node = &mut self.nodes[pid];
        if to != node.me.id {
            return Err(error!(Unreachable, "it has restarted"));
        }
        if node.roster.get(from).is_none()
            && (node.roster.has_buried(from) || node.barred.contains(&from))
        {
            self.count("seen: expelled node refused by a peer");
            return Err(error!(Fenced, "this node has been expelled"));
        }
        node.inbounds.insert(from, socket).inspect(|&earlier| self.close(earlier));
        self.sockets[socket].role = Role::Peer(from);
        done()
    }

    pub fn bar(&mut self, pid: Pid, other: NodeId) -> Result<()> {
        if self.nodes[pid].roster.get(other).is_some() {
            return Err(error!(Unreachable, "word of that node's end has yet to come"));
        }
        self.shut_out(pid, other);
        Ok(())
    }

    pub fn shut_out(&mut self, pid: Pid, other: NodeId) {
        self.nodes[pid].barred.insert(other);
        self.nodes[pid].inbounds.remove(&other).inspect(|&inbound| self.close(inbound));
    }
}

impl Thread {
    pub async fn ask<T>(&self, to: &NodeRef, ask: Ask, deadline: Duration) -> Result<T>
    where
        T: TryFrom<Reply, Error = Error>,
    {
        self.ask_on(self.session(to, deadline).await?, ask, deadline).await
    }

    pub async fn session(&self, to: &NodeRef, deadline: Duration) -> Result<SocketId> {
        let live = || self.world().live_session(self.pid, to.id);
        if live().is_none() && !self.knows(to.id) {
            self.refresh_roster(deadline).await;
            if !self.knows(to.id) {
                return Err(self.node().roster.absence(to));
            }
        }
        loop {
            if let Some(session) = live() {
                return Ok(session);
            }
            if !self.node().dialling.contains_key(&to.id) {
                return self.dial(to.id, deadline).await;
            }
            self.park(deadline, |world, ticket| {
                world.nodes[self.pid].dialling.entry(to.id).or_default().push(ticket)
            })
            .await;
            if self.now() >= deadline {
                return Err(error!(TimedOut, "it does not answer"));
            }
        }
    }

    async fn dial(&self, to: NodeId, deadline: Duration) -> Result<SocketId> {
        let from = self.node().me.id;
        self.node().dialling.insert(to, vec![]);
        self.node().peers.insert(to, None);
        let socket = self.world().connect(self.pid, to.0 as usize / 100);
        let greeted = self.ask_on::<()>(socket, Ask::Session { from, to }, deadline).await;
        let mut world = self.world();
        let waiting = world.nodes[self.pid].dialling.remove(&to).unwrap_or_default();
        waiting.into_iter().for_each(|ticket| world.wake(ticket));
        let session = match (greeted, world.nodes[self.pid].peers.get_mut(&to)) {
            (Ok(()), Some(session)) => Ok(*session.insert(socket)),
            (Ok(()), None) => Err(error!(Unreachable, "it is down")),
            (Err(cause), _) => Err(cause.uncertain(false)),
        };
        session.inspect_err(|_| world.close(socket))
    }
}
