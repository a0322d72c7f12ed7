//! A daemon's side of one attached client. Nothing that the client says is trusted.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use yonder_fabric::channel::{self, Grant, Grants, Terms};
use yonder_fabric::memory::{Block, FarEnd, Key};
use yonder_fabric::traffic::Turnstile;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::forwarder::Forwarder;
use super::opening::Opening;
use super::tenancy::{Counted, Line, Quota};
use super::{Account, Shared, Way};
use crate::protocol::{
    Answer, Binding, ClientRequest, Connection, Deed, Errand, LinkRequest, Location, RecordRequest,
    RegionId, Reply, SessionId, random_id,
};
use crate::{Access, Qos};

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
    buffers: Vec<Counted>,
    tether: Option<FarEnd>,
    /// Its place in the quota of clients, until it ends.
    seat: Option<Counted>,
}

struct Opened {
    opening: Arc<Opening>,
    /// The version of the description that the grants are for.
    version: u64,
    /// For each extent that has been granted, whether for `nic` atomics, and the client's key.
    granted: Vec<((u32, bool), Key)>,
    _counted: Counted,
}

impl Attachment {
    pub fn new(
        shared: &Arc<Shared>,
        tenant: Arc<str>,
        connection: Arc<Connection>,
    ) -> Result<Arc<Self>> {
        let entry = shared.tenant_named(&tenant);
        let seat = Some(entry.note(None, entry.take(Quota::Clients), |line| line)?);
        let forwarder = Forwarder::new(shared, entry.clone(), connection);
        let account = Account::new(shared.clone(), tenant, forwarder.clone(), false);
        account.log(account.line("attach"));
        let client = Some(account.life.party.id);
        let on_refusal = move |fault| {
            entry.refuse(Line {
                reason: Some(format!("a request in its ring: {fault:?}")),
                ..entry.line("refusal", client)
            })
        };
        let (grants, state) = (
            Arc::new(RwLock::new(Grants::new(on_refusal))),
            Mutex::new(State { seat, ..State::default() }),
        );
        Ok(Arc::new(Self { account, forwarder, requests: 0.into(), grants, state }))
    }

    /// Has a worker serve and answer a request.
    pub fn take(
        self: &Arc<Self>,
        number: u64,
        request: ClientRequest,
        fds: Vec<OwnedFd>,
        timeout: Duration,
    ) {
        if let ClientRequest::Errand(Errand::Records(request)) = request {
            let relayed = self.relay(number, request);
            return relayed
                .unwrap_or_else(|no| self.forwarder.connection.answer_with(number, Err(no)));
        }
        if self.requests.load(Relaxed) >= MOST_REQUESTS {
            let busy = error!(Busy, "a client can have {MOST_REQUESTS} requests under way");
            return self.forwarder.connection.answer_with(number, Err(busy));
        }
        // Descriptors that wait for a thread count too, and few requests have a use for any.
        let fds = match (&request, fds.len()) {
            (ClientRequest::MapPool { .. }, 2) | (ClientRequest::Share(..), 1) => fds,
            (ClientRequest::Buffer(_), 1) if self.state.lock().tether.is_none() => fds,
            _ => vec![],
        };
        let entry = &self.account.entry;
        let descriptors = (!fds.is_empty()).then(|| entry.take(Quota::Descriptors)).transpose();
        let counted = match descriptors
            .and_then(|descriptors| Ok((descriptors, entry.take(Quota::Requests)?)))
        {
            Ok(counted) => counted,
            Err(refusal) => return self.forwarder.connection.answer_with(number, Err(refusal)),
        };
        self.requests.fetch_add(1, Relaxed);
        // Giving up a little before the client does lets it learn which node was silent.
        let (attachment, deadline) =
            (self.clone(), Deadline::after(timeout.min(LONGEST_REQUEST).mul_f32(0.95)));
        self.account.entry.requests.run(move || {
            let answer = attachment
                .account
                .life
                .check()
                .and_then(|()| attachment.serve(request, fds, deadline));
            attachment.requests.fetch_sub(1, Relaxed);
            attachment.forwarder.connection.answer_with(number, answer);
            drop(counted);
        });
    }

    /// Passes a request on to the directory. It takes no thread, so watches starve no renewal, and a
    /// client's requests keep their order.
    fn relay(&self, number: u64, request: RecordRequest) -> Result<()> {
        let is_renewal = matches!(request, RecordRequest::Renew(_));
        let (directory, request) = self.account.address_records(request)?;
        let counted =
            self.account.entry.take(if is_renewal { Quota::Requests } else { Quota::Records })?;
        let client = Arc::downgrade(&self.forwarder.connection);
        directory.ask_then(request, vec![], move |answer| {
            let answer = answer.map_err(super::errands::blame_directory);
            client.upgrade().inspect(|client| client.answer_with(number, answer));
            drop(counted);
        });
        Ok(())
    }

