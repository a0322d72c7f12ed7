//! A cache of four servers on four daemons, and the routes that its clients follow.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use yonder_cache::{Cache, DEFAULT_NAME};

use super::map::{MapReader, partition_of};
use crate::bench::cache::items::{Item, Request};
use crate::bench::cache::server::{Server, room_for};
use crate::bench::cache::{Args, PATIENCE};
use crate::cluster::{Cluster, Folder};
use crate::process::wait_for;
use crate::{interrupt, options};

pub const SERVERS: usize = 4;
/// How often the clients' map is read again.
pub const REFRESH: Duration = Duration::from_millis(100);

pub fn node_name(server: usize) -> String {
    Cluster::node_name(server as u16 + 1)
}

pub struct Stage {
    /// For each partition, the index of the server that the clients ask.
    pub routes: Arc<[AtomicUsize]>,
    cache: Cache,
    map: MapReader,
    refreshed: Instant,
    servers: Vec<Server>,
    /// Last, so that it outlives the servers.
    _cluster: Cluster,
}

impl Stage {
    /// Returns once each server has taken its share of the partitions.
    pub fn start(args: &Args) -> Result<Self> {
        let cluster = Cluster::start(Folder::temporary()?, SERVERS as u16, &args.node)?;
        let mut servers = Vec::new();
        let mut owners = Vec::new();
        for index in 0..SERVERS {
            servers.push(Server::attach(&cluster, &node_name(index), room_for(args.keys))?);
            owners = wait_for_even_shares(addresses(&servers))?;
        }
        let routes = owners.into_iter().map(AtomicUsize::new).collect();
        let map = MapReader::connect(addresses(&servers))?;
        let cache = Cache::open(&options::attach(cluster.dir().into(), None)?, DEFAULT_NAME)?;
        Ok(Self { routes, cache, map, refreshed: Instant::now(), servers, _cluster: cluster })
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        addresses(&self.servers)
    }

    /// The map as it is now, which the clients may not know yet.
    pub fn owners(&mut self) -> Result<Vec<usize>> {
        self.map.read()
    }

    pub fn fill(&mut self, keys: u32) -> Result<()> {
        let owners = self.owners()?;
        for (index, server) in self.servers.iter_mut().enumerate() {
            let is_its_own = |item: &Item| owners[partition_of(item, owners.len())] == index;
            server.request((0..keys).map(Item::usual).filter(is_its_own).map(Request::Set))?;
        }
        Ok(())
    }

    /// Returns when the old server is no longer needed. Running `yonder cache move` would fork this
    /// process, and so stop its load generator for milliseconds.
    pub fn move_partition(&mut self, partition: usize, to: usize) -> Result<()> {
        self.cache.move_partition(partition, &node_name(to))?;
        self.refresh_if_due()
    }

    /// Does nothing but keep the routes fresh.
    pub fn idle(&mut self, duration: Duration) -> Result<()> {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            interrupt::check()?;
            self.refresh_if_due()?;
            thread::sleep(left.min(REFRESH));
        }
        Ok(())
    }

    fn refresh_if_due(&mut self) -> Result<()> {
        if self.refreshed.elapsed() >= REFRESH {
            let owners = self.owners()?;
            self.routes.iter().zip(owners).for_each(|(route, owner)| route.store(owner, Relaxed));
            self.refreshed = Instant::now();
        }
        Ok(())
    }

    pub fn check_alive(&mut self) -> Result<()> {
        self.servers.iter_mut().try_for_each(Server::check_alive)
    }
}

fn addresses(servers: &[Server]) -> Vec<SocketAddr> {
    servers.iter().map(|server| server.address).collect()
}

fn wait_for_even_shares(servers: Vec<SocketAddr>) -> Result<Vec<usize>> {
    let count = servers.len();
    let mut map = MapReader::connect(servers)?;
    let owners = wait_for(PATIENCE, || {
        let owners = map.read()?;
        let share = |server| owners.iter().filter(|owner| **owner == server).count();
        Ok((0..count).all(|server| share(server) >= owners.len() / count).then_some(owners))
    })?;
    owners.with_context(|| format!("server {count} has not taken its share after {PATIENCE:?}"))
}
