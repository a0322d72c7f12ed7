//! The sessions that this node has opened, at most one to each peer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, Result, error};

use super::session::Session;
use super::shared::Shared;
use crate::protocol::{NodeId, NodeRef, Reply, Request, SessionId};

#[derive(Default)]
pub struct Peers(Mutex<HashMap<NodeId, Peer>>);

#[derive(Default)]
struct Peer {
    session: Option<Arc<Session>>,
    /// Set once there has been a session.
    reached: Option<NodeRef>,
    dialling: Arc<Mutex<()>>,
}

impl Peers {
    /// The session to a node, if there is a sound one.
    pub fn live(&self, node: NodeId) -> Option<Arc<Session>> {
        let session = self.0.lock().get(&node)?.session.clone();
        session.filter(|session| session.is_live())
    }

    pub fn by_id(&self, id: SessionId) -> Result<Arc<Session>> {
        let found =
            self.sessions().into_iter().find(|session| session.id == id && session.is_live());
        found.ok_or_else(|| error!(Unreachable, "the connection was lost"))
    }

    pub fn ids(&self) -> Vec<NodeId> {
        self.0.lock().keys().copied().collect()
    }

    pub fn connections(&self) -> usize {
        self.sessions().iter().map(|session| session.connections()).sum()
    }

    pub fn forget(&self, node: NodeId) {
        let session = self.0.lock().remove(&node).and_then(|peer| peer.session);
        session.inspect(|session| session.close());
    }

    pub fn pipes(&self) -> usize {
        self.sessions().iter().map(|session| session.pipes()).sum()
    }

    /// The nodes that have yet to fence a session which has broken.
    pub fn unfenced(&self) -> Vec<NodeRef> {
        let peers: Vec<_> = self
            .0
            .lock()
            .values()
            .map(|peer| (peer.reached.clone(), peer.session.clone()))
            .collect();
        let broken = peers
            .into_iter()
            .filter(|(_, session)| !session.as_ref().is_some_and(|session| session.is_live()));
        broken.filter_map(|(node, _)| node).collect()
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.0.lock().values().filter_map(|peer| peer.session.clone()).collect()
    }
}

impl Shared {
    /// A sound session to `node`. Once this returns a new one, the node has fenced the old.
    pub fn session(&self, node: &NodeRef, deadline: Deadline) -> Result<Arc<Session>> {
        if let Some(session) = self.peers.live(node.id) {
            return Ok(session);
        }
        if self.stopped.load(Relaxed) {
            return Err(error!(Fenced, "this node has stopped"));
        }
        let member = self.member(node, deadline)?;
        let dialling = self.peers.0.lock().entry(node.id).or_default().dialling.clone();
        let turn = deadline.lock(&dialling);
        let _turn = turn.ok_or_else(|| error!(TimedOut, "node {} does not answer", node.name))?;
        if let Some(session) = self.peers.live(node.id) {
            return Ok(session);
        }
        let broken = self.peers.0.lock().get_mut(&node.id).and_then(|peer| peer.session.take());
        broken.inspect(|session| session.close());
        let opened = Session::open(self, member, deadline).map_err(|cause| cause.uncertain(false));
        let session = Arc::new(opened.context(format_args!("cannot reach node {}", node.name))?);
        match self.peers.0.lock().get_mut(&node.id) {
            Some(peer) => {
                peer.reached = Some(node.clone());
                Ok(peer.session.insert(session).clone())
            }
            None => Err(error!(Unreachable, "node {} is down", node.name)),
        }
    }

    pub fn ask<T>(
        &self,
        node: &NodeRef,
        request: impl Into<Request>,
        deadline: Deadline,
    ) -> Result<T>
    where
        T: TryFrom<Reply, Error = Error>,
    {
        self.session(node, deadline)?.ask(request, deadline)
    }
}
