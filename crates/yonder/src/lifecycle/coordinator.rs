//! Work that involves several holders: creating a region, freeing it, and a client's end.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::record::stripe;
use super::{Action, Description, Place, Plan, Record, Share, Spec};
use crate::protocol::{Asker, ClientId, NodeId, NodeRef, RegionRequest, Reply};

#[derive(Default)]
pub struct Coordinator {
    creations: BTreeMap<u64, Creation>,
    rounds: BTreeMap<u64, Round>,
    last_task: u64,
    pub actions: Vec<Action>,
}

/// Reserves at one node after another, and then commits at one after another. Going in order makes
/// two creators of one name meet at their first claim.
struct Creation {
    asker: Asker,
    coordinator: NodeId,
    record: Record,
    /// The nodes yet to reserve at, each with its share, or when filling its limit.
    candidates: VecDeque<(NodeRef, u64)>,
    manner: Manner,
    committed: usize,
    /// The node whose answer is awaited.
    asked: Option<NodeRef>,
    /// Why the creation must be undone at its next step.
    doom: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Stripe,
    Fill,
    Adopt,
}

/// Repeats a request until each node has answered it or is gone.
struct Round {
    request: RegionRequest,
    /// Each with whether it is to be asked again at the next tick.
    waiting: Vec<(NodeRef, bool)>,
    then: Sequel,
}

enum Sequel {
    Answer(Asker, Result<Reply>),
    Repeat(Vec<NodeRef>),
    Nothing,
}

impl Coordinator {
    pub fn create(&mut self, asker: Asker, spec: Arc<Spec>, plan: Plan, coordinator: NodeId) {
        let (manner, stripe, candidates) = match plan {
            Plan::Stripe(nodes) if nodes.len() > 1 && spec.size > 0 => {
                let (stripe, shares) = stripe(spec.size, nodes.len());
                (
                    Manner::Stripe,
                    stripe,
                    nodes.into_iter().zip(shares).filter(|share| share.1 > 0).collect(),
                )
            }
            Plan::Stripe(nodes) => {
                (Manner::Stripe, 0, nodes.into_iter().zip([spec.size]).collect())
            }
            Plan::Fill(nodes) => (Manner::Fill, 0, nodes.into()),
            Plan::Adopt(node) => (Manner::Adopt, 0, [(node, spec.size)].into()),
        };
        let description = Description { spec, holders: vec![], extents: vec![], stripe };
        let record = Record { description, places: vec![] };
        let creation = Creation {
            asker,
            coordinator,
            record,
            candidates,
            manner,
            committed: 0,
            asked: None,
            doom: None,
        };
        self.last_task += 1;
        self.advance(self.last_task, creation);
    }

    pub fn free(&mut self, asker: Asker, region: &Description) {
        let then = Sequel::Answer(asker, Ok(Reply::Done(())));
        self.start_round(RegionRequest::Drop(region.spec.id), region.holders.clone(), then);
    }

    /// Tells `nodes` of the end of a client, or of a region that its creator gave up on. They are told
    /// twice: the first time stops creations under way, and the second finds what those had got done.
    pub fn clean_up(&mut self, request: RegionRequest, nodes: Vec<NodeRef>) {
        self.start_round(request, nodes.clone(), Sequel::Repeat(nodes));
    }

    pub fn client_gone(&mut self, client: ClientId) {
        self.doom(|creation| creation.record.description.spec.tied_to == Some(client));
    }

    /// Whatever was asked of the node is answered with an error too, so creations need no more.
    pub fn node_gone(&mut self, node: NodeId) {
        self.doom(|creation| {
            creation.record.description.spec.tied_to.is_some_and(|client| client.node == node)
        });
        let tasks: Vec<_> = self.rounds.keys().copied().collect();
        tasks.into_iter().for_each(|task| self.cross_off(task, node));
    }

    pub fn answered(&mut self, task: u64, node: NodeId, answer: Result<Reply>) {
        if let Some(mut creation) = self.creations.remove(&task) {
            if let Err(cause) = creation.take(answer) {
                creation.doom.get_or_insert(cause);
            }
            self.advance(task, creation);
        } else if answer.is_ok() {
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
                .push(Action::Answer(creation.asker, Ok(Arc::new(creation.record).into()))),
            Err(cause) => {
                let Description { spec, mut holders, .. } = creation.record.description;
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
        let task = self.last_task;
        let asks = nodes.iter().map(|node| Action::Ask {
            task,
            node: node.clone(),
            request: request.clone(),
        });
        self.actions.extend(asks);
        self.rounds.insert(
            task,
            Round { request, waiting: nodes.into_iter().map(|node| (node, false)).collect(), then },
        );
        self.finish_if_done(task);
    }

    fn cross_off(&mut self, task: u64, node: NodeId) {
        self.rounds
            .entry(task)
            .and_modify(|round| round.waiting.retain(|entry| entry.0.id != node));
        self.finish_if_done(task);
    }

    fn finish_if_done(&mut self, task: u64) {
        if self.rounds.get(&task).is_some_and(|round| round.waiting.is_empty())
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

impl Creation {
    fn missing(&self) -> u64 {
        let Description { spec, extents, .. } = &self.record.description;
        spec.size.saturating_sub(extents.iter().map(|extent| extent.1).sum())
    }

    fn is_reserved(&self) -> bool {
        self.missing() == 0 && !self.record.description.holders.is_empty()
    }

    fn next_request(&mut self) -> Result<Option<(NodeRef, RegionRequest)>> {
        if let Some(cause) = self.doom.take() {
            return Err(cause);
        }
        if self.is_reserved() {
            let next = self.record.description.holders.iter().rev().nth(self.committed);
            return Ok(next
                .map(|node| (node.clone(), RegionRequest::Commit(Arc::new(self.record.clone())))));
        }
        let missing = self.missing();
        let full = || {
            error!(
                OutOfMemory,
                "not enough memory: the nodes have no room for {} bytes; free something or raise --memory",
                self.record.description.spec.size
            )
        };
        let (node, bytes) = self.candidates.pop_front().ok_or_else(full)?;
        let later =
            self.candidates.iter().fold(0, |sum: u64, (_, limit)| sum.saturating_add(*limit));
        let share = match self.manner {
            Manner::Stripe => Share::Fresh { least: bytes, most: bytes },
            // Asking for what the others could never hold makes a hopeless creation fail before it takes anything.
            Manner::Fill => Share::Fresh {
                least: missing.saturating_sub(later).max(missing.min(1)),
                most: missing,
            },
            Manner::Adopt => Share::Offered,
        };
        let spec = self.record.description.spec.clone();
        Ok(Some((node, RegionRequest::Reserve { spec, share, coordinator: self.coordinator })))
    }

    fn take(&mut self, answer: Result<Reply>) -> Result<()> {
        let Some(node) = self.asked.clone() else { return Ok(()) };
        let reply = match answer {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory && self.manner == Manner::Fill => {
                return Ok(());
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(cause),
            answer => answer.context(format_args!("on node {}", node.name))?,
        };
        if self.is_reserved() {
            self.committed += 1;
            return Ok(());
        }
        let Record { description, places } = &mut self.record;
        let holder = description.holders.len() as u32;
        description.holders.push(node);
        for (place, len) in Vec::<(Place, u64)>::try_from(reply)? {
            description.extents.push((holder, len));
            places.push(place);
        }
        Ok(())
    }
}
