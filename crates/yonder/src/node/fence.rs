//! Making sure that a client's work can no longer take effect.
//!
//! While its node is a member, that node ends the client, drains its links and has its passes
//! revoked. Once the node is gone, every member shuts it out instead.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use yonder_fabric::link::{self, Job};
use yonder_fabric::wait::{Deadline, nap};
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::Account;
use super::account::RETRY_INTERVAL;
use super::life::Life;
use super::shared::Shared;
use super::survey::ask_each;
use crate::ClientId;
use crate::protocol::{DirectoryRequest, LinkRequest, Member, NodeId, NodeRef};

/// How long to wait for a node before looking whether it has been expelled.
const PATIENCE: Duration = Duration::from_secs(1);

impl Shared {
    /// The node, if it is a member; `None` if it is known not to be.
    pub fn standing(&self, node: NodeId, deadline: Deadline) -> Result<Option<NodeRef>> {
        let look = || self.roster.read().get(node).map(|member| member.node.clone());
        if look().is_none() && !self.roster.read().has_buried(node) {
            // The answer comes after any word of a newcomer.
            let (request, deadline) = (DirectoryRequest::IsMember(node), deadline.within(PATIENCE));
            let answer = self.directory().and_then(|to| to.ask::<bool>(request, deadline));
            answer.map_err(|_| error!(Unreachable, "the directory does not answer"))?;
        }
        Ok(look())
    }

    /// Fences a client on behalf of `tenant`, or with none on the node's own.
    pub fn fence_client(
        &self,
        client: ClientId,
        tenant: Option<Arc<str>>,
        deadline: Deadline,
    ) -> Result<()> {
        persist(deadline, || {
            let request = LinkRequest::EndClient { client, tenant: tenant.clone() };
            match self.standing(client.node, deadline)? {
                Some(node) => self.ask(&node, request, deadline.within(2 * PATIENCE)),
                None => self.shut_out_everywhere(client.node, deadline),
            }
        })
    }

    /// A lock names its earlier users for as long as it lasts, so each opening comes here.
    pub fn shut_out_once(&self, node: NodeId, deadline: Deadline) -> Result<()> {
        if !self.passes.is_barred_by_all(node) {
            self.shut_out_everywhere(node, deadline)?;
            self.passes.note_barred_by_all(node);
        }
        Ok(())
    }

    fn shut_out_everywhere(&self, node: NodeId, deadline: Deadline) -> Result<()> {
        let members: Vec<_> = self.roster.read().up().cloned().collect();
        let shut_out =
            |member: &Member| self.bar_at(&member.node, ClientId::of_node(node), deadline);
        ask_each(&members, shut_out).into_iter().collect()
    }

    fn bar_at(&self, holder: &NodeRef, client: ClientId, deadline: Deadline) -> Result<()> {
        persist(deadline, || match self.standing(holder.id, deadline)? {
            Some(_) => self.ask(holder, LinkRequest::Bar(client), deadline.within(PATIENCE)),
            None => Ok(()),
        })
    }

    /// Serves [`LinkRequest::EndClient`]. A client that is not known here was settled long ago.
    pub fn end_client(self: &Arc<Self>, client: ClientId, tenant: Option<&str>) -> Result<()> {
        let life = self.lives.get(client);
        if client.number == 0 || life.as_ref().is_some_and(|life| life.is_own) {
            return Err(error!(InvalidInput, "{client} is no program's client"));
        }
        let Some(life) = life else { return Ok(()) };
        if let Some(tenant) = tenant.filter(|tenant| **tenant != *life.party.tenant) {
            return Err(error!(
                PermissionDenied,
                "tenant {tenant:?} has no permission to fence another's client"
            ));
        }
        self.end_life(&life);
        self.settle(&life, Deadline::after(PATIENCE))
    }

    /// Settles an ended client in the background, unless a thread is at that already.
    pub fn settle_later(self: &Arc<Self>, life: Arc<Life>) {
        if life.is_queued.swap(true, SeqCst) {
            return;
        }
        let (shared, tenant) = (self.clone(), life.tenant.clone());
        tenant.chores.run(move || {
            // The control thread tries again for as long as the client is listed.
            let _ = shared.settle(&life, Deadline::after(PATIENCE / 2));
            life.is_queued.store(false, SeqCst);
        });
    }

