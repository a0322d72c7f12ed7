//! A server's options, and their checks.

use std::path::PathBuf;
use std::time::Duration;

use yonder::{Result, error};

use crate::cluster::Settings;
use crate::cluster::map::MOST_PARTITIONS;

const LARGEST_ITEM: u64 = 128 << 20;

/// How to start a [`Server`](crate::Server). The defaults are memcached's, but it listens on loopback.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The cache that it joins, or starts.
    pub name: String,
    /// Each `HOST:PORT` to listen on.
    pub listen: Vec<String>,
    /// A Unix socket to listen on.
    pub socket: Option<PathBuf>,
    /// That socket's permissions.
    pub socket_mode: u32,
    /// Its address in the partition map. By default that is the first that it listens on.
    pub advertise: Option<String>,
    /// The bytes for its items and their index.
    pub memory: u64,
    /// The most bytes of an item, counted as memcached does. By default 1 MiB, or half of the memory.
    pub largest_item: Option<u64>,
    /// How many threads serve clients. As many again serve other servers.
    pub threads: usize,
    /// The most clients at once.
    pub connections: usize,
    /// How many partitions the cache has. By default as many as its running servers say, or else 128.
    pub partitions: Option<usize>,
    /// How long it serves without the directory, and how long others wait if it falls silent.
    pub lease: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            name: crate::DEFAULT_NAME.into(),
            listen: vec!["127.0.0.1:11211".into()],
            socket: None,
            socket_mode: 0o700,
            advertise: None,
            memory: 64 << 20,
            largest_item: None,
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)),
            connections: 1024,
            partitions: None,
            lease: Duration::from_secs(5),
        }
    }
}

impl ServerOptions {
    /// The address is left to be filled in.
    pub(super) fn settings(&self) -> Result<Settings> {
        let largest_item = self.largest_item.unwrap_or((self.memory / 2).min(1 << 20));
        within("the memory limit", self.memory, 1 << 20, 1 << 50)?;
        within("the largest item", largest_item, 1024, LARGEST_ITEM.min(self.memory / 2))?;
        within("the number of threads", self.threads as u64, 1, 256)?;
        within("the number of connections", self.connections as u64, 1, 1 << 24)?;
        let partitions = self.partitions.unwrap_or(1) as u64;
        within("the number of partitions", partitions, 1, MOST_PARTITIONS as u64)?;
        let is_address =
            |text: &String| text.len() <= 300 && text.bytes().all(|it| it.is_ascii_graphic());
        if let Some(text) = self.advertise.as_ref().filter(|it| it.is_empty() || !is_address(it)) {
            return Err(error!(InvalidInput, "{text:.300?} is no address to advertise"));
        }
        Ok(Settings {
            name: self.name.clone(),
            address: String::new(),
            partitions: self.partitions,
            limit: self.memory as usize,
            largest_item: largest_item as usize,
            threads: self.threads,
            lease: self.lease,
        })
    }
}

fn within(what: &str, value: u64, least: u64, most: u64) -> Result<()> {
    match (least..=most).contains(&value) {
        true => Ok(()),
        false => {
            Err(error!(InvalidInput, "{what} must be from {least} to {most}, and not {value}"))
        }
    }
}
