//! One node's parts of regions, from claiming the name to giving the memory back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fabric::{Error, Result, error};

use super::busy::Busy;
use super::{Action, Place, Record, Share, Spec};
use crate::RegionInfo;
use crate::protocol::{Asker, ClientId, FullName, NodeId, NodeRef, PAGE_LEN, RegionId, Reply};

const MOST_DROPPED: usize = 1024;

#[derive(Default)]
pub struct Holder {
    pub(super) parts: BTreeMap<RegionId, Part>,
    by_tenant: BTreeMap<Arc<str>, u64>,
    /// Apart from `parts`, because few are ever busy.
    pub(super) busy: BTreeMap<RegionId, Busy>,
    pub(super) departed: VecDeque<Arc<Record>>,
    /// The regions that were lately freed, each with the holders that its answer named.
    pub(super) dropped: VecDeque<(RegionId, Vec<NodeRef>)>,
    pub(super) last_move: u64,
    /// The parts that are back from their files, and have yet to be granted their names.
    pub(super) nameless: BTreeSet<RegionId>,
    tied: BTreeSet<(ClientId, RegionId)>,
    /// The parts that are not committed, and the nodes that should commit them.
    uncommitted: BTreeMap<RegionId, NodeId>,
    pub actions: Vec<Action>,
}

pub(super) struct Part {
    pub spec: Arc<Spec>,
    pub keys: Vec<Key>,
    pub stage: Stage,
    /// Whether the directory may know this node as one of its holders.
    pub is_listed: bool,
    /// Whether this life of the node has been granted its name, and still needs it. To announce any
    /// other name could take it from the region that has it now.
    pub holds_name: bool,
}

pub(super) enum Stage {
    Claiming(Box<Reservation>),
    Allocating(Box<Reservation>),
    Reserved,
    Live(Arc<Record>),
    /// With the answers that are due once the part is gone.
    Dropping(Vec<(Asker, Result<Reply>)>),
}

pub(super) struct Reservation {
    asker: Asker,
    share: Share,
    /// Set if the part must go as soon as the step under way has ended, to those who wait for that.
    doomed: Option<Vec<Asker>>,
}

pub(super) fn freed() -> Error {
    error!(Stale, "it has been freed, so its handle is stale")
}

impl Holder {
    pub fn reserve(&mut self, asker: Asker, spec: Arc<Spec>, share: Share, coordinator: NodeId) {
        let id = spec.id;
        if self.parts.contains_key(&id) {
            return self
                .actions
                .push(Action::Answer(asker, Err(error!(AlreadyExists, "the part is reserved"))));
        }
        self.uncommitted.insert(id, coordinator);
        let name = spec.full_name();
        let stage = Stage::Claiming(Box::new(Reservation { asker, share, doomed: None }));
        self.add_part(spec, stage);
        match name {
            Some(name) => self.actions.push(Action::Claim(id, name)),
            None => self.claimed(id, Ok(())),
        }
    }

    pub(super) fn add_part(&mut self, spec: Arc<Spec>, stage: Stage) {
        self.tied.extend(spec.tied_to.map(|client| (client, spec.id)));
        *self.by_tenant.entry(spec.tenant.clone()).or_default() += 1;
        let is_listed = spec.name.is_some();
        self.parts
            .insert(spec.id, Part { spec, keys: vec![], stage, is_listed, holds_name: false });
    }

    pub fn claimed(&mut self, id: RegionId, result: Result<()>) {
        let Some(part) = self.parts.get_mut(&id) else { return };
        match part.record() {
            Some(record) if record.spec.durable => return self.claimed_for_restored(id, &result),
            Some(_) => return self.claimed_for_intake(id, result),
            None => {}
        }
        match std::mem::replace(&mut part.stage, Stage::Reserved) {
            Stage::Claiming(reservation) if result.is_ok() && reservation.doomed.is_none() => {
                self.actions.push(Action::Allocate(part.spec.clone(), reservation.share));
                (part.stage, part.holds_name) = (Stage::Allocating(reservation), part.is_listed);
            }
            Stage::Claiming(reservation) => self.abandon(id, *reservation, result.err()),
            other => part.stage = other,
        }
    }

