//! A lock whose holder, waiter or home dies.

use std::thread;

use rustix::process::Signal;
use yonder::ErrorKind::{Fenced, TimedOut};
use yonder::{ClientId, Lock, NodeState};

use super::{SHORT, assert_nothing_leaks, await_waiters, introduce, locks_at, meet};
use crate::harness::*;

cases!(a_lock_outlives_holders_and_waiters, a_lock_outlives_its_home);
cases!(on [tcp]: a_waiter_outlasts_its_homes_stop);

/// Asks for a lock, says its fencing number, and holds it until killed.
fn contender(parent: &mut Parent) {
    let client = introduce(parent);
    let guard = client.lock(&parent.hear::<String>()).unwrap().acquire().unwrap();
    parent.say(guard.fencing_number());
    parent.expect("nothing");
}

fn contend(rig: &Rig, lock: &Lock) -> (Actor, ClientId) {
    let mut actor = rig.spawn(contender);
    let id = meet(&mut actor, lock.name());
    (actor, id)
}

fn a_lock_outlives_holders_and_waiters(setup: Setup) {
    let rig = setup.start();
    let [lock] = locks_at(&rig, "n2");
    the_next_live_waiter_is_told(&rig, &lock);
    a_later_comer_is_told(&rig, &lock);
    a_fenced_client_loses_its_hold_and_its_place(&rig, &lock);

    // The last handle is a dead holder's.
    let (mut holder, id) = contend(&rig, &lock);
    let (name, number) = (lock.name().to_owned(), holder.hear::<u64>());
    drop((lock, holder));
    assert_nothing_leaks(&rig.client);
    let heir = rig.client.lock(&name).unwrap().acquire().unwrap();
    assert_eq!(heir.dead_holder(), Some(id));
    assert!(heir.fencing_number() > number);
}

fn the_next_live_waiter_is_told(rig: &Rig, lock: &Lock) {
    let (mut holder, holder_id) = contend(rig, lock);
    let number: u64 = holder.hear();
    let (waiter, _) = contend(rig, lock);
    await_waiters(lock, 1);
    let heir = thread::scope(|scope| {
        let heir = scope.spawn(|| lock.acquire().unwrap());
        await_waiters(lock, 2);
        drop(waiter);
        await_waiters(lock, 1);
        assert!(!heir.is_finished(), "a waiter's death freed the lock");
        drop(holder);
        heir.join().unwrap()
    });
    assert_eq!(heir.dead_holder(), Some(holder_id));
    assert!(heir.fencing_number() > number);
    drop(heir);
    assert_eq!(lock.acquire().unwrap().dead_holder(), None);
}

/// The holder took the lock without a word to the home, and nobody waits when it dies.
fn a_later_comer_is_told(rig: &Rig, lock: &Lock) {
    let (mut holder, id) = contend(rig, lock);
    let number: u64 = holder.hear();
    drop(holder);
    let heir = until("the lock being free", || lock.try_acquire().unwrap(), Option::is_some);
    let heir = heir.unwrap();
    assert_eq!(heir.dead_holder(), Some(id));
    assert!(heir.fencing_number() > number);
}

fn a_fenced_client_loses_its_hold_and_its_place(rig: &Rig, lock: &Lock) {
    let (holder, waiter) = (rig.sibling(), rig.sibling());
    let [held, awaited] = [&holder, &waiter].map(|client| client.lock(lock.name()).unwrap());
    let guard = held.acquire().unwrap();
    let waiting = thread::spawn(move || awaited.acquire());
    await_waiters(lock, 1);
    rig.client.fence(waiter.id()).unwrap();
    fails(waiting.join().unwrap(), Fenced);

    await_waiters(lock, 0);
    rig.client.fence(holder.id()).unwrap();
    let heir = lock.acquire().unwrap();
    assert_eq!(heir.dead_holder(), Some(holder.id()));
    fails(guard.release(), Fenced);
    fails(held.try_acquire(), Fenced);
    assert!(lock.try_acquire().unwrap().is_none(), "the old holder unlocked for the new");
}

