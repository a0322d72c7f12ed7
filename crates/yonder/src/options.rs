//! What programs choose about nodes, clients and regions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::verbs::VerbsOptions;

use crate::{AuditOptions, Defences, Limits, Qos, TenantOptions};

/// Gives an enum the words by which it is printed and parsed.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),* }) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word),* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(yonder_fabric::error!(InvalidInput, "{word:?} is not one of {}", [$($word),*].join(", "))),
                }
            }
        }
    };
}
pub(crate) use words;

/// The kind of link that a node uses to its peers. A named one fails where it can't be had, and
/// binds peers that are set to `Auto` too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transport {
    /// For each peer the best that works: shared memory, then verbs, then TCP.
    #[default]
    Auto,
    /// Shared memory, within one host and network namespace.
    Shm,
    /// TCP.
    Tcp,
    /// RDMA verbs, over InfiniBand or RoCE.
    Verbs,
}
words!(Transport { Auto = "auto", Shm = "shm", Tcp = "tcp", Verbs = "verbs" });

/// When data that travels over TCP is encrypted. It is if either end wants it to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Encryption {
    /// Everywhere but on loopback.
    #[default]
    Auto,
    /// On loopback too.
    Always,
    /// Nowhere. Nodes still prove the key when they connect.
    Never,
}
words!(Encryption { Auto = "auto", Always = "always", Never = "never" });

/// What runs a region's atomics. It is one or the other, because they don't exclude each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Atomics {
    /// A CPU of the holder's host. Peers on verbs ask the holder.
    #[default]
    Cpu,
    /// The holder's NIC, also for clients on its own host. The holder must have an RDMA device.
    Nic,
}
words!(Atomics { Cpu = "cpu", Nic = "nic" });

/// How to start a [`Node`](crate::Node).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeOptions {
    /// Unique in the cluster: up to 63 letters, digits, `.`, `_` or `-`.
    pub name: String,
    /// The cluster's local folder, for the key and the daemons' sockets.
    pub dir: PathBuf,
    /// The `HOST:PORT` to listen on. The default is a free port on loopback.
    pub listen: String,
    /// The `HOST` or `HOST:PORT` that peers dial, where that differs from `listen`.
    pub advertise: Option<String>,
    /// The addresses of any members. With none, a daemon serves the directory itself, and a guest
    /// asks a daemon in `dir`.
    pub join: Vec<String>,
    /// The etcd cluster that keeps the directory, in place of `join`.
    pub etcd: Option<EtcdOptions>,
    /// Has the built-in directory keep its records but not its members, which must all have stopped.
    /// It then waits for none of them, and lists none as down.
    pub forget_members: bool,
    /// How long to keep trying to join; `None` is for ever. A wrong key fails at once.
    pub join_timeout: Option<Duration>,
    /// The cluster key, by default `key` in `dir`. Only the node that starts a cluster makes one.
    pub key_file: Option<PathBuf>,
    /// The kind of link to use.
    pub transport: Transport,
    /// When to encrypt TCP.
    pub encryption: Encryption,
    /// The most bytes of regions and buffers to hold. The default is a quarter of the host's memory.
    pub memory: Option<u64>,
    /// Lets it hold durable regions, whose files it keeps in the folder of its name under this one.
    pub data: Option<PathBuf>,
    /// The sockets or queue pairs to each peer, from 1 to 4. All clients and threads share them.
    pub connections: usize,
    /// Overrides for the RDMA device.
    pub verbs: VerbsOptions,
    /// Lets other Unix users attach, each as a tenant. Everyone can then enter the folder.
    pub shared: bool,
    /// The tenants that have users, a socket or limits of their own.
    pub tenants: BTreeMap<String, TenantOptions>,
    /// The limits of all others but the operator, which is the tenant of the node's own user.
    pub default_limits: Limits,
    /// How attached clients of different tenants share the links.
    pub qos: Qos,
    /// What to log.
    pub audit: AuditOptions,
    /// What to do against timing channels.
    pub defences: Defences,
    pub(crate) guest: bool,
}

impl NodeOptions {
    /// A node that holds others' regions, and lets clients attach through a socket in its folder.
    pub fn daemon(name: &str) -> Self {
        Self {
            name: name.into(),
            dir: crate::default_dir(),
            listen: "127.0.0.1:0".into(),
            advertise: None,
            join: vec![],
            etcd: None,
            forget_members: false,
            join_timeout: None,
            key_file: None,
            transport: Transport::default(),
            encryption: Encryption::default(),
            memory: None,
            data: None,
            connections: 1,
            verbs: VerbsOptions::default(),
            shared: false,
            tenants: BTreeMap::new(),
            default_limits: Limits::default(),
            qos: Qos::default(),
            audit: AuditOptions::default(),
            defences: Defences::default(),
            guest: false,
        }
    }

