//! The two files of one node's part of a durable region.
//!
//! `ID.region` is its label, and `ID.bytes` what has been persisted. `ID.draft` is the next label. With
//! no label beside it, a draft marks bytes that are being created or deleted.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use yonder_fabric::memory::Extents;
use yonder_fabric::{Context, Result, error};

use super::Label;
use crate::lifecycle::{Holding, Place};
use crate::protocol::RegionId;

const LABEL: &str = "region";
const BYTES: &str = "bytes";
const DRAFT: &str = "draft";
/// The most that is copied at once.
const CHUNK_BYTES: u64 = 1 << 20;
const LONGEST_LABEL: u64 = 64 << 20;

pub struct Part {
    pub id: RegionId,
    stem: PathBuf,
    is_served: AtomicBool,
    /// Held from copying a range to writing it, or an older copy could land on a newer one.
    state: Mutex<State>,
}

enum State {
    New,
    Saved(Label),
    Closed,
}

/// The region that a file is of, if it is one of ours.
pub fn id_of(path: &Path) -> Option<RegionId> {
    let (stem, kind) = (path.file_stem()?.to_str()?, path.extension()?.to_str()?);
    let id = RegionId(hex::decode(stem).ok()?.try_into().ok()?);
    ([LABEL, BYTES, DRAFT].contains(&kind) && stem == hex::encode(id.0)).then_some(id)
}

impl Part {
    /// Of a region that is in memory, and has no files yet.
    pub(super) fn new(dir: &Path, id: RegionId) -> Arc<Self> {
        let (stem, state) = (dir.join(hex::encode(id.0)), Mutex::new(State::New));
        Arc::new(Self { id, stem, is_served: true.into(), state })
    }

    /// `None` for what a crash has left of a creation or deletion, which is cleared away.
    pub(super) fn open(dir: &Path, id: RegionId, node: &str) -> Result<Option<Self>> {
        let (stem, state) = (dir.join(hex::encode(id.0)), Mutex::new(State::New));
        let part = Self { id, stem, is_served: false.into(), state };
        if part.path(DRAFT).exists() && part.path(LABEL).symlink_metadata().is_err() {
            return part.delete().map(|()| None);
        }
        let label = part.read_label(node).map_err(|cause| {
            let advice = format!("move {:?} away to start without that region", part.path("*"));
            yonder_fabric::Error::new(cause.kind(), format!("{cause}; {advice}"))
        })?;
        *part.state.lock() = State::Saved(label);
        Ok(Some(part))
    }

    fn read_label(&self, node: &str) -> Result<Label> {
        let (path, bytes) = (self.path(LABEL), self.path(BYTES));
        let read = || {
            if len_of(&path)? > LONGEST_LABEL {
                return Err(error!(InvalidInput, "it is damaged"));
            }
            match Label::decode(&fs::read(&path).context("cannot read it")?)? {
                label if label.node != node => {
                    Err(error!(InvalidInput, "it belongs to node {}", label.node))
                }
                label if label.id != hex::encode(self.id.0) => {
                    Err(error!(InvalidInput, "it has been renamed"))
                }
                label => Ok(label),
            }
        };
        let label = read().context(format_args!("cannot use {path:?}"))?;
        let checked = len_of(&bytes).and_then(|len| match label.own_len() {
            expected if expected == len => Ok(()),
            expected => {
                Err(error!(InvalidInput, "it is damaged: it has {len} of {expected} bytes"))
            }
        });
        checked.context(format_args!("cannot use {bytes:?}, of region {:?}", label.name))?;
        Ok(label)
    }

    fn path(&self, kind: &str) -> PathBuf {
        self.stem.with_extension(kind)
    }

    pub fn label(&self) -> Option<Label> {
        match &*self.state.lock() {
            State::Saved(label) => Some(label.clone()),
            State::New | State::Closed => None,
        }
    }

    pub(super) fn is_served(&self) -> bool {
        self.is_served.load(SeqCst)
    }

    pub fn mark_served(&self) {
        self.is_served.store(true, SeqCst);
    }

    pub(super) fn set_aside(&self) {
        self.is_served.store(false, SeqCst);
    }

    pub(super) fn close(&self) {
        *self.state.lock() = State::Closed;
    }

