//! Work that involves several holders: creating a region, freeing it, changing its record,
//! and a client's end.

use std::collections::BTreeMap;
use std::sync::Arc;

use yonder_fabric::{Result, error};

use super::creation::Creation;
use super::draft::Draft;
use super::round::{Round, Sequel};
use super::{Action, Plan, Spec};
use crate::protocol::{Asker, ClientId, NodeId, NodeRef, RegionRequest, Reply};

#[derive(Default)]
pub struct Coordinator {
    creations: BTreeMap<u64, Creation>,
    rounds: BTreeMap<u64, Round>,
    relays: BTreeMap<u64, Asker>,
    last_task: u64,
    pub actions: Vec<Action>,
}

impl Coordinator {
    pub fn create(&mut self, asker: Asker, spec: Arc<Spec>, plan: Plan, coordinator: NodeId) {
        let creation = Creation::new(asker, spec, plan, coordinator);
        self.last_task += 1;
        self.advance(self.last_task, creation);
    }

    /// Answers once these nodes, and the holders that they name, have had the request or are gone.
    pub fn spread(&mut self, asker: Asker, nodes: Vec<NodeRef>, request: RegionRequest) {
        self.start_round(request, nodes, Sequel::Answer(asker, Ok(Reply::Done(()))));
    }

    /// Asks one node once, and passes its answer on.
    pub fn relay(&mut self, asker: Asker, node: NodeRef, request: RegionRequest) {
        self.last_task += 1;
        self.relays.insert(self.last_task, asker);
        self.actions.push(Action::Ask { task: self.last_task, node, request });
    }

    /// Tells `nodes` of the end of a client, or of a region that its creator gave up on. They are told
    /// twice: the first time stops creations under way, and the second finds what those had got done.
    pub fn clean_up(&mut self, request: RegionRequest, nodes: Vec<NodeRef>) {
        self.start_round(request, nodes.clone(), Sequel::Repeat(nodes));
    }

    pub fn client_gone(&mut self, client: ClientId) {
        self.doom(|creation| creation.draft.spec.tied_to == Some(client));
    }

    /// Whatever was asked of the node is answered with an error too, so creations need no more.
    pub fn node_gone(&mut self, node: NodeId) {
        self.doom(|creation| creation.draft.spec.tied_to.is_some_and(|client| client.node == node));
        let tasks: Vec<_> = self.rounds.keys().copied().collect();
        tasks.into_iter().for_each(|task| self.cross_off(task, node));
    }

    pub fn answered(&mut self, task: u64, node: NodeId, answer: Result<Reply>) {
        if let Some(mut creation) = self.creations.remove(&task) {
            if let Err(cause) = creation.take(answer) {
                creation.doom.get_or_insert(cause);
            }
            self.advance(task, creation);
        } else if let Some(asker) = self.relays.remove(&task) {
            self.actions.push(Action::Answer(asker, answer));
        } else if let Ok(reply) = answer {
            self.rounds.entry(task).and_modify(|round| round.take(node, reply));
            self.cross_off(task, node);
        } else if let Some(round) = self.rounds.get_mut(&task) {
            round
                .waiting
                .iter_mut()
                .filter(|entry| entry.0.id == node)
                .for_each(|entry| entry.1 = true);
        }
    }

    /// The nodes that are being asked until they answer or are gone.
    pub fn awaited(&self) -> impl Iterator<Item = NodeId> {
        self.rounds.values().flat_map(|round| round.waiting.iter().map(|entry| entry.0.id))
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.creations.is_empty() && self.rounds.is_empty() && self.relays.is_empty()
    }

    pub fn tick(&mut self) {
        for (&task, round) in &mut self.rounds {
            for (node, again) in round.waiting.iter_mut().filter(|entry| entry.1) {
                *again = false;
                self.actions.push(Action::Ask {
                    task,
                    node: node.clone(),
                    request: round.request.clone(),
                });
            }
        }
    }

    fn doom(&mut self, applies: impl Fn(&Creation) -> bool) {
        for creation in self.creations.values_mut().filter(|creation| applies(creation)) {
            creation.doom.get_or_insert(error!(Stale, "the region's client has ended"));
        }
    }

    fn advance(&mut self, task: u64, mut creation: Creation) {
        match creation.next_request() {
            Ok(Some((node, request))) => {
                creation.asked = Some(node.clone());
                self.actions.push(Action::Ask { task, node, request });
                self.creations.insert(task, creation);
            }
            Ok(None) => self
                .actions
                .push(Action::Answer(creation.asker, Ok(creation.draft.record().into()))),
            Err(cause) => {
                let Draft { spec, mut holders, .. } = creation.draft;
                // A node whose answer was lost may have reserved all the same.
                holders.extend(
                    creation
                        .asked
                        .filter(|node| !holders.contains(node) && cause.may_have_happened()),
                );
                let then = Sequel::Answer(creation.asker, Err(cause.uncertain(false)));
                self.start_round(RegionRequest::Drop(spec.id), holders, then);
            }
        }
    }

    fn start_round(&mut self, request: RegionRequest, nodes: Vec<NodeRef>, then: Sequel) {
        self.last_task += 1;
        self.rounds.insert(self.last_task, Round::new(request, nodes, then));
        self.go_on(self.last_task);
    }

    fn cross_off(&mut self, task: u64, node: NodeId) {
        self.rounds
            .entry(task)
            .and_modify(|round| round.waiting.retain(|entry| entry.0.id != node));
        self.go_on(task);
    }

    fn go_on(&mut self, task: u64) {
        let Some(round) = self.rounds.get_mut(&task).filter(|round| round.waiting.is_empty())
        else {
            return;
        };
        let asks = round.advance().into_iter().map(|node| Action::Ask {
            task,
            node,
            request: round.request.clone(),
        });
        self.actions.extend(asks);
        if round.waiting.is_empty()
            && let Some(Round { request, then, .. }) = self.rounds.remove(&task)
        {
            match then {
                Sequel::Answer(asker, reply) => self.actions.push(Action::Answer(asker, reply)),
                Sequel::Repeat(nodes) => self.start_round(request, nodes, Sequel::Nothing),
                Sequel::Nothing => {}
            }
        }
    }
}
