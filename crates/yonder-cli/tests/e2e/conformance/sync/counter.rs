//! A counter that only a lock protects, among contenders that are killed, paused and fenced.

use rustix::process::Signal;
use yonder::ErrorKind::Fenced;
use yonder::{LockGuard, Region};

use super::{assert_nothing_leaks, await_fenced, introduce, locks_at, meet};
use crate::harness::*;

cases!(a_guarded_counter_stays_exact);

/// Changed by a plain read and write.
const COUNTER: u64 = 0;
/// Counts the same increments with an atomic, so it cannot lose one.
const TALLY: u64 = 8;
/// The last holder's fencing number.
const NUMBER: u64 = 16;
const STOP: u64 = 24;

fn get(region: &Region, offset: u64) -> u64 {
    let mut bytes = [0; 8];
    region.read(offset, &mut bytes).unwrap();
    u64::from_le_bytes(bytes)
}

fn put(region: &Region, offset: u64, value: u64) {
    region.write(offset, &value.to_le_bytes()).unwrap();
}

fn increment(region: &Region, guard: LockGuard) {
    let count = get(region, COUNTER);
    // Only a holder that died may have left the tally behind, and its heir must have been told.
    if guard.dead_holder().is_some() && get(region, TALLY) + 1 == count {
        region.fetch_add(TALLY, 1).unwrap();
    }
    assert!(guard.fencing_number() > get(region, NUMBER));
    put(region, NUMBER, guard.fencing_number());
    put(region, COUNTER, count + 1);
    assert_eq!(region.fetch_add(TALLY, 1).unwrap(), count, "the counter is not exact");
    guard.release().unwrap();
}

fn contender(parent: &mut Parent) {
    let client = introduce(parent);
    let lock = client.lock(&parent.hear::<String>()).unwrap();
    let region = client.open("counter").unwrap();
    increment(&region, lock.acquire().unwrap());
    parent.say("counting");
    while get(&region, STOP) == 0 {
        increment(&region, lock.acquire().unwrap());
    }
}

/// Stops between its read and its write.
fn sleeper(parent: &mut Parent) {
    let client = introduce(parent);
    let lock = client.lock(&parent.hear::<String>()).unwrap();
    let region = client.open("counter").unwrap();
    increment(&region, lock.acquire().unwrap());
    let guard = lock.acquire().unwrap();
    let count = get(&region, COUNTER);
    parent.say(count);
    parent.expect("go on");
    await_fenced(|| region.write(COUNTER, &(count + 1).to_le_bytes()));
    fails(guard.release(), Fenced);
}

fn a_guarded_counter_stays_exact(setup: Setup) {
    let rig = setup.start();
    let (region, [lock]) = (rig.named("counter", 32), locks_at(&rig, "n3"));
    let start = |mut actor: Actor| {
        meet(&mut actor, lock.name());
        actor.expect("counting");
        actor
    };
    let advance = |by: u64| {
        let goal = get(&region, TALLY) + by;
        until("the counter advancing", || get(&region, TALLY), |&now| now >= goal);
    };
    let survivors = [start(rig.spawn(contender)), start(rig.spawn_at("n2", contender))];

    let mut rng = rng(1);
    for _ in 0..scaled(2, 1) {
        let victims = [(); 3].map(|()| start(rig.spawn(contender)));
        advance(rng.u64(1..scaled(100, 10)));
        drop(victims);
    }

    // An embedded sleeper takes a lease to fence, so only one link has one.
    let mut sleeper =
        if rig.link == Link::Shm { rig.spawn(sleeper) } else { rig.spawn_at("n1", sleeper) };
    let id = meet(&mut sleeper, lock.name());
    let count: u64 = sleeper.hear();
    sleeper.process().pause();
    assert_eq!(get(&region, COUNTER), count);
    rig.client.fence(id).unwrap();
    advance(5);
    sleeper.process().signal(Signal::CONT);
    sleeper.say("go on");
    sleeper.finish();
    advance(5);

    put(&region, STOP, 1);
    survivors.into_iter().for_each(Actor::finish);
    assert_eq!(get(&region, COUNTER), get(&region, TALLY));
    drop(lock);
    assert_nothing_leaks(&rig.client);
}
