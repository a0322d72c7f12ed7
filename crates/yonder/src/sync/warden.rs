//! The service that keeps a daemon's locks and barriers. It starts with the first of them.

use std::collections::{BTreeMap, HashMap, VecDeque, hash_map};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use yonder_fabric::memory::Block;
use yonder_fabric::wait::{Deadline, waker_from};
use yonder_fabric::{Context, Result, error};

use super::Death;
use super::barrier_state::BarrierState;
use super::lock_state::{COUNT_SHIFT, LockState};
use super::pleas::{Plea, Verdict, Wish};
use crate::client::DEFAULT_TIMEOUT;
use crate::node::Shared;
use crate::protocol::{NodeId, Parcel};
use crate::{Client, ClientId, Request, ServiceOptions};

const MOST_SEATS: usize = 1 << 16;
const MOST_BEREAVED: usize = 4096;

/// A tenant, a name, and for a barrier the stamp of that name's entry in the directory.
///
/// A lock's entry goes when its last user dies, which is before that user is fenced. Whoever makes
/// the next entry must therefore find the same lock here.
type Key = (Arc<str>, String, Option<u64>);

struct Warden {
    shared: Arc<Shared>,
    client: Client,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    kept: HashMap<Key, Kept>,
    users: HashMap<ClientId, User>,
    /// For each tenant, the highest fencing number of the locks that have gone from here.
    highest: HashMap<Arc<str>, u64>,
    /// The latest locks to go from here whose next holders are still to be told of a dead one.
    bereaved: VecDeque<(Key, ClientId)>,
}

enum Kept {
    Lock(LockState<Request>, Word),
    Barrier(BarrierState<Request>),
}

struct User {
    /// By the client's number for each: where it is, and its number there.
    seats: BTreeMap<u64, (Key, u64)>,
    has_died: bool,
    death: Death,
}

/// A lock's word, in its tenant's pool.
struct Word {
    block: Arc<Block>,
    parcel: Parcel,
    base: u64,
    shared: Arc<Shared>,
}

/// Returns the life of the node that it serves.
pub fn start_warden(shared: &Arc<Shared>) -> Result<NodeId> {
    let client = Client::embedded(shared, None, shared.tenant.clone());
    let (node, service) =
        (client.id().node, client.serve_with(&ServiceOptions::new().allow_all().max_len(1 << 10))?);
    let warden = Arc::new(Warden { shared: shared.clone(), client, state: Mutex::default() });
    let thread = std::thread::Builder::new().name("yonder-warden".into()).spawn(move || {
        // The node's stop or expulsion ends the service.
        while let Ok(offer) = service.receive_offer() {
            // Pulling would let one client's pause hold up all locks.
            if offer.lens().len() == 1
                && offer.peek(0).is_some()
                && let Ok(request) = offer.pull()
            {
                warden.hear(request);
            }
        }
        *warden.state.lock() = State::default();
        warden.shared.locks.store(0, Relaxed);
    });
    thread.context("cannot start a thread").map(|_| node)
}

fn answer(request: &Request, verdict: &Result<Verdict>) {
    // A client that has lost its connection resets its seat.
    let _ = request.reply(&postcard::to_stdvec(verdict).expect("verdicts always encode"));
}

impl Warden {
    fn hear(self: &Arc<Self>, request: Request) {
        let Ok(Plea { seat, wish }) = postcard::from_bytes(request.bytes()) else { return };
        let (client, mut state) = (request.sender(), self.state.lock());
        let verdict = match wish {
            Wish::Join { name, stamp, parties } => {
                let key = (request.tenant().into(), name, parties.and(Some(stamp)));
                self.join(&mut state, (client, seat), key, stamp, parties)
            }
            Wish::Leave => {
                state.leave(client, seat, false);
                Ok(Verdict::Done)
            }
            wish => return state.grant(request, seat, &wish),
        };
        self.tidy(&mut state, client);
        answer(&request, &verdict);
    }