    pub(super) fn save(&self, label: Label) -> Result<()> {
        let mut state = self.state.lock();
        let (label, is_new) = match &*state {
            State::New => (label, true),
            State::Saved(saved) => (saved.merged(label), false),
            State::Closed => return Err(error!(Stale, "the region has been freed")),
        };
        let write = || {
            let mut draft = create(&self.path(DRAFT))?;
            draft.write_all(label.encode().as_bytes()).and_then(|()| draft.sync_all())?;
            if is_new {
                self.sync_folder()?;
                reserve(&create(&self.path(BYTES))?, label.own_len())?;
                self.sync_folder()?;
            }
            fs::rename(self.path(DRAFT), self.path(LABEL)).and_then(|()| self.sync_folder())
        };
        write().context(format_args!("cannot write {:?}", self.path("*")))?;
        *state = State::Saved(label);
        Ok(())
    }

    pub(super) fn delete(&self) -> Result<()> {
        self.close();
        let gone = |outcome: io::Result<()>| match outcome {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.and_then(|()| self.sync_folder()),
        };
        gone(fs::rename(self.path(LABEL), self.path(DRAFT)))
            .and_then(|()| gone(fs::remove_file(self.path(BYTES))))
            .and_then(|()| gone(fs::remove_file(self.path(DRAFT))))
            .context(format_args!("cannot delete {:?}", self.path("*")))
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.stem.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
    }

    /// Fills fresh extents from the file.
    pub fn load(&self, extents: &Extents, places: &[Place]) -> Result<()> {
        let (_state, path) = (self.state.lock(), self.path(BYTES));
        let read = || {
            let (file, mut at) = (File::open(&path)?, 0);
            // What an earlier life wrote may not be on the disk yet, and will be taken for persisted.
            file.sync_data()?;
            let (mut buffer, zeros) =
                (vec![0; CHUNK_BYTES as usize], vec![0; CHUNK_BYTES as usize]);
            for (block, _) in places.iter().filter_map(|place| extents.block(place.key)) {
                for offset in (0..block.size()).step_by(CHUNK_BYTES as usize) {
                    let chunk = &mut buffer[..CHUNK_BYTES.min(block.size() - offset) as usize];
                    file.read_exact_at(chunk, at + offset)?;
                    // Zeros need no pages.
                    if *chunk != zeros[..chunk.len()] {
                        block.copy_in(offset, chunk);
                    }
                }
                at += block.size();
            }
            io::Result::Ok(())
        };
        read().context(format_args!("cannot read {path:?}"))
    }

    /// Returns once these runs, as they are at some moment of the call, are on the disk.
    pub fn persist(&self, extents: &Extents, runs: &[Holding]) -> Result<()> {
        let path = self.path(BYTES);
        // A descriptor of its own hears of every failed write-back, which a shared one tells only once.
        let file = File::options().write(true).open(&path);
        let (file, mut buffer) = (file.context(format_args!("cannot open {path:?}"))?, vec![]);
        let chunks = runs.iter().flat_map(|run| {
            let starts = (run.start..run.end()).step_by(CHUNK_BYTES as usize);
            starts.filter_map(|start| run.within(&(start..start.saturating_add(CHUNK_BYTES))))
        });
        for chunk in chunks {
            let state = self.state.lock();
            // The key of an earlier life is dead, so its memory never lands on a later one's.
            let (State::Saved(label), Some((block, _))) = (&*state, extents.block(chunk.place.key))
            else {
                return Err(error!(Stale, "the region has been freed, or its node has restarted"));
            };
            let is_inside = chunk.offset.saturating_add(chunk.len) <= block.size();
            let at = label.locate(chunk.start, chunk.len).filter(|_| is_inside);
            let at = at.ok_or_else(|| error!(OutOfRange, "the range is not on this node"))?;
            buffer.resize(chunk.len as usize, 0);
            block.copy_out(chunk.offset, &mut buffer);
            file.write_all_at(&buffer, at).context(format_args!("cannot write {path:?}"))?;
        }
        file.sync_data().context(format_args!("cannot sync {path:?}"))
    }
}

fn len_of(path: &Path) -> Result<u64> {
    match fs::metadata(path).context("cannot read it")? {
        found if found.is_file() => Ok(found.len()),
        _ => Err(error!(InvalidInput, "it is not a plain file")),
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Takes the disk space now, so that a full disk fails the creation and no later `persist`.
fn reserve(file: &File, len: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, len) {
        Err(Errno::OPNOTSUPP) => file.set_len(len)?,
        outcome => outcome?,
    }
    file.sync_all()
}
