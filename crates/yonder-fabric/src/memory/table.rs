//! A node's table of generations: for each slot, the tag of the extent that lives in it, or 0.
//!
//! Processes that map the node's pools map this too, but cannot write it.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::Mapping;
use crate::{Context, Result};

/// The most extents that one node holds. Untouched parts of the table take no memory.
pub(super) const SLOTS: usize = 1 << 24;

pub(super) struct Table {
    mapping: Mapping,
    file: OwnedFd,
}

impl Table {
    pub fn new() -> Result<Self> {
        let (mapping, file) = Mapping::create_published("yonder-generations", SLOTS * 8)?;
        Ok(Self { mapping, file })
    }

    pub fn set(&self, slot: usize, tag: u64) {
        self.mapping.words()[slot].store(tag, SeqCst);
    }

    pub fn share(&self) -> Result<OwnedFd> {
        self.file.try_clone().context("cannot share the table of generations")
    }
}

/// Another node's table, as this process sees it.
pub struct TableView(Mapping);

impl TableView {
    /// Maps a table that its node has shared.
    pub fn open(file: impl AsFd) -> Result<Self> {
        Mapping::open_read_only(file, SLOTS * 8).map(Self)
    }

    /// Makes every window on this table fail its check, because the node is gone or out of touch.
    /// The fast path thus needs no test of its own for that.
    pub fn withdraw(&self) {
        if let Err(error) = self.0.blank() {
            tracing::error!(%error, "cannot withdraw a lost node's memory");
        }
    }

    pub(super) fn word(&self, slot: u32) -> Option<&AtomicU64> {
        self.0.words().get(slot as usize)
    }
}
