//! A program's handle on a node, whether that is embedded in the program or is the host's daemon.

mod attached;
mod backend;
mod buffer;
mod claim;
mod doubts;
mod embedded;
mod gate;
mod hearer;
mod operator;
mod segments;
mod switchboard;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

#[cfg(test)]
pub(crate) use backend::Binder;
pub(crate) use backend::{Bound, Opened};
pub use buffer::{Buffer, Bytes, BytesMut};
pub(crate) use claim::Claim;
pub use segments::{Plot, Stake};
pub(crate) use switchboard::{Plug, Switchboard};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, ErrorKind, Result, error};

use self::backend::Backend;
use self::doubts::Doubts;
use crate::lifecycle::{Description, Record};
use crate::node::{Opening, Shared};
use crate::protocol::{Errand, PAGE_LEN, Reply};
use crate::service::Commons;
use crate::{
    Access, AttachOptions, ClientId, Error, Failure, Node, Region, RegionInfo, RegionOptions,
    Status, names,
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Between two tries to reach a node that is starting.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// How long dropping something waits for a silent node, if it was made under `timeout`.
pub(crate) fn patience(timeout: Duration) -> Duration {
    timeout.clamp(Duration::from_millis(500), DEFAULT_TIMEOUT)
}

/// A program's access to regions, services and locks, on behalf of a tenant.
///
/// Clones are the same client, and any thread may use one. The client ends when its last clone,
/// handle and buffer are dropped, or its process dies; the regions tied to it are then freed.
#[derive(Clone)]
pub struct Client {
    pub(crate) core: Arc<Core>,
    pub(crate) timeout: Duration,
}

pub(crate) struct Core {
    pub backend: Arc<dyn Backend>,
    pub doubts: Doubts,
    pub switchboard: Arc<Switchboard>,
    /// Stops an embedded client's posts. An attached one's are stopped by its daemon.
    pub fenced: Arc<AtomicBool>,
    pub commons: Commons,
}

impl Core {
    pub fn run<T: TryFrom<Reply, Error = Error>>(
        &self,
        errand: Errand,
        deadline: Deadline,
    ) -> Result<T> {
        self.backend.run(errand, deadline)?.try_into()
    }
}

impl Client {
    /// Attaches to a daemon of this host. The tenant is this process's Unix user.
    ///
    /// A daemon that is there has 10 s to answer, or 2 s while another could be tried instead.
    pub fn attach(options: &AttachOptions) -> Result<Self> {
        let backend = attached::Attached::connect(options)?;
        Ok(Self::new(backend.switchboard(), Arc::default(), backend))
    }

    /// With no `node` it is the node's own.
    pub(crate) fn embedded(shared: &Arc<Shared>, node: Option<Node>, tenant: Arc<str>) -> Self {
        let switchboard = Arc::<Switchboard>::default();
        let backend = embedded::Embedded::new(shared, node, tenant, switchboard.clone());
        Self::new(switchboard, backend.account.life.ended.clone(), Arc::new(backend))
    }

    fn new(
        switchboard: Arc<Switchboard>,
        fenced: Arc<AtomicBool>,
        backend: Arc<dyn Backend>,
    ) -> Self {
        let (doubts, commons) = Default::default();
        Self {
            core: Arc::new(Core { backend, doubts, switchboard, fenced, commons }),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// The same client with another limit on the time of each call, which is 10 s by default. The
    /// handles that it makes inherit the limit.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { core: self.core.clone(), timeout }
    }

    /// The limit on the time of each call.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A new client in place of one that has been fenced, or whose daemon has stopped. It enters the
    /// cluster as this one did and has the same timeout, up to which it waits for its node to be back.
    ///
    /// It has a new identity and none of this client's handles, services or locks.
    pub fn reconnect(&self) -> Result<Self> {
        Ok(self.core.backend.reconnect(self.deadline())?.with_timeout(self.timeout))
    }

    /// The tenant that this client acts for.
    pub fn tenant(&self) -> &str {
        &self.core.backend.party().tenant
    }

    /// The identity by which services, watches and fences know this client.
    pub fn id(&self) -> ClientId {
        self.core.backend.party().id
    }

    /// The name of this client's node.
    pub fn node_name(&self) -> &str {
        self.core.backend.node_name()
    }

    /// Creates a named region of `size` zeros, wherever there is most room.
    pub fn create(&self, name: &str, size: u64) -> Result<Region> {
        self.create_with(size, &RegionOptions::named(name))
    }

    /// Creates a region of `size` zeros. The memory counts against its nodes' limits from now on.
    pub fn create_with(&self, size: u64, options: &RegionOptions) -> Result<Region> {
        self.make(options, |backend, deadline| backend.create(size, options, deadline))
    }

    /// Opens this tenant's region `NAME`, or another's `TENANT/NAME` that it has been granted.
    pub fn open(&self, name: &str) -> Result<Region> {
        names::any_full_name(self.tenant(), name)?;
        let deadline = self.deadline();
        let region = self.backend().open(name, deadline).map(|opened| self.handle(opened));
        let region = region.and_then(|region| region.connect(deadline));
        region.context(format_args!("cannot open region {name:?}"))
    }

    /// Frees a region. Once this returns, every handle of it is stale and its name is free. Only a
    /// master may.
    pub fn free(&self, name: &str) -> Result<()> {
        names::any_full_name(self.tenant(), name)?;
        self.core
            .backend
            .free(name, self.deadline())
            .context(format_args!("cannot free region {name:?}"))
    }

    /// This tenant's regions and those granted to it, by name, with those that have none first.
    pub fn list(&self) -> Result<Vec<RegionInfo>> {
        let (mut regions, mut after) = (vec![], None);
        loop {
            let page =
                self.core.backend.list(after, self.deadline()).context("cannot list regions")?;
            after = page.get(PAGE_LEN - 1).map(|last| last.0);
            regions.extend(page.into_iter().map(|(_, region)| region));
            if after.is_none() {
                regions.sort_by(|a, b| (&a.name, &a.tenant).cmp(&(&b.name, &b.tenant)));
                return Ok(regions);
            }
        }
    }

    /// Takes `len` zeros from the pools of this client's node, against whose limit they count.
    pub fn buffer(&self, len: usize) -> Result<Buffer> {
        self.backend().buffer(len, self.deadline()).context("cannot make a buffer")
    }

    /// Turns one of this client's buffers into a region on its node, without a copy.
    pub fn publish(
        &self,
        buffer: Buffer,
        options: &RegionOptions,
    ) -> Result<Region, Failure<Buffer>> {
        match self.make(options, |backend, deadline| backend.publish(&buffer, options, deadline)) {
            Ok(region) => Ok(region),
            Err(error) => {
                Err(Failure { value: (!error.may_have_happened()).then_some(buffer), error })
            }
        }
    }

    /// Makes a region of memory that this program owns. Only an embedded client can.
    ///
    /// The region is freed when the last clone of the returned handle is dropped, which waits until
    /// no peer can touch the memory any more. Such memory cannot be mapped, so peers on this host
    /// reach it by verbs or TCP. On verbs it costs a registration of its own.
    ///
    /// # Safety
    /// `memory` must be valid for reads and writes of `len` bytes until this call has failed, or
    /// the handle and all its pending operations are dropped and settled. Meanwhile peers may read
    /// and write it at any time, so the program must hold no Rust reference to it.
    pub unsafe fn expose(
        &self,
        memory: *mut u8,
        len: usize,
        options: &RegionOptions,
    ) -> Result<Region> {
        if memory.is_null() {
            return Err(error!(InvalidInput, "a null pointer cannot be exposed"));
        }
        if !memory.addr().is_multiple_of(8) {
            return Err(error!(
                Misaligned,
                "exposed memory must be aligned to 8 bytes, and {memory:p} is not"
            ));
        }
        let options = options.clone().tied_to_client();
        // SAFETY: the caller vouches for the memory.
        self.make(&options, |backend, deadline| unsafe {
            backend.expose(memory, len, &options, deadline)
        })
    }

    /// Waits until none of this client's earlier reads, writes and atomics can still take effect:
    /// those that timed out or lost their link, and those whose [`Pending`](crate::Pending) was
    /// dropped. Each has then happened, in whole or in part, or never will.
    ///
    /// It does not wait for a holder that has been expelled, whose bytes are lost.
    pub fn settle(&self) -> Result<()> {
        let deadline = self.deadline();
        self.core.doubts.settle(deadline, |node| self.core.backend.fence(node, deadline))
    }

    /// The cluster's members and what they hold.
    pub fn status(&self) -> Result<Status> {
        self.core.backend.status(self.deadline())
    }

    pub(crate) fn join_addresses(&self) -> Result<Vec<String>> {
        self.core.backend.join_addresses(self.deadline())
    }

    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    fn backend(&self) -> Arc<dyn Backend> {
        self.core.backend.clone()
    }

    /// A handle for one of the node's own clients, on a node's word.
    pub(crate) fn open_record(&self, record: Arc<Record>, needed: Access) -> Result<Region> {
        let embedded = (self.backend() as Arc<dyn std::any::Any + Send + Sync>)
            .downcast::<embedded::Embedded>();
        let embedded =
            embedded.map_err(|_| error!(Unsupported, "only a node's own client takes records"))?;
        let (is_granted, opening) =
            (record.access_of(self.tenant()) >= Some(needed), Opening::new(record, false));
        if !is_granted {
            // The tenant may have been granted it again since.
            embedded.account.locate(&opening, 0, self.deadline())?.check(self.tenant(), needed)?;
        }
        embedded.opened(opening, None).map(|opened| self.handle(opened))
    }

    fn handle(&self, opened: (Opened, Description)) -> Region {
        Region::new(self.core.clone(), opened, self.timeout)
    }

    /// Creates a region, and takes it back if this client could never reach it.
    fn make(
        &self,
        options: &RegionOptions,
        create: impl FnOnce(Arc<dyn Backend>, Deadline) -> Result<(Opened, Description)>,
    ) -> Result<Region> {
        options.check()?;
        let deadline = self.deadline();
        let made = create(self.backend(), deadline).and_then(|opened| {
            let region = self.handle(opened);
            region.clone().connect(deadline).map_err(|cause| {
                let remains = region.free().is_err_and(|cause| cause.kind() != ErrorKind::Stale);
                cause.uncertain(remains)
            })
        });
        match &options.name {
            Some(name) => made.context(format_args!("cannot create region {name:?}")),
            None => made.context("cannot create a region"),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("tenant", &self.tenant())
            .field("node", &self.node_name())
            .finish()
    }
}
