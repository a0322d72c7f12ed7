//! What all of a node's threads share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use yonder_fabric::engine::Engine;
use yonder_fabric::net::Tls;
use yonder_fabric::verbs::{Choice, Device};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use super::agents::Agents;
use super::control::Event;
use super::gauges::Gauges;
use super::inbound::Inbounds;
use super::life::Lives;
use super::obituaries::Obituaries;
use super::offices::Offices;
use super::passes::Passes;
use super::peers::Peers;
use super::probe::ProbeMemory;
use super::storage::Storage;
use super::tenancy::Tenancy;
use super::tidings::Tidings;
use crate::directory::{Host, Roster};
use crate::durable::Vault;
use crate::protocol::{Connection, DirectoryRequest, Load, Member, NodeId, NodeRef, random_id};
use crate::workers::Workers;
use crate::{About, Encryption, NodeOptions, Transport, Usage, VerbsOptions, key};

pub struct Shared {
    pub options: NodeOptions,
    /// The tenant of this process's user.
    pub tenant: Arc<str>,
    pub tls: Tls,
    /// What peers dial, and what the listener is bound to.
    pub address: String,
    pub bound: SocketAddr,
    pub host: Option<String>,
    pub local_socket: String,
    id: AtomicU64,
    pub roster: Arc<RwLock<Roster>>,
    pub directory: Mutex<DirectoryLink>,
    /// Set on the node that serves the directory.
    pub directory_host: Mutex<Option<Host>>,
    pub storage: Storage,
    pub vault: Option<Vault>,
    pub peers: Peers,
    pub inbounds: Inbounds,
    pub lives: Lives,
    pub passes: Passes,
    pub offices: Offices,
    pub obituaries: Arc<Obituaries>,
    /// The life of this node in which its warden was started.
    pub warden: Mutex<Option<NodeId>>,
    device: OnceLock<Result<Arc<Device>>>,
    /// With `tenant_domains`, the device as each tenant has opened it.
    tenant_devices: Mutex<BTreeMap<Arc<str>, Arc<Device>>>,
    pub tenancy: Tenancy,
    pub agents: Agents,
    pub tidings: Tidings,
    pub gauges: Gauges,
    pub probe: ProbeMemory,
    pub draining: AtomicBool,
    pub chores: Workers,
    pub events: mpsc::Sender<Event>,
    /// Counts that the control thread keeps up to date.
    pub clients: AtomicU64,
    pub regions: AtomicU64,
    /// The warden's count of locks and barriers.
    pub locks: AtomicU64,
    pub stopped: AtomicBool,
    pub engine: Engine,
}

#[derive(Default)]
pub struct DirectoryLink {
    pub address: String,
    /// Absent while the node is out of touch.
    pub connection: Option<Arc<Connection>>,
    /// Why the last try at getting back in touch failed.
    pub trouble: Option<String>,
}

impl Shared {
    pub fn new(
        options: NodeOptions,
        tls: Tls,
        address: String,
        bound: SocketAddr,
        events: mpsc::Sender<Event>,
    ) -> Result<Self> {
        let tenancy = Tenancy::new(&options)?;
        let tenant = tenancy.of_user(rustix::process::geteuid().as_raw());
        let vault = options.data.as_deref().map(|data| Vault::open(data, &options.name));
        let shared = Self {
            vault: vault.transpose()?,
            storage: Storage::new(&options, tenant.clone())?,
            options,
            tenant,
            tls,
            address,
            bound,
            host: host_identity(),
            local_socket: format!("yonder-{:016x}", random_id()),
            id: AtomicU64::new(random_id()),
            roster: Arc::default(),
            directory: Mutex::default(),
            directory_host: Mutex::default(),
            peers: Peers::default(),
            inbounds: Inbounds::default(),
            lives: Lives::default(),
            passes: Passes::default(),
            offices: Offices::default(),
            obituaries: Arc::default(),
            warden: Mutex::default(),
            locks: AtomicU64::new(0),
            device: OnceLock::new(),
            tenant_devices: Mutex::default(),
            tenancy,
            agents: Agents::default(),
            tidings: Tidings::default(),
            gauges: Gauges::default(),
            probe: ProbeMemory::default(),
            draining: AtomicBool::new(false),
            chores: Workers::default(),
            events,
            clients: AtomicU64::new(0),
            regions: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            engine: Engine::start()?,
        };
        if shared.options.transport == Transport::Verbs
            || shared.options.verbs != VerbsOptions::default()
        {
            shared
                .device()
                .context(format_args!("node {} cannot use RDMA", shared.options.name))?;
        }
        Ok(shared)
    }

    pub fn id(&self) -> NodeId {
        NodeId(self.id.load(Relaxed))
    }

    pub fn become_another(&self) {
        self.id.store(random_id(), Relaxed);
    }

    pub fn node(&self) -> NodeRef {
        NodeRef { id: self.id(), name: self.options.name.as_str().into() }
    }

    /// This node as the directory lists it.
    pub fn me(&self) -> Member {
        Member {
            node: self.node(),
            address: self.address.clone(),
            pid: std::process::id(),
            guest: self.options.guest,
            transport: self.options.transport,
            host: self.host.clone(),
            local_socket: self.local_socket.clone(),
            memory_limit: self.storage.pools.usage().limit,
            has_data: self.vault.is_some(),
            load: self.load(),
        }
    }

