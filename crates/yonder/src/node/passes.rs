//! The passes under which clients of this host map this node's pools.
//!
//! A mapping cannot be taken back, but every access checks its client's pass. Revoking the pass and
//! then seeing no thread inside under it therefore fences the client, even if it is paused.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use yonder_fabric::memory::Key;
use yonder_fabric::{Result, error};

use super::life::fenced;
use super::storage::{Storage, outwait_visitors};
use crate::ClientId;
use crate::protocol::{NodeId, Party};

/// How many departed nodes are remembered. One that wakes learns of its expulsion within a moment.
const MOST_BARRED: usize = 4096;

#[derive(Default)]
pub struct Passes(Mutex<State>);

#[derive(Default)]
struct State {
    passes: BTreeMap<ClientId, Pass>,
    barred: VecDeque<NodeId>,
    /// Those that this node has had every member bar.
    barred_by_all: VecDeque<NodeId>,
}

struct Pass {
    key: Key,
    tenant: Arc<str>,
    revoked: bool,
}

/// The client, or all clients of the node that it stands for.
fn span(client: ClientId) -> RangeInclusive<ClientId> {
    client..=ClientId {
        number: if client.number == 0 { u64::MAX } else { client.number },
        ..client
    }
}

impl Passes {
    /// `is_open` says whether the session that asks still stands.
    pub fn issue(
        &self,
        to: Party,
        storage: &Storage,
        is_open: impl FnOnce() -> bool,
    ) -> Result<Key> {
        let mut state = self.0.lock();
        if let Some(pass) = state.passes.get(&to.id) {
            return if pass.revoked { Err(fenced()) } else { Ok(pass.key) };
        }
        if !is_open() {
            return Err(error!(Unreachable, "the session has ended"));
        }
        let key = storage.extents.issue_pass()?;
        state.passes.insert(to.id, Pass { key, tenant: to.tenant, revoked: false });
        Ok(key)
    }

    pub fn revoke(&self, client: ClientId, storage: &Storage) {
        let mut state = self.0.lock();
        for (_, pass) in state.passes.range_mut(span(client)) {
            storage.extents.retire(pass.key);
            pass.revoked = true;
        }
        if client.number == 0 && !state.barred.contains(&client.node) {
            state.barred.truncate(MOST_BARRED - 1);
            state.barred.push_front(client.node);
        }
    }

    pub fn revoke_all(&self, storage: &Storage) {
        for (_, pass) in std::mem::take(&mut self.0.lock().passes) {
            storage.extents.retire(pass.key);
        }
    }

    pub fn is_barred(&self, node: NodeId) -> bool {
        self.0.lock().barred.contains(&node)
    }

    pub fn is_barred_by_all(&self, node: NodeId) -> bool {
        self.0.lock().barred_by_all.contains(&node)
    }

    pub fn note_barred_by_all(&self, node: NodeId) {
        let mut state = self.0.lock();
        state.barred_by_all.truncate(MOST_BARRED - 1);
        state.barred_by_all.push_front(node);
    }

    /// Waits briefly until no thread is inside under the client's revoked passes.
    pub fn await_absence(&self, client: ClientId, storage: &Storage) -> Result<()> {
        let is_absent = || {
            self.review(storage);
            self.0.lock().passes.range(span(client)).all(|(_, pass)| !pass.revoked)
        };
        match outwait_visitors(is_absent) {
            true => Ok(()),
            false => Err(error!(TimedOut, "it is paused inside an operation on mapped memory")),
        }
    }

    /// Forgets the revoked passes whose last threads have left.
    pub fn review(&self, storage: &Storage) {
        let is_used =
            |pass: &Pass| !pass.revoked || storage.visitors.any_inside(pass.key.tag, &pass.tenant);
        self.0.lock().passes.retain(|_, pass| is_used(pass));
    }
}
