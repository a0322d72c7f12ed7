//! Three daemons and a client, all on one kind of link: what a conformance case starts from.

use yonder::{Client, LinkKind, Node, Region, RegionOptions, Usage};

use super::actor::Script;
use super::{
    Actor, Cluster, Door, Kind, Link, MIB, PATIENCE, assert_same, contents, eventually, until,
};

/// One cell of the matrix, which a case may adjust before it starts.
#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub link: Link,
    pub kind: Kind,
    memory: usize,
    connections: usize,
}

impl Setup {
    pub fn new(link: Link, kind: Kind) -> Self {
        Self { link, kind, memory: 128 * MIB, connections: 1 }
    }

    /// Sets every node's limit.
    pub fn memory(self, memory: usize) -> Self {
        Self { memory, ..self }
    }

    pub fn connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    /// Returns once bytes have gone to `n2` and back over the intended link.
    pub fn start(self) -> Rig {
        let Self { link, memory, connections, .. } = self;
        let flags = format!("{} --memory {memory} --connections {connections}", link.flags());
        let cluster = Cluster::start(3, &flags);
        let door = self.door(&cluster, "n1");
        let (node, client) = door.open();
        let rig = Rig { client, node, door, link, setup: self, cluster };
        rig.probe("n2");
        rig
    }

    pub fn door(self, cluster: &Cluster, via: &str) -> Door {
        match self.kind {
            Kind::Attached => Door::attached(&cluster.dir(), via),
            Kind::Embedded => Door::Embedded {
                dir: cluster.dir(),
                transport: self.link.transport(),
                encryption: self.link.encryption(),
                memory: self.memory as u64,
                connections: self.connections,
            },
        }
    }
}

/// The client is a guest or is attached to `n1`, so `n2` and `n3` are always remote.
pub struct Rig {
    pub client: Client,
    node: Option<Node>,
    pub door: Door,
    pub link: Link,
    setup: Setup,
    pub cluster: Cluster,
}

impl Rig {
    /// Creates a region, and asserts that the intended link reaches it.
    #[track_caller]
    pub fn create(&self, size: usize, options: &RegionOptions) -> Region {
        let region = self.client.create_with(size as u64, options).unwrap();
        self.assert_link(&region);
        region
    }

    /// An unnamed region on `n2`.
    #[track_caller]
    pub fn region(&self, size: usize) -> Region {
        self.create(size, &RegionOptions::new().on(["n2"]))
    }

    /// An unnamed region over `n2` and `n3`.
    #[track_caller]
    pub fn striped(&self, size: usize) -> Region {
        self.create(size, &RegionOptions::new().on(["n2", "n3"]))
    }

    /// A named region on `n2`.
    #[track_caller]
    pub fn named(&self, name: &str, size: usize) -> Region {
        self.create(size, &RegionOptions::named(name).on(["n2"]))
    }

    #[track_caller]
    pub fn assert_link(&self, region: &Region) {
        for extent in region.placement() {
            let expected = if extent.node == self.client.node_name() {
                (Some(LinkKind::Shm), false)
            } else {
                (Some(self.link.kind()), self.link == Link::Encrypted)
            };
            assert_eq!((extent.link, extent.encrypted), expected, "{extent:?}");
        }
    }

    /// Asserts that `node` serves this client, and leaves nothing there.
    #[track_caller]
    pub fn probe(&self, node: &str) {
        let region = self.create(5, &RegionOptions::new().on([node]));
        region.write(0, b"probe").unwrap();
        assert_same(&contents(&region), b"probe");
        region.free().unwrap();
    }

    /// Another client of the same node, in this process.
    pub fn sibling(&self) -> Client {
        match &self.node {
            Some(node) => node.client().with_timeout(PATIENCE),
            None => self.door.open().1,
        }
    }

    /// Runs `script` in a new process, where `connect` gives the same kind of client.
    pub fn spawn(&self, script: Script) -> Actor {
        Actor::spawn(&self.cluster, &self.door, script)
    }

    /// The same, but attached to the daemon `via`.
    pub fn spawn_at(&self, via: &str, script: Script) -> Actor {
        Actor::spawn(&self.cluster, &Door::attached(&self.cluster.dir(), via), script)
    }

    /// The same, but on another node: attached to `via` if this client is attached, else a guest.
    pub fn spawn_apart(&self, via: &str, script: Script) -> Actor {
        self.spawn_as(self.setup.kind, via, script)
    }

    /// The same, for either kind of client.
    pub fn spawn_as(&self, kind: Kind, via: &str, script: Script) -> Actor {
        Actor::spawn(&self.cluster, &Setup { kind, ..self.setup }.door(&self.cluster, via), script)
    }
}

/// What `node` reports now. A busy node may miss a request, so this asks until it answers.
#[track_caller]
pub fn usage(client: &Client, node: &str) -> Usage {
    eventually(&format!("the usage of {node}"), || {
        let status = client.status().unwrap();
        let found = status.nodes.iter().find(|member| member.name == node);
        found.and_then(|member| member.usage.clone()).ok_or(status)
    })
}

/// The memory in use on all the nodes that are up.
#[track_caller]
pub fn memory_used(client: &Client) -> u64 {
    eventually("the usage of every node", || {
        let status = client.status().unwrap();
        let up = status.nodes.iter().filter(|node| node.state == yonder::NodeState::Up);
        let used: Option<u64> = up.map(|node| Some(node.usage.as_ref()?.memory_used)).sum();
        used.ok_or(status)
    })
}

/// Waits until `count` is zero on every node that is up.
#[track_caller]
pub fn await_zero(what: &str, client: &Client, count: fn(&Usage) -> u64) {
    let look = || {
        let mut nodes = client.status().unwrap().nodes;
        nodes.retain(|node| node.state == yonder::NodeState::Up);
        nodes.retain(|node| node.usage.as_ref().map(count) != Some(0));
        nodes
    };
    until(what, look, Vec::is_empty);
}

/// The tenant's regions in the order of `list`, with "" for each unnamed one.
#[track_caller]
pub fn names(client: &Client) -> Vec<String> {
    client.regions().unwrap().into_iter().map(|region| region.name.unwrap_or_default()).collect()
}
