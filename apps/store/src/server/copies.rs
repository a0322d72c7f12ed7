//! The manifest's copies: a file in each server's folder, and a durable region on each memory node.
//!
//! A copy has two slots, which are written one after the other with the same bytes. So one is always
//! whole, and a full disk cannot keep a store from recovering.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use yonder::{Client, Error, ErrorKind, MAX_RECORD_LEN, Result, error};

use crate::manifest::{COPY, Manifest};

const SLOT_LEN: usize = MAX_RECORD_LEN;

/// A server's folder, which no other has open.
pub struct Folder {
    path: PathBuf,
    lock: File,
}

fn failure(attempt: std::fmt::Arguments, cause: &io::Error) -> Error {
    error!(Io, "{attempt}: {cause}")
}

impl Folder {
    pub fn open(dir: &Path) -> Result<Self> {
        let fail = |cause| failure(format_args!("cannot use the folder {dir:?}"), &cause);
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(fail)?;
        let lock =
            File::options().create(true).append(true).mode(0o600).open(dir.join("store.lock"));
        let lock = lock.map_err(fail)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: std::path::absolute(dir).map_err(fail)?.join("store.manifest"),
                lock,
            }),
            Err(TryLockError::Error(cause)) => Err(fail(cause)),
            Err(TryLockError::WouldBlock) => Err(error!(
                AlreadyExists,
                "another server has {dir:?} open; give each its own folder"
            )),
        }
    }

    pub fn read(&self) -> Result<Option<Manifest>> {
        let fail = |cause| failure(format_args!("cannot read {:?}", self.path), &cause);
        let bytes = match fs::metadata(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(fail(cause)),
            Ok(found) if !found.is_file() || found.len() != 2 * SLOT_LEN as u64 => vec![],
            Ok(_) => fs::read(&self.path).map_err(fail)?,
        };
        decode(&bytes).map(Some).map_err(|cause| {
            let advice = "without it, the copies on the memory nodes are used";
            Error::new(cause.kind(), format!("cannot use {:?}: {cause}; {advice}", self.path))
        })
    }

    pub fn write(&self, manifest: &Manifest) -> Result<()> {
        let bytes = manifest.encode();
        let write = || match File::options().write(true).open(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => self.create(&bytes),
            file => {
                let file = file?;
                let write = |at| file.write_all_at(&bytes, at).and_then(|()| file.sync_data());
                [0, SLOT_LEN as u64].into_iter().try_for_each(write)
            }
        };
        write().map_err(|cause| failure(format_args!("cannot write {:?}", self.path), &cause))
    }

    fn create(&self, bytes: &[u8]) -> io::Result<()> {
        let (draft, mut slot) = (self.path.with_extension("draft"), bytes.to_vec());
        slot.resize(SLOT_LEN, 0);
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all_at(&slot.repeat(2), 0).and_then(|()| file.sync_all())?;
        fs::rename(&draft, &self.path)?;
        self.path
            .ancestors()
            .skip(1)
            .take(2)
            .for_each(|dir| drop(File::open(dir).map(|it| it.sync_all())));
        Ok(())
    }
}

impl Drop for Folder {
    /// Closing is not enough: a child that has just been forked shares the lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

fn decode(slots: &[u8]) -> Result<Manifest> {
    Manifest::decode(slots).or_else(|cause| match slots.get(SLOT_LEN..) {
        Some(second) => Manifest::decode(second),
        None => Err(cause),
    })
}

pub fn write_on(client: &Client, manifest: &Manifest, node: usize) -> Result<()> {
    let (name, bytes) = (manifest.copy_on(node), manifest.encode());
    let region = client.open(&name).or_else(|cause| match cause.kind() {
        ErrorKind::NotFound => client
            .create_with(2 * SLOT_LEN as u64, &manifest.options(&name, &manifest.nodes[node].name)),
        _ => Err(cause),
    })?;
    let write = |at| region.write(at, &bytes).and_then(|()| region.persist(at, bytes.len() as u64));
    [0, SLOT_LEN as u64].into_iter().try_for_each(write)
}

/// The inner error is of a copy that could be read, but not used.
pub fn read_on(client: &Client, name: &str) -> Result<Result<Manifest>> {
    let mut bytes = vec![0; 2 * SLOT_LEN];
    client.open(name)?.read(0, &mut bytes)?;
    Ok(decode(&bytes).map_err(|cause| {
        cause.uncertain(false).context(format_args!("cannot use region {name:?}"))
    }))
}

/// The newest copy on the nodes that are up, of the store `id` or else of the only one with this name.
pub fn newest_on_nodes(client: &Client, name: &str, id: Option<u64>) -> Result<Option<Manifest>> {
    let prefix = format!("store:{name}:{}", id.map(|id| format!("{id:016x}:")).unwrap_or_default());
    let regions =
        client.regions()?.into_iter().filter(|it| it.tenant == client.tenant() && it.durable);
    let names: Vec<_> =
        regions.filter_map(|it| it.name).filter(|it| it.starts_with(&prefix)).collect();
    step!("look");
    let read = |name: &String| read_on(client, name);
    let copies = names.iter().filter(|it| it.contains(&format!(":{COPY}"))).map(read);
    let copies: Vec<_> = copies.collect::<Result<_>>()?;
    let newest = copies.iter().flatten().max_by_key(|copy| copy.generation).cloned();
    if copies.iter().flatten().any(|copy| newest.as_ref().is_some_and(|it| it.id != copy.id)) {
        return Err(error!(
            InvalidInput,
            "the nodes hold two stores named {name:?}; pass one's folder"
        ));
    }
    match copies.into_iter().find_map(Result::err) {
        Some(cause)
            if cause.kind() == ErrorKind::Incompatible || (newest.is_none() && id.is_none()) =>
        {
            Err(cause)
        }
        _ => Ok(newest),
    }
}
