//! What a node keeps for each client, from its start until none of its work can take effect.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use yonder_fabric::memory::Key;
use yonder_fabric::{Error, Result, error};

use super::control::Event;
use super::pipes::Arrival;
use super::shared::Shared;
use super::tenancy::{Counted, Tenant};
use crate::ClientId;
use crate::protocol::{Connection, NodeId, NodeRef, Party, RegionId, RegionRequest, Token};

/// The most services, locks, watches and lent buffers of one client, together.
const MOST_HELD: usize = 1 << 16;

/// How a node speaks to a client unasked. None of it may block.
pub trait Contact: Send + Sync {
    /// A caller has come to one of its services.
    fn arrive(&self, service: Token, arrival: Arrival);

    /// A client that it watches has ended.
    fn ended(&self, watch: Token);

    /// It has been ended. Once this returns, the node posts no more of its work.
    fn end(&self, cause: &Error);
}

#[derive(Clone, Copy)]
pub enum Held {
    Office(u64),
    /// The office of a user of a lock or barrier.
    Seat(u64),
    Watch(ClientId),
    Parcel(Key),
}

pub struct Life {
    pub party: Party,
    pub tenant: Arc<Tenant>,
    /// Whether the node runs it itself.
    pub is_own: bool,
    pub contact: Arc<dyn Contact>,
    pub ended: Arc<AtomicBool>,
    pub state: Mutex<State>,
    /// Held while a thread waits out the client's last work.
    pub settling: Mutex<()>,
    /// Set while a try at that waits for a thread or runs.
    pub is_queued: AtomicBool,
}

#[derive(Default)]
pub struct State {
    held: HashMap<Token, Held>,
    /// The nodes that may hold regions which end with this client.
    tied_at: Vec<NodeRef>,
    /// The nodes that it reaches by link.
    pub linked: Vec<NodeId>,
    /// The nodes that may still be at a fill or copy which it has given up on.
    pub commissioned: Vec<NodeRef>,
    /// One for each of its parcels.
    pub loans: Vec<Counted>,
    /// In a drain, the last region that could not be moved, how many there were, and why the first.
    pub passed_over: Option<(RegionId, u64, Error)>,
    /// The offices that keep its locks from being made anew before it is fenced.
    pub seats: Vec<u64>,
    /// The nodes whose pools it may map or that work for it, each with its pass there once that has come.
    pub passes: Vec<(NodeRef, Option<Key>)>,
    /// The parcels that its end has yet to take back.
    pub parcels: Vec<Key>,
    /// Peers' questions that its end answers.
    mourners: Vec<(Weak<Connection>, u64)>,
}

pub fn fenced() -> Error {
    error!(Fenced, "this client has been fenced, or its node was expelled; make another")
}

impl Life {
    pub fn check(&self) -> Result<()> {
        if self.ended.load(SeqCst) { Err(fenced()) } else { Ok(()) }
    }

    /// If this fails, the caller lets go of what it wanted held.
    pub fn hold(&self, token: Token, held: Held) -> Result<()> {
        let mut state = self.state.lock();
        self.check()?;
        if state.held.len() >= MOST_HELD || state.held.contains_key(&token) {
            return Err(error!(
                Busy,
                "a client can have {MOST_HELD} services, locks, watches and lent buffers"
            ));
        }
        state.held.insert(token, held);
        Ok(())
    }

    pub fn note_ties(&self, nodes: &[NodeRef]) -> Result<()> {
        let mut state = self.state.lock();
        let new: Vec<_> =
            nodes.iter().filter(|node| !state.tied_at.contains(node)).cloned().collect();
        self.check().map(|()| state.tied_at.extend(new))
    }

    pub fn note_link(&self, holder: &NodeRef) -> Result<()> {
        let mut state = self.state.lock();
        let new = Some(holder.id).filter(|id| !state.linked.contains(id));
        self.check().map(|()| state.linked.extend(new))
    }

