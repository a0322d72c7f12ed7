//! One node's parts of regions, from claiming the name to giving the memory back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fabric::{Error, Result, error};

use super::{Action, Place, Record, Share, Spec};
use crate::RegionInfo;
use crate::protocol::{Asker, ClientId, FullName, NodeId, PAGE_LEN, RegionId, Reply};

#[derive(Default)]
pub struct Holder {
    parts: BTreeMap<RegionId, Part>,
    tied: BTreeSet<(ClientId, RegionId)>,
    /// The parts that are not committed, and the nodes that should commit them.
    uncommitted: BTreeMap<RegionId, NodeId>,
    pub actions: Vec<Action>,
}

struct Part {
    spec: Arc<Spec>,
    keys: Vec<Key>,
    stage: Stage,
}

enum Stage {
    Claiming(Box<Reservation>),
    Allocating(Box<Reservation>),
    Reserved,
    Live(Arc<Record>),
    /// With the answers that are due once the part is gone.
    Dropping(Vec<(Asker, Result<Reply>)>),
}

struct Reservation {
    asker: Asker,
    share: Share,
    /// Set if the part must go as soon as the step under way has ended, to those who wait for that.
    doomed: Option<Vec<Asker>>,
}

fn freed() -> Error {
    error!(Stale, "the region has been freed")
}

impl Holder {
    pub fn reserve(&mut self, asker: Asker, spec: Arc<Spec>, share: Share, coordinator: NodeId) {
        let id = spec.id;
        if self.parts.contains_key(&id) {
            return self
                .actions
                .push(Action::Answer(asker, Err(error!(AlreadyExists, "the part is reserved"))));
        }
        self.tied.extend(spec.tied_to.map(|client| (client, id)));
        self.uncommitted.insert(id, coordinator);
        let name = spec.full_name();
        let stage = Stage::Claiming(Box::new(Reservation { asker, share, doomed: None }));
        self.parts.insert(id, Part { spec, keys: vec![], stage });
        match name {
            Some(name) => self.actions.push(Action::Claim(id, name)),
            None => self.claimed(id, Ok(())),
        }
    }

    pub fn claimed(&mut self, id: RegionId, result: Result<()>) {
        let Some(part) = self.parts.get_mut(&id) else { return };
        match std::mem::replace(&mut part.stage, Stage::Reserved) {
            Stage::Claiming(reservation) if result.is_ok() && reservation.doomed.is_none() => {
                self.actions.push(Action::Allocate(part.spec.clone(), reservation.share));
                part.stage = Stage::Allocating(reservation);
            }
            Stage::Claiming(reservation) => self.abandon(id, *reservation, result.err()),
            other => part.stage = other,
        }
    }

    pub fn allocated(&mut self, id: RegionId, result: Result<Vec<(Place, u64)>>) {
        let Some(part) = self.parts.get_mut(&id) else { return };
        let Stage::Allocating(reservation) = std::mem::replace(&mut part.stage, Stage::Reserved)
        else {
            unreachable!("a part stays in its stage until its allocation has ended")
        };
        part.keys = result.iter().flatten().map(|(place, _)| place.key).collect();
        match result {
            Ok(places) if reservation.doomed.is_none() => {
                self.actions.push(Action::Answer(reservation.asker, Ok(places.into())));
            }
            result => self.abandon(id, *reservation, result.err()),
        }
    }

    pub fn commit(&mut self, record: Arc<Record>) -> Result<()> {
        let id = record.description.spec.id;
        let part = self
            .parts
            .get_mut(&id)
            .filter(|part| matches!(part.stage, Stage::Reserved))
            .ok_or_else(freed)?;
        (part.spec, part.stage) = (record.description.spec.clone(), Stage::Live(record));
        self.uncommitted.remove(&id);
        Ok(())
    }

    /// Drops a part in whatever stage it is, and answers when it is gone.
    pub fn drop_part(&mut self, id: RegionId, asker: Option<Asker>) {
        let done = asker.map(|asker| (asker, Ok(Reply::Done(()))));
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
        match self.parts.get(&id).and_then(|part| part.spec.full_name()) {
            Some(name) => self.actions.push(Action::Unclaim(id, name)),
            None => self.unclaimed(id),
        }
        // From here on the name is left out of announcements.
        self.parts.entry(id).and_modify(|part| part.keys.clear());
    }

    pub fn unclaimed(&mut self, id: RegionId) {
        let Some(Part { spec, stage: Stage::Dropping(due), .. }) = self.parts.remove(&id) else {
            return;
        };
        if let Some(client) = spec.tied_to {
            self.tied.remove(&(client, id));
        }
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
    }

    pub fn drop_all(&mut self) {
        let all: Vec<_> = self.parts.keys().copied().collect();
        all.into_iter().for_each(|id| self.drop_part(id, None));
    }

    /// The nodes whose end would free something here.
    pub fn relies_on(&self) -> BTreeSet<NodeId> {
        let mut nodes: BTreeSet<_> = self.uncommitted.values().copied().collect();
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
        self.parts.get(&id).and_then(Part::record).cloned().ok_or_else(freed)
    }

    pub fn list(&self, tenant: &str, after: Option<RegionId>) -> Vec<(RegionId, RegionInfo)> {
        let parts =
            self.parts.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let owned = parts.filter(|(_, part)| *part.spec.tenant == *tenant);
        owned
            .filter_map(|(&id, part)| Some((id, part.record()?.description.info())))
            .take(PAGE_LEN)
            .collect()
    }

    /// The names that the directory should know as held here.
    pub fn names(&self) -> Vec<(FullName, RegionId)> {
        let holds_name = |part: &&Part| match part.stage {
            Stage::Claiming(_) => false,
            Stage::Dropping(_) => !part.keys.is_empty(),
            _ => true,
        };
        self.parts
            .values()
            .filter(holds_name)
            .filter_map(|part| Some((part.spec.full_name()?, part.spec.id)))
            .collect()
    }

    pub fn count(&self) -> usize {
        self.parts.len()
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

    fn start_dropping(&mut self, id: RegionId, due: Vec<(Asker, Result<Reply>)>) {
        let Some(part) = self.parts.get_mut(&id) else { return };
        part.stage = Stage::Dropping(due);
        match part.keys.is_empty() {
            true => self.reclaimed(id),
            false => self.actions.push(Action::Reclaim(id, part.keys.clone())),
        }
    }
}

impl Part {
    fn record(&self) -> Option<&Arc<Record>> {
        match &self.stage {
            Stage::Live(record) => Some(record),
            _ => None,
        }
    }
}
