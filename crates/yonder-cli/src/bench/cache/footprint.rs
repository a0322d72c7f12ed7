//! Resident memory for each item.

use anyhow::Result;

use super::items::{Item, Request};
use super::rows::Rows;
use super::server::{Rival, Server};
use crate::bench::findings::{Cost, Findings, Target, Unit};

const METHOD: &str = "\
Memory: all of a server's resident private and shared memory, plus what its daemon has grown by. \
A page that both map counts once. It is taken once, after every key is stored.";

/// `servers` hold all the keys.
pub fn measure(servers: &mut [Server], rivals: &[Rival], keys: u32) -> Result<Findings> {
    let each = |bytes| bytes / f64::from(keys);
    let mut runs = Vec::new();
    for server in &mut *servers {
        // A server that had dropped items would look thrifty.
        server.request((0..keys).step_by(16).map(Item::usual).map(Request::Get))?;
        runs.push(vec![each(server.memory()?)]);
    }
    let target = [(Rival::Memcached, Target::AtMost(1.0))];
    let mut costs =
        Rows { rivals, runs }.of("memory for each item".into(), Unit::Bytes, |it| *it, &target);
    let growth = each(servers[0].daemon_growth()?);
    costs.push(Cost::new("of which the daemon's growth".into(), Unit::Bytes, [growth]));
    Ok(Findings::of_costs(costs, METHOD))
}
