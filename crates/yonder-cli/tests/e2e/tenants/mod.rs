//! Tenants that share a cluster and don't trust each other.

/// Turns functions that take a [`Link`](crate::harness::Link) into tests named `CASE::LINK`. Only
/// the operator can embed a node, so these have no choice of client.
macro_rules! links {
    ($links:tt: $($case:ident),+ $(,)?) => {
        $(links!(@case $case $links);)+
    };
    (@case $case:ident [$($link:ident),+]) => {
        mod $case {
            $(links!(@link $link $case);)+
        }
    };
    (@link shm $case:ident) => { links!(@test shm Shm $case); };
    (@link tcp $case:ident) => { links!(@test tcp Tcp $case); };
    (@link encrypted $case:ident) => { links!(@test encrypted Encrypted $case); };
    (@link verbs $case:ident) => {
        links!(@test verbs Verbs $case #[ignore = "needs a verbs device"]);
    };
    (@test $name:ident $link:ident $case:ident $(#[$ignore:meta])?) => {
        #[test]
        $(#[$ignore])?
        fn $name() {
            super::$case($crate::harness::Link::$link);
        }
    };
}

mod audit;
mod copies;
mod counters;
mod crowd;
mod defences;
mod drain;
mod failed_moves;
mod hostile;
mod live_moves;
mod moves;
mod permissions;
mod quotas;
mod rates;
mod records;
mod revocation;
mod root;
mod services;
mod site;

use yonder::{Client, Region, RegionOptions};

use self::crowd::{Chore, beside, bystander};
pub use self::site::Site;
use crate::harness::*;

/// A named region of zeros.
#[track_caller]
fn create(client: &Client, name: &str, size: usize, on: &[&str]) -> Region {
    client.create_with(size as u64, &RegionOptions::named(name).on(on.iter().copied())).unwrap()
}

/// A named region that holds the returned noise.
#[track_caller]
fn stocked(client: &Client, name: &str, size: usize, on: &[&str]) -> (Region, Vec<u8>) {
    let region = create(client, name, size, on);
    let bytes = noise(name.bytes().map(u64::from).sum(), size);
    region.write(0, &bytes).unwrap();
    (region, bytes)
}

/// The runs of a region's bytes as (offset, node), with neighbours on one node joined.
fn layout(region: &Region) -> Vec<(u64, String)> {
    let mut runs: Vec<_> =
        region.placement().into_iter().map(|run| (run.offset, run.node)).collect();
    runs.dedup_by(|later, earlier| later.1 == earlier.1);
    runs
}

#[track_caller]
fn assert_all_on(region: &Region, node: &str) {
    assert_eq!(layout(region), [(0, node.into())]);
}

/// Waits until `node` holds exactly this much.
#[track_caller]
fn await_memory(client: &Client, node: &str, bytes: usize) {
    let what = format!("{node} holding {bytes} bytes");
    until(&what, || usage(client, node).memory_used, |&used| used == bytes as u64);
}

/// Asserts that a region holds `expected`, and that all of it can be written.
#[track_caller]
fn assert_whole(region: &Region, expected: &[u8]) {
    assert_same(&contents(region), expected);
    let inverse: Vec<_> = expected.iter().map(|byte| !byte).collect();
    region.write(0, &inverse).unwrap();
    assert_same(&contents(region), &inverse);
    region.write(0, expected).unwrap();
}
