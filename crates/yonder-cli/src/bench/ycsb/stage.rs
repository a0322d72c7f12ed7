//! The processes of one store, and a Redis beside them.

use std::net::SocketAddr;
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;
use yonder::{Client, LinkKind, RegionOptions};
use yonder_store::{DEFAULT_NAME, Design, Store};

use super::Args;
use crate::bench::apart::Apart;
use crate::bench::cache::{PATIENCE, Rival, Server};
use crate::bench::program::Run;
use crate::bench::rig::embed;
use crate::cluster::{Cluster, Folder};
use crate::options::{self, AddressArgs, NodeArgs, flag, path_flag};
use crate::process::this_program;

/// The daemon of the store's server, which holds none of the store. The memory nodes come next.
const SERVER_NODE: u16 = 1;

#[derive(Clone, Copy)]
pub struct Setup {
    pub design: Design,
    pub replicas: u8,
    pub nodes: u8,
    pub persist: bool,
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.replicas == 1 { "" } else { "s" };
        let persist = if self.persist { "on" } else { "off" };
        write!(
            f,
            "{} with {} replica{plural} and persistence {persist}",
            self.design, self.replicas
        )
    }
}

/// How the client reaches the memory nodes.
#[derive(Clone, Copy)]
pub struct Link {
    pub kind: LinkKind,
    pub encrypted: bool,
}

/// Each field stops before those that it relies on.
pub struct Stage {
    pub setup: Setup,
    pub link: Link,
    pub store: Store,
    _client: Client,
    servers: Servers,
    _apart: Apart,
}

struct Servers {
    redis: Option<Server>,
    _store: Run,
    cluster: Cluster,
    _data: TempDir,
}

impl Stage {
    pub fn start(setup: Setup, rival: Option<Rival>, args: &Args) -> Result<Self> {
        let (_apart, servers) = Apart::from_children(|| Servers::start(setup, rival, args))?;
        let client = join(&servers.cluster, setup, args)?;
        let (link, store) = (find_link(&client)?, Store::open(&client, DEFAULT_NAME)?);
        Ok(Self { setup, link, store, _client: client, servers, _apart })
    }

    pub fn redis(&self) -> Option<SocketAddr> {
        self.servers.redis.as_ref().map(|server| server.address)
    }
}

impl Servers {
    fn start(setup: Setup, rival: Option<Rival>, args: &Args) -> Result<Self> {
        let (data, mut node) = (data_folder(&args.node)?, args.node.clone());
        node.data = setup.persist.then(|| data.path().join("nodes"));
        let daemons = SERVER_NODE + u16::from(setup.nodes) + u16::from(args.attached);
        let cluster = Cluster::start(Folder::temporary()?, daemons, &node)?;
        let store = serve(&cluster, &data, setup, args)?;
        let redis = rival.map(|rival| Server::start_rival(rival, 0)).transpose()?;
        Ok(Self { redis, _store: store, cluster, _data: data })
    }
}

fn data_folder(node: &NodeArgs) -> Result<TempDir> {
    let parent = node.data.clone().unwrap_or_else(env::temp_dir);
    fs::create_dir_all(&parent)
        .and_then(|()| TempDir::with_prefix_in("yonder-ycsb-", &parent))
        .with_context(|| format!("cannot make a folder for the store in {parent:?}"))
}

fn serve(cluster: &Cluster, data: &TempDir, setup: Setup, args: &Args) -> Result<Run> {
    let nodes = (1..=setup.nodes).map(|it| Cluster::node_name(SERVER_NODE + u16::from(it)));
    let flags = [
        flag("via", Some(Cluster::node_name(SERVER_NODE))),
        flag("on", Some(nodes.collect::<Vec<_>>().join(","))),
        flag("design", Some(setup.design)),
        flag("replicas", Some(setup.replicas)),
        flag("threads", args.threads),
        flag("cache", (setup.design == Design::Central).then_some(args.cache)),
        (!setup.persist).then(|| "--no-persist".to_owned()),
    ];
    let mut command = this_program()?;
    command.args(["store", "serve"]).args(flags.into_iter().flatten());
    command
        .arg(path_flag("dir", cluster.dir()))
        .arg(path_flag("data", &data.path().join("server")));
    let (mut run, ready) = (Run::start(&mut command)?, format!("store {DEFAULT_NAME} ready"));
    run.wait_until("the store's server", PATIENCE, |run| {
        Ok(run.output()?.contains(&ready).then_some(()))
    })?;
    Ok(run)
}

fn join(cluster: &Cluster, setup: Setup, args: &Args) -> Result<Client> {
    if args.attached {
        let last = Cluster::node_name(SERVER_NODE + u16::from(setup.nodes) + 1);
        return options::attach(cluster.dir().to_owned(), Some(last));
    }
    let mut node = args.node.clone();
    node.data = None;
    embed(cluster.dir(), vec![cluster.address().to_owned()], &node, &AddressArgs::default())
}

fn find_link(client: &Client) -> Result<Link> {
    let options = RegionOptions::new().on([Cluster::node_name(SERVER_NODE + 1)]);
    let run = client.create_with(1, &options)?.placement().swap_remove(0);
    let kind = run.link.with_context(|| format!("node {} cannot be reached", run.node))?;
    Ok(Link { kind, encrypted: run.encrypted })
}
