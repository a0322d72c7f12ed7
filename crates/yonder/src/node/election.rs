//! Finding the directory's server through etcd, and becoming it when there is none.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use yonder_fabric::net::Tls;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::resolver::resolve;
use super::shared::Shared;
use crate::directory::etcd::{Etcd, Incumbent, Term};
use crate::directory::{HEARTBEAT_INTERVAL, Host, LEASE, Server};

/// How long a daemon that has resigned leaves the seat to others. It is longer than they take
/// between two looks at etcd while they wait for a silent server.
const ABSTENTION: Duration = Duration::from_secs(4);

pub struct Election {
    etcd: Etcd,
    /// When it resigned, if nobody has been seen to serve since.
    resigned: Option<Instant>,
}

impl Election {
    pub fn new(etcd: Etcd) -> Self {
        Self { etcd, resigned: None }
    }

    /// The address of the server, or `None` if that is this node.
    pub fn locate(&mut self, shared: &Arc<Shared>) -> Result<Option<String>> {
        let ended = shared.directory_host.lock().take_if(|host| host.desk().is_none());
        if ended.is_some_and(|mut host| host.stop()) {
            tracing::warn!("most daemons are silent, so this node offers them the directory");
            self.resigned = Some(Instant::now());
        }
        if shared.directory_host.lock().is_some() {
            return Ok(None);
        }
        let incumbent = self.etcd.incumbent()?;
        let is_abstaining = self.resigned.is_some_and(|since| since.elapsed() < ABSTENTION);
        let may_stand = !shared.options.guest && !is_abstaining;
        let vacant = error!(Unreachable, "no daemon serves {:?} in etcd", self.etcd.prefix());
        match incumbent {
            Some(other) if !may_stand || !is_dead(&other, shared) => {
                Ok(Some(self.follow(other, shared)))
            }
            dead if may_stand => match self.stand(shared, dead)? {
                true => Ok(None),
                false => Ok(Some(
                    self.etcd.incumbent()?.map(|it| self.follow(it, shared)).ok_or(vacant)?,
                )),
            },
            _ => Err(vacant),
        }
    }

    fn follow(&mut self, incumbent: Incumbent, shared: &Shared) -> String {
        self.resigned.take_if(|_| incumbent.address != shared.address);
        incumbent.address
    }

    /// False if another was quicker.
    fn stand(&mut self, shared: &Arc<Shared>, dead: Option<Incumbent>) -> Result<bool> {
        if shared.roster.read().epoch.is_none() {
            self.check_key(&shared.tls)?;
        }
        let term = dead.as_ref().map_or(0, |dead| dead.term);
        let candidate = Incumbent { node: shared.node(), address: shared.address.clone(), term };
        let tls = shared.tls.clone();
        let won = Term::win(&self.etcd, &candidate, move || fingerprints(&tls))?;
        let Some((term, saved)) = won else { return Ok(false) };
        let mut server = Server::new(saved, Instant::now(), SystemTime::now());
        if let Some(dead) = dead.filter(|dead| dead.node.id != shared.id()) {
            server.suspect(dead.node.id, Instant::now());
        }
        // If nobody has taken the offer, the others are gone or cut off from etcd too.
        server.allow_resigning(self.resigned.take().is_some());
        let mut host = shared.directory_host.lock();
        if shared.stopped.load(std::sync::atomic::Ordering::Relaxed) {
            return Err(error!(Unreachable, "the node is stopping"));
        }
        *host = Some(Host::start(server, term)?);
        tracing::info!(prefix = self.etcd.prefix(), "this node serves the directory");
        Ok(true)
    }

    /// A server with another key would expel every member, since none could reach it.
    fn check_key(&self, tls: &Tls) -> Result<()> {
        let (theirs, own) = (self.etcd.fingerprints(Deadline::after(LEASE))?, fingerprints(tls));
        if theirs.is_empty() || own.iter().any(|key| theirs.contains(key)) {
            return Ok(());
        }
        Err(error!(
            WrongKey,
            "the cluster under {:?} in etcd holds another cluster key; give this node that key, or another --etcd-prefix",
            self.etcd.prefix()
        ))
    }
}

/// Spares the wait for the end of its term. A wrong guess costs no more than a change of server.
fn is_dead(other: &Incumbent, shared: &Shared) -> bool {
    let is_own = other.address == shared.address && *other.node.name == shared.options.name;
    // A refusal means little from an address that this node has never reached.
    let was_reached = other.address == shared.directory.lock().address;
    is_own || was_reached && refuses(&other.address)
}

fn fingerprints(tls: &Tls) -> Vec<String> {
    tls.fingerprints().iter().map(hex::encode).collect()
}

/// Whether its host is up and nothing listens there.
fn refuses(address: &str) -> bool {
    let is_refused = |address| {
        let outcome = TcpStream::connect_timeout(&address, HEARTBEAT_INTERVAL / 2);
        outcome.is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
    };
    let addresses = resolve(address, Deadline::after(HEARTBEAT_INTERVAL));
    addresses.is_ok_and(|addresses| addresses.into_iter().all(is_refused))
}
