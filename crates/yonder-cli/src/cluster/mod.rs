//! Daemons n1, n2, ... on this machine, as children of this process.

mod folder;
pub mod reach;

use std::ffi::OsString;
use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};

pub use self::folder::{Folder, live_nodes};
use crate::config::ConfigArgs;
use crate::node::READY_AT;
use crate::options::{NodeArgs, flag};
use crate::output::{ERROR_PREFIX, note};
use crate::process::{Process, this_program, wait_for};

/// Long enough for many nodes on an emulated machine.
const START_PATIENCE: Duration = Duration::from_secs(60);
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Stops its nodes when dropped.
pub struct Cluster {
    /// The first serves the directory.
    daemons: Vec<Daemon>,
    address: String,
    folder: Folder,
}

impl Cluster {
    /// Returns once all `count` nodes have joined.
    pub fn start(folder: Folder, count: u16, node: &NodeArgs) -> Result<Self> {
        Self::start_with(folder, count, node, &ConfigArgs::default())
    }

    /// Starts in a temporary folder, with a configuration file there that holds `config`.
    pub fn configured(count: u16, node: &NodeArgs, config: &str) -> Result<Self> {
        let folder = Folder::temporary()?;
        let path = folder.path().join("config.toml");
        fs::write(&path, config).with_context(|| format!("cannot write {path:?}"))?;
        Self::start_with(folder, count, node, &ConfigArgs { shared: false, config: Some(path) })
    }

    pub fn start_with(
        folder: Folder,
        count: u16,
        node: &NodeArgs,
        config: &ConfigArgs,
    ) -> Result<Self> {
        let flags: Vec<_> = node.to_flags().chain(config.to_flags()).collect();
        let mut first = Daemon::spawn(1, &folder, None, &flags)?;
        let address = first.wait_until_ready()?;
        let mut cluster = Self { daemons: vec![first], address, folder };
        cluster.grow(count - 1, &flags)?;
        Ok(cluster)
    }

    /// Adds `count` nodes, and returns their names once they have joined.
    pub fn grow(&mut self, count: u16, flags: &[OsString]) -> Result<Vec<String>> {
        let old = self.daemons.len();
        for number in (1..=count).map(|index| old as u16 + index) {
            self.daemons.push(Daemon::spawn(number, &self.folder, Some(&self.address), flags)?);
        }
        let ready = |daemon: &mut Daemon| daemon.wait_until_ready().map(|_| daemon.name.clone());
        self.daemons[old..].iter_mut().map(ready).collect()
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.daemons.iter().map(|daemon| daemon.process.id())
    }

    /// The name of the node with this number, counted from 1.
    pub fn node_name(number: u16) -> String {
        format!("n{number}")
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// Where further nodes can join.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn signal(&mut self, signal: Signal) {
        self.daemons.iter_mut().for_each(|daemon| daemon.process.signal(signal));
    }

    /// Tells the user of each node that has ended since the last call.
    pub fn report_deaths(&mut self) {
        for Daemon { name, log, process, mourned } in &mut self.daemons {
            if let (false, Ok(Some(status))) = (*mourned, process.status()) {
                note(format_args!("node {name} has ended ({status}); its log is {log:?}"));
                *mourned = true;
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // The others need the directory to leave in good order.
        Process::stop_all(self.daemons.drain(1..).map(|daemon| daemon.process), STOP_GRACE);
        Process::stop_all(self.daemons.drain(..).map(|daemon| daemon.process), STOP_GRACE);
    }
}

struct Daemon {
    name: String,
    log: PathBuf,
    process: Process,
    mourned: bool,
}

impl Daemon {
    fn spawn(number: u16, folder: &Folder, join: Option<&str>, flags: &[OsString]) -> Result<Self> {
        let name = Cluster::node_name(number);
        let (log, log_file) = folder.create_log(&name)?;
        let mut command = this_program()?;
        command.args(["node", "--name", &name, "--dir"]).arg(folder.path());
        // The directory would otherwise wait for the members of the folder's last cluster.
        command.arg(flag("join", join).unwrap_or_else(|| "--forget-members".into())).args(flags);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log_file);
        Ok(Self { name, log, process: Process::background(&mut command)?, mourned: false })
    }

    /// Returns the node's address.
    fn wait_until_ready(&mut self) -> Result<String> {
        let mut stdout = self.process.take_stdout().context("the node's output is not piped")?;
        rustix::io::ioctl_fionbio(&stdout, true)?;
        let mut line = Vec::new();
        let address = wait_for(START_PATIENCE, || {
            if let Some(status) = self.process.status()? {
                let cause = self.last_words().unwrap_or_else(|| status.to_string());
                bail!("node {} failed to start: {cause}", self.name);
            }
            match stdout.read_to_end(&mut line) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
                _ => Ok(address_in(&String::from_utf8_lossy(&line)).map(str::to_owned)),
            }
        })?;
        address.with_context(|| {
            let cause = self.last_words().unwrap_or_else(|| "its log is empty".to_owned());
            format!("node {} has not joined after {START_PATIENCE:?}: {cause}", self.name)
        })
    }

    /// The error that the node ended with, or else the end of its log.
    fn last_words(&self) -> Option<String> {
        let log = fs::read_to_string(&self.log).ok()?;
        let error = log.lines().rev().find_map(|line| line.strip_prefix(ERROR_PREFIX));
        error.or(log.lines().last()).map(str::to_owned)
    }
}

fn address_in(line: &str) -> Option<&str> {
    Some(line.strip_suffix('\n')?.split_once(READY_AT)?.1)
}
