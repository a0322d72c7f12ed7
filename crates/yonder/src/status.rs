//! What a cluster reports about itself.

use serde::{Deserialize, Serialize};

use crate::options::words;
use crate::{Access, Atomics, Transport};

/// The link by which an extent is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LinkKind {
    /// It is mapped. The memory of a client's own node always is.
    Shm,
    /// TCP.
    Tcp,
    /// RDMA verbs.
    Verbs,
}
words!(LinkKind { Shm = "shm", Tcp = "tcp", Verbs = "verbs" });

/// Where a run of a region's bytes is, and how one client reaches it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// Where the run starts in the region.
    pub offset: u64,
    /// Its size in bytes.
    pub len: u64,
    /// The node that holds it.
    pub node: String,
    /// The link for reads and writes, or `None` if it cannot be reached now.
    pub link: Option<LinkKind>,
    /// Whether that link is encrypted.
    pub encrypted: bool,
}

/// One entry of [`Client::regions`](crate::Client::regions).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RegionInfo {
    /// Its name, if it has one.
    pub name: Option<String>,
    /// Its owner.
    pub tenant: String,
    /// Its size in bytes.
    pub size: u64,
    /// The nodes that hold its bytes.
    pub nodes: Vec<String>,
    /// What runs its atomics.
    pub atomics: Atomics,
    /// Whether it is freed when the client that created it ends.
    pub tied_to_client: bool,
    /// Whether it is backed by files.
    pub durable: bool,
    /// What the asking tenant may do with it.
    pub access: Access,
    /// The other tenants that may use it. One that is no master sees only itself.
    pub grants: Vec<(String, Access)>,
}

/// A cluster, as one node sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The node that answered.
    pub via: String,
    /// The directory's address.
    pub directory: String,
    /// Whether that node is in touch with the directory. If not, `nodes` is what it last heard,
    /// with those that don't answer shown as down.
    pub directory_up: bool,
    /// The members, by name. Daemons stay listed when they are down, and guests do not.
    pub nodes: Vec<NodeStatus>,
}

/// Whether a node is a member now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum NodeState {
    /// It holds its lease.
    Up,
    /// It has left, died or been expelled.
    Down,
}
words!(NodeState { Up = "up", Down = "down" });

/// One member of a cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// The address that peers dial.
    pub address: String,
    /// Its process on its own host.
    pub pid: u32,
    /// Whether it is up.
    pub state: NodeState,
    /// Whether it is embedded in a program as a guest.
    pub guest: bool,
    /// Whether it has been drained, so that new regions avoid it.
    pub draining: bool,
    /// The kind of link that it is set to use.
    pub transport: Transport,
    /// What it said when asked just now, or `None` if it did not answer within two seconds.
    pub usage: Option<Usage>,
    /// Likewise.
    pub about: Option<About>,
}

/// What a node runs, and whom it lets in: the two things that change one node at a time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct About {
    /// The version of its Yonder.
    pub release: String,
    /// The versions of the protocol that it speaks.
    pub protocols: std::ops::RangeInclusive<u16>,
    /// The fingerprints of the keys that it accepts. It proves the first.
    pub keys: Vec<String>,
}

/// What a node holds and has done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The most bytes of regions and buffers that it may hold.
    pub memory_limit: u64,
    /// The bytes that it holds, with each extent rounded up to 64.
    pub memory_used: u64,
    /// The pools that those are carved from.
    pub pools: u64,
    /// How many of the pools are on reserved huge pages.
    pub huge_page_pools: u64,
    /// The regions that it holds a part of.
    pub regions: u64,
    /// Its attached clients.
    pub clients: u64,
    /// Its data sockets and queue pairs, dialled and accepted.
    pub connections: u64,
    /// Its registrations with the NIC.
    pub registrations: u64,
    /// The work requests that it has posted to send queues.
    pub work_requests: u64,
    /// The services that its clients run.
    pub services: u64,
    /// The callers' connections that pass over its TCP or verbs links, outward and inward.
    pub pipes: u64,
    /// The buffers that are lent for long messages, and the words of locks.
    pub loans: u64,
    /// The locks and barriers that live on it.
    pub locks: u64,
}
