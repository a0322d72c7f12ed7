//! The real machines of three nodes, run in seeded orders with lost answers and a crash.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use yonder_fabric::error;

mod moves;

use super::*;
use crate::Atomics;
use crate::protocol::{ClientId, NodeId};
use yonder_fabric::memory::Key;

const LIMIT: u64 = 64 << 10;
const CLIENT: ClientId = ClientId { node: NodeId(0), number: 1 };
const CALLER: Asker = Asker::Remote { connection: u64::MAX, number: 0 };

fn node(index: u64) -> NodeRef {
    NodeRef { id: NodeId(index), name: format!("n{index}").into() }
}

fn spec(number: u8, size: u64, tied: bool) -> Arc<Spec> {
    let (name, tied_to) = (Some(format!("r{}", number % 3).into()), tied.then_some(CLIENT));
    Arc::new(Spec {
        id: RegionId([number; 16]),
        tenant: "t".into(),
        name,
        size,
        atomics: Atomics::Cpu,
        tied_to,
    })
}

#[derive(Default)]
struct Machines {
    holder: Holder,
    coordinator: Coordinator,
    memory: BTreeMap<RegionId, u64>,
    claims: BTreeMap<FullName, RegionId>,
}

struct World {
    nodes: BTreeMap<u64, Machines>,
    pending: Vec<(u64, Action)>,
    created: Vec<Arc<Record>>,
    /// How many answers the caller is owed.
    owed: usize,
}

impl World {
    fn collect(&mut self) {
        for (&at, machines) in &mut self.nodes {
            let actions =
                machines.holder.actions.drain(..).chain(machines.coordinator.actions.drain(..));
            self.pending.extend(actions.map(|action| (at, action)));
        }
    }

    fn step(&mut self, pick: Index, lose: bool) {
        self.collect();
        if self.pending.is_empty() {
            return;
        }
        let (at, action) = self.pending.remove(pick.index(self.pending.len()));
        let taken = |name: &FullName, id| {
            self.nodes.values().any(|n| n.claims.get(name).is_some_and(|&o| o != id))
        };
        let taken = matches!(&action, Action::Claim(id, name) if taken(name, *id));
        let Some(here) = self.nodes.get_mut(&at) else { return };
        match action {
            Action::Answer(CALLER, reply) => {
                self.owed -= 1;
                self.created.extend(reply.and_then(Arc::<Record>::try_from));
            }
            Action::Answer(Asker::Remote { connection: to, number: task }, reply) => {
                let reply =
                    if lose { Err(error!(Unreachable, "lost").uncertain(true)) } else { reply };
                self.nodes
                    .entry(to)
                    .and_modify(|asker| asker.coordinator.answered(task, NodeId(at), reply));
            }
            Action::Ask { task, node, request } => self.deliver(at, task, node.id, request),
            Action::Claim(id, _) if taken => {
                here.holder.claimed(id, Err(error!(AlreadyExists, "taken")))
            }
            Action::Claim(id, name) => {
                here.claims.insert(name, id);
                here.holder.claimed(id, Ok(()));
            }
            Action::Allocate(spec, share) => here.allocate(spec.id, share),
            Action::Reclaim(spec, _) => {
                let id = spec.id;
                assert!(here.memory.remove(&id).is_some(), "reclaimed twice");
                here.holder.reclaimed(id);
            }
            Action::Unclaim(id, _) => {
                here.claims.retain(|_, region| *region != id);
                here.holder.unclaimed(id);
            }
            other => unreachable!("{other:?}"),
        }
    }

    fn deliver(&mut self, from: u64, task: u64, to: NodeId, request: RegionRequest) {
        let asker = Asker::Remote { connection: from, number: task };
        let Some(there) = self.nodes.get_mut(&to.0) else {
            let coordinator = &mut self.nodes.get_mut(&from).unwrap().coordinator;
            coordinator.answered(task, to, Err(error!(Unreachable, "down")));
            return coordinator.node_gone(to);
        };
        let reply = match request {
            RegionRequest::Reserve { spec, share, coordinator } => {
                return there.holder.reserve(asker, spec, share, coordinator);
            }
            RegionRequest::Drop(id) => return there.holder.drop_part(id, Some(asker)),
            RegionRequest::Commit(record) => there.holder.commit(record),
            RegionRequest::ClientGone(client) => {
                there.coordinator.client_gone(client);
                there.holder.client_gone(client);
                Ok(())
            }
            _ => unreachable!(),
        };
        self.pending.push((to.0, Action::Answer(asker, reply.map(Reply::Done))));
    }

