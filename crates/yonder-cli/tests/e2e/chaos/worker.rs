//! A client process. Like a program that must survive, it makes a new client when it loses one.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, panic, process, thread};

use yonder::{AttachOptions, Client, ClientId, ErrorKind, Node, NodeOptions};

use super::journal::{Event, Journal, Span, Time, Work, now};
use super::tables::Tables;
use super::world::{WORKERS, daemon_name, directory_address};
use super::{atomics, bytes, calls, tables};
use crate::harness::{Kind, MIB, Parent, Router};

/// The timeout of every call: well below a lease, so that calls give up while a node is a member.
pub const TIMEOUT: Duration = Duration::from_secs(1);

/// One client of a worker, and what its threads share.
pub struct Life<'a> {
    pub worker: usize,
    pub client: Client,
    pub journal: &'a Journal,
    pub tables: Tables,
    /// How many of its changes may still happen.
    doubts: Mutex<usize>,
    /// The worker's earlier clients that are not fenced yet.
    forebears: Mutex<Vec<ClientId>>,
    is_over: AtomicBool,
}

/// The main function of a worker, which runs in the test's folder until it is killed.
pub fn run(parent: &mut Parent) {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(101);
    }));
    let worker: usize = parent.hear();
    let journal = Journal::open(&parent.hear::<PathBuf>());
    let mut node = None;
    loop {
        match journal.time(Work::Start, 0, || connect(worker, &mut node)) {
            Ok(client) => Life::new(worker, client, &journal).live(),
            Err(_) => thread::sleep(Duration::from_millis(200)),
        }
    }
}

fn connect(worker: usize, node: &mut Option<Node>) -> yonder::Result<Client> {
    let (host, kind) = WORKERS[worker];
    let dir = PathBuf::from(daemon_name(host));
    if kind == Kind::Attached {
        let mut options = AttachOptions::default();
        options.dir = Some(dir);
        return Client::attach(&options);
    }
    let node = match node {
        Some(node) => node,
        None => {
            let mut options = NodeOptions::guest();
            (options.dir, options.key_file) = (dir, Some("key".into()));
            (options.join, options.join_timeout) = (vec![directory_address()], Some(TIMEOUT));
            options.listen = format!("{}:0", Router::address(host));
            options.memory = Some(64 * MIB as u64);
            node.insert(Node::start(options)?)
        }
    };
    Ok(node.client())
}

impl<'a> Life<'a> {
    fn new(worker: usize, client: Client, journal: &'a Journal) -> Self {
        let saved = fs::read(clients_file(worker)).ok();
        let forebears = saved.map_or(vec![], |json| serde_json::from_slice(&json).unwrap());
        Self {
            worker,
            client: client.with_timeout(TIMEOUT),
            journal,
            tables: Tables::default(),
            doubts: Mutex::default(),
            forebears: Mutex::new(forebears),
            is_over: AtomicBool::new(false),
        }
    }

    fn live(self) {
        self.save_clients();
        let jobs: [fn(&Life); _] = [
            |life| life.resolve_doubts(),
            tables::tend,
            tables::shuffle,
            atomics::race,
            atomics::take_turns,
            atomics::swap_record,
            bytes::write_and_read,
            calls::serve,
            calls::call,
        ];
        thread::scope(|scope| {
            for job in jobs {
                let life = &self;
                scope.spawn(move || job(life));
            }
        });
        self.journal.close(self);
    }

    /// Sleeps until the clock next reaches a multiple of `period`, as every worker does, so that
    /// a light load still collides. Returns that multiple, or `None` once the client is lost.
    pub fn tick(&self, period: Duration) -> Option<u64> {
        let (period, start) = (period.as_micros() as Time, now());
        thread::sleep(Duration::from_micros(period - start % period));
        (!self.is_over()).then_some(start / period)
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    /// Makes a call as [`Journal::time`] does, and notices if the client is lost.
    pub fn attempt<T>(
        &self,
        work: Work,
        target: usize,
        call: impl FnOnce() -> yonder::Result<T>,
    ) -> yonder::Result<T> {
        self.journal.time(work, target, call).inspect_err(|error| {
            self.is_over.fetch_or(error.kind() == ErrorKind::Fenced, SeqCst);
            let is_change = matches!(work, Work::Atomic | Work::Write);
            *self.doubts.lock().unwrap() += usize::from(is_change && error.may_have_happened());
        })
    }

    /// How many changes of this worker, or earlier clients of it, may still take effect.
    pub fn doubts(&self) -> usize {
        *self.doubts.lock().unwrap() + self.forebears.lock().unwrap().len()
    }

    fn resolve_doubts(&self) {
        while self.tick(Duration::from_millis(250)).is_some() {
            let (doubts, start) = (*self.doubts.lock().unwrap(), now());
            if doubts > 0 && self.attempt(Work::Settle, 0, || self.client.settle()).is_ok() {
                let (client, span) = (self.client.id(), Span::since(start));
                self.journal.note(&Event::Settled { client, span });
                *self.doubts.lock().unwrap() -= doubts;
            }
            let forebear = self.forebears.lock().unwrap().last().copied();
            if let Some(client) = forebear
                && self.attempt(Work::Fence, 0, || self.client.fence(client)).is_ok()
            {
                self.journal.note(&Event::Fenced { client, by: self.client.id(), at: now() });
                self.forebears.lock().unwrap().pop();
                self.save_clients();
            }
            self.is_over.fetch_or(self.has_lost_daemon(), SeqCst);
        }
    }

    /// A buffer involves no node but the client's own.
    fn has_lost_daemon(&self) -> bool {
        let buffer = self.attempt(Work::Probe, 0, || self.client.buffer(8).map(drop));
        buffer.is_err_and(|error| error.kind() == ErrorKind::Unreachable)
    }

    /// Tells the worker's next client, in this process or another, whom to fence.
    fn save_clients(&self) {
        let mut clients = self.forebears.lock().unwrap().clone();
        clients.push(self.client.id());
        let path = clients_file(self.worker);
        let draft = Path::new(&path).with_extension("new");
        fs::write(&draft, serde_json::to_vec(&clients).unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }
}

fn clients_file(worker: usize) -> String {
    format!("clients-{worker}.json")
}
