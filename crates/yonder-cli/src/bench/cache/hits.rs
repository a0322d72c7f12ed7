//! The hit rate under a memory limit.

use std::time::Instant;

use anyhow::Result;

use super::Args;
use super::items::{Item, MAX_VALUE_LEN, Request, VALUE_LEN};
use super::load::Script;
use super::rows::Rows;
use super::server::{Rival, Server};
use crate::bench::apart::Apart;
use crate::bench::facebook;
use crate::bench::findings::{Cost, Findings, Target, Unit};
use crate::bench::zipf::zipf;
use crate::output::note;
use crate::units;

/// So few that a key seldom misses twice before it is set.
const DEPTH: usize = 64;

pub fn measure(rivals: &[Rival], args: &Args) -> Result<Findings> {
    let keys = (4 * args.limit / u64::from(VALUE_LEN)) as usize;
    // By then the gets have asked for more items than the limit can hold.
    let (warming, counted) = (keys * 5 / 4, keys / 4);
    let numbers: Vec<_> = zipf(keys as u32).take(warming + counted).collect();
    let mixed = facebook::gets().map(|get| get.value_len.min(MAX_VALUE_LEN.into()) as u16);
    let sizes =
        [("equal sizes", vec![VALUE_LEN; keys]), ("mixed sizes", mixed.take(keys).collect())];
    let mut costs = Vec::new();
    for (label, lens) in sizes {
        note(format_args!("measuring the hit rate, {label}"));
        let gets: Vec<_> = numbers.iter().map(|&it| Item::new(it, lens[it as usize])).collect();
        costs.extend(compare(rivals, label, gets.split_at(warming), args)?);
    }
    let [keys, warming, counted] = [keys, warming, counted].map(|it| units::count(it as i64));
    let method = format!(
        "Hit rate: under a limit of {}, each server gets the same series of {keys} keys (Zipf 0.99), \
         and a set after each miss. {warming} gets warm it, and the next {counted} count. Mixed \
         sizes are those of Facebook's ETC pool, up to {}. Redis evicts by allkeys-lru. The servers \
         differ in what their limit covers, so their resident memory is given too.",
        units::size(args.limit),
        units::size(MAX_VALUE_LEN.into()),
    );
    Ok(Findings::of_costs(costs, &method))
}

fn compare(
    rivals: &[Rival],
    label: &str,
    (warming, counted): (&[Item], &[Item]),
    args: &Args,
) -> Result<Vec<Cost>> {
    let (_apart, servers) =
        Apart::from_children(|| Server::start_all(rivals, args.limit, &args.node))?;
    let mut runs = Vec::new();
    for mut server in servers {
        misses(&mut server, warming)?;
        let hit_rate = 1.0 - misses(&mut server, counted)? as f64 / counted.len() as f64;
        runs.push(vec![(hit_rate, server.memory()?)]);
    }
    let (rows, target) = (Rows { rivals, runs }, [(Rival::Memcached, Target::AtLeast(1.0))]);
    let mut costs = rows.of(format!("{label}, hit rate"), Unit::Share, |it| it.0, &target);
    costs.extend(rows.of(format!("{label}, resident memory"), Unit::Bytes, |it| it.1, &[]));
    Ok(costs)
}

fn misses(server: &mut Server, gets: &[Item]) -> Result<u64> {
    let mut script = SetOnMiss { gets: gets.iter(), missed: Vec::new(), misses: 0 };
    // With one connection, every server sees the gets in the same order.
    server.drive(1, |load| load.run(&mut script))?;
    Ok(script.misses)
}

struct SetOnMiss<'a> {
    gets: std::slice::Iter<'a, Item>,
    missed: Vec<Item>,
    misses: u64,
}

impl Script for SetOnMiss<'_> {
    fn next(&mut self, _: Instant, batch: &mut Vec<Request>) -> usize {
        batch.extend(self.missed.drain(..).map(Request::Set));
        batch.extend(self.gets.by_ref().take(DEPTH).copied().map(Request::Get));
        0
    }

    /// A refused set costs its server a later miss, and nothing more.
    fn failed(&mut self, request: Request) -> Result<()> {
        if let Request::Get(item) = request {
            self.missed.push(item);
            self.misses += 1;
        }
        Ok(())
    }
}
