//! The memory that a node lets others reach, each piece under a key that is never valid again once
//! retired.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::table::{SLOTS, Table};
use super::{Block, raw};
use crate::link::{Fault, Op};
use crate::verbs::{Device, Loan};
use crate::{Result, error};

const PARCEL: u64 = 1 << 63;
const READ_ONLY: u64 = 1 << 62;

/// Names an extent, or a pass, at its holder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Key {
    /// Its place in the holder's table, which is reused.
    pub slot: u32,
    /// Its generation, which is not.
    pub tag: u64,
}

impl Key {
    /// Whether it is a parcel's. Those cannot be guessed, so whoever knows one may use it.
    pub fn is_parcel(self) -> bool {
        self.tag & PARCEL != 0
    }

    /// What stands for it in the table, which other tenants read too, and so must not give a parcel away.
    pub fn generation(self) -> u64 {
        if !self.is_parcel() {
            return self.tag;
        }
        let digest = ring::digest::digest(&ring::digest::SHA256, &self.tag.to_le_bytes());
        digest.as_ref().first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes)) | PARCEL
    }

    /// Whether its extent may be changed.
    pub fn is_writable(self) -> bool {
        self.tag & READ_ONLY == 0
    }
}

/// A node's extents.
pub struct Extents {
    table: Table,
    state: RwLock<State>,
}

struct State {
    /// Each with its tag. A pass has no extent.
    slots: Slab<(u64, Option<Extent>)>,
    last_tag: u64,
}

#[derive(Clone)]
struct Extent {
    block: Arc<Block>,
    range: Range<u64>,
    /// The block's, which is a cache miss away.
    block_address: usize,
    /// The device that runs its atomics, where the CPU does not.
    nic: Option<Arc<Device>>,
}

/// The memory of an extent that can no longer be reached by its key, but may still have visitors.
pub struct Retired {
    /// The extent's former key.
    pub key: Key,
    /// Its memory, which is reused once this is dropped.
    pub block: Arc<Block>,
    /// The part of that which it was.
    pub range: Range<u64>,
}

impl Extents {
    /// An empty table.
    pub fn new() -> Result<Self> {
        // A random start keeps one node's keys from meaning anything at another, or after a restart.
        let last_tag = u64::from_ne_bytes(crate::random()) >> 3;
        Ok(Self {
            table: Table::new()?,
            state: RwLock::new(State { slots: Slab::new(), last_tag }),
        })
    }

    /// Opens a block to peers. With `nic`, that device runs all its atomics.
    pub fn install(&self, block: Arc<Block>, nic: Option<Arc<Device>>) -> Result<Key> {
        if let Some(device) = &nic {
            device.check_atomics()?;
            block.pool().register(device)?;
        }
        self.insert(0, Some(Extent::new(0..block.size(), block, nic)))
    }

    /// Opens a part of a block to whoever is told the key.
    pub fn install_parcel(
        &self,
        block: Arc<Block>,
        range: Range<u64>,
        writable: bool,
    ) -> Result<Key> {
        if range.start > range.end || range.end > block.size() {
            return Err(error!(
                OutOfRange,
                "the range {range:?} is out of range: the buffer has {} bytes",
                block.size()
            ));
        }
        let tag = u64::from_ne_bytes(crate::random()) >> 2
            | PARCEL
            | if writable { 0 } else { READ_ONLY };
        self.insert(tag, Some(Extent::new(range, block, None)))
    }

    /// A generation that one client's windows check beside their extents'. Retiring it fails them all.
    pub fn issue_pass(&self) -> Result<Key> {
        self.insert(0, None)
    }

    /// Another key for a part of an extent, which is retired by itself.
    pub fn install_part(&self, of: Key, part: Range<u64>) -> Result<Key> {
        let mut extent = self.copy_of(of)?;
        if part.start > part.end || part.end > extent.len() {
            return Err(error!(OutOfRange, "the range {part:?} is not inside its extent"));
        }
        extent.range = extent.range.start + part.start..extent.range.start + part.end;
        self.insert(0, Some(extent))
    }

    /// Another key for an extent, which is retired by itself.
    pub fn install_alias(&self, of: Key, writable: bool) -> Result<Key> {
        self.insert(if writable { 0 } else { READ_ONLY }, Some(self.copy_of(of)?))
    }

