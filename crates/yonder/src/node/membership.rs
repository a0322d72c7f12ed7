//! Joining the directory, renewing the lease, and joining again when touch is lost.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::control::Event;
use super::dial::Dialled;
use super::election::Election;
use super::shared::Shared;
use super::whereabouts::{ask_around, is_silence};
use crate::directory::{HEARTBEAT_INTERVAL, LEASE, Roster};
use crate::protocol::{Connection, DirectoryRequest, Hello, Incoming, Member, NodeId, Notice};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A node that was killed a moment ago can still hold its name.
const NAME_PATIENCE: Duration = Duration::from_millis(500);
/// A server that is paused must not hold a member until its successor has expelled that.
const PATIENCE: Duration = LEASE.checked_div(2).unwrap();
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps the node a member, and leaves when dropped.
pub struct Membership {
    shared: Arc<Shared>,
    signals: mpsc::Sender<Signal>,
}

enum Signal {
    Closed(u64),
    Stop,
}

struct Keeper {
    shared: Arc<Shared>,
    signals: mpsc::Sender<Signal>,
    inbox: mpsc::Receiver<Signal>,
    election: Option<Election>,
}

impl Membership {
    pub fn join(shared: &Arc<Shared>, election: Option<Election>) -> Result<Self> {
        let (signals, inbox) = mpsc::channel();
        let mut keeper =
            Keeper { shared: shared.clone(), signals: signals.clone(), inbox, election };
        let connection = keeper.join_first()?;
        let thread = std::thread::Builder::new().name("yonder-lease".into());
        thread.spawn(move || keeper.run(connection)).context("cannot start a thread")?;
        Ok(Self { shared: shared.clone(), signals })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let _ = self.signals.send(Signal::Stop);
        if let Ok(directory) = self.shared.directory() {
            let _ = directory.ask::<()>(DirectoryRequest::Leave, Deadline::after(FAREWELL_TIMEOUT));
        }
    }
}

impl Keeper {
    fn join_first(&mut self) -> Result<Arc<Connection>> {
        let (start, mut pause) = (Instant::now(), RETRY_INTERVAL / 8);
        let deadline = Deadline::after(self.shared.options.join_timeout.unwrap_or(Duration::MAX));
        let mut next_report = start + LONGEST_RETRY_INTERVAL;
        loop {
            let cause = match self.join(deadline) {
                Ok(connection) => return Ok(connection),
                Err(cause) => cause.uncertain(false),
            };
            let passing = match cause.kind() {
                ErrorKind::Unreachable | ErrorKind::TimedOut => true,
                // An earlier try got in unanswered, and has been expelled since.
                ErrorKind::Stale => self.tell_control(Event::Expelled).is_ok(),
                kind => kind == ErrorKind::AlreadyExists && start.elapsed() < NAME_PATIENCE,
            };
            if !passing || deadline.left() <= pause {
                return Err(cause);
            }
            if Instant::now() >= next_report {
                tracing::warn!("{cause}; still trying");
                next_report = Instant::now() + Duration::from_secs(30);
            }
            nap(pause);
            pause = (pause * 2).min(LONGEST_RETRY_INTERVAL);
        }
    }

    fn run(mut self, mut connection: Arc<Connection>) {
        while self.renew(&connection) {
            tracing::warn!("lost touch with the directory");
            self.shared.directory.lock().connection = None;
            // The old connection stays open meanwhile: closing it would say that this node has died.
            let Some(next) = self.rejoin(!connection.is_open()) else { return };
            tracing::info!("in touch with the directory again");
            connection = next;
        }
    }

    /// Renews the lease until that fails. False if the node is stopping.
    fn renew(&self, connection: &Connection) -> bool {
        loop {
            match self.inbox.recv_timeout(HEARTBEAT_INTERVAL) {
                Ok(Signal::Stop) => return false,
                Ok(Signal::Closed(id)) if id != connection.id() => continue,
                _ => {}
            }
            match connection.ask::<Vec<_>>(DirectoryRequest::Heartbeat, Deadline::after(PATIENCE)) {
                Ok(loads) => self.shared.roster.write().set_loads(&loads),
                Err(_) => return !self.is_stopping(),
            }
        }
    }

    fn rejoin(&mut self, was_closed: bool) -> Option<Arc<Connection>> {
        // After a reset the server waits only briefly, so nobody else is asked first.
        let last = self.shared.directory.lock().address.clone();
        let direct = was_closed.then(|| self.join_at(&last, false, Deadline::after(PATIENCE)));
        if let Some(Ok(connection)) = direct {
            return Some(connection);
        }
        let mut pause = RETRY_INTERVAL;
        while !self.is_stopping() {
            match self.join_again() {
                Ok(connection) => return Some(connection),
                Err(cause) if cause.kind() == ErrorKind::Stale => {
                    tracing::warn!("this node was expelled; it drops what it held and joins anew");
                    self.tell_control(Event::Expelled).ok()?;
                }
                Err(cause) => {
                    self.note_trouble(&cause);
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(LONGEST_RETRY_INTERVAL);
                }
            }
        }
        None
    }

