//! RAMP's balancing experiment: hot partitions move while clients go on getting.

mod map;
mod report;
mod stage;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use std::{iter, panic, thread};

use anyhow::{Context, Result};

use self::map::partition_of;
pub use self::report::Balancing;
use self::stage::{REFRESH, SERVERS, Stage};
use super::Args;
use super::items::{self, Item, Request};
use super::load::{Load, Script};
use super::protocol::Protocol;
use crate::bench::findings::Findings;
use crate::bench::zipf::zipf;
use crate::output::note;

/// A get, as its client saw it.
struct Sample {
    server: usize,
    during: Range<Instant>,
}

struct Move {
    partition: usize,
    /// Of all gets.
    share: f64,
    from: usize,
    to: usize,
    during: Range<Instant>,
}

/// What happened after the warm phase.
struct Events {
    during: Range<Instant>,
    moves: Vec<Move>,
}

pub fn measure(args: &Args) -> Result<(Balancing, Findings)> {
    note("measuring moves of partitions");
    let mut stage = Stage::start(args)?;
    let count = stage.routes.len();
    let items = zipf(args.keys).take(items::series_len(args.keys)).map(Item::usual);
    let gets: Vec<_> = items.map(|item| (item, partition_of(&item, count))).collect();
    let mut shares = vec![0.0; count];
    gets.iter().for_each(|(_, partition)| shares[*partition] += 1.0 / gets.len() as f64);

    crowd_first_server(&mut stage, &shares, args.moves.into())?;
    stage.fill(args.keys)?;
    let result = run(&mut stage, &gets, &shares, args);
    stage.check_alive()?;
    let (events, samples) = result?;
    let (balancing, costs) = report::of(&events, &samples);
    let method = format!(
        "Balancing: {SERVERS} servers on {SERVERS} daemons, none pinned, and the first starts with \
         the {} hottest of {count} partitions. {} closed-loop clients get keys (Zipf 0.99) from \
         the server in a map that is read every {REFRESH:?}, and every get hit with the right value. \
         Each move is from the busiest server to the idlest, and lasts until the old server is no \
         longer needed.",
        args.moves, args.clients
    );
    Ok((balancing, Findings::of_costs(costs, &method)))
}

/// The paper's servers start unevenly loaded because of consistent hashing. These take equal
/// numbers of partitions, which would leave no hot one worth moving.
fn crowd_first_server(stage: &mut Stage, shares: &[f64], count: usize) -> Result<()> {
    let owners = stage.owners()?;
    let mut hottest: Vec<_> = (0..shares.len()).collect();
    hottest.sort_by(|a, b| shares[*b].total_cmp(&shares[*a]));
    let mut elsewhere = hottest.into_iter().take(count).filter(|it| owners[*it] != 0);
    elsewhere.try_for_each(|partition| stage.move_partition(partition, 0))
}

fn run(
    stage: &mut Stage,
    gets: &[(Item, usize)],
    shares: &[f64],
    args: &Args,
) -> Result<(Events, Vec<Sample>)> {
    let mut load = Load::connect(Protocol::Text, &stage.addresses(), args.clients.into())?;
    let (routes, stop) = (stage.routes.clone(), AtomicBool::new(false));
    let mut script =
        Routed { gets: gets.iter().cycle(), routes: &routes, stop: &stop, samples: Vec::new() };
    let events = thread::scope(|scope| {
        let clients = scope.spawn(|| load.run(&mut script));
        let events = conduct(stage, shares, args);
        stop.store(true, Relaxed);
        let outcome = clients.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        outcome.context("a get failed").and(events)
    })?;
    Ok((events, script.samples))
}

fn conduct(stage: &mut Stage, shares: &[f64], args: &Args) -> Result<Events> {
    // Long enough for the clients to learn of a move.
    let pause = args.seconds.max(2 * REFRESH);
    stage.idle(pause)?;
    let start = Instant::now();
    stage.idle(pause)?;
    let mut moves = Vec::new();
    for _ in 0..args.moves {
        let (partition, from, to) = choose(&stage.owners()?, shares).context("no move is left")?;
        let began = Instant::now();
        stage.move_partition(partition, to)?;
        let during = began..Instant::now();
        moves.push(Move { partition, share: shares[partition], from, to, during });
        stage.idle(pause)?;
    }
    Ok(Events { during: start..Instant::now(), moves })
}

/// The partition that best evens out the busiest server and the idlest, and then those two.
fn choose(owners: &[usize], shares: &[f64]) -> Option<(usize, usize, usize)> {
    let mut loads = [0.0; SERVERS];
    iter::zip(owners, shares).for_each(|(owner, share)| loads[*owner] += share);
    let by_load = |a: &usize, b: &usize| f64::total_cmp(&loads[*a], &loads[*b]);
    let (from, to) = ((0..SERVERS).max_by(by_load)?, (0..SERVERS).min_by(by_load)?);
    let gap_left = |partition: &usize| (loads[from] - loads[to] - 2.0 * shares[*partition]).abs();
    let candidates = (0..owners.len()).filter(|partition| owners[*partition] == from);
    Some((candidates.min_by(|a, b| gap_left(a).total_cmp(&gap_left(b)))?, from, to))
}

struct Routed<'a, I> {
    /// Each with its partition.
    gets: I,
    routes: &'a [AtomicUsize],
    stop: &'a AtomicBool,
    samples: Vec<Sample>,
}

impl<'a, I: Iterator<Item = &'a (Item, usize)>> Script for Routed<'a, I> {
    fn next(&mut self, _: Instant, batch: &mut Vec<Request>) -> usize {
        let Some((item, partition)) = self.gets.next().filter(|_| !self.stop.load(Relaxed)) else {
            return 0;
        };
        batch.push(Request::Get(*item));
        self.routes[*partition].load(Relaxed)
    }

    fn answered(&mut self, server: usize, sent: Instant, now: Instant) {
        self.samples.push(Sample { server, during: sent..now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_evens_the_load_and_does_not_just_shift_it() {
        let (owners, shares) = ([0, 1, 1, 1, 2, 3], [0.2, 0.3, 0.15, 0.05, 0.1, 0.2]);
        assert_eq!(choose(&owners, &shares), Some((2, 1, 2)));
    }
}
