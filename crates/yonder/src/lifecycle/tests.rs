//! Single machines, in particular orders. The simulation runs them together.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use yonder_fabric::error;

use super::*;
use crate::protocol::NodeId;
use crate::{Access, Atomics};

const LIMIT: u64 = 64 << 10;
const ID: RegionId = RegionId([1; 16]);
const CALLER: Asker = Asker::Task(0);
const MOVE: MoveId = MoveId { source: NodeId(7), number: 1 };

fn node(index: u64) -> NodeRef {
    NodeRef { id: NodeId(index), name: format!("n{index}").into() }
}

fn spec(size: u64) -> Arc<Spec> {
    let (tenant, name) = ("t".into(), Some("r".into()));
    Arc::new(Spec {
        id: ID,
        tenant,
        name,
        size,
        atomics: Atomics::Cpu,
        tied_to: None,
        durable: false,
    })
}

/// Two extents, if there are bytes enough.
fn places(len: u64) -> Vec<Place> {
    let place = |(slot, len)| Place { key: Key { slot, tag: 1 }, len, location: None };
    (0..).zip([len / 2, len - len / 2].into_iter().filter(|&half| half > 0)).map(place).collect()
}

/// The record of a region on nodes that each have `LIMIT` bytes free.
fn create(size: u64, plan: Plan) -> Arc<Record> {
    let mut coordinator = Coordinator::default();
    coordinator.create(CALLER, spec(size), plan, NodeId(0));
    loop {
        let (task, node, request) = match coordinator.actions.remove(0) {
            Action::Ask { task, node, request } => (task, node, request),
            Action::Answer(_, record) => return record.unwrap().try_into().unwrap(),
            other => unreachable!("{other:?}"),
        };
        let reply = match request {
            RegionRequest::Reserve { share: Share::Fresh { most, .. }, .. } => {
                places(most.min(LIMIT)).into()
            }
            _ => Reply::Done(()),
        };
        coordinator.answered(task, node.id, Ok(reply));
    }
}

/// A holder that has claimed a name for node 7's creation, and is taking memory.
fn allocating() -> Holder {
    let mut holder = Holder::default();
    holder.reserve(CALLER, spec(100), Share::Fresh { least: 100, most: 100 }, NodeId(7));
    holder.claimed(ID, Ok(()));
    holder
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

    #[test]
    fn a_region_of_any_size_tiles_its_extents(size in 1..2 * LIMIT, is_striped: bool) {
        let nodes = (0..3).map(node);
        let plan = match is_striped {
            true => Plan::Stripe(nodes.collect()),
            false => Plan::Fill(nodes.map(|node| (node, LIMIT)).collect()),
        };
        let description = create(size, plan).describe(0, Access::Read);
        let (mut used, mut end) = (vec![0; description.extents.len()], 0);
        for piece in &description.pieces {
            prop_assert_eq!((piece.start, piece.offset), (end, used[piece.extent as usize]));
            end += piece.len;
            used[piece.extent as usize] += piece.len;
        }
        prop_assert_eq!(end, size);
        prop_assert!(used.iter().eq(description.extents.iter().map(|extent| &extent.1)));
    }
}

#[test]
fn a_part_goes_with_a_coordinator_that_never_committed_it() {
    let mut holder = allocating();
    holder.node_gone(NodeId(7));
    holder.allocated(ID, Ok(places(100)));
    assert!(matches!(holder.actions.last(), Some(Action::Reclaim(_, keys)) if keys.len() == 2));
}

#[test]
fn a_holder_watches_the_client_of_another_nodes_creation() {
    let client = crate::ClientId { node: NodeId(3), number: 1 };
    let spec = Arc::new(Spec { tied_to: Some(client), ..(*spec(100)).clone() });
    let reserve = RegionRequest::Reserve { spec, share: Share::Offered, coordinator: NodeId(7) };
    let (mut holder, mut coordinator) = Default::default();
    serve((&mut holder, &mut coordinator), &node(1), CALLER, reserve).unwrap();
    assert!(holder.actions.iter().any(|it| matches!(it, Action::Mourn(who) if *who == client)));
}

#[test]
fn an_expelled_node_announces_no_name_of_its_earlier_life() {
    let mut holder = allocating();
    holder.allocated(ID, Ok(places(100)));
    assert_eq!(holder.names().len(), 1);
    holder.drop_all();
    assert_eq!((holder.count(), holder.names()), (1, vec![]));
}

#[test]
fn the_target_of_a_move_announces_a_name_only_once_it_is_granted() {
    for (claim, announced) in [(Ok(()), 1), (Err(error!(AlreadyExists, "taken")), 0)] {
        let mut holder = Holder::default();
        holder.receive(CALLER, MOVE, create(100, Plan::Stripe(vec![node(7)])), 100);
        assert_eq!(holder.names(), []);
        holder.claimed(ID, claim);
        assert_eq!(holder.names().len(), announced);
    }
}

#[test]
fn a_node_that_holds_no_bytes_changes_no_right() {
    let revoke = |holder: &mut Holder| {
        holder.permit(ID, "t", ("guest".into(), None), NodeId(1)).map(drop).map_err(|it| it.kind())
    };
    let elsewhere = create(100, Plan::Stripe(vec![node(7)]));
    let mut target = Holder::default();
    target.receive(CALLER, MOVE, elsewhere.clone(), 100);
    assert_eq!(revoke(&mut target), Err(crate::ErrorKind::Busy));

    for (record, outcome) in [
        (elsewhere, Err(crate::ErrorKind::Stale)),
        (create(100, Plan::Stripe(vec![node(1)])), Ok(())),
    ] {
        let mut source = allocating();
        source.allocated(ID, Ok(places(100)));
        source.commit(record).unwrap();
        assert_eq!(revoke(&mut source), outcome);
    }
}
