//! The partition map, as a client that wants no extra hop reads it.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};

use crate::bench::cache::items::Item;
use crate::bench::cache::load::connect;

pub fn partition_of(item: &Item, count: usize) -> usize {
    yonder_cache::partition_of(&item.key, count)
}

pub struct MapReader {
    connection: BufReader<TcpStream>,
    servers: Vec<SocketAddr>,
}

impl MapReader {
    /// Asks the first of `servers`.
    pub fn connect(servers: Vec<SocketAddr>) -> Result<Self> {
        Ok(Self { connection: BufReader::new(connect(servers[0])?), servers })
    }

    /// For each partition, the index of its server.
    pub fn read(&mut self) -> Result<Vec<usize>> {
        self.try_read().context("cannot read the partition map")
    }

    fn try_read(&mut self) -> Result<Vec<usize>> {
        self.connection.get_mut().write_all(b"stats partitions\r\n")?;
        let count = self.stat("count")?.parse()?;
        let hash = self.stat("hash")?;
        ensure!(count > 0 && hash == "crc32", "it has {count} partitions, by {hash:?}");
        let owners = (0..count).map(|partition| self.owner(partition)).collect::<Result<_>>()?;
        let last = self.line()?;
        ensure!(last == "END", "it ends with {last:?}");
        Ok(owners)
    }

    fn owner(&mut self, partition: usize) -> Result<usize> {
        let text = self.stat(&partition.to_string())?;
        let owner = self.servers.iter().position(|server| text.parse() == Ok(*server));
        owner.with_context(|| format!("partition {partition} is on an unknown server, {text:?}"))
    }

    fn stat(&mut self, name: &str) -> Result<String> {
        let line = self.line()?;
        let value = line.strip_prefix(&format!("STAT {name} "));
        value.map(str::to_owned).with_context(|| format!("expected STAT {name}, not {line:?}"))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.connection.read_line(&mut line)? > 0, "the server closed the connection");
        Ok(line.trim_end().to_owned())
    }
}
