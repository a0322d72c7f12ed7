//! Partitions move, and clients notice nothing.

use std::os::unix::process::CommandExt;

use super::load::Load;
use super::*;

fn moves_lose_nothing(link: Link) {
    let (cluster, partitions) = (Cluster::start(2, &link.flags()), scaled(12, 2));
    let flags = format!("--partitions {partitions} --lease 60 --threads {}", scaled(2, 1));
    let servers = ["n1", "n2"].map(|node| Server::start(&cluster, node, &flags));
    await_shares(&cluster, &[partitions / 2; 2]);
    let load = Load::start(&servers[0].address);
    load.aim(&servers);
    for node in ["n1", "n2"].repeat(3).into_iter().take(scaled(6, 1)) {
        cluster.run(&format!("cache drain {node}")).ok();
        assert!(of_servers(&status(&cluster), "partitions").contains(&partitions));
        cluster.run(&format!("cache move 0 --to {node}")).ok();
    }
    load.finish();
}

#[test]
fn moves_lose_nothing_over_tcp() {
    moves_lose_nothing(Link::Tcp);
}

#[test]
#[ignore = "needs a verbs device"]
fn moves_lose_nothing_over_verbs() {
    moves_lose_nothing(Link::Verbs);
}

#[test]
fn without_userfaultfd_partitions_are_copied_first() {
    let cluster = Cluster::start(2, "--transport tcp");
    let first = Server::start(&cluster, "n1", "--partitions 12");
    let load = Load::start(&first.address);
    let mut command = cluster.command("cache serve -p 0 --via n2");
    let forbid = || {
        forbid_userfaultfd();
        Ok(())
    };
    // SAFETY: the hook only makes system calls.
    let second = Server::ready(Process::spawn(unsafe { command.pre_exec(forbid) }));
    load.aim([&second]);
    first.leave();
    load.finish();
    assert_mentions(&second.log(), "userfaultfd is forbidden");
}

#[test]
fn it_grows_from_one_server_to_four_and_shrinks_back_under_a_checking_load() {
    let cluster = Cluster::start(4, "");
    let mut servers = vec![Server::start(&cluster, "n1", "")];
    servers[0].connect().fill(0..50_000, 128);
    let load = Load::start(&servers[0].address);
    for node in ["n2", "n3", "n4"] {
        servers.push(Server::start(&cluster, node, ""));
        load.aim(&servers);
    }
    await_shares(&cluster, &[32; 4]);
    // The first leaves first, so that the last has none of its partitions from the start.
    for _ in 0..2 {
        load.aim(&servers[1..]);
        servers.remove(0).leave();
    }
    cluster.run("cache drain n3").ok();
    load.aim(&servers[1..]);
    drop(servers.remove(0));
    await_shares(&cluster, &[128]);
    load.finish();
    assert_eq!(servers[0].connect().hits(0..50_000, 128), 50_000);
}

#[test]
fn servers_that_join_at_once_get_even_shares() {
    let cluster = Cluster::start(1, "");
    let line = "cache serve --listen 127.0.0.1:0 --partitions 48 --threads 1";
    let start = || Process::spawn(&mut cluster.command(line));
    let mut servers = vec![Server::ready(start())];
    // Each wave takes from servers that have finished taking, and so could not mend a mistake.
    for count in [4, 8, 12] {
        let wave: Vec<_> = (servers.len()..count).map(|_| start()).collect();
        servers.extend(wave.into_iter().map(Server::ready));
        await_shares(&cluster, &vec![48 / count as u64; count]);
    }
}

#[test]
fn times_cas_values_flags_and_a_pending_flush_move_too() {
    let cluster = Cluster::start(2, "");
    let [first, second] = fleet(&cluster, "");
    cluster.run("cache drain n2").ok();
    let mut client = first.connect();
    assert_eq!(client.ask("ms kept 1 F4294967295 T1000\r\nx"), "HD");
    assert_eq!(client.ask("md kept I"), "HD");
    let cas = client.ask("mg kept c").split(' ').nth(1).unwrap().to_owned();
    cluster.run("cache move 0 --to n2").ok();
    cluster.run("cache drain n1").ok();

    let mut client = second.connect();
    assert_eq!(client.ask("mg kept c f h"), format!("HD {cas} f4294967295 h1 Z X"));
    let ttl: u64 = client.ask("mg kept t").split(' ').nth(1).unwrap()[1..].parse().unwrap();
    assert!((800..=1000).contains(&ttl), "{ttl}");
    assert_eq!(client.ask(&format!("cas kept 0 0 1 {}\r\ny", &cas[1..])), "STORED");
    assert_eq!(client.ask(&format!("cas kept 0 0 1 {}\r\nz", &cas[1..])), "EXISTS");

    // The server that takes them over was not there when the flush was ordered.
    client.fill(0..200, 10);
    first.leave();
    assert_eq!(client.ask("flush_all 3"), "OK");
    let third = Server::start(&cluster, "n1", "");
    second.leave();
    let mut client = third.connect();
    until("the flush", || client.hits(0..200, 10), |&hits| hits == 0);
    client.fill(0..200, 10);
    assert_eq!(client.hits(0..200, 10), 200);
}