    pub fn allocated(&mut self, id: RegionId, result: Result<Vec<Place>>) {
        let Some(part) = self.parts.get_mut(&id) else { return };
        let Stage::Allocating(reservation) = std::mem::replace(&mut part.stage, Stage::Reserved)
        else {
            unreachable!("a part stays in its stage until its allocation has ended")
        };
        part.keys = result.as_deref().unwrap_or_default().iter().map(|place| place.key).collect();
        match result {
            Ok(places) if reservation.doomed.is_none() => {
                self.actions.push(Action::Answer(reservation.asker, Ok(places.into())));
            }
            result => self.abandon(id, *reservation, result.err()),
        }
    }

    pub fn commit(&mut self, record: Arc<Record>) -> Result<()> {
        let id = record.spec.id;
        let part = self
            .parts
            .get_mut(&id)
            .filter(|part| matches!(part.stage, Stage::Reserved) && part.spec == record.spec)
            .ok_or_else(freed)?;
        (part.spec, part.stage) = (record.spec.clone(), Stage::Live(record));
        self.uncommitted.remove(&id);
        Ok(())
    }

    /// Drops a part in whatever stage it is, and answers when it is gone.
    pub fn drop_part(&mut self, id: RegionId, asker: Option<Asker>) {
        // Until something has moved, every holder knows all the others.
        let (held_part, mut named) = self.holders_of(id);
        named.retain(|_| {
            self.busy.contains_key(&id) || self.known(id).is_some_and(|record| record.has_moved())
        });
        self.departed.retain(|record| record.spec.id != id);
        // The first answer may have been lost, and no move may bring the part back.
        match self.dropped.iter().find(|earlier| earlier.0 == id) {
            Some(earlier) => named.clone_from(&earlier.1),
            None => {
                self.dropped.truncate(MOST_DROPPED - 1);
                self.dropped.push_front((id, named.clone()));
            }
        }
        let done = asker.map(|asker| (asker, Ok((held_part, named).into())));
        if self.busy.contains_key(&id) {
            return self.doom(id, done.into_iter().collect());
        }
        match self.parts.get_mut(&id).map(|part| &mut part.stage) {
            None => self.actions.extend(done.map(|(asker, reply)| Action::Answer(asker, reply))),
            Some(Stage::Claiming(reservation) | Stage::Allocating(reservation)) => {
                reservation.doomed.get_or_insert_default().extend(asker);
            }
            Some(Stage::Dropping(due)) => due.extend(done),
            Some(Stage::Reserved | Stage::Live(_)) => {
                self.start_dropping(id, done.into_iter().collect())
            }
        }
    }

    pub fn reclaimed(&mut self, id: RegionId) {
        match self.parts.get(&id).filter(|part| part.is_listed).map(|part| part.spec.label()) {
            Some(name) => self.actions.push(Action::Unclaim(id, name)),
            None => self.unclaimed(id),
        }
        self.parts.entry(id).and_modify(|part| (part.keys, part.holds_name) = (vec![], false));
    }

    pub fn unclaimed(&mut self, id: RegionId) {
        let Some(Part { spec, stage: Stage::Dropping(due), .. }) = self.parts.remove(&id) else {
            return;
        };
        if let Some(client) = spec.tied_to {
            self.tied.remove(&(client, id));
        }
        self.by_tenant.entry(spec.tenant.clone()).and_modify(|count| *count -= 1);
        self.uncommitted.remove(&id);
        self.actions.extend(due.into_iter().map(|(asker, reply)| Action::Answer(asker, reply)));
    }

    pub fn client_gone(&mut self, client: ClientId) {
        self.drop_tied(client, client);
    }

    pub fn node_gone(&mut self, node: NodeId) {
        self.drop_tied(ClientId { node, number: 0 }, ClientId { node, number: u64::MAX });
        let orphans: Vec<_> = self
            .uncommitted
            .iter()
            .filter(|entry| *entry.1 == node)
            .map(|entry| *entry.0)
            .collect();
        orphans.into_iter().for_each(|id| self.drop_part(id, None));
        let from_node: Vec<_> =
            self.intakes().filter(|(_, intake)| intake.source == node).collect();
        from_node.into_iter().for_each(|(id, intake)| self.conclude(id, intake));
    }

    /// For a node that was expelled, and has thereby lost its names.
    pub fn drop_all(&mut self) {
        self.parts.values_mut().for_each(|part| part.holds_name = false);
        let all: Vec<_> = self.parts.keys().copied().collect();
        all.into_iter().for_each(|id| self.drop_part(id, None));
    }

