//! The contenders' servers, as child processes with one thread for requests.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;

use super::PATIENCE;
use super::items::Request;
use super::load::{Each, Load};
use super::protocol::Protocol;
use crate::bench::program::{Run, free_port, is_installed, is_listening};
use crate::bench::usage;
use crate::cluster::{Cluster, Folder};
use crate::options::NodeArgs;
use crate::output::note;
use crate::process::{this_program, wait_for};

const READY_AT: &str = "cache ready at ";

#[derive(Clone, Copy, PartialEq)]
pub enum Rival {
    Memcached,
    Redis,
}

impl Rival {
    /// Those that are installed.
    pub fn find() -> Vec<Self> {
        [Self::Memcached, Self::Redis].into_iter().filter_map(Self::installed).collect()
    }

    /// If it is not, tells the user how to get it.
    pub fn installed(self) -> Option<Self> {
        let program = self.program();
        if is_installed(program) {
            return Some(self);
        }
        note(format_args!(
            "{program} is not on PATH, so it is left out; on Debian, `apt install {program}`"
        ));
        None
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Memcached => "memcached",
            Self::Redis => "Redis",
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Memcached => "memcached",
            Self::Redis => "redis-server",
        }
    }

    /// `Redis 7.0.15`
    pub fn version(self) -> Result<String> {
        let text = finish(Command::new(self.program()).arg("--version"))
            .with_context(|| format!("{} does not run", self.program()))?;
        let number = text.split([' ', '=', '\n']).find(|word| word.starts_with(char::is_numeric));
        Ok(format!("{} {}", self.name(), number.unwrap_or("of an unknown version")))
    }

    fn command(self, port: u16, memory: u64) -> Command {
        let flags = match self {
            // It refuses to run as root without -u, and otherwise ignores it.
            Self::Memcached => format!("-l 127.0.0.1 -p {port} -t 1 -m {} -u root", memory >> 20),
            Self::Redis => format!(
                "--bind 127.0.0.1 --port {port} --maxmemory {memory} \
                 --maxmemory-policy allkeys-lru --dbfilename none-{port} --save"
            ),
        };
        let mut command = Command::new(self.program());
        command.args(flags.split(' ')).args((self == Self::Redis).then_some(""));
        command
    }
}

pub struct Server {
    /// `None` for Yonder's.
    pub rival: Option<Rival>,
    pub address: SocketAddr,
    run: Run,
    /// After `run`, so that it outlives the server.
    daemon: Option<Daemon>,
}

/// A daemon that has no other work, so that what it uses can be charged to its server.
struct Daemon {
    cluster: Cluster,
    memory_before: f64,
}

impl Server {
    /// Yonder's and then each rival's, all limited to `memory` bytes.
    pub fn start_all(rivals: &[Rival], memory: u64, node: &NodeArgs) -> Result<Vec<Self>> {
        let cluster = Cluster::start(Folder::temporary()?, 1, node)?;
        let memory_before = cluster.pids().map(usage::memory).sum::<Result<_>>()?;
        let ours = Self::attach(&cluster, &Cluster::node_name(1), memory)?;
        let ours = Self { daemon: Some(Daemon { cluster, memory_before }), ..ours };
        let theirs = rivals.iter().map(|rival| Self::start_rival(*rival, memory));
        [Ok(ours)].into_iter().chain(theirs).collect()
    }

    /// One of Yonder's, on a node of `cluster`.
    pub fn attach(cluster: &Cluster, node: &str, memory: u64) -> Result<Self> {
        let mut command = this_program()?;
        command.args(["cache", "serve", "--dir"]).arg(cluster.dir());
        command.args(["--listen", "127.0.0.1:0", "--threads", "1", "--via", node]);
        Self::start(None, command.arg(format!("--memory={memory}")), |run| {
            let output = run.output()?;
            let line = output.split_once(READY_AT).and_then(|(_, rest)| rest.split_once('\n'));
            Ok(line.map(|(address, _)| address.parse()).transpose()?)
        })
    }

    /// To Redis, a `memory` of 0 is no limit.
    pub fn start_rival(rival: Rival, memory: u64) -> Result<Self> {
        let port = free_port()?;
        Self::start(Some(rival), &mut rival.command(port, memory), |_| {
            Ok(is_listening(port).then_some((Ipv4Addr::LOCALHOST, port).into()))
        })
    }

    fn start(
        rival: Option<Rival>,
        command: &mut Command,
        ready: impl Fn(&mut Run) -> Result<Option<SocketAddr>>,
    ) -> Result<Self> {
        let mut run = Run::start(command)?;
        let address = run.wait_until(name(rival), PATIENCE, ready)?;
        Ok(Self { rival, address, run, daemon: None })
    }

    /// Connects `clients`, and lets `work` drive them. An error names the server.
    pub fn drive<T>(
        &mut self,
        clients: usize,
        work: impl FnOnce(&mut Load) -> Result<T>,
    ) -> Result<T> {
        let protocol =
            if self.rival == Some(Rival::Redis) { Protocol::Resp } else { Protocol::Text };
        let load = Load::connect(protocol, &[self.address], clients);
        let result = load.and_then(|mut load| work(&mut load));
        self.check_alive()?;
        result.with_context(|| format!("cannot measure {}", name(self.rival)))
    }

    /// Makes each request once. None may fail.
    pub fn request(&mut self, requests: impl Iterator<Item = Request>) -> Result<()> {
        self.drive(2, |load| load.run(&mut Each(requests))).map(drop)
    }

    pub fn check_alive(&mut self) -> Result<()> {
        match self.run.process.status()? {
            Some(status) => {
                bail!("{} ended ({status}): {}", name(self.rival), self.run.last_line()?)
            }
            None => Ok(()),
        }
    }

    /// Its process, and its daemon's.
    pub fn pids(&self) -> Vec<Pid> {
        let daemon = self.daemon.iter().flat_map(|daemon| daemon.cluster.pids());
        daemon.chain([self.run.process.id()]).collect()
    }

    /// All of its resident memory, and what its daemon has grown by.
    pub fn memory(&self) -> Result<f64> {
        Ok(usage::memory(self.run.process.id())? + self.daemon_growth()?)
    }

    pub fn daemon_growth(&self) -> Result<f64> {
        let Some(Daemon { cluster, memory_before }) = &self.daemon else { return Ok(0.0) };
        Ok(cluster.pids().map(usage::memory).sum::<Result<f64>>()? - memory_before)
    }
}

fn name(rival: Option<Rival>) -> &'static str {
    rival.map_or("Yonder's cache", Rival::name)
}

/// A memory limit under which no contender evicts any of `keys` usual items.
pub fn room_for(keys: u32) -> u64 {
    (u64::from(keys) * 384 + (64 << 20)).next_multiple_of(1 << 20)
}

/// Runs `command` to its end, and returns what it printed.
fn finish(command: &mut Command) -> Result<String> {
    let mut run = Run::start(command)?;
    let status = wait_for(PATIENCE, || Ok(run.process.status()?))?;
    let status = status.with_context(|| format!("it has not finished after {PATIENCE:?}"))?;
    ensure!(status.success(), "{}", run.last_line()?);
    run.output()
}
