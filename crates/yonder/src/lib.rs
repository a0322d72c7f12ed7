//! Remote memory, calls and messages for datacenter programs, over RDMA verbs, TCP and shared memory.
//!
//! A [`Client`] creates and opens [`Region`]s: bytes of any size, held by the nodes of a cluster and
//! reached by offset. A program gets one by [`attach`]ing to its host's daemon, or by [`embed`]ding
//! a node of its own, which is faster across hosts but needs the cluster key.
//!
//! ```no_run
//! let client = yonder::attach()?;
//! let region = client.create("greeting", 4096)?;
//! region.write(0, b"hello")?;
//!
//! let mut bytes = [0; 5];
//! client.open("greeting")?.read(0, &mut bytes)?;
//! assert_eq!(&bytes, b"hello");
//! # Ok::<(), yonder::Error>(())
//! ```
//!
//! Operations are unordered, except within an ordered [`Batch`]. A completed write is visible to
//! every later operation. Every call has a deadline, nothing is repeated behind the caller's back,
//! and an [`Error`] says whether the operation [may have happened](Error::may_have_happened).
//!
//! A client also runs [`Service`]s, which others call and message by name through a [`Target`], and
//! opens [`Lock`]s and [`Barrier`]s. It keeps small [`Records`] in the directory.
//!
//! A child of `fork` can make clients of its own, but must neither use nor drop its parent's: see
//! [`Origin`].

mod cgroup;
mod client;
mod diagnosis;
mod directory;
mod durable;
mod folder;
#[cfg(test)]
mod fuzz;
mod identity;
mod key;
mod lifecycle;
mod mapper;
mod names;
mod node;
mod options;
mod policy;
mod protocol;
mod records;
mod region;
mod report;
mod service;
#[cfg(test)]
mod simulation;
mod status;
mod sync;
mod wait;
mod workers;

pub use client::{Buffer, Bytes, BytesMut, Client};
#[doc(hidden)]
pub use client::{Plot, Stake};
pub use diagnosis::{Finding, Severity, diagnose};
pub use folder::default_dir;
pub use identity::{Address, ClientId};
pub use key::{KeyStep, create_key, key_fingerprints, rotate_key};
pub use names::MAX_NAME_LEN;
pub use node::Node;
pub use options::{
    Atomics, AttachOptions, Encryption, EtcdOptions, NodeOptions, RegionOptions, Transport,
};
pub use policy::{
    Access, AuditOptions, Defences, Limits, Priority, Qos, RegionTraffic, TenantOptions,
    TenantStatus, Traffic,
};
pub use records::{Change, Lease, MAX_RECORD_LEN, Record, RecordOptions, Records, Watch};
pub use region::{Batch, BufferBatch, Failure, Pending, Region};
pub use report::{Latencies, LinkReport, Report};
pub use service::{
    Call, Callback, Delivery, MAX_ITEMS, MAX_PAYLOAD_LEN, MAX_SHORT_LEN, MemberInfo, Message,
    Offer, Receiving, Reply, Request, Service, ServiceInfo, ServiceOptions, Target, multicast,
};
pub use status::{About, LinkKind, NodeState, NodeStatus, Placement, RegionInfo, Status, Usage};
pub use sync::{Barrier, Death, Lock, LockGuard};
pub use wait::{Backoff, check_interrupt, interruptible, sleep};
pub use yonder_fabric::fork::Origin;
pub use yonder_fabric::verbs::VerbsOptions;
pub use yonder_fabric::{Error, ErrorKind, Result, error};

/// Attaches to the first live daemon, by name, in the [default folder](default_dir).
pub fn attach() -> Result<Client> {
    Client::attach(&AttachOptions::default())
}

/// Starts a guest node in this process, which joins the cluster of the [default folder](default_dir).
pub fn embed() -> Result<Client> {
    Ok(Node::start(NodeOptions::guest())?.client())
}
