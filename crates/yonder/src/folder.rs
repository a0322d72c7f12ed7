//! A cluster's local folder, where clients find the daemons of their host.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;
use yonder_fabric::{Context, Result, error};

/// The folder named by `YONDER_DIR`; else `yonder` in `XDG_RUNTIME_DIR`; else `/tmp/yonder-UID`.
pub fn default_dir() -> PathBuf {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let runtime = || Some(variable("XDG_RUNTIME_DIR")?.join("yonder"));
    variable("YONDER_DIR").or_else(runtime).unwrap_or_else(folder_in_tmp)
}

fn folder_in_tmp() -> PathBuf {
    format!("/tmp/yonder-{}", geteuid().as_raw()).into()
}

/// Anyone can make the folder in `/tmp` first, and plant a key or a socket there.
pub fn check_owner(dir: &Path) -> Result<()> {
    let foreign = |found: fs::Metadata| found.uid() != geteuid().as_raw();
    if dir == folder_in_tmp() && dir.symlink_metadata().is_ok_and(foreign) {
        return Err(error!(
            PermissionDenied,
            "{dir:?} belongs to another user; choose a folder with --dir"
        ));
    }
    Ok(())
}

/// The names of the daemons that have a socket in `dir`, in order. They may be dead.
pub fn daemons(dir: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(vec![]),
        entries => entries.context(format_args!("cannot read {dir:?}"))?,
    };
    let name =
        |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".sock")?.to_owned());
    let mut names: Vec<_> = entries.flatten().filter_map(name).collect();
    names.sort();
    Ok(names)
}

/// Connects to a daemon's socket.
pub fn connect(dir: &Path, name: &str) -> io::Result<OwnedFd> {
    with_socket_path(dir, name, |path| connect_unix(&SocketAddrUnix::new(path)?))
}

/// Connects without waiting: a full backlog is an error.
pub fn connect_unix(address: &SocketAddrUnix) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, address)?;
    Ok(socket)
}

/// A socket's path must fit in 108 bytes, so a deep folder is reached through a descriptor.
fn with_socket_path<T>(
    dir: &Path,
    name: &str,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let path = dir.join(format!("{name}.sock"));
    if path.as_os_str().len() < 100 {
        return act(&path);
    }
    let folder = File::open(dir)?;
    act(Path::new(&format!("/proc/self/fd/{}/{name}.sock", folder.as_raw_fd())))
}

/// A daemon's sole right to its name in a folder.
pub struct Seat {
    dir: PathBuf,
    name: String,
    lock: File,
}

impl Seat {
    pub fn take(dir: &Path, name: &str) -> Result<Self> {
        let attempt = format!("cannot use the folder {dir:?}");
        DirBuilder::new().recursive(true).mode(0o700).create(dir).context(&attempt)?;
        check_owner(dir)?;
        // Whoever can open it can lock it.
        let lock = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(dir.join(format!("{name}.lock")))
            .context(&attempt)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { dir: dir.into(), name: name.into(), lock }),
            Err(TryLockError::WouldBlock) => {
                Err(error!(AlreadyExists, "a node named {name} is already running in {dir:?}"))
            }
            Err(TryLockError::Error(cause)) => Err(cause).context(attempt),
        }
    }

    /// Lets every user find the sockets. The files in the folder stay private.
    pub fn open_folder(&self) -> Result<()> {
        let mode = fs::metadata(&self.dir).map(|folder| folder.mode() | 0o055);
        mode.and_then(|mode| fs::set_permissions(&self.dir, fs::Permissions::from_mode(mode)))
            .context(format_args!("cannot share the folder {:?}", self.dir))
    }

    /// Opens the socket to which this user's clients attach, or with `for_all` anyone's who can reach it.
    pub fn listen(&self, for_all: bool) -> Result<UnixListener> {
        let listen = |path: &Path| {
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            // A tenant that can write the folder could have put a link to any file in the socket's place.
            let file = File::options()
                .read(true)
                .custom_flags(libc::O_PATH | libc::O_NOFOLLOW)
                .open(path)?;
            if !file.metadata()?.file_type().is_socket() {
                return Err(io::Error::other("it has been replaced"));
            }
            let mode = fs::Permissions::from_mode(if for_all { 0o666 } else { 0o600 });
            fs::set_permissions(format!("/proc/self/fd/{}", file.as_raw_fd()), mode)
                .map(|()| listener)
        };
        with_socket_path(&self.dir, &self.name, listen)
            .context(format_args!("cannot make a socket in {:?}", self.dir))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.dir.join(format!("{}.sock", self.name)));
        // Closing is not enough: a child that has just been forked shares the lock.
        let _ = self.lock.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_free_again_even_while_a_fork_shares_its_lock() {
        let dir = tempfile::tempdir().unwrap();
        let seat = Seat::take(dir.path(), "n1").unwrap();
        let _inherited = seat.lock.try_clone().unwrap();
        assert!(Seat::take(dir.path(), "n1").is_err());
        drop(seat);
        assert!(Seat::take(dir.path(), "n1").is_ok());
    }
}
