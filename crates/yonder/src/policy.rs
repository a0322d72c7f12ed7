//! What an operator chooses about tenants.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::{Result, error};

use crate::Latencies;
use crate::options::words;

/// What a tenant may do with a region. Each level includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Access {
    /// Open and read.
    Read,
    /// Write, and run atomics.
    Write,
    /// Grant, revoke, move and free.
    Master,
}
words!(Access { Read = "read", Write = "write", Master = "master" });

/// Whose traffic goes first, under the node's [`Qos`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Priority {
    /// It gives way to high priority.
    #[default]
    Low,
    /// It is never held back for low priority.
    High,
}
words!(Priority { Low = "low", High = "high" });

/// How a daemon keeps its tenants out of each other's way on its links.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Qos {
    /// Priorities and weights have no effect. Rates still bind.
    Off,
    /// Low priority keeps to one connection to each peer, and high priority has the others.
    Reserved,
    /// Low priority is slowed while high priority is busy or its round trip has grown.
    #[default]
    Software,
}
words!(Qos { Off = "off", Reserved = "reserved", Software = "software" });

/// What one tenant may take of one node. `None` is no limit.
///
/// Rates, priority and weight bind what passes through the node. A tenant's own mapped memory and
/// calls within a host don't.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// The bytes of its regions and buffers.
    pub memory: Option<u64>,
    /// The regions that the node holds a part of.
    pub regions: Option<u64>,
    /// The services that its clients run.
    pub services: Option<u64>,
    /// Its attached clients.
    pub clients: Option<u64>,
    /// The operations that its clients send. More are slowed, not refused.
    pub ops_per_second: Option<u64>,
    /// The bytes that they read and write.
    pub bytes_per_second: Option<u64>,
    /// Whether it goes first.
    pub priority: Priority,
    /// Its share of a link among busy tenants of its priority, from 1 to 1,000.
    pub weight: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: None,
            regions: None,
            services: None,
            clients: None,
            ops_per_second: None,
            bytes_per_second: None,
            priority: Priority::Low,
            weight: 1,
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=1000).contains(&self.weight) {
            return Err(error!(InvalidInput, "a weight is from 1 to 1000, not {}", self.weight));
        }
        match [self.ops_per_second, self.bytes_per_second].contains(&Some(0)) {
            true => Err(error!(InvalidInput, "ops_per_second and bytes_per_second cannot be 0")),
            false => Ok(()),
        }
    }
}

/// What a daemon knows of one tenant.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TenantOptions {
    /// The Unix users that act for it, by name or number. Any other user is a tenant of its own name.
    pub users: Vec<String>,
    /// A folder in which the daemon listens too, for a container to mount. Whoever attaches there is
    /// this tenant, so the folder's permissions decide who can. It is made, private, if it is missing.
    pub socket_dir: Option<PathBuf>,
    /// What it may take.
    pub limits: Limits,
}

/// A node's log, in JSON lines, of what its clients do and are refused.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AuditOptions {
    /// The file to append to. A shared daemon, or one that logs accesses, has `NAME.audit` in its
    /// folder by default; any other has no log.
    pub file: Option<PathBuf>,
    /// Whether to log each operation that passes through the node. Traffic then waits for the log.
    pub accesses: bool,
}

/// Defences against tenants that spy through a NIC's caches.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Defences {
    /// Puts pools on huge pages where the system gives them. It is on by default.
    pub huge_pages: bool,
    /// Puts each region at a random place in its pool's free room, which that breaks up sooner.
    pub random_placement: bool,
    /// Gives each tenant a protection domain, and queue pairs of its own to each peer.
    pub tenant_domains: bool,
    /// Delays each completion to an attached client by a random time up to this, at most 10 ms.
    pub noise: Duration,
    /// Flags a tenant whose operations in a second are this many times its usual. It is 10 by default.
    pub surge_factor: u64,
    /// Flags a tenant whose operations start in this many pages within a second. It is 16,384 by default.
    pub sweep_pages: u64,
}

impl Default for Defences {
    fn default() -> Self {
        Self {
            huge_pages: true,
            random_placement: false,
            tenant_domains: false,
            noise: Duration::ZERO,
            surge_factor: 10,
            sweep_pages: 1 << 14,
        }
    }
}

/// One tenant at one node.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TenantStatus {
    /// The node.
    pub node: String,
    /// The tenant.
    pub tenant: String,
    /// What it may take there.
    pub limits: Limits,
    /// The bytes of its regions and buffers.
    pub memory: u64,
    /// Its regions that the node holds a part of.
    pub regions: u64,
    /// The services that its clients run.
    pub services: u64,
    /// Its attached clients.
    pub clients: u64,
    /// What its clients have sent through the node, calls and messages included.
    pub traffic: Traffic,
    /// Its attached clients' operations on memory, from their posting by the node until it saw them
    /// succeed. Only the operator is told.
    pub latency: Latencies,
    /// How many of its requests were refused for want of a permission or quota, or as nonsense.
    pub refusals: u64,
    /// How often it was flagged for traffic far above its usual.
    pub surges: u64,
    /// How often it was flagged for touching very many pages.
    pub sweeps: u64,
    /// Its traffic to the 256 regions that it has used most.
    pub by_region: Vec<RegionTraffic>,
}

/// Sums of operations. One of an attached client counts once for each 128 KiB.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// Their number.
    pub operations: u64,
    /// The bytes that were read or received.
    pub bytes_read: u64,
    /// The bytes that were written or sent. An atomic has 8.
    pub bytes_written: u64,
}

/// One tenant's traffic to one region.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RegionTraffic {
    /// `TENANT/NAME`, or `TENANT//ID` for a region with no name. All lent buffers share the id 0.
    pub region: String,
    /// The sums.
    pub traffic: Traffic,
}
