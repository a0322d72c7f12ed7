//! What a client does with a lock. It models `sync/lock.rs`, `sync/seat.rs` and `node/offices.rs`.

use std::time::Duration;

use yonder_fabric::memory::Key;
use yonder_fabric::{ErrorKind, Result, error};

use super::clients::{Client, TENANT, TIMEOUT};
use super::lives::{RETRY_INTERVAL, Watcher};
use super::memory::Work;
use super::network::{Answer, Ask};
use super::oracle::Grant;
use super::world::ms;
use crate::protocol::{Admits, DirectoryRequest, Entry, FullName, Home, Kind, NodeRef};
use crate::sync::lock_state::{COUNT_SHIFT, TAKEN, released, taking};
use crate::sync::pleas::{Plea, Verdict, Wish};
use crate::{Address, ClientId};

struct Seat<'a> {
    client: &'a Client<'a>,
    lock: &'static str,
    home: NodeRef,
    token: u64,
}

/// What the warden has said of a seat.
struct Seated {
    number: u16,
    base: u64,
    key: Key,
}

pub fn listed_name(lock: &str) -> FullName {
    format!("{TENANT}/lock/{lock}/").into()
}

impl Client<'_> {
    /// Opens a lock, takes it a few times, and closes it.
    pub async fn use_lock(&self, lock: &'static str) -> Result<()> {
        let outcome = self.use_listed(lock).await;
        if self.check().is_ok() {
            self.thread.world().delist(self.thread.pid, self.id);
        }
        outcome
    }

    async fn use_listed(&self, lock: &'static str) -> Result<()> {
        let (thread, deadline) = (self.thread, self.deadline());
        let Kind::Kept(home) = self.enlist(listed_name(lock), self.propose_home()?).await? else {
            panic!("lock {lock} is listed as a service");
        };
        for &node in &home.unfenced {
            self.count("seen: lock made anew after a user's node");
            thread.shut_out_everywhere(node, deadline).await?;
        }
        thread.world().watch(thread.pid, ClientId::of_node(home.node.id), Watcher::Client(self.id));
        let seat = Seat { client: self, lock, home: home.node, token: thread.world().fresh() };
        let outcome = seat.take_turns(home.stamp).await;
        let _ = seat.insist(Wish::Leave).await;
        outcome
    }

    /// The product's hash mostly gives the same daemon, but not once one is drained, say.
    fn propose_home(&self) -> Result<Kind> {
        let mut daemons = self.daemons();
        let node = if self.draw(3) == 0 { self.pick(&daemons) } else { daemons.pop() };
        let node = node.ok_or_else(|| error!(OutOfMemory, "no daemon is up"))?;
        Ok(Kind::Kept(Home { node, stamp: 0, unfenced: vec![] }))
    }

    pub async fn enlist(&self, name: FullName, kind: Kind) -> Result<Kind> {
        let (thread, pid) = (self.thread, self.thread.pid);
        let address = Address { node: self.id.node, number: thread.world().fresh() };
        let (node_name, admits) = (thread.node().me.name.clone(), Admits::default());
        let entry = Entry { address, client: self.id, node_name, admits };
        self.check()?;
        let directory = thread.world().directory(pid)?;
        let enlist = DirectoryRequest::Enlist(Box::new((name.clone(), kind, entry.clone())));
        let answer =
            thread.ask_on::<Kind>(directory, Ask::Directory(enlist), self.deadline()).await;
        let mut world = thread.world();
        let is_current = world.directory(pid).ok() == Some(directory);
        match (answer, world.nodes[pid].lives.get_mut(&self.id).filter(|_| is_current)) {
            (Ok(kind), Some(life)) => Ok(life.listed.insert((name, kind, entry)).1.clone()),
            (Err(refusal), _) if !refusal.may_have_happened() => {
                if refusal.kind() == ErrorKind::Busy {
                    world.count("seen: lock outlives its home");
                }
                Err(refusal)
            }
            _ => {
                let delist = Ask::Directory(DirectoryRequest::Delist(name, address));
                world.ask_then(directory, delist, |_, _| {});
                Err(error!(Unreachable, "touch was lost"))
            }
        }
    }
}

