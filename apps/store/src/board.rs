//! An epoch's board: a region, striped over the memory nodes, for whatever leads to records.
//!
//! It also says that the epoch lasts. A recovery frees it first, and then waits until nobody can rely on
//! having seen it. That stops even a user who cannot be fenced, such as one that is cut off together with a node.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use yonder::{Batch, Client, Region, RegionOptions, Result};

use crate::chunks::broken;
use crate::manifest::Manifest;
use crate::moment::Moment;

/// How long a sight of the board is good for.
const TRUST: Duration = Duration::from_millis(450);
/// With room for the clock's lag and drift.
pub const TRUST_ENDED: Duration = Duration::from_millis(500);

pub struct Board {
    pub region: Region,
    /// An offset on each of its nodes.
    posts: Vec<u64>,
    trusted_until: AtomicU64,
}

impl Board {
    pub fn create(client: &Client, manifest: &Manifest, nodes: &[usize], len: u64) -> Result<Self> {
        let names = nodes.iter().map(|&node| &manifest.nodes[node].name);
        // A stripe has at least a page, and every node must get one.
        let len = len.max(nodes.len() as u64 * 4 * 4096);
        Ok(Self::of(client.create_with(len, &RegionOptions::named(&manifest.board()).on(names))?))
    }

    pub fn open(client: &Client, manifest: &Manifest) -> Result<Self> {
        let board = Self::of(client.open(&manifest.board()).map_err(broken)?);
        board.look().map(|()| board)
    }

    fn of(region: Region) -> Self {
        let mut runs = region.placement();
        runs.sort_by(|a, b| a.node.cmp(&b.node));
        runs.dedup_by(|a, b| a.node == b.node);
        let posts = runs.iter().map(|run| run.offset).collect();
        Self { region, posts, trusted_until: AtomicU64::new(0) }
    }

    /// Succeeds only if no later epoch has read the chunks yet.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if Moment(self.trusted_until.load(Relaxed)).has_passed() { self.look() } else { Ok(()) }
    }

    /// The same, by asking each node.
    #[cold]
    pub fn look(&self) -> Result<()> {
        let until = Moment::after(TRUST);
        let (mut bytes, mut batch) = (vec![0; self.posts.len()], Batch::new());
        for (&post, byte) in self.posts.iter().zip(bytes.chunks_mut(1)) {
            batch.read(&self.region, post, byte);
        }
        batch.run().map_err(broken)?;
        self.trusted_until.fetch_max(until.0, Relaxed);
        Ok(())
    }
}
