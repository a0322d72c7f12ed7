//! A node: its pools, its links to peers, and the threads that keep them going.
//!
//! The progress thread does all reading. The control thread runs the state machines and never
//! blocks; what does block runs on the caller's thread, or for attached clients on a worker.

mod account;
mod agents;
mod attachment;
mod checkup;
mod chores;
mod control;
mod deeds;
mod dial;
mod durable;
mod election;
mod errands;
mod fence;
#[cfg(test)]
pub(crate) mod fixture;
mod forwarder;
#[cfg(test)]
mod fuzz;
mod gauges;
mod inbound;
mod life;
mod listener;
mod membership;
mod obituaries;
mod offices;
mod opening;
mod operator;
mod passes;
mod peers;
mod pipes;
mod probe;
mod resolver;
mod session;
mod shared;
mod storage;
mod survey;
mod tenancy;
mod tidings;
mod way;
mod whereabouts;

use std::fmt;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Instant, SystemTime};

pub(crate) use account::Account;
pub(crate) use life::{Contact, fenced};
pub(crate) use opening::Opening;
pub(crate) use pipes::Arrival;
pub(crate) use shared::Shared;
pub(crate) use survey::ask_each;
pub(crate) use way::Way;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use self::control::{Control, Event};
use self::election::Election;
use self::listener::Listener;
use self::membership::Membership;
use crate::directory::etcd::Etcd;
use crate::directory::{Host, Journal, LEASE, Server};
use crate::folder::{self, Seat};
use crate::protocol::random_id;
use crate::{AttachOptions, Client, ErrorKind, NodeOptions, Qos, key, names};

/// A member of a cluster, running in this process.
///
/// It leaves the cluster and stops once it and all its clients, handles and buffers are dropped.
/// It logs through the `tracing` crate.
#[derive(Clone)]
pub struct Node(Arc<Running>);

struct Running {
    shared: Arc<Shared>,
    control: Option<JoinHandle<()>>,
    membership: Option<Membership>,
    listeners: Vec<Arc<Listener>>,
    /// In the node's folder, and then in its tenants'.
    seats: Vec<Seat>,
}

impl Node {
    /// Starts a node, and returns once it has joined its cluster.
    pub fn start(mut options: NodeOptions) -> Result<Self> {
        check(&options)?;
        if options.qos == Qos::Reserved {
            options.connections = options.connections.max(2);
        }
        let etcd = options.etcd.as_ref().map(Etcd::new).transpose()?;
        let is_alone = options.join.is_empty() && etcd.is_none();
        let serves_directory = is_alone && !options.guest;
        let seat = (!options.guest).then(|| Seat::take(&options.dir, &options.name)).transpose()?;
        if options.guest && is_alone {
            options.join = addresses_known_in(&options)?;
        }
        let key_file = key_file(&options, etcd.as_ref())?;
        let tls = key::load(&key_file)?;
        // It is read again later, perhaps from another working directory.
        options.key_file = Some(std::path::absolute(&key_file).unwrap_or(key_file));
        let journal = serves_directory.then(|| Journal::open(&options.dir)).transpose()?;
        let (socket, address) = listener::bind(&options)?;
        let bound = socket.local_addr().context("cannot listen")?;

        let (events, inbox) = mpsc::channel();
        let shared = Arc::new(Shared::new(options, tls, address, bound, events)?);
        let mut control = Control::new(shared.clone());
        control.restore_at_start()?;
        if let Some((journal, mut saved)) = journal {
            if shared.options.forget_members {
                (saved.head.epoch, saved.members) = (random_id(), Default::default());
            }
            let server = Server::new(saved, Instant::now(), SystemTime::now());
            *shared.directory_host.lock() = Some(Host::start(server, journal)?);
        }
        let listeners =
            vec![Listener::for_peers(&shared, socket)?, Listener::for_local_peers(&shared)?];
        let thread = thread::Builder::new().name("yonder-control".into());
        let control =
            Some(thread.spawn(move || control.run(&inbox)).context("cannot start a thread")?);
        let mut running = Running { shared, control, membership: None, listeners, seats: vec![] };
        running.membership = Some(Membership::join(&running.shared, etcd.map(Election::new))?);
        if running.shared.vault.is_some() {
            // The answer follows those to the claims of its regions' names.
            running.shared.refresh_roster(Deadline::after(LEASE));
        }
        seat.map(|seat| running.open_doors(seat)).transpose()?;
        Ok(Self(Arc::new(running)))
    }