    /// Notes a node that its end must reach, and returns its pass there if it has one.
    pub fn note_agent(&self, holder: &NodeRef) -> Result<Option<Key>> {
        let mut state = self.state.lock();
        self.check()?;
        let known = state.passes.iter().find(|known| known.0 == *holder).map(|known| known.1);
        state.passes.extend(known.is_none().then(|| (holder.clone(), None)));
        Ok(known.flatten())
    }

    pub fn set_pass(&self, holder: &NodeRef, pass: Key) -> Result<()> {
        let mut state = self.state.lock();
        state
            .passes
            .iter_mut()
            .filter(|known| known.0 == *holder)
            .for_each(|known| known.1 = Some(pass));
        self.check()
    }

    pub fn take(&self, token: Token) -> Option<Held> {
        self.state.lock().held.remove(&token)
    }
}

#[derive(Default)]
pub struct Lives(Mutex<HashMap<ClientId, Arc<Life>>>);

impl Lives {
    pub fn get(&self, id: ClientId) -> Option<Arc<Life>> {
        self.0.lock().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Life>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn forget(&self, id: ClientId) {
        let life = self.0.lock().remove(&id);
        drop(life);
    }

    /// Answers a peer's question once the client has ended.
    pub fn answer_at_end(&self, id: ClientId, connection: &Arc<Connection>, number: u64) {
        if let Some(life) = self.get(id) {
            let mut state = life.state.lock();
            if life.check().is_ok() {
                state.mourners.retain(|(connection, _)| connection.strong_count() > 0);
                return state.mourners.push((Arc::downgrade(connection), number));
            }
        }
        connection.answer(number, Ok(()));
    }
}

impl Shared {
    pub fn start_life(
        &self,
        tenant: Arc<Tenant>,
        contact: Arc<dyn Contact>,
        is_own: bool,
    ) -> Arc<Life> {
        static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);
        // Under this lock, an expulsion either finds the client or has given the node its new id.
        let mut lives = self.lives.0.lock();
        let id = ClientId { node: self.id(), number: LAST_NUMBER.fetch_add(1, Relaxed) + 1 };
        let (party, (ended, state, settling, is_queued)) =
            (Party { id, tenant: tenant.name.clone() }, Default::default());
        let life =
            Arc::new(Life { party, tenant, is_own, contact, ended, state, settling, is_queued });
        lives.insert(id, life.clone());
        life
    }

    /// Ends every client, and then gives the node a new id.
    pub fn start_over(self: &Arc<Self>) {
        let lives = {
            let lives = self.lives.0.lock();
            // No client of the old life may post through a session of the new one.
            lives.values().for_each(|life| life.ended.store(true, SeqCst));
            lives.values().cloned().collect::<Vec<_>>()
        };
        lives.iter().for_each(|life| self.end_life(life));
        let late: Vec<_> = {
            let lives = self.lives.0.lock();
            self.become_another();
            lives.values().cloned().collect()
        };
        late.iter().for_each(|life| self.end_life(life));
    }

    /// Ends a client, without waiting. Repeating that does no harm.
    pub fn end_life(self: &Arc<Self>, life: &Arc<Life>) {
        let id = life.party.id;
        let mut state = life.state.lock();
        life.ended.store(true, SeqCst);
        let (held, mourners) =
            (std::mem::take(&mut state.held), std::mem::take(&mut state.mourners));
        let tied_at = std::mem::take(&mut state.tied_at);
        for held in held.values() {
            match *held {
                Held::Parcel(key) => state.parcels.push(key),
                Held::Seat(number) => state.seats.push(number),
                _ => {}
            }
        }
        drop(state);
        life.contact.end(&fenced());
        for (token, held) in held {
            match held {
                Held::Office(number) => self.close_office(number, None),
                Held::Watch(client) => self.obituaries.cancel(client, id, token),
                Held::Parcel(_) | Held::Seat(_) => {}
            }
        }
        if !tied_at.is_empty() {
            self.send(Event::CleanUp(RegionRequest::ClientGone(id), tied_at));
        }
        for (connection, number) in mourners {
            connection.upgrade().inspect(|connection| connection.answer(number, Ok(())));
        }
        self.obituaries.publish(|client| client == id);
        self.settle_later(life.clone());
    }
}