/// One death serves three locks: a free one, a held one, and one whose holder dies too.
fn a_lock_outlives_its_home(setup: Setup) {
    let mut rig = setup.start();
    let [free, held, orphaned] = locks_at(&rig, "n2");
    let other = rig.cluster.attach("n3");
    let last = free.acquire().unwrap().fencing_number();
    let guard = held.acquire().unwrap();
    let rival = other.lock(held.name()).unwrap();
    let waiter = thread::spawn(move || rival.acquire().unwrap());
    await_waiters(&held, 1);
    let (mut holder, _) = contend(&rig, &orphaned);
    let orphaned_number: u64 = holder.hear();

    rig.cluster.kill("n2");
    rig.cluster.await_state(&rig.client, "n2", NodeState::Down);
    let again = free.acquire().unwrap();
    assert!(again.fencing_number() > last);
    assert_ne!(free.home(), "n2");
    assert!(other.lock(free.name()).unwrap().try_acquire().unwrap().is_none());

    // Nobody gets a lock that is still held, with an old handle or a new one.
    for lock in [&held, &orphaned] {
        fails(lock.with_timeout(SHORT).acquire(), TimedOut);
        let late = other.with_timeout(4 * SHORT).lock(lock.name());
        fails(late.and_then(|lock| lock.acquire()), TimedOut);
    }
    assert!(!waiter.is_finished(), "two hold the lock");
    let number = guard.fencing_number();
    guard.release().unwrap();
    assert!(waiter.join().unwrap().fencing_number() > number);
    drop(holder);
    assert!(orphaned.acquire().unwrap().fencing_number() > orphaned_number);

    drop((again, free, held, orphaned));
    assert_nothing_leaks(&rig.client);
}

/// The home drops the call that waits there, which must not reach the program as a refusal.
fn a_waiter_outlasts_its_homes_stop(setup: Setup) {
    let mut rig = setup.start();
    let [lock] = locks_at(&rig, "n2");
    let guard = lock.acquire().unwrap();
    let rival = rig.cluster.attach("n3").lock(lock.name()).unwrap();
    let waiter = thread::spawn(move || rival.acquire().map(drop));
    await_waiters(&lock, 1);
    rig.cluster.stop("n2").ok();
    guard.release().unwrap();
    waiter.join().unwrap().unwrap();
}

/// Holds a lock and spends nearly all its time copying into mapped memory, until it is fenced.
fn copier(parent: &mut Parent) {
    let client = introduce(parent);
    let _guard = client.lock(&parent.hear::<String>()).unwrap().acquire().unwrap();
    let (region, bytes) = (client.open("copy").unwrap(), vec![1; 16 * MIB]);
    let stopped = loop {
        if let Err(error) = region.write(0, &bytes) {
            break error;
        }
    };
    assert_eq!(stopped.kind(), Fenced, "{stopped}");
}

/// No other handle keeps the lock in being, so only its home knows that the holder still matters.
#[test]
fn a_newcomer_waits_until_a_dead_holder_is_fenced() {
    let cluster = Cluster::start(1, "");
    let client = cluster.attach("n1");
    let region = client.create("copy", 16 * MIB as u64).unwrap();
    let (holder, id) = eventually("pausing a holder in the middle of a copy", || {
        region.write(0, &[0]).unwrap();
        let mut holder = Actor::spawn(&cluster, &Door::attached(&cluster.dir(), "n1"), copier);
        let id = meet(&mut holder, "lonely");
        until("its first copy", || region.fetch_add(0, 0).unwrap(), |word| word & 1 == 1);
        holder.process().pause();
        match client.with_timeout(10 * SHORT).fence(id) {
            Ok(()) => Err("it was between two copies"),
            waited => {
                fails(waited, TimedOut);
                Ok((holder, id))
            }
        }
    });
    client.watch(id).unwrap().wait().unwrap();

    let lock = client.lock("lonely").unwrap();
    assert!(lock.try_acquire().unwrap().is_none(), "the old holder can still write");
    holder.process().signal(Signal::CONT);
    assert_eq!(lock.acquire().unwrap().dead_holder(), Some(id));
    holder.finish();
}

/// Every member must shut out a lock's dead user, but only for the first who opens it at a node.
#[test]
fn a_dead_user_is_shut_out_only_once() {
    let rig = Setup::new(Link::Tcp, Kind::Attached).start();
    let name = locks_at::<1>(&rig, "n2")[0].name().to_owned();
    let mut holder = rig.spawn_as(Kind::Embedded, "n1", contender);
    let id = meet(&mut holder, &name);
    holder.hear::<u64>();
    drop(holder);
    rig.client.watch(id).unwrap().wait().unwrap();
    let _first = rig.client.lock(&name).unwrap();

    rig.cluster.pause("n3");
    // Less than a lease, so it cannot wait for the bystander's expulsion.
    rig.client.with_timeout(60 * SHORT).lock(&name).unwrap();
}
