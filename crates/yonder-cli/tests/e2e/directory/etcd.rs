//! The directory in etcd, while etcd's members and Yonder's fail.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use yonder::ErrorKind::AlreadyExists;
use yonder::{Node, RecordOptions, RegionOptions};

use super::*;
use crate::cluster::{assert_serves, guest};

/// Writes new records until `stop`, and returns how each write ended: surely, perhaps, or not at all.
fn write_until(records: &Records, written: &AtomicUsize, stop: &AtomicBool) -> Vec<Option<bool>> {
    let mut outcomes = vec![];
    while !stop.load(SeqCst) {
        let outcome = records.put(&format!("{:06}", outcomes.len()), b"");
        written.fetch_add(outcome.is_ok().into(), SeqCst);
        outcomes.push(
            outcome.map_or_else(|no| (!no.may_have_happened()).then_some(false), |_| Some(true)),
        );
        thread::sleep(Duration::from_millis(5));
    }
    outcomes
}

#[test]
fn it_outlives_the_leader_of_a_secure_etcd_and_its_own_server() {
    let mut stage = Stage::in_etcd(Etcd::secure(3, ""));
    let client = stage.cluster.attach("n3");
    let create = || client.create_with(8, &RegionOptions::named("kept").on(["n2"]));
    create().unwrap().write(0, b"survives").unwrap();
    let (records, written, stop) = (client.records(), AtomicUsize::new(0), AtomicBool::new(false));
    let await_writes = || {
        let before = written.load(SeqCst);
        until("writes going on", || written.load(SeqCst), |now| *now > before + 5);
    };
    let outcomes = thread::scope(|scope| {
        let writer = scope.spawn(|| write_until(&records, &written, &stop));
        let _stop = OnDrop(|| stop.store(true, SeqCst));
        await_writes();
        let leader = stage.etcd().leader();
        stage.etcd().kill(leader);
        await_writes();
        stage.etcd().launch(leader);
        // A paused member takes requests, and gets to them late.
        let leader = stage.etcd().leader();
        stage.etcd().process(leader).pause();
        await_writes();
        stage.etcd().process(leader).signal(Signal::CONT);
        // This ends the user's tokens.
        eventually("a new password", || stage.etcd().reset_password());
        await_writes();
        stage.await_members(&client, ALL_UP);
        stage.lose_the_server(&client);
        await_writes();
        stop.store(true, SeqCst);
        writer.join().unwrap()
    });

    fails(create(), AlreadyExists);
    assert_same(&contents(&client.open("kept").unwrap()), b"survives");
    stage.restart_all();
    let records = stage.cluster.attach("n1").records();
    let saved = eventually("a listing", || records.list(""));
    for (index, outcome) in outcomes.into_iter().enumerate() {
        let is_saved = saved.binary_search_by(|it| it.name.cmp(&format!("{index:06}"))).is_ok();
        assert_eq!(outcome.unwrap_or(is_saved), is_saved, "write {index}");
    }
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn a_paused_server_is_replaced_and_wakes_as_a_member() {
    let stage = Stage::in_etcd(Etcd::start(1, ""));
    let [old, client] = ["n1", "n2"].map(|via| stage.cluster.attach(via));
    let node = Node::start(guest(&stage.cluster)).unwrap();
    let embedded = node.client().records();
    old.records().put("setting", b"old").unwrap();
    let with_guest = |members| format!("{} up, {members}", node.name());

    stage.cluster.pause("n1");
    let hasty = client.with_timeout(Duration::from_secs(1));
    stage.await_members(&hasty, &with_guest("n1 down, n2 up, n3 up"));
    assert_ne!(stage.server(&client), "n1");
    eventually("a write by the guest", || embedded.put("setting", b"new"));
    stage.cluster.resume("n1");
    // Whatever the old server still has in memory is out of date.
    if let Ok(record) = old.records().get("setting") {
        assert_eq!(record.unwrap().value, b"new");
    }
    stage.await_members(&client, &with_guest(ALL_UP));
    assert_eq!(value(&stage.cluster.attach("n1").records(), "setting").unwrap(), b"new");
}

#[test]
fn a_deposed_server_answers_no_read() {
    let mut stage = Stage::in_etcd(Etcd::start(1, ""));
    let records = stage.cluster.attach("n1").records();
    records.put("setting", b"old").unwrap();
    let key = stage.etcd().control("get --prefix /yonder/saved/records/ --keys-only").text();
    // This is what a successor's first steps look like, and n1 looks only twice a second.
    stage.cluster.pause("n1");
    stage.etcd().control(&format!("del {}", key.trim())).ok();
    stage.etcd().control("del /yonder/server").ok();
    stage.cluster.resume("n1");
    assert_eq!(value(&records, "setting"), None);
}

#[test]
fn a_daemon_that_cannot_use_etcd_follows_the_others() {
    let mut stage = Stage::in_etcd(Etcd::secure(1, ""));
    let flags = stage.etcd().flags();
    stage.cluster.write("password", b"sesame");
    let (flags, _) = flags.rsplit_once(' ').unwrap();
    stage.cluster.launch("n4", &format!("{flags} password"));
    stage.cluster.await_ready("n4");
    let client = stage.cluster.attach("n4");
    let region = client.create_with(8, &RegionOptions::named("kept").on(["n4"])).unwrap();
    stage.cluster.write("password", b"wrong");
    stage.etcd().reset_password().unwrap();

    stage.cluster.kill("n1");
    stage.await_members(&client, "n1 down, n2 up, n3 up, n4 up");
    region.write(0, b"survives").unwrap();
    client.open("kept").unwrap();
}

#[test]
fn without_etcd_handles_work_and_nobody_is_expelled() {
    let mut stage = Stage::in_etcd(Etcd::start(1, ""));
    let client = stage.cluster.attach("n3");
    let create = |name| client.create_with(8, &RegionOptions::named(name).on(["n1"]));
    let region = create("kept").unwrap();
    stage.etcd().kill(0);
    let trouble = || client.records().get("any").err().map(|error| error.to_string());
    let url = stage.etcd().url(0);
    until("etcd being blamed", trouble, |text| text.as_ref().is_some_and(|it| it.contains(&url)));
    region.write(0, b"survives").unwrap();

    stage.etcd().launch(0);
    stage.await_members(&client, ALL_UP);
    assert_same(&contents(&eventually("the name", || client.open("kept"))), b"survives");
    assert_serves(&client, "n2");
}

#[test]
fn a_server_that_hears_nobody_does_not_expel_them_at_once() {
    let stage = Stage::in_etcd(Etcd::start(1, ""));
    let client = stage.cluster.attach("n1");
    let region = client.create_with(8192, &RegionOptions::named("kept").on(["n2", "n3"])).unwrap();
    region.write(0, &noise(1, 8192)).unwrap();
    ["n2", "n3"].iter().for_each(|name| stage.cluster.pause(name));
    until("n1 resigning", || client.records().get("any").err(), Option::is_some);
    ["n2", "n3"].iter().for_each(|name| stage.cluster.resume(name));
    stage.await_members(&client, ALL_UP);
    assert_same(&contents(&eventually("the name", || client.open("kept"))), &noise(1, 8192));
}

#[test]
fn the_last_daemon_serves_alone() {
    let mut stage = Stage::in_etcd(Etcd::start(1, ""));
    let client = stage.cluster.attach("n3");
    ["n1", "n2"].iter().for_each(|name| stage.cluster.kill(name));
    eventually("a name", || client.create_with(8, &RegionOptions::named("new").on(["n3"])));
    stage.await_members(&client, "n1 down, n2 down, n3 up");
}

#[test]
fn compaction_and_low_request_limits_lose_nothing() {
    let mut stage = Stage::in_etcd(Etcd::start(1, "--max-txn-ops 4"));
    let client = stage.cluster.attach("n2");
    let records = client.records();
    let lease = records.lease(PATIENCE).unwrap();
    for name in (0..30).map(|index| index.to_string()) {
        records.put_with(&name, b"", &RecordOptions::new().lease(&lease)).unwrap();
    }
    records.put("kept", b"yes").and(lease.revoke()).unwrap();
    let listing = stage.etcd().control("get --prefix /yonder/saved/records/ -w json").json();
    assert_eq!(listing["count"], 1);
    stage.etcd().control(&format!("compact --physical {}", listing["header"]["revision"])).ok();

    stage.lose_the_server(&client);
    assert_eq!(value(&records, "kept").unwrap(), b"yes");
}