#[test]
fn a_flush_at_one_server_empties_all() {
    let cluster = Cluster::start(2, "");
    let [first, second] = fleet(&cluster, "");
    let mut client = first.connect();
    client.fill(0..200, 10);
    client.send("flush_all noreply\r\n");
    client.fill(100..150, 10);
    assert_eq!(second.connect().hits(0..200, 10), 50);
}

#[test]
fn a_client_that_follows_the_map_is_never_forwarded() {
    let cluster = Cluster::start(2, "");
    let [first, second] = fleet(&cluster, "");
    let (own, others) = keys_of(&first, 500);
    first.connect().fill(own.clone(), 10);
    second.connect().fill(others.clone(), 10);
    assert_eq!([&first, &second].map(|it| it.connect().stat("yonder_forwarded")), [0, 0]);
    assert_eq!(of_servers(&status(&cluster), "items"), [own.len() as u64, others.len() as u64]);
    assert_eq!(first.connect().hits(0..500, 10), 500);
    assert_eq!(first.connect().stat("yonder_forwarded"), others.len());
}

#[test]
fn large_values_are_forwarded_in_order() {
    let cluster = Cluster::start(2, "--transport tcp");
    let [first, second] = fleet(&cluster, "");
    let mut client = first.connect();
    (0..20).for_each(|number| {
        assert_eq!(client.set(&key(number), &value(number, 1_000_000)), "STORED")
    });
    assert_eq!(second.connect().hits((0..20).chain(0..20), 1_000_000), 40);
}

#[test]
fn balance_moves_hot_partitions_and_then_rests() {
    let mut cluster = Cluster::start(3, "");
    let [first, _second] = fleet(&cluster, "");
    let (hot, _) = keys_of(&first, 4000);
    let mut client = first.connect();
    client.fill(hot.clone(), 10);
    let mut heat = || (0..10).for_each(|_| assert_eq!(client.hits(hot.clone(), 10), hot.len()));
    heat();
    let moves = cluster.run("cache balance").text();
    assert_eq!(moves.matches("from n1 to n2").count(), 3, "{moves}");
    heat();
    assert_eq!(cluster.run("cache balance").text(), "");

    let balancer = Process::spawn(&mut cluster.command("cache balance --continuous --via n3"));
    let (hot, _) = keys_of(&first, 4000);
    let mut heat = || (client.hits(hot.clone(), 10), balancer.output());
    let (_, said) = until("a move", &mut heat, |(_, said)| said.contains("from n1 to n2"));
    assert!(!said.contains("from n2"), "{said}");

    // It outlasts its daemon.
    cluster.kill("n3");
    cluster.restart("n3");
    cluster.run("cache drain n2").ok();
    cluster.run("cache move 0 --to n2").ok();
    let moves = balancer.output().lines().count();
    let heat = || (client.hits(0..4000, 10), balancer.output().lines().count());
    until("another move", heat, |&(_, now)| now > moves);
    balancer.signal(Signal::TERM);
    balancer.finish().ok();
}

#[test]
fn shares_follow_memory() {
    let cluster = Cluster::start(2, "");
    let _small = Server::start(&cluster, "n1", "--partitions 12 -m 8");
    let _large = Server::start(&cluster, "n2", "-m 24");
    await_shares(&cluster, &[3, 9]);
    cluster.run("cache drain n2").ok();
    cluster.run("cache move 0 --to n2").ok();
    cluster.run("cache balance").ok();
    await_shares(&cluster, &[3, 9]);
}

#[test]
fn servers_that_are_all_told_to_leave_do() {
    let cluster = Cluster::start(3, "");
    let servers: [_; 3] = fleet(&cluster, "");
    servers.iter().for_each(|server| server.signal(Signal::TERM));
    servers.iter().for_each(|server| assert!(server.finish().text().starts_with("cache ready")));
    cluster.run("cache status").fails(1, "no server");
}

#[test]
fn nodes_with_no_memory_forward_all_but_large_values_and_say_so() {
    let cluster = Cluster::start(2, "--memory 0");
    let [first, _second] = fleet(&cluster, "");
    let (mut client, (_, remote)) = (first.connect(), keys_of(&first, 500));
    client.fill(0..500, 5000);
    assert_mentions(&client.set(&key(remote[0]), &[0; 100_000]), "SERVER_ERROR");
    assert_mentions(&first.log(), "--memory");
    assert_eq!(client.hits(0..500, 5000), 500);
}
