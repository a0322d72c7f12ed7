//! Joining the directory, renewing the lease, and joining again when touch is lost.

use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::control::Event;
use super::dial::Dialled;
use super::election::Election;
use super::shared::Shared;
use crate::directory::{HEARTBEAT_INTERVAL, LEASE};
use crate::protocol::{Connection, DirectoryRequest, Hello, Incoming, random_id};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A node that was killed a moment ago can still hold its name.
const NAME_PATIENCE: Duration = Duration::from_millis(500);
/// How many other daemons are asked, in each try, where the directory has gone.
const WITNESSES: usize = 2;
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
            let cause = match self.join(deadline, LEASE) {
                Ok(connection) => return Ok(connection),
                Err(cause) => cause.uncertain(false),
            };
            let passing = match cause.kind() {
                ErrorKind::Unreachable | ErrorKind::TimedOut => true,
                kind => kind == ErrorKind::AlreadyExists && start.elapsed() < NAME_PATIENCE,
            };
            if !passing || deadline.left() <= pause {
                return Err(cause);
            }
            if Instant::now() >= next_report {
                tracing::warn!("{cause}; still trying");
                next_report = Instant::now() + Duration::from_secs(30);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_RETRY_INTERVAL);
        }
    }

    fn run(mut self, mut connection: Arc<Connection>) {
        while self.renew(&connection) {
            tracing::warn!("lost touch with the directory");
            self.shared.directory.lock().connection = None;
            // The old connection stays open meanwhile: closing it would say that this node has died.
            let Some(next) = self.rejoin() else { return };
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
            match connection.ask::<Vec<_>>(DirectoryRequest::Heartbeat, Deadline::after(LEASE / 2))
            {
                Ok(loads) => self.shared.roster.write().set_loads(&loads),
                Err(_) => return !self.is_stopping(),
            }
        }
    }

    fn rejoin(&mut self) -> Option<Arc<Connection>> {
        let mut pause = RETRY_INTERVAL;
        while !self.is_stopping() {
            // A server that is paused must not hold the node until its successor has expelled it.
            match self.join(Deadline::after(Duration::MAX), LEASE / 2) {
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

    /// Tries each address once, for up to `patience`. A refusal says more than a silence, so it is the error that is kept.
    fn join(&mut self, deadline: Deadline, patience: Duration) -> Result<Arc<Connection>> {
        let addresses = match &mut self.election {
            Some(election) => {
                vec![election.locate(&self.shared)?.unwrap_or_else(|| self.own_address())]
            }
            None => self.addresses(),
        };
        let mut failure = error!(Unreachable, "no address to join");
        for address in addresses {
            match self
                .join_at(&address, true, deadline.within(patience))
                .context(format_args!("cannot join through {address}"))
            {
                // Only the directory's own word expels, and nothing may hide it.
                Err(cause) if cause.kind() == ErrorKind::Stale => return Err(cause),
                Err(cause) if is_silence(&failure) => failure = cause,
                Err(_) => {}
                Ok(connection) => {
                    self.election.iter_mut().for_each(Election::succeeded);
                    return Ok(connection);
                }
            }
        }
        Err(failure)
    }

    fn addresses(&self) -> Vec<String> {
        let Shared { options, roster, directory, .. } = &*self.shared;
        if options.join.is_empty() {
            return vec![self.own_address()];
        }
        let mut daemons: Vec<_> = (roster.read().up())
            .filter(|member| !member.guest && *member.node.name != options.name)
            .map(|member| member.address.clone())
            .collect();
        daemons.sort_by_cached_key(|_| random_id());
        let last = directory.lock().address.clone();
        let witnesses = daemons.into_iter().filter(|address| *address != last).take(WITNESSES);
        let mut seen = HashSet::from([String::new()]);
        let all = [last.clone()].into_iter().chain(witnesses).chain(options.join.iter().cloned());
        all.filter(|address| seen.insert(address.clone())).collect()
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
        let connection = dialled.start(shared, move |id, incoming| match incoming {
            Incoming::Notice(notice) => {
                let gone = roster.write().apply(id, notice);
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

fn is_silence(cause: &Error) -> bool {
    matches!(cause.kind(), ErrorKind::Unreachable | ErrorKind::TimedOut)
}
