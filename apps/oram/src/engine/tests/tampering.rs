//! A holder that alters, moves and replays bytes, and what it can read in them.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;

use super::*;
use crate::positions::STASHED;
use crate::shape::{HEADER_LEN, SLOTS, slots_of};

/// Where a slot is in the region now.
fn range_of(engine: &Engine<Mock>, slot: usize) -> Range<usize> {
    let (shape, bucket) = (engine.state.shape, slot / SLOTS);
    let start = shape.offset(bucket, engine.state.versions[bucket].copy) as usize;
    let start = start + slot % SLOTS * shape.slot_len();
    start..start + shape.slot_len()
}

/// A block that is in the tree, and its slot.
fn in_tree(engine: &Engine<Mock>) -> (usize, usize) {
    let slots = (0..engine.state.shape.blocks).map(|it| engine.state.positions.place(it).slot);
    let (block, slot) = slots.enumerate().find(|(_, slot)| *slot != STASHED).unwrap();
    (block, slot as usize)
}

/// Asserts that both kinds of read notice a change to `block`, and work again once it is undone.
#[track_caller]
fn assert_noticed(
    site: &Site,
    engine: &mut Engine<Mock>,
    block: usize,
    change: impl FnOnce(&mut Vec<u8>),
) {
    let (intact, value) = (site.snapshot(), peek(engine, block).unwrap());
    change(&mut site.memory.borrow_mut().bytes);
    fails(peek(engine, block), ErrorKind::Conflict, "tampered");
    fails(get(engine, block), ErrorKind::Conflict, "tampered");
    fails(put(engine, block, 1), ErrorKind::Conflict, "tampered");
    site.memory.borrow_mut().bytes = intact;
    assert_eq!(get(engine, block).unwrap(), value);
}

#[test]
fn each_bit_of_a_blocks_slot_is_checked() {
    let (site, mut engine, _) = filled(16);
    for bit in 0..8 * site.shape.slot_len() {
        let (block, slot) = in_tree(&engine);
        let at = range_of(&engine, slot).start + bit / 8;
        assert_noticed(&site, &mut engine, block, |bytes| bytes[at] ^= 1 << (bit % 8));
    }
}

#[test]
fn each_slot_of_a_path_is_checked_though_it_is_empty() {
    let (site, mut engine, values) = filled(16);
    for index in 0..SLOTS * site.shape.path(0).count() {
        let path = site.shape.path(engine.state.positions.place(0).leaf);
        let at = range_of(&engine, path.flat_map(slots_of).nth(index).unwrap()).start;
        site.memory.borrow_mut().bytes[at] ^= 1;
        fails(get(&mut engine, 0), ErrorKind::Conflict, "tampered");
        site.memory.borrow_mut().bytes[at] ^= 1;
        assert_eq!(get(&mut engine, 0).unwrap(), values[0]);
    }
}

#[test]
fn no_other_slot_or_bucket_can_stand_in() {
    let (site, mut engine, _) = filled(16);
    let slots = site.shape.buckets() * SLOTS;
    for distance in 1..slots {
        let (block, slot) = in_tree(&engine);
        let (from, to) = (range_of(&engine, (slot + distance) % slots), range_of(&engine, slot));
        assert_noticed(&site, &mut engine, block, |bytes| bytes.copy_within(from, to.start));
    }
    for distance in (SLOTS..slots).step_by(SLOTS) {
        let (block, slot) = in_tree(&engine);
        let [to, from] =
            [slot, slot + distance].map(|it| range_of(&engine, it % slots / SLOTS * SLOTS).start);
        let from = from..from + site.shape.bucket_len();
        assert_noticed(&site, &mut engine, block, |bytes| bytes.copy_within(from, to));
    }
}

#[test]
fn no_earlier_contents_can_be_replayed() {
    // With one bucket, each access rewrites every slot, and the block keeps its value.
    let (site, mut engine, _) = filled(1);
    let mut history = vec![];
    for round in 0..8 {
        history.push(site.snapshot());
        get(&mut engine, 0).unwrap();
        if round % 3 == 0 {
            engine.save(true).unwrap();
        }
        for old in &history {
            assert_noticed(&site, &mut engine, 0, |bytes| bytes.clone_from(old));
        }
    }
}

/// Every block is zeros, so a slot's bytes are its nonce's key stream, and would repeat with it.
#[test]
fn no_nonce_is_used_twice_though_an_old_state_is_opened() {
    let site = Site::new(16, 16);
    site.create().save(false).unwrap();
    let (file, region) = (fs::read(site.path()).unwrap(), site.snapshot());
    let mut streams = HashSet::new();
    let mut note_changes = |before: &[u8]| {
        let slots = |bytes: &[u8]| {
            let slots = bytes[HEADER_LEN..].chunks(site.shape.slot_len());
            Vec::from_iter(slots.map(|slot| slot[..16].to_vec()))
        };
        for (old, new) in slots(before).into_iter().zip(slots(&site.snapshot())) {
            assert!(old == new || streams.insert(new), "a key stream came twice");
        }
    };
    note_changes(&vec![0; region.len()]);
    for _ in 0..5 {
        fs::write(site.path(), &file).unwrap();
        site.memory.borrow_mut().bytes.clone_from(&region);
        let mut engine = site.open().unwrap();
        for block in 0..16 {
            let before = site.snapshot();
            engine.read(block, &mut [0; 16]).unwrap();
            note_changes(&before);
        }
    }
    assert_eq!(streams.len(), SLOTS * (site.shape.buckets() + 5 * 16 * 3));
}
