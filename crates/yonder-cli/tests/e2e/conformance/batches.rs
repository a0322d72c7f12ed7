//! Batches of scattered ranges, on slices and on one buffer.

use yonder::ErrorKind::{Misaligned, OutOfRange, Stale};
use yonder::{Batch, BufferBatch, RegionOptions};

use crate::harness::*;

cases!(
    scattered_ranges_round_trip,
    an_ordered_batch_keeps_its_order,
    order_holds_across_nodes,
    a_buffer_batch_can_be_restarted,
    a_bad_entry_changes_nothing,
    a_long_batch_keeps_its_order,
);

fn scattered_ranges_round_trip(setup: Setup) {
    const SLOT: usize = 24;
    let rig = setup.start();
    let count = scaled(100_000, 1000);
    let regions = [rig.striped(count / 2 * SLOT), rig.region(count / 2 * SLOT)];
    let mut rng = rng(1);
    // Each range lies in a slot of its own: (region, offset, bytes).
    let mut ranges: Vec<_> = (0..count)
        .map(|slot| {
            (slot % 2, slot / 2 * SLOT + rng.usize(..8), noise(slot as u64, rng.usize(..=16)))
        })
        .collect();
    rng.shuffle(&mut ranges);

    let mut expected = [(); 2].map(|()| vec![0; count / 2 * SLOT]);
    let mut writes = Batch::new();
    for (which, offset, bytes) in &ranges {
        writes.write(&regions[*which], *offset as u64, bytes);
        expected[*which][*offset..][..bytes.len()].copy_from_slice(bytes);
    }
    writes.run().unwrap();
    assert_same(&contents(&regions[0]), &expected[0]);
    assert_same(&contents(&regions[1]), &expected[1]);

    let mut back: Vec<_> = ranges.iter().map(|(.., bytes)| vec![0xEE; bytes.len()]).collect();
    let mut reads = Batch::new();
    for ((which, offset, _), into) in ranges.iter().zip(&mut back) {
        reads.read(&regions[*which], *offset as u64, into);
    }
    reads.run().unwrap();
    drop(reads);
    ranges.iter().zip(&back).for_each(|((.., bytes), back)| assert_same(back, bytes));
    Batch::new().run().unwrap();
}

fn an_ordered_batch_keeps_its_order(setup: Setup) {
    const SIZE: usize = 64 * KIB;
    // Spare connections tempt a batch to spread out.
    let rig = setup.connections(4).start();
    let region = rig.striped(SIZE);
    let mut old = vec![0; SIZE];
    for round in 0..scaled(50, 3) {
        let mut new = noise(round, SIZE);
        let (mut before, mut after) = (vec![0; SIZE], vec![0; SIZE]);
        let (mut added, mut swapped) = (0, 0);
        let [ten, stamp] = [10, round].map(u64::to_ne_bytes);
        // A NIC lets a write overtake an earlier read or atomic unless it is told not to.
        Batch::ordered()
            .read(&region, 0, &mut before)
            .write(&region, 0, &new)
            .write(&region, 0, &ten)
            .fetch_add(&region, 0, 5, &mut added)
            .compare_swap(&region, 0, 15, 20, &mut swapped)
            .write(&region, 0, &stamp)
            .read(&region, 0, &mut after)
            .run()
            .unwrap();
        new[..8].copy_from_slice(&stamp);
        assert_same(&before, &old);
        assert_eq!((added, swapped), (10, 15));
        assert_same(&after, &new);
        old = new;
    }
}

fn a_long_batch_keeps_its_order(setup: Setup) {
    let rig = setup.start();
    let (word, mut batch) = (rig.region(8), Batch::ordered());
    let mut found = vec![u64::MAX; scaled(5000, 1100)];
    for (step, former) in (0..).zip(&mut found) {
        batch.compare_swap(&word, 0, step, step + 1, former);
    }
    batch.run().unwrap();
    drop(batch);
    assert!(found.iter().copied().eq(0..found.len() as u64));
}

