//! The source's side of a move: it freezes, copies and hands over one chunk at a time.
//!
//! No one sees one-sided writes, so a chunk is frozen by retiring its key. Operations on it then fail
//! as not having happened, and their handles ask again where it is. The source alone decides that a
//! chunk has moved, so a failure at any step leaves each byte with exactly one holder.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use yonder_fabric::memory::Key;
use yonder_fabric::memory::Pool;
use yonder_fabric::{Context, Error, Result, error};

use super::holder::{Holder, freed};
use super::intake::busy_moving;
use super::{Action, Chore, Holding, Place, Record};
use crate::protocol::{Asker, MoveId, NodeId, NodeRef, RegionId, RegionRequest, Reply};

/// Bounds how long an operation waits for a frozen chunk.
const CHUNK_BYTES: u64 = if cfg!(test) { 256 } else { 4 << 20 };
/// Bounds the record of a region that is moved in ever smaller parts.
const MOST_HOLDINGS: usize = 1 << 14;

pub(super) struct Move {
    id: MoveId,
    pub to: NodeRef,
    range: Range<u64>,
    /// Each is told at the next tick how much is left, and asks again.
    askers: Vec<Asker>,
    /// The room at the target, each place with how much of it is filled.
    room: VecDeque<(Place, u64)>,
    /// That of every chunk that has moved, so that they join up again. It is above what the cuts reach.
    epoch: u64,
    step: Step,
}

enum Step {
    Reserving,
    Freezing(Holding),
    /// With the chunk's place here, which no one else knows.
    Copying(Holding),
    Reporting,
    Concluding(Option<Error>),
}

impl Holder {
    /// Moves what this node holds of a range. The answer is the bytes that are left, which is 0 only
    /// once every holder knows.
    pub fn shift(
        &mut self,
        asker: Asker,
        id: RegionId,
        range: Range<u64>,
        to: NodeRef,
        me: NodeId,
    ) {
        let outgoing = self.busy.get_mut(&id).and_then(|busy| busy.outgoing.as_mut());
        if let Some(same) = outgoing.filter(|outgoing| outgoing.to == to && outgoing.range == range)
        {
            return same.askers.push(asker);
        }
        let len = self.left(id, &range).map(|holding| holding.len).sum();
        let refusal = match self.record(id) {
            Err(cause) => Err(cause),
            Ok(_) if self.busy.contains_key(&id) => Err(busy_moving()),
            Ok(_) if len == 0 || to.id == me => Ok(Reply::Bytes(0)),
            Ok(record) if record.spec.durable => Err(error!(
                Unsupported,
                "a durable region stays with its files; copy it, or move the node's data folder"
            )),
            Ok(record)
                if record.at(0).place.location.is_none_or(|at| Pool::is_guest_file(at.pool)) =>
            {
                Err(error!(Unsupported, "exposed memory cannot be moved"))
            }
            Ok(record)
                if record.holdings.len() > MOST_HOLDINGS
                    && range.end - range.start < record.spec.size =>
            {
                Err(error!(
                    Unsupported,
                    "the region is in over {MOST_HOLDINGS} pieces; move all of it first"
                ))
            }
            Ok(record) => {
                self.last_move += 1;
                let intake = MoveId { source: me, number: self.last_move };
                let epoch = highest_epoch(&record)
                    + 2 * (len / CHUNK_BYTES + record.holdings.len() as u64)
                    + MOST_HOLDINGS as u64;
                let request = RegionRequest::Receive { intake, record, len };
                self.actions.push(Action::Relay(Asker::Mover(id, intake), to.clone(), request));
                let outgoing = Move {
                    id: intake,
                    to,
                    range,
                    askers: vec![asker],
                    room: VecDeque::new(),
                    epoch,
                    step: Step::Reserving,
                };
                self.busy.entry(id).or_default().outgoing = Some(outgoing);
                return;
            }
        };
        self.actions.push(Action::Answer(asker, refusal));
    }

    /// Tells those who wait for moves how far they have come.
    pub fn tick(&mut self) {
        let moving: Vec<_> = self
            .busy
            .iter()
            .filter_map(|(&id, busy)| Some((id, busy.outgoing.as_ref()?.range.clone())))
            .collect();
        for (id, range) in moving {
            let left = self.left(id, &range).map(|holding| holding.len).sum::<u64>().max(1);
            let askers = self
                .outgoing(id)
                .map(|outgoing| std::mem::take(&mut outgoing.askers))
                .unwrap_or_default();
            self.actions.extend(
                askers.into_iter().map(|asker| Action::Answer(asker, Ok(Reply::Bytes(left)))),
            );
        }
    }

