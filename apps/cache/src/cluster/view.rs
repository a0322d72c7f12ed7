//! A server's latest knowledge of the cache, which is replaced whole.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yonder::{Address, Client, ClientId, Death, Target};

use super::directory::{Roster, ServerRecord};
use super::life::Life;
use super::{ServerId, TIMEOUT};

/// A paused server must not hold up the news of the others for long.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

pub struct View {
    pub me: ServerId,
    pub life: Arc<Life>,
    pub roster: Roster,
    peers: HashMap<ServerId, Arc<Peer>>,
}

/// The way to another server.
pub struct Peer {
    service: [u8; 16],
    /// Absent if it could not be reached.
    pub target: Option<Target>,
    death: Option<Death>,
    failing_since: Mutex<Option<Instant>>,
}

impl View {
    /// Keeps the connections of `last` that are still of use.
    pub fn new(me: ServerId, life: Arc<Life>, roster: Roster, last: Option<&Self>) -> Self {
        let last = last.filter(|last| Arc::ptr_eq(&last.life, &life));
        let peer = |record: &ServerRecord| {
            let known = last.and_then(|last| last.peer(record.id));
            match known.filter(|known| known.service == record.service) {
                Some(known) if known.target.is_some() => known.clone(),
                known => Arc::new(Peer::connect(&life.client, record, known)),
            }
        };
        let others = roster.servers.iter().filter(|record| record.id != me);
        let peers = others.map(|record| (record.id, peer(record))).collect();
        Self { me, life, roster, peers }
    }

    pub fn peer(&self, id: ServerId) -> Option<&Arc<Peer>> {
        self.peers.get(&id)
    }

    pub fn lacks_a_connection(&self) -> bool {
        self.peers.values().any(|peer| peer.target.is_none())
    }

    /// Whom to ask for a partition that is not here. It is this server if the partition is yet to come.
    pub fn lead(&self, partition: usize) -> ServerId {
        let entry = self.roster.map.get(partition).copied().unwrap_or_default();
        if entry.owner == self.me { entry.next.unwrap_or(self.me) } else { entry.owner }
    }
}

impl Peer {
    fn connect(client: &Client, record: &ServerRecord, known: Option<&Arc<Self>>) -> Self {
        let client = client.with_timeout(CONNECT_TIMEOUT);
        let target = client.connect_to(Address::from_bytes(record.service));
        Self {
            service: record.service,
            target: target.ok().map(|target| target.with_timeout(TIMEOUT)),
            death: client.watch(ClientId::from_bytes(record.client)).ok(),
            failing_since: Mutex::new(known.and_then(|known| *known.failing_since.lock())),
        }
    }

    pub fn has_lost_its_client(&self) -> bool {
        self.death.as_ref().is_some_and(Death::has_happened)
    }

    /// Notes a failure, and gives the time since the first of this series.
    pub fn note_failure(&self) -> Duration {
        self.failing_since.lock().get_or_insert_with(Instant::now).elapsed()
    }

    pub fn note_success(&self) {
        *self.failing_since.lock() = None;
    }
}
