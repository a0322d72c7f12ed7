//! A member's copy of the directory's view.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use yonder_fabric::{Error, error};

use crate::protocol::{Load, Member, NodeId, NodeRef, Notice};

#[derive(Default)]
pub struct Roster {
    /// Set once the node has been a member.
    pub epoch: Option<u64>,
    /// The connection whose view this is. Late words of an earlier one don't count.
    source: u64,
    up: HashMap<NodeId, Member>,
    down: BTreeMap<Arc<str>, Member>,
    /// The latest nodes to go, guests included.
    buried: VecDeque<NodeId>,
}

impl Roster {
    /// Applies a notice from the directory, and returns the nodes that have gone.
    pub fn apply(&mut self, connection: u64, notice: Notice) -> Vec<NodeId> {
        match notice {
            Notice::View(view) => {
                // A directory that has lost its file has yet to hear from members that live on.
                let complete = self.epoch == Some(view.epoch);
                (self.epoch, self.source) = (Some(view.epoch), connection);
                let up = view.up.into_iter().map(|member| (member.node.id, member)).collect();
                let before = std::mem::replace(&mut self.up, up);
                self.down = view
                    .down
                    .into_iter()
                    .map(|member| (member.node.name.clone(), member))
                    .collect();
                let gone: Vec<_> =
                    before.into_keys().filter(|id| complete && !self.up.contains_key(id)).collect();
                gone.iter().for_each(|&id| self.bury(id));
                return gone;
            }
            _ if connection != self.source => {}
            Notice::Up(member) => {
                self.down.remove(&member.node.name);
                self.up.insert(member.node.id, member);
            }
            Notice::Down(id) => {
                let daemon = self.up.remove(&id).filter(|member| !member.guest);
                self.down.extend(daemon.map(|member| (member.node.name.clone(), member)));
                self.bury(id);
                return vec![id];
            }
            _ => {}
        }
        vec![]
    }

    fn bury(&mut self, id: NodeId) {
        self.buried.truncate(4095);
        self.buried.push_front(id);
    }

    /// Takes those that are newer than the ones known.
    pub fn set_loads(&mut self, loads: &[(NodeId, Load)]) {
        for (id, load) in loads {
            if let Some(member) = self.up.get_mut(id).filter(|it| it.load.serial < load.serial) {
                member.load = *load;
            }
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Member> {
        self.up.get(&id)
    }

    /// Whether the directory has lately said that the node has gone.
    pub fn has_buried(&self, id: NodeId) -> bool {
        self.buried.contains(&id)
    }

    pub fn up(&self) -> impl Iterator<Item = &Member> {
        self.up.values()
    }

    pub fn down(&self) -> impl Iterator<Item = &Member> {
        self.down.values()
    }

    pub fn named(&self, name: &str) -> Result<&Member, Error> {
        self.up().find(|member| *member.node.name == *name).ok_or_else(|| {
            match self.down.contains_key(name) {
                true => error!(Unreachable, "node {name} is down"),
                false => error!(NotFound, "no node is named {name}; `yonder status` lists them"),
            }
        })
    }

    /// Whether the node is known to be gone, rather than just not known. Another life under its name
    /// proves nothing: that may be the earlier one, if this roster is behind.
    pub fn has_outlived(&self, node: &NodeRef) -> bool {
        let is_down = self.down.get(&node.name).is_some_and(|down| down.node == *node);
        self.get(node.id).is_none() && (is_down || self.has_buried(node.id))
    }

    /// Why a node that is not up cannot be used.
    pub fn absence(&self, node: &NodeRef) -> Error {
        match self.named(&node.name) {
            Ok(_) => error!(
                Stale,
                "node {} has restarted, so handles of what it held are stale", node.name
            ),
            Err(_) => error!(Unreachable, "node {} is down", node.name),
        }
    }
}
