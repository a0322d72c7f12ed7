//! The sessions that peers have opened to this node, and what they were given.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use yonder_fabric::memory::Key;
use yonder_fabric::net::Stream;
use yonder_fabric::pipe::{Pipe, Trunk};
use yonder_fabric::verbs::{Accepted, Endpoint, TrunkEnd, TrunkEndpoint};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error, tcp, verbs};

use super::shared::Shared;
use crate::protocol::{Answer, Connection, LinkRequest, NodeId, Notice, Reply, SessionId, two_fds};

/// At most one for each peer. A session is taken out only after it is closed.
#[derive(Default)]
pub struct Inbounds(Mutex<HashMap<NodeId, Arc<Inbound>>>);

impl Inbounds {
    /// Fences the node's earlier session, and starts another.
    pub fn open(&self, from: NodeId, id: SessionId, connection: Arc<Connection>) -> Arc<Inbound> {
        self.close(from);
        let inbound =
            Arc::new(Inbound { id, from, connection, given: Mutex::new(Some(Given::default())) });
        self.0.lock().insert(from, inbound.clone());
        inbound
    }

    pub fn close(&self, from: NodeId) {
        let inbound = self.0.lock().get(&from).cloned();
        inbound.inspect(|inbound| self.remove(inbound));
    }

    pub fn remove(&self, inbound: &Inbound) {
        inbound.close();
        let mut all = self.0.lock();
        if all.get(&inbound.from).is_some_and(|current| current.id == inbound.id) {
            all.remove(&inbound.from);
        }
    }

    pub fn all(&self) -> Vec<Arc<Inbound>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn connections(&self) -> usize {
        self.sum(|given| {
            given.sockets.iter().filter(|socket| socket.is_open()).count()
                + given.queue_pairs.len()
                + usize::from(given.trunk.is_some())
        })
    }

    pub fn pipes(&self) -> usize {
        self.sum(|given| given.trunk.as_ref().map_or(0, |trunk| trunk.pipes()))
    }

    fn sum(&self, count: fn(&Given) -> usize) -> usize {
        self.all().iter().map(|inbound| inbound.given.lock().as_ref().map_or(0, count)).sum()
    }
}

pub struct Inbound {
    pub id: SessionId,
    pub from: NodeId,
    pub connection: Arc<Connection>,
    /// Absent once closed.
    given: Mutex<Option<Given>>,
}

#[derive(Default)]
struct Given {
    sockets: Vec<Arc<tcp::Responder>>,
    /// Each with the peer's end.
    queue_pairs: Vec<(Endpoint, Arc<verbs::Responder>)>,
    trunk: Option<Arc<Trunk>>,
    loans: HashSet<Key>,
}

impl Inbound {
    /// Fences the peer: once this returns, nothing that it sent over TCP or verbs takes effect.
    pub fn close(&self) {
        self.connection.close();
        // The lock is held throughout, so that nobody takes the loans for ended too early.
        let mut given = self.given.lock();
        if let Some(given) = given.take() {
            given.sockets.iter().for_each(|socket| socket.close());
            given.queue_pairs.iter().for_each(|(_, pair)| pair.close());
            given.trunk.inspect(|trunk| trunk.close());
        }
    }

    pub fn serve_socket(&self, shared: &Shared, stream: Stream) {
        if let Some(given) = &mut *self.given.lock() {
            // A peer closes those that it made too late.
            given.sockets.retain(|socket| socket.is_open());
            given.sockets.push(tcp::Responder::start(
                &shared.engine,
                stream,
                shared.storage.extents.clone(),
            ));
        }
    }

    pub fn serve_trunk(&self, trunk: Arc<Trunk>) {
        if let Some(given) = &mut *self.given.lock() {
            given.trunk.replace(trunk).inspect(|earlier| earlier.close());
        }
    }

    pub fn open_pipe(&self, id: u32) -> Result<Pipe> {
        self.given
            .lock()
            .as_ref()
            .and_then(|given| given.trunk.as_ref()?.open(id))
            .ok_or_else(ended)
    }

    /// Forgets the loans of retired extents, and returns those that the peer had.
    pub fn end_loans(&self, keys: &[Key]) -> Vec<Key> {
        let mut given = self.given.lock();
        let Some(given) = given.as_mut() else { return vec![] };
        keys.iter().copied().filter(|key| given.loans.remove(key)).collect()
    }

