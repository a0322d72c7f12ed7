//! What a worker reads from its master and from other workers.

use yonder_fuzz::Fuzz;

use crate::Engine;
use crate::algorithms::Sssp;
use crate::board::bulletin::{self, HEAD_LEN, Head};
use crate::layout::Share;
use crate::wire::{Plan, Shape, Task};

#[test]
fn plans() {
    let shares = vec![Share { own: 0..5, arcs: 9 }, Share { own: 5..70_000, arcs: 300 }];
    let plan = Plan { engine: Engine::Dsm, shares, shape: Shape::of::<Sssp>() };
    Fuzz::from([postcard::to_stdvec(&Task::Load(plan)).unwrap()]).run(|bytes| {
        let Ok(Task::Load(plan)) = postcard::from_bytes(bytes) else { return false };
        let Ok(vertices) = plan.vertices(2) else { return false };
        assert_eq!(plan.shares.iter().map(|it| it.own.len()).sum::<usize>(), vertices as usize);
        assert!(plan.shares.iter().all(|it| it.offsets(vertices, true).states >= 12 * it.arcs));
        true
    });
}

#[test]
fn bulletins() {
    let head = Head { step: 7, changes: Some(2), is_busy: true, totals: [0.5; 4] };
    let mut seed = head.encode().to_vec();
    bulletin::push_change(&mut seed, 9, &1u64);
    bulletin::push_change(&mut seed, 0, &2u64);
    Fuzz::from([seed]).run(|bytes| {
        let Ok(head) = Head::decode(bytes, 7, 10) else { return false };
        assert_eq!(head.encode(), bytes[..HEAD_LEN]);
        let is_inside = |own, _| {
            assert!(own < 10);
            Ok(())
        };
        bulletin::take_changes(&bytes[HEAD_LEN..], &mut [0u64; 10], is_inside).is_ok()
    });
}