impl Seat<'_> {
    async fn take_turns(&self, stamp: u64) -> Result<()> {
        let join = Wish::Join { name: self.lock.into(), stamp, parties: None };
        let mut seated = seated(self.ask(join, TIMEOUT).await?);
        for _ in 0..=self.client.draw(3) {
            if let Err(cause) = self.take_turn(&seated).await {
                self.client.count("seen: seat reset");
                seated = self::seated(self.insist(Wish::Reset).await.map_err(|_| cause)?);
            }
        }
        Ok(())
    }

    async fn take_turn(&self, &Seated { number, base, key }: &Seated) -> Result<()> {
        let (client, thread) = (self.client, self.client.thread);
        client.count("operation: acquire");
        let take = Work::AddIfClear { key, mask: TAKEN, addend: taking(number) };
        let former = thread.post(client.id, &self.home, take, thread.now() + ms(500)).await?;
        let word = if former & TAKEN == 0 {
            former + taking(number)
        } else {
            let (wish, patience) = (Wish::Acquire { wait: client.draw(5) > 0 }, client.draw(5000));
            let Verdict::Granted { word, dead_holder } = self.ask(wish, ms(patience)).await? else {
                return Ok(());
            };
            client.count("seen: lock granted by the warden");
            dead_holder.inspect(|_| client.count("seen: lock taken from a dead holder"));
            word
        };
        self.hold(Grant {
            lock: self.lock,
            holder: client.id,
            number: base + (word >> COUNT_SHIFT),
        })
        .await;
        let release = Work::CompareSwap { key, expected: word, new: released(word) };
        if thread.post(client.id, &self.home, release, thread.now() + ms(500)).await? != word {
            self.ask(Wish::Release, TIMEOUT).await?;
        }
        Ok(())
    }

    /// A program whose write may yet happen must not unlock. This one dies, and leaves it to the fence.
    async fn hold(&self, grant: Grant) {
        let (client, thread) = (self.client, self.client.thread);
        thread.world().check_grant(thread.pid, grant);
        thread.world().tempt(thread.pid);
        let writes = if client.draw(10) == 0 { 20 } else { client.draw(3) };
        for _ in 0..writes {
            thread.sleep_up_to(ms(30 * writes)).await;
            let Some(node) = client.pick(&client.daemons()) else { break };
            let deadline = thread.now() + ms(10 + client.draw(2000));
            match thread.post(client.id, &node, Work::Guarded(grant), deadline).await {
                Err(cause) if cause.may_have_happened() => client.end(),
                _ => {}
            }
            if client.check().is_err() {
                break;
            }
        }
        thread.world().note_release(grant);
    }

    fn is_home_lost(&self) -> Result<bool> {
        let mut world = self.client.thread.world();
        Ok(world.life(self.client.thread.pid, self.client.id)?.lost_homes.contains(&self.home.id))
    }

    async fn ask(&self, wish: Wish, patience: Duration) -> Result<Verdict> {
        let thread = self.client.thread;
        if self.is_home_lost()? {
            return Err(error!(Stale, "its home is down"));
        }
        let session = thread.session(&self.home, self.client.deadline()).await?;
        self.client.check()?;
        let plea = Ask::Plea(self.client.id, Plea { seat: self.token, wish });
        match thread.call(session, plea, thread.now() + patience).await? {
            Answer::Verdict(verdict) => Ok(verdict),
            other => panic!("{other:?} is no verdict"),
        }
    }

    async fn insist(&self, wish: Wish) -> Result<Verdict> {
        loop {
            match self.ask(wish.clone(), TIMEOUT).await {
                Err(_) if !self.is_home_lost()? => self.client.thread.sleep(RETRY_INTERVAL).await,
                outcome => return outcome,
            }
        }
    }
}

fn seated(verdict: Verdict) -> Seated {
    let Verdict::Seated { number, base, word } = verdict else { panic!("{verdict:?} is no seat") };
    Seated { number, base, key: word.key }
}