    /// May block.
    pub fn serve(&self, shared: &Arc<Shared>, request: LinkRequest, fds: Vec<OwnedFd>) -> Answer {
        let reply = match request {
            LinkRequest::MapPool { pool, tenant } => {
                return Ok((Reply::Done(()), share_pool(shared, pool, tenant, fds)?));
            }
            LinkRequest::QueuePair(endpoint, domain) => {
                self.accept_queue_pair(shared, &endpoint, domain).map(Reply::from)
            }
            LinkRequest::DropQueuePair(endpoint) => {
                self.drop_queue_pair(&endpoint);
                Ok(Reply::Done(()))
            }
            LinkRequest::About => Ok(shared.about().into()),
            LinkRequest::Lend(key) => self.lend(shared, key).map(Reply::from),
            LinkRequest::Usage => Ok(shared.usage().into()),
            LinkRequest::Report => Ok(vec![shared.report()].into()),
            LinkRequest::Diagnose(timeout) => Ok(shared.diagnose(Deadline::after(timeout)).into()),
            LinkRequest::Probe => shared.offer_probe().map(Reply::from),
            LinkRequest::Trunk(endpoint) => self.accept_trunk(shared, &endpoint).map(Reply::from),
            LinkRequest::Pass(client) => shared
                .passes
                .issue(client, &shared.storage, || self.connection.is_open())
                .map(Reply::from),
            LinkRequest::Bar(client) => shared.bar(client).map(Reply::from),
            LinkRequest::EndClient { client, tenant } => {
                shared.end_client(client, tenant.as_deref()).map(Reply::from)
            }
            LinkRequest::AwaitCommissions(client) => {
                shared.agents.await_end(client).map(Reply::from)
            }
            LinkRequest::SetLimits(tenant, limits) => {
                shared.set_limits(&tenant, limits);
                Ok(Reply::Done(()))
            }
            LinkRequest::Tenants(only) => Ok(shared.tenant_statuses(only.as_deref()).into()),
            LinkRequest::Commission(_)
            | LinkRequest::Persist { .. }
            | LinkRequest::Moved(_)
            | LinkRequest::Recall(_)
            | LinkRequest::OpenPipe { .. }
            | LinkRequest::AwaitEnd(_) => Err(error!(InvalidInput, "that cannot be asked here")),
        };
        Ok((reply.context(format_args!("on node {}", shared.options.name))?, vec![]))
    }

    fn accept_queue_pair(&self, shared: &Shared, peer: &Endpoint, domain: u32) -> Result<Accepted> {
        let (pair, accepted) = verbs::Responder::start(
            &shared.engine,
            &*shared.device_numbered(domain)?,
            peer,
            shared.storage.extents.clone(),
        )?;
        self.given.lock().as_mut().ok_or_else(ended)?.queue_pairs.push((*peer, pair));
        Ok(accepted)
    }

    fn drop_queue_pair(&self, peer: &Endpoint) {
        if let Some(given) = &mut *self.given.lock() {
            let unwanted = given.queue_pairs.extract_if(.., |pair| pair.0 == *peer);
            unwanted.for_each(|(_, pair)| pair.close());
        }
    }

    fn accept_trunk(&self, shared: &Shared, peer: &TrunkEndpoint) -> Result<TrunkEndpoint> {
        let end = TrunkEnd::new(shared.device()?)?;
        let endpoint = end.endpoint();
        self.serve_trunk(end.connect(&shared.engine, peer)?);
        Ok(endpoint)
    }

    fn lend(&self, shared: &Shared, key: Key) -> Result<()> {
        let (extents, freed) =
            (&shared.storage.extents, || error!(Stale, "the region has been freed"));
        let (block, _) = extents.block(key).ok_or_else(freed)?;
        block.pool().register(&*shared.device_for(block.pool().tenant())?)?;
        // Under this lock, an extent that is retired meanwhile is either refused or recalled.
        let mut given = self.given.lock();
        let loan = extents.loan(key).ok_or_else(freed)?;
        given.as_mut().ok_or_else(ended)?.loans.insert(key);
        self.connection.tell(Notice::Loan(loan));
        Ok(())
    }
}

fn ended() -> yonder_fabric::Error {
    error!(Unreachable, "the session has ended")
}

fn share_pool(
    shared: &Shared,
    id: u64,
    tenant: Option<Arc<str>>,
    presence: Vec<OwnedFd>,
) -> Result<Vec<OwnedFd>> {
    let storage = &shared.storage;
    let pool = storage.pools.find(id).or_else(|| shared.probe.pool(id));
    let pool = pool.ok_or_else(|| error!(Stale, "the region has been freed"))?;
    if let Some(tenant) = tenant.as_ref().filter(|tenant| *tenant != pool.tenant()) {
        return Err(error!(PermissionDenied, "tenant {tenant:?} may not map another's pool"));
    }
    storage.visitors.admit(&shared.engine, two_fds(presence)?, tenant)?;
    Ok(vec![storage.extents.share_table()?, pool.share()?])
}