    /// Takes the users and limits of `options` in place of those that it has, reads its key file again,
    /// and opens its audit log anew. The other options take a restart. On an error nothing changes.
    pub fn reconfigure(&self, options: &NodeOptions) -> Result<()> {
        let shared = &self.0.shared;
        let keys = shared.options.key_file.as_deref().map(key::load).transpose()?;
        shared.reconfigure(options)?;
        keys.inspect(|keys| shared.tls.replace(keys));
        Ok(())
    }

    /// A new client of this node, for the tenant of this process's Unix user.
    pub fn client(&self) -> Client {
        Client::embedded(&self.0.shared, Some(self.clone()), self.0.shared.tenant.clone())
    }

    /// Its counts at this moment. This waits for no other node.
    pub fn report(&self) -> crate::Report {
        self.0.shared.report()
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.0.shared.options.name
    }

    /// The address that peers dial, and that others can join through.
    pub fn address(&self) -> &str {
        &self.0.shared.address
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("name", &self.name())
            .field("address", &self.address())
            .finish()
    }
}

impl Running {
    /// The node's own socket comes last, so that whoever finds it can count on the tenants' too.
    fn open_doors(&mut self, own: Seat) -> Result<()> {
        let (shared, options) = (&self.shared, &self.shared.options);
        for (name, tenant) in &options.tenants {
            let name: Arc<str> = name.as_str().into();
            shared.tenant_named(&name);
            let Some(dir) = &tenant.socket_dir else { continue };
            let seat = Seat::take(dir, &options.name)
                .context(format_args!("the socket of tenant {name:?}"))?;
            self.listeners.push(Listener::for_clients(shared, seat.listen(true)?, Some(name))?);
            self.seats.push(seat);
        }
        if options.shared {
            own.open_folder()?;
        }
        self.listeners.push(Listener::for_clients(shared, own.listen(options.shared)?, None)?);
        self.seats.push(own);
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.listeners.clear();
        self.membership = None;
        self.shared.send(Event::Stop);
        if let Some(control) = self.control.take() {
            let _ = control.join();
        }
        self.shared.tenancy.audit.flush();
    }
}

fn check(options: &NodeOptions) -> Result<()> {
    names::check_node_name(&options.name)?;
    if !(1..=4).contains(&options.connections) {
        return Err(error!(
            InvalidInput,
            "a node has 1 to 4 connections to a peer, not {}", options.connections
        ));
    }
    if options.etcd.is_some() && !options.join.is_empty() {
        return Err(error!(
            InvalidInput,
            "a node finds its cluster by etcd or by joining, not both"
        ));
    }
    options.join.iter().try_for_each(|address| dial::check_address(address))
}

/// Asks a daemon in the folder where to join: the directory, or if that has moved any daemon.
fn addresses_known_in(options: &NodeOptions) -> Result<Vec<String>> {
    let client =
        Client::attach(&AttachOptions { dir: Some(options.dir.clone()), ..Default::default() })?;
    client.join_addresses()
}

/// Only the daemon that starts a cluster makes the key.
fn key_file(options: &NodeOptions, etcd: Option<&Etcd>) -> Result<std::path::PathBuf> {
    folder::check_owner(&options.dir)?;
    let path = options.key_file.clone().unwrap_or_else(|| options.dir.join("key"));
    let is_first = !path.exists()
        && !options.guest
        && match etcd {
            Some(etcd) => {
                let known = etcd.fingerprints(Deadline::after(2 * LEASE));
                known.context(format_args!("there is no key {path:?} yet"))?.is_empty()
            }
            None => options.join.is_empty(),
        };
    match is_first.then(|| key::create_key(&path)) {
        Some(Err(cause)) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
        _ => Ok(path),
    }
}