    /// Takes the answer to what a move has asked of other nodes.
    pub fn heard(&mut self, id: RegionId, intake: MoveId, answer: Result<Reply>) {
        let Some(outgoing) = self.outgoing(id).filter(|outgoing| outgoing.id == intake) else {
            return;
        };
        let answer = answer.context(format_args!("on node {}", outgoing.to.name));
        match &mut outgoing.step {
            Step::Reserving => match answer.and_then(Vec::<Place>::try_from) {
                Ok(places) => {
                    outgoing.room = places.into_iter().map(|place| (place, 0)).collect();
                    self.freeze_next(id);
                }
                Err(cause) => self.finish(id, Some(cause)),
            },
            Step::Reporting if answer.is_ok() => self.freeze_next(id),
            Step::Reporting => self.finish(id, answer.err()),
            Step::Concluding(failure) => {
                let reply =
                    failure.take().map_or(Ok(Reply::Bytes(0)), |cause| Err(cause.uncertain(false)));
                let (askers, busy) =
                    (std::mem::take(&mut outgoing.askers), self.busy.entry(id).or_default());
                busy.after_cuts.extend(askers.into_iter().map(|asker| (asker, reply.clone())));
                busy.outgoing = None;
                self.review(id);
            }
            Step::Freezing(_) | Step::Copying(_) => {}
        }
    }

    fn freeze_next(&mut self, id: RegionId) {
        let Some(range) = self.outgoing(id).map(|outgoing| outgoing.range.clone()) else { return };
        let next = self.left(id, &range).next();
        let outgoing = self.outgoing(id);
        let Some((mut chunk, (room, outgoing))) =
            next.zip(outgoing.and_then(|outgoing| Some((*outgoing.room.front()?, outgoing))))
        else {
            return self.finish(id, None);
        };
        chunk.len = chunk.len.min(CHUNK_BYTES).min(room.0.len - room.1);
        let (key, end) = (chunk.place.key, chunk.offset + chunk.len);
        let ranges = [0..chunk.offset, chunk.offset..end, end..chunk.place.len]
            .into_iter()
            .filter(|range| !range.is_empty())
            .collect();
        outgoing.step = Step::Freezing(chunk);
        self.start_chore(id, Chore::Cut(key, ranges));
    }

    pub(super) fn frozen(&mut self, id: RegionId, old: Key, outcome: Result<(Vec<Place>, bool)>) {
        let (Ok(record), Some(outgoing)) = (self.record(id), self.outgoing(id)) else { return };
        let (Step::Freezing(chunk), Some(&(place, offset))) =
            (&outgoing.step, outgoing.room.front())
        else {
            return;
        };
        let (places, is_still) = match outcome {
            Ok(cut) => cut,
            Err(cause) => return self.finish(id, Some(cause)),
        };
        let (mut rest, start) = (rekeyed(&record, old, &places), chunk.start);
        let Some(frozen) = rest.extract_if(.., |holding| holding.start == start).next() else {
            return;
        };
        let copy = Chore::Copy { from: frozen.place.key, to: outgoing.to.clone(), place, offset };
        outgoing.step = Step::Copying(frozen);
        self.set_record(record.with(rest));
        match is_still {
            true => self.start_chore(id, copy),
            false => {
                self.copied(id, Err(error!(Busy, "a thread is paused inside the region's memory")))
            }
        }
    }

    pub(super) fn copied(&mut self, id: RegionId, outcome: Result<()>) {
        let (Ok(record), Some(outgoing)) = (self.record(id), self.outgoing(id)) else { return };
        let (Step::Copying(chunk), Some((place, filled))) =
            (std::mem::replace(&mut outgoing.step, Step::Reporting), outgoing.room.front_mut())
        else {
            return;
        };
        if let Err(cause) = outcome {
            self.set_record(record.with([chunk]));
            return self.finish(id, Some(cause));
        }
        let (key, to, intake) = (chunk.place.key, outgoing.to.clone(), outgoing.id);
        let moved = Holding {
            holder: to.clone(),
            place: *place,
            offset: *filled,
            epoch: outgoing.epoch.max(chunk.epoch),
            ..chunk
        };
        *filled += moved.len;
        outgoing.room.pop_front_if(|(place, filled)| *filled == place.len);
        self.set_record(record.with([moved]));
        self.discard(id, key);
        if let Ok(record) = self.record(id) {
            self.actions.push(Action::Relay(
                Asker::Mover(id, intake),
                to,
                RegionRequest::Merge { record, concludes: None },
            ));
        }
    }

