//! The cluster that a job runs in.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use yonder::{Client, NodeState, NodeStatus, Transport};

use super::JobArgs;
use crate::cluster::{Cluster, Folder, live_nodes};
use crate::options::{Location, attach};

pub struct Site {
    pub client: Client,
    pub dir: PathBuf,
    /// The nodes that local workers are spread over. It is never empty.
    pub nodes: Vec<String>,
    /// Last, so that it outlasts the client.
    own: Option<Cluster>,
}

impl Site {
    pub fn find_or_start(args: &JobArgs, location: &Location, workers: usize) -> Result<Self> {
        // Either of these is about a cluster that exists.
        let may_start = args.group.is_none() && location.via.is_none();
        match location.attach() {
            Ok(client) => Self::running(client, args, location),
            Err(_) if may_start && is_vacant(&location.dir()) => Self::start(args, workers),
            Err(error) => Err(error),
        }
    }

    /// The folder of a cluster that is this job's own.
    pub fn own_folder(&self) -> Option<&Path> {
        self.own.as_ref().map(Cluster::dir)
    }

    fn running(client: Client, args: &JobArgs, location: &Location) -> Result<Self> {
        let (dir, status, wanted) = (location.dir(), client.status()?, args.node.transport);
        let own = status.nodes.iter().find(|node| node.name == client.node_name());
        if let Some(own) = own.filter(|own| wanted != Transport::Auto && own.transport != wanted) {
            bail!(
                "the cluster in {dir:?} runs with --transport {}, not {wanted}; leave the option \
                 out, or choose another --dir",
                own.transport
            );
        }
        let nodes = hosts(&client, &status.nodes, &dir, |_| location.via.is_none());
        Ok(Self { client, dir, nodes, own: None })
    }

    fn start(args: &JobArgs, workers: usize) -> Result<Self> {
        // One node is quickest, but a link that was asked for by name needs two ends.
        let count = if args.node.transport == Transport::Auto { 1 } else { 1 + workers.min(2) };
        let cluster = Cluster::start(Folder::temporary()?, count as u16, &args.node)?;
        let dir = cluster.dir().to_owned();
        let nodes = (1..=count as u16).map(Cluster::node_name).collect();
        let client = attach(dir.clone(), Some(Cluster::node_name(1)))?;
        Ok(Self { client, dir, nodes, own: Some(cluster) })
    }
}

/// Those of `nodes` that can still take a worker.
pub fn survivors(client: &Client, dir: &Path, nodes: &[String]) -> Vec<String> {
    let members = client.status().map(|status| status.nodes).unwrap_or_default();
    hosts(client, &members, dir, |name| nodes.contains(name))
}

/// The `wanted` nodes of the folder that can take a worker, or else the client's own.
fn hosts(
    client: &Client,
    members: &[NodeStatus],
    dir: &Path,
    wanted: impl Fn(&String) -> bool,
) -> Vec<String> {
    // Other users cannot see a shared daemon's lock, and keep to the node that they have.
    let here = live_nodes(dir).unwrap_or_default();
    let names = members.iter().filter(|node| has_room(node)).map(|node| &node.name);
    let names: Vec<_> = names.filter(|name| here.contains(name) && wanted(name)).cloned().collect();
    if names.is_empty() { vec![client.node_name().to_owned()] } else { names }
}

fn is_vacant(dir: &Path) -> bool {
    match live_nodes(dir) {
        Ok(nodes) => nodes.is_empty(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

fn has_room(node: &NodeStatus) -> bool {
    let holds_regions = node.usage.as_ref().is_none_or(|usage| usage.memory_limit > 0);
    node.state == NodeState::Up && !node.draining && holds_regions
}