    /// A silence is to be expected, and a refusal is worth a line.
    fn note_trouble(&self, cause: &Error) {
        let text = Some(cause.clone().uncertain(false).to_string());
        let before = std::mem::replace(&mut self.shared.directory.lock().trouble, text.clone());
        match before == text || is_silence(cause) {
            true => tracing::debug!(%cause, "cannot join again"),
            false => tracing::warn!(%cause, "cannot join again"),
        }
    }

    fn is_stopping(&self) -> bool {
        self.inbox.try_iter().any(|signal| matches!(signal, Signal::Stop))
    }

    /// Tries each given address once. A refusal says more than a silence, so it is the error that is kept.
    fn join(&mut self, deadline: Deadline) -> Result<Arc<Connection>> {
        let addresses = match self.locate() {
            Some(address) => vec![address?],
            None => self.shared.options.join.clone(),
        };
        let mut failure = error!(Unreachable, "no address to join");
        for address in addresses {
            match self.join_through(&address, deadline.within(LEASE)) {
                Err(cause) if is_silence(&failure) => failure = cause,
                Err(_) => {}
                joined => return joined,
            }
        }
        Err(failure)
    }

    fn join_again(&mut self) -> Result<Arc<Connection>> {
        let ask_around = |shared| ask_around(shared, Deadline::after(PATIENCE));
        let address = match self.locate() {
            Some(Ok(address)) => address,
            // The server may be within reach although etcd is not.
            Some(Err(cause)) => ask_around(&self.shared).map_err(|_| cause)?,
            None => ask_around(&self.shared)?,
        };
        self.join_through(&address, Deadline::after(PATIENCE))
    }

    /// The directory's address, unless the node relies on members for that.
    fn locate(&mut self) -> Option<Result<String>> {
        let elsewhere = match &mut self.election {
            Some(election) => election.locate(&self.shared),
            None if self.shared.options.join.is_empty() => Ok(None),
            None => return None,
        };
        Some(elsewhere.map(|address| address.unwrap_or_else(|| self.own_address())))
    }

    fn join_through(&self, address: &str, deadline: Deadline) -> Result<Arc<Connection>> {
        self.join_at(address, true, deadline).context(format_args!("cannot join through {address}"))
    }

    fn own_address(&self) -> String {
        let bound = self.shared.bound;
        let ip = match bound {
            _ if !bound.ip().is_unspecified() => bound.ip(),
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        SocketAddr::new(ip, bound.port()).to_string()
    }

    fn join_at(
        &self,
        address: &str,
        may_follow: bool,
        deadline: Deadline,
    ) -> Result<Arc<Connection>> {
        let shared = &self.shared;
        let (roster, events, signals) =
            (shared.roster.clone(), shared.events.clone(), self.signals.clone());
        // The roster changes here, so that an answer never overtakes the notices sent before it.
        let dialled = Dialled::tcp(address, deadline)?;
        let hidden = shared.bound.ip().is_loopback() && shared.options.advertise.is_none();
        if hidden && !dialled.on_loopback && !shared.options.guest {
            tracing::warn!(
                "this node listens on loopback, where other hosts cannot reach it; pass --listen"
            );
        }
        let is_guest = shared.options.guest;
        let connection = dialled.start(shared, move |id, incoming| match incoming {
            Incoming::Notice(notice) => {
                let gone = apply_and_log(&roster, id, notice, is_guest);
                gone.into_iter().for_each(|node| drop(events.send(Event::Gone(node))));
            }
            Incoming::Closed(_) => drop(signals.send(Signal::Closed(id))),
            Incoming::Ask { .. } => {}
        })?;
        let hello =
            Hello::Join { member: Box::new(shared.me()), epoch: shared.roster.read().epoch };
        match connection.ask::<Option<String>>(hello, deadline)? {
            Some(elsewhere) if may_follow => return self.join_at(&elsewhere, false, deadline),
            Some(_) => return Err(error!(Unreachable, "{address} does not serve the directory")),
            None => {}
        }
        let address = if address == self.own_address() { &shared.address } else { address };
        self.tell_control(|done| Event::Joined(connection.clone(), address.into(), done))?;
        Ok(connection)
    }

    /// Sends an event, and waits until it has been handled.
    fn tell_control(&self, event: impl FnOnce(mpsc::Sender<()>) -> Event) -> Result<()> {
        let (done, handled) = mpsc::channel();
        self.shared.send(event(done));
        handled.recv().map_err(|_| error!(Unreachable, "the node is stopping"))
    }
}

/// A daemon logs the comings and goings of other daemons. Returns the nodes that have gone.
fn apply_and_log(roster: &RwLock<Roster>, source: u64, notice: Notice, quiet: bool) -> Vec<NodeId> {
    let newcomer = match &notice {
        Notice::Up(member) if roster.read().get(member.node.id).is_none() => Some(member.clone()),
        _ => None,
    };
    let gone = roster.write().apply(source, notice);
    if !quiet {
        if let Some(Member { node, address, guest: false, .. }) = newcomer {
            tracing::info!(peer = &*node.name, address, "a node is up");
        }
        let down: Vec<_> =
            roster.read().down().filter(|it| gone.contains(&it.node.id)).cloned().collect();
        for Member { node, address, load, .. } in down {
            tracing::warn!(peer = &*node.name, address, drained = load.draining, "a node is down");
        }
    }
    gone
}
