//! A cluster with tenants, each behind a socket of its own so that no root is needed.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use yonder::{Client, Limits, Node, TenantStatus};

use crate::harness::*;

const TENANTS: [&str; 4] = ["alice", "bob", "carol", "mallory"];

/// Daemons, the tenants in [`TENANTS`], and an operator attached to `n1`.
pub struct Site {
    pub operator: Client,
    pub link: Link,
    pub cluster: Cluster,
    /// Holds the configuration, the tenants' sockets and the audit logs.
    folder: Scratch,
}

impl Site {
    /// Three daemons with no limits.
    pub fn start(link: Link) -> Self {
        Self::configured(link, 3, "")
    }

    /// `settings` are lines of the configuration, with dotted keys.
    pub fn configured(link: Link, nodes: usize, settings: &str) -> Self {
        Self::with_flags(link, nodes, settings, "--memory 128MiB")
    }

    pub fn with_flags(link: Link, nodes: usize, settings: &str, flags: &str) -> Self {
        let folder = Scratch::new();
        let mut config = format!("{settings}\naudit.file = {:?}\n", folder.path("{node}.audit"));
        for tenant in TENANTS {
            config += &format!("tenants.{tenant}.socket_dir = {:?}\n", folder.path(tenant));
        }
        folder.write("yonder.toml", config.as_bytes());
        let config = folder.path("yonder.toml");
        let flags = format!("{} --config {} {flags}", link.flags(), config.display());
        let cluster = Cluster::start(nodes, &flags);
        Self { operator: cluster.attach("n1"), link, cluster, folder }
    }

    pub fn socket(&self, tenant: &str, via: &str) -> PathBuf {
        self.folder.path(tenant).join(format!("{via}.sock"))
    }

    pub fn door(&self, tenant: &str, via: &str) -> Door {
        Door::attached(&self.folder.path(tenant), via)
    }

    /// A new client of `tenant`, attached to the daemon `via`.
    #[track_caller]
    pub fn client(&self, tenant: &str, via: &str) -> Client {
        let client = self.door(tenant, via).open().1;
        assert_eq!(client.tenant(), tenant);
        client
    }

    /// The same, with the daemon's refusal as an error.
    pub fn try_client(&self, tenant: &str, via: &str) -> yonder::Result<Client> {
        let mut options = yonder::AttachOptions::default();
        (options.dir, options.via) = (Some(self.folder.path(tenant)), Some(via.into()));
        Client::attach(&options)
    }

    /// How the operator embeds a node.
    pub fn guest_door(&self) -> Door {
        Door::Embedded {
            dir: self.cluster.dir(),
            transport: self.link.transport(),
            encryption: self.link.encryption(),
            memory: 32 << 20,
            connections: 1,
        }
    }

    pub fn guest(&self) -> (Option<Node>, Client) {
        self.guest_door().open()
    }

    pub fn spawn(&self, tenant: &str, via: &str, script: Script) -> Actor {
        Actor::spawn(&self.cluster, &self.door(tenant, via), script)
    }

    /// Replaces a tenant's limits with the defaults, as changed by `change`.
    #[track_caller]
    pub fn limit(&self, tenant: &str, change: impl FnOnce(&mut Limits)) {
        let mut limits = Limits::default();
        change(&mut limits);
        self.operator.set_limits(tenant, &limits).unwrap();
    }

    /// What `node` reports of a tenant. A busy node may miss a request, so this asks until it answers.
    #[track_caller]
    pub fn account(&self, tenant: &str, node: &str) -> TenantStatus {
        eventually(&format!("the account of {tenant} on {node}"), || {
            let all = self.operator.tenants().unwrap();
            all.iter().find(|one| one.tenant == tenant && one.node == node).cloned().ok_or(all)
        })
    }

    /// The whole lines that `node` has logged so far.
    pub fn audit_text(&self, node: &str) -> String {
        let mut bytes = fs::read(self.folder.path(&format!("{node}.audit"))).unwrap();
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        String::from_utf8(bytes).unwrap()
    }

    /// The entries of `tenant` in the log of `node`, once one of them is `awaited`.
    #[track_caller]
    pub fn audit(&self, node: &str, tenant: &str, awaited: impl Fn(&Value) -> bool) -> Vec<Value> {
        let entries = || {
            let parse = |line: &str| serde_json::from_str::<Value>(line).expect(line);
            let text = self.audit_text(node);
            text.lines().map(parse).filter(|entry| entry["tenant"] == tenant).collect::<Vec<_>>()
        };
        until("an audit line", entries, |entries| entries.iter().any(&awaited))
    }
}
