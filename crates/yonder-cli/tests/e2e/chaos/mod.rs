//! Daemons and clients on four hosts are killed, paused and partitioned while they work.
//!
//! The seed fixes the faults. The load is random, as its timing could not be repeated anyway.

mod atomics;
mod bytes;
mod calls;
mod footprint;
mod history;
mod journal;
mod linearizable;
mod schedule;
mod tables;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, mem};

use yonder::ErrorKind;

use self::footprint::Footprints;
use self::journal::now;
use self::schedule::Blow;
use self::world::{HOSTS, Member, STEADY, WORKERS, World};
use crate::harness::*;

/// One brief storm, or storms for `YONDER_TEST_CHAOS_MINUTES`.
#[test]
#[ignore = "needs root"]
fn root_storms_break_no_promise() {
    let minutes = env::var("YONDER_TEST_CHAOS_MINUTES").map_or(0, |minutes| {
        minutes.parse().expect("YONDER_TEST_CHAOS_MINUTES must be a whole number")
    });
    let length = Duration::from_secs(60 * minutes);
    let (mut world, mut rng) = (World::start(), rng(0));
    let (mut footprints, mut faults) = (Footprints::default(), BTreeMap::new());
    await_health(&mut world);
    let start = Instant::now();
    for count in 0.. {
        let gap = Duration::from_millis(if count % 2 == 0 { 800 } else { 3000 });
        // The directory's node lives through the last third, to show what it leaks.
        let blows = schedule::storm(&mut rng, gap, count == 0 || start.elapsed() < length * 2 / 3);
        blows.iter().for_each(|blow| *faults.entry(blow.kind).or_insert(0) += 1);
        weather(&mut world, &blows);
        await_health(&mut world);
        footprints.sample(&world);
        if start.elapsed() >= length {
            break;
        }
    }
    (0..WORKERS.len()).for_each(|worker| world.kill(Member::Worker(worker)));

    let (calls, mut breaches) = mem::take(&mut world.history).judge();
    let (held, growth) = footprints.judge();
    breaches.extend(growth);
    notice(&format!("{} faults: {faults:?}\n{calls}{held}", faults.values().sum::<u32>()));
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
    assert!(minutes < 10 || !held.is_empty(), "no process lived long enough to show a leak");
    assert_nothing_is_left(&world);
}

/// Deals out a storm's faults, and heals each in its time.
fn weather(world: &mut World, blows: &[Blow]) {
    let moments =
        |(index, blow): (usize, &Blow)| [(blow.start, index, false), (blow.end, index, true)];
    let mut steps: Vec<_> = blows.iter().enumerate().flat_map(moments).collect();
    steps.sort_unstable();
    let mut elapsed = Duration::ZERO;
    for (due, index, is_end) in steps {
        while elapsed < due {
            elapsed += world.wait_a_moment();
        }
        let fault = &blows[index].fault;
        eprintln!("{} µs: {} {fault:?}", now(), if is_end { "end of" } else { "start of" });
        if is_end { world.heal(fault, index) } else { world.strike(fault, index) }
    }
}

/// Waits until every worker has done every kind of work again, with every table and every server.
fn await_health(world: &mut World) {
    let (start, mut elapsed) = (now(), Duration::ZERO);
    while let undone @ [_, ..] = &world.history.undone_since(start)[..] {
        assert!(
            elapsed < 3 * PATIENCE,
            "not done since the healing: {undone:?}\n{}",
            world.history.errors_since(start)
        );
        elapsed += world.wait_a_moment();
    }
    eprintln!("{} µs: everything works", now());
}

fn assert_nothing_is_left(world: &World) {
    let client = world.attach(STEADY);
    for table in 0..tables::TABLES {
        let freed = || client.free(&tables::name(table));
        let is_gone = |freed: &yonder::Result<()>| {
            freed.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        let _ = until("a table going", freed, is_gone);
    }
    await_zero("all being given back", &client, |usage| {
        usage.memory_used + usage.regions + usage.services + usage.pipes + usage.loans + usage.locks
    });
    let nodes = client.status().unwrap().nodes;
    assert_eq!(nodes.iter().filter(|node| node.usage.is_some()).count(), HOSTS, "{nodes:?}");
}