    fn join(
        self: &Arc<Self>,
        state: &mut State,
        (client, seat): (ClientId, u64),
        key: Key,
        stamp: u64,
        parties: Option<u32>,
    ) -> Result<Verdict> {
        let user = match state.users.entry(client) {
            hash_map::Entry::Occupied(user) => user.into_mut(),
            hash_map::Entry::Vacant(place) => place.insert(User {
                seats: BTreeMap::new(),
                has_died: false,
                death: self.watch(client, &key.0)?,
            }),
        };
        if user.has_died || user.seats.len() >= MOST_SEATS || user.seats.contains_key(&seat) {
            return Err(error!(Busy, "a client can use {MOST_SEATS} locks and barriers on a node"));
        }
        let mut kept = match (state.kept.remove(&key), parties) {
            (Some(kept), _) => kept,
            (None, Some(parties)) => Kept::Barrier(BarrierState::new(parties)),
            (None, None) => {
                let base = stamp.max(state.highest.get(&key.0).copied().unwrap_or(0));
                let word = Word::new(&self.shared, &key.0, base)?;
                let place = state.bereaved.iter().position(|(other, _)| *other == key);
                let dead_holder =
                    place.and_then(|place| state.bereaved.remove(place)).map(|(_, client)| client);
                Kept::Lock(LockState::after(word.get(), dead_holder), word)
            }
        };
        let joined = match (&mut kept, parties) {
            (Kept::Lock(lock, word), None) => {
                lock.join().map(|number| (number.into(), word.seated(number)))
            }
            (Kept::Barrier(barrier), Some(parties)) => {
                barrier.join(parties).map(|number| (number, Verdict::Done))
            }
            _ => Err(error!(InvalidInput, "a lock and a barrier cannot share a name")),
        };
        state.kept.extend((!kept.is_unused()).then(|| (key.clone(), kept)));
        let (number, verdict) = joined?;
        user.seats.insert(seat, (key, number));
        Ok(verdict)
    }

    fn watch(self: &Arc<Self>, client: ClientId, tenant: &Arc<str>) -> Result<Death> {
        // A client that cannot be fenced keeps a thread, which is then its own tenant's.
        let tenant = self.shared.tenant_named(tenant);
        let (death, warden) = (self.client.watch(client)?, Arc::downgrade(self));
        death.on_news(waker_from(move || {
            let warden = warden.clone();
            tenant
                .requests
                .run(move || drop(warden.upgrade().inspect(|warden| warden.bury(client))));
        }));
        Ok(death)
    }

    /// A dead client stops waiting at once, but what it holds passes on only once it is fenced.
    fn bury(&self, client: ClientId) {
        let mut state = self.state.lock();
        let Some(user) = state.users.get_mut(&client).filter(|user| user.death.has_happened())
        else {
            return;
        };
        user.has_died = true;
        for (seat, (key, number)) in user.seats.clone() {
            match state.kept.get_mut(&key) {
                Some(Kept::Lock(lock, _)) => lock.dequeue(number as u16),
                _ => state.leave(client, seat, true),
            }
            state.kept.get_mut(&key).into_iter().for_each(Kept::send_answers);
        }
        self.tidy(&mut state, client);
        while state.users.contains_key(&client) {
            let fence = || self.shared.fence_client(client, None, Deadline::after(DEFAULT_TIMEOUT));
            match parking_lot::MutexGuard::unlocked(&mut state, fence) {
                Ok(()) => {
                    let seats: Vec<_> = state
                        .users
                        .get(&client)
                        .iter()
                        .flat_map(|user| user.seats.keys().copied())
                        .collect();
                    seats.into_iter().for_each(|seat| state.leave(client, seat, true));
                    self.tidy(&mut state, client);
                }
                Err(_) if self.client.core.switchboard.check().is_err() => return,
                Err(cause) => {
                    tracing::warn!(
                        "client {client} keeps its locks until it can be fenced: {cause}"
                    );
                    parking_lot::MutexGuard::unlocked(&mut state, || {
                        std::thread::sleep(DEFAULT_TIMEOUT / 10)
                    });
                }
            }
        }
    }

    fn tidy(&self, state: &mut State, client: ClientId) {
        if state.users.get(&client).is_some_and(|user| user.seats.is_empty()) {
            state.users.remove(&client);
        }
        self.shared.locks.store(state.kept.len() as u64, Relaxed);
    }
}

