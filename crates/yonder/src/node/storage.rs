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

use super::chores::Aliases;
use super::shared::Shared;
use crate::lifecycle::{Place, Share, Spec};
use crate::protocol::{LinkRequest, Location, Parcel, RegionId};
use crate::{Atomics, NodeOptions, Transport};

/// A peer that takes longer to return a loan is fenced.
const RECALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a free waits for threads that are inside the memory. After that it goes into quarantine.
const VISITOR_PATIENCE: Duration = Duration::from_millis(200);

pub struct Storage {
    pub pools: Pools,
    pub extents: Arc<Extents>,
    pub aliases: Aliases,
    pub visitors: Visitors,
    /// Clients' memory that is about to become a region.
    pub offers: Mutex<HashMap<RegionId, Arc<Block>>>,
    /// How many parcels are out.
    pub loans: AtomicU64,
    quarantine: Mutex<Vec<Retired>>,
}

impl Storage {
    pub fn new(options: &NodeOptions, tenant: Arc<str>) -> Result<Self> {
        let host = crate::cgroup::memory_ceiling("/".as_ref());
        let limit = options.memory.unwrap_or(host / 4);
        if limit > host {
            // Pages are supplied at their first touch, so a larger promise would end with the node killed.
            tracing::warn!(limit, to = host, "the memory limit is lowered to what this host has");
        }
        let mut pools = Pools::new(limit.min(host), tenant);
        (pools.huge_pages, pools.at_random) =
            (options.defences.huge_pages, options.defences.random_placement);
        Ok(Self {
            pools,
            aliases: Aliases::default(),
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
        let left: Vec<_> =
            self.quarantine.lock().extract_if(.., |retired| !self.is_visited(retired)).collect();
        // Clearing the memory takes a while, so it happens after the lock is released.
        drop(left);
    }

    /// Whether no thread is inside a block under a key that has been retired.
    pub fn is_still(&self, block: &Arc<Block>) -> bool {
        !self
            .quarantine
            .lock()
            .iter()
            .any(|retired| Arc::ptr_eq(&retired.block, block) && self.is_visited(retired))
    }

    fn is_visited(&self, retired: &Retired) -> bool {
        let pool = retired.block.pool();
        pool.is_mappable() && self.visitors.any_inside(retired.key.generation(), pool.tenant())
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

impl Shared {
    pub fn allocate_buffer(&self, tenant: &Arc<str>, len: u64) -> Result<Arc<Block>> {
        // This brings its quota into force.
        self.tenant_named(tenant);
        let block = Arc::new(self.storage.pools.allocate(tenant, len)?);
        if self.options.transport == Transport::Auto
            && self.opened_device().is_some()
            && let Ok(device) = self.device_for(tenant)
        {
            // If this fails the buffer still works, through staging.
            let _ = block.pool().register(&device);
        }
        Ok(self.register_for_verbs(vec![block])?.remove(0))
    }

    /// Takes a region's share of this node's memory, and opens it to peers. May block.
    pub fn allocate_part(&self, spec: &Spec, share: Share) -> Result<Vec<Place>> {
        let nic =
            (spec.atomics == Atomics::Nic).then(|| self.device_for(&spec.tenant)).transpose()?;
        let blocks = match share {
            Share::Fresh { least, most } => self
                .storage
                .pools
                .allocate_spread(&spec.tenant, least, most)?
                .into_iter()
                .map(Arc::new)
                .collect(),
            Share::Offered => {
                let offer = self.storage.offers.lock().remove(&spec.id);
                match offer.ok_or_else(|| error!(TimedOut, "the memory is no longer on offer"))? {
                    empty if empty.size() == 0 => {
                        vec![Arc::new(self.storage.pools.allocate(&spec.tenant, spec.span())?)]
                    }
                    block => {
                        block.keep_whole();
                        vec![block]
                    }
                }
            }
        };
        let mut places: Vec<Place> = vec![];
        for block in self.register_for_verbs(blocks)? {
            let location = Some(Location { pool: block.pool().id(), offset: block.offset() });
            let (location, len) = (location.filter(|_| block.pool().is_mappable()), block.size());
            let key = self.storage.extents.install(block, nic.clone()).inspect_err(|_| {
                places.iter().for_each(|place| drop(self.storage.extents.retire(place.key)));
            })?;
            places.push(Place { key, len, location });
        }
        Ok(places)
    }

    /// Under `--transport verbs`, memory that the NIC cannot have is refused at once. Otherwise a
    /// pool is registered when a peer first borrows from it, so that one host's use pins nothing.
    fn register_for_verbs(&self, blocks: Vec<Arc<Block>>) -> Result<Vec<Arc<Block>>> {
        if self.options.transport == Transport::Verbs
            && let Err(cause) = blocks.iter().try_for_each(|block| {
                block.pool().register(&*self.device_for(block.pool().tenant())?)
            })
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
        // No alias is made of a retired key, so these are all.
        let aliases = storage.aliases.take(keys, |_| true);
        retired.extend(aliases.iter().filter_map(|&alias| storage.extents.retire(alias)));
        let keys = [keys, &aliases].concat();
        for inbound in self.inbounds.all() {
            let lent = inbound.end_loans(&keys);
            let recall = || {
                inbound
                    .connection
                    .ask::<()>(LinkRequest::Recall(lent.clone()), Deadline::after(RECALL_TIMEOUT))
            };
            if !lent.is_empty() && recall().is_err() {
                inbound.close();
            }
        }
        retired.retain(|retired| !aliases.contains(&retired.key));
        let is_clean = outwait_visitors(|| {
            retired.retain(|retired| storage.is_visited(retired));
            retired.is_empty()
        });
        storage.quarantine.lock().append(&mut retired);
        is_clean
    }
}