    /// A node for one program. It holds only the regions that are put there by name, published or
    /// exposed, and its exit is no failure.
    pub fn guest() -> Self {
        let name =
            format!("guest-{}-{}", std::process::id(), hex::encode(yonder_fabric::random::<4>()));
        Self {
            guest: true,
            join_timeout: Some(crate::client::DEFAULT_TIMEOUT),
            ..Self::daemon(&name)
        }
    }
}

/// How to reach an etcd cluster of version 3.4 or later, by its JSON gateway.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EtcdOptions {
    /// Its members' client URLs, such as `https://etcd1:2379`.
    pub urls: Vec<String>,
    /// What this cluster's keys start with. The default is `/yonder/`.
    pub prefix: String,
    /// The authorities to trust, in PEM. The default is the system's.
    pub ca_file: Option<PathBuf>,
    /// A client certificate, in PEM.
    pub cert_file: Option<PathBuf>,
    /// That certificate's private key, in PEM.
    pub key_file: Option<PathBuf>,
    /// A user of etcd, who may read and write under the prefix.
    pub user: Option<String>,
    /// A file whose first line is that user's password.
    pub password_file: Option<PathBuf>,
}

impl EtcdOptions {
    /// The cluster at these URLs, with no credentials.
    pub fn new<S: Into<String>>(urls: impl IntoIterator<Item = S>) -> Self {
        let (ca_file, cert_file, key_file, user, password_file) = Default::default();
        let (urls, prefix) = (urls.into_iter().map(Into::into).collect(), "/yonder/".into());
        Self { urls, prefix, ca_file, cert_file, key_file, user, password_file }
    }
}

/// Which daemon a [`Client`](crate::Client) attaches to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AttachOptions {
    /// The cluster's local folder, by default [`default_dir`](crate::default_dir).
    pub dir: Option<PathBuf>,
    /// The daemon's name, by default the first that is live.
    pub via: Option<String>,
    /// How long to keep trying while no daemon is there, or one is still starting. The default is 0.
    pub wait: Duration,
}

/// How to create a [`Region`](crate::Region).
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[must_use]
pub struct RegionOptions {
    pub(crate) name: Option<String>,
    pub(crate) on: Option<Vec<String>>,
    pub(crate) atomics: Atomics,
    pub(crate) tied: bool,
    pub(crate) durable: bool,
}

impl RegionOptions {
    /// A region with no name. It is freed when its handle is dropped or its client dies.
    pub fn new() -> Self {
        Self::default()
    }

    /// A region that other clients of the tenant can open, and that outlives its creator.
    pub fn named(name: &str) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Stripes the region evenly over these nodes, in stripes of at least 4 KiB and with no
    /// replication. By default it goes to the daemon with the most free memory, and spills to others.
    pub fn on<S: Into<String>>(self, nodes: impl IntoIterator<Item = S>) -> Self {
        Self { on: Some(nodes.into_iter().map(Into::into).collect()), ..self }
    }

    /// Chooses what runs the region's atomics.
    pub fn atomics(self, atomics: Atomics) -> Self {
        Self { atomics, ..self }
    }

    /// Frees a named region when the client that created it ends.
    pub fn tied_to_client(self) -> Self {
        Self { tied: true, ..self }
    }

    /// Backs a named region with files on its nodes, which must have a [data folder](NodeOptions::data).
    /// It comes back when they restart, with what has been [persisted](crate::Region::persist).
    pub fn durable(self) -> Self {
        Self { durable: true, ..self }
    }

    pub(crate) fn check(&self) -> crate::Result<()> {
        const MOST_NODES: usize = 1024;
        self.name.as_deref().map_or(Ok(()), crate::names::check_name)?;
        if self.durable && (self.tied || self.name.is_none()) {
            return Err(yonder_fabric::error!(
                InvalidInput,
                "a durable region must have a name, and outlive its client"
            ));
        }
        let Some(on) = &self.on else { return Ok(()) };
        if !(1..=MOST_NODES).contains(&on.len()) {
            return Err(yonder_fabric::error!(
                InvalidInput,
                "a region is striped over 1 to {MOST_NODES} nodes, not {}",
                on.len()
            ));
        }
        for (index, node) in on.iter().enumerate() {
            crate::names::check_node_name(node)?;
            if on[..index].contains(node) {
                return Err(yonder_fabric::error!(InvalidInput, "node {node} is named twice"));
            }
        }
        Ok(())
    }
}
