//! Opening connections to other nodes.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use yonder_fabric::engine::Interest;
use yonder_fabric::net::{Stream, is_ready};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::resolver::resolve;
use super::shared::Shared;
use crate::folder;
use crate::protocol::{Connection, Incoming, NODE_FRAME_LIMIT};

pub const PEER_FD_LIMIT: usize = 256;

/// Refuses what no name lookup could ever make an address of.
pub fn check_address(address: &str) -> Result<()> {
    match address.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port != 0) =>
        {
            Ok(())
        }
        _ => Err(error!(InvalidInput, "{address:?} is not an address of the form HOST:PORT")),
    }
}

/// Sets up a connected socket, and says whether its other end is on loopback.
pub fn prepare_tcp(socket: &OwnedFd) -> io::Result<bool> {
    sockopt::set_tcp_nodelay(socket, true)?;
    let peer = rustix::net::getpeername(socket)?.and_then(|peer| SocketAddr::try_from(peer).ok());
    Ok(peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback()))
}

/// Unlike the standard library's, this wait can be interrupted.
fn connect_tcp(address: &SocketAddr, deadline: Deadline) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    match rustix::net::connect(&socket, address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(cause) => return Err(cause.into()),
    }
    let ready = deadline.wait_for(|time| is_ready(&socket, Interest::Write, time).then_some(()));
    ready.ok_or(io::ErrorKind::TimedOut)?;
    sockopt::socket_error(&socket)??;
    Ok(socket)
}

/// A connection whose TLS handshake is still to come.
pub struct Dialled {
    socket: OwnedFd,
    fd_limit: usize,
    pub on_loopback: bool,
}

impl Dialled {
    /// Resolves the address afresh, and tries each result.
    pub fn tcp(address: &str, deadline: Deadline) -> Result<Self> {
        let connect = || {
            let mut failure = io::Error::other("the name has no address");
            let candidates = resolve(address, deadline)?;
            for (index, candidate) in candidates.iter().enumerate() {
                let share = deadline.left() / (candidates.len() - index) as u32;
                match connect_tcp(candidate, Deadline::after(share.max(Duration::from_millis(1)))) {
                    Ok(socket) => {
                        return Ok(Self {
                            on_loopback: prepare_tcp(&socket)?,
                            socket,
                            fd_limit: 0,
                        });
                    }
                    Err(cause) => failure = cause,
                }
            }
            Err(failure)
        };
        connect().map_err(|cause| error!(Unreachable, "cannot connect to {address}: {cause}"))
    }

    pub fn local(name: &str) -> Result<Self> {
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes()).map_err(io::Error::from);
        let socket = address.and_then(|address| folder::connect_unix(&address));
        let socket =
            socket.map_err(|cause| error!(Unreachable, "cannot connect on this host: {cause}"))?;
        Ok(Self { socket, fd_limit: PEER_FD_LIMIT, on_loopback: true })
    }

    pub fn start(
        self,
        shared: &Shared,
        handler: impl Fn(u64, Incoming) + Send + Sync + 'static,
    ) -> Result<Arc<Connection>> {
        let stream = shared.keys().dial(Stream::new(self.socket, self.fd_limit));
        let stream = stream.map_err(|cause| error!(Io, "cannot start TLS: {cause}"))?;
        Ok(Connection::start(&shared.engine, stream, NODE_FRAME_LIMIT, handler))
    }
}