    pub fn load(&self) -> Load {
        Load {
            memory_used: self.storage.pools.usage().used,
            regions: self.regions.load(Relaxed),
            draining: self.draining.load(Relaxed),
            serial: 0,
        }
    }

    pub fn usage(&self) -> Usage {
        let pools = self.storage.pools.usage();
        let tenants: Vec<_> = self.tenant_devices.lock().values().cloned().collect();
        let counts: Vec<_> = self
            .opened_device()
            .into_iter()
            .chain(&tenants)
            .map(|device| device.counts())
            .collect();
        Usage {
            memory_limit: pools.limit,
            memory_used: pools.used,
            pools: pools.pools,
            huge_page_pools: pools.huge_page_pools,
            regions: self.regions.load(Relaxed),
            clients: self.clients.load(Relaxed),
            connections: (self.peers.connections() + self.inbounds.connections()) as u64,
            registrations: counts.iter().map(|device| device.registrations).sum(),
            work_requests: counts.iter().map(|device| device.work_requests).sum(),
            services: self.offices.services() as u64,
            pipes: (self.peers.pipes() + self.inbounds.pipes()) as u64,
            loans: self.storage.loans.load(Relaxed),
            locks: self.locks.load(Relaxed),
        }
    }

    pub fn about(&self) -> About {
        About {
            release: env!("CARGO_PKG_VERSION").into(),
            protocols: crate::protocol::spoken_versions(),
            keys: key::fingerprints(self.keys()),
        }
    }

    /// The keys for a new connection. Nobody signals a guest, so it looks at its file each time.
    pub fn keys(&self) -> &Tls {
        if let Some(path) = self.options.key_file.as_ref().filter(|_| self.options.guest) {
            key::follow(path, &self.tls);
        }
        &self.tls
    }

    /// Events after the control thread has stopped concern nobody.
    pub fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// The RDMA device, opened on first use.
    pub fn device(&self) -> Result<&Arc<Device>> {
        let open = || Device::open(&self.engine, &self.options.verbs, Some(self.bound.ip()), 0);
        self.device.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    /// The device in whose protection domain a tenant's pools and queue pairs are.
    pub fn device_for(&self, tenant: &Arc<str>) -> Result<Arc<Device>> {
        let common = self.device()?;
        if !self.options.defences.tenant_domains {
            return Ok(common.clone());
        }
        let mut devices = self.tenant_devices.lock();
        if !devices.contains_key(tenant) {
            let own = Device::open(
                &self.engine,
                &self.options.verbs,
                Some(self.bound.ip()),
                devices.len() as u32 + 1,
            )?;
            devices.insert(tenant.clone(), own);
        }
        Ok(devices[tenant].clone())
    }

    pub fn device_numbered(&self, number: u32) -> Result<Arc<Device>> {
        let own =
            self.tenant_devices.lock().values().find(|device| device.number() == number).cloned();
        own.map_or_else(|| self.device().cloned(), Ok)
    }

    pub fn opened_device(&self) -> Option<&Arc<Device>> {
        self.device.get()?.as_ref().ok()
    }

    /// What came of opening the device, if that has been tried.
    pub fn device_choice(&self) -> Option<Result<Choice>> {
        self.device.get().map(|device| device.clone().map(|device| device.choice()))
    }

    pub fn wants_encryption(&self, on_loopback: bool) -> bool {
        match self.options.encryption {
            Encryption::Auto => !on_loopback,
            Encryption::Always => true,
            Encryption::Never => false,
        }
    }

    pub fn directory(&self) -> Result<Arc<Connection>> {
        let link = self.directory.lock();
        let open = link.connection.clone().filter(|connection| connection.is_open());
        open.ok_or_else(|| {
            let why = link.trouble.as_ref().map_or(String::new(), |cause| format!(" ({cause})"));
            error!(Unreachable, "the directory at {} is down or cut off{why}", link.address)
        })
    }

    /// Brings the roster up to this moment. False if the directory doesn't answer soon.
    pub fn refresh_roster(&self, deadline: Deadline) -> bool {
        let deadline = deadline.within(Duration::from_secs(1));
        let loads =
            self.directory().and_then(|to| to.ask::<Vec<_>>(DirectoryRequest::Heartbeat, deadline));
        loads.map(|loads| self.roster.write().set_loads(&loads)).is_ok()
    }

    /// The member that `node` is, if it is still up.
    pub fn member(&self, node: &NodeRef, deadline: Deadline) -> Result<Member> {
        if self.roster.read().get(node.id).is_none() {
            // Word of a newcomer may be on its way.
            self.refresh_roster(deadline);
        }
        let roster = self.roster.read();
        roster.get(node.id).cloned().ok_or_else(|| roster.absence(node))
    }
}

/// Names this boot of this host and this network namespace, which is how far abstract sockets reach.
fn host_identity() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{}/{}", boot.trim(), rustix::fs::stat("/proc/thread-self/ns/net").ok()?.st_ino))
}
