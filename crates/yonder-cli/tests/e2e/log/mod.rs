//! The shared log.

mod basics;
mod command;
mod crowd;
mod damage;
mod durable;
mod lives;
mod space;
mod stopping;
mod writer_steps;

use std::collections::HashMap;
use std::time::Duration;

use yonder::{Client, ErrorKind};
use yonder_log::{Log, LogOptions, Reader};

use crate::harness::*;

/// Two daemons with data folders. Logs go on `n2`, which clients reach by the link under test.
struct Site {
    client: Client,
    door: Door,
    cluster: Cluster,
}

impl Site {
    fn start(setup: Setup) -> Self {
        let cluster = Cluster::start(2, &format!("{} --data data", setup.link.flags()));
        let door = setup.door(&cluster, "n1");
        let site = Self { client: door.open().1, door, cluster };
        let probe = site.client.create_with(8, &yonder::RegionOptions::new().on(["n2"])).unwrap();
        assert_eq!(probe.placement()[0].link, Some(setup.link.kind()));
        site
    }

    /// For what does not depend on the link.
    fn plain() -> Self {
        Self::start(Setup::new(Link::Shm, Kind::Attached))
    }

    fn create(&self, size: usize, options: LogOptions) -> Log {
        Log::create_with(&self.client, "log", size as u64, &options.on("n2")).unwrap()
    }

    fn spawn(&self, script: Script) -> Actor {
        Actor::spawn(&self.cluster, &self.door, script)
    }

    fn cut_power_and_start_over(&mut self) {
        self.cluster.cut_power();
        self.cluster.start_over(2);
        self.client = self.door.open().1;
    }
}

/// Whose transaction it is, and which of theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Id(u32, u32);

impl Id {
    /// One to three entries of about `len` bytes together, all of which follow from the first.
    fn entries(self, len: usize) -> Vec<Vec<u8>> {
        let label = [self.0, self.1, len as u32].map(u32::to_le_bytes).concat();
        let body = noise(u64::from(self.0) << 32 | u64::from(self.1), len);
        let parts = body.chunks(len.div_ceil(1 + self.1 as usize % 2).max(1));
        [label].into_iter().chain(parts.map(Vec::from)).collect()
    }
}

/// The transactions that a reader has given, each checked byte for byte and for its writer's order.
#[derive(Default)]
struct History {
    seen: Vec<(u64, Id)>,
    last: HashMap<u32, u32>,
}

impl History {
    #[track_caller]
    fn of(mut reader: Reader) -> Self {
        let mut history = Self::default();
        history.catch_up(&mut reader);
        history
    }

    #[track_caller]
    fn catch_up(&mut self, reader: &mut Reader) {
        let mut entries = vec![];
        while let Some(entry) = reader.next_entry().unwrap() {
            assert_eq!(entries.is_empty(), entry.position == entry.transaction);
            entries.push(entry.bytes.to_vec());
            if entry.ends_transaction {
                self.add(entry.transaction, &std::mem::take(&mut entries));
            }
        }
        assert!(entries.is_empty(), "a transaction has appeared in part");
    }

    #[track_caller]
    fn add(&mut self, position: u64, entries: &[Vec<u8>]) {
        let [writer, number, len] =
            [0, 4, 8].map(|at| u32::from_le_bytes(entries[0][at..at + 4].try_into().unwrap()));
        let id = Id(writer, number);
        assert!(entries == id.entries(len as usize), "{id:?} at {position} is damaged");
        assert!(self.last.insert(writer, number) < Some(number), "{id:?} is out of order");
        assert!(self.seen.last().is_none_or(|last| last.0 < position));
        self.seen.push((position, id));
    }

    fn position_of(&self, id: Id) -> Option<u64> {
        self.seen.iter().find(|it| it.1 == id).map(|it| it.0)
    }
}

#[track_caller]
fn texts(mut reader: Reader) -> Vec<String> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    std::iter::from_fn(|| reader.next_entry().unwrap().map(|entry| text(entry.bytes))).collect()
}
