//! The files behind a node's durable regions.
//!
//! A region's bytes stay in a pool, and `persist` copies a range to its file. Mapping the file instead
//! would let a client truncate it, turn a full disk into SIGBUS, and keep a NIC from registering it.

mod label;
mod part;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use yonder_fabric::{Context, Result, error};

use self::label::Label;
pub use self::part::Part;
use crate::lifecycle::Record;
use crate::protocol::RegionId;

/// One node's folder under `--data`, which no other has open.
pub struct Vault {
    dir: PathBuf,
    node: String,
    lock: File,
    parts: Mutex<BTreeMap<RegionId, Arc<Part>>>,
}

impl Vault {
    /// Checks every region's files, and changes none that is whole.
    pub fn open(data: &Path, node: &str) -> Result<Self> {
        if matches!(node, "." | "..") {
            return Err(error!(InvalidInput, "a node named {node:?} cannot have a data folder"));
        }
        let dir = std::path::absolute(data).unwrap_or_else(|_| data.into()).join(node);
        let lock = take_folder(&dir).context(format_args!("cannot use the data folder {dir:?}"))?;
        let vault = Self { dir, node: node.into(), lock, parts: Mutex::default() };
        for id in vault.ids()? {
            let found = Part::open(&vault.dir, id, node)?;
            vault.parts.lock().extend(found.map(|part| (id, Arc::new(part))));
        }
        Ok(vault)
    }

    fn ids(&self) -> Result<Vec<RegionId>> {
        let entries: Vec<_> = (fs::read_dir(&self.dir).and_then(Iterator::collect))
            .context(format_args!("cannot read {:?}", self.dir))?;
        let mut ids: Vec<_> = entries.iter().filter_map(|it| part::id_of(&it.path())).collect();
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    /// Makes the files of this node's part of a region, or brings their rights up to date. May block.
    pub fn save(&self, record: &Record) -> Result<()> {
        let (id, label) = (record.spec.id, Label::of(record, &self.node));
        let part = self.parts.lock().entry(id).or_insert_with(|| Part::new(&self.dir, id)).clone();
        part.save(label)
    }

    pub fn part(&self, id: RegionId) -> Option<Arc<Part>> {
        self.parts.lock().get(&id).cloned()
    }

    /// Deletes the files of a region that is being freed. One that is only set aside keeps them. May block.
    pub fn delete(&self, id: RegionId) {
        let Some(part) = self.part(id).filter(|part| part.is_served()) else { return };
        if let Err(cause) = part.delete() {
            tracing::error!("{cause}; the freed region may be back after a restart");
        }
        self.parts.lock().remove(&id);
    }

    /// For a node that drops all its memory, and will read the files again.
    pub fn set_all_aside(&self) {
        self.parts.lock().values().for_each(|part| part.set_aside());
    }

    /// The parts that are not in memory.
    pub fn aside(&self) -> Vec<Arc<Part>> {
        self.parts.lock().values().filter(|part| !part.is_served()).cloned().collect()
    }

    /// Returns once nothing writes the files any more, and lets another node have them.
    pub fn close(&self) {
        let parts = std::mem::take(&mut *self.parts.lock());
        parts.values().for_each(|part| part.close());
        // Closing is not enough: a child that has just been forked shares the lock.
        let _ = self.lock.unlock();
    }
}

fn take_folder(dir: &Path) -> Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).context("cannot make it")?;
    // A new folder is lost with the power unless those above it are synced.
    for above in dir.ancestors().skip(1) {
        let _ = File::open(above).and_then(|above| above.sync_all());
    }
    let lock = File::options().create(true).append(true).mode(0o600).open(dir.join("lock"));
    let lock = lock.context("cannot open its lock")?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(error!(AlreadyExists, "another node has it open")),
        Err(TryLockError::Error(cause)) => Err(cause).context("cannot lock it"),
    }
}
