//! Who is given up, how soon, and how they come back.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use yonder::ErrorKind::{Fenced, NotFound, Stale, TimedOut, Unreachable};
use yonder::{NodeState, RegionOptions};

use super::load::{Load, clients_everywhere, echo_in_a_guest};
use super::{assert_serves, members};
use crate::harness::*;

const LEASE: Duration = Duration::from_secs(5);

#[test]
fn a_killed_node_is_down_within_two_seconds() {
    let mut cluster = Cluster::start(3, "");
    let client = cluster.attach("n3");
    // A busy machine can only make it seem slower, so the best of a few tries counts.
    let is_quick = |_| {
        let start = Instant::now();
        cluster.kill("n2");
        cluster.await_state(&client, "n2", NodeState::Down);
        let taken = start.elapsed();
        cluster.restart("n2");
        taken < Duration::from_secs(2)
    };
    assert!((0..5).any(is_quick));
}

#[test]
fn sixteen_spinning_processes_on_two_cores_expel_no_one() {
    // The threads and processes that this thread starts inherit its cores.
    let (allowed, mut two) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    (0..CpuSet::MAX_CPU)
        .filter(|&core| allowed.is_set(core))
        .take(2)
        .for_each(|core| two.set(core));
    sched_setaffinity(None, &two).unwrap();
    let cluster = Cluster::start(3, "--transport tcp");
    let _echo = echo_in_a_guest(&cluster);
    let load = Load::start(clients_everywhere(&cluster));

    let spin =
        || Process::spawn(cluster.program(Path::new("sh")).args(["-c", "while :; do :; done"]));
    let spinners = [(); 16].map(|()| spin());
    let start = Instant::now();
    while start.elapsed() < LEASE + Duration::from_secs(1) {
        load.await_round();
    }
    assert!(!spinners.iter().any(Process::has_exited));
    drop(spinners);
    // Every node holds a stripe or a client of the load, and an expulsion would end both.
    load.finish_unharmed();
    sched_setaffinity(None, &allowed).unwrap();
}

#[test]
fn an_expelled_guest_gives_new_clients() {
    let cluster = Cluster::start(1, "");
    let observer = cluster.attach("n1");
    let mut program = Actor::spawn(&cluster, &Door::attached(&cluster.dir(), "n1"), |parent| {
        let old = yonder::embed().unwrap().with_timeout(PATIENCE);
        let region = old.create("kept", 4).unwrap();
        region.write(0, b"kept").unwrap();
        let _held = (old.serve("desk").unwrap(), old.lock("lock").unwrap().acquire().unwrap());
        parent.say("ready");
        parent.expect("awake");
        // It asks at once, when its node may not know yet.
        let new = old.reconnect().unwrap();
        assert_ne!(new.id(), old.id());
        assert_same(&contents(&new.open("kept").unwrap()), b"kept");
        fails(region.write(0, b"late"), Fenced);
        let guard = new.lock("lock").unwrap().acquire().unwrap();
        assert_eq!(guard.dead_holder(), Some(old.id()));
        let service = new.serve("desk").unwrap();
        parent.say("serving");
        service.receive().unwrap().reply(b"back").unwrap();
    });
    program.expect("ready");
    let (target, _lock) = (observer.connect("desk").unwrap(), observer.lock("lock").unwrap());
    program.process().pause();
    until("the guest's expulsion", || members(&observer), |now| now == "n1 up");
    program.say("awake");
    program.process().signal(Signal::CONT);
    program.expect("serving");
    assert_same(&target.call(b"?").unwrap(), b"back");
    program.finish();
}

/// Nodes `n1`, with the directory, and `n2`, at the two ends of a cable.
fn two_hosts() -> (Network, Cluster) {
    let (network, mut cluster) = (Network::new(), Cluster::empty());
    let [near, far] = Network::ADDRESSES;
    let (program, join) = (binary(), format!("--join {near}:7400"));
    for (name, host, address, flags) in [("n1", 0, near, ""), ("n2", 1, far, &join)] {
        let words = ["ip", "netns", "exec", network.name(host), program.to_str().unwrap()];
        cluster.set_program(name, &words);
        cluster.launch_at(name, &format!("{address}:7400"), flags);
        cluster.await_ready(name);
    }
    (network, cluster)
}