impl State {
    fn grant(&mut self, request: Request, seat: u64, wish: &Wish) {
        let user = self.users.get_mut(&request.sender()).filter(|user| !user.has_died);
        let found = user.and_then(|user| user.seats.get_mut(&seat));
        let Some((kept, number)) =
            found.and_then(|(key, number)| Some((self.kept.get_mut(key)?, number)))
        else {
            return answer(&request, &Err(error!(Fenced, "its node takes this client for dead")));
        };
        match (&mut *kept, wish) {
            (Kept::Lock(lock, word), &Wish::Acquire { wait }) => {
                lock.acquire(word.get(), *number as u16, wait, request)
            }
            (Kept::Lock(lock, word), Wish::Release) => {
                let verdict = lock.release(word.get(), *number as u16);
                lock.answers.push((request, verdict));
            }
            (Kept::Lock(lock, word), Wish::Reset) => {
                lock.leave(word.get(), *number as u16, None);
                let joined = lock.join().inspect(|&fresh| *number = fresh.into());
                lock.answers.push((request, joined.map(|fresh| word.seated(fresh))));
            }
            (Kept::Lock(lock, _), Wish::Waiting) => {
                answer(&request, &Ok(Verdict::Count(lock.waiting() as u64)))
            }
            (Kept::Barrier(barrier), &Wish::Arrive { attempt }) => {
                barrier.arrive(*number, attempt, request)
            }
            (Kept::Barrier(barrier), &Wish::Withdraw { attempt }) => {
                answer(&request, &barrier.withdraw(*number, attempt))
            }
            (Kept::Barrier(barrier), Wish::Waiting) => {
                answer(&request, &Ok(Verdict::Count(barrier.waiting() as u64)))
            }
            _ => {}
        }
        kept.send_answers();
    }

    fn leave(&mut self, client: ClientId, seat: u64, died: bool) {
        // What a dead client sent last must not free its locks before it is fenced.
        let user = self.users.get_mut(&client).filter(|user| died || !user.has_died);
        let Some((key, number)) = user.and_then(|user| user.seats.remove(&seat)) else { return };
        let Some(kept) = self.kept.get_mut(&key) else { return };
        match kept {
            Kept::Lock(lock, word) => lock.leave(word.get(), number as u16, died.then_some(client)),
            Kept::Barrier(barrier) => barrier.leave(number, client, died),
        }
        kept.send_answers();
        if kept.is_unused()
            && let Some(Kept::Lock(lock, word)) = self.kept.remove(&key)
        {
            self.bereaved.truncate(MOST_BEREAVED - 1);
            lock.dead_holder().inspect(|&client| self.bereaved.push_front((key.clone(), client)));
            let highest = self.highest.entry(key.0).or_default();
            *highest =
                word.base.saturating_add(word.get().load(Relaxed) >> COUNT_SHIFT).max(*highest);
        }
    }
}

impl Kept {
    fn is_unused(&self) -> bool {
        match self {
            Self::Lock(lock, _) => lock.is_unused(),
            Self::Barrier(barrier) => barrier.is_unused(),
        }
    }

    fn send_answers(&mut self) {
        let answers = match self {
            Self::Lock(lock, _) => &mut lock.answers,
            Self::Barrier(barrier) => &mut barrier.answers,
        };
        answers.drain(..).for_each(|(request, verdict)| answer(&request, &verdict));
    }
}

impl Word {
    fn new(shared: &Arc<Shared>, tenant: &Arc<str>, base: u64) -> Result<Self> {
        let block = shared.allocate_buffer(tenant, 8)?;
        Ok(Self {
            parcel: shared.lend(block.clone(), 0..8, true)?,
            block,
            base,
            shared: shared.clone(),
        })
    }

    fn get(&self) -> &AtomicU64 {
        // SAFETY: a block is aligned and lives as long as `self`, and others only use this one atomically.
        unsafe { AtomicU64::from_ptr(self.block.base().cast()) }
    }

    fn seated(&self, number: u16) -> Verdict {
        Verdict::Seated { number, base: self.base, word: self.parcel }
    }
}

impl Drop for Word {
    fn drop(&mut self) {
        let (shared, key) = (self.shared.clone(), self.parcel.key);
        self.shared.chores.run(move || _ = shared.take_back(&[key]));
    }
}
