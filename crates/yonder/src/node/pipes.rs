//! Opening pipes from callers to services.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use yonder_fabric::engine::Engine;
use yonder_fabric::pipe::{self, Pipe};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::inbound::Inbound;
use super::shared::Shared;
use crate::protocol::{Answer, LinkRequest, Party, Reached, two_fds};
use crate::{Address, LinkKind};

/// One end of a pipe, as a node hands it over.
pub enum End {
    Rings([OwnedFd; 2]),
    Trunk(Pipe),
}

impl End {
    pub fn into_pipe(self, engine: &Engine, dialled: bool) -> Result<Pipe> {
        match self {
            Self::Rings(fds) => Pipe::of_rings(engine, fds, dialled),
            Self::Trunk(pipe) => Ok(pipe),
        }
    }
}

/// A caller at a service's door.
pub struct Arrival {
    pub caller: Party,
    pub end: End,
    /// To be told whether the service has taken the pipe.
    pub done: Box<dyn FnOnce(Result<()>) + Send>,
}

impl Shared {
    pub fn dial_service(
        &self,
        caller: &Party,
        address: Address,
        deadline: Deadline,
    ) -> Result<(End, Reached)> {
        let node = self.standing(address.node, deadline)?;
        let node = node.ok_or_else(|| error!(NotFound, "the service has ended with its node"))?;
        let session = self.session(&node, deadline)?;
        let transport = self.transport_to(&session)?;
        let request =
            |pipe| LinkRequest::OpenPipe { service: address.number, caller: caller.clone(), pipe };
        if session.is_local {
            let (reply, fds) =
                session.connection.exchange(request(None).into(), vec![], deadline)?;
            let (server, tied_to) = (reply.try_into()?, Some(session.id));
            let reached = Reached { server, link: LinkKind::Shm, encrypted: false, tied_to };
            return Ok((End::Rings(two_fds(fds)?), reached));
        }
        let (pipe, link, encrypted) = session.open_pipe(self, transport, deadline)?;
        // The closing of a pipe that was given up on can overtake its opening.
        let (trunk, id) = (Arc::downgrade(pipe.trunk()), pipe.id());
        let late = Box::new(move |_| drop(trunk.upgrade().inspect(|trunk| trunk.close_pipe(id))));
        let (reply, _) = session.connection.exchange_or(
            request(Some(id)).into(),
            vec![],
            deadline,
            Some(late),
        )?;
        Ok((
            End::Trunk(pipe),
            Reached { server: reply.try_into()?, link, encrypted, tied_to: None },
        ))
    }

    /// Serves [`LinkRequest::OpenPipe`]. The answer waits for the service's process, and no thread does.
    pub fn receive_caller(
        self: &Arc<Self>,
        inbound: &Inbound,
        (service, caller, pipe): (u64, Party, Option<u32>),
        answer: impl FnOnce(Answer) + Send + 'static,
    ) {
        let prepare = || {
            if service == Address::of_warden(self.id()).number {
                self.start_warden()?;
            }
            let office = self.offices.admit(service, &caller.tenant)?;
            Ok(match pipe {
                Some(id) => (office, End::Trunk(inbound.open_pipe(id)?), vec![]),
                None => {
                    let [theirs, ours] = pipe::pair()?;
                    (office, End::Rings(ours), theirs.into())
                }
            })
        };
        match prepare() {
            Err(refusal) => answer(Err(refusal)),
            Ok(((life, token), end, fds)) => {
                let server = life.party.clone();
                let done =
                    Box::new(move |taken: Result<()>| answer(taken.map(|()| (server.into(), fds))));
                life.contact.arrive(token, Arrival { caller, end, done });
            }
        }
    }

    fn start_warden(self: &Arc<Self>) -> Result<()> {
        let mut started_in = self.warden.lock();
        if *started_in != Some(self.id()) {
            *started_in = Some(crate::sync::start_warden(self)?);
        }
        Ok(())
    }
}