    fn copy_of(&self, key: Key) -> Result<Extent> {
        self.state
            .read()
            .find(key)
            .cloned()
            .map_err(|_| error!(Stale, "the region has been freed or moved"))
    }

    /// `tag` is a parcel's, or else holds the bits to add to a new one.
    fn insert(&self, tag: u64, extent: Option<Extent>) -> Result<Key> {
        let mut state = self.state.write();
        if state.slots.len() == SLOTS {
            return Err(error!(OutOfMemory, "a node holds at most {SLOTS} extents"));
        }
        state.last_tag += 1;
        let tag = if tag & PARCEL == 0 { tag | state.last_tag } else { tag };
        let key = Key { slot: state.slots.insert((tag, extent)) as u32, tag };
        self.table.set(key.slot as usize, key.generation());
        Ok(key)
    }

    /// Ends all access over TCP, and fails new access through windows.
    pub fn retire(&self, key: Key) -> Option<Retired> {
        let mut state = self.state.write();
        state.slots.get(key.slot as usize).filter(|slot| slot.0 == key.tag)?;
        self.table.set(key.slot as usize, 0);
        let Extent { block, range, .. } = state.slots.remove(key.slot as usize).1?;
        Some(Retired { key, block, range })
    }

    /// The block of a live extent, and the part of that which it is.
    pub fn block(&self, key: Key) -> Option<(Arc<Block>, Range<u64>)> {
        self.copy_of(key).ok().map(|extent| (extent.block, extent.range))
    }

    /// What a peer's NIC needs to reach an extent, if it is live and its pool is registered.
    pub fn loan(&self, key: Key) -> Option<Loan> {
        self.state.read().find(key).ok()?.loan(key)
    }

    /// A descriptor by which another process maps the table of generations.
    pub fn share_table(&self) -> Result<OwnedFd> {
        self.table.share()
    }

    /// Holds off retirement while a responder works through what it has received.
    pub(crate) fn hold(&self) -> Held<'_> {
        Held(self.state.read())
    }
}

impl State {
    fn find(&self, key: Key) -> Result<&Extent, Fault> {
        let slot = self.slots.get(key.slot as usize).filter(|slot| slot.0 == key.tag);
        slot.and_then(|slot| slot.1.as_ref()).ok_or(Fault::Stale)
    }
}

impl Extent {
    fn new(range: Range<u64>, block: Arc<Block>, nic: Option<Arc<Device>>) -> Self {
        Self { block_address: block.base().expose_provenance(), block, range, nic }
    }

    fn base(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.block_address + self.range.start as usize)
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn loan(&self, key: Key) -> Option<Loan> {
        let registration = self.block.pool().registration()?;
        let (remote_key, domain) = (registration.remote_key(), registration.domain());
        let (address, len) = (self.base().addr() as u64, self.len());
        Some(Loan { key, address, len, remote_key, domain, nic_atomics: self.nic.is_some() })
    }
}

/// The extents, none of which is retired while this lives.
pub(crate) struct Held<'a>(RwLockReadGuard<'a, State>);

impl Held<'_> {
    /// The address of a range, valid while `self` lives.
    pub fn locate(&self, op: Op, key: Key, offset: u64, len: u64) -> Result<*mut u8, Fault> {
        let extent = self.0.find(key)?;
        op.check(offset, len, extent.len())?;
        match op {
            Op::Read => {}
            _ if !key.is_writable() => return Err(Fault::Denied),
            _ if op.is_atomic() && !extent.base().addr().is_multiple_of(8) => {
                return Err(Fault::Invalid);
            }
            _ => {}
        }
        Ok(extent.base().wrapping_add(offset as usize))
    }

    /// Runs an atomic for a peer, on whichever executor the extent was created for.
    pub fn atomic(&self, op: Op, key: Key, offset: u64) -> Result<u64, Fault> {
        debug_assert!(op.is_atomic());
        let word = self.locate(op, key, offset, 8)?;
        let extent = self.0.find(key)?;
        let Some(device) = &extent.nic else {
            // SAFETY: `locate` has checked that this is an aligned word of a live extent.
            return Ok(unsafe { raw::execute(op, word, std::ptr::null_mut(), 8) });
        };
        let registration = extent.block.pool().registration();
        let registration =
            registration.filter(|_| !matches!(op, Op::AddIfClear(..))).ok_or(Fault::Invalid)?;
        device.loopback_atomic(op, word.addr() as u64, registration.remote_key())
    }
}
