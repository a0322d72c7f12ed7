//! What an operator asks of a store.

use std::time::Duration;

use yonder::{Client, NodeState, Result, error};

use crate::Store;
use crate::manifest::{Design, MOST_NODES, Manifest, check_name};
use crate::moment::Moment;
use crate::registry::{OWNER, Registry, STANDBY};
use crate::wire::{Counts, Line, Request};

/// How long to wait for a server while there is none.
const PATIENCE: Duration = Duration::from_secs(10);

/// A store at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Status {
    /// Its design.
    pub design: Design,
    /// Whether changes are persisted.
    pub durable: bool,
    /// How many replicas it is to have.
    pub replicas: usize,
    /// How many its least replicated part has on nodes that are up.
    pub live_replicas: usize,
    /// Rises with each recovery.
    pub epoch: u64,
    /// False while it recovers, or cannot.
    pub open: bool,
    /// Why it is not open, or what the last recovery found no room for.
    pub trouble: Option<String>,
    /// Its servers, of which one is in charge.
    pub servers: usize,
    /// The keys that have values. Only the server of a sep or central store knows that.
    pub keys: Option<u64>,
    /// The bytes of one replica that are in use, if its server answers.
    pub used: Option<u64>,
    /// The bytes that one replica has.
    pub capacity: u64,
    /// Its memory nodes, with those that have been drained.
    pub nodes: Vec<NodeStatus>,
}

/// One of a store's memory nodes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// Whether it is up.
    pub up: bool,
    /// Whether it has been drained.
    pub drained: bool,
    /// The bytes of its replicas.
    pub bytes: u64,
}

fn registry(client: &Client, name: &str) -> Result<Registry> {
    check_name(name).map(|()| Registry::new(client.clone(), name))
}

/// For each of a store's nodes, whether it is up.
pub fn which_are_up(client: &Client, manifest: &Manifest) -> Result<Vec<bool>> {
    let up = nodes_up(client)?;
    Ok(manifest.nodes.iter().map(|member| up.contains(&member.name)).collect())
}

pub fn nodes_up(client: &Client) -> Result<Vec<String>> {
    let nodes = client.status()?.nodes.into_iter();
    Ok(nodes.filter(|node| node.state == NodeState::Up).map(|node| node.name).collect())
}

impl Store {
    /// Describes one of this tenant's stores.
    pub fn status(client: &Client, name: &str) -> Result<Status> {
        let registry = registry(client, name)?;
        let manifest = registry.existing_manifest()?;
        let up = which_are_up(client, &manifest)?;
        let line =
            manifest.server.map(|at| Line::new(client.with_timeout(Duration::from_secs(2)), at));
        let counts =
            line.and_then(|it| it.call((&Request::Counts, &[]), |it: Counts, _| Ok(it)).ok());
        let live =
            manifest.chunks.iter().map(|it| it.replicas.iter().filter(|it| up[it.node]).count());
        let node = |(index, member): (usize, &crate::manifest::Member)| NodeStatus {
            name: member.name.clone(),
            up: up[index],
            drained: member.is_drained,
            bytes: manifest.bytes_on(index),
        };
        Ok(Status {
            design: manifest.design,
            durable: manifest.is_durable,
            replicas: manifest.replicas,
            live_replicas: live.min().unwrap_or(0),
            epoch: manifest.epoch.into(),
            open: manifest.server.is_some(),
            trouble: manifest.trouble.clone(),
            servers: usize::from(registry.get(OWNER)?.is_some()) + registry.list(STANDBY)?.len(),
            keys: counts.and_then(|counts| counts.keys),
            used: counts.map(|counts| counts.used),
            capacity: manifest.capacity(),
            nodes: manifest.nodes.iter().enumerate().map(node).collect(),
        })
    }

    /// Adds a memory node to a store, and returns once it is in use.
    pub fn add_node(client: &Client, name: &str, node: &str) -> Result<()> {
        let registry = registry(client, name)?;
        let manifest = registry.existing_manifest()?;
        match manifest.nodes.iter().find(|member| member.name == node) {
            Some(member) if !member.is_drained => return Ok(()),
            None if manifest.nodes.len() == MOST_NODES => {
                return Err(error!(
                    InvalidInput,
                    "a store can have {MOST_NODES} nodes in its life"
                ));
            }
            _ => manifest.try_node(client, node)?,
        }
        fulfil(&registry, node, false).map(drop)
    }

    /// Copies a memory node's replicas to the others, and returns once the store does not need it.
    pub fn drain_node(client: &Client, name: &str, node: &str) -> Result<()> {
        let registry = registry(client, name)?;
        let manifest = registry.existing_manifest()?;
        let index = manifest.nodes.iter().position(|member| member.name == node);
        let index =
            index.ok_or_else(|| error!(NotFound, "store {name:?} has no node {node:.64?}"))?;
        let up = which_are_up(client, &manifest)?;
        let stays =
            |other: &usize| *other != index && up[*other] && !manifest.nodes[*other].is_drained;
        let (others, replicas) = ((0..up.len()).filter(stays).count(), manifest.replicas);
        if others < replicas && manifest.bytes_on(index) > 0 {
            return Err(error!(
                InvalidInput,
                "{others} other nodes are too few for {replicas} replicas; add a node first"
            ));
        }
        match fulfil(&registry, node, true)? {
            now if now.bytes_on(index) == 0 => Ok(()),
            now => Err(error!(
                OutOfMemory,
                "replicas stay on node {node}: {}",
                now.trouble.unwrap_or_default()
            )),
        }
    }
}

/// Leaves a wish for the server, and waits for the epoch that comes of it. That takes as long as reading the store.
fn fulfil(registry: &Registry, node: &str, is_drained: bool) -> Result<Manifest> {
    let no_server =
        || error!(Unreachable, "no server of the store runs; start `yonder store serve`");
    registry.get(OWNER)?.ok_or_else(no_server)?;
    registry.wish(node, is_drained)?;
    let mut deadline = Moment::after(PATIENCE);
    let mut look = || {
        let is_taken = registry.wishes()?.iter().all(|wish| wish.node != node);
        let manifest = registry.existing_manifest()?;
        match (&manifest.server, &manifest.trouble) {
            (Some(_), _) if is_taken => return Ok(Some(manifest)),
            (None, Some(trouble)) if deadline.has_passed() => {
                Err(error!(Unreachable, "{trouble}"))?
            }
            (None, Some(_)) => {}
            _ if registry.get(OWNER)?.is_some() => deadline = Moment::after(PATIENCE),
            _ if deadline.has_passed() => Err(no_server())?,
            _ => {}
        }
        yonder::sleep(Duration::from_millis(50)).map(|()| None)
    };
    loop {
        match look() {
            Ok(None) => {}
            Ok(Some(manifest)) => return Ok(manifest),
            Err(cause) => return Err(cause.context(format_args!("node {node}")).uncertain(true)),
        }
    }
}
