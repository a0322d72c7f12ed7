//! The sockets on which a node takes connections.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak, mpsc};

use rustix::io::Errno;
use rustix::net::{SocketFlags, sockopt};
use yonder_fabric::engine::{Interest, Source, Ticket, Turn};
use yonder_fabric::fork::Uninherited;
use yonder_fabric::net::Stream;
use yonder_fabric::{Context, Result, error};

use super::control::{Event, Origin};
use super::dial::{self, PEER_FD_LIMIT};
use super::shared::Shared;
use crate::NodeOptions;
use crate::protocol::{CLIENT_FRAME_LIMIT, Connection, Incoming, NODE_FRAME_LIMIT};

const CLIENT_FD_LIMIT: usize = 32;
const CLIENT_BACKLOG: usize = 256;
/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 4096;

/// Binds the TCP port, and returns it with the address that peers dial.
pub fn bind(options: &NodeOptions) -> Result<(TcpListener, String)> {
    let listen = &options.listen;
    let socket = TcpListener::bind(listen).context(format_args!("cannot listen on {listen:?}"))?;
    let bound = socket.local_addr().context("cannot listen")?;
    let address = match options.advertise.as_deref() {
        None if bound.ip().is_unspecified() => {
            return Err(error!(
                InvalidInput,
                "peers cannot dial {listen:?}; give this host's address with --advertise"
            ));
        }
        None => bound.to_string(),
        Some(host) => match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => SocketAddr::new(ip, bound.port()).to_string(),
            Err(_) if host.contains(':') => host.into(),
            Err(_) => format!("{host}:{}", bound.port()),
        },
    };
    dial::check_address(&address)?;
    Ok((socket, address))
}

enum Callers {
    Peers,
    LocalPeers,
    /// Of this tenant, or else each of its user's.
    Clients(Option<Arc<str>>),
}

/// Hands each new connection to the control thread.
pub struct Listener {
    socket: Uninherited,
    callers: Callers,
    shared: Weak<Shared>,
    ticket: Ticket,
}

impl Listener {
    pub fn for_peers(shared: &Arc<Shared>, socket: TcpListener) -> Result<Arc<Self>> {
        Self::start(shared, socket.into(), Callers::Peers)
    }

    /// Peers of this host come here, because only a Unix socket passes descriptors.
    pub fn for_local_peers(shared: &Arc<Shared>) -> Result<Arc<Self>> {
        let address = unix::SocketAddr::from_abstract_name(&shared.local_socket);
        let socket = address.and_then(|address| UnixListener::bind_addr(&address));
        Self::start(
            shared,
            socket.context("cannot make a local socket")?.into(),
            Callers::LocalPeers,
        )
    }

    pub fn for_clients(
        shared: &Arc<Shared>,
        socket: UnixListener,
        tenant: Option<Arc<str>>,
    ) -> Result<Arc<Self>> {
        Self::start(shared, socket.into(), Callers::Clients(tenant))
    }

    fn start(shared: &Arc<Shared>, socket: OwnedFd, callers: Callers) -> Result<Arc<Self>> {
        rustix::io::ioctl_fionbio(&socket, true)
            .and(rustix::net::listen(&socket, BACKLOG))
            .context("cannot listen")?;
        Ok(shared.engine.add(|ticket| Self {
            socket: socket.into(),
            callers,
            shared: Arc::downgrade(shared),
            ticket,
        }))
    }

    fn admit(&self, shared: &Shared, socket: OwnedFd) -> io::Result<()> {
        let (origin, stream, frame_limit) = match &self.callers {
            Callers::Peers => {
                let origin = Origin::Tcp { on_loopback: dial::prepare_tcp(&socket)? };
                (origin, shared.keys().accept(Stream::new(socket, 0))?, NODE_FRAME_LIMIT)
            }
            Callers::LocalPeers => (
                Origin::Local,
                shared.keys().accept(Stream::new(socket, PEER_FD_LIMIT))?,
                NODE_FRAME_LIMIT,
            ),
            Callers::Clients(tenant) => {
                let origin = Origin::Client {
                    uid: sockopt::socket_peercred(&socket)?.uid.as_raw(),
                    tenant: tenant.clone(),
                };
                (origin, Stream::new(socket, CLIENT_FD_LIMIT).refuse_sockets(), CLIENT_FRAME_LIMIT)
            }
        };
        let most_waiting =
            if matches!(origin, Origin::Client { .. }) { CLIENT_BACKLOG } else { usize::MAX };
        let forward = forwarder(shared.events.clone(), most_waiting);
        // This is the progress thread, so the connection says nothing before the event is sent.
        shared.send(Event::Accepted(
            Connection::start(&shared.engine, stream, frame_limit, forward),
            origin,
        ));
        Ok(())
    }
}

/// Passes messages to the control thread. A sender that runs too far ahead of it is cut off, or else
/// its backlog would delay the members' heartbeats.
fn forwarder(events: mpsc::Sender<Event>, most_waiting: usize) -> impl Fn(u64, Incoming) {
    let (waiting, cut_off) = (Arc::new(()), AtomicBool::new(false));
    move |id, mut incoming| {
        if cut_off.load(Relaxed) {
            return;
        }
        if Arc::strong_count(&waiting) > most_waiting {
            cut_off.store(true, Relaxed);
            incoming = Incoming::Closed(error!(Busy, "it sent too many requests at once"));
        }
        let _ =
            events.send(Event::Incoming { connection: id, incoming, _counted: waiting.clone() });
    }
}

impl Source for Listener {
    fn drive(&self) -> Turn {
        let Some(shared) = self.shared.upgrade() else { return Turn::Done };
        match rustix::net::accept_with(&self.socket, SocketFlags::CLOEXEC) {
            Ok(socket) => drop(self.admit(&shared, socket)),
            Err(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS) => {
                // The connection stays in the backlog, so arming would only spin.
                self.ticket.start_sweeps();
                return Turn::Done;
            }
            Err(_) => {}
        }
        if self.ticket.arm(&self.socket, Interest::Read).is_err() {
            self.ticket.start_sweeps();
        }
        Turn::Done
    }

    fn sweep(&self) -> bool {
        self.ticket.kick();
        false
    }
}