    /// The nodes whose end would free something here.
    pub fn relies_on(&self) -> BTreeSet<NodeId> {
        let mut nodes: BTreeSet<_> = self.uncommitted.values().copied().collect();
        nodes.extend(self.intakes().map(|(_, intake)| intake.source));
        let mut from = Bound::Unbounded;
        while let Some(&(ClientId { node, .. }, _)) =
            self.tied.range((from, Bound::Unbounded)).next()
        {
            nodes.insert(node);
            from = Bound::Excluded((ClientId { node, number: u64::MAX }, RegionId([u8::MAX; 16])));
        }
        nodes
    }

    pub fn record(&self, id: RegionId) -> Result<Arc<Record>> {
        let is_doomed = self.busy.get(&id).is_some_and(|busy| busy.doomed.is_some());
        self.parts.get(&id).and_then(Part::record).filter(|_| !is_doomed).cloned().ok_or_else(freed)
    }

    /// The record of a region that is here or has lately moved away.
    pub fn known(&self, id: RegionId) -> Option<Arc<Record>> {
        self.record(id)
            .ok()
            .or_else(|| self.departed.iter().find(|record| record.spec.id == id).cloned())
    }

    /// Whether a part is here, and the nodes that are known to hold one or to be getting one.
    pub(super) fn holders_of(&self, id: RegionId) -> (bool, Vec<NodeRef>) {
        let mut named = self.known(id).map(|record| record.holders()).unwrap_or_default();
        named.extend(self.busy.get(&id).and_then(|busy| Some(busy.outgoing.as_ref()?.to.clone())));
        (self.record(id).is_ok(), named)
    }

    /// The first region that is here, in the order of their ids.
    pub fn first_after(&self, after: Option<RegionId>) -> Option<Arc<Record>> {
        let mut parts =
            self.parts.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        parts.find_map(|(_, part)| part.record()).cloned()
    }

    pub fn count_of(&self, tenant: &str) -> u64 {
        self.by_tenant.get(tenant).copied().unwrap_or(0)
    }

    pub fn tenants(&self) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.by_tenant.iter().map(|(tenant, &count)| (tenant, count))
    }

    pub fn list(&self, tenant: &str, after: Option<RegionId>) -> Vec<(RegionId, RegionInfo)> {
        let parts =
            self.parts.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        parts
            .filter_map(|(&id, part)| Some((id, part.record()?.info(tenant)?)))
            .take(PAGE_LEN)
            .collect()
    }

    /// The names that the directory should know as held here.
    pub fn names(&self) -> Vec<(FullName, RegionId)> {
        let named = self.parts.values().filter(|part| part.holds_name);
        named.map(|part| (part.spec.label(), part.spec.id)).collect()
    }

    pub fn count(&self) -> usize {
        self.parts.len()
    }

    /// Whether every part is live, with nothing under way, and the indexes list no others.
    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
            && self.uncommitted.is_empty()
            && self.parts.values().all(|part| part.record().is_some())
            && self.tied.iter().all(|(_, id)| self.parts.contains_key(id))
            && self.by_tenant.values().sum::<u64>() == self.parts.len() as u64
    }

    fn drop_tied(&mut self, first: ClientId, last: ClientId) {
        let range = (first, RegionId([0; 16]))..=(last, RegionId([u8::MAX; 16]));
        let doomed: Vec<_> = self.tied.range(range).map(|&(_, id)| id).collect();
        doomed.into_iter().for_each(|id| self.drop_part(id, None));
    }

    /// Undoes a reservation, and only then reports its failure.
    fn abandon(&mut self, id: RegionId, reservation: Reservation, cause: Option<Error>) {
        let waiting =
            reservation.doomed.into_iter().flatten().map(|asker| (asker, Ok(Reply::Done(()))));
        let refusal = (reservation.asker, Err(cause.unwrap_or_else(freed).uncertain(false)));
        self.start_dropping(id, waiting.chain([refusal]).collect());
    }

    pub(super) fn start_dropping(&mut self, id: RegionId, due: Vec<(Asker, Result<Reply>)>) {
        let Some(part) = self.parts.get_mut(&id) else { return };
        part.stage = Stage::Dropping(due);
        match part.keys.is_empty() {
            true => self.reclaimed(id),
            false => self.actions.push(Action::Reclaim(part.spec.clone(), part.keys.clone())),
        }
    }
}

impl Part {
    pub fn record(&self) -> Option<&Arc<Record>> {
        match &self.stage {
            Stage::Live(record) => Some(record),
            _ => None,
        }
    }
}
