//! Daemons, each a `yonder node` process.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::process;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::Signal;
use yonder::{Client, NodeState, NodeStatus};

use super::{Door, Outcome, Process, Scratch, until};

/// Daemons that share a [`Scratch`] folder. `n1` serves the directory.
pub struct Cluster {
    daemons: BTreeMap<String, Daemon>,
    /// What stands in place of `yonder` for some of them.
    programs: BTreeMap<String, Vec<String>>,
    host: Ipv4Addr,
    scratch: Scratch,
}

struct Daemon {
    /// None once it has been killed or stopped.
    process: Option<Process>,
    address: String,
    flags: String,
}

impl Cluster {
    /// A cluster with no nodes yet.
    pub fn empty() -> Self {
        Self {
            daemons: BTreeMap::new(),
            programs: BTreeMap::new(),
            host: own_host(),
            scratch: Scratch::new(),
        }
    }

    /// Nodes `n1` to `nCOUNT`, all with the same `flags`.
    pub fn start(count: usize, flags: &str) -> Self {
        let mut cluster = Self::empty();
        cluster.launch_all(count, flags);
        cluster
    }

    fn launch_all(&mut self, count: usize, flags: &str) {
        self.launch("n1", flags);
        self.await_ready("n1");
        let others: Vec<_> = (2..=count).map(|number| format!("n{number}")).collect();
        let flags = format!("--join {} {flags}", self.address("n1"));
        others.iter().for_each(|name| self.launch(name, &flags));
        others.iter().for_each(|name| self.await_ready(name));
    }

    /// Kills every node at one moment, and deletes the cluster's folder with its key and directory.
    pub fn cut_power(&mut self) {
        let running = self.daemons.values().flat_map(|daemon| &daemon.process);
        running.for_each(|process| process.signal(Signal::STOP));
        self.daemons.values_mut().for_each(|daemon| daemon.process = None);
        std::fs::remove_dir_all(self.dir()).unwrap();
    }

    /// Starts `n1` to `nCOUNT` after that, on new ports, with the flags that `n1` had.
    pub fn start_over(&mut self, count: usize) {
        self.launch_all(count, &self.daemons["n1"].flags.clone());
    }

    /// The same with the directory in etcd, whose options are among the `flags`.
    pub fn start_in_etcd(count: usize, flags: &str) -> Self {
        let mut cluster = Self::empty();
        for name in (1..=count).map(|number| format!("n{number}")) {
            cluster.launch(&name, flags);
            cluster.await_ready(&name);
        }
        cluster
    }

    /// Adds a node that joins through `n1`.
    pub fn add(&mut self, name: &str, flags: &str) {
        self.launch(name, &format!("--join {} {flags}", self.address("n1")));
        self.await_ready(name);
    }

    /// From now on, starts the node `name` with these words in place of `yonder`.
    pub fn set_program(&mut self, name: &str, words: &[impl ToString]) {
        self.programs.insert(name.into(), words.iter().map(ToString::to_string).collect());
    }

    /// Starts a node on a free port, and does not wait for it.
    pub fn launch(&mut self, name: &str, flags: &str) {
        self.launch_at(name, &format!("{}:0", self.host), flags);
    }

    pub fn launch_at(&mut self, name: &str, address: &str, flags: &str) {
        let line = format!("node --name {name} --listen {address} {flags}");
        let mut command = self.command(&line);
        if let Some([program, words @ ..]) = self.programs.get(name).map(Vec::as_slice) {
            command = self.program(program.as_ref());
            command.args(words).args(line.split_whitespace());
        }
        let process = Some(Process::spawn(&mut command));
        let daemon = Daemon { process, address: address.into(), flags: flags.into() };
        self.daemons.insert(name.into(), daemon);
    }

    #[track_caller]
    pub fn await_ready(&mut self, name: &str) {
        let address = self.process(name).line_after(&format!("{name} ready at "));
        self.daemons.get_mut(name).unwrap().address = address;
    }

    pub fn host(&self) -> Ipv4Addr {
        self.host
    }

    pub fn address(&self, name: &str) -> String {
        self.daemons[name].address.clone()
    }

    pub fn process(&self, name: &str) -> &Process {
        self.daemons[name].process.as_ref().expect("the node is not running")
    }

    /// Returns once the process is gone, which the other nodes may not know yet.
    pub fn kill(&mut self, name: &str) {
        self.daemons.get_mut(name).unwrap().process = None;
    }

    /// Asks the node to leave, and waits for its end.
    pub fn stop(&mut self, name: &str) -> Outcome {
        self.process(name).signal(Signal::TERM);
        let outcome = self.process(name).finish();
        self.kill(name);
        outcome
    }

    /// Starts a killed or stopped node again, with the same address and flags.
    pub fn restart(&mut self, name: &str) {
        let daemon = self.daemons.remove(name).unwrap();
        self.launch_at(name, &daemon.address, &daemon.flags);
        self.await_ready(name);
    }

    /// Freezes a node. Resume it within its lease of 5 s unless it is meant to be expelled.
    pub fn pause(&self, name: &str) {
        self.process(name).pause();
    }

    pub fn resume(&self, name: &str) {
        self.process(name).signal(Signal::CONT);
    }

    /// A new client of the daemon `via`.
    #[track_caller]
    pub fn attach(&self, via: &str) -> Client {
        Door::attached(&self.dir(), via).open().1
    }

    /// Waits until `observer` sees the node in `state`.
    #[track_caller]
    pub fn await_state(&self, observer: &Client, name: &str, state: NodeState) {
        let wanted = |node: &NodeStatus| node.name == name && node.state == state;
        until(
            &format!("{name} being {state}"),
            || observer.status(),
            |status| status.as_ref().is_ok_and(|status| status.nodes.iter().any(wanted)),
        )
        .unwrap();
    }
}

/// A loopback address that no other test has, so that none can take a dead process's port.
pub(super) fn own_host() -> Ipv4Addr {
    static COUNT: AtomicU16 = AtomicU16::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    let [b, c, d] = [process::id() % 250, u32::from(count / 250), u32::from(count % 250)];
    Ipv4Addr::new(127, 1 + b as u8, c as u8, 1 + d as u8)
}

impl Deref for Cluster {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}
