//! Moves, grants and a free that race each other, under writers whose records are out of date.

use std::collections::BTreeSet;

use super::*;
use crate::Access;
use crate::protocol::Location;

const SIZE: u64 = 2000;
const ID: RegionId = RegionId([1; 16]);
const GUEST: &str = "guest";

/// A node's machines, and each live extent with its bytes.
#[derive(Default)]
struct Site {
    holder: Holder,
    coordinator: Coordinator,
    extents: BTreeMap<u64, Vec<u8>>,
    is_listed: bool,
}

#[derive(Default)]
struct Cluster {
    sites: [Site; 3],
    pending: Vec<(usize, Action)>,
    last_tag: u64,
    owed: usize,
    task_is_done: bool,
}

impl Cluster {
    fn install(&mut self, at: usize, bytes: Vec<u8>) -> Place {
        self.last_tag += 1;
        let (key, len) = (Key { slot: 0, tag: self.last_tag }, bytes.len() as u64);
        self.sites[at].extents.insert(key.tag, bytes);
        Place { key, len, location: Some(Location { pool: 0, offset: 0 }) }
    }

    /// Runs one action. With `fails`, one that can fail does.
    fn step(&mut self, pick: Index, fails: bool) -> bool {
        for (at, site) in self.sites.iter_mut().enumerate() {
            let actions = site.holder.actions.drain(..).chain(site.coordinator.actions.drain(..));
            self.pending.extend(actions.map(|action| (at, action)));
        }
        if self.pending.is_empty() {
            return false;
        }
        let mut index = pick.index(self.pending.len());
        // A connection keeps the order of its requests.
        let route = |(at, action): &(usize, Action)| {
            if let Action::Ask { node, .. } = action { Some((*at, node.id)) } else { None }
        };
        if let Some(own) = route(&self.pending[index]) {
            index = self.pending.iter().position(|other| route(other) == Some(own)).unwrap();
        }
        let (at, action) = self.pending.remove(index);
        let site = &mut self.sites[at];
        match action {
            Action::Answer(CALLER, _) => self.owed -= 1,
            Action::Answer(Asker::Task(_), _) => self.task_is_done = true,
            Action::Answer(Asker::Mover(id, intake), reply) => site.holder.heard(id, intake, reply),
            Action::Answer(Asker::Remote { connection, number }, reply) => {
                let reply =
                    if fails { Err(error!(Unreachable, "lost").uncertain(true)) } else { reply };
                self.sites[connection as usize].coordinator.answered(
                    number,
                    NodeId(at as u64),
                    reply,
                );
            }
            Action::Ask { task, node, request } => self.serve(
                node.id.0 as usize,
                Asker::Remote { connection: at as u64, number: task },
                request,
            ),
            Action::Relay(asker, node, request) => site.coordinator.relay(asker, node, request),
            Action::Spread(asker, nodes, request) => site.coordinator.spread(asker, nodes, request),
            Action::Reclaim(_, keys) => {
                keys.iter().for_each(|key| drop(site.extents.remove(&key.tag).unwrap()));
                site.holder.reclaimed(ID);
            }
            Action::Unclaim(..) => {
                site.is_listed = false;
                site.holder.unclaimed(ID);
            }
            Action::Chore(_, chore) => {
                let done = self.chore(at, chore, fails);
                self.sites[at].holder.done(ID, done);
            }
            other => unreachable!("{other:?}"),
        }
        true
    }

    fn serve(&mut self, at: usize, asker: Asker, request: RegionRequest) {
        let holder = &mut self.sites[at].holder;
        match request {
            RegionRequest::Drop(id) => holder.drop_part(id, Some(asker)),
            RegionRequest::Merge { record, concludes } => holder.merge(asker, &record, concludes),
            RegionRequest::Receive { intake, record, len } => {
                holder.receive(asker, intake, record, len)
            }
            other => unreachable!("{other:?}"),
        }
    }

