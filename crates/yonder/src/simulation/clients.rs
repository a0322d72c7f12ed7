//! The programs: each does random operations until it dies or the faults are over.

use std::time::Duration;

use yonder_fabric::Result;

use super::thread::Thread;
use super::world::{Pid, World, ms};
use crate::ClientId;
use crate::lifecycle::Record;

pub const TENANT: &str = "t";
pub const GUEST: &str = "guest";
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// Few, so that clients meet.
pub const NAMES: [&str; 3] = ["a", "b", "c"];
pub const LOCKS: [&str; 2] = ["x", "y"];

pub struct Client<'a> {
    pub thread: &'a Thread,
    pub id: ClientId,
}

impl World {
    /// A node gets its programs once it has joined. They make a new client when one has ended.
    pub fn start_clients(&mut self, pid: Pid) {
        let host = &mut self.weather.hosts[self.nodes[pid].host];
        if host.has_programs.replace(pid) == Some(pid) {
            return;
        }
        for _ in 0..host.programs {
            self.spawn(pid, async |thread| {
                while thread.with(|world| world.is_stormy()) {
                    let client = Client::new(thread);
                    client.work().await;
                    client.end();
                }
            });
        }
    }
}

impl<'a> Client<'a> {
    pub fn new(thread: &'a Thread) -> Self {
        Self { thread, id: thread.world().start_life(thread.pid) }
    }

    pub fn end(&self) {
        self.thread.world().end_life(self.thread.pid, self.id);
    }

    pub fn check(&self) -> Result<()> {
        self.thread.check(self.id)
    }

    pub fn deadline(&self) -> Duration {
        self.thread.now() + TIMEOUT
    }

    /// A random number below `end`.
    pub fn draw(&self, end: u64) -> u64 {
        self.thread.world().rng.u64(..end)
    }

    pub fn pick<T: Clone>(&self, from: &[T]) -> Option<T> {
        self.thread.world().rng.choice(from).cloned()
    }

    pub fn count(&self, what: &'static str) {
        self.thread.world().count(what);
    }

    async fn work(&self) {
        let (mut handles, lock_share) = (vec![], self.thread.world().weather.lock_share);
        loop {
            self.thread.sleep_up_to(ms(400)).await;
            if self.check().is_err() || !self.thread.world().is_stormy() {
                return;
            }
            let outcome = match self.draw(100) < lock_share {
                true => self.use_lock(self.pick(&LOCKS).unwrap()).await,
                false => self.use_regions(&mut handles).await,
            };
            let mut world = self.thread.world();
            world.log(self.thread.pid, format_args!("client {} gets {outcome:?}", self.id));
        }
    }

    async fn use_regions(&self, handles: &mut Vec<Record>) -> Result<()> {
        let choice = self.draw(if handles.is_empty() { 4 } else { 20 });
        if choice < 4 {
            let name = self.pick(&NAMES).unwrap();
            let record = if choice < 2 { self.create(name).await } else { self.open(name).await };
            handles.truncate(2);
            handles.insert(0, record?);
            return Ok(());
        }
        let index = self.draw(handles.len() as u64) as usize;
        let handle = &mut handles[index];
        match choice {
            4..9 => self.swap_some(handle, false).await,
            9..11 => self.swap_some(handle, true).await,
            11..16 => self.shift(handle).await,
            16..18 => self.grant_or_revoke(handle).await,
            _ => self.free(&mut handles.remove(index)).await,
        }
    }
}
