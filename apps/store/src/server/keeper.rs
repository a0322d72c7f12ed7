//! The manifest as the server in charge has it, and the chunks that it adds to it.

use std::sync::Arc;

use yonder::{ErrorKind, Region, RegionOptions, Result, error};

use super::copies::{self, Folder};
use crate::chunks::Chunk;
use crate::manifest::{self, Design, Manifest, Replica};
use crate::place::{LARGEST_CHUNK, MOST_CHUNKS};
use crate::registry::{MANIFEST, Registry};
use crate::threads::at_once;

pub const SMALLEST_CHUNK: u64 = 4 << 20;

pub struct Keeper {
    pub registry: Registry,
    pub folder: Arc<Folder>,
    pub manifest: Manifest,
    /// Of the record. Every write depends on it, so a server that has been replaced changes nothing.
    pub version: Option<u64>,
    /// The nodes that were up when the epoch began, and take new replicas.
    pub hosts: Vec<usize>,
}

impl Keeper {
    /// Writes the manifest to the directory, which is enough for what only matters while the store runs.
    pub fn announce(&mut self) -> Result<()> {
        let bytes = self.manifest.encode();
        self.version = Some(self.registry.replace(MANIFEST, self.version, &bytes, None)?);
        Ok(())
    }

    /// Writes its copies too. Nothing may rely on a change before that.
    pub fn publish(&mut self) -> Result<()> {
        self.manifest.generation += 1;
        for node in 0..self.manifest.nodes.len() {
            if self.hosts.contains(&node) || self.manifest.bytes_on(node) > 0 {
                self.manifest.nodes[node].generation = self.manifest.generation;
            }
        }
        self.announce()?;
        let (manifest, client) = (&self.manifest, &self.registry.client);
        self.folder.write(manifest)?;
        let holders = (0..manifest.nodes.len())
            .filter(|&it| manifest.is_durable && manifest.bytes_on(it) > 0);
        let holders: Vec<_> = holders.collect();
        at_once(&holders, |&node| copies::write_on(client, manifest, node)).into_iter().collect()
    }

    /// Fails if a node has a copy that none of this manifest's forebears gave it. One generation more can
    /// be from a publication that was cut short, on which nothing relied.
    pub fn check_history(&self, regions: &[String]) -> Result<()> {
        for (node, member) in self.manifest.nodes.iter().enumerate() {
            let name = self.manifest.copy_on(node);
            if regions.contains(&name)
                && let Ok(copy) = copies::read_on(&self.registry.client, &name)?
                && copy.generation > member.generation.saturating_add(1)
            {
                return Err(error!(
                    Io,
                    "node {} has data that another server wrote without this one's knowledge; stop \
                     that node to go on, or serve with --accept-loss to discard it",
                    member.name
                ));
            }
        }
        Ok(())
    }

    /// Makes a chunk of at least `least` bytes, and of `wanted` if there is room, and adds it to the manifest.
    /// Its primary is on the host that leads least.
    pub fn add_chunk(&mut self, least: u64, wanted: u64) -> Result<Chunk> {
        let least = least.max(1).next_multiple_of(1 << 20);
        let mut size = wanted.next_multiple_of(1 << 20).clamp(least, LARGEST_CHUNK);
        if self.manifest.chunks.len() == MOST_CHUNKS || self.manifest.encode().len() > 60 << 10 {
            return Err(error!(OutOfMemory, "the store is full: it has as many chunks as it can"));
        }
        let mut order = self.hosts.clone();
        // An open epoch's board is only on the nodes that had replicas.
        order.retain(|&node| self.manifest.server.is_none() || self.manifest.bytes_on(node) > 0);
        order.sort_by_key(|&node| self.manifest.bytes_on(node));
        let leader = (0..order.len()).min_by_key(|&index| self.manifest.bytes_led_by(order[index]));
        leader.inspect(|&leader| order[..=leader].rotate_right(1));
        let count = self.manifest.replicas.min(order.len());
        let made = loop {
            match self.make_replicas(&order, count, size) {
                (made, None) => break made,
                (made, Some(cause)) => {
                    made.into_iter().for_each(|it| drop(it.1.free()));
                    if size == least || !is_lack_of_room(&cause) {
                        return Err(fullness(cause));
                    }
                    size = (size / 2).next_multiple_of(1 << 20).max(least);
                }
            }
        };
        self.manifest
            .chunks
            .push(manifest::Chunk { size, replicas: made.iter().map(|it| it.0).collect() });
        Ok(Chunk { size, replicas: made.into_iter().map(|it| (it.0.node, it.1)).collect() })
    }

    /// Makes up to `count` empty replicas on the first of `nodes` that have room, and says why not if they are fewer.
    pub fn make_replicas(
        &self,
        nodes: &[usize],
        count: usize,
        size: u64,
    ) -> (Vec<(Replica, Region)>, Option<yonder::Error>) {
        let (mut made, mut failure) = (vec![], error!(Unreachable, "too few of its nodes are up"));
        for &node in nodes {
            if made.len() < count {
                match self.make_replica(node, size) {
                    Ok(replica) => made.push(replica),
                    Err(cause) => failure = cause,
                }
            }
        }
        let is_short = made.len() < count.max(1);
        (made, is_short.then_some(failure))
    }

    fn make_replica(&self, node: usize, size: u64) -> Result<(Replica, Region)> {
        let (manifest, client) = (&self.manifest, &self.registry.client);
        let (replica, name) = (Replica { node, tag: crate::random() }, &manifest.nodes[node].name);
        let make = || {
            if manifest.is_durable && manifest.bytes_on(node) == 0 {
                copies::write_on(client, manifest, node)?;
            }
            // A store that took a node's last byte would have no room for its next board.
            let index =
                if manifest.design == Design::Direct { manifest.bytes_on(node) / 8 } else { 0 };
            let _headroom =
                client.create_with((2 << 20) + index, &RegionOptions::new().on([name]))?;
            client.create_with(size, &manifest.options(&manifest.region_of(replica), name))
        };
        make().map(|region| (replica, region))
    }
}

/// A full disk is an `Io`.
fn is_lack_of_room(cause: &yonder::Error) -> bool {
    use ErrorKind::*;
    matches!(cause.kind(), OutOfMemory | OverQuota | LockedMemory | Io | Unsupported)
}

fn fullness(cause: yonder::Error) -> yonder::Error {
    match is_lack_of_room(&cause) {
        true => error!(OutOfMemory, "the store is full: {}", cause.message()),
        false => error!(Busy, "the store cannot grow: {}", cause.message()),
    }
}
