//! What surrounds a node's locks. It models `sync/warden.rs`.

use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use yonder_fabric::memory::Key;

use super::clients::{TENANT, TIMEOUT};
use super::lives::Watcher;
use super::network::{Answer, SocketId};
use super::world::{Pid, World};
use crate::ClientId;
use crate::protocol::{Parcel, Party};
use crate::sync::pleas::{Plea, Wish};
use crate::sync::warden_state::{WardenState, Word};

pub type Warden = WardenState<(SocketId, u64), LentWord>;

pub struct LentWord(Key, Rc<AtomicU64>);

impl Word for LentWord {
    fn get(&self) -> &AtomicU64 {
        &self.1
    }

    fn parcel(&self) -> Parcel {
        Parcel { key: self.0, len: 8, location: None }
    }
}

impl World {
    pub fn hear_plea(&mut self, pid: Pid, asker: (SocketId, u64), client: ClientId, plea: Plea) {
        if matches!(plea.wish, Wish::Join { .. }) && !self.nodes[pid].warden.knows(client) {
            self.watch(pid, client, Watcher::Warden);
        }
        let (tag, node) = (self.fresh(), &mut self.nodes[pid]);
        node.warden.hear(&Party { id: client, tenant: TENANT.into() }, plea, asker, || {
            let word = Rc::default();
            node.memory.words.insert(tag, Rc::downgrade(&word));
            Ok(LentWord(Key { slot: 0, tag }, word))
        });
        self.send_verdicts(pid);
    }

    pub fn bury(&mut self, pid: Pid, client: ClientId) {
        self.spawn(pid, async move |thread| {
            thread.node().warden.died(client);
            thread.world().send_verdicts(pid);
            while thread.node().warden.knows(client) {
                match thread.fence_client(client, thread.now() + TIMEOUT).await {
                    Ok(()) => thread.with(|world| {
                        world.count("seen: user of a lock fenced");
                        world.nodes[pid].warden.fenced(client);
                        world.send_verdicts(pid);
                    }),
                    Err(_) => thread.sleep(TIMEOUT / 10).await,
                }
            }
        });
    }

    fn send_verdicts(&mut self, pid: Pid) {
        for ((socket, number), verdict) in std::mem::take(&mut self.nodes[pid].warden.answers) {
            self.answer(socket, number, verdict.map(Answer::Verdict));
        }
    }
}
