//! `yonder cache` as a cluster, and under bad clients. apps/cache/conformance compares its protocols
//! with memcached's.

mod bad_clients;
mod client;
mod failures;
mod forms;
mod load;
mod memory;
mod scaling;

use std::ops::Deref;

use rustix::process::Signal;
use serde_json::Value;

use self::client::Memcache;
use crate::harness::*;

/// A `yonder cache serve` process.
struct Server {
    process: Process,
    address: String,
}

impl Server {
    #[track_caller]
    fn start(cluster: &Cluster, node: &str, flags: &str) -> Self {
        let line = format!("cache serve --listen {}:0 --via {node} {flags}", cluster.host());
        Self::ready(Process::spawn(&mut cluster.command(&line)))
    }

    #[track_caller]
    fn ready(process: Process) -> Self {
        Self { address: process.line_after("cache ready at "), process }
    }

    fn connect(&self) -> Memcache {
        Memcache::connect(&self.address)
    }

    #[track_caller]
    fn leave(self) {
        self.signal(Signal::TERM);
        self.finish().ok();
    }

    /// Resident bytes, private and shared.
    fn memory(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let lines =
            status.lines().filter(|it| it.starts_with("RssAnon") || it.starts_with("RssShmem"));
        lines
            .map(|line| line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * KIB)
            .sum()
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// Servers on `n1` to `nCOUNT`, once they have even shares of 12 partitions.
fn fleet<const COUNT: usize>(cluster: &Cluster, flags: &str) -> [Server; COUNT] {
    let flags = format!("--partitions 12 {flags}");
    let servers =
        std::array::from_fn(|index| Server::start(cluster, &format!("n{}", index + 1), &flags));
    await_shares(cluster, &[12 / COUNT as u64; COUNT]);
    // It moves nothing here, and returns once every server knows the map.
    cluster.run("cache balance").ok();
    servers
}

fn status(cluster: &Cluster) -> Value {
    cluster.run("cache status --json").json()
}

/// A number of each server, by node.
fn of_servers(status: &Value, field: &str) -> Vec<u64> {
    status["servers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it[field].as_f64().unwrap() as u64)
        .collect()
}

#[track_caller]
fn await_shares(cluster: &Cluster, wanted: &[u64]) {
    until("the shares", || of_servers(&status(cluster), "partitions"), |shares| shares == wanted);
}

fn key(number: usize) -> String {
    format!("key:{number}")
}

fn value(number: usize, len: usize) -> Vec<u8> {
    let word = format!("{number},").into_bytes();
    word.repeat(len.div_ceil(word.len()))[..len].into()
}

/// Splits the first `count` keys into those that `server` owns and the others.
fn keys_of(server: &Server, count: usize) -> (Vec<usize>, Vec<usize>) {
    let map = server.connect().stats("partitions");
    let partition =
        |number| yonder_cache::partition_of(key(number).as_bytes(), map["count"].parse().unwrap());
    (0..count).partition(|&number| map[&partition(number).to_string()] == server.address)
}
