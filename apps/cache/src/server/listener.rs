//! The sockets on which clients connect.

use std::fs::{self, Permissions};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use yonder::{Client, Result, error};

use super::worker::Mailbox;
use super::{ServerOptions, Shared};

pub const BACKLOG: i32 = 1024;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// They are bound first, so that a taken port fails early, and listen only once the server can serve.
pub struct Ports {
    sockets: Vec<OwnedFd>,
    first: Option<SocketAddr>,
    path: Option<PathBuf>,
}

impl Ports {
    pub fn bind(options: &ServerOptions) -> Result<Self> {
        let mut ports = Self { sockets: vec![], first: None, path: None };
        for text in &options.listen {
            let bound = ports.bind_tcp(text);
            bound.map_err(|cause| error!(Io, "cannot listen on {text:.300?}: {cause}"))?;
        }
        if let Some(path) = &options.socket {
            let bound = ports.bind_unix(path, options.socket_mode);
            bound.map_err(|cause| error!(Io, "cannot listen on {path:?}: {cause}"))?;
        }
        match ports.sockets.is_empty() {
            true => Err(error!(InvalidInput, "the server has nowhere to listen")),
            false => Ok(ports),
        }
    }

    /// Binds each of a name's addresses that this host has.
    fn bind_tcp(&mut self, text: &str) -> io::Result<()> {
        let (count, mut failure) = (self.sockets.len(), Errno::ADDRNOTAVAIL);
        let mut addresses: Vec<_> = text.to_socket_addrs()?.collect();
        addresses.sort();
        addresses.dedup();
        for address in addresses {
            match bind(address) {
                Ok(socket) => {
                    self.first.get_or_insert(net::getsockname(&socket)?.try_into()?);
                    self.sockets.push(socket);
                }
                Err(cause @ (Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT)) => failure = cause,
                Err(cause) => return Err(cause.into()),
            }
        }
        if self.sockets.len() > count { Ok(()) } else { Err(failure.into()) }
    }

    fn bind_unix(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
        let is_refused = |cause: io::Error| cause.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).is_err_and(is_refused) {
            fs::remove_file(path)?;
        }
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?;
        net::bind(&socket, &SocketAddrUnix::new(path)?)?;
        self.sockets.push(socket);
        self.path = Some(path.into());
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    pub fn port(&self) -> u16 {
        self.first.map_or(0, |address| address.port())
    }

    /// What clients should dial. For a port on every interface, that is on the node's host.
    pub fn address(&self, client: &Client) -> Result<String> {
        let Some(first) = self.first else {
            let path = self.path.as_deref().unwrap_or(Path::new(""));
            return Ok(path.to_string_lossy().escape_debug().to_string());
        };
        let nodes = if first.ip().is_unspecified() { client.status()?.nodes } else { vec![] };
        let own = nodes.iter().find(|node| node.name == client.node_name());
        let host = own.and_then(|node| node.address.rsplit_once(':'));
        Ok(host.map_or(first.to_string(), |(host, _)| format!("{host}:{}", first.port())))
    }

    pub fn listen(&mut self) -> Result<()> {
        let listening = self.sockets.iter().try_for_each(|socket| net::listen(socket, BACKLOG));
        listening.map_err(|cause| error!(Io, "cannot listen: {cause}"))
    }

    /// Deals connections out to the workers, until the server stops.
    pub fn accept(&self, shared: &Shared, mailbox: &Mailbox) {
        let mut workers = shared.workers.iter().cycle();
        while !shared.is_stopping.load(SeqCst) {
            let all = self.sockets.iter().chain([&mailbox.bell]);
            let _ =
                poll(&mut all.map(|it| PollFd::new(it, PollFlags::IN)).collect::<Vec<_>>(), None);
            for listener in &self.sockets {
                if let Some(socket) = admit(listener, shared)
                    && let Some(worker) = workers.next()
                {
                    worker.give(socket);
                }
            }
        }
    }
}

fn bind(address: SocketAddr) -> rustix::io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    sockopt::set_socket_reuseaddr(&socket, true)?;
    // Connections inherit these.
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    net::bind(&socket, &address).map(|()| socket)
}

fn admit(listener: &OwnedFd, shared: &Shared) -> Option<OwnedFd> {
    let stats = &shared.stats;
    match net::accept_with(listener, FLAGS) {
        Ok(socket) if stats.connections.load(Relaxed) >= shared.options.connections as u64 => {
            stats.rejected.fetch_add(1, Relaxed);
            let _ = net::send(&socket, b"ERROR Too many open connections\r\n", SendFlags::NOSIGNAL);
            None
        }
        Ok(socket) => {
            stats.connections.fetch_add(1, Relaxed);
            stats.accepted.fetch_add(1, Relaxed);
            Some(socket)
        }
        // The client stays in the backlog, so asking again at once would spin.
        Err(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => {
            stats.pauses.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::from_millis(10));
            None
        }
        Err(_) => None,
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
