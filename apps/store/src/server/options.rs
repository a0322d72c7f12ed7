//! What programs choose about a store and its server.

use std::path::PathBuf;
use std::time::Duration;

use yonder::{Result, error};

use crate::manifest::{Design, MOST_NODES, MOST_REPLICAS, Manifest, Member, check_name};

/// How to start a [`Server`](crate::Server). What is `None` is as the store has it, or for a new one the default.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerOptions {
    /// This server's own folder, for a copy of the store's manifest.
    pub data: PathBuf,
    /// The memory nodes. A store that exists gains those that it has never had.
    pub nodes: Vec<String>,
    /// Up to 63 letters, digits, `.`, `_` or `-`. The default is [`DEFAULT_NAME`](crate::DEFAULT_NAME).
    pub name: Option<String>,
    /// It cannot be changed.
    pub design: Option<Design>,
    /// From 1 to 8. The default is 2, or with one node 1.
    pub replicas: Option<usize>,
    /// Whether a change is on its nodes' disks before it is acknowledged, which is the default. It
    /// cannot be changed.
    pub durable: Option<bool>,
    /// The threads that serve calls. The default is 4.
    pub threads: usize,
    /// The bytes of values that a central store's coordinator keeps. The default is 0.
    pub cache: u64,
    /// How long a standby waits for a server that has fallen silent. The default is 3 s.
    pub lease: Duration,
    /// Opens a store without what is damaged or has no replica within reach. Such keys are then
    /// missing, or have older values.
    pub accept_loss: bool,
}

impl ServerOptions {
    /// With this folder and these memory nodes.
    pub fn new<S: Into<String>>(
        data: impl Into<PathBuf>,
        nodes: impl IntoIterator<Item = S>,
    ) -> Self {
        Self {
            data: data.into(),
            nodes: nodes.into_iter().map(Into::into).collect(),
            name: None,
            design: None,
            replicas: None,
            durable: None,
            threads: 4,
            cache: 0,
            lease: Duration::from_secs(3),
            accept_loss: false,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.name.iter().chain(&self.nodes).try_for_each(|name| check_name(name))?;
        let twice = self.nodes.iter().enumerate().find(|it| self.nodes[..it.0].contains(it.1));
        match (self.replicas, twice) {
            (_, Some((_, node))) => Err(error!(InvalidInput, "node {node} is named twice")),
            (Some(count), _) if !(1..=MOST_REPLICAS).contains(&count) => {
                Err(error!(InvalidInput, "a store has 1 to {MOST_REPLICAS} replicas, not {count}"))
            }
            _ if !(1..=256).contains(&self.threads) => {
                Err(error!(InvalidInput, "a server has 1 to 256 threads, not {}", self.threads))
            }
            _ => Ok(()),
        }
    }

    /// A store with no nodes yet.
    pub(super) fn new_store(&self, name: &str) -> Result<Manifest> {
        if self.nodes.is_empty() {
            return Err(error!(
                InvalidInput,
                "a new store needs memory nodes; name them with --on"
            ));
        }
        Ok(Manifest {
            name: name.into(),
            id: crate::random(),
            salt: crate::random(),
            design: self.design.unwrap_or_default(),
            is_durable: self.durable.unwrap_or(true),
            replicas: self.nodes.len().min(2),
            ..Manifest::default()
        })
    }

    /// Fails if the store differs in what cannot be changed.
    pub(super) fn check_against(&self, manifest: &Manifest) -> Result<()> {
        let Manifest { name, design, is_durable, .. } = manifest;
        if self.design.is_some_and(|asked| asked != *design) {
            Err(error!(InvalidInput, "store {name:?} exists, and has the design {design}"))
        } else if self.durable.is_some_and(|asked| asked != *is_durable) {
            let how = if *is_durable { "persists" } else { "does not persist" };
            Err(error!(InvalidInput, "store {name:?} exists, and {how} its changes"))
        } else {
            Ok(())
        }
    }

    /// Adds the new nodes, once `try_node` has passed them, and sets the count of replicas.
    pub(super) fn apply(
        &self,
        manifest: &mut Manifest,
        try_node: impl Fn(&Manifest, &str) -> Result<()>,
    ) -> Result<()> {
        for name in &self.nodes {
            if manifest.nodes.iter().all(|member| member.name != *name) {
                try_node(manifest, name)?;
                manifest.nodes.push(Member {
                    name: name.clone(),
                    is_drained: false,
                    generation: 0,
                });
            }
        }
        manifest.replicas = self.replicas.unwrap_or(manifest.replicas);
        match (manifest.nodes.iter().filter(|it| !it.is_drained).count(), manifest.replicas) {
            _ if manifest.nodes.len() > MOST_NODES => {
                Err(error!(InvalidInput, "a store can have {MOST_NODES} nodes in its life"))
            }
            (nodes, replicas) if nodes < replicas && self.replicas.is_some() => {
                Err(error!(InvalidInput, "{replicas} replicas need as many nodes, not {nodes}"))
            }
            _ => Ok(()),
        }
    }
}
