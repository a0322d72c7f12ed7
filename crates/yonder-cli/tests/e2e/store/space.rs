//! Stores that fill up, and stores that must not.

use super::*;

designs!(space_is_bounded_under_overwrites_and_deletions, a_full_store_keeps_what_it_has);

fn space_is_bounded_under_overwrites_and_deletions(design: Design) {
    let flags = format!("--design {design} --on n2 --no-persist");
    let depot = Depot::with(2, "--memory 64M", &flags);
    let (stores, mut rng, bytes) = ([depot.open(), depot.open()], rng(1), noise(1, 100_000));
    // Some 300 MB, through a few keys that stay and many that come and go.
    for round in 0..3000 {
        let (store, value) = (&stores[round % 2], &bytes[..rng.usize(..bytes.len())]);
        store.put([rng.u8(..10)], value).and(store.put(format!("new {round}"), value)).unwrap();
        assert_eq!(store.delete(format!("new {}", round.wrapping_sub(5))).unwrap(), round >= 5);
    }
    drop(stores);
    if design != Design::Direct {
        let status = depot.await_status("little in use", |it| it.used < Some(2 << 20));
        assert_eq!(status.keys, Some(15));
    }
}

/// A client fetches places of each size ahead of time, and together those would exceed the node.
#[test]
fn places_in_stock_do_not_fill_the_store() {
    let depot = Depot::with(2, "--memory 12M", "--design sep --on n2 --no-persist");
    let (store, bytes) = (depot.open(), noise(1, 64 * KIB));
    for len in (8..64).map(|kib| kib * KIB) {
        (0..40).for_each(|_| store.put("key", &bytes[..len]).unwrap());
    }
    assert_eq!(store.get("key").unwrap().unwrap().len(), 63 * KIB);
}

fn fill_and_free(depot: &mut Depot, cause: &str) {
    let (store, mut kept) = (depot.open(), pairs(1000, 1, 100_000));
    let mut outcomes = kept.iter().map(|(key, value)| store.put(key, value)).enumerate();
    let (count, outcome) = outcomes.find(|it| it.1.is_err()).expect("the store never filled");
    refused(outcome.clone(), ErrorKind::OutOfMemory, "the store is full");
    refused(outcome, ErrorKind::OutOfMemory, cause);
    assert!(count > 40, "only {count} values fit");
    let (key, value) = kept[count].clone();
    kept.truncate(count);
    assert_eq!(store.get(&key).unwrap(), None);

    depot.serve();
    assert_has(&store, &kept);
    let gone: Vec<_> = kept.drain(..10).map(|pair| pair.0).collect();
    assert_eq!(store.delete_many(&gone).unwrap(), 10);
    store.put(key, value).unwrap();
    assert_has(&store, &kept);
}

fn a_full_store_keeps_what_it_has(design: Design) {
    let flags = format!("--design {design} --on n2 --no-persist");
    let mut cluster = Cluster::start(1, "");
    cluster.add("n2", "--memory 16M");
    let mut depot = Depot { server: None, flags, cluster };
    depot.serve();
    fill_and_free(&mut depot, "raise --memory");
}

#[test]
#[ignore = "needs root"]
fn root_sees_a_full_disk_fill_the_store() {
    let mut cluster = Cluster::empty();
    let _disk = SmallDisk::mount(&cluster.path("data"), "12m");
    cluster.launch("n1", "--data data");
    cluster.await_ready("n1");
    let mut depot = Depot { server: None, flags: "--on n1".into(), cluster };
    depot.serve();
    fill_and_free(&mut depot, "no space");
}
