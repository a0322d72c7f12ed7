//! Electing an owner with a record under a lease.

use std::time::Duration;

use rustix::process::Signal;
use yonder::ErrorKind::{Conflict, Stale};
use yonder::RecordOptions;

use super::*;

both!(
    a_paused_owner_has_lost_its_lease_before_another_wins,
    a_lease_outlives_the_server_and_ends_with_its_handle,
);

fn a_paused_owner_has_lost_its_lease_before_another_wins(stage: Stage) {
    let door = Door::attached(&stage.cluster.dir(), "n2");
    let mut owner = Actor::spawn(&stage.cluster, &door, |parent| {
        let records = parent.connect().records();
        let lease = records.lease(Duration::from_secs(3)).unwrap();
        let terms = RecordOptions::new().lease(&lease);
        parent.say(records.put_with("owner", b"first", &terms).unwrap());
        parent.expect("deposed");
        assert!(!lease.is_live());
        refused(records.put_with("owner", b"first", &terms), Stale, "lease has ended");
        until("the end being known", || lease.has_ended(), |ended| *ended);
    });
    let version: u64 = owner.hear();
    let records = stage.cluster.attach("n3").records();
    let claim = || records.put_with("owner", b"second", &RecordOptions::new().if_absent());
    fails(claim(), Conflict);

    let mut watch = records.watch("owner").unwrap();
    assert!(watch.wait(PATIENCE).unwrap().unwrap().record.is_some());
    owner.process().pause();
    assert_eq!(watch.wait(PATIENCE).unwrap().unwrap().record, None);
    assert!(claim().unwrap() > version);
    owner.say("deposed");
    owner.process().signal(Signal::CONT);
    owner.finish();
    assert_eq!(value(&records, "owner").unwrap(), b"second");
}

fn a_lease_outlives_the_server_and_ends_with_its_handle(mut stage: Stage) {
    let (client, doomed) = (stage.cluster.attach("n2"), stage.cluster.attach("n1").records());
    let records = client.records();
    let [lease, orphan] = [&records, &doomed].map(|it| it.lease(Duration::from_secs(4)).unwrap());
    doomed.put_with("orphan", b"", &RecordOptions::new().lease(&orphan)).unwrap();
    // More than one transaction of etcd's can delete.
    for name in (0..140).map(|index| format!("leased/{index}")) {
        records.put_with(&name, b"", &RecordOptions::new().lease(&lease)).unwrap();
    }
    records.put("leased/0", b"for good").unwrap();

    stage.lose_the_server(&client);
    // This takes longer than the lease, so the other one has been renewed meanwhile.
    until("the orphan going", || value(&records, "orphan"), Option::is_none);
    assert!(!orphan.is_live() && !lease.has_ended());
    assert_eq!(records.list("leased/").unwrap().len(), 140);

    lease.revoke().unwrap();
    assert!(lease.has_ended() && !lease.is_live());
    let brief = records.lease(Duration::from_secs(3600)).unwrap();
    records.put_with("brief", b"", &RecordOptions::new().lease(&brief)).unwrap();
    drop(brief);
    assert_eq!(value(&records, "brief"), None);
    stage.restart_all();
    let records = stage.cluster.attach("n1").records();
    let left = eventually("a listing", || records.list(""));
    assert_eq!(left.iter().map(|record| &*record.name).collect::<Vec<_>>(), ["leased/0"]);
}

#[test]
fn many_watches_starve_no_lease() {
    let cluster = Cluster::start(1, "");
    let records = cluster.attach("n1").records();
    let [lease, clock] = [3, 4].map(|seconds| records.lease(Duration::from_secs(seconds)).unwrap());
    records.put_with("held", b"", &RecordOptions::new().lease(&lease)).unwrap();
    let watches: Vec<_> = (0..120).map(|_| records.watch("go").unwrap()).collect();
    std::thread::scope(|scope| {
        for mut watch in watches {
            scope.spawn(move || watch.wait(PATIENCE).unwrap().unwrap());
        }
        // Each rise of the time that remains is a renewal, and they come a second apart.
        for _ in 0..4 {
            let mut last = clock.remaining();
            let has_risen = || std::mem::replace(&mut last, clock.remaining()) < last;
            until("a renewal", has_risen, |risen| *risen);
        }
        records.put("go", b"").unwrap();
    });
    assert!(!lease.has_ended() && value(&records, "held").is_some());
}