    fn quiesce(&mut self, picks: &[Index]) {
        for &pick in picks.iter().cycle() {
            self.nodes.values_mut().for_each(|machines| machines.coordinator.tick());
            self.collect();
            if self.pending.is_empty() {
                return;
            }
            self.step(pick, false);
        }
    }
}

impl Machines {
    fn allocate(&mut self, id: RegionId, share: Share) {
        let Share::Fresh { least, most } = share else { unreachable!() };
        let free = LIMIT - self.memory.values().sum::<u64>();
        if free < least {
            return self.holder.allocated(id, Err(error!(OutOfMemory, "full")));
        }
        let len = most.min(free);
        self.memory.insert(id, len);
        let place = |(slot, len)| Place { key: Key { slot, tag: 1 }, len, location: None };
        let halves = [len / 2, len - len / 2].into_iter().filter(|&half| half > 0);
        self.holder.allocated(id, Ok((0..).zip(halves).map(place).collect()));
    }
}

fn assert_tiles(description: &Description) {
    let mut used = vec![0; description.extents.len()];
    let mut end = 0;
    for piece in &description.pieces {
        assert_eq!((piece.start, piece.offset), (end, used[piece.extent as usize]));
        end += piece.len;
        used[piece.extent as usize] += piece.len;
    }
    assert_eq!(end, description.spec.size);
    assert!(used.iter().eq(description.extents.iter().map(|extent| &extent.1)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

    #[test]
    fn nothing_leaks_and_no_name_is_granted_twice(
        regions in prop::collection::vec((1..2 * LIMIT, any::<[bool; 2]>(), 0..2u64), 1..6),
        steps in prop::collection::vec((any::<Index>(), prop::bool::weighted(0.05)), 1..80),
        crash: bool,
    ) {
        let nodes = (0..3).map(|index| (index, Machines::default())).collect();
        let mut world = World { nodes, pending: vec![], created: vec![], owed: regions.len() };
        for (number, (size, [striped, tied], at)) in regions.into_iter().enumerate() {
            let order = (at..at + 3).map(|index| node(index % 3));
            let plan = if striped { Plan::Stripe(order.collect()) } else { Plan::Fill(order.map(|n| (n, LIMIT)).collect()) };
            let coordinator = &mut world.nodes.get_mut(&at).unwrap().coordinator;
            coordinator.create(CALLER, spec(number as u8, size, tied), plan, NodeId(at));
        }
        steps.iter().for_each(|&(pick, lose)| world.step(pick, lose));
        let picks: Vec<_> = steps.iter().map(|step| step.0).collect();
        world.nodes.get_mut(&0).unwrap().coordinator.clean_up(RegionRequest::ClientGone(CLIENT), (0..3).map(node).collect());
        world.quiesce(&picks);
        prop_assert_eq!(world.owed, 0);
        if crash {
            world.nodes.remove(&2);
        }

        world.created.iter().for_each(|record| assert_tiles(&record.describe(0, crate::Access::Read)));
        let kept: Vec<_> = world.created.drain(..).filter(|record| record.spec.tied_to.is_none()).collect();
        let names: std::collections::BTreeSet<_> = kept.iter().map(|record| &record.spec.name).collect();
        prop_assert_eq!(names.len(), kept.len());
        for record in &kept {
            world.owed += 1;
            world.nodes.get_mut(&0).unwrap().coordinator.spread(CALLER, record.holders(), RegionRequest::Drop(record.spec.id));
        }
        world.quiesce(&picks);
        prop_assert_eq!(world.owed, 0);
        for machines in world.nodes.values() {
            prop_assert_eq!((machines.holder.count(), machines.memory.len(), machines.claims.len()), (0, 0, 0));
            prop_assert!(machines.holder.relies_on().is_empty());
        }
    }
}

#[test]
fn a_part_goes_with_a_coordinator_that_never_committed_it() {
    let mut machines = Machines::default();
    let spec = spec(1, 100, false);
    machines.holder.reserve(
        CALLER,
        spec.clone(),
        Share::Fresh { least: 100, most: 100 },
        NodeId(7),
    );
    machines.holder.claimed(spec.id, Ok(()));
    machines.holder.node_gone(NodeId(7));
    machines.allocate(spec.id, Share::Fresh { least: 100, most: 100 });
    assert!(
        matches!(machines.holder.actions.last(), Some(Action::Reclaim(of, keys)) if *of == spec && keys.len() == 2)
    );
}
