//! A server, its daemon or the directory fails.

use super::*;

const KEYS: usize = 600;
const UNAVAILABLE: &str = "SERVER_ERROR the key's server is unavailable";

/// Waits until every key can be stored again.
#[track_caller]
fn await_stores(client: &mut Memcache, numbers: &[usize], len: usize) {
    for &number in numbers {
        until("a store", || client.set(&key(number), &value(number, len)), |it| it == "STORED");
    }
}

#[test]
fn a_crash_costs_only_that_servers_partitions() {
    let cluster = Cluster::start(3, "");
    // With such a lease, only knowing that the process has ended can free its partitions.
    let [first, second, third] = fleet(&cluster, "--lease 600");
    let (mut client, (lost, kept)) = (first.connect(), keys_of(&third, KEYS));
    client.fill(0..KEYS, 10);
    let cas = client.ask(&format!("mg {} c", key(lost[0])));
    drop(third);
    assert_eq!(client.hits(0..KEYS, 10), kept.len());
    await_shares(&cluster, &[6, 6]);
    await_stores(&mut client, &lost, 10);
    assert_eq!(second.connect().hits(0..KEYS, 10), KEYS);
    assert!(client.ask(&format!("mg {} c", key(lost[0]))) > cas, "an old CAS value could match");
}

#[test]
fn a_sole_server_restarts_at_once_on_its_port() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "--lease 600");
    let (mut client, address) = (server.connect(), server.address.clone());
    client.fill(0..10, 10);
    drop(server);
    let line = format!("cache serve --listen {address} --partitions 5");
    let server = Server::ready(Process::spawn(&mut cluster.command(&line)));
    server.connect().fill(5..KEYS, 10);
    assert_eq!(server.connect().hits(0..KEYS, 10), KEYS - 5);
}

#[test]
fn a_paused_server_brings_no_old_value_back() {
    let cluster = Cluster::start(2, "");
    let first = Server::start(&cluster, "n1", "--partitions 12");
    let second = Server::start(&cluster, "n2", "--lease 3");
    await_shares(&cluster, &[6, 6]);
    let (mut client, mut sleeper) = (first.connect(), second.connect());
    await_stores(&mut client, &Vec::from_iter(0..KEYS), 10);
    second.pause();
    await_shares(&cluster, &[12]);
    client.fill(0..KEYS, 20);
    // These are the first thing that it sees on waking.
    (0..KEYS).for_each(|number| sleeper.send(format!("get {}\r\n", key(number))));
    second.signal(Signal::CONT);
    (0..KEYS)
        .flat_map(|_| sleeper.values())
        .for_each(|(key, value)| assert_eq!(value.len(), 20, "{key}"));
    await_shares(&cluster, &[6, 6]);
    assert_eq!(sleeper.hits(0..KEYS, 20), KEYS);
}

#[test]
fn serving_stops_without_the_directory_and_goes_on_with_every_key() {
    let mut cluster = Cluster::start(2, "");
    let server = Server::start(&cluster, "n2", "--partitions 12 --lease 3");
    let mut client = server.connect();
    client.fill(0..KEYS, 10);
    cluster.kill("n1");
    until("the lease's end", || client.set("probe", b""), |reply| reply == UNAVAILABLE);
    assert_eq!((client.hits(0..KEYS, 10), client.stat("yonder_serving")), (0, 0));
    assert_eq!(client.ask("flush_all"), "SERVER_ERROR some partitions could not be flushed");
    cluster.restart("n1");
    until("the keys", || client.hits(0..KEYS, 10), |&hits| hits == KEYS);
}

#[test]
fn a_daemons_restart_loses_no_key() {
    let mut cluster = Cluster::start(2, "");
    let [first, second] = fleet(&cluster, "--lease 60");
    let mut client = first.connect();
    client.fill(0..KEYS, 10);
    cluster.kill("n2");
    cluster.restart("n2");
    until("the keys", || client.hits(0..KEYS, 10), |&hits| hits == KEYS);
    second.leave();
    assert_eq!(client.hits(0..KEYS, 10), KEYS);
}

#[test]
fn with_etcd_it_outlives_the_directorys_node() {
    let etcd = Etcd::start(1, "");
    let mut cluster = Cluster::start_in_etcd(2, &etcd.flags());
    let server = Server::start(&cluster, "n2", "--partitions 12 --lease 20");
    let mut client = server.connect();
    client.fill(0..KEYS, 10);
    cluster.kill("n1");
    // A new server can start only once another node serves the directory.
    eventually("a directory", || cluster.attach("n2").records().get("probe"));
    let successor = Server::start(&cluster, "n2", "");
    server.leave();
    assert_eq!(successor.connect().hits(0..KEYS, 10), KEYS);
}

