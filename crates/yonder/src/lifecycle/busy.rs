//! The chores of a live part, which its end must wait for.

use std::sync::Arc;

use yonder_fabric::Result;

use super::holder::{Holder, Stage, freed};
use super::intake::Intake;
use super::mover::Move;
use super::{Action, Chore, Done, Record};
use crate::protocol::{Asker, RegionId, Reply};

/// How many regions that have moved away are remembered, for handles that find the directory down.
const MOST_DEPARTED: usize = 1024;
const MOST_DEPARTED_ENTRIES: usize = 1 << 16;

/// What is under way on a live part.
#[derive(Default)]
pub(super) struct Busy {
    pub outgoing: Option<Move>,
    pub incoming: Vec<Intake>,
    /// With the claims of intakes.
    pub chores: usize,
    /// The chores that end someone's access, and the answers that wait for those.
    pub cuts: usize,
    pub after_cuts: Vec<(Asker, Result<Reply>)>,
    /// Set if the part must go once its chores have ended, to the answers that are then due.
    pub doomed: Option<Vec<(Asker, Result<Reply>)>>,
}

impl Holder {
    pub(super) fn start_chore(&mut self, id: RegionId, chore: Chore) {
        let Some(part) = self.parts.get(&id) else { return };
        let busy = self.busy.entry(id).or_default();
        busy.chores += 1;
        busy.cuts += usize::from(!matches!(
            chore,
            Chore::Prepare(..) | Chore::Copy { .. } | Chore::Save(..)
        ));
        self.actions.push(Action::Chore(part.spec.clone(), chore));
    }

    pub fn done(&mut self, id: RegionId, done: Done) {
        let (Some(busy), Some(part)) = (self.busy.get_mut(&id), self.parts.get_mut(&id)) else {
            return;
        };
        busy.chores -= 1;
        busy.cuts -= usize::from(matches!(done, Done::Cut(..) | Done::Ended));
        if let Done::Prepared(_, Ok(places)) | Done::Cut(_, Ok((places, _))) = &done {
            part.keys.extend(places.iter().map(|place| place.key));
        }
        if let Done::Cut(old, Ok(_)) = &done {
            part.keys.retain(|key| key != old);
        }
        match done {
            Done::Saved(asker, outcome) => {
                self.actions.push(Action::Answer(asker, outcome.map(Reply::Done)))
            }
            _ if busy.doomed.is_some() => {}
            Done::Prepared(intake, places) => self.prepared(id, intake, places),
            Done::Cut(old, outcome) if busy.outgoing.is_some() => self.frozen(id, old, outcome),
            Done::Cut(old, outcome) => self.trimmed(id, old, outcome),
            Done::Copied(outcome) => self.copied(id, outcome),
            Done::Ended => {}
        }
        self.review(id);
    }

    pub(super) fn set_record(&mut self, record: Record) {
        self.parts
            .entry(record.spec.id)
            .and_modify(|part| part.stage = Stage::Live(Arc::new(record)));
    }

    /// Gives up the part's moves, and drops it once its chores have ended.
    pub(super) fn doom(&mut self, id: RegionId, due: Vec<(Asker, Result<Reply>)>) {
        self.abandon_move(id);
        let busy = self.busy.entry(id).or_default();
        busy.doomed.get_or_insert_default().extend(due);
        let waiting = busy.incoming.drain(..).filter_map(|intake| intake.asker);
        self.actions.extend(waiting.map(|asker| Action::Answer(asker, Err(freed()))));
        self.review(id);
    }

    /// Gives the answers that have become due, and drops a part that is doomed or has nothing left.
    pub(super) fn review(&mut self, id: RegionId) {
        let Some(busy) = self.busy.get_mut(&id) else { return };
        let is_idle = busy.chores == 0 && busy.outgoing.is_none() && busy.incoming.is_empty();
        // A doomed part takes no new record, so only its end takes access away.
        let is_due = if busy.doomed.is_some() { is_idle } else { busy.cuts == 0 };
        let mut due = if is_due { std::mem::take(&mut busy.after_cuts) } else { vec![] };
        let doomed =
            if is_idle { self.busy.remove(&id).and_then(|busy| busy.doomed) } else { None };
        let emptied = self
            .parts
            .get(&id)
            .filter(|part| is_idle && part.keys.is_empty())
            .and_then(|part| part.record())
            .cloned();
        match (doomed, emptied) {
            (Some(mut doomed), _) => {
                doomed.append(&mut due);
                self.start_dropping(id, doomed);
            }
            (None, Some(record)) => {
                self.departed.truncate(MOST_DEPARTED - 1);
                self.departed.push_front(record);
                let mut entries = 0;
                self.departed.retain(|record| {
                    entries += record.holdings.len() + record.rights.len();
                    entries <= MOST_DEPARTED_ENTRIES
                });
                self.start_dropping(id, due);
            }
            (None, None) => self
                .actions
                .extend(due.into_iter().map(|(asker, reply)| Action::Answer(asker, reply))),
        }
    }
}
