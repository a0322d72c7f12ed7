//! All of a node's pools, which grow on demand up to its limit.

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::pool::{HUGE_PAGE, footprint};
use super::{ALIGNMENT, Block, GuestFile, Pool};
use crate::{Error, Result, error};

/// Some NICs register no more than 2 GiB at once.
const LARGEST_POOL: u64 = 1 << 30;

/// Hands out blocks.
pub struct Pools {
    limit: u64,
    /// Only this tenant gets reserved huge pages: a process that punches one out of a pool can make
    /// the node's next touch fail.
    trusted: Arc<str>,
    /// Whether to use huge pages where the system gives them.
    pub huge_pages: bool,
    /// Whether a block lies at a random place in the hole that it is given.
    pub at_random: bool,
    quotas: Mutex<HashMap<Arc<str>, u64>>,
    pools: Mutex<Vec<Arc<Pool>>>,
    guest_files: Mutex<HashMap<u64, Weak<Pool>>>,
}

/// Counts over all pools.
#[derive(Debug, Clone, Copy)]
pub struct PoolsUsage {
    /// The most that the pools may hold, in bytes.
    pub limit: u64,
    /// The bytes in blocks.
    pub used: u64,
    /// How many pools there are.
    pub pools: u64,
    /// How many of them are on reserved huge pages.
    pub huge_page_pools: u64,
}

impl Pools {
    /// No pools yet. `trusted` is the tenant that the node itself runs as.
    pub fn new(limit: u64, trusted: Arc<str>) -> Self {
        let limit = limit.min(1 << 62).next_multiple_of(ALIGNMENT);
        Self {
            limit,
            trusted,
            huge_pages: true,
            at_random: false,
            quotas: Mutex::default(),
            pools: Mutex::default(),
            guest_files: Mutex::default(),
        }
    }

    /// Limits what a tenant takes from now on.
    pub fn set_quota(&self, tenant: &Arc<str>, bytes: Option<u64>) {
        self.quotas.lock().insert(tenant.clone(), bytes.unwrap_or(u64::MAX));
    }

    /// The bytes in a tenant's blocks.
    pub fn used_by(&self, tenant: &str) -> u64 {
        owned_by(&self.pools.lock(), tenant).map(|pool| pool.used()).sum()
    }

    /// What a tenant's quota has left, if that is at least `least`.
    fn allowance(&self, pools: &[Arc<Pool>], tenant: &str, least: u64) -> Result<u64> {
        let quota = self.quotas.lock().get(tenant).copied().unwrap_or(u64::MAX);
        let used: u64 = owned_by(pools, tenant).map(|pool| pool.used()).sum();
        let left = quota.saturating_sub(used) / ALIGNMENT * ALIGNMENT;
        if left < least && quota < u64::MAX {
            return Err(error!(
                OverQuota,
                "tenant {tenant:?} needs {least} bytes, and has used {used} of its memory quota of {quota}"
            ));
        }
        Ok(left)
    }

    /// One block of `len` bytes.
    pub fn allocate(&self, tenant: &Arc<str>, len: u64) -> Result<Block> {
        let mut pools = self.pools.lock();
        self.allowance(&pools, tenant, len.max(1))?;
        self.fit(&mut pools, tenant, len)?.ok_or_else(|| {
            let holes = owned_by(&pools, tenant).map(|pool| pool.largest_hole());
            self.full(len, holes.max().unwrap_or(0).max(self.room(&pools)))
        })
    }

    /// Blocks of `most` bytes in all, or as many bytes as there are if that is at least `least`.
    pub fn allocate_spread(&self, tenant: &Arc<str>, least: u64, most: u64) -> Result<Vec<Block>> {
        let mut pools = self.pools.lock();
        let available = self.available(&pools, tenant).min(self.allowance(&pools, tenant, least)?);
        if available < least {
            return Err(self.full(least, available));
        }
        let mut blocks = vec![];
        let mut left = most.min(available);
        while left > 0 {
            let mut block = self.fit(&mut pools, tenant, left.min(LARGEST_POOL))?;
            if block.is_none() {
                let holes = owned_by(&pools, tenant).map(|pool| pool.largest_hole());
                let largest = holes.max().unwrap_or(0).max(self.room(&pools));
                block = self.fit(&mut pools, tenant, left.min(largest))?;
            }
            let block = block.ok_or_else(|| self.full(least, available))?;
            left -= block.size();
            blocks.push(block);
        }
        Ok(blocks)
    }

    /// A block of a program's file, which keeps `guard` while it lives. Reading the file's holes
    /// makes the node pay for pages, so a tenant other than its own is charged for them all.
    pub fn adopt(
        &self,
        tenant: &Arc<str>,
        file: OwnedFd,
        range: Range<u64>,
        guard: impl Send + Sync + 'static,
    ) -> Result<Block> {
        let len = if *tenant == self.trusted { 0 } else { range.end.saturating_sub(range.start) };
        let charge = self.allocate_spread(tenant, len, len)?;
        let file = GuestFile::open(file, range)?;
        let block = Block::of_guest(tenant.clone(), file, Box::new((charge, guard)));
        let mut files = self.guest_files.lock();
        if files.len() == files.capacity() {
            files.retain(|_, pool| pool.strong_count() > 0);
        }
        files.insert(block.pool().id(), Arc::downgrade(block.pool()));
        Ok(block)
    }

