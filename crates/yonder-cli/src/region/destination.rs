//! The output of `get`, which replaces a regular file only once all is well.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Access, PROC_SUPER_MAGIC, access, statfs};
use tempfile::NamedTempFile;

use crate::interrupt;
use crate::output::stdout_error;

pub enum Destination {
    Stdout(File),
    /// A device, a pipe or another process's open file, written in place.
    Special(File, PathBuf),
    /// A temporary file that is to take the place of the path.
    Replacement(NamedTempFile, PathBuf),
}

impl Destination {
    /// Opens `path`, or standard output for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path.as_os_str() == "-" {
            // Bypasses `Stdout`, which would search every chunk for line ends.
            let stdout = io::stdout().as_fd().try_clone_to_owned().map_err(stdout_error)?;
            return Ok(Self::Stdout(stdout.into()));
        }
        Self::open_file(path).with_context(|| cannot_write(path))
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let old = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(metadata?),
        };
        let regular = old.as_ref().is_none_or(fs::Metadata::is_file);
        let Some(target) = follow_links(path)?.filter(|_| regular) else {
            // What others have written to a redirected /dev/stdout stays.
            let file = File::options().write(true).append(regular).open(path)?;
            return Ok(Self::Special(file, path.to_owned()));
        };
        interrupt::catch()?;
        let temporary = tempfile::Builder::new()
            .prefix(".yonder-")
            .permissions(Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 }))
            .tempfile_in(folder_of(&target))?;
        if let Some(old) = old {
            access(&target, Access::WRITE_OK)?;
            // Only root may give a file away; others become the owner of what they replace.
            let _ = fchown(&temporary, Some(old.uid()), Some(old.gid()));
            temporary.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
        }
        Ok(Self::Replacement(temporary, target))
    }

    pub fn write(&mut self, chunk: &[u8]) -> Result<()> {
        let (file, path) = match self {
            Self::Stdout(file) => return file.write_all(chunk).map_err(stdout_error),
            Self::Special(file, path) => (file, path),
            Self::Replacement(temporary, path) => (temporary.as_file_mut(), path),
        };
        file.write_all(chunk).with_context(|| cannot_write(path))
    }

    pub fn finish(self) -> Result<()> {
        if let Self::Replacement(temporary, path) = self {
            let renamed = temporary.persist(&path).map_err(io::Error::from);
            renamed.with_context(|| cannot_write(&path))?;
        }
        Ok(())
    }
}

/// Where the symbolic links at `path` lead, even if nothing is there yet. `None` if through
/// /proc, as from /dev/stdout: such a link means an open file, which a rename would not reach.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    const KERNEL_LIMIT: usize = 40;
    let mut path = path::absolute(path)?;
    for _ in 0..=KERNEL_LIMIT {
        let Ok(target) = fs::read_link(&path) else { return Ok(Some(path)) };
        if statfs(folder_of(&path))?.f_type == PROC_SUPER_MAGIC {
            return Ok(None);
        }
        path = folder_of(&path).join(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

fn folder_of(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}")
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;

    fn written(path: &Path) -> Destination {
        let mut destination = Destination::open(path).unwrap();
        destination.write(b"new").unwrap();
        destination
    }

    #[test]
    fn a_file_is_replaced_only_on_finishing_and_keeps_its_mode() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(&path, "older").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();

        drop(written(&path));
        assert_eq!(fs::read(&path).unwrap(), b"older");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);

        written(&path).finish().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn a_link_stays_a_link_even_if_it_dangles() {
        let dir = tempfile::tempdir().unwrap();
        let link = dir.path().join("link");
        symlink("file", &link).unwrap();
        written(&link).finish().unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(dir.path().join("file")).unwrap(), b"new");
    }

    #[test]
    fn an_open_descriptor_is_appended_to() {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, "old, ").unwrap();
        written(Path::new(&format!("/dev/fd/{}", file.as_raw_fd()))).finish().unwrap();
        assert_eq!(io::read_to_string(file).unwrap(), "old, new");
    }
}