/// Kills one end of a large move at a random moment, while the other is asked for its keys.
fn a_death_in_mid_move(victim: usize) {
    const MANY: usize = 20_000;
    let cluster = Cluster::start(2, "--transport tcp");
    let mut servers =
        vec![Server::start(&cluster, "n1", "--partitions 1"), Server::start(&cluster, "n2", "")];
    for round in 0..4 {
        let len = 1000 + round;
        eventually("a move", || {
            Some(cluster.run("cache move 0 --to n1").code).filter(|&it| it == Some(0)).ok_or(())
        });
        servers[0].connect().fill(0..MANY, len);
        let mut client = servers[1 - victim].connect();
        let mover = Process::spawn(&mut cluster.command("cache move 0 --to n2"));
        // The target has the partition, though hardly its pages, once it counts it.
        let mut target = servers[1].connect();
        while round > 0 && target.stat("yonder_partitions") == 0 {
            assert!(!mover.has_exited() || target.stat("yonder_partitions") == 1);
        }
        std::thread::sleep(std::time::Duration::from_millis(
            rng(round as u64).u64(..=4 * round as u64),
        ));
        drop(servers.remove(victim));
        client.hits((0..MANY).rev().step_by(7), len);
        await_stores(&mut client, &[MANY], len);
        // Whatever has survived is right, and whole.
        until("all or nothing", || client.hits(0..MANY, len), |hits| [0, MANY].contains(hits));
        let _ = mover.finish();
        servers.insert(victim, Server::start(&cluster, ["n1", "n2"][victim], ""));
    }
}

#[test]
fn a_sources_death_in_mid_move_does_not_harm_the_target() {
    a_death_in_mid_move(0);
}

#[test]
fn a_targets_death_in_mid_move_does_not_harm_the_source() {
    a_death_in_mid_move(1);
}

#[test]
fn a_move_to_a_silent_server_fails_and_keeps_the_keys() {
    let cluster = Cluster::start(2, "");
    let first = Server::start(&cluster, "n1", "--partitions 1");
    let second = Server::start(&cluster, "n2", "--lease 600");
    let mut client = first.connect();
    client.fill(0..KEYS, 10);
    second.pause();
    let mover = Process::spawn(&mut cluster.command("cache move 0 --to n2"));
    until("the move's end", || assert_eq!(client.hits(0..KEYS, 10), KEYS), |()| mover.has_exited());
    mover.finish().fails(1, "cannot move partition 0");
    second.signal(Signal::CONT);
    first.leave();
    assert_eq!(second.connect().hits(0..KEYS, 10), KEYS);
}

#[test]
fn a_silent_server_holds_up_no_request_for_long_and_no_hand_over() {
    let cluster = Cluster::start(3, "");
    let [first, second, third] = fleet(&cluster, "--lease 600");
    let (mut client, (silent, others)) = (first.connect(), keys_of(&second, KEYS));
    client.fill(0..KEYS, 10);
    second.pause();
    assert_eq!(client.hits(0..KEYS, 10), others.len());
    // Once it is known to be silent, nothing is sent to wait there.
    let forwarded = client.stat("yonder_forwarded");
    assert_eq!(client.set(&key(silent[0]), b""), UNAVAILABLE);
    assert_eq!(client.stat("yonder_forwarded"), forwarded);
    first.leave();
    let mut client = third.connect();
    assert_eq!(client.hits(others.clone(), 10), others.len());
    second.signal(Signal::CONT);
    until("the keys", || client.hits(0..KEYS, 10), |&hits| hits == KEYS);
}

#[test]
fn leaving_with_no_lease_says_that_keys_are_lost() {
    let mut cluster = Cluster::start(2, "");
    let _other = Server::start(&cluster, "n1", "--partitions 12");
    let server = Server::start(&cluster, "n2", "--lease 3");
    await_shares(&cluster, &[6, 6]);
    cluster.kill("n1");
    until("the lease's end", || server.connect().stat("yonder_serving"), |&it| it == 0);
    server.signal(Signal::TERM);
    let outcome = server.finish();
    assert_eq!(outcome.code, Some(1));
    assert_mentions(&outcome.stderr, "not handed over");
}