    fn finish(&mut self, id: RegionId, failure: Option<Error>) {
        let (holders, record) = (self.holders_of(id).1, self.record(id));
        let (Ok(record), Some(outgoing)) = (record, self.outgoing(id)) else { return };
        let (intake, mut nodes) = (outgoing.id, holders);
        outgoing.step = Step::Concluding(failure);
        nodes.sort_by_key(|node| node.id);
        nodes.dedup();
        self.actions.push(Action::Spread(
            Asker::Mover(id, intake),
            nodes,
            RegionRequest::Merge { record, concludes: Some(intake) },
        ));
    }

    /// Gives the target its room back, because the part is about to be dropped.
    pub(super) fn abandon_move(&mut self, id: RegionId) {
        self.finish(id, None);
        let outgoing = self.busy.get_mut(&id).and_then(|busy| busy.outgoing.take());
        let askers = outgoing.into_iter().flat_map(|outgoing| outgoing.askers);
        self.actions.extend(askers.map(|asker| Action::Answer(asker, Err(freed()))));
    }

    /// What this node holds of a range.
    fn left(&self, id: RegionId, range: &Range<u64>) -> impl Iterator<Item = Holding> {
        let part = self.parts.get(&id);
        let holdings =
            part.and_then(|part| part.record()).into_iter().flat_map(|record| &record.holdings);
        let keys: HashSet<_> = part.iter().flat_map(|part| &part.keys).collect();
        holdings
            .filter(move |holding| keys.contains(&holding.place.key))
            .filter_map(|holding| holding.within(range))
    }

    fn outgoing(&mut self, id: RegionId) -> Option<&mut Move> {
        self.busy.get_mut(&id)?.outgoing.as_mut()
    }
}

fn highest_epoch(record: &Record) -> u64 {
    record.holdings.iter().map(|holding| holding.epoch).max().unwrap_or(0)
}

/// The holdings in an extent that has been cut into `places`, as they are now.
fn rekeyed(record: &Record, old: Key, places: &[Place]) -> Vec<Holding> {
    let mut holdings = vec![];
    for holding in record.holdings.iter().filter(|holding| holding.place.key == old) {
        let mut first = 0;
        for &place in places {
            let (from, to) =
                (first.max(holding.offset), (first + place.len).min(holding.offset + holding.len));
            if from < to {
                let (start, epoch) = (holding.start + (from - holding.offset), holding.epoch + 1);
                holdings.push(Holding {
                    start,
                    len: to - from,
                    epoch,
                    holder: holding.holder.clone(),
                    place,
                    offset: from - first,
                });
            }
            first += place.len;
        }
    }
    holdings
}

#[cfg(test)]
mod tests {
    use super::super::{Spec, holder::Stage};
    use super::*;
    use crate::protocol::Location;

    #[test]
    fn a_region_in_too_many_pieces_moves_only_whole() {
        let node = |id| NodeRef { id: NodeId(id), name: "n".into() };
        let (id, size) = (RegionId([1; 16]), MOST_HOLDINGS as u64 + 1);
        let (tenant, atomics) = ("ann".into(), crate::Atomics::Cpu);
        let spec = std::sync::Arc::new(Spec {
            id,
            tenant,
            name: None,
            size,
            atomics,
            tied_to: None,
            durable: false,
        });
        let (key, location) = (Key { slot: 0, tag: 1 }, Some(Location { pool: 0, offset: 0 }));
        let place = Place { key, len: size, location };
        let piece =
            |start| Holding { start, len: 1, epoch: start, holder: node(1), place, offset: start };
        let (holdings, rights) = ((0..size).map(piece).collect(), Default::default());
        let mut holder = Holder::default();
        holder.add_part(spec.clone(), Stage::Live(Record { spec, holdings, rights }.into()));
        holder.parts.get_mut(&id).unwrap().keys.push(key);

        for len in [1, size] {
            holder.shift(Asker::Task(0), id, 0..len, node(2), NodeId(1));
        }
        let [Action::Answer(_, Err(refusal)), Action::Relay(..)] = &holder.actions[..] else {
            panic!("the part was not refused, or the whole was");
        };
        assert!(refusal.to_string().contains("16384 pieces"), "{refusal}");
    }
}
