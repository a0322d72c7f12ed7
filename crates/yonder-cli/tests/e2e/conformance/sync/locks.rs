//! Locks among clients that stay alive.

use std::sync::Mutex;
use std::thread;

use yonder::ErrorKind::{InvalidInput, NotHolder, PermissionDenied, TimedOut};
use yonder::{Lock, MAX_NAME_LEN};

use super::{SHORT, assert_nothing_leaks, await_waiters, locks_at};
use crate::harness::*;

cases!(a_lock_has_one_holder, waiters_are_served_as_they_came);

fn a_lock_has_one_holder(setup: Setup) {
    let rig = setup.start();
    let [ours] = locks_at(&rig, "n2");
    let name = ours.name().to_owned();
    let theirs = rig.cluster.attach("n3").lock(&name).unwrap();
    assert_eq!(theirs.home(), "n2");
    until("one lock at n2", || usage(&rig.client, "n2"), |now| now.locks == 1);

    a_guard_excludes_everyone(&rig, &ours, &theirs);
    only_the_holder_unlocks(&ours, &theirs);
    let mut last = numbers_grow(&ours, &theirs);
    drop((ours, theirs));
    for _ in 0..2 {
        assert_nothing_leaks(&rig.client);
        let number = rig.client.lock(&name).unwrap().acquire().unwrap().fencing_number();
        assert!(number > last, "{number} came after {last}");
        last = number;
    }

    for name in ["", "nul\0", &"x".repeat(MAX_NAME_LEN + 1)] {
        fails(rig.client.lock(name), InvalidInput);
    }
    fails(rig.client.lock("another-tenant/lock"), PermissionDenied);
    assert_nothing_leaks(&rig.client);
}

fn a_guard_excludes_everyone(rig: &Rig, ours: &Lock, theirs: &Lock) {
    let guard = ours.acquire().unwrap();
    assert_eq!(guard.dead_holder(), None);
    let reopened = rig.client.lock(ours.name()).unwrap();
    for lock in [theirs, ours, &reopened] {
        assert!(lock.try_acquire().unwrap().is_none());
        refused(lock.with_timeout(SHORT).acquire(), TimedOut, ours.name());
    }
    // Neither the end of another handle nor a lock of another name has any bearing on it.
    drop(reopened);
    assert!(rig.client.lock("unrelated").unwrap().try_acquire().unwrap().is_some());
    assert!(theirs.try_acquire().unwrap().is_none());

    // Those who gave up are not in the way.
    guard.release().unwrap();
    let guard = theirs.try_acquire().unwrap().expect("the lock is free");
    assert_eq!(guard.dead_holder(), None);
    thread::spawn(move || drop(guard)).join().unwrap();

    // A guard outlives its handle, and a kept lock does not.
    let guard = rig.client.lock(ours.name()).unwrap().acquire().unwrap();
    assert!(theirs.try_acquire().unwrap().is_none());
    drop(guard);
    let keeper = rig.client.lock(ours.name()).unwrap();
    keeper.acquire().unwrap().keep();
    assert!(theirs.try_acquire().unwrap().is_none());
    drop(keeper);
    assert_eq!(theirs.acquire().unwrap().dead_holder(), None);
}

fn only_the_holder_unlocks(ours: &Lock, theirs: &Lock) {
    let name = ours.name();
    let old = ours.acquire().unwrap().keep();
    ours.release(old).unwrap();
    refused(ours.release(old), NotHolder, name);

    let number = ours.acquire().unwrap().keep();
    refused(theirs.release(number), NotHolder, name);
    for wrong in [0, old, number + 1, u64::MAX] {
        refused(ours.release(wrong), NotHolder, name);
    }
    assert!(theirs.try_acquire().unwrap().is_none());
    ours.clone().release(number).unwrap();
    assert!(theirs.try_acquire().unwrap().is_some());
}

/// Returns the last number.
fn numbers_grow(ours: &Lock, theirs: &Lock) -> u64 {
    let turns = [ours, ours, theirs, ours, theirs, theirs, ours];
    let numbers = turns.map(|lock| lock.acquire().unwrap().fencing_number());
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    numbers[turns.len() - 1]
}

fn waiters_are_served_as_they_came(setup: Setup) {
    let rig = setup.start();
    let [lock] = locks_at(&rig, "n2");
    let clients = [rig.cluster.attach("n3"), rig.sibling(), rig.cluster.attach("n2")];
    let [far, sibling, at_home] = clients.map(|client| client.lock(lock.name()).unwrap());
    // Threads that share a handle take their own places, even the holder's handle.
    let queue = [&far, &lock, &at_home, &sibling, &lock, &far];
    let served = Mutex::new(vec![]);
    let take = |lock: &Lock, place: usize| {
        let guard = lock.acquire().unwrap();
        assert_eq!(guard.dead_holder(), None);
        served.lock().unwrap().push((place, guard.fencing_number()));
    };

    thread::scope(|scope| {
        let guard = lock.acquire().unwrap();
        served.lock().unwrap().push((0, guard.fencing_number()));
        for (waiter, place) in queue.into_iter().zip(1..) {
            scope.spawn(move || take(waiter, place));
            await_waiters(&lock, place);
            if place == 2 {
                fails(far.with_timeout(SHORT).acquire(), TimedOut);
                await_waiters(&lock, place);
            }
        }
        // A holder that comes straight back goes to the end.
        drop(guard);
        take(&lock, queue.len() + 1);
    });
    let served = served.into_inner().unwrap();
    assert_eq!(served.len(), queue.len() + 2);
    assert!(served.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1), "{served:?}");
    drop((lock, far, sibling, at_home));
    assert_nothing_leaks(&rig.client);
}