    fn chore(&mut self, at: usize, chore: Chore, fails: bool) -> Done {
        match chore {
            Chore::Prepare(intake, _) if fails => {
                Done::Prepared(intake, Err(error!(OutOfMemory, "full")))
            }
            Chore::Prepare(intake, len) => {
                self.sites[at].is_listed = true;
                let lens =
                    [len / 128 * 64, len - len / 128 * 64].into_iter().filter(|&len| len > 0);
                Done::Prepared(
                    intake,
                    Ok(lens.map(|len| self.install(at, vec![0xee; len as usize])).collect()),
                )
            }
            Chore::Cut(key, ranges) => {
                let bytes = self.sites[at].extents.remove(&key.tag).unwrap();
                let part = |range: Range<u64>| {
                    self.install(at, bytes[range.start as usize..range.end as usize].into())
                };
                Done::Cut(key, Ok((ranges.into_iter().map(part).collect(), !fails)))
            }
            Chore::Copy { from, to, place, offset } => {
                let bytes = self.sites[at].extents[&from.tag].clone();
                let room = self.sites[to.id.0 as usize].extents.get_mut(&place.key.tag);
                let written =
                    room.map(|room| room[offset as usize..][..bytes.len()].copy_from_slice(&bytes));
                Done::Copied(written.filter(|()| !fails).ok_or_else(|| error!(Unreachable, "lost")))
            }
            Chore::Discard(key) => {
                self.sites[at].extents.remove(&key.tag).unwrap();
                Done::Ended
            }
            Chore::Expel(..) => Done::Ended,
        }
    }

    fn quiesce(&mut self, picks: &[Index]) {
        for &pick in picks.iter().cycle() {
            self.sites.iter_mut().for_each(|site| site.coordinator.tick());
            if !self.step(pick, false) {
                return;
            }
        }
    }

    /// Runs only until a grant, revoke or free has been answered.
    fn await_task(&mut self, picks: &[Index]) {
        for &pick in picks.iter().cycle() {
            self.sites.iter_mut().for_each(|site| site.coordinator.tick());
            assert!(self.step(pick, false), "it was never answered");
            if std::mem::take(&mut self.task_is_done) {
                return;
            }
        }
    }

    /// The byte that a record leads to, if its key is live.
    fn byte(&mut self, record: &Record, offset: u64) -> Option<&mut u8> {
        let holding = record.at(offset);
        let extent =
            self.sites[holding.holder.id.0 as usize].extents.get_mut(&holding.place.key.tag)?;
        Some(&mut extent[(holding.offset + offset - holding.start) as usize])
    }

    /// What a handle learns by asking the holder that it knows, or else the others.
    fn refreshed(&self, record: &Record, offset: u64) -> Record {
        let known = self.sites[record.at(offset).holder.id.0 as usize].holder.known(ID);
        let listed = || {
            self.sites.iter().filter(|site| site.is_listed).find_map(|site| site.holder.known(ID))
        };
        known.or_else(listed).map_or_else(|| record.clone(), |theirs| record.merged(&theirs))
    }

    fn create(&mut self) -> Record {
        let (spec, place) = (spec(1, SIZE, false), self.install(0, vec![0; SIZE as usize]));
        let holdings =
            vec![Holding { start: 0, len: SIZE, epoch: 0, holder: node(0), place, offset: 0 }];
        let record = Record { spec: spec.clone(), holdings, rights: BTreeMap::new() };
        let site = &mut self.sites[0];
        site.holder.reserve(CALLER, spec, Share::Offered, NodeId(0));
        site.holder.claimed(ID, Ok(()));
        site.holder.allocated(ID, Ok(vec![place]));
        site.holder.commit(Arc::new(record.clone())).unwrap();
        (site.is_listed, site.holder.actions) = (true, vec![]);
        record
    }

    /// Grants or revokes at a holder. False if it has no part.
    fn permit(&mut self, at: usize, access: Option<Access>) -> bool {
        let site = &mut self.sites[at];
        let Ok(record) = site.holder.permit(ID, "t", (GUEST.into(), access), NodeId(at as u64))
        else {
            return false;
        };
        site.coordinator.spread(
            Asker::Task(0),
            vec![node(at as u64)],
            RegionRequest::Merge { record, concludes: None },
        );
        true
    }
}

#[derive(Debug, Clone)]
enum Move {
    Step(Index, bool),
    Shift(usize, u64, [u64; 2]),
    Write(usize, u64, u8),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let step = (any::<Index>(), prop::bool::weighted(0.02))
        .prop_map(|(pick, fails)| Move::Step(pick, fails));
    let shift = (0..3_usize, 0..3_u64, [0..40_u64, 0..40])
        .prop_map(|(at, to, ends)| Move::Shift(at, to, ends));
    let write = (0..2_usize, 0..SIZE, any::<u8>())
        .prop_map(|(writer, offset, byte)| Move::Write(writer, offset, byte));
    prop::collection::vec(prop_oneof![20 => step, 2 => shift, 6 => write], 1..600)
}

