//! The service that keeps a daemon's locks and barriers. It starts with the first of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use yonder_fabric::memory::Block;
use yonder_fabric::wait::{Deadline, waker_from};
use yonder_fabric::{Context, Result};

use super::Death;
use super::pleas::{Plea, Verdict, Wish};
use super::warden_state::{WardenState, Word};
use crate::client::DEFAULT_TIMEOUT;
use crate::node::Shared;
use crate::protocol::{NodeId, Parcel, Party};
use crate::{Client, ClientId, Request, ServiceOptions};

struct Warden {
    shared: Arc<Shared>,
    client: Client,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    machine: WardenState<Request, LentWord>,
    /// One for each client that the machine knows.
    deaths: HashMap<ClientId, Death>,
}

/// A lock's word, in its tenant's pool.
struct LentWord {
    block: Arc<Block>,
    parcel: Parcel,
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
        let Ok(plea) = postcard::from_bytes::<Plea>(request.bytes()) else { return };
        let from = Party { id: request.sender(), tenant: request.tenant().into() };
        let mut state = self.state.lock();
        if matches!(plea.wish, Wish::Join { .. }) && !state.deaths.contains_key(&from.id) {
            match self.watch(from.id, &from.tenant) {
                Ok(death) => _ = state.deaths.insert(from.id, death),
                Err(cause) => return answer(&request, &Err(cause)),
            }
        }
        state.machine.hear(&from, plea, request, || LentWord::new(&self.shared, &from.tenant));
        self.tidy(&mut state, from.id);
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

    /// Fences a dead client, so that its locks can pass on.
    fn bury(&self, client: ClientId) {
        let mut state = self.state.lock();
        if !state.deaths.get(&client).is_some_and(Death::has_happened) {
            return;
        }
        state.machine.died(client);
        self.tidy(&mut state, client);
        while state.machine.knows(client) {
            let fence = || self.shared.fence_client(client, None, Deadline::after(DEFAULT_TIMEOUT));
            match parking_lot::MutexGuard::unlocked(&mut state, fence) {
                Ok(()) => {
                    state.machine.fenced(client);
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

    /// Follows up a step of the machine that concerned `client`.
    fn tidy(&self, state: &mut State, client: ClientId) {
        if !state.machine.knows(client) {
            state.deaths.remove(&client);
        }
        self.shared.locks.store(state.machine.count() as u64, Relaxed);
        state.machine.answers.drain(..).for_each(|(request, verdict)| answer(&request, &verdict));
    }
}

impl LentWord {
    fn new(shared: &Arc<Shared>, tenant: &Arc<str>) -> Result<Self> {
        let block = shared.allocate_buffer(tenant, 8)?;
        Ok(Self { parcel: shared.lend(block.clone(), 0..8, true)?, block, shared: shared.clone() })
    }
}

impl Word for LentWord {
    fn get(&self) -> &AtomicU64 {
        // SAFETY: a block is aligned and lives as long as `self`, and others only use this one atomically.
        unsafe { AtomicU64::from_ptr(self.block.base().cast()) }
    }

    fn parcel(&self) -> Parcel {
        self.parcel
    }
}

impl Drop for LentWord {
    fn drop(&mut self) {
        let (shared, key) = (self.shared.clone(), self.parcel.key);
        self.shared.chores.run(move || _ = shared.take_back(&[key]));
    }
}
