//! A client of the node in its own process.

use std::any::Any;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::interrupt::with_grace;
use yonder_fabric::link::{Local, Route};
use yonder_fabric::memory::Block;
use yonder_fabric::pipe::Pipe;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Error, Result, error};

use super::backend::{Backend, Binder, Bound, Opened, foreign_buffer};
use super::switchboard::{Switchboard, no_service};
use super::{Client, DEFAULT_TIMEOUT, RETRY_INTERVAL};
use crate::lifecycle::Description;
use crate::node::{Account, Arrival, Contact, Opening, Shared, Way};
use crate::protocol::{
    Deed, Errand, LinkRequest, NodeId, NodeRef, Parcel, Party, Reached, RegionId, Reply, Token,
};
use crate::{Access, Address, Buffer, Node, RegionInfo, RegionOptions, Status};

pub struct Embedded {
    // Declared first, so that the node is still there to hear of the client's end.
    pub account: Account,
    /// Absent for the node's own client, which must not keep it running.
    node: Option<Node>,
}

struct Direct {
    shared: Weak<Shared>,
    switchboard: Arc<Switchboard>,
}

impl Contact for Direct {
    fn arrive(&self, service: Token, Arrival { caller, end, done }: Arrival) {
        let pipe = self
            .shared
            .upgrade()
            .ok_or_else(no_service)
            .and_then(|shared| end.into_pipe(&shared.engine, false));
        done(pipe.and_then(|pipe| self.switchboard.accept(service, caller, pipe)));
    }

    fn ended(&self, watch: Token) {
        self.switchboard.watched_ended(watch);
    }

    fn end(&self, cause: &Error) {
        self.switchboard.end(cause);
    }
}

impl Embedded {
    pub fn new(
        shared: &Arc<Shared>,
        node: Option<Node>,
        tenant: Arc<str>,
        switchboard: Arc<Switchboard>,
    ) -> Self {
        let contact = Arc::new(Direct { shared: Arc::downgrade(shared), switchboard });
        Self { account: Account::new(shared.clone(), tenant, contact, node.is_none()), node }
    }

    fn block(&self, buffer: &Buffer) -> Result<Arc<Block>> {
        let owner = buffer.owner.downcast_ref::<PoolBlock>().filter(|_| self.owns(buffer));
        Ok(owner.ok_or_else(foreign_buffer)?.block.clone())
    }

    fn domain(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn opened(
        self: Arc<Self>,
        opening: Opening,
        exposure: Option<Box<Exposure>>,
    ) -> Result<(Opened, Description)> {
        let description = opening.describe(&self.account.tenant, Access::Read)?;
        Ok((
            Box::new(Handle { client: self, opening, exposure, patience: DEFAULT_TIMEOUT }),
            description,
        ))
    }
}

struct PoolBlock {
    block: Arc<Block>,
    _client: Arc<Embedded>,
}

impl Backend for Embedded {
    fn party(&self) -> &Party {
        &self.account.life.party
    }

    fn node_name(&self) -> &str {
        &self.account.shared.options.name
    }

    fn reconnect(&self, deadline: Deadline) -> Result<Client> {
        let Account { shared, tenant, .. } = &self.account;
        // A node that was expelled may not know it yet, and would end the new client too.
        while !shared.refresh_roster(deadline) {
            if deadline.left() <= RETRY_INTERVAL {
                let name = self.node_name();
                return Err(error!(Unreachable, "node {name} is not in touch with its directory"));
            }
            nap(RETRY_INTERVAL);
        }
        Ok(Client::embedded(shared, self.node.clone(), tenant.clone()))
    }

    fn create(
        self: Arc<Self>,
        size: u64,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.account.create(size, options, deadline).and_then(|opening| self.opened(opening, None))
    }

    fn open(self: Arc<Self>, name: &str, deadline: Deadline) -> Result<(Opened, Description)> {
        self.account.open(name, deadline).and_then(|opening| self.opened(opening, None))
    }

    fn free(&self, name: &str, deadline: Deadline) -> Result<()> {
        self.account.free_named(name, deadline)
    }

    fn list(
        &self,
        after: Option<RegionId>,
        deadline: Deadline,
    ) -> Result<Vec<(RegionId, RegionInfo)>> {
        self.account.shared.list(&self.account.tenant, after, deadline)
    }

    fn buffer(self: Arc<Self>, len: usize, _: Deadline) -> Result<Buffer> {
        let block = self.account.buffer(len as u64)?;
        let local = Local { base: block.base(), len, anchor: block.anchor() };
        // SAFETY: the block is new and zeroed, and no key leads to it.
        Ok(unsafe { Buffer::new(local, self.domain(), PoolBlock { block, _client: self }) })
    }

    fn publish(
        self: Arc<Self>,
        buffer: &Buffer,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        let (id, block) = (RegionId(yonder_fabric::random()), self.block(buffer)?);
        self.account
            .adopt(id, block, options, deadline)
            .and_then(|opening| self.opened(opening, None))
    }

