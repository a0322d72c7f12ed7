//! Reads and writes, and the stash.

use super::*;
use crate::positions::Positions;
use crate::shape::slots_of;

#[test]
fn random_calls_match_a_model() {
    let mut random = fastrand::Rng::with_seed(1);
    for (blocks, size) in [(1, 1), (4, 16), (5, 3), (64, 33), (1000, 512)] {
        let site = Site::new(blocks as u64, size);
        let (mut engine, mut model) = (site.create(), vec![vec![0; size]; blocks]);
        for _ in 0..1500 {
            let (block, mut bytes) = (random.usize(..blocks), vec![0xEE; size]);
            match random.u8(..100) {
                0 => {
                    engine.save(random.bool()).unwrap();
                    drop(engine);
                    engine = site.open().unwrap();
                    continue;
                }
                1..40 => {
                    random.fill(&mut model[block]);
                    engine.write(block, &model[block]).unwrap();
                    continue;
                }
                40..70 => engine.read(block, &mut bytes).unwrap(),
                _ => engine.read_one_sided(block, &mut bytes).unwrap(),
            }
            assert_eq!(bytes, model[block]);
        }
    }
}

#[test]
fn the_fullest_tree_stays_far_below_the_default_limit() {
    const BLOCKS: usize = 4096;
    let site = Site::new(BLOCKS as u64, SIZE);
    let (mut engine, mut peak) = (site.create(), 0);
    for block in (0..BLOCKS).cycle().take(4 * BLOCKS) {
        get(&mut engine, block).unwrap();
        peak = peak.max(engine.state.positions.stash().len());
    }
    assert!(peak < 100, "{peak} blocks were stashed");
}

#[test]
fn the_stash_keeps_to_its_limit() {
    let (_site, mut engine, values) = filled(256);
    engine.stash_limit = engine.state.positions.stash().len() + 2;
    for block in (0..values.len()).cycle().take(4000) {
        match get(&mut engine, block) {
            Ok(value) => assert_eq!(value, values[block]),
            full => fails(full, ErrorKind::Busy, "the stash is full"),
        }
        assert!(engine.state.positions.stash().len() <= engine.stash_limit);
    }
}

#[test]
fn a_full_stash_is_an_error_that_loses_nothing() {
    // Every block has leaf 0, whose path has 20 slots, so no eviction can help.
    let site = Site::new(64, SIZE);
    let (mut engine, mut crowded) = (site.create(), Positions::empty(site.shape));
    site.shape.path(0).flat_map(slots_of).for_each(|slot| crowded.add(0, slot));
    (20..64_u64).for_each(|block| crowded.add_stashed(0, block.to_le_bytes().into()));
    (engine.state.positions, engine.stash_limit) = (crowded, 10);
    let values = Vec::from_iter((0..64).map(|block| if block < 20 { 0 } else { block }));

    fails(put(&mut engine, 3, 7), ErrorKind::Busy, "at a limit of 10 blocks");
    fails(get(&mut engine, 40), ErrorKind::Busy, "higher stash_limit");
    assert_eq!(peek(&mut engine, 40).unwrap(), 40);
    engine.save(false).unwrap();
    drop(engine);
    assert_eq!(contents(&mut site.open().unwrap()), values);
}

#[test]
fn a_reshuffle_in_many_windows_keeps_every_block() {
    for buckets in [1, 5, 1000] {
        let (site, mut engine, values) = filled(64);
        // So that the stash has blocks too.
        engine.bring_in(9).unwrap();
        engine.unfinished = None;
        engine.reshuffle(buckets * site.shape.bucket_len()).unwrap();
        assert_eq!(contents(&mut engine), values);
    }
}
