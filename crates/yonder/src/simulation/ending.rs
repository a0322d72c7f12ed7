//! What must hold once the faults are over: the cluster comes to rest, all that should exist can be
//! used, and freeing it leaves nothing.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use yonder_fabric::{ErrorKind, Result};

use super::clients::{Client, LOCKS, NAMES};
use super::lives::RETRY_INTERVAL;
use super::locks::listed_name;
use super::memory::{CELL, cells};
use super::network::SocketId;
use super::node::Node;
use super::oracle::Region;
use super::thread::Runner;
use super::world::{Pid, World, ms};
use crate::directory::LEASE;
use crate::protocol::Kind;

/// What is not yet as it should be, if anything.
type Complaint = Option<String>;

impl Runner {
    pub fn finish(&mut self) {
        while self.world.borrow().now < self.world.borrow().weather.clears + ms(2000) {
            self.run_for(ms(500));
        }
        self.run_until(|world| world.unrest().or_else(|| world.excess()));
        self.run_client(async |client| client.use_and_free_all().await);
        self.run_until(|world| world.unrest().or_else(|| world.leak()));
        self.run_client(async |client| client.check_names_are_free().await);
    }

    fn run_until(&mut self, complaint: impl Fn(&World) -> Complaint) {
        let deadline = self.world.borrow().now + 12 * LEASE;
        loop {
            let Some(complaint) = complaint(&self.world.borrow()) else { return };
            assert!(
                self.world.borrow().now < deadline,
                "{complaint}, a minute after the last fault"
            );
            self.run_for(ms(730));
        }
    }

    fn run_client(&mut self, work: impl AsyncFnOnce(&Client) + 'static) {
        let (is_done, pid) = (Rc::new(Cell::new(false)), self.world.borrow().hosts[0]);
        let flag = is_done.clone();
        self.world.borrow_mut().weather.calm_down();
        self.world.borrow_mut().spawn(pid, async move |thread| {
            let client = Client::new(thread);
            work(&client).await;
            client.end();
            flag.set(true);
        });
        self.run_until(|_| (!is_done.get()).then(|| "a client is stuck".into()));
    }
}

impl World {
    fn unrest(&self) -> Complaint {
        let living: BTreeSet<_> = self.hosts.iter().map(|&pid| self.nodes[pid].me.id).collect();
        if living != self.store.members {
            return Some(format!("the members are {:?}, not {living:?}", self.store.members));
        }
        self.hosts.iter().find_map(|&pid| {
            Some(format!("node {} {}", self.nodes[pid].me.id.0, self.unrest_at(pid)?))
        })
    }

    fn unrest_at(&self, pid: Pid) -> Option<&'static str> {
        let Node { roster, holder, coordinator, warden, lives, obituaries, .. } = &self.nodes[pid];
        let known: BTreeSet<_> = roster.up().map(|member| member.node.id).collect();
        let is_waiting = |socket: SocketId| self.sockets[socket].unanswered() > 0;
        let complaints = [
            (self.directory(pid).is_err(), "is out of touch"),
            (known != self.store.members, "has a wrong roster"),
            (!coordinator.is_idle(), "has a task that never ends"),
            (!holder.is_idle(), "has a part that stays busy"),
            (warden.count() > 0, "keeps a lock that nobody uses"),
            (!lives.is_empty(), "keeps a client"),
            (obituaries.keys().any(|client| client.number > 0), "awaits the end of a dead client"),
            (self.threads_of(pid) > 1, "has a thread that never ends"),
            (self.sockets_of(pid).into_iter().any(is_waiting), "has a request with no answer"),
        ];
        complaints.into_iter().find_map(|(applies, complaint)| applies.then_some(complaint))
    }

    fn surviving(&self) -> impl Iterator<Item = &Region> {
        self.oracle.regions.values().filter(|region| self.must_exist(region))
    }

    fn excess(&self) -> Complaint {
        self.surviving().find_map(|Region { spec, .. }| {
            let held = |&pid: &Pid| self.nodes[pid].memory.bytes(|other| other.id == spec.id);
            let held: u64 = self.hosts.iter().map(held).sum();
            (held != cells(spec.size) * CELL).then(|| format!("{held} bytes are held for {spec:?}"))
        })
    }

    fn leak(&self) -> Complaint {
        self.hosts.iter().map(|&pid| &self.nodes[pid]).find_map(|node| {
            let (parts, bytes) = (node.holder.count(), node.memory.bytes(|_| true));
            let first = node.holder.first_after(None).map(|record| record.spec.clone());
            (parts > 0 || bytes > 0).then(|| {
                format!("node {} leaks {bytes} bytes in {parts} parts: {first:?}", node.me.id.0)
            })
        })
    }
}

impl Client<'_> {
    async fn use_and_free_all(&self) {
        let records: Vec<_> =
            self.thread.world().surviving().filter_map(|it| it.first_record.clone()).collect();
        // Even the oldest handle must find every piece.
        for mut handle in records {
            self.count("seen: region outlives the faults");
            let mut cell = 0;
            while cell < cells(handle.spec.size) {
                self.succeed("reach a byte", async || self.swap(&mut handle, cell, false).await)
                    .await;
                cell = (cell + 4).min(cells(handle.at(cell * CELL).end()));
            }
        }
        for name in NAMES {
            self.succeed("free a name", async || self.free_all_of(name).await).await;
        }
        for lock in LOCKS {
            self.succeed("use a lock", async || self.use_lock(lock).await).await;
        }
    }

    /// A holder that has died may have been the only one to know of another, so this can take turns.
    async fn free_all_of(&self, name: &str) -> Result<()> {
        loop {
            match self.open(name).await {
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
                handle => self.free(&mut handle?).await?,
            }
        }
    }

    async fn check_names_are_free(&self) {
        let labels: Vec<_> =
            self.thread.world().oracle.regions.values().map(|it| it.spec.label()).collect();
        for label in BTreeSet::from_iter(labels) {
            let found = self.succeed("look up", async || self.look_up(label.clone()).await).await;
            assert!(found.is_none(), "the name {label} leaks: {found:?}");
        }
        for lock in LOCKS {
            let take = async || self.enlist(listed_name(lock), Kind::Sole).await;
            self.succeed("take the name of a lock that nobody uses", take).await;
            self.thread.world().delist(self.thread.pid, self.id);
        }
    }

    /// The first tries may find connections that broke long ago.
    async fn succeed<T>(&self, what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> T {
        for _ in 0..10 {
            if let Ok(outcome) = attempt().await {
                return outcome;
            }
            self.thread.sleep(RETRY_INTERVAL).await;
        }
        attempt().await.unwrap_or_else(|cause| panic!("a client cannot {what}: {cause:?}"))
    }
}
