//! A daemon's side of one attached client. Nothing that the client says is trusted.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use yonder_fabric::channel::{self, Grant, Grants};
use yonder_fabric::memory::{Block, Key};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::forwarder::Forwarder;
use super::{Account, Shared, Way};
use crate::lifecycle::Record;
use crate::protocol::{
    Answer, Binding, ClientRequest, Connection, LinkRequest, Location, RegionId, Reply, SessionId,
    random_id,
};
use crate::{LinkKind, RegionOptions};

/// Each request takes a thread, so a client gets only so many at once. Its library keeps below this.
const MOST_REQUESTS: usize = 64;
const LONGEST_REQUEST: Duration = Duration::from_secs(600);

pub struct Attachment {
    pub account: Account,
    forwarder: Arc<Forwarder>,
    requests: AtomicUsize,
    grants: Arc<RwLock<Grants>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    handles: HashMap<u64, Opened>,
    last_handle: u64,
}

struct Opened {
    record: Arc<Record>,
    /// The extents that have been granted, each with the client's key for it.
    granted: Vec<(u32, Key)>,
}

impl Attachment {
    pub fn new(shared: &Arc<Shared>, tenant: Arc<str>, connection: Arc<Connection>) -> Arc<Self> {
        let forwarder = Forwarder::new(shared, connection);
        Arc::new(Self {
            account: Account::new(shared.clone(), tenant, forwarder.clone()),
            forwarder,
            requests: 0.into(),
            grants: Arc::default(),
            state: Mutex::default(),
        })
    }

    /// Has a worker serve and answer a request.
    pub fn take(
        self: &Arc<Self>,
        number: u64,
        request: ClientRequest,
        fds: Vec<OwnedFd>,
        timeout: Duration,
    ) {
        if self.requests.load(Relaxed) >= MOST_REQUESTS {
            let busy = error!(Busy, "a client can have {MOST_REQUESTS} requests under way");
            return self.forwarder.connection.answer_with(number, Err(busy));
        }
        self.requests.fetch_add(1, Relaxed);
        // Giving up a little before the client does lets it learn which node was silent.
        let (attachment, deadline) =
            (self.clone(), Deadline::after(timeout.min(LONGEST_REQUEST).mul_f32(0.95)));
        self.account.shared.requests.run(move || {
            let answer = attachment.serve(request, fds, deadline);
            attachment.requests.fetch_sub(1, Relaxed);
            attachment.forwarder.connection.answer_with(number, answer);
        });
    }

    /// Ends the client at once. Its buffers go when its last request has ended.
    pub fn close(&self) {
        self.account.shared.end_life(&self.account.life);
    }

    fn serve(&self, request: ClientRequest, fds: Vec<OwnedFd>, deadline: Deadline) -> Answer {
        let Account { shared, tenant, .. } = &self.account;
        let reply = match request {
            ClientRequest::Create { size, options, buffer: None } => {
                self.keep(self.account.create(size, &options, deadline)?)
            }
            ClientRequest::Create { options, buffer: Some(buffer), .. } => {
                self.keep(self.publish(buffer, &options, deadline)?)
            }
            ClientRequest::Open(name) => self.keep(self.account.open(&name, deadline)?),
            ClientRequest::Close(handle) => self.close_handle(handle, deadline)?.into(),
            ClientRequest::FreeNamed(name) => self.account.free_named(&name, deadline)?.into(),
            ClientRequest::FreeOpened(handle) => {
                self.account.free(&self.record(handle)?.description, deadline)?.into()
            }
            ClientRequest::List(after) => shared.list(tenant, after, deadline)?.into(),
            ClientRequest::Status => shared.status(deadline).into(),
            ClientRequest::JoinAddresses => shared.join_addresses().into(),
            ClientRequest::Bind { handle, extent, nic_atomics } => {
                self.bind(handle, extent, nic_atomics, deadline)?.into()
            }
            ClientRequest::MapPool { session, pool } => {
                return self.map_pool(session, pool, fds, deadline);
            }
            ClientRequest::Channel(session, kind) => {
                return Ok((().into(), self.open_channel(session, kind)?.into()));
            }
            ClientRequest::Buffer(len) => self.allocate_buffer(len, deadline)?.into(),
            ClientRequest::DropBuffer(buffer) => {
                self.drop_buffer(buffer);
                Reply::Done(())
            }
            ClientRequest::Fence(node) => shared.await_fence(&node, deadline)?.into(),
            ClientRequest::Errand(errand) => self.account.run(errand, deadline)?,
            ClientRequest::Dial(address) => {
                let (end, reached) =
                    shared.dial_service(&self.account.life.party, address, deadline)?;
                return Ok((reached.into(), self.forwarder.pass_on(end, true)?.into()));
            }
            ClientRequest::Lend { token, buffer, range, writable } => {
                self.account.lend(token, self.block(buffer)?, range, writable)?.into()
            }
            ClientRequest::Borrow(node, parcel) => {
                self.keep(self.account.borrow(node, parcel, deadline)?)
            }
        };
        Ok((reply, vec![]))
    }

