//! Choosing the link to an extent.

use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{ErrorKind, Result, error};

use super::session::{Connected, Session};
use super::shared::Shared;
use crate::Transport;
use crate::lifecycle::Place;
use crate::protocol::{Location, NodeRef};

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
        Ok(Way::Linked(session.clone(), best_of(transport, verbs, tcp)?, *place))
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

/// Connects over the network as `transport` says.
pub fn best_of<T>(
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
                tracing::debug!("using TCP: {cause}");
                tcp()
            }
            _ => Err(cause),
        }),
    }
}

/// The setting that holds between two nodes, if they can talk at all.
pub fn agree(ours: Transport, theirs: Transport) -> Option<Transport> {
    match (ours, theirs) {
        (Transport::Auto, named) | (named, Transport::Auto) => Some(named),
        _ => (ours == theirs).then_some(ours),
    }
}
