//! The nodes that a benchmark runs on.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use yonder::{
    Access, Atomics, Buffer, Client, Node, NodeOptions, Region, RegionOptions, Transport, Usage,
};

use super::service::Server;
use crate::cluster::{Cluster, Folder};
use crate::options::{self, AddressArgs, Location, NodeArgs};

/// Allows for the first touch of a large region, and for a deep queue.
pub const TIMEOUT: Duration = Duration::from_secs(60);

const VISITOR: &str = "visitor";

/// A client to measure from, and a node in another process to measure against.
pub struct Rig {
    pub client: Client,
    pub target: String,
    pub attached: bool,
    /// The link that was asked for.
    pub transport: Transport,
    dir: PathBuf,
    /// The client whose regions and server it uses, if that is of another tenant.
    host: Option<Client>,
    server: Option<Server>,
    /// Last, so that it stops after the client has left.
    cluster: Option<Cluster>,
}

impl Rig {
    /// Starts nodes of its own in a temporary folder.
    pub fn start(attached: bool, node: &NodeArgs, address: &AddressArgs) -> Result<Self> {
        let cluster = Cluster::start(Folder::temporary()?, if attached { 2 } else { 1 }, node)?;
        let client = if attached {
            options::attach(cluster.dir().to_owned(), Some(Cluster::node_name(2)))?
        } else {
            embed(cluster.dir(), vec![cluster.address().to_owned()], node, address)?
        };
        let dir = cluster.dir().to_owned();
        Ok(Self::new(&client, Cluster::node_name(1), attached, node, dir, Some(cluster)))
    }

    /// Starts two daemons with the configuration `config`, and attaches to the second.
    pub fn configured(node: &NodeArgs, config: &str) -> Result<Self> {
        let cluster = Cluster::configured(2, node, config)?;
        let dir = cluster.dir().to_owned();
        let client = options::attach(dir.clone(), Some(Cluster::node_name(2)))?;
        Ok(Self::new(&client, Cluster::node_name(1), true, node, dir, Some(cluster)))
    }

    /// Attaches as one tenant, to use the regions and server of another. Such memory is never mapped,
    /// so in place of shm the client attaches to the daemon that holds it, and takes any link.
    pub fn visiting(node: &NodeArgs) -> Result<Self> {
        let near = if node.transport == Transport::Shm { 1 } else { 2 };
        let config = format!("[tenants.{VISITOR}]\nsocket_dir = '{VISITOR}'");
        let cluster = Cluster::configured(near, node, &config)?;
        let (dir, via) = (cluster.dir().to_owned(), Some(Cluster::node_name(near)));
        let host = options::attach(dir.clone(), via.clone())?.with_timeout(TIMEOUT);
        let client = options::attach(dir.join(VISITOR), via)?;
        let rig = Self::new(&client, Cluster::node_name(1), true, node, dir, Some(cluster));
        let transport = if near == 1 { Transport::Auto } else { node.transport };
        Ok(Self { host: Some(host), transport, ..rig })
    }

    /// Uses the node `target` of the running cluster.
    pub fn join(
        location: &Location,
        target: &str,
        attached: bool,
        node: &NodeArgs,
        address: &AddressArgs,
    ) -> Result<Self> {
        let client = if attached {
            location.attach()?
        } else {
            embed(&location.dir(), Vec::new(), node, address)?
        };
        Ok(Self::new(&client, target.to_owned(), attached, node, location.dir(), None))
    }

    fn new(
        client: &Client,
        target: String,
        attached: bool,
        node: &NodeArgs,
        dir: PathBuf,
        cluster: Option<Cluster>,
    ) -> Self {
        let client = client.with_timeout(TIMEOUT);
        Self {
            client,
            target,
            attached,
            transport: node.transport,
            dir,
            host: None,
            server: None,
            cluster,
        }
    }

    /// Adds a server for calls and messages, on or beside the target.
    pub fn add_server(&mut self, node: &NodeArgs) -> Result<()> {
        let Self { client, dir, target, attached, .. } = self;
        self.server = Some(match &self.host {
            None => Server::find_or_start(client, dir, target, *attached, node)?,
            Some(host) => {
                let mut server = Server::start(host, dir, target, true, node, Some(VISITOR))?;
                server.echo = client.connect(&format!("{}/{}", host.tenant(), server.name()?))?;
                server
            }
        });
        Ok(())
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn server(&self) -> Result<&Server> {
        self.server.as_ref().context("the benchmark has no server")
    }

    /// A region on the target.
    pub fn create(&self, size: u64) -> Result<Region> {
        self.create_with(size, Atomics::Cpu)
    }

    pub fn create_with(&self, size: u64, atomics: Atomics) -> Result<Region> {
        let placed = |options: RegionOptions| options.on([&self.target]).atomics(atomics);
        let Some(host) = &self.host else {
            return Ok(self.client.create_with(size, &placed(RegionOptions::new()))?);
        };
        let name = format!("bench-{}", fastrand::u64(..));
        let region = host.create_with(size, &placed(RegionOptions::named(&name)))?;
        region.grant(VISITOR, Access::Write)?;
        Ok(self.client.open(&format!("{}/{name}", host.tenant()))?)
    }

    /// A new client of the daemon that an attached rig's client uses.
    pub fn another_client(&self) -> Result<Client> {
        let via = self.client.node_name().to_owned();
        Ok(options::attach(self.dir.clone(), Some(via))?.with_timeout(TIMEOUT))
    }

    /// The process of a daemon that it started. The first is the target.
    pub fn daemon(&self, index: usize) -> Result<Pid> {
        let pid = self.cluster.as_ref().and_then(|cluster| cluster.pids().nth(index));
        pid.context("the benchmark did not start that daemon")
    }

    pub fn usage(&self, node: &str) -> Result<Usage> {
        let found = self.client.status()?.nodes.into_iter().find(|it| it.name == node);
        found.and_then(|it| it.usage).with_context(|| format!("{node} did not report its usage"))
    }

    /// A copy of `contents` in pool memory.
    pub fn buffer(&self, contents: &[u8]) -> Result<Buffer> {
        let mut buffer = self.client.buffer(contents.len())?;
        buffer.copy_from_slice(contents);
        Ok(buffer)
    }

    /// How many work requests the measuring node and the server's have posted, if they say.
    pub fn work_requests(&self) -> Option<u64> {
        let theirs = self.server.as_ref().map(|server| &server.node);
        let nodes = self.client.status().ok()?.nodes.into_iter();
        let ends =
            nodes.filter(|it| it.name == self.client.node_name() || Some(&it.name) == theirs);
        ends.map(|node| Some(node.usage?.work_requests)).sum()
    }
}

pub fn embed(
    dir: &Path,
    join: Vec<String>,
    node: &NodeArgs,
    address: &AddressArgs,
) -> Result<Client> {
    let mut options = NodeOptions::guest();
    options.dir = dir.to_owned();
    options.join = join;
    node.apply(&mut options);
    address.apply(&mut options);
    Ok(Node::start(options)?.client())
}
