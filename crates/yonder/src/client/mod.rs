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
mod regions;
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
use yonder_fabric::Result;
use yonder_fabric::wait::Deadline;

use self::backend::Backend;
use self::doubts::Doubts;
use crate::node::Shared;
use crate::protocol::{Errand, Reply};
use crate::service::Commons;
use crate::{AttachOptions, ClientId, Error, Node, Status};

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
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("tenant", &self.tenant())
            .field("node", &self.node_name())
            .finish()
    }
}