    /// Ends the client at once. Its buffers go when its last request has ended, and it has let go of them.
    pub fn close(&self) {
        self.account.shared.end_life(&self.account.life);
        self.state.lock().seat = None;
        self.account.log(self.account.line("detach"));
    }

    fn serve(&self, request: ClientRequest, fds: Vec<OwnedFd>, deadline: Deadline) -> Answer {
        let account @ Account { shared, tenant, .. } = &self.account;
        let reply = match request {
            ClientRequest::Create { size, options, buffer: None } => {
                self.keep(|| account.create(size, &options, deadline))?
            }
            // The client gives the buffer back afterwards, and the region keeps the memory.
            ClientRequest::Create { options, buffer: Some(buffer), .. } => self.keep(|| {
                account.adopt(
                    RegionId(yonder_fabric::random()),
                    self.block(buffer)?,
                    &options,
                    deadline,
                )
            })?,
            ClientRequest::Share(range, options) => {
                let file =
                    fds.into_iter().next().ok_or_else(|| error!(InvalidInput, "no file came"))?;
                self.keep(|| account.share(file, range, &options, deadline))?
            }
            ClientRequest::Open(name) => self.keep(|| account.open(&name, deadline))?,
            ClientRequest::Borrow(node, parcel) => {
                self.keep(|| account.borrow(node, parcel, deadline))?
            }
            ClientRequest::Close(handle) => self.close_handle(handle, deadline)?.into(),
            ClientRequest::FreeNamed(name) => account.free_named(&name, deadline)?.into(),
            ClientRequest::Deed { handle, deed, other } => {
                self.perform(handle, deed, other, deadline)?
            }
            ClientRequest::List(after) => shared.list(tenant, after, deadline)?.into(),
            ClientRequest::Status => shared.status(deadline).into(),
            ClientRequest::JoinAddresses => shared.join_addresses().into(),
            ClientRequest::Bind { handle, extent, nic_atomics } => {
                self.bind(handle, extent, nic_atomics, deadline)?.into()
            }
            ClientRequest::MapPool { session, pool } => {
                return account.note(self.map_pool(session, pool, fds, deadline), |line| line);
            }
            ClientRequest::Channel(session, lanes) => {
                return Ok((().into(), self.open_channel(session, lanes)?.into()));
            }
            ClientRequest::Buffer(len) => {
                if let Some(tether) = fds.into_iter().next() {
                    self.state.lock().tether = Some(FarEnd::new(tether)?);
                }
                self.allocate_buffer(len, deadline)?.into()
            }
            ClientRequest::DropBuffer(buffer) => {
                self.drop_buffer(buffer);
                Reply::Done(())
            }
            ClientRequest::Fence(node) => account.await_fence(&node, deadline)?.into(),
            ClientRequest::Errand(errand) => account.run(errand, deadline)?,
            ClientRequest::Dial(address) => {
                let (end, reached) = account.dial(address, deadline)?;
                return Ok((reached.into(), self.forwarder.pass_on(end, None)?.into()));
            }
            ClientRequest::Lend { token, buffer, range, writable } => {
                account.lend(token, self.block(buffer)?, range, writable)?.into()
            }
        };
        Ok((reply, vec![]))
    }

    fn keep(&self, open: impl FnOnce() -> Result<Opening>) -> Result<Reply> {
        let _counted = self.account.note(self.account.entry.take(Quota::Handles), |line| line)?;
        let opening = Arc::new(open()?);
        let (description, mut state) =
            (opening.describe(&self.account.tenant, Access::Read)?, self.state.lock());
        state.last_handle += 1;
        let handle = state.last_handle;
        state.handles.insert(handle, Opened { opening, version: 0, granted: vec![], _counted });
        Ok((handle, description).into())
    }

    fn opening(&self, handle: u64) -> Result<Arc<Opening>> {
        self.state
            .lock()
            .handles
            .get(&handle)
            .map(|opened| opened.opening.clone())
            .ok_or_else(no_handle)
    }

    fn perform(
        &self,
        handle: u64,
        deed: Deed,
        other: Option<u64>,
        deadline: Deadline,
    ) -> Result<Reply> {
        let other = other.map(|other| self.opening(other)).transpose()?;
        self.account.perform(&*self.opening(handle)?, deed, other.as_deref(), deadline)
    }

    fn close_handle(&self, handle: u64, deadline: Deadline) -> Result<()> {
        let opened = self.state.lock().handles.remove(&handle).ok_or_else(no_handle)?;
        self.withdraw(opened.granted);
        self.account.close(&opened.opening, deadline);
        Ok(())
    }

    fn withdraw(&self, granted: Vec<((u32, bool), Key)>) {
        for (_, key) in granted {
            self.grants.write().extents.remove(key.slot as usize);
        }
    }

