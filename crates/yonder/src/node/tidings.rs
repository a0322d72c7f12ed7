//! Word of finished moves, from their source to every node that has a session with it.
//!
//! Over TCP a handle would otherwise learn of a move only from the old node, which may be shut down
//! by then, and a write that is lost on the way there cannot safely be repeated.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::wait::Deadline;

use super::shared::Shared;
use super::survey::ask_each;
use crate::lifecycle::Record;
use crate::protocol::{LinkRequest, RegionId};

const PATIENCE: Duration = Duration::from_secs(2);
/// A handle whose region has been forgotten here asks the old node, and then the directory.
const MOST_HOLDINGS: usize = 1 << 16;

/// The records of the regions that have moved lately.
#[derive(Default)]
pub struct Tidings(Mutex<State>);

#[derive(Default)]
struct State {
    records: HashMap<RegionId, Arc<Record>>,
    order: VecDeque<RegionId>,
    holdings: usize,
}

impl Tidings {
    pub fn get(&self, id: RegionId) -> Option<Arc<Record>> {
        self.0.lock().records.get(&id).cloned()
    }
}

impl Shared {
    /// May block.
    pub fn spread_tidings(&self, record: &Arc<Record>) {
        let (request, deadline) = (LinkRequest::Moved(record.clone()), Deadline::after(PATIENCE));
        ask_each(&self.inbounds.all(), |inbound| {
            drop(inbound.connection.ask::<()>(request.clone(), deadline))
        });
    }

    /// From here on no handle sends anything by a route that it found earlier. Returns the tenants
    /// that have such routes.
    pub fn hear_tidings(&self, record: &Record) -> Vec<Arc<str>> {
        let id = record.spec.id;
        let mut guard = self.tidings.0.lock();
        let State { records, order, holdings } = &mut *guard;
        let merged = records.get(&id).map_or_else(|| record.clone(), |known| known.merged(record));
        *holdings += merged.holdings.len();
        match records.insert(id, Arc::new(Record { rights: Default::default(), ..merged })) {
            Some(earlier) => *holdings -= earlier.holdings.len(),
            None => order.push_back(id),
        }
        while *holdings > MOST_HOLDINGS
            && let Some(oldest) = order.pop_front()
        {
            *holdings -= records.remove(&oldest).map_or(0, |record| record.holdings.len());
        }
        drop(guard);
        let (label, tenants) = (record.spec.label(), self.tenancy.all());
        tenants
            .iter()
            .filter(|tenant| tenant.outdate(&label))
            .map(|tenant| tenant.name.clone())
            .collect()
    }
}
