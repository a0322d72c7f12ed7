//! A holder that fails, and a client that dies, at each step.

use super::*;

const BLOCKS: u64 = 16;

/// What a run of calls has been promised.
struct Outcome {
    written: Vec<u64>,
    saved: Vec<u64>,
    /// What a save that failed may have kept.
    perhaps_saved: Option<Vec<u64>>,
    failures: usize,
}

/// Writes, both kinds of read and saves, which go on whatever fails.
fn exercise(engine: &mut Engine<Mock>, values: Vec<u64>) -> Outcome {
    let mut it =
        Outcome { written: values.clone(), saved: values, perhaps_saved: None, failures: 0 };
    for step in 0..14 {
        let (block, value) = (step * 5 % 4, 1000 + step as u64);
        let result = match step % 6 {
            0 | 1 | 4 => put(engine, block, value).map(|()| it.written[block] = value),
            2 => get(engine, block).map(|value| assert_eq!(value, it.written[block])),
            3 => peek(engine, block).map(|value| assert_eq!(value, it.written[block])),
            _ => {
                engine.save(true).map(|()| it.saved.clone_from(&it.written)).inspect_err(|cause| {
                    if cause.may_have_happened() {
                        it.perhaps_saved = Some(it.written.clone());
                    }
                })
            }
        };
        it.failures += usize::from(result.is_err());
    }
    it
}

/// Runs `trial` for 0, 1, 2 and so on spared calls, until it says that none was left to fail.
fn at_each_step(least: usize, mut trial: impl FnMut(usize) -> bool) {
    let steps = (0..).take_while(|&spared| trial(spared)).count();
    assert!(steps >= least, "only {steps} steps were tried");
}

#[test]
fn a_failure_at_any_step_changes_no_block() {
    for count in [1, 2, 5] {
        at_each_step(25, |spared| {
            let (site, mut engine, values) = filled(BLOCKS);
            site.fail(spared, count);
            let Outcome { written, failures, .. } = exercise(&mut engine, values);
            site.fail(0, 0);
            assert_eq!(contents(&mut engine), written, "after {spared} calls");
            failures > 0
        });
    }
}

#[test]
fn a_death_at_any_step_returns_to_the_last_save() {
    for loses_power in [false, true] {
        at_each_step(25, |spared| {
            let (site, mut engine, values) = filled(BLOCKS);
            site.fail(spared, usize::MAX);
            let Outcome { saved, perhaps_saved, failures, .. } = exercise(&mut engine, values);
            drop(engine);
            site.fail(0, 0);
            if loses_power {
                site.lose_power();
            }
            let found = contents(&mut site.open().unwrap());
            assert!(found == saved || Some(found) == perhaps_saved, "after {spared} calls");
            failures > 0
        });
    }
}

#[test]
fn a_death_at_any_step_of_a_recovery_loses_nothing() {
    for loses_power in [false, true] {
        at_each_step(8, |spared| {
            let (site, mut engine, values) = filled(BLOCKS);
            put(&mut engine, 0, 1).unwrap();
            drop(engine);
            site.fail(spared, usize::MAX);
            let has_failed = site.open().is_err();
            site.fail(0, 0);
            if loses_power {
                site.lose_power();
            }
            assert_eq!(contents(&mut site.open().unwrap()), values, "after {spared} calls");
            has_failed
        });
    }
}

#[test]
fn a_save_never_rests_on_buckets_that_the_holder_has_lost() {
    let (site, mut engine, values) = filled(BLOCKS);
    put(&mut engine, 0, 1).unwrap();
    site.lose_power();
    fails(engine.save(true), ErrorKind::Conflict, "tampered with or lost");
    drop(engine);
    assert_eq!(contents(&mut site.open().unwrap()), values);
}

/// The leaf of the path that a read or write touches.
fn leaf_of(site: &Site, offsets: &[u64]) -> u32 {
    let shape = site.shape;
    let is_last = |leaf: &u32| {
        let bucket = shape.path(*leaf).next_back().unwrap();
        [0, 1].iter().any(|&copy| offsets.last() == Some(&shape.offset(bucket, copy)))
    };
    (0..shape.leaves()).find(is_last).unwrap()
}

#[test]
fn a_retry_looks_like_any_other_call() {
    const TRIALS: usize = 200;
    let (site, mut engine, _) = filled(256);
    for (spared, mending) in [(0, &["read", "write"][..]), (1, &["write"])] {
        for next_block in [7, 8] {
            let mut repeats = 0;
            for _ in 0..TRIALS {
                site.seen();
                site.fail(spared, 1);
                get(&mut engine, 7).unwrap_err();
                let shown = leaf_of(&site, &site.seen()[0].1);
                get(&mut engine, next_block).unwrap();
                let seen = site.seen().into_iter().map(|(kind, at)| (kind, leaf_of(&site, &at)));
                let seen = Vec::from_iter(seen);
                let leaf = seen[mending.len()].1;
                let mending = mending.iter().map(|&kind| (kind, shown));
                assert_eq!(seen, Vec::from_iter(mending.chain([("read", leaf), ("write", leaf)])));
                repeats += usize::from(leaf == shown);
            }
            // One in 64 is by chance, which gives 30 less than once in 10^18 runs.
            assert!(repeats < 30, "{repeats} of {TRIALS} calls took the failed call's path");
        }
    }
}

#[test]
fn a_recovery_shows_no_leaf_again() {
    let (site, mut engine, values) = filled(256);
    let leaves = |engine: &mut Engine<Mock>| {
        site.seen();
        assert!((0..values.len()).all(|block| get(engine, block).unwrap() == values[block]));
        Vec::from_iter(site.seen().iter().step_by(2).map(|(_, offsets)| leaf_of(&site, offsets)))
    };
    let before = leaves(&mut engine);
    drop(engine);
    let after = leaves(&mut site.open().unwrap());
    // Four are expected by chance, and all 256 with the saved map.
    let repeats = before.iter().zip(&after).filter(|(one, other)| one == other).count();
    assert!(repeats < 40, "{repeats} blocks were fetched by the same path again");
}
