use std::collections::HashMap;

use super::*;

const START: u64 = 1_800_000_000_000_000;
const SIZE: usize = 16 << 20;

struct Bench {
    partition: Partition,
    seen: Counters,
    now: Now,
}

impl Bench {
    fn new() -> Self {
        let partition = Partition::new(Memory::plain(SIZE)).unwrap();
        Self { partition, seen: Counters::default(), now: Now::at(START) }
    }

    fn put(&mut self, key: u32, value: &[u8], expires: u32) {
        let (key, header) = (key.to_string(), Header::new(0, expires));
        let put = self.partition.put((key.as_bytes(), value), header, self.now, &mut self.seen);
        assert!(put.unwrap().is_some());
    }

    fn find(&mut self, key: u32) -> Option<Item> {
        self.partition.find(key.to_string().as_bytes(), self.now, &mut self.seen).unwrap()
    }

    fn get(&mut self, key: u32) -> Option<Vec<u8>> {
        let mut item = self.find(key)?;
        item.header.note_fetch(self.now);
        self.partition.update(&item).unwrap();
        Some(self.partition.value(&item).unwrap().to_vec())
    }

    fn compact(&mut self) {
        while self.partition.compact(4096, self.now, &mut self.seen).unwrap() > 0 {}
    }

    fn evict_to(&mut self, bytes: usize) {
        while self.partition.footprint() > bytes {
            self.partition.sweep(Sweep::Evict, 4096, self.now, &mut self.seen).unwrap();
        }
    }
}

#[test]
fn random_operations_match_a_model() {
    let (mut bench, mut model, mut rng) =
        (Bench::new(), HashMap::new(), fastrand::Rng::with_seed(1));
    for step in 0..if cfg!(miri) { 500 } else { 150_000u32 } {
        // The number of keys swells and ebbs, so that the log wraps, overtakes itself and shrinks.
        let key = rng.u32(..[40, 3000, 400][step as usize / 10_000 % 3]);
        match rng.u32(..5000) {
            0 => {
                bench.partition.flush_at(1, bench.now).unwrap();
                model.clear();
            }
            1..4 => {
                bench.partition.save().unwrap();
                bench.partition = Partition::restore(bench.partition.memory).unwrap();
            }
            4..2500 => {
                let most = if rng.u8(..) == 0 { 20_000 } else { 200 };
                let value = vec![step as u8; rng.usize(..most)];
                bench.put(key, &value, 0);
                model.insert(key, value);
            }
            2500..3000 => {
                let found = bench.find(key).map(|item| bench.partition.remove(item).unwrap());
                assert_eq!(found.is_some(), model.remove(&key).is_some());
            }
            _ => assert_eq!(bench.get(key).as_ref(), model.get(&key)),
        }
        bench.compact();
        assert_eq!(bench.partition.items(), model.len());
        assert!(bench.partition.state.log.is_sound(&(SIZE / 8..SIZE)));
        assert!(bench.partition.state.log.len() <= bench.partition.live_bytes() * 9 / 8 + 4096);
    }
    assert_eq!(bench.seen.evictions, 0);
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn used_items_outlast_newer_ones_but_not_for_ever() {
    let mut bench = Bench::new();
    let fill = |bench: &mut Bench, keys: std::ops::Range<u32>| {
        for key in keys {
            bench.put(key, &[0; 216], 0);
            bench.evict_to(256_000 + bench.partition.state.index.footprint());
        }
    };
    fill(&mut bench, 0..900);
    (0..100).for_each(|key| assert!(bench.get(key).is_some()));
    fill(&mut bench, 900..1500);
    assert!((0..100).chain(700..1500).all(|key| bench.find(key).is_some()));
    assert!((100..500).all(|key| bench.find(key).is_none()));
    fill(&mut bench, 1500..3000);
    assert!((0..1500).all(|key| bench.find(key).is_none()));
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn a_partition_at_its_own_limits_evicts() {
    for len in [0, 100_000] {
        let (mut bench, count) = (Bench::new(), 20_000_000 / (len + 100));
        for key in 0..count {
            bench.put(key, &vec![1; len as usize], 0);
        }
        assert!(bench.find(0).is_none() && bench.find(count - 1).is_some());
        assert_eq!(bench.partition.items() as u64 + bench.seen.evictions, u64::from(count));
    }
}

#[test]
fn expired_items_go_unasked_and_their_memory_too() {
    let mut bench = Bench::new();
    let date = bench.now.seconds + 5;
    (0..1000).for_each(|key| bench.put(key, b"value", [date, date + 5][usize::from(key < 10)]));
    assert!(!bench.partition.crawl(bench.now, &mut bench.seen).unwrap());
    for (seconds, left) in [(5, 10), (10, 0)] {
        bench.now = Now::at(START + seconds * 1_000_000);
        while bench.partition.crawl(bench.now, &mut bench.seen).unwrap() {}
        bench.compact();
        assert_eq!(bench.partition.items(), left);
        assert!(bench.partition.footprint() < 5000);
    }
}
