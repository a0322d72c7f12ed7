//! What differs between an embedded client and an attached one.

use std::any::Any;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use yonder_fabric::link::Route;
use yonder_fabric::memory::{Key, PoolView, Window};
use yonder_fabric::pipe::Pipe;
use yonder_fabric::traffic::Tally;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use crate::lifecycle::Description;
use crate::protocol::{
    Deed, Errand, Location, NodeId, NodeRef, Parcel, Party, Reached, RegionId, Reply, Token,
};
use crate::{Address, Buffer, Client, LinkKind, RegionInfo, RegionOptions, Status};

pub trait Backend: Any + Send + Sync {
    fn party(&self) -> &Party;
    fn node_name(&self) -> &str;
    /// False once its daemon has gone, for good.
    fn is_open(&self) -> bool {
        true
    }
    /// Another client that enters as this one did.
    fn reconnect(&self, deadline: Deadline) -> Result<Client>;
    fn create(
        self: Arc<Self>,
        size: u64,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)>;
    fn open(self: Arc<Self>, name: &str, deadline: Deadline) -> Result<(Opened, Description)>;
    fn free(&self, name: &str, deadline: Deadline) -> Result<()>;
    fn list(
        &self,
        after: Option<RegionId>,
        deadline: Deadline,
    ) -> Result<Vec<(RegionId, RegionInfo)>>;
    fn buffer(self: Arc<Self>, len: usize, deadline: Deadline) -> Result<Buffer>;
    /// The region keeps the memory when the buffer is dropped.
    fn publish(
        self: Arc<Self>,
        buffer: &Buffer,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)>;
    /// # Safety
    /// The memory must stay valid until this fails or the result is dropped.
    unsafe fn expose(
        self: Arc<Self>,
        memory: *mut u8,
        len: usize,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)>;
    fn share(
        self: Arc<Self>,
        file: OwnedFd,
        range: Range<u64>,
        options: &RegionOptions,
        deadline: Deadline,
    ) -> Result<(Opened, Description)>;
    /// Waits until work that was lost on the way to `node` can no longer happen.
    fn fence(&self, node: &NodeRef, deadline: Deadline) -> Result<()>;
    fn run(&self, errand: Errand, deadline: Deadline) -> Result<Reply>;

    fn dial(&self, address: Address, deadline: Deadline) -> Result<(Pipe, Reached)>;

    /// Whether the buffer is this client's.
    fn owns(&self, buffer: &Buffer) -> bool;

    /// Opens a part of a buffer to whoever is given the parcel, until the token is released.
    fn lend(
        &self,
        token: Token,
        buffer: &Buffer,
        range: Range<u64>,
        writable: bool,
        deadline: Deadline,
    ) -> Result<Parcel>;

    fn borrow(
        self: Arc<Self>,
        node: NodeId,
        parcel: Parcel,
        deadline: Deadline,
    ) -> Result<(Opened, Description)>;

    fn status(&self, deadline: Deadline) -> Result<Status>;
    fn join_addresses(&self, deadline: Deadline) -> Result<Vec<String>>;
}

pub type Opened = Box<dyn Binder>;

/// An open region. Dropping it closes the handle.
pub trait Binder: Any + Send + Sync {
    /// Finds a route to an extent; with `nic_atomics`, one that leads atomics to the holder's NIC.
    fn bind(
        &self,
        of: &Description,
        extent: u32,
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<Bound>;
    /// `other` is the destination of a copy, and a handle of the same client.
    fn perform(&self, deed: Deed, other: Option<&dyn Binder>, deadline: Deadline) -> Result<Reply>;

    /// Limits how long dropping it waits for a silent node.
    fn set_patience(&mut self, patience: Duration);

    /// Whose buffers this region's links can use in place: see [`Buffer::domain`].
    fn domain(&self) -> usize;
}

/// A route, and what to report of it.
pub struct Bound {
    pub route: Route,
    pub kind: LinkKind,
    pub encrypted: bool,
    /// Where an embedded client counts what it sends by link.
    pub tally: Option<Arc<Tally>>,
    /// An attached client's count of moves, and what it was before this route was found.
    pub moves: Option<(Arc<AtomicU64>, u64)>,
}

impl Bound {
    #[inline]
    pub fn is_live(&self) -> bool {
        self.route.is_live()
            && self.tally.as_ref().is_none_or(|tally| tally.is_current())
            && self.moves.as_ref().is_none_or(|(now, then)| now.load(Relaxed) == *then)
    }

    pub(super) fn mapped(
        pool: Arc<PoolView>,
        key: Key,
        pass: Key,
        location: Location,
        len: u64,
    ) -> Result<Self> {
        let window = Window::new(pool, key, pass, location.offset, len)?;
        if !window.is_live() {
            return Err(error!(Stale, "the region has been freed"));
        }
        Ok(Self {
            route: Route::Mapped(window),
            kind: LinkKind::Shm,
            encrypted: false,
            tally: None,
            moves: None,
        })
    }
}

pub fn foreign_buffer() -> yonder_fabric::Error {
    error!(InvalidInput, "the buffer belongs to another client")
}
