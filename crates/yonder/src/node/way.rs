//! Choosing the link to an extent.

use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::session::{Connected, Session};
use super::shared::Shared;
use crate::Transport;
use crate::lifecycle::Place;
use crate::protocol::{Location, Member, NodeRef};

/// How this node reaches an extent.
pub enum Way {
    Mapped(Arc<Session>, Location, Key),
    Linked(Arc<Session>, Connected, Place),
}

impl Shared {
    /// With `nic_atomics`, a way by which atomics get to the holder's NIC.
    pub fn way(
        &self,
        holder: &NodeRef,
        place: &Place,
        tenant: &Arc<str>,
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<Way> {
        let session = self.session(holder, deadline)?;
        let transport = self.transport_to(&session)?;
        if let Some(location) = place.location.filter(|_| session.is_local && !nic_atomics) {
            return Ok(Way::Mapped(session, location, place.key));
        }
        let verbs = || {
            let device = self.device_for(tenant)?;
            if nic_atomics {
                // The NIC that asks decides the byte order of the answer.
                device.check_atomics()?;
            }
            let theirs = session.borrow(place.key, deadline)?;
            session.connect(self, Some((&device, theirs)), deadline)
        };
        let tcp = || session.connect(self, None, deadline);
        Ok(Way::Linked(session.clone(), session.best_of(self, transport, verbs, tcp)?, *place))
    }

    /// Why a peer's pools cannot be mapped, if they can't.
    pub fn why_not_shm(&self, peer: &Member) -> Option<String> {
        let boot = |host: &str| host.split('/').next().map(str::to_owned);
        let apart = match (&self.host, &peer.host) {
            (Some(ours), Some(theirs)) if ours == theirs => {
                return self
                    .whose_transport(peer, |it| !matches!(it, Transport::Auto | Transport::Shm));
            }
            (Some(ours), Some(theirs)) if boot(ours) == boot(theirs) => {
                "it is in another network namespace of this host"
            }
            (Some(_), Some(_)) => "it is on another host",
            _ => "one of the two cannot read its host's identity in /proc",
        };
        Some(apart.into())
    }

    /// Names the node, of this one and a peer, whose setting `is_meant`.
    pub fn whose_transport(
        &self,
        peer: &Member,
        is_meant: fn(Transport) -> bool,
    ) -> Option<String> {
        let both =
            [(&*self.options.name, self.options.transport), (&peer.node.name, peer.transport)];
        let (name, transport) = both.into_iter().find(|node| is_meant(node.1))?;
        Some(format!("node {name} has --transport {transport}"))
    }

    pub fn transport_to(&self, session: &Session) -> Result<Transport> {
        let (ours, theirs, name) =
            (self.options.transport, session.peer.transport, &session.peer.node.name);
        match agree(ours, theirs) {
            None => Err(error!(
                Unsupported,
                "node {name} has --transport {theirs}, and {} has {ours}", self.options.name
            )),
            Some(Transport::Shm) if !session.is_local => Err(error!(
                Unsupported,
                "--transport shm cannot reach node {name}, which is on another host or network namespace"
            )),
            Some(transport) => Ok(transport),
        }
    }
}

impl Session {
    /// Connects over the network as `transport` says.
    pub fn best_of<T>(
        &self,
        shared: &Shared,
        transport: Transport,
        verbs: impl FnOnce() -> Result<T>,
        tcp: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match transport {
            Transport::Tcp => tcp(),
            Transport::Verbs => verbs(),
            // Under `shm`, only what cannot be done through a mapping comes this far.
            Transport::Auto | Transport::Shm => verbs().or_else(|cause| match cause.kind() {
                ErrorKind::Unsupported | ErrorKind::LockedMemory | ErrorKind::Io => {
                    self.pass_verbs_over(shared, cause);
                    tcp()
                }
                _ => Err(cause),
            }),
        }
    }

    fn pass_verbs_over(&self, shared: &Shared, cause: Error) {
        let is_news = self.verbs_refusal.lock().replace(cause.clone()).is_none();
        let peer = &*self.peer.node.name;
        match shared.opened_device() {
            Some(_) if is_news => tracing::warn!(peer, %cause, "using TCP in place of verbs"),
            _ => tracing::debug!(peer, %cause, "using TCP in place of verbs"),
        }
    }
}

/// The setting that holds between two nodes, if they can talk at all.
pub fn agree(ours: Transport, theirs: Transport) -> Option<Transport> {
    match (ours, theirs) {
        (Transport::Auto, named) | (named, Transport::Auto) => Some(named),
        _ => (ours == theirs).then_some(ours),
    }
}