    fn bind(
        &self,
        handle: u64,
        (version, extent): (u64, u32),
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<Binding> {
        let (session, connected, place, tally) = match self.account.way(
            &*self.opening(handle)?,
            (version, extent),
            nic_atomics,
            deadline,
        )? {
            (Way::Linked(session, connected, place), Some(tally)) => {
                (session, connected, place, tally)
            }
            (Way::Mapped(session, location, key), _) => {
                return Ok(Binding::Mapped {
                    session: session.id,
                    location,
                    key,
                    pass: self.account.pass(&session, deadline)?,
                });
            }
            (Way::Linked(..), None) => unreachable!("what goes by link is counted"),
        };
        let mut state = self.state.lock();
        let opened = state.handles.get_mut(&handle).ok_or_else(no_handle)?;
        if std::mem::replace(&mut opened.version, version) != version {
            self.withdraw(std::mem::take(&mut opened.granted));
        }
        let (mut grants, wanted) = (self.grants.write(), (extent, nic_atomics));
        let known =
            opened.granted.iter().find(|granted| granted.0 == wanted).map(|granted| granted.1);
        let fresh = |tag| Grant { tag, key: place.key, len: place.len, lanes: connected.id, tally };
        let grant = match known {
            Some(grant) => {
                grants.extents[grant.slot as usize] = fresh(grant.tag);
                grant
            }
            None => {
                let tag = random_id();
                let grant = Key { slot: grants.extents.insert(fresh(tag)) as u32, tag };
                opened.granted.push((wanted, grant));
                grant
            }
        };
        Ok(Binding::Channel {
            session: session.id,
            lanes: connected.id,
            kind: connected.kind,
            encrypted: connected.encrypted,
            grant,
        })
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
        // One at a time, and to its end however soon the client gives up, or the descriptors would pile
        // up in a connection that all tenants share.
        let turn = deadline.lock(&session.mapping);
        let _turn = turn
            .ok_or_else(|| error!(TimedOut, "node {} does not answer", session.peer.node.name))?;
        let (presence, deadline) = (
            crate::protocol::two_fds(presence)?,
            deadline.max(Deadline::after(crate::directory::LEASE)),
        );
        session.connection.exchange(request.into(), presence.into(), deadline)
    }

    fn open_channel(&self, session: SessionId, lanes: u64) -> Result<[OwnedFd; 2]> {
        static CHANNELS: AtomicUsize = AtomicUsize::new(0);
        let Account { shared, entry, .. } = &self.account;
        let connected = shared
            .peers
            .by_id(session)?
            .by_number(lanes)
            .ok_or_else(|| error!(Unreachable, "the link was lost"))?;
        let (qos, links) = (shared.options.qos, connected.lanes.all());
        let links = match (qos, entry.meter.rules().high) {
            (Qos::Reserved, true) => &links[1..],
            (Qos::Reserved, false) => &links[..1],
            _ => links,
        };
        let link = links[CHANNELS.fetch_add(1, Relaxed) % links.len()].clone();
        let turnstile =
            Turnstile::new(entry.meter.clone(), link, qos != Qos::Off, shared.governor());
        let terms = Terms {
            turnstile,
            lanes,
            grants: self.grants.clone(),
            noise: shared.options.defences.noise,
        };
        self.forwarder.open_channel(lanes, || channel::Responder::start(&shared.engine, terms))
    }

    fn allocate_buffer(&self, len: u64, deadline: Deadline) -> Result<(u32, SessionId, Location)> {
        let shared = &self.account.shared;
        let (session, counted) =
            (shared.session(&shared.node(), deadline)?, self.account.entry.take(Quota::Handles)?);
        let block = self.account.buffer(len)?;
        let location = Location { pool: block.pool().id(), offset: block.offset() };
        self.state.lock().buffers.push(counted);
        Ok((self.grants.write().buffers.insert(block) as u32 + 1, session.id, location))
    }

    fn drop_buffer(&self, buffer: u32) {
        // Clearing the memory takes a while, so it happens after the lock is released.
        let block = self.grants.write().buffers.try_remove((buffer as usize).wrapping_sub(1));
        block.inspect(|_| drop(self.state.lock().buffers.pop()));
    }

    fn block(&self, buffer: u32) -> Result<Arc<Block>> {
        let block = self.grants.read().buffers.get((buffer as usize).wrapping_sub(1)).cloned();
        block.ok_or_else(|| error!(InvalidInput, "the buffer is not this client's"))
    }
}

/// A client that was fenced, and lives, can still write to its buffers.
impl Drop for Attachment {
    fn drop(&mut self) {
        let (state, entry) = (self.state.get_mut(), self.account.entry.clone());
        let tether = state.tether.take().filter(|it| !state.buffers.is_empty() && !it.is_loose());
        let Some(tether) = tether else { return };
        let blocks: Vec<_> = self.grants.write().buffers.drain().collect();
        let kept = (blocks, std::mem::take(&mut state.buffers), entry.take(Quota::Descriptors));
        tether.when_loose(&self.account.shared.engine, move || entry.chores.run(|| drop(kept)));
    }
}

fn no_handle() -> yonder_fabric::Error {
    error!(Stale, "the handle is not open for this client")
}
