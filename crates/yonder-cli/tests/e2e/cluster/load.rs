//! Clients that keep working while a test changes their cluster, and check every byte.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use yonder::{Client, Error, Region, RegionOptions, Result, Target};

use crate::harness::*;

const SLOT: usize = 4 * KIB;
const SLOTS: usize = 24;

/// A thread for each client. It has a region striped over `n1` to `n3`, and calls the service "echo".
pub struct Load {
    workers: Vec<(Arc<AtomicU64>, JoinHandle<Errors>)>,
    stop: Arc<AtomicBool>,
}

/// What one client met.
#[derive(Debug, Default)]
pub struct Errors {
    /// From its open handles. It reconnects after each.
    pub of_handles: Vec<Error>,
    /// From opening and creating, which need the directory.
    pub of_names: Vec<Error>,
}

struct Worker {
    client: Client,
    name: String,
    region: Region,
    echo: Target,
    expected: Vec<u8>,
}

impl Load {
    pub fn start(clients: impl IntoIterator<Item = Client>) -> Self {
        let stop = Arc::<AtomicBool>::default();
        let start = |(index, client): (usize, Client)| {
            let name = format!("load {index}");
            let options = RegionOptions::named(&name).on(["n1", "n2", "n3"]);
            let region = client.create_with((SLOTS * SLOT) as u64, &options).unwrap();
            let (echo, expected) = (client.connect("echo").unwrap(), noise(0, SLOTS * SLOT));
            region.write(0, &expected).unwrap();
            let worker = Worker { client, name, region, echo, expected };
            let (rounds, stop) = (Arc::<AtomicU64>::default(), stop.clone());
            (rounds.clone(), thread::spawn(move || worker.run(&rounds, &stop)))
        };
        Self { workers: clients.into_iter().enumerate().map(start).collect(), stop }
    }

    /// Waits until every client has done a whole round from now on, with no error.
    #[track_caller]
    pub fn await_round(&self) {
        for (rounds, thread) in &self.workers {
            let before = rounds.load(SeqCst);
            let look = || {
                assert!(!thread.is_finished(), "a client of the load has panicked");
                rounds.load(SeqCst)
            };
            until("a round of the load", look, |&now| now >= before + 2);
        }
    }

    pub fn finish(mut self) -> Vec<Errors> {
        self.await_round();
        self.stop.store(true, SeqCst);
        self.workers.drain(..).map(|(_, thread)| thread.join().unwrap()).collect()
    }

    /// Ends the load, and asserts that it met no error at all.
    #[track_caller]
    pub fn finish_unharmed(self) {
        for errors in self.finish() {
            assert!(errors.of_handles.is_empty() && errors.of_names.is_empty(), "{errors:?}");
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

impl Worker {
    fn run(mut self, rounds: &AtomicU64, stop: &AtomicBool) -> Errors {
        let mut errors = Errors::default();
        while !stop.load(SeqCst) {
            if let Err(error) = self.use_handles(rounds.load(SeqCst)) {
                errors.of_handles.push(error);
                errors.of_names.extend(self.reconnect().err());
            } else if let Err(error) = self.use_names() {
                errors.of_names.push(error);
            } else {
                rounds.fetch_add(1, SeqCst);
            }
            // Other tests need the processor too.
            thread::sleep(Duration::from_millis(10));
        }
        errors
    }

    /// A round that failed is repeated with the same bytes, so a write in doubt changes nothing.
    fn use_handles(&mut self, round: u64) -> Result<()> {
        let (offset, bytes) = (round as usize % SLOTS * SLOT, noise(round + 1, SLOT));
        self.region.write(offset as u64, &bytes)?;
        self.expected[offset..][..SLOT].copy_from_slice(&bytes);
        self.check(&self.region)?;
        self.echo.call(&bytes).map(|reply| assert_same(&reply, &bytes))
    }

    fn use_names(&self) -> Result<()> {
        self.check(&self.client.open(&self.name)?)?;
        self.client.create_with(8, &RegionOptions::new())?.free()
    }

    fn check(&self, region: &Region) -> Result<()> {
        let mut bytes = vec![0xEE; self.expected.len()];
        region.read(0, &mut bytes).map(|()| assert_same(&bytes, &self.expected))
    }

    fn reconnect(&mut self) -> Result<()> {
        let client = self.client.reconnect()?;
        (self.region, self.echo) = (client.open(&self.name)?, client.connect("echo")?);
        self.client = client;
        Ok(())
    }
}

/// Serves "echo" from a guest, which outlasts any daemon.
pub fn echo_in_a_guest(cluster: &Cluster) -> Echo {
    Echo::serve("echo", |script| Actor::spawn(cluster, &Door::guest(&cluster.dir()), script))
}

/// A guest of this process, and a client of each of `n1` to `n3`.
pub fn clients_everywhere(cluster: &Cluster) -> [Client; 4] {
    let guest = Door::guest(&cluster.dir()).open().1;
    [guest, cluster.attach("n1"), cluster.attach("n2"), cluster.attach("n3")]
}
