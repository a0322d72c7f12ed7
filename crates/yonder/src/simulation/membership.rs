//! A node's touch with the directory. It models `node/membership.rs`.

use std::time::Duration;

use yonder_fabric::{Error, ErrorKind, Result, error};

use super::network::{Ask, SocketId};
use super::thread::Thread;
use super::world::{Pid, World, ms};
use crate::Transport;
use crate::directory::{HEARTBEAT_INTERVAL, LEASE};
use crate::protocol::{DirectoryRequest, Load, Member, NodeId, NodeRef, Notice, Reply};

impl World {
    pub fn directory(&self, pid: Pid) -> Result<SocketId> {
        let open = self.nodes[pid].directory.filter(|&socket| self.sockets[socket].is_open);
        open.ok_or_else(|| error!(Unreachable, "the directory is down or cut off"))
    }

    /// The members that a process knows of, in an order that no hash map has decided.
    pub fn known_members(&self, pid: Pid, wanted: fn(&Member) -> bool) -> Vec<NodeRef> {
        let members = self.nodes[pid].roster.up().filter(|member| wanted(member));
        let mut nodes: Vec<_> = members.map(|member| member.node.clone()).collect();
        nodes.sort_by_key(|node| node.id);
        nodes
    }

    fn member(&self, pid: Pid) -> Member {
        let memory_limit = self.weather.hosts[self.nodes[pid].host].memory;
        Member {
            node: self.nodes[pid].me.clone(),
            address: String::new(),
            pid: 0,
            guest: memory_limit == 0,
            transport: Transport::Auto,
            host: None,
            local_socket: String::new(),
            memory_limit,
            has_data: false,
            load: Load::default(),
        }
    }

    fn announce(&mut self, pid: Pid, socket: SocketId) {
        let node = &mut self.nodes[pid];
        let entries = node.lives.values().filter_map(|life| life.listed.clone()).collect();
        let names = node.holder.names();
        node.directory = Some(socket);
        self.tell(socket, Notice::Announce { names, last: false });
        self.tell(socket, Notice::Enlisted(entries));
        self.tell(socket, Notice::Announce { names: vec![], last: true });
    }
}

impl Thread {
    pub async fn keep_membership(&self) {
        let mut earlier = None;
        loop {
            let socket = self.rejoin().await;
            earlier.replace(socket).inspect(|&earlier| self.world().close(earlier));
            self.world().start_clients(self.pid);
            while self.renew(socket).await.is_ok() {}
            self.node().directory = None;
        }
    }

    async fn renew(&self, socket: SocketId) -> Result<Vec<(NodeId, Load)>> {
        if self.world().sockets[socket].is_open {
            let next = self.now() + HEARTBEAT_INTERVAL;
            self.park(next, |world, ticket| world.nodes[self.pid].keeper = Some(ticket)).await;
        }
        let heartbeat = Ask::Directory(DirectoryRequest::Heartbeat);
        self.ask_on(socket, heartbeat, self.now() + LEASE / 2).await
    }

    async fn rejoin(&self) -> SocketId {
        let mut pause = ms(100);
        loop {
            match self.join().await {
                Ok(socket) => return socket,
                Err(cause) if cause.kind() == ErrorKind::Stale => self.world().start_over(self.pid),
                Err(_) => {
                    self.sleep(pause).await;
                    pause = (pause * 2).min(ms(500));
                }
            }
        }
    }

    async fn join(&self) -> Result<SocketId> {
        let host = self.world().locate_directory(self.pid)?;
        let (socket, hello) = self.with(|world| {
            let hello =
                Ask::Join(world.member(self.pid).into(), world.nodes[self.pid].roster.epoch);
            (world.connect(self.pid, host), hello)
        });
        let joined = self.ask_on::<Option<String>>(socket, hello, self.now() + LEASE / 2).await;
        joined.inspect_err(|_| self.world().close(socket))?;
        self.world().announce(self.pid, socket);
        Ok(socket)
    }

    pub async fn consult<T>(&self, request: DirectoryRequest, deadline: Duration) -> Result<T>
    where
        T: TryFrom<Reply, Error = Error>,
    {
        let directory = self.world().directory(self.pid)?;
        self.ask_on(directory, Ask::Directory(request), deadline).await
    }

    pub async fn refresh_roster(&self, deadline: Duration) -> bool {
        let deadline = self.within(deadline, ms(1000));
        self.consult::<Vec<(NodeId, Load)>>(DirectoryRequest::Heartbeat, deadline).await.is_ok()
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.node().roster.get(node).is_some()
    }

    /// The node, if it is a member; `None` if it is known not to be.
    pub async fn standing(&self, node: NodeId, deadline: Duration) -> Result<Option<NodeRef>> {
        let is_known = self.knows(node) || self.node().roster.has_buried(node);
        if !is_known {
            let answer = self
                .consult::<bool>(DirectoryRequest::IsMember(node), self.within(deadline, ms(1000)))
                .await;
            answer.map_err(|_| error!(Unreachable, "the directory does not answer"))?;
        }
        Ok(self.node().roster.get(node).map(|member| member.node.clone()))
    }
}