    fn settle(&self, life: &Life, deadline: Deadline) -> Result<()> {
        let turn = deadline.lock(&life.settling);
        let _turn = turn.ok_or_else(|| {
            error!(
                TimedOut,
                "some of its work has yet to end; it may be paused inside an operation"
            )
        })?;
        if self.lives.get(life.party.id).is_none() {
            return Ok(());
        }
        let (passes, linked, parcels) = {
            let mut state = life.state.lock();
            (state.passes.clone(), state.linked.clone(), std::mem::take(&mut state.parcels))
        };
        self.take_back(&parcels);
        passes.iter().try_for_each(|(holder, _)| self.bar_at(holder, life.party.id, deadline))?;
        self.drain_links(&linked, deadline)?;
        let seats = std::mem::take(&mut life.state.lock().seats);
        seats.into_iter().for_each(|number| self.close_office(number, None));
        self.lives.forget(life.party.id);
        Ok(())
    }

    /// Waits for the end of all work that this node has posted to these nodes so far.
    fn drain_links(&self, nodes: &[NodeId], deadline: Deadline) -> Result<()> {
        for session in
            self.peers.sessions().iter().filter(|session| nodes.contains(&session.peer.node.id))
        {
            for link in session.links().iter().filter(|link| link.has_work()) {
                let job = Arc::<Job>::default();
                link.mark(&job);
                if !link::wait(&[link], &job, deadline) {
                    return Err(error!(
                        TimedOut,
                        "node {} does not answer", session.peer.node.name
                    ));
                }
            }
        }
        self.peers
            .unfenced()
            .iter()
            .filter(|node| nodes.contains(&node.id))
            .try_for_each(|node| self.await_fence(node, deadline))
    }

    /// Waits until work that was lost on the way to `node` can no longer happen: until the node has
    /// accepted a new session, or is gone.
    pub fn await_fence(&self, node: &NodeRef, deadline: Deadline) -> Result<()> {
        persist(deadline, || match self.session(node, deadline.within(PATIENCE)) {
            Err(cause) if cause.kind() == ErrorKind::Fenced => Err(cause),
            Err(cause) if self.roster.read().get(node.id).is_some() => {
                Err(error!(Unreachable, "{cause}"))
            }
            _ => Ok(()),
        })
    }

    /// Serves [`LinkRequest::Bar`].
    pub fn bar(&self, client: ClientId) -> Result<()> {
        if client.number == 0 && self.roster.read().get(client.node).is_some() {
            // It would be let back in.
            return Err(error!(Unreachable, "word of that node's end has yet to come"));
        }
        self.passes.revoke(client, &self.storage);
        if client.number == 0 {
            self.inbounds.close(client.node);
            // The session may have been issued another pass before it closed.
            self.passes.revoke(client, &self.storage);
        }
        self.passes
            .await_absence(client, &self.storage)
            .and_then(|()| self.agents.await_end(client))
            .context(format_args!("client {client}"))
    }
}

impl Account {
    /// Waits until this client's work that was lost on the way to `node`, and the fills and copies that
    /// it has given up on anywhere, can no longer happen.
    pub fn await_fence(&self, node: &NodeRef, deadline: Deadline) -> Result<()> {
        self.shared.await_fence(node, deadline)?;
        let commissioned = self.life.state.lock().commissioned.clone();
        commissioned.iter().try_for_each(|node| {
            persist(deadline, || {
                let is_up = self.shared.roster.read().get(node.id).is_some();
                let request = LinkRequest::AwaitCommissions(self.life.party.id);
                if is_up {
                    self.shared.ask(node, request, deadline.within(PATIENCE))
                } else {
                    Ok(())
                }
            })
        })
    }
}

/// Repeats an attempt that fails for want of an answer, until the deadline.
fn persist(deadline: Deadline, attempt: impl Fn() -> Result<()>) -> Result<()> {
    loop {
        let Err(cause) = attempt() else { return Ok(()) };
        match cause.kind() {
            ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Stale
                if deadline.left() > RETRY_INTERVAL =>
            {
                nap(RETRY_INTERVAL);
            }
            ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Stale => {
                return Err(error!(TimedOut, "{}", cause.uncertain(false)).uncertain(true));
            }
            _ => return Err(cause),
        }
    }
}
