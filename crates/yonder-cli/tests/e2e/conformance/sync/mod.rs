//! Identities, death events, fencing, locks and barriers.

mod barriers;
mod counter;
mod deaths;
mod fencing;
mod lock_costs;
mod lock_failures;
mod locks;

use std::time::Duration;

use yonder::ErrorKind::{Fenced, Unreachable};
use yonder::{Client, ClientId, Lock, Result};

use crate::harness::*;

/// The limit on a wait that is meant to time out.
const SHORT: Duration = Duration::from_millis(50);

/// Opens different locks whose words are on `home`.
fn locks_at<const COUNT: usize>(rig: &Rig, home: &str) -> [Lock; COUNT] {
    let all = (0..100).map(|number| rig.client.lock(&format!("lock {number}")).unwrap());
    let mut there = all.filter(|lock| lock.home() == home);
    [(); COUNT].map(|()| there.next().expect("too few locks have that home"))
}

#[track_caller]
fn await_waiters(lock: &Lock, count: usize) {
    until("the lock's queue", || lock.waiting().unwrap(), |&waiting| waiting == count);
}

/// Waits until no node has a lock, a barrier or a loan.
#[track_caller]
fn assert_nothing_leaks(client: &Client) {
    await_zero("every lock and barrier ending", client, |usage| usage.locks + usage.loans);
}

/// Repeats a fenced client's call. A node that has just woken finds its links cut a moment before it
/// learns that it was expelled, so the call may be `Unreachable` at first. It must never succeed.
#[track_caller]
fn await_fenced(call: impl Fn() -> Result<()>) {
    let kind = || call().expect_err("a fenced client's call succeeded").kind();
    assert_eq!(until("the client hearing of its end", kind, |&kind| kind != Unreachable), Fenced);
}

/// Connects, and tells the test who this is.
fn introduce(parent: &mut Parent) -> Client {
    let client = parent.connect();
    parent.say(client.id());
    client
}

/// Tells an actor that has been [`introduce`]d what to open, and returns its identity.
#[track_caller]
fn meet(actor: &mut Actor, name: &str) -> ClientId {
    actor.say(name);
    actor.hear()
}
