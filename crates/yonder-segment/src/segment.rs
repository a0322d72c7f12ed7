//! A segment in the hands of its owner.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde::{Deserialize, Serialize};
use yonder::{Client, Result, Stake};
use yonder_fabric::fork::lock;
use yonder_fabric::{Context, error};

use crate::arrival::{Arrival, Tenure};
use crate::departure::{Connection, Proposal};
use crate::memory::Memory;
use crate::{Arena, Departure, Heap, Progress, TransferError};

pub const LONGEST_LAYOUT: usize = 4 << 10;

/// What travels with a segment besides its bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub layout: String,
    pub epoch: u64,
}

/// Memory at the same addresses in whichever process owns it. Dropping it frees it.
///
/// Its bytes are either all the program's, from [`base`](Self::base) on, or are handed out by its
/// [`heap`](Self::heap).
pub struct Segment {
    // In this order, so that the name is free only once the addresses are.
    route: Mutex<Route>,
    tenure: Option<Tenure>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) stake: Stake,
    pub(crate) client: Client,
    pub(crate) identity: Identity,
    allowed: Mutex<Vec<String>>,
}

#[derive(Default)]
enum Route {
    #[default]
    None,
    Connecting(JoinHandle<Result<Connection>>),
    Connected(Connection),
}

impl Segment {
    pub(crate) fn new(
        client: Client,
        identity: Identity,
        memory: Arc<Memory>,
        stake: Stake,
        tenure: Option<Tenure>,
    ) -> Self {
        let (route, allowed) = Default::default();
        Self { route, tenure, memory, stake, client, identity, allowed }
    }

