//! A server's latest knowledge of the cache, which is replaced whole.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yonder::{Address, Call, Client, ClientId, Death, Target};

use super::directory::{Roster, ServerRecord};
use super::life::Life;
use super::wire::{self, Order};
use super::{ServerId, TIMEOUT};

/// A paused server must not hold up the news of the others for long.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
/// How long requests wait for a server that has begun to fail, which bridges a quick take-over. Later
/// ones fail at once, so that they don't hold up their connections' other keys.
const GRACE: Duration = Duration::from_secs(1);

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
    probe: Mutex<Option<Call>>,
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

    /// Finds out, with no waiting, whether failing servers serve again.
    pub fn probe(&self) {
        self.peers.values().for_each(|peer| peer.probe());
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
            probe: Mutex::default(),
        }
    }

    pub fn has_lost_its_client(&self) -> bool {
        self.death.as_ref().is_some_and(Death::has_happened)
    }

    /// Of a call that began at `start`.
    pub fn note_failure(&self, start: Instant) {
        self.failing_since.lock().get_or_insert(start);
    }

    pub fn is_down(&self) -> bool {
        self.failing_since.lock().is_some_and(|since| since.elapsed() > GRACE)
    }

    /// A server that serves answers a call with no jobs with nothing.
    fn probe(&self) {
        let Some(target) = self.target.as_ref().filter(|_| self.failing_since.lock().is_some())
        else {
            return;
        };
        let mut probe = self.probe.lock();
        let mut call =
            probe.take().unwrap_or_else(|| target.call_async(&wire::encode(&Order::Run)));
        match Pin::new(&mut call).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => *probe = Some(call),
            Poll::Ready(Ok(reply)) if reply.is_empty() => self.note_success(),
            Poll::Ready(_) => {}
        }
    }

    pub fn note_success(&self) {
        *self.failing_since.lock() = None;
    }
}
