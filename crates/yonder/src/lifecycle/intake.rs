//! The target's side of a move: it reserves all the room first, and at the end gives back what was
//! not filled.

use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fabric::{Error, Result, error};

use super::holder::{Holder, Stage, freed};
use super::{Action, Chore, Holding, Place, Record};
use crate::protocol::{Asker, MoveId, RegionId};

pub(super) struct Intake {
    id: MoveId,
    /// Set until the room has been reserved.
    pub asker: Option<Asker>,
    /// How many bytes to reserve. It is set until the region's label has been claimed.
    wanted: Option<u64>,
    places: Vec<Place>,
    is_concluded: bool,
}

pub(super) fn busy_moving() -> Error {
    error!(Busy, "another move of the region is under way")
}

impl Holder {
    /// Reserves `len` bytes for a move from another holder.
    pub fn receive(&mut self, asker: Asker, intake: MoveId, record: Arc<Record>, len: u64) {
        let id = record.spec.id;
        if self.dropped.iter().any(|dropped| dropped.0 == id) {
            return self.actions.push(Action::Answer(asker, Err(freed())));
        }
        if !self.parts.contains_key(&id) {
            let earlier = self.known(id).unwrap_or_else(|| record.clone());
            self.departed.retain(|departed| departed.spec.id != id);
            self.add_part(record.spec.clone(), Stage::Live(earlier));
            self.actions.extend(record.spec.tied_to.map(Action::Mourn));
        }
        if self.record(id).is_err()
            || self.busy.get(&id).is_some_and(|busy| busy.outgoing.is_some())
        {
            return self.actions.push(Action::Answer(asker, Err(busy_moving())));
        }
        self.absorb(&record);
        self.parts.entry(id).and_modify(|part| part.is_listed = true);
        self.actions.push(Action::Claim(id, record.spec.label()));
        let (asker, wanted, busy) = (Some(asker), Some(len), self.busy.entry(id).or_default());
        busy.chores += 1;
        busy.incoming.push(Intake {
            id: intake,
            asker,
            wanted,
            places: vec![],
            is_concluded: false,
        });
    }

    /// All intakes of a part claim the same label, so any answer will do for the oldest.
    pub(super) fn claimed_for_intake(&mut self, id: RegionId, result: Result<()>) {
        let Some(busy) = self.busy.get_mut(&id) else { return };
        busy.chores -= 1;
        let oldest = busy.incoming.iter_mut().find_map(|it| Some((it.id, it.wanted.take()?)));
        match (oldest, result) {
            (Some((intake, len)), Ok(())) => {
                self.parts.entry(id).and_modify(|part| part.holds_name = true);
                self.start_chore(id, Chore::Prepare(intake, len));
            }
            (Some((intake, _)), Err(cause)) => self.prepared(id, intake, Err(cause)),
            (None, _) => {}
        }
        self.review(id);
    }

    pub(super) fn prepared(&mut self, id: RegionId, intake: MoveId, places: Result<Vec<Place>>) {
        let Some(found) = self.intake(id, intake) else { return };
        found.places = places.clone().unwrap_or_default();
        let (asker, is_over) = (found.asker.take(), found.is_concluded || places.is_err());
        self.actions.extend(asker.map(|asker| Action::Answer(asker, places.map(Into::into))));
        if is_over {
            self.conclude(id, intake);
        }
    }

    /// Ends an intake. What the record doesn't place in its room by now never will be.
    pub(super) fn conclude(&mut self, id: RegionId, intake: MoveId) {
        let (Ok(record), Some(found)) = (self.record(id), self.intake(id, intake)) else { return };
        found.is_concluded = true;
        if found.asker.is_some() {
            return;
        }
        for Place { key, len, .. } in std::mem::take(&mut found.places) {
            let filled = record.holdings.iter().filter(|holding| holding.place.key == key);
            match filled.map(|holding| holding.offset + holding.len).max() {
                None => self.discard(id, key),
                Some(used) if used < len => {
                    self.start_chore(id, Chore::Cut(key, vec![0..used, used..len]))
                }
                Some(_) => {}
            }
        }
        self.busy.entry(id).and_modify(|busy| busy.incoming.retain(|other| other.id != intake));
        self.review(id);
    }

    /// If the cut has failed, the spare room stays until the region is freed.
    pub(super) fn trimmed(&mut self, id: RegionId, old: Key, outcome: Result<(Vec<Place>, bool)>) {
        let (Ok(record), Ok((places, _))) = (self.record(id), outcome) else { return };
        let [kept, spare] = places[..] else { return };
        let filled = record.holdings.iter().filter(|holding| holding.place.key == old);
        // A chunk that its dead source had yet to report can be named late, and is then lost with it.
        let filled = filled.filter_map(|holding| {
            holding.within(&(0..holding.start + kept.len.saturating_sub(holding.offset)))
        });
        self.set_record(record.with(filled.map(|holding| Holding {
            epoch: holding.epoch + 1,
            place: kept,
            ..holding
        })));
        self.discard(id, spare.key);
    }

    pub(super) fn discard(&mut self, id: RegionId, key: Key) {
        self.parts.entry(id).and_modify(|part| part.keys.retain(|other| *other != key));
        self.start_chore(id, Chore::Discard(key));
    }

    pub(super) fn intakes(&self) -> impl Iterator<Item = (RegionId, MoveId)> {
        self.busy
            .iter()
            .flat_map(|(&id, busy)| busy.incoming.iter().map(move |intake| (id, intake.id)))
    }

    fn intake(&mut self, id: RegionId, intake: MoveId) -> Option<&mut Intake> {
        self.busy.get_mut(&id)?.incoming.iter_mut().find(|other| other.id == intake)
    }
}
