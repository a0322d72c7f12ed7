//! Clients' ends: telling of them, and fencing. It models `node/life.rs`, `node/obituaries.rs` and
//! `node/fence.rs`.

use std::collections::BTreeSet;
use std::time::Duration;

use yonder_fabric::{ErrorKind, Result, error};

use super::memory::Work;
use super::network::{Ask, SocketId, done};
use super::thread::Thread;
use super::world::{Pid, World, ms};
use crate::ClientId;
use crate::protocol::{DirectoryRequest, Entry, FullName, Kind, NodeId, NodeRef, RegionRequest};

const PATIENCE: Duration = Duration::from_secs(1);
/// Longer than the product's, because each try costs time and few show anything new.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Life {
    pub has_ended: bool,
    pub tied_at: Vec<NodeRef>,
    pub linked: Vec<NodeRef>,
    /// Its entry among the users of a lock.
    pub listed: Option<(FullName, Kind, Entry)>,
    /// The homes of locks that it has heard to be down.
    pub lost_homes: BTreeSet<NodeId>,
    mourners: Vec<(SocketId, u64)>,
    fencers: Vec<(SocketId, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watcher {
    Holder,
    Warden,
    Client(ClientId),
}

#[derive(Default)]
pub struct Watched {
    watchers: BTreeSet<Watcher>,
    is_asked: bool,
}

impl Watched {
    pub fn cancel(&mut self, watcher: Watcher) {
        self.watchers.remove(&watcher);
    }
}

impl World {
    pub fn start_life(&mut self, pid: Pid) -> ClientId {
        let client = ClientId { node: self.nodes[pid].me.id, number: self.fresh() };
        self.nodes[pid].lives.insert(client, Life::default());
        client
    }

    /// A client that has not ended.
    pub fn life(&mut self, pid: Pid, client: ClientId) -> Result<&mut Life> {
        let life = self.nodes[pid].lives.get_mut(&client).filter(|life| !life.has_ended);
        life.ok_or_else(|| error!(Fenced, "the client has ended"))
    }

    pub fn end_life(&mut self, pid: Pid, client: ClientId) {
        let Ok(life) = self.life(pid, client) else { return };
        life.has_ended = true;
        let (tied_at, mourners) = (life.tied_at.clone(), std::mem::take(&mut life.mourners));
        self.log(pid, format_args!("client {client} ends"));
        if !tied_at.is_empty() {
            self.after(ms(0), pid, move |world| {
                world.nodes[pid].coordinator.clean_up(RegionRequest::ClientGone(client), tied_at)
            });
        }
        mourners.into_iter().for_each(|(socket, number)| self.answer(socket, number, done()));
        self.publish(pid, |other| other == client);
        self.spawn(pid, async move |thread| thread.settle(client).await);
    }

    pub fn answer_at_end(&mut self, pid: Pid, asker: (SocketId, u64), client: ClientId) {
        match self.life(pid, client) {
            Ok(life) => life.mourners.push(asker),
            Err(_) => self.answer(asker.0, asker.1, done()),
        }
    }

    pub fn end_client(&mut self, pid: Pid, asker: (SocketId, u64), client: ClientId) {
        self.end_life(pid, client);
        match self.nodes[pid].lives.get_mut(&client) {
            Some(life) => life.fencers.push(asker),
            None => self.answer(asker.0, asker.1, done()),
        }
    }

    pub fn watch(&mut self, pid: Pid, client: ClientId, watcher: Watcher) {
        self.nodes[pid].obituaries.entry(client).or_default().watchers.insert(watcher);
        self.inquire_later(pid, client);
    }

    pub fn renew_inquiries(&mut self, pid: Pid) {
        let obituaries = &mut self.nodes[pid].obituaries;
        obituaries.retain(|_, watched| watched.is_asked || !watched.watchers.is_empty());
        let due = obituaries.iter().filter(|(_, watched)| !watched.is_asked);
        let due: Vec<_> = due.map(|(&client, _)| client).collect();
        due.into_iter().for_each(|client| self.inquire_later(pid, client));
    }

    fn inquire_later(&mut self, pid: Pid, client: ClientId) {
        let watched = self.nodes[pid].obituaries.entry(client).or_default();
        if !std::mem::replace(&mut watched.is_asked, true) {
            self.spawn(pid, async move |thread| {
                if thread.inquire(client).await.is_err() {
                    thread.world().ask_again(pid, client);
                }
            });
        }
    }

    fn ask_again(&mut self, pid: Pid, client: ClientId) {
        self.nodes[pid].obituaries.entry(client).and_modify(|watched| watched.is_asked = false);
    }

    pub fn publish(&mut self, pid: Pid, has_ended: impl Fn(ClientId) -> bool) {
        let obituaries = &mut self.nodes[pid].obituaries;
        let ended: Vec<_> = obituaries.extract_if(.., |&client, _| has_ended(client)).collect();
        for (client, watched) in ended {
            for watcher in watched.watchers {
                match watcher {
                    Watcher::Holder => self.after(ms(0), pid, move |world| {
                        world.nodes[pid].holder.client_gone(client)
                    }),
                    Watcher::Warden => self.bury(pid, client),
                    Watcher::Client(user) => {
                        _ = self.life(pid, user).map(|life| life.lost_homes.insert(client.node))
                    }
                }
            }
        }
    }

    /// Takes a client's entry out of the directory. Announcements leave it out from here on.
    pub fn delist(&mut self, pid: Pid, client: ClientId) {
        let listed = self.nodes[pid].lives.get_mut(&client).and_then(|life| life.listed.take());
        if let (Some((name, _, entry)), Ok(directory)) = (listed, self.directory(pid)) {
            let delist = Ask::Directory(DirectoryRequest::Delist(name, entry.address));
            self.ask_then(directory, delist, |_, _| {});
        }
    }
}

impl Thread {
    pub fn check(&self, client: ClientId) -> Result<()> {
        self.world().life(self.pid, client).map(drop)
    }

    /// Sends a client's work by the link to a node.
    pub async fn post(
        &self,
        client: ClientId,
        to: &NodeRef,
        work: Work,
        deadline: Duration,
    ) -> Result<u64> {
        self.check(client)?;
        let session = self.session(to, deadline).await?;
        self.world().life(self.pid, client).map(|life| add_new(&mut life.linked, to))?;
        self.ask_on(session, Ask::Work(work), deadline).await
    }

    async fn inquire(&self, client: ClientId) -> Result<()> {
        let (pid, deadline) = (self.pid, self.now() + PATIENCE);
        match self.standing(client.node, deadline).await? {
            None => self.world().publish(pid, |other| other.node == client.node),
            Some(_) if client.number == 0 => {}
            Some(node) => {
                let session = self.session(&node, deadline).await?;
                self.world().ask_then(session, Ask::AwaitEnd(client), move |world, answer| {
                    match answer {
                        Ok(_) => world.publish(pid, |other| other == client),
                        Err(_) => world.ask_again(pid, client),
                    }
                });
            }
        }
        Ok(())
    }

    /// Waits out an ended client's last work, and only then lets go of its lock's name.
    async fn settle(&self, client: ClientId) {
        let linked = self.node().lives[&client].linked.clone();
        for node in &linked {
            while self.node().peers.contains_key(&node.id)
                && self
                    .ask::<u64>(node, Ask::Work(Work::Mark), self.now() + PATIENCE)
                    .await
                    .is_err()
            {
                self.sleep(RETRY_INTERVAL).await;
            }
        }
        let mut world = self.world();
        world.delist(self.pid, client);
        let fencers = world.nodes[self.pid].lives.remove(&client).unwrap_or_default().fencers;
        fencers.into_iter().for_each(|(socket, number)| world.answer(socket, number, done()));
    }

    pub async fn fence_client(&self, client: ClientId, deadline: Duration) -> Result<()> {
        self.persist(deadline, async || match self.standing(client.node, deadline).await? {
            Some(node) => {
                self.ask(&node, Ask::EndClient(client), self.within(deadline, 2 * PATIENCE)).await
            }
            None => self.shut_out_everywhere(client.node, deadline).await,
        })
        .await
    }

    pub async fn shut_out_everywhere(&self, node: NodeId, deadline: Duration) -> Result<()> {
        let members = self.world().known_members(self.pid, |_| true);
        for member in &members {
            self.persist(deadline, async || match self.standing(member.id, deadline).await? {
                Some(_) => self.ask(member, Ask::Bar(node), self.within(deadline, PATIENCE)).await,
                None => Ok(()),
            })
            .await?;
        }
        self.world().count("seen: node shut out everywhere");
        Ok(())
    }

    async fn persist(
        &self,
        deadline: Duration,
        attempt: impl AsyncFn() -> Result<()>,
    ) -> Result<()> {
        loop {
            match attempt().await {
                Err(cause) if is_silence(cause.kind()) && self.now() < deadline => {}
                outcome => return outcome,
            }
            self.sleep(RETRY_INTERVAL).await;
        }
    }
}

/// Whether another try, or another node, may do better.
pub fn is_silence(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Stale)
}

pub fn add_new(nodes: &mut Vec<NodeRef>, node: &NodeRef) {
    if !nodes.contains(node) {
        nodes.push(node.clone());
    }
}