    /// Its name, which no other segment of its owner's tenant has.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// Its first byte. The bytes are valid until it is transferred or dropped, and then fault.
    pub fn base(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.memory.base)
    }

    /// Its size in bytes, which is whole pages.
    pub fn size(&self) -> usize {
        self.memory.shape.size
    }

    /// Rises with each change of owner, so it serves as a fencing number.
    pub fn epoch(&self) -> u64 {
        self.identity.epoch
    }

    /// Its owner's words for what it holds, which a receiver can insist on. At first there are none.
    pub fn layout(&self) -> &str {
        &self.identity.layout
    }

    /// Says what it holds, in up to 4 KiB. This ends a connection.
    ///
    /// # Safety
    /// Receivers rely on it. If the words are a [`Migratable`](crate::Migratable)'s, so must the bytes be.
    pub unsafe fn set_layout(&mut self, layout: &str) -> Result<()> {
        if layout.len() > LONGEST_LAYOUT {
            return Err(error!(
                TooLarge,
                "a layout can have {LONGEST_LAYOUT} bytes, not {}",
                layout.len()
            ));
        }
        self.disconnect();
        self.identity.layout = layout.into();
        Ok(())
    }

    /// The allocator whose state is in the segment's first bytes. The first call puts it there, and
    /// fails if those are in other use.
    pub fn heap(&self) -> Result<&Heap> {
        self.pull(0..size_of::<Heap>())?;
        // SAFETY: the memory is the segment's while it is borrowed, and safe code cannot write it.
        unsafe { Heap::at(self.base(), self.size()) }.context(self.about("cannot use the heap of"))
    }

    /// Lets another tenant receive it. The next owner starts with no such list.
    pub fn allow(&self, tenant: &str) {
        lock(&self.allowed).push(tenant.into());
    }

    /// Prepares a transfer to this tenant's [`Inbox`](crate::Inbox) `NAME`, or to another's
    /// `TENANT/NAME`. The segment stays in use meanwhile, and until the transfer.
    ///
    /// It first pulls the pages that are still at the last owner, and ends an earlier connection.
    pub fn connect(&self, inbox: &str) -> Result<()> {
        let mut route = lock(&self.route);
        let connect = self.connector(inbox)?;
        drop(route.settle());
        *route = Route::Connected(connect()?);
        Ok(())
    }

    /// [`connect`](Self::connect) on a thread of its own. [`transfer`](Self::transfer) waits for
    /// that, and reports its failure.
    pub fn start_connecting(&self, inbox: &str) -> Result<()> {
        let mut route = lock(&self.route);
        let (connect, mut earlier) = (self.connector(inbox)?, std::mem::take(&mut *route));
        let work = move || {
            drop(earlier.settle());
            connect()
        };
        *route = Route::Connecting(crate::threads::spawn("yonder-connect", work)?);
        Ok(())
    }

    /// Whether a transfer would have to wait for [`start_connecting`](Self::start_connecting).
    pub fn is_connecting(&self) -> bool {
        matches!(&*lock(&self.route), Route::Connecting(thread) if !thread.is_finished())
    }

    /// Calls off a transfer that has been prepared.
    pub fn disconnect(&self) {
        drop(lock(&self.route).settle());
    }

    /// Hands it to the connected inbox, and returns once a program there has received it. From the
    /// start of this call a touch faults here. The pages stay here until the target has pulled them.
    pub fn transfer(self) -> Result<Departure, TransferError> {
        self.transfer_as(|segment| segment)
    }

    pub(crate) fn transfer_as<T>(
        mut self,
        wrap: fn(Self) -> T,
    ) -> Result<Departure<T>, TransferError<T>> {
        let connection = lock(&self.route).settle();
        match connection.context(self.about("cannot transfer")) {
            Ok(connection) => {
                // Connecting has closed it. Ending it takes calls, which must not lengthen the gap.
                self.tenure.take().into_iter().for_each(Tenure::outgrow);
                connection.transfer(self, wrap)
            }
            Err(error) => Err(TransferError::Kept(Box::new(wrap(self)), error)),
        }
    }

    /// Pulls the pages of a range of offsets now. Touching them then costs nothing, and cannot fail.
    pub fn pull(&self, range: Range<usize>) -> Result<()> {
        if range.start > range.end || range.end > self.size() {
            return Err(error!(
                OutOfRange,
                "{range:?} is out of range: the segment has {} bytes",
                self.size()
            ));
        }
        let pulled =
            self.arrival().map_or(Ok(()), |it| it.pull(range.start as u64..range.end as u64));
        pulled.context(self.about("cannot pull"))
    }

    /// Gives the whole pages of a range of offsets back to the system. They then read as zeros, and
    /// are not sent. While it is connected or arriving they stay as they are, and this returns false.
    ///
    /// # Safety
    /// Nothing may rely on the bytes any more: no reference, heap or container.
    pub unsafe fn discard(&self, range: Range<usize>) -> bool {
        let [start, end] =
            [range.start, range.end].map(|at| self.memory.base + at.min(self.size()));
        // SAFETY: the range is the segment's, and the caller vouches for its bytes.
        unsafe { crate::space::discard(start..end) }
    }

    /// Ends its migration: pulls the pages that are missing, and lets the last owner go.
    pub fn finish_migration(&self) -> Result<()> {
        self.arrival()
            .map_or(Ok(()), Arrival::close)
            .context(self.about("cannot finish the migration of"))
    }

    /// How far its pages have come, if it was received.
    pub fn progress(&self) -> Option<Progress> {
        self.arrival().map(Arrival::progress)
    }

    /// Puts it under the arena's client, after its own was fenced or lost its daemon. This fails if
    /// another segment has got its name or addresses since.
    pub fn rebind(&mut self, arena: &Arena) -> Result<()> {
        let stake = arena.client.stake(self.name(), self.stake.plot.clone());
        self.stake = stake.context(self.about("cannot rebind"))?;
        self.disconnect();
        self.client = arena.client.clone();
        Ok(())
    }

    /// Takes it apart for a transfer.
    pub(crate) fn into_parts(self) -> (Arc<Memory>, Stake, Vec<String>) {
        let allowed = std::mem::take(&mut *lock(&self.allowed));
        (self.memory, self.stake, allowed)
    }

    pub(crate) fn about<'a>(&'a self, attempt: &'a str) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| write!(f, "{attempt} segment {:?}", self.name()))
    }

    pub(crate) fn arrival(&self) -> Option<&Arrival> {
        self.tenure.as_ref().map(|tenure| &*tenure.0)
    }

    fn connector(&self, inbox: &str) -> Result<impl FnOnce() -> Result<Connection> + use<>> {
        let attempt = format!("{} to {inbox:.511?}", self.about("cannot connect"));
        let own = self.client.tenant();
        let tenant = inbox.split_once('/').map_or(own, |(tenant, _)| tenant);
        if tenant != own && !lock(&self.allowed).iter().any(|allowed| allowed == tenant) {
            return Err(error!(
                PermissionDenied,
                "{attempt}: its owner has not allowed tenant {tenant:.255?}"
            ));
        }
        let proposal = Proposal {
            client: self.client.clone(),
            identity: self.identity.clone(),
            plot: self.stake.plot.clone(),
            memory: self.memory.clone(),
            inbox: inbox.into(),
            tenant: tenant.into(),
        };
        let arrival = self.tenure.as_ref().map(|tenure| tenure.0.clone());
        Ok(move || {
            let closed = arrival.map_or(Ok(()), |arrival| arrival.close());
            let connection = closed.and_then(|()| Connection::open(proposal));
            connection.map_err(|cause| cause.uncertain(false)).context(attempt)
        })
    }
}

impl Route {
    /// Takes the connection, once it is made.
    fn settle(&mut self) -> Result<Connection> {
        match std::mem::take(self) {
            Self::None => Err(error!(InvalidInput, "it is not connected")),
            Self::Connecting(thread) => {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
            Self::Connected(connection) => Ok(connection),
        }
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segment")
            .field("name", &self.name())
            .field("base", &self.base())
            .field("size", &self.size())
            .field("epoch", &self.epoch())
            .finish()
    }
}
