//! What a free lock costs, in counts.

use std::thread;

use yonder::Lock;

use super::{await_waiters, locks_at};
use crate::harness::*;

cases!(on [verbs]: a_free_lock_costs_one_atomic);
cases!(on [shm]: a_free_lock_needs_no_home);

/// Two clients' handles on a lock at `n2` that has been fought over, and is free again.
fn after_contention(rig: &Rig) -> [Lock; 2] {
    let [ours] = locks_at(rig, "n2");
    let theirs = rig.sibling().lock(ours.name()).unwrap();
    thread::scope(|scope| {
        let _guard = ours.acquire().unwrap();
        scope.spawn(|| drop(theirs.acquire().unwrap()));
        await_waiters(&ours, 1);
    });
    for lock in [&ours, &theirs] {
        lock.acquire().unwrap().release().unwrap();
    }
    [ours, theirs]
}

fn a_free_lock_costs_one_atomic(setup: Setup) {
    let rig = setup.start();
    let locks = after_contention(&rig);
    let word = rig.region(8);
    let posted =
        || [rig.client.node_name(), "n2"].map(|node| usage(&rig.client, node).work_requests);
    let cost = |work: &mut dyn FnMut()| {
        let before = posted();
        work();
        let after = posted();
        [after[0] - before[0], after[1] - before[1]]
    };
    word.fetch_add(0, 1).unwrap();
    let atomic = cost(&mut || assert_eq!(word.compare_swap(0, 1, 2).unwrap(), 1));
    assert_eq!(atomic[0], 1);

    for turn in [0, 1, 0, 0, 1, 1] {
        let mut guard = None;
        assert_eq!(cost(&mut || guard = Some(locks[turn].acquire().unwrap())), atomic, "lock");
        assert_eq!(cost(&mut || guard.take().unwrap().release().unwrap()), atomic, "unlock");
    }
}

fn a_free_lock_needs_no_home(setup: Setup) {
    let rig = setup.start();
    let locks = after_contention(&rig);
    rig.cluster.pause("n2");
    let numbers = [0, 1, 0, 0, 1].map(|turn| locks[turn].acquire().unwrap().fencing_number());
    rig.cluster.resume("n2");
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
}
