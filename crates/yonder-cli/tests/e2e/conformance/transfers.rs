//! Blocking reads and writes.

use yonder::RegionOptions;

use crate::harness::*;

cases!(
    every_size_round_trips,
    a_write_changes_only_its_range,
    ranges_cross_stripes,
    one_call_moves_tens_of_megabytes,
    a_completed_write_is_visible_elsewhere,
);

fn every_size_round_trips(setup: Setup) {
    let rig = setup.start();
    // Either side of where inline data, packets and pages tend to end.
    for size in [0, 1, 7, 8, 63, 65, 257, 1023, 4095, 4096, 4097, 65_537, MIB + 3] {
        let region = rig.region(size);
        assert_eq!((region.size(), region.name()), (size as u64, None));
        assert_same(&contents(&region), &vec![0; size]);
        let bytes = noise(size as u64, size);
        region.write(0, &bytes).unwrap();
        assert_same(&contents(&region), &bytes);
        region.write(size as u64, &[]).unwrap();
        region.read(size as u64, &mut []).unwrap();
    }
}

fn a_write_changes_only_its_range(setup: Setup) {
    let rig = setup.start();
    // Made one after another, so they are likely to be neighbours.
    let [before, region, after] = [(); 3].map(|()| rig.region(10_001));
    let mut expected = noise(1, 10_001);
    region.write(0, &expected).unwrap();
    for (offset, len) in [(0, 1), (3, 5), (61, 7), (4095, 2), (1, 9999), (10_000, 1), (77, 0)] {
        // Odd addresses on the caller's side too.
        let bytes = &noise(offset as u64 + 2, len + 1)[1..];
        region.write(offset as u64, bytes).unwrap();
        expected[offset..offset + len].copy_from_slice(bytes);
        assert_same(&contents(&region), &expected);

        let mut padded = vec![0xEE; len + 2];
        region.read(offset as u64, &mut padded[1..=len]).unwrap();
        assert_same(&padded, &[&[0xEE], bytes, &[0xEE]].concat());
    }
    assert_same(&contents(&before), &[0; 10_001]);
    assert_same(&contents(&after), &[0; 10_001]);
}

fn ranges_cross_stripes(setup: Setup) {
    let rig = setup.start();
    let size = 300 * KIB + 1;
    let region = rig.create(size, &RegionOptions::new().on(["n1", "n2", "n3"]));
    let mut expected = noise(1, size);
    region.write(0, &expected).unwrap();
    let extents = region.placement();
    assert!(extents.len() >= 3, "{extents:?}");
    for border in extents[1..].iter().map(|extent| extent.offset as usize) {
        for range in [border - 1..border + 1, border - 9..border, border..border + 9, 5..border + 5]
        {
            let bytes = noise(range.end as u64, range.len());
            region.write(range.start as u64, &bytes).unwrap();
            let mut back = vec![0; range.len()];
            region.read(range.start as u64, &mut back).unwrap();
            assert_same(&back, &bytes);
            expected[range].copy_from_slice(&bytes);
        }
    }
    assert_same(&contents(&region), &expected);
}

fn one_call_moves_tens_of_megabytes(setup: Setup) {
    let rig = setup.start();
    let bytes = noise(1, scaled(72, 10) * MIB + 13);
    let region = rig.region(bytes.len());
    region.write(0, &bytes).unwrap();
    assert_same(&contents(&region), &bytes);
}

fn a_completed_write_is_visible_elsewhere(setup: Setup) {
    const SIZE: usize = 20 * KIB;
    let rig = setup.start();
    let region = rig.named("news", SIZE);
    let mut readers = ["n2", "n3"].map(|via| {
        rig.spawn_at(via, |parent| {
            let region = parent.connect().open("news").unwrap();
            for _ in 0..scaled(200, 10) {
                let expected = noise(parent.hear(), SIZE);
                assert_same(&contents(&region), &expected);
                parent.say("seen");
            }
        })
    });
    for round in 0..scaled(200, 10) {
        region.write(0, &noise(round, SIZE)).unwrap();
        readers.iter_mut().for_each(|reader| reader.say(round));
        readers.iter_mut().for_each(|reader| reader.expect("seen"));
    }
    readers.into_iter().for_each(Actor::finish);
}
