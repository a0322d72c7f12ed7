//! Whether other Unix users can get to a shared cluster's folder.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

/// The nearest of `dir` and the folders above it that only its owner can pass through.
pub fn barrier(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().or_else(|_| path::absolute(dir)).ok()?;
    let is_private =
        |dir: &&Path| fs::metadata(dir).is_ok_and(|found| found.permissions().mode() & 0o011 == 0);
    dir.ancestors().find(is_private).map(Path::to_owned)
}

/// The same for the folders above `dir`, whose own mode a shared daemon sets.
fn barrier_above(dir: &Path) -> Option<PathBuf> {
    barrier(path::absolute(dir).ok()?.parent()?)
}

/// Makes any missing folders above `dir` for everyone, and warns of one that keeps others out.
pub fn open_the_way(dir: &Path) {
    if let Some(parent) = dir.parent() {
        // Making `dir` itself reports any failure.
        let _ = DirBuilder::new().recursive(true).mode(0o755).create(parent);
    }
    if let Some(barrier) = barrier_above(dir) {
        tracing::warn!(
            "other users cannot reach {dir:?}, as {barrier:?} is private; choose another --dir"
        );
    }
}