    unsafe fn expose(
        self: Arc<Self>,
        memory: *mut u8,
        len: usize,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        let (id, (guard, released)) = (RegionId(yonder_fabric::random()), mpsc::channel::<()>());
        let exposure =
            Box::new(Exposure { client: self.clone(), id, released: Mutex::new(released) });
        // SAFETY: the caller vouches for the memory until `exposure` is dropped, which waits for the guard.
        let block =
            unsafe { Block::foreign(self.account.tenant.clone(), memory, len, Box::new(guard)) };
        let opening = self.account.adopt(id, Arc::new(block), options, deadline)?;
        self.opened(opening, Some(exposure))
    }

    fn share(
        self: Arc<Self>,
        file: OwnedFd,
        range: Range<u64>,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.account
            .share(file, range, options, deadline)
            .and_then(|opening| self.opened(opening, None))
    }

    fn fence(&self, node: &NodeRef, deadline: Deadline) -> Result<()> {
        self.account.await_fence(node, deadline)
    }

    fn run(&self, errand: Errand, deadline: Deadline) -> Result<Reply> {
        self.account.run(errand, deadline)
    }

    fn dial(&self, address: Address, deadline: Deadline) -> Result<(Pipe, Reached)> {
        let (end, reached) = self.account.dial(address, deadline)?;
        let pipe = end.into_pipe(&self.account.shared.engine, true)?;
        if let Some(session) = reached.tied_to {
            self.account.shared.peers.by_id(session)?.mapper().tie(&pipe);
        }
        Ok((pipe, reached))
    }

    fn owns(&self, buffer: &Buffer) -> bool {
        buffer.domain == self.domain()
    }

    fn lend(
        &self,
        token: Token,
        buffer: &Buffer,
        range: Range<u64>,
        writable: bool,
        _: Deadline,
    ) -> Result<Parcel> {
        self.account.lend(token, self.block(buffer)?, range, writable)
    }

    fn borrow(
        self: Arc<Self>,
        node: NodeId,
        parcel: Parcel,
        deadline: Deadline,
    ) -> Result<(Opened, Description)> {
        self.account.borrow(node, parcel, deadline).and_then(|opening| self.opened(opening, None))
    }

    fn status(&self, deadline: Deadline) -> Result<Status> {
        Ok(self.account.shared.status(deadline))
    }

    fn join_addresses(&self, _: Deadline) -> Result<Vec<String>> {
        Ok(self.account.shared.join_addresses())
    }
}

/// Dropping this waits until the node has let go of exposed memory. That takes nothing from any
/// other node: one that does not answer is fenced.
pub struct Exposure {
    client: Arc<Embedded>,
    id: RegionId,
    released: Mutex<mpsc::Receiver<()>>,
}

impl Drop for Exposure {
    fn drop(&mut self) {
        self.client.account.retract(self.id);
        let _ = self.released.get_mut().recv();
    }
}

struct Handle {
    client: Arc<Embedded>,
    opening: Opening,
    exposure: Option<Box<Exposure>>,
    patience: Duration,
}

impl Binder for Handle {
    fn bind(
        &self,
        of: &Description,
        extent: u32,
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<Bound> {
        match self.client.account.way(&self.opening, (of.version, extent), nic_atomics, deadline)? {
            (Way::Mapped(session, location, key), _) => {
                let request = LinkRequest::MapPool { pool: location.pool, tenant: None };
                let fetch = |presence| {
                    Ok(session.connection.exchange(request.into(), presence, deadline)?.1)
                };
                let pool = session.mapper().pool(location.pool, fetch)?;
                let pass = self.client.account.pass(&session, deadline)?;
                Bound::mapped(pool, key, pass, location, of.extents[extent as usize].1)
            }
            (Way::Linked(_, connected, place), tally) => Ok(Bound {
                route: Route::Linked(connected.lanes, place.key),
                kind: connected.kind,
                encrypted: connected.encrypted,
                tally,
                moves: None,
            }),
        }
    }

    fn perform(&self, deed: Deed, other: Option<&dyn Binder>, deadline: Deadline) -> Result<Reply> {
        let other = other.and_then(|other| (other as &dyn Any).downcast_ref::<Self>());
        self.client.account.perform(
            &self.opening,
            deed,
            other.map(|other| &other.opening),
            deadline,
        )
    }

    fn set_patience(&mut self, patience: Duration) {
        self.patience = patience;
    }

    fn domain(&self) -> usize {
        self.client.domain()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let deadline = Deadline::after(self.patience);
        with_grace(|| match self.exposure {
            // Unlike a retraction, this also waits for the name.
            Some(_) => drop(self.client.account.free(&self.opening, deadline)),
            None => self.client.account.close(&self.opening, deadline),
        });
    }
}
