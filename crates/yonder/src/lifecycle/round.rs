//! One request to every holder of a region, including those that it moves to meanwhile.

use std::collections::BTreeSet;

use yonder_fabric::Result;

use crate::protocol::{Asker, NodeId, NodeRef, RegionRequest, Reply};

/// Repeats a request until each node has answered it or is gone.
pub struct Round {
    pub request: RegionRequest,
    /// Each with whether it is to be asked again at the next tick.
    pub waiting: Vec<(NodeRef, bool)>,
    pub then: Sequel,
    /// The nodes that answers have named, which are asked once all others have answered.
    pub next: Vec<NodeRef>,
    asked: BTreeSet<NodeId>,
    /// The nodes that held a part when they answered, and so pass the change on to any that it moves to.
    convinced: BTreeSet<NodeId>,
}

pub enum Sequel {
    Answer(Asker, Result<Reply>),
    Repeat(Vec<NodeRef>),
    Nothing,
}

impl Round {
    pub fn new(request: RegionRequest, nodes: Vec<NodeRef>, then: Sequel) -> Self {
        Self {
            request,
            waiting: vec![],
            then,
            next: nodes,
            asked: BTreeSet::new(),
            convinced: BTreeSet::new(),
        }
    }

    /// The nodes to ask now, once no answer is awaited.
    pub fn advance(&mut self) -> Vec<NodeRef> {
        let mut nodes = std::mem::take(&mut self.next);
        nodes.retain(|node| !self.convinced.contains(&node.id));
        self.asked.extend(nodes.iter().map(|node| node.id));
        self.waiting = nodes.iter().map(|node| (node.clone(), false)).collect();
        nodes
    }

    pub fn take(&mut self, from: NodeId, reply: Reply) {
        let Reply::Holders((held_part, named)) = reply else { return };
        // A part that was dropped can come back with a move; a change of its record stays.
        if held_part && !matches!(self.request, RegionRequest::Drop(_)) {
            self.convinced.insert(from);
        }
        for node in named {
            // A node that had no part when it was asked may have got one from this holder since.
            let is_due = node.id != from && (held_part || !self.asked.contains(&node.id));
            if is_due && !self.next.contains(&node) {
                self.next.push(node);
            }
        }
    }
}
