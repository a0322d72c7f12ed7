//! A client of the node in its own process.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use yonder_fabric::Result;
use yonder_fabric::link::{Local, Route};
use yonder_fabric::memory::Block;
use yonder_fabric::wait::Deadline;

use super::DEFAULT_TIMEOUT;
use super::backend::{Backend, Binder, Bound, Opened, foreign_buffer};
use crate::lifecycle::{Description, Record};
use crate::node::{Account, Way};
use crate::protocol::{LinkRequest, NodeRef, RegionId};
use crate::{Buffer, Node, RegionInfo, RegionOptions, Status};

pub struct Embedded {
    // Declared first, so that the node is still there to hear of the client's end.
    account: Account,
    node: Node,
}

impl Embedded {
    pub fn new(node: Node, account: Account) -> Self {
        Self { account, node }
    }

    fn domain(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn opened(self: Arc<Self>, record: Arc<Record>, exposure: Option<Box<Exposure>>) -> Opened {
        Box::new(Handle { client: self, record, exposure })
    }
}

struct PoolBlock {
    block: Arc<Block>,
    _client: Arc<Embedded>,
}

impl Backend for Embedded {
    fn tenant(&self) -> &str {
        &self.account.tenant
    }

    fn node_name(&self) -> &str {
        self.node.name()
    }

    fn create(
        self: Arc<Self>,
        size: u64,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Opened> {
        self.account.create(size, options, deadline).map(|record| self.opened(record, None))
    }

    fn open(self: Arc<Self>, name: &str, deadline: Deadline) -> Result<Opened> {
        self.account.open(name, deadline).map(|record| self.opened(record, None))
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
        let block = self.account.shared.allocate_buffer(&self.account.tenant, len as u64)?;
        let local = Local { base: block.base(), len, anchor: block.anchor() };
        // SAFETY: the block is new and zeroed, and no key leads to it.
        Ok(unsafe { Buffer::new(local, self.domain(), PoolBlock { block, _client: self }) })
    }

    fn publish(
        self: Arc<Self>,
        buffer: &Buffer,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Opened> {
        let owner =
            buffer.owner.downcast_ref::<PoolBlock>().filter(|_| buffer.domain == self.domain());
        let (id, block) =
            (RegionId(yonder_fabric::random()), owner.ok_or_else(foreign_buffer)?.block.clone());
        self.account.adopt(id, block, options, deadline).map(|record| self.opened(record, None))
    }

    unsafe fn expose(
        self: Arc<Self>,
        memory: *mut u8,
        len: usize,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<Opened> {
        let (id, (guard, released)) = (RegionId(yonder_fabric::random()), mpsc::channel::<()>());
        let exposure =
            Box::new(Exposure { client: self.clone(), id, released: Mutex::new(released) });
        // SAFETY: the caller vouches for the memory until `exposure` is dropped, which waits for the guard.
        let block =
            unsafe { Block::foreign(self.account.tenant.clone(), memory, len, Box::new(guard)) };
        let record = self.account.adopt(id, Arc::new(block), options, deadline)?;
        Ok(self.opened(record, Some(exposure)))
    }

    fn fence(&self, node: &NodeRef, deadline: Deadline) -> Result<()> {
        self.account.fence(node, deadline)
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
struct Exposure {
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
    record: Arc<Record>,
    exposure: Option<Box<Exposure>>,
}

impl Binder for Handle {
    fn description(&self) -> &Description {
        &self.record.description
    }

    fn bind(&self, extent: u32, nic_atomics: bool, deadline: Deadline) -> Result<Bound> {
        match self.client.account.shared.way(&self.record, extent, nic_atomics, deadline)? {
            Way::Mapped(session, location, key) => {
                let request = LinkRequest::MapPool { pool: location.pool, tenant: None };
                let fetch = |presence| {
                    Ok(session.connection.exchange(request.into(), presence, deadline)?.1)
                };
                let pool = session.mapper().pool(location.pool, fetch)?;
                Bound::mapped(pool, key, location, self.description().extents[extent as usize].1)
            }
            Way::Linked(_, connected, key) => Ok(Bound {
                route: Route::Linked(connected.lanes, key),
                kind: connected.kind,
                encrypted: connected.encrypted,
            }),
        }
    }

    fn free(&self, deadline: Deadline) -> Result<()> {
        self.client.account.free(self.description(), deadline)
    }

    fn domain(&self) -> usize {
        self.client.domain()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let deadline = Deadline::after(DEFAULT_TIMEOUT);
        match self.exposure {
            // Unlike a retraction, this also waits for the name.
            Some(_) => drop(self.free(deadline)),
            None => self.client.account.close(self.description(), deadline),
        }
    }
}
