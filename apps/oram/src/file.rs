//! The state's file: private, held by one opener, and replaced in one step.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use yonder::{Error, Result, error};

/// A Yonder lock alone would let an opener that has been fenced replace its successor's file.
pub struct StateFile {
    /// Absolute and with no links, since it is renamed over later.
    path: PathBuf,
    file: Locked,
}

/// The next contents, safe on disk under another name.
pub struct Draft(Locked);

struct Locked(File);

impl StateFile {
    /// Makes an empty one, and never in place of another.
    pub fn create(path: &Path) -> Result<Self> {
        let file = Locked::create(path)?;
        Ok(Self { path: path.canonicalize()?, file })
    }

    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        // Opening a pipe would wait for its writer.
        if !path.is_file() {
            return Err(error!(InvalidInput, "it is not a regular file"));
        }
        let busy = || error!(Busy, "it is open already");
        let file = File::open(&path)?;
        file.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => busy(),
            TryLockError::Error(cause) => cause.into(),
        })?;
        let file = Locked(file);
        // An opener that has just saved holds the lock of another file by this name.
        let inode =
            |metadata: io::Result<fs::Metadata>| metadata.map(|it| it.ino()).map_err(Error::from);
        if inode(file.0.metadata())? != inode(path.metadata())? {
            return Err(busy());
        }
        Ok(Self { path, file })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The contents at the opening.
    pub fn reader(&self) -> &File {
        &self.file.0
    }

    pub fn draft(&self, bytes: &[u8]) -> Result<Draft> {
        let path = self.draft_path();
        // One that a crash has left is not written through: it may be a link, or readable.
        let _ = fs::remove_file(&path);
        let written = Locked::create(&path).and_then(|mut file| {
            file.0.write_all(bytes)?;
            file.0.sync_all().map(|()| Draft(file))
        });
        written.map_err(|cause| {
            let _ = fs::remove_file(&path);
            Error::from(cause).context(format_args!("cannot write {path:?}"))
        })
    }

    /// After a failure, a loss of power could leave the old contents or the new.
    pub fn commit(&mut self, draft: Draft) -> Result<()> {
        fs::rename(self.draft_path(), &self.path)?;
        self.file = draft.0;
        let folder = self.path.parent().unwrap_or(&self.path);
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(Error::from)
    }

    fn draft_path(&self) -> PathBuf {
        self.path.with_added_extension("saving")
    }
}

impl Locked {
    fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        file.try_lock()?;
        Ok(Self(file))
    }
}

impl Drop for Locked {
    /// Closing is not enough while a child that is being started has the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
