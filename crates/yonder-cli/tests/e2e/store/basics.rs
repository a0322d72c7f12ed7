//! The API, with no failures but of everything at once.

use std::collections::HashMap;
use std::thread;

use futures_lite::future::block_on;
use yonder_store::{MAX_KEY_LEN, MAX_VALUE_LEN};

use super::*;

cases!(on [shm, tcp, verbs]: each_design_matches_a_model_through_a_loss_of_power);
designs!(
    values_of_every_size_come_back,
    started_operations_keep_their_order,
    one_of_many_creations_wins,
    bad_input_changes_nothing,
);

fn each_design_matches_a_model_through_a_loss_of_power(setup: Setup) {
    let mut cluster = Cluster::start(3, &format!("--data data {}", setup.link.flags()));
    let designs = ["sep", "central", "direct"];
    let serve = |cluster: &Cluster, name: &str, flags: &str| {
        let line = format!("store serve --data {name} --lease 30 {flags}");
        let server = Process::spawn(&mut cluster.command(&line));
        server.line_after(&format!("store {name} ready"));
        server
    };
    let open = |client: &Client, name, cursors| {
        let mut options = StoreOptions::default();
        (options.timeout, options.cursors) = (PATIENCE, cursors);
        Store::open_with(client, name, &options).unwrap()
    };
    let client = setup.door(&cluster, "n1").open().1;
    let models = designs.map(|name| {
        let flags = format!("--name {name} --design {name} --on n2,n3 --cache 10k");
        let server = serve(&cluster, name, &flags);
        (follow_model([1, 4096].map(|cursors| open(&client, name, cursors))), server)
    });

    let models = models.map(|(model, _killed)| model);
    drop(client);
    cluster.cut_power();
    cluster.start_over(3);
    let client = setup.door(&cluster, "n1").open().1;
    for (name, model) in designs.into_iter().zip(models) {
        let (_server, store) = (serve(&cluster, name, ""), open(&client, name, 16));
        for key in (0..20).map(|key| [key]) {
            assert_eq!(store.get(key).unwrap().as_ref(), model.get(&key), "{name}, key {key:?}");
        }
    }
}

/// Each handle's cursors are made stale by the other.
fn follow_model(stores: [Store; 2]) -> HashMap<[u8; 1], Vec<u8>> {
    let (mut model, mut rng) = (HashMap::new(), rng(1));
    for step in 0..scaled(300, 25) {
        let (store, key) = (&stores[rng.usize(..2)], [rng.u8(..scaled(20, 4))]);
        let value = noise(step, rng.usize(..1 << 14) >> rng.u32(..15));
        match rng.u8(..8) {
            0 => assert_eq!(store.delete(key).unwrap(), model.remove(&key).is_some()),
            1 if model.contains_key(&key) => {
                refused(store.create(key, value), ErrorKind::AlreadyExists, "has a value")
            }
            1 => drop(store.create(key, &value).map(|()| model.insert(key, value)).unwrap()),
            2..5 => drop(store.put(key, &value).map(|()| model.insert(key, value)).unwrap()),
            _ => assert_eq!(store.get(key).unwrap().as_ref(), model.get(&key), "step {step}"),
        }
    }
    model
}

fn values_of_every_size_come_back(design: Design) {
    let mut depot = Depot::start(design);
    let key = |len: usize| format!("{len:\0<MAX_KEY_LEN$}");
    let mut all = [0, 1, 4096, 70_000, 16 * MIB].map(|len| (key(len), noise(1, len))).to_vec();
    all.extend(pairs(600, 0, 10));
    let store = depot.open();
    store.put_many(&[("key 0", "earlier"), ("key 0", "later"), ("gone", "soon")]).unwrap();
    assert_eq!(store.get("key 0").unwrap().unwrap(), b"later");
    assert_eq!(store.delete_many(&["gone", "never there", "gone"]).unwrap(), 1);
    store.put_many(&all).unwrap();
    assert_has(&store, &all);
    let mut value = vec![1; 9];
    assert!(store.get_into(key(0), &mut value).unwrap() && value.is_empty());
    assert!(!store.get_into("gone", &mut value).unwrap());

    depot.cut_power();
    // The nodes' folders are enough.
    std::fs::remove_dir_all(depot.cluster.path("first")).unwrap();
    depot.start_over();
    // A handle outlasts even that.
    assert_has(&store, &all);
    assert_eq!(store.get("gone").unwrap(), None);
}

fn started_operations_keep_their_order(design: Design) {
    let depot = Depot::start(design);
    let store = depot.open();
    let start = |round: u8| {
        let key = [round % 7];
        let created = store.create_async(key, "created");
        let (put, get) = (store.put_async(key, [round]), store.get_async(key));
        (created, put, get, store.delete_async(key), store.get_async(key))
    };
    let started: Vec<_> = (0..30).map(start).collect();
    for (round, (created, put, get, delete, absent)) in (0..).zip(started) {
        created.wait().and(block_on(put)).unwrap();
        assert_eq!(block_on(get).unwrap(), Some(vec![round]));
        assert!(delete.wait().unwrap() && absent.wait().unwrap().is_none());
    }
    drop((store.put_async("last", "word"), store));
    assert_eq!(depot.open().get("last").unwrap().unwrap(), b"word");
}

fn one_of_many_creations_wins(design: Design) {
    let depot = Depot::start(design);
    let race = |racer: u8| {
        let store = depot.open();
        let mut won = vec![];
        for key in (0..30).map(|key| [key]) {
            match store.create(key, [racer]) {
                Ok(()) => won.push((key, racer)),
                lost => refused(lost, ErrorKind::AlreadyExists, "has a value"),
            }
        }
        won
    };
    let won = thread::scope(|scope| {
        [1, 2, 3]
            .map(|racer| scope.spawn(move || race(racer)))
            .map(|it| it.join().unwrap())
            .concat()
    });
    let store = depot.open();
    assert_eq!(won.len(), 30);
    won.iter().for_each(|(key, racer)| assert_eq!(store.get(key).unwrap().unwrap(), [*racer]));
}

fn bad_input_changes_nothing(design: Design) {
    let depot = Depot::start(design);
    let (store, long, large) = (depot.open(), [1; MAX_KEY_LEN + 1], vec![0; MAX_VALUE_LEN + 1]);
    store.put("key", "kept").unwrap();
    refused(store.put("key", &large), ErrorKind::TooLarge, "the limit is 67108864");
    refused(store.put_many(&[("key", &[][..]), ("key", &large)]), ErrorKind::TooLarge, "value");
    refused(store.put_async("key", large).wait(), ErrorKind::TooLarge, "value");
    refused(store.get(long), ErrorKind::TooLarge, "the limit is 1024");
    refused(store.delete(""), ErrorKind::InvalidInput, "empty");
    assert_eq!(store.get("key").unwrap().unwrap(), b"kept");
    let client = depot.cluster.attach("n1");
    refused(Store::open(&client, "other"), ErrorKind::NotFound, "store serve");
    refused(Store::open(&client, "a/b"), ErrorKind::InvalidInput, "not a name");
}