fn order_holds_across_nodes(setup: Setup) {
    const RECORD: usize = 128 * KIB;
    let rig = setup.start();
    let count = scaled(100, 8);
    let records = rig.named("records", count * RECORD);
    let committed = rig.create(8, &RegionOptions::named("committed").on(["n3"]));
    let mut reader = rig.spawn_at("n2", |parent| {
        let client = parent.connect();
        let [records, committed] = ["records", "committed"].map(|name| client.open(name).unwrap());
        parent.say("watching");
        let mut end = 0;
        while end < records.size() {
            end = committed.fetch_add(0, 0).unwrap();
            if end > 0 {
                let mut tail = [0; 8];
                records.read(end - 8, &mut tail).unwrap();
                assert_eq!(tail, [0xFF; 8], "the commit of {end} bytes overtook its record");
            }
        }
    });
    reader.expect("watching");
    let record = vec![0xFF; RECORD];
    for offset in (0..records.size()).step_by(RECORD) {
        let mut former = 0;
        Batch::ordered()
            .write(&records, offset, &record)
            .fetch_add(&committed, 0, RECORD as u64, &mut former)
            .run()
            .unwrap();
        assert_eq!(former, offset);
    }
    reader.finish();
}

fn a_buffer_batch_can_be_restarted(setup: Setup) {
    let rig = setup.start();
    let (data, words) = (rig.striped(16 * KIB), rig.region(16));
    let mut batch = BufferBatch::ordered();
    batch.write(&data, 5000, 16..6016).read(&data, 5000, 8000..14_000);
    batch.fetch_add(&words, 0, 3, 0).compare_swap(&words, 8, 0, 7, 8);

    let mut buffer = rig.client.buffer(14_000).unwrap();
    for round in 0..3 {
        buffer[16..6016].copy_from_slice(&noise(round, 6000));
        buffer = batch.start(buffer).wait().unwrap();
        assert_same(&buffer[8000..], &noise(round, 6000));
        assert_same(&buffer[6016..8000], &[0; 1984]);
        assert_eq!([word(&buffer, 0), word(&buffer, 8)], [3 * round, 7 * round.min(1)]);
    }

    let mut gather = BufferBatch::new();
    gather.read(&data, 10_900, 0..100).read(&data, 5000, 100..200);
    let gathered = gather.start(vec![0; 200]).wait().unwrap();
    let last = noise(2, 6000);
    assert_same(&gathered, &[&last[5900..], &last[..100]].concat());
}

fn a_bad_entry_changes_nothing(setup: Setup) {
    let rig = setup.start();
    let (region, freed) = (rig.region(64), rig.region(64));
    freed.clone().free().unwrap();

    // A long batch runs in parts.
    for (ordered, writes) in [(false, 1), (true, 1), (false, 5000), (true, 5000)] {
        let bad = [(&region, 64, OutOfRange), (&region, 20, Misaligned), (&freed, 0, Stale)];
        for (target, offset, kind) in bad {
            let (mut slice, mut former) = ([0xEE; 8], 0);
            let mut batch = if ordered { Batch::ordered() } else { Batch::new() };
            (0..writes).for_each(|_| _ = batch.write(&region, 0, &[1; 8]));
            batch.read(&region, 8, &mut slice);
            let error = fails(batch.fetch_add(target, offset, 1, &mut former).run(), kind);
            drop(batch);
            assert!(!error.may_have_happened(), "{error}");
            assert_eq!(slice, [0xEE; 8]);
        }
    }

    // A mapping shows another handle's free before anything starts.
    if rig.link == Link::Shm {
        let (gone, mut batch) = (rig.named("gone", 8), Batch::new());
        rig.client.open("gone").unwrap().free().unwrap();
        (0..5000).for_each(|_| _ = batch.write(&region, 0, &[1; 8]));
        assert!(!fails(batch.write(&gone, 0, &[1]).run(), Stale).may_have_happened());
    }

    // These ranges fit the region but not the buffer.
    let mut long_read = BufferBatch::new();
    long_read.write(&region, 0, 0..8).read(&region, 8, 8..17);
    let mut late_word = BufferBatch::new();
    late_word.write(&region, 0, 0..8).fetch_add(&region, 8, 1, usize::MAX - 7);
    for batch in [long_read, late_word] {
        let failure = batch.start(vec![1; 16]).wait().unwrap_err();
        assert_eq!((failure.error.kind(), failure.value), (OutOfRange, Some(vec![1; 16])));
    }
    rig.client.settle().unwrap();
    assert_same(&contents(&region), &[0; 64]);
}