/// Plays `moves`, and returns the bytes that the region must then hold.
fn play(cluster: &mut Cluster, writers: &mut [Record; 2], moves: &[Move]) -> Vec<u8> {
    let mut model = vec![0; SIZE as usize];
    for next in moves {
        match *next {
            Move::Step(pick, fails) => _ = cluster.step(pick, fails),
            Move::Shift(at, to, [a, b]) => {
                cluster.owed += 1;
                let range = (a.min(b) * 64).min(SIZE)..(a.max(b) * 64).min(SIZE);
                cluster.sites[at].holder.shift(CALLER, ID, range, node(to), NodeId(at as u64));
            }
            Move::Write(writer, offset, byte) => match cluster.byte(&writers[writer], offset) {
                Some(place) => {
                    assert_eq!(*place, model[offset as usize], "a live key leads to an old byte");
                    (*place, model[offset as usize]) = (byte, byte);
                }
                None => writers[writer] = cluster.refreshed(&writers[writer], offset),
            },
        }
    }
    model
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]

    #[test]
    fn no_write_is_lost_and_no_byte_is_held_twice(moves in moves(), picks in prop::collection::vec(any::<Index>(), 7)) {
        let mut cluster = Cluster::default();
        let mut writers = [(); 2].map({ let record = cluster.create(); move |()| record.clone() });
        let model = play(&mut cluster, &mut writers, &moves);
        cluster.quiesce(&picks);
        prop_assert_eq!(cluster.owed, 0);
        let [mut record, _] = writers;
        for offset in 0..SIZE {
            for _ in 0..4 {
                if cluster.byte(&record, offset).is_none() {
                    record = cluster.refreshed(&record, offset);
                }
            }
            prop_assert_eq!(cluster.byte(&record, offset).copied(), Some(model[offset as usize]));
        }
        prop_assert_eq!(cluster.sites.iter().flat_map(|site| site.extents.values()).map(Vec::len).sum::<usize>(), SIZE as usize);
        let holders: BTreeSet<_> = record.holders().iter().map(|holder| holder.id.0 as usize).collect();
        for (at, site) in cluster.sites.iter().enumerate() {
            prop_assert_eq!((site.holder.count() == 1, site.is_listed), (holders.contains(&at), holders.contains(&at)));
        }
    }

    #[test]
    fn a_revoke_and_a_free_reach_every_holder(moves in moves(), picks in prop::collection::vec(any::<Index>(), 7)) {
        let mut cluster = Cluster::default();
        let record = cluster.create();
        cluster.permit(0, Some(Access::Write));
        cluster.await_task(&picks);
        play(&mut cluster, &mut [record.clone(), record], &moves);

        prop_assert!((0..3).any(|at| cluster.permit(at, None)));
        cluster.await_task(&picks);
        for site in &cluster.sites {
            let keys = site.extents.keys().map(|&tag| Key { slot: 0, tag });
            prop_assert!(keys.into_iter().all(|key| site.holder.admit(ID, key, GUEST).is_err()));
        }

        let at = (0..3).find(|&at| cluster.sites[at].holder.record(ID).is_ok()).unwrap();
        cluster.sites[at].holder.shift(CALLER, ID, 0..SIZE, node((at as u64 + 1) % 3), NodeId(at as u64));
        cluster.owed += 1;
        moves.iter().take(20).for_each(|next| if let Move::Step(pick, _) = next { cluster.step(*pick, false); });
        let at = (0..3).find(|&at| cluster.sites[at].holder.record(ID).is_ok()).unwrap();
        let mut nodes = cluster.sites[at].holder.record(ID).unwrap().holders();
        nodes.extend(Some(node(at as u64)).filter(|own| !nodes.contains(own)));
        cluster.sites[at].coordinator.spread(Asker::Task(0), nodes, RegionRequest::Drop(ID));
        cluster.await_task(&picks);
        cluster.quiesce(&picks);
        prop_assert_eq!(cluster.owed, 0);
        prop_assert!(cluster.sites.iter().all(|site| site.holder.count() == 0 && site.extents.is_empty() && !site.is_listed));
    }
}
