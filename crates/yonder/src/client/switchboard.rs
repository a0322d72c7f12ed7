//! Where a client's unasked traffic goes: callers to its services, deaths to its watches, and its
//! own end to everything that it has open.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use yonder_fabric::pipe::Pipe;
use yonder_fabric::{Error, Result, error};

use crate::protocol::{Party, Token};

/// Something that a client has open. None of its calls may block.
pub trait Plug: Send + Sync {
    /// Takes a caller's pipe, if this is a service.
    fn accept(self: Arc<Self>, _caller: Party, _pipe: Pipe) -> Result<()> {
        Err(no_service())
    }

    /// The client that this watches has ended.
    fn watched_ended(&self) {}

    /// This client has ended.
    fn client_ended(&self, cause: &Error);
}

pub fn no_service() -> Error {
    error!(NotFound, "the service has ended")
}

#[derive(Default)]
pub struct Switchboard {
    last_token: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    plugs: HashMap<Token, Weak<dyn Plug>>,
    /// The plugs that have no other owner.
    kept: HashMap<Token, Arc<dyn Plug>>,
    end: Option<Error>,
}

impl Switchboard {
    pub fn token(&self) -> Token {
        self.last_token.fetch_add(1, Relaxed) + 1
    }

    /// Connects a plug until [`Self::unplug`], and with `keep` keeps it alive until then.
    pub fn plug(&self, token: Token, plug: Arc<dyn Plug>, keep: bool) -> Result<()> {
        let mut state = self.state.lock();
        state.end.clone().map_or(Ok(()), Err)?;
        state.plugs.insert(token, Arc::downgrade(&plug));
        state.kept.extend(keep.then_some((token, plug)));
        Ok(())
    }

    pub fn unplug(&self, token: Token) {
        let mut state = self.state.lock();
        state.plugs.remove(&token);
        let kept = state.kept.remove(&token);
        drop((state, kept));
    }

    /// Why the client has ended, if it has.
    pub fn check(&self) -> Result<()> {
        self.state.lock().end.clone().map_or(Ok(()), Err)
    }

    pub fn accept(&self, token: Token, caller: Party, pipe: Pipe) -> Result<()> {
        self.find(token).ok_or_else(no_service)?.accept(caller, pipe)
    }

    pub fn watched_ended(&self, token: Token) {
        self.find(token).inspect(|plug| plug.watched_ended());
    }

    /// Only the first cause counts.
    pub fn end(&self, cause: &Error) {
        let mut state = self.state.lock();
        let end = Some(state.end.clone().unwrap_or_else(|| cause.clone()));
        let before = std::mem::replace(&mut *state, State { end, ..State::default() });
        drop(state);
        before.plugs.values().filter_map(Weak::upgrade).for_each(|plug| plug.client_ended(cause));
    }

    fn find(&self, token: Token) -> Option<Arc<dyn Plug>> {
        self.state.lock().plugs.get(&token)?.upgrade()
    }
}
