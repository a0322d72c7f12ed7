//! Segments that migrate between separately started processes.
//!
//! A process has one arena, and tests' clusters know nothing of each other, so every segment is an actor's.

mod arena;
mod failures;
mod migration;
mod paging;
mod puppet;
mod tenants;

use self::puppet::Puppet;
use crate::harness::*;

/// Enough for several chunks of prefetching, and on the host for its second thread.
fn entries() -> u64 {
    scaled(50_000, 3_000)
}

/// A process that owns the map "map" of [`entries`], and another on another node with the inbox "b".
fn pair(rig: &Rig, paging: &str) -> (Puppet, Puppet) {
    let (mut a, mut b) = (Puppet::at(rig, "n2"), Puppet::at(rig, "n3"));
    a.does(format!("create map {}", 64 * MIB));
    a.does(format!("put 0 {}", entries()));
    b.does(format!("inbox b {paging}"));
    (a, b)
}

/// Connects and transfers a map.
#[track_caller]
fn hand(from: &mut Puppet, to: &mut Puppet, inbox: &str) {
    from.does(format!("connect {inbox}"));
    transfer(from, to, "receive");
}

#[track_caller]
fn transfer(from: &mut Puppet, to: &mut Puppet, receive: &str) {
    to.order(receive);
    from.does("transfer");
    to.answer().unwrap();
}

fn assert_nothing_is_left(rig: &Rig) {
    await_zero("the hand-over's regions going", &rig.client, |usage| {
        usage.regions + usage.memory_used
    });
}
