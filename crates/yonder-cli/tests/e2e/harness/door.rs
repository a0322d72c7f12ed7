//! The ways in which a client can enter a cluster.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use yonder::{AttachOptions, Client, Encryption, LinkKind, Node, NodeOptions, Transport};

use super::PATIENCE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Shm,
    Tcp,
    Encrypted,
    Verbs,
}

impl Link {
    pub fn kind(self) -> LinkKind {
        match self {
            Self::Shm => LinkKind::Shm,
            Self::Tcp | Self::Encrypted => LinkKind::Tcp,
            Self::Verbs => LinkKind::Verbs,
        }
    }

    pub fn transport(self) -> Transport {
        self.kind().to_string().parse().unwrap()
    }

    pub fn encryption(self) -> Encryption {
        if self == Self::Encrypted { Encryption::Always } else { Encryption::Auto }
    }

    /// The node options that choose this link.
    pub fn flags(self) -> String {
        format!("--transport {} --encryption {}", self.transport(), self.encryption())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Embedded,
    Attached,
}

/// How to make a client, in a form that another process can be told.
#[derive(Debug, Clone)]
pub enum Door {
    Attached {
        dir: PathBuf,
        via: String,
    },
    Embedded {
        dir: PathBuf,
        transport: Transport,
        encryption: Encryption,
        memory: u64,
        connections: usize,
    },
}

impl Door {
    pub fn attached(dir: &Path, via: &str) -> Self {
        Self::Attached { dir: dir.into(), via: via.into() }
    }

    /// For a guest with the default settings.
    pub fn guest(dir: &Path) -> Self {
        let (transport, encryption) = Default::default();
        Self::Embedded { dir: dir.into(), transport, encryption, memory: 128 << 20, connections: 1 }
    }

    /// A new client, and its node if that is embedded.
    #[track_caller]
    pub fn open(&self) -> (Option<Node>, Client) {
        let (node, client) = match self.clone() {
            Self::Attached { dir, via } => {
                let mut options = AttachOptions::default();
                (options.dir, options.via) = (Some(dir), Some(via));
                (None, Client::attach(&options).unwrap())
            }
            Self::Embedded { dir, transport, encryption, memory, connections } => {
                let mut options = NodeOptions::guest();
                (options.dir, options.join_timeout) = (dir, Some(PATIENCE));
                (options.transport, options.encryption) = (transport, encryption);
                (options.memory, options.connections) = (Some(memory), connections);
                let node = Node::start(options).unwrap();
                let client = node.client();
                (Some(node), client)
            }
        };
        (node, client.with_timeout(PATIENCE))
    }

    pub(super) fn to_json(&self) -> Value {
        match self {
            Self::Attached { dir, via } => json!({ "dir": dir, "via": via }),
            Self::Embedded { dir, transport, encryption, memory, connections } => json!({
                "dir": dir,
                "transport": transport.to_string(),
                "encryption": encryption.to_string(),
                "memory": memory,
                "connections": connections,
            }),
        }
    }

    pub(super) fn from_json(door: &Value) -> Option<Self> {
        let dir = Path::new(door["dir"].as_str()?);
        if let Some(via) = door["via"].as_str() {
            return Some(Self::attached(dir, via));
        }
        Some(Self::Embedded {
            dir: dir.into(),
            transport: door["transport"].as_str()?.parse().ok()?,
            encryption: door["encryption"].as_str()?.parse().ok()?,
            memory: door["memory"].as_u64()?,
            connections: door["connections"].as_u64()? as usize,
        })
    }
}
