//! The nodes that a benchmark runs on.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use yonder::{Client, Node, NodeOptions, Transport};

use crate::cluster::{Cluster, Folder};
use crate::options::{self, AddressArgs, Location, NodeArgs};

/// Allows for the first touch of a large region, and for a deep queue.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A client to measure from, and a node in another process to measure against.
pub struct Rig {
    pub client: Client,
    pub target: String,
    pub attached: bool,
    /// The link that was asked for.
    pub transport: Transport,
    /// Last, so that it stops after the client has left.
    _cluster: Option<Cluster>,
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
        Ok(Self::new(&client, Cluster::node_name(1), attached, node, Some(cluster)))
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
        Ok(Self::new(&client, target.to_owned(), attached, node, None))
    }

    fn new(
        client: &Client,
        target: String,
        attached: bool,
        node: &NodeArgs,
        cluster: Option<Cluster>,
    ) -> Self {
        let client = client.with_timeout(TIMEOUT);
        Self { client, target, attached, transport: node.transport, _cluster: cluster }
    }

    /// How many work requests the measuring node has posted, if it says.
    pub fn work_requests(&self) -> Option<u64> {
        let nodes = self.client.status().ok()?.nodes;
        let ours = nodes.into_iter().find(|node| node.name == self.client.node_name())?;
        Some(ours.usage?.work_requests)
    }
}

fn embed(dir: &Path, join: Vec<String>, node: &NodeArgs, address: &AddressArgs) -> Result<Client> {
    let mut options = NodeOptions::guest();
    options.dir = dir.to_owned();
    options.join = join;
    node.apply(&mut options);
    address.apply(&mut options);
    Ok(Node::start(options)?.client())
}