    fn keep(&self, record: Arc<Record>) -> Reply {
        let mut state = self.state.lock();
        state.last_handle += 1;
        let (handle, description) = (state.last_handle, record.description.clone());
        state.handles.insert(handle, Opened { record, granted: vec![] });
        (handle, description).into()
    }

    fn record(&self, handle: u64) -> Result<Arc<Record>> {
        self.state
            .lock()
            .handles
            .get(&handle)
            .map(|opened| opened.record.clone())
            .ok_or_else(no_handle)
    }

    fn close_handle(&self, handle: u64, deadline: Deadline) -> Result<()> {
        let opened = self.state.lock().handles.remove(&handle).ok_or_else(no_handle)?;
        for (_, key) in opened.granted {
            self.grants.write().extents.remove(key.slot as usize);
        }
        self.account.close(&opened.record, deadline);
        Ok(())
    }

    fn bind(
        &self,
        handle: u64,
        extent: u32,
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<Binding> {
        let record = self.record(handle)?;
        match self.account.shared.way(&record, extent, nic_atomics, deadline)? {
            Way::Mapped(session, location, key) => Ok(Binding::Mapped {
                session: session.id,
                location,
                key,
                pass: self.account.pass(&session, deadline)?,
            }),
            Way::Linked(session, connected, key) => {
                let mut state = self.state.lock();
                let granted = &mut state.handles.get_mut(&handle).ok_or_else(no_handle)?.granted;
                let grant = granted
                    .iter()
                    .find(|grant| grant.0 == extent)
                    .map(|grant| grant.1)
                    .unwrap_or_else(|| {
                        let (tag, len) =
                            (random_id(), record.description.extents[extent as usize].1);
                        let grant = Key {
                            slot: self.grants.write().extents.insert(Grant {
                                tag,
                                key,
                                len,
                                writable: key.is_writable(),
                            }) as u32,
                            tag,
                        };
                        granted.push((extent, grant));
                        grant
                    });
                Ok(Binding::Channel {
                    session: session.id,
                    kind: connected.kind,
                    encrypted: connected.encrypted,
                    grant,
                })
            }
        }
    }

    fn map_pool(
        &self,
        session: SessionId,
        pool: u64,
        presence: Vec<OwnedFd>,
        deadline: Deadline,
    ) -> Answer {
        let session = self.account.shared.peers.by_id(session)?;
        if !session.is_local {
            return Err(error!(
                Unsupported,
                "the pools of node {} cannot be mapped", session.peer.node.name
            ));
        }
        let request = LinkRequest::MapPool { pool, tenant: Some(self.account.tenant.clone()) };
        session.connection.exchange(
            request.into(),
            crate::protocol::two_fds(presence)?.into(),
            deadline,
        )
    }

    fn open_channel(&self, session: SessionId, kind: LinkKind) -> Result<[OwnedFd; 2]> {
        static CHANNELS: AtomicUsize = AtomicUsize::new(0);
        let shared = &self.account.shared;
        let connected = shared.peers.by_id(session)?.connected(kind);
        let connected =
            connected.ok_or_else(|| error!(Unreachable, "the {kind} link was lost"))??;
        let lanes = connected.lanes.all();
        let link = lanes[CHANNELS.fetch_add(1, Relaxed) % lanes.len()].clone();
        self.forwarder.open_channel((session, kind), || {
            channel::Responder::start(&shared.engine, link, self.grants.clone())
        })
    }

    fn allocate_buffer(&self, len: u64, deadline: Deadline) -> Result<(u32, SessionId, Location)> {
        let shared = &self.account.shared;
        let session = shared.session(&shared.node(), deadline)?;
        let block = shared.allocate_buffer(&self.account.tenant, len)?;
        let location = Location { pool: block.pool().id(), offset: block.offset() };
        Ok((self.grants.write().buffers.insert(block) as u32 + 1, session.id, location))
    }

    fn drop_buffer(&self, buffer: u32) {
        // Clearing the memory takes a while, so it happens after the lock is released.
        let block = self.grants.write().buffers.try_remove((buffer as usize).wrapping_sub(1));
        drop(block);
    }

    /// The client gives the buffer back afterwards, and the region keeps the memory.
    fn publish(
        &self,
        buffer: u32,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Arc<Record>> {
        self.account.adopt(
            RegionId(yonder_fabric::random()),
            self.block(buffer)?,
            options,
            deadline,
        )
    }

    fn block(&self, buffer: u32) -> Result<Arc<Block>> {
        let block = self.grants.read().buffers.get((buffer as usize).wrapping_sub(1)).cloned();
        block.ok_or_else(|| error!(InvalidInput, "the buffer is not this client's"))
    }
}

fn no_handle() -> yonder_fabric::Error {
    error!(Stale, "the handle is not open for this client")
}