#[test]
#[ignore = "needs root"]
fn root_cuts_a_node_off_and_it_rejoins_by_itself() {
    let (network, cluster) = two_hosts();
    let [inside, outside] = ["n1", "n2"].map(|name| cluster.attach(name));
    let lost = inside.create_with(8, &RegionOptions::named("lost").on(["n2"])).unwrap();
    let kept = outside.create_with(8, &RegionOptions::named("kept").on(["n1"])).unwrap();
    lost.write(0, b"on there").unwrap();
    kept.write(0, b"its last").unwrap();

    network.set_cable(false);
    let cut = Instant::now();
    let late = kept.with_timeout(Duration::from_millis(100)).write(0, b"too late");
    assert!(fails(late, TimedOut).may_have_happened());
    let under_way = thread::scope(|scope| {
        let write = scope.spawn(|| lost.write(0, b"in doubt"));
        assert_serves(&inside, "n1");
        write.join().unwrap()
    });
    // It ends with the lease, long before its own deadline.
    assert!(fails(under_way, Unreachable).may_have_happened());
    assert!(cut.elapsed() < 2 * LEASE, "{:?}", cut.elapsed());
    assert_eq!(members(&inside), "n1 up, n2 down");
    refused(lost.write(0, b"not sent"), Unreachable, "n2");

    network.set_cable(true);
    cluster.await_state(&inside, "n2", NodeState::Up);
    fails(kept.write(0, b"a zombie"), Fenced);
    refused(lost.read(0, &mut [0]), Stale, "n2");
    fails(inside.open("lost"), NotFound);
    let reborn = outside.reconnect().unwrap();
    assert_same(&contents(&reborn.open("kept").unwrap()), b"its last");
    assert_serves(&reborn, "n1");
    assert_serves(&inside, "n2");
}

/// It cannot tell its expulsion from the directory's absence, during which open locks go on.
#[test]
#[ignore = "needs root"]
fn root_a_node_that_is_cut_off_grants_only_low_numbers_and_guards_nothing() {
    let (network, cluster) = two_hosts();
    let [inside, outside] = ["n1", "n2"].map(|name| cluster.attach(name));
    let mut locks = (0..64).map(|number| outside.lock(&format!("lock{number}")).unwrap());
    let old = locks.find(|lock| lock.home() == "n2").unwrap();
    let ledger = outside.create_with(4, &RegionOptions::named("ledger").on(["n1"])).unwrap();
    ledger.write(0, b"good").unwrap();

    network.set_cable(false);
    cluster.await_state(&inside, "n2", NodeState::Down);
    let holder = inside.lock(old.name()).unwrap().acquire().unwrap();
    let outcast = old.acquire().unwrap();
    assert!(outcast.fencing_number() < holder.fencing_number());
    assert!(ledger.with_timeout(Duration::from_millis(100)).write(0, b"late").is_err());

    network.set_cable(true);
    cluster.await_state(&inside, "n2", NodeState::Up);
    fails(outcast.release(), Fenced);
    assert_same(&contents(&inside.open("ledger").unwrap()), b"good");
}

#[test]
fn settle_ends_with_the_holders_expulsion_and_its_late_work_is_lost_with_it() {
    let mut cluster = Cluster::start(2, "");
    cluster.add("far", "--transport tcp");
    let (local, remote) = (cluster.attach("n2"), cluster.attach("far"));
    let mapped = local.create_with(8, &RegionOptions::named("word").on(["n2"])).unwrap();
    let word = remote.open("word").unwrap();
    assert_eq!([mapped.fetch_add(0, 1).unwrap(), word.fetch_add(0, 1).unwrap()], [0, 1]);

    cluster.pause("n2");
    let late = word.with_timeout(Duration::from_millis(100)).fetch_add(0, 1);
    assert!(fails(late, TimedOut).may_have_happened());
    remote.settle().unwrap();
    // With the directory paused, the holder wakes and cannot learn of its expulsion.
    cluster.pause("n1");
    cluster.resume("n2");
    refused(word.fetch_add(0, 0), Unreachable, "n2");

    cluster.resume("n1");
    cluster.await_state(&remote, "n2", NodeState::Up);
    fails(mapped.fetch_add(0, 0), Fenced);
    refused(word.fetch_add(0, 0), Stale, "n2");
}
