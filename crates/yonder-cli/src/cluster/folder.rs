//! The folder that a local cluster keeps its key, sockets and logs in.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::reach;

/// A folder with no cluster in it but ours.
pub struct Folder {
    path: PathBuf,
    _lock: Option<File>,
    _temporary: Option<TempDir>,
}

impl Folder {
    /// A private folder that is removed when dropped.
    pub fn temporary() -> Result<Self> {
        Self::temporary_in(&env::temp_dir())
    }

    /// The same, in a place where other users can reach it once a shared daemon opens it up.
    pub fn temporary_to_share() -> Result<Self> {
        let usual = env::temp_dir();
        Self::temporary_in(if reach::barrier(&usual).is_none() { &usual } else { "/tmp".as_ref() })
    }

    fn temporary_in(parent: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("yonder-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)
            .context("cannot make a temporary folder for the cluster")?;
        Ok(Self { path: dir.path().to_owned(), _lock: None, _temporary: Some(dir) })
    }

    /// Takes `path` for a new cluster, or gives `None` if one is running there.
    pub fn claim(path: &Path) -> Result<Option<Self>> {
        Self::try_claim(path).with_context(|| format!("cannot use the folder {path:?}"))
    }

    fn try_claim(path: &Path) -> io::Result<Option<Self>> {
        let path = path::absolute(path)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        // Keeps a second `up` out while our nodes have yet to take their own locks.
        let lock = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW)
            .open(path.join("up.guard"))?;
        if !try_lock(&lock)? || !live_nodes(&path)?.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { path, _lock: Some(lock), _temporary: None }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts the log of the node `name` afresh, for our user's eyes only.
    pub fn create_log(&self, name: &str) -> Result<(PathBuf, File)> {
        let path = self.path.join(format!("{name}.log"));
        let create = || File::options().write(true).create_new(true).mode(0o600).open(&path);
        let file = remove_if_present(&path).and_then(|()| create());
        let file = file.with_context(|| format!("cannot create the log {path:?}"))?;
        Ok((path, file))
    }
}

/// A daemon holds a lock on NAME.lock while it lives, even when it is paused or still joining.
pub fn live_nodes(dir: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "lock")
            && path.is_file()
            && !try_lock(&File::open(&path)?)?
        {
            names.extend(path.file_stem().map(|name| name.to_string_lossy().into_owned()));
        }
    }
    Ok(names)
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_follows_a_dead_cluster_and_excludes_the_next() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("n1.lock"), "").unwrap();
        let claim = Folder::claim(dir.path()).unwrap();
        assert!(claim.is_some());
        assert!(Folder::claim(dir.path()).unwrap().is_none());
    }

    #[test]
    fn a_live_nodes_folder_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let lock = File::create(dir.path().join("a.lock")).unwrap();
        lock.lock().unwrap();
        assert!(Folder::claim(dir.path()).unwrap().is_none());
    }
}
