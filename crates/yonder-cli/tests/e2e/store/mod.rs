//! The key-value store, in each of its designs.

/// Turns functions that take a design into tests named `CASE::DESIGN`.
macro_rules! designs {
    ($($case:ident),+ $(,)?) => { designs!([sep, central, direct]: $($case),+); };
    ($designs:tt: $($case:ident),+ $(,)?) => { $(designs!(@case $case $designs);)+ };
    (@case $case:ident [$($design:ident),+]) => {
        mod $case {$(
            #[test]
            fn $design() {
                super::$case(stringify!($design).parse().unwrap());
            }
        )+}
    };
}

mod basics;
mod client_steps;
mod command;
mod costs;
mod damage;
mod history;
mod linearizable;
mod nodes;
mod opening;
mod server_steps;
mod space;

use rustix::process::Signal;
use yonder::{Client, ErrorKind};
use yonder_store::{DEFAULT_NAME, Design, Status, Store, StoreOptions};

use crate::harness::*;

/// A cluster with a durable store on `n2` and `n3`, unless its flags say otherwise.
struct Depot {
    server: Option<Process>,
    flags: String,
    cluster: Cluster,
}

impl Depot {
    fn start(design: Design) -> Self {
        Self::with(3, "", &format!("--design {design} --on n2,n3"))
    }

    fn with(nodes: usize, node_flags: &str, flags: &str) -> Self {
        let cluster = Cluster::start(nodes, &format!("--data data {node_flags}"));
        let mut depot = Self { server: None, flags: flags.into(), cluster };
        depot.serve();
        depot
    }

    /// Kills the server, if there is one, and starts another on its folder.
    fn serve(&mut self) {
        self.server = None;
        let server = self.spawn_server("first", "");
        server.line_after("store default ready");
        self.server = Some(server);
    }

    fn spawn_server(&self, folder: &str, flags: &str) -> Process {
        let line = format!("store serve --data {folder} --lease 1 {} {flags}", self.flags);
        Process::spawn(&mut self.cluster.command(&line))
    }

    fn standby(&self) -> Process {
        let standby = self.spawn_server("second", "");
        standby.line_after("store default standing by");
        standby
    }

    fn server(&self) -> &Process {
        self.server.as_ref().unwrap()
    }

    fn cut_power(&mut self) {
        self.server = None;
        self.cluster.cut_power();
    }

    fn start_over(&mut self) {
        self.cluster.start_over(3);
        self.serve();
    }

    fn open(&self) -> Store {
        open(&self.cluster.attach("n1"))
    }

    fn status(&self) -> Status {
        yonder_store::Store::status(&self.cluster.attach("n1"), DEFAULT_NAME).unwrap()
    }

    #[track_caller]
    fn await_status(&self, what: &str, good: impl Fn(&Status) -> bool) -> Status {
        until(what, || self.status(), |status| status.open && good(status))
    }
}

#[track_caller]
fn open(client: &Client) -> Store {
    let mut options = StoreOptions::default();
    (options.timeout, options.cursors) = (PATIENCE, 4096);
    Store::open_with(client, DEFAULT_NAME, &options).unwrap()
}

/// Keys, each with a value of its own that also depends on `round`.
fn pairs(count: usize, round: u64, len: usize) -> Vec<(String, Vec<u8>)> {
    (0..count).map(|key| (format!("key {key}"), noise(round << 32 | key as u64, len))).collect()
}

#[track_caller]
fn assert_has(store: &Store, pairs: &[(String, Vec<u8>)]) {
    let keys: Vec<_> = pairs.iter().map(|pair| &pair.0).collect();
    for ((key, expected), value) in pairs.iter().zip(store.get_many(&keys).unwrap()) {
        assert_same(&value.unwrap_or_else(|| panic!("{key} is missing")), expected);
    }
}