    /// The pool with this id.
    pub fn find(&self, id: u64) -> Option<Arc<Pool>> {
        if Pool::is_guest_file(id) {
            return self.guest_files.lock().get(&id)?.upgrade();
        }
        self.pools.lock().iter().find(|pool| pool.id() == id).cloned()
    }

    /// The counts at this moment.
    pub fn usage(&self) -> PoolsUsage {
        let pools = self.pools.lock();
        PoolsUsage {
            limit: self.limit,
            used: pools.iter().map(|pool| pool.used()).sum(),
            pools: pools.len() as u64,
            huge_page_pools: pools.iter().filter(|pool| pool.is_huge()).count() as u64,
        }
    }

    /// From now on nothing is cleared or reused, because clients that outlive the node hold
    /// references into their buffers.
    pub fn abandon(&self) {
        self.pools.lock().iter().for_each(|pool| pool.abandon());
    }

    /// Drops the pools that hold nothing, such as one that could not be registered.
    pub fn trim(&self) {
        self.pools.lock().retain(|pool| pool.used() > 0);
    }

    /// A block from an existing pool if one has a hole for it, else from a new pool.
    fn fit(
        &self,
        pools: &mut Vec<Arc<Pool>>,
        tenant: &Arc<str>,
        len: u64,
    ) -> Result<Option<Block>> {
        if let Some(block) =
            owned_by(pools, tenant).find_map(|pool| pool.allocate(len, self.at_random))
        {
            return Ok(Some(block));
        }
        let needed = footprint(len);
        if self.room(pools) < needed {
            pools.retain(|pool| pool.used() > 0);
        }
        if self.room(pools) < needed {
            return Ok(None);
        }
        // Doubling keeps the pools few. The cap keeps one tenant's slack from starving the others.
        let owned: u64 = owned_by(pools, tenant).map(|pool| pool.size()).sum();
        let wanted = needed.max(
            owned.min(self.limit / 8).min(LARGEST_POOL).min(self.allowance(pools, tenant, 0)?),
        );
        let size = wanted.next_multiple_of(HUGE_PAGE).min(self.room(pools));
        let pool = Pool::create(
            tenant.clone(),
            size,
            self.huge_pages && *tenant == self.trusted,
            self.huge_pages,
        )?;
        pools.push(pool.clone());
        Ok(pool.allocate(len, self.at_random))
    }

    fn room(&self, pools: &[Arc<Pool>]) -> u64 {
        self.limit - pools.iter().map(|pool| pool.size()).sum::<u64>()
    }

    /// The limit, less what `tenant` uses and the pools that other tenants use.
    fn available(&self, pools: &[Arc<Pool>], tenant: &str) -> u64 {
        let held = |pool: &Arc<Pool>| match pool.used() {
            used if used == 0 || **pool.tenant() == *tenant => used,
            _ => pool.size(),
        };
        self.limit - pools.iter().map(held).sum::<u64>()
    }

    fn full(&self, wanted: u64, free: u64) -> Error {
        error!(
            OutOfMemory,
            "not enough memory: {wanted} bytes are needed and {free} can be had, under a limit of \
             {}; free something or raise --memory",
            self.limit
        )
    }
}

fn owned_by<'a>(pools: &'a [Arc<Pool>], tenant: &'a str) -> impl Iterator<Item = &'a Arc<Pool>> {
    pools.iter().filter(move |pool| **pool.tenant() == *tenant)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LIMIT: u64 = 9 << 20;

    /// Checks that the block's ends are zero, and dirties them.
    fn stain(block: &Block) {
        for offset in [0, block.size() as usize - 1] {
            // SAFETY: the offset is inside a block that nothing else uses.
            assert_eq!(unsafe { block.base().add(offset).replace(0xff) }, 0);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn every_free_byte_can_be_had_as_zeros(
            steps in prop::collection::vec((any::<bool>(), 1..3u64 << 20, 0..20u32), 0..60),
        ) {
            let tenant: Arc<str> = "a".into();
            let pools = Pools::new(LIMIT, "node".into());
            let mut live: Vec<Vec<Block>> = vec![];
            for (free, size, shift) in steps {
                let size = (size >> (shift / 2)).max(1);
                let used: u64 = live.iter().flatten().map(|block| footprint(block.size())).sum();
                prop_assert_eq!(pools.usage().used, used);
                if free && !live.is_empty() {
                    live.swap_remove(size as usize % live.len());
                    continue;
                }
                let result = pools.allocate_spread(&tenant, size, size);
                prop_assert_eq!(result.is_ok(), used + size <= LIMIT);
                if let Ok(blocks) = result {
                    prop_assert_eq!(blocks.iter().map(Block::size).sum::<u64>(), size);
                    blocks.iter().for_each(stain);
                    live.push(blocks);
                }
            }
            live.clear();
            let other = pools.allocate(&"b".into(), LIMIT).unwrap();
            prop_assert_eq!(&**other.pool().tenant(), "b");
        }
    }
}
