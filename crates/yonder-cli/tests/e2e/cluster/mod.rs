//! Nodes that come, go, fail and disagree.

mod broken_links;
mod entry;
mod expulsion;
mod failures;
mod keys;
mod load;
mod membership;
mod overruns;
mod restarts;
mod rotation;
mod services;
mod strangers;
mod tenants;
mod transports;
mod upgrades;
mod verbs;

use yonder::{Client, NodeOptions, RegionOptions};

use crate::harness::*;

/// Asserts that `client` can store bytes on `node` and read them back.
#[track_caller]
pub fn assert_serves(client: &Client, node: &str) {
    // Many packets at any MTU.
    let bytes = noise(1, 100 * KIB);
    let region = client.create_with(bytes.len() as u64, &RegionOptions::new().on([node])).unwrap();
    region.write(0, &bytes).unwrap();
    assert_same(&contents(&region), &bytes);
    region.free().unwrap();
}

/// The members' names and states, as in "n1 up, n2 down".
#[track_caller]
pub fn members(client: &Client) -> String {
    let nodes = client.status().unwrap().nodes;
    nodes.iter().map(|node| format!("{} {}", node.name, node.state)).collect::<Vec<_>>().join(", ")
}

/// Options for a guest, in this process, of the cluster in `scratch`.
pub fn guest(scratch: &Scratch) -> NodeOptions {
    let mut options = NodeOptions::guest();
    options.dir = scratch.dir();
    options
}
