//! Taking memory for regions and buffers, and taking it back once nobody can touch it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::memory::{Block, Extents, Key, Pools, Retired, Visitors};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::shared::Shared;
use crate::lifecycle::{Place, Share, Spec};
use crate::protocol::{LinkRequest, Location, Parcel, RegionId};
use crate::{Atomics, Transport};

/// A peer that takes longer to return a loan is fenced.
const RECALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a free waits for threads that are inside the memory. After that it goes into quarantine.
const VISITOR_PATIENCE: Duration = Duration::from_millis(200);

pub struct Storage {
    pub pools: Pools,
    pub extents: Arc<Extents>,
    pub visitors: Visitors,
    /// Clients' memory that is about to become a region.
    pub offers: Mutex<HashMap<RegionId, Arc<Block>>>,
    /// How many parcels are out.
    pub loans: AtomicU64,
    quarantine: Mutex<Vec<Retired>>,
}

impl Storage {
    pub fn new(limit: Option<u64>, tenant: Arc<str>) -> Result<Self> {
        let host = host_memory();
        let limit = limit.unwrap_or(host / 4);
        if limit > host {
            // Pages are supplied at their first touch, so a larger promise would end with the node killed.
            tracing::warn!("the memory limit is lowered to the {host} bytes that this host has");
        }
        Ok(Self {
            pools: Pools::new(limit.min(host), tenant),
            extents: Arc::new(Extents::new()?),
            visitors: Visitors::default(),
            offers: Mutex::default(),
            loans: AtomicU64::new(0),
            quarantine: Mutex::default(),
        })
    }

    pub fn has_quarantine(&self) -> bool {
        !self.quarantine.lock().is_empty()
    }

    /// Gives back the memory whose last visitors have left.
    pub fn review_quarantine(&self) {
        let mut held = std::mem::take(&mut *self.quarantine.lock());
        held.retain(|retired| self.is_visited(retired));
        self.quarantine.lock().append(&mut held);
    }

    fn is_visited(&self, retired: &Retired) -> bool {
        let pool = retired.block.pool();
        pool.is_mappable() && self.visitors.any_inside(retired.key.tag, pool.tenant())
    }
}

/// Waits briefly for threads to leave mapped memory. False if they haven't.
pub fn outwait_visitors(mut have_left: impl FnMut() -> bool) -> bool {
    let (deadline, mut pause) = (Deadline::after(VISITOR_PATIENCE), Duration::from_micros(50));
    while !have_left() {
        if deadline.passed() {
            return false;
        }
        std::thread::sleep(pause.min(deadline.left()));
        pause *= 2;
    }
    true
}

/// The host's memory, or the container's if that is less.
fn host_memory() -> u64 {
    let host = rustix::system::sysinfo();
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits =
        limits.iter().filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    limits.fold(host.totalram * u64::from(host.mem_unit), u64::min)
}

impl Shared {
    pub fn allocate_buffer(&self, tenant: &Arc<str>, len: u64) -> Result<Arc<Block>> {
        let block = Arc::new(self.storage.pools.allocate(tenant, len)?);
        if self.options.transport == Transport::Auto
            && let Some(device) = self.opened_device()
        {
            // If this fails the buffer still works, through staging.
            let _ = block.pool().register(device);
        }
        Ok(self.register_for_verbs(vec![block])?.remove(0))
    }

    /// Takes a region's share of this node's memory, and opens it to peers. May block.
    pub fn allocate_part(&self, spec: &Spec, share: Share) -> Result<Vec<(Place, u64)>> {
        let nic = (spec.atomics == Atomics::Nic).then(|| self.device().cloned()).transpose()?;
        let mut blocks = match share {
            Share::Fresh { least, most } => self
                .storage
                .pools
                .allocate_spread(&spec.tenant, least, most)?
                .into_iter()
                .map(Arc::new)
                .collect(),
            Share::Offered => {
                let offer = self.storage.offers.lock().remove(&spec.id);
                vec![offer.ok_or_else(|| error!(TimedOut, "the memory is no longer on offer"))?]
            }
        };
        blocks.retain(|block| block.size() > 0);
        let mut places: Vec<(Place, u64)> = vec![];
        for block in self.register_for_verbs(blocks)? {
            let location = Some(Location { pool: block.pool().id(), offset: block.offset() });
            let (location, len) = (location.filter(|_| block.pool().is_mappable()), block.size());
            let key = self.storage.extents.install(block, nic.clone()).inspect_err(|_| {
                places.iter().for_each(|(place, _)| drop(self.storage.extents.retire(place.key)));
            })?;
            places.push((Place { key, location }, len));
        }
        Ok(places)
    }

    /// Under `--transport verbs`, memory that the NIC cannot have is refused at once. Otherwise a
    /// pool is registered when a peer first borrows from it, so that one host's use pins nothing.
    fn register_for_verbs(&self, blocks: Vec<Arc<Block>>) -> Result<Vec<Arc<Block>>> {
        if self.options.transport == Transport::Verbs
            && let Err(cause) =
                blocks.iter().try_for_each(|block| block.pool().register(self.device()?))
        {
            drop(blocks);
            self.storage.pools.trim();
            return Err(cause);
        }
        Ok(blocks)
    }

    /// Opens a part of a block to whoever is given the parcel.
    pub fn lend(&self, block: Arc<Block>, range: Range<u64>, writable: bool) -> Result<Parcel> {
        let (pool, offset) = (block.pool().id(), block.offset());
        let key = self.storage.extents.install_parcel(block, range.clone(), writable)?;
        self.storage.loans.fetch_add(1, Relaxed);
        let location = Some(Location { pool, offset: offset + range.start });
        Ok(Parcel { key, len: range.end - range.start, location })
    }

    /// [`Self::reclaim`] for parcels.
    pub fn take_back(&self, keys: &[Key]) -> bool {
        let is_clean = self.reclaim(keys);
        self.storage.loans.fetch_sub(keys.len() as u64, Relaxed);
        is_clean
    }

    /// Ends all access to extents, and gives their memory back. False if some is in quarantine.
    /// May block.
    pub fn reclaim(&self, keys: &[Key]) -> bool {
        let storage = &self.storage;
        let mut retired: Vec<_> =
            keys.iter().filter_map(|&key| storage.extents.retire(key)).collect();
        for inbound in self.inbounds.all() {
            let lent = inbound.end_loans(keys);
            let recall = || {
                inbound
                    .connection
                    .ask::<()>(LinkRequest::Recall(lent.clone()), Deadline::after(RECALL_TIMEOUT))
            };
            if !lent.is_empty() && recall().is_err() {
                inbound.close();
            }
        }
        let is_clean = outwait_visitors(|| {
            retired.retain(|retired| storage.is_visited(retired));
            retired.is_empty()
        });
        storage.quarantine.lock().append(&mut retired);
        is_clean
    }
}
