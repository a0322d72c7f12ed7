//! Programs' records.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use yonder::ErrorKind::{Conflict, InvalidInput, OverQuota, TooLarge, Unreachable};
use yonder::{MAX_RECORD_LEN, Node, RecordOptions, Watch};

use super::*;
use crate::cluster::guest;

both!(
    writes_keep_their_terms,
    racing_writers_lose_no_update,
    records_outlive_every_node,
    a_watch_arrives_at_the_latest_state,
);

fn writes_keep_their_terms(stage: Stage) {
    let records = stage.cluster.attach("n2").records();
    let other = Node::start(guest(&stage.cluster)).unwrap().client().records();
    let (absent, at) = (RecordOptions::new().if_absent(), |it| RecordOptions::new().if_version(it));
    let name = "a/\"b\"\n\u{e9}";
    assert_eq!(records.get(name).unwrap(), None);
    refused(records.put_with(name, b"x", &at(1)), Conflict, "does not exist");
    let first = records.put_with(name, b"", &absent).unwrap();
    refused(other.put_with(name, b"x", &absent), Conflict, "exists");
    let second = other.put_with(name, &[0, 255], &at(first)).unwrap();
    refused(records.delete_with(name, &at(first)), Conflict, &second.to_string());
    let seen = records.get(name).unwrap().unwrap();
    assert_eq!((&*seen.name, &seen.value[..], seen.version), (name, &[0, 255][..], second));
    assert!(records.delete_with(name, &at(second)).unwrap() && !other.delete(name).unwrap());
    assert!(first < second && second < records.put(name, b"again").unwrap());

    for records in [&records, &other] {
        refused(records.put("", b""), InvalidInput, "empty");
        refused(records.get(&"n".repeat(MIB)), InvalidInput, "255");
        refused(records.list("a\0"), InvalidInput, "NUL");
        refused(records.put("big", &vec![0; MAX_RECORD_LEN + 1]), TooLarge, "65536");
        refused(records.lease(Duration::MAX), InvalidInput, "an hour");
    }
}

fn racing_writers_lose_no_update(stage: Stage) {
    let clients = ["n1", "n2", "n3"].map(|via| stage.cluster.attach(via).records());
    clients[0].put("count", b"").unwrap();
    let add = |records: &Records| loop {
        let seen = records.get("count").unwrap().unwrap();
        let terms = RecordOptions::new().if_version(seen.version);
        match records.put_with("count", &[&seen.value[..], b"|"].concat(), &terms) {
            Ok(_) => return,
            Err(error) => assert_eq!(error.kind(), Conflict, "{error}"),
        }
    };
    thread::scope(|scope| {
        for records in &clients {
            scope.spawn(|| (0..20).for_each(|_| add(records)));
        }
    });
    assert_eq!(value(&clients[1], "count").unwrap().len(), 60);
}

fn records_outlive_every_node(mut stage: Stage) {
    let records = stage.cluster.attach("n2").records();
    // More than a page of etcd's or of a listing, and enough to have the journal rewritten.
    let content = |index| noise(index, if index % 10 == 0 { MAX_RECORD_LEN } else { 9 });
    let write = |index| records.put(&format!("k/{index:03}"), &content(index)).unwrap();
    let versions: Vec<_> = (0..200).map(write).collect();
    records.put("k0", b"beside").and(records.put("gone", b"")).unwrap();
    records.delete("gone").unwrap();

    stage.restart_all();
    let records = stage.cluster.attach("n3").records();
    assert_eq!(value(&records, "gone"), None);
    let listed = records.list("k/").unwrap();
    assert_eq!(listed.iter().map(|record| record.version).collect::<Vec<_>>(), versions);
    listed.iter().zip(0..).for_each(|(record, index)| assert_same(&record.value, &content(index)));
    assert!(records.put("new", b"").unwrap() > versions[199]);
}

/// Applies changes until `seen` is `wanted`.
#[track_caller]
fn follow(watch: &mut Watch, seen: &mut BTreeMap<String, Vec<u8>>, wanted: &[(&str, &str)]) {
    let wanted = wanted.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()));
    let wanted: BTreeMap<_, _> = wanted.collect();
    while *seen != wanted {
        let change = watch.wait(PATIENCE).unwrap().unwrap_or_else(|| panic!("stuck at {seen:?}"));
        match change.record {
            Some(record) => drop(seen.insert(change.name, record.value)),
            None => assert!(seen.remove(&change.name).is_some(), "{} went twice", change.name),
        }
    }
    assert_eq!(watch.wait(Duration::ZERO).unwrap(), None);
}

fn a_watch_arrives_at_the_latest_state(mut stage: Stage) {
    let (watcher, records) = (stage.cluster.attach("n2"), stage.cluster.attach("n3").records());
    records.put("w/old", b"1").unwrap();
    let (mut watch, mut seen) = (watcher.records().watch("w/").unwrap(), BTreeMap::new());
    follow(&mut watch, &mut seen, &[("w/old", "1")]);
    records.put("elsewhere", b"").unwrap();
    assert_eq!(watch.wait(Duration::from_millis(20)).unwrap(), None);

    thread::scope(|scope| {
        scope.spawn(|| follow(&mut watch, &mut seen, &[("w/new", "9")]));
        (0..10).for_each(|round| _ = records.put("w/new", round.to_string().as_bytes()).unwrap());
        records.delete("w/old").unwrap();
    });

    // The next server knows nothing of what changed before it.
    records.delete("w/new").unwrap();
    thread::scope(|scope| {
        stage.cluster.kill("n1");
        scope.spawn(|| follow(&mut watch, &mut seen, &[("w/later", "2")]));
        stage.lose_the_server(&watcher);
        eventually("a write", || records.put("w/later", b"2"));
    });

    stage.cluster.kill("n2");
    refused(within_patience(move || watch.wait(Duration::MAX)), Unreachable, "attach again");
}

#[test]
fn a_tenant_has_only_so_many_bytes_of_records() {
    let cluster = Cluster::start(1, "");
    let (records, largest) = (cluster.attach("n1").records(), vec![7; MAX_RECORD_LEN]);
    (0..255).for_each(|index| _ = records.put(&index.to_string(), &largest).unwrap());
    refused(records.put("more", &largest), OverQuota, "16777216 bytes");
    records.put("0", &largest).and(records.delete("1")).unwrap();
    records.put("more", &largest).unwrap();
}
