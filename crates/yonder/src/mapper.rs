//! What this process has mapped through one node: its pools, and rings to its clients' services.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use yonder_fabric::memory::{Pool, PoolView, Presence, TableView};
use yonder_fabric::pipe::{Pipe, Trunk};
use yonder_fabric::{Result, error};

use crate::protocol::two_fds;

/// Pools that nothing uses stay mapped, with their page tables warm, until there are this many.
const CACHED_POOLS: usize = 64;

#[derive(Default)]
pub struct Mapper(Mutex<State>);

#[derive(Default)]
struct State {
    table: Option<Arc<TableView>>,
    pools: HashMap<u64, Arc<PoolView>>,
    rings: Vec<Weak<Trunk>>,
    withdrawn: bool,
}

impl Mapper {
    /// A pool's mapping. The first time, `fetch` trades this process's presence for the
    /// descriptors of the table and the pool.
    pub fn pool(
        &self,
        id: u64,
        fetch: impl FnOnce(Vec<OwnedFd>) -> Result<Vec<OwnedFd>>,
    ) -> Result<Arc<PoolView>> {
        if let Some(pool) = self.0.lock().pools.get(&id) {
            return Ok(pool.clone());
        }
        let [table, pool] = two_fds(fetch(Presence::share()?.into())?)?;
        let mut state = self.0.lock();
        if state.withdrawn {
            return Err(error!(Unreachable, "the connection was lost"));
        }
        let table = match &state.table {
            Some(table) => table.clone(),
            None => state.table.insert(Arc::new(TableView::open(table)?)).clone(),
        };
        if state.pools.len() >= CACHED_POOLS {
            state.pools.retain(|_, pool| Arc::strong_count(pool) > 1);
        }
        let pool = Arc::new(PoolView::open(pool, table)?);
        if Pool::is_guest_file(id) {
            return Ok(pool);
        }
        Ok(state.pools.entry(id).or_insert(pool).clone())
    }

    /// Has a pipe of rings end with the node. A paused server would not close its end, and its callers
    /// would never look for its successor.
    pub fn tie(&self, pipe: &Pipe) {
        let mut state = self.0.lock();
        if state.withdrawn {
            return pipe.trunk().close_when_read();
        }
        if state.rings.len() == state.rings.capacity() {
            state.rings.retain(|rings| rings.strong_count() > 0);
        }
        state.rings.push(Arc::downgrade(pipe.trunk()));
    }

    /// Fails every window on these pools and ends the pipes, because touch with their node is lost.
    pub fn withdraw(&self) {
        let state =
            std::mem::replace(&mut *self.0.lock(), State { withdrawn: true, ..State::default() });
        state.rings.iter().filter_map(Weak::upgrade).for_each(|rings| rings.close_when_read());
        if let Some(table) = state.table {
            table.withdraw();
        }
    }
}
