//! Durable regions. A node that is killed loses what was not persisted, as it would with the power.

mod files;

use yonder::{Access, ErrorKind, NodeState, RegionOptions};

use crate::harness::*;

cases!(on [shm, tcp, verbs]: only_persisted_bytes_come_back);

fn durable(name: &str, nodes: &[&str]) -> RegionOptions {
    RegionOptions::named(name).on(nodes.iter().copied()).durable()
}

fn only_persisted_bytes_come_back(setup: Setup) {
    let mut cluster = Cluster::start(3, &format!("{} --data data", setup.link.flags()));
    let (size, client) = (scaled(40 * MIB, MIB) + 5, setup.door(&cluster, "n1").open().1);
    let region = client.create_with(size as u64, &durable("wide", &["n2", "n3"])).unwrap();
    client.create_with(0, &durable("empty", &["n2"])).unwrap().persist(0, 0).unwrap();
    client.create_with(8, &durable("freed", &["n2", "n3"])).unwrap().free().unwrap();
    let mut expected = noise(1, size);
    region.write(0, &expected).and_then(|()| region.persist(0, size as u64)).unwrap();
    // Every other word, and more of them than one step takes.
    let changed = noise(2, 80_000);
    region.write(0, &changed).unwrap();
    let words: Vec<_> = (0..80_000).step_by(16).map(|at| at + 1..at + 2).collect();
    region.persist_ranges(&words).unwrap();
    (0..80_000).filter(|at| at % 16 < 8).for_each(|at| expected[at] = changed[at]);

    drop((region, client));
    cluster.cut_power();
    cluster.start_over(3);
    let client = setup.door(&cluster, "n1").open().1;
    assert_eq!(names(&client), ["empty", "wide"]);
    let region = client.open("wide").unwrap();
    assert!(region.is_durable() && region.info().unwrap().durable);
    assert_eq!(region.placement()[0].link, Some(setup.link.kind()));
    assert_same(&contents(&region), &expected);
    region.free().and_then(|()| client.free("empty")).unwrap();
    assert_eq!(files::of(&cluster, "n2", ""), [cluster.path("data/n2/lock")]);
}

#[test]
fn a_free_that_another_has_beaten_finds_nothing() {
    let cluster = Cluster::start(2, "--data data");
    let clients = ["n1", "n2", "n1", "n2"].map(|node| cluster.attach(node));
    for name in (0..20).map(|round| round.to_string()) {
        clients[0].create_with(8, &durable(&name, &["n2"])).unwrap();
        let free = |client: &yonder::Client| match client.free(&name) {
            Ok(()) => {}
            refusal => drop(fails(refusal, ErrorKind::NotFound)),
        };
        std::thread::scope(|scope| clients.iter().for_each(|it| drop(scope.spawn(|| free(it)))));
    }
    assert_eq!(names(&clients[0]), [""; 0]);
}

#[test]
fn rights_come_back_and_change_only_while_all_holders_are_up() {
    let flags = "--data data --config yonder.toml";
    let mut cluster = Cluster::empty();
    cluster.write("yonder.toml", b"tenants.bob.socket_dir = 'bob'\ntenants.eve.socket_dir = 'eve'");
    cluster.launch("n1", flags);
    cluster.await_ready("n1");
    ["n2", "n3"].into_iter().for_each(|node| cluster.add(node, flags));
    let client = cluster.attach("n1");
    let name = format!("{}/shared", client.tenant());
    let region = client.create_with(1 << 20, &durable("shared", &["n2", "n3"])).unwrap();
    region.grant("bob", Access::Read).and(region.grant("eve", Access::Write)).unwrap();
    cluster.kill("n3");
    cluster.await_state(&client, "n3", NodeState::Down);
    refused(region.revoke("eve"), ErrorKind::Unreachable, "node n3 holds a part");
    cluster.restart("n3");
    region.revoke("eve").unwrap();

    cluster.cut_power();
    cluster.start_over(3);
    let open = |tenant| Door::attached(&cluster.path(tenant), "n1").open().1.open(&name);
    refused(open("eve"), ErrorKind::PermissionDenied, "lacks");
    let region = open("bob").unwrap();
    assert_same(&contents(&region), &vec![0; MIB]);
    refused(region.persist(0, 8), ErrorKind::PermissionDenied, "write permission");
    refused(region.free(), ErrorKind::PermissionDenied, "master permission");
}

#[test]
fn a_handle_never_takes_lost_writes_for_persisted() {
    let mut cluster = Cluster::start(3, "--data data");
    let client = cluster.attach("n1");
    let old = client.create_with(8 * 4096, &durable("r", &["n2", "n3"])).unwrap();
    old.write(0, &[1; 8192]).and_then(|()| old.persist(0, 8192)).unwrap();
    old.write(0, &[2; 8192]).unwrap();
    cluster.kill("n2");
    cluster.restart("n2");
    let new = client.open("r").unwrap();
    old.info().unwrap();
    fails(old.persist(0, 8), ErrorKind::Stale);
    fails(old.read(0, &mut [0]), ErrorKind::Stale);
    // The other node's part goes on.
    old.persist(4096, 8).unwrap();
    assert_same(&contents(&new)[..8192], &[[1; 4096], [2; 4096]].concat());
}

#[test]
fn an_expelled_node_reads_its_regions_again() {
    let cluster = Cluster::start(2, "--data data --memory 8M");
    let client = cluster.attach("n1");
    let region = client.create_with(6 << 20, &durable("r", &["n2"])).unwrap();
    region.write(0, b"persisted").and_then(|()| region.persist(0, 9)).unwrap();
    region.write(0, b"forgotten").unwrap();
    cluster.pause("n2");
    cluster.await_state(&client, "n2", NodeState::Down);
    cluster.resume("n2");
    let region = eventually("the region's return", || client.open("r"));
    assert_same(&contents(&region)[..9], b"persisted");
}

#[test]
fn a_region_whose_name_was_taken_waits_for_it() {
    let mut cluster = Cluster::start(2, "--data data");
    cluster.write("old", b"old");
    cluster.run("region put r old --on n2 --durable").ok();
    assert_mentions(&cluster.run("region ls").text(), "durable");
    cluster.stop("n2").ok();
    cluster.run("region create r 1 --on n1").ok();
    cluster.run("region put r old --durable").fails(1, "is not durable");
    cluster.restart("n2");
    until("a warning", || cluster.process("n2").log(), |log| log.contains("taken its name"));
    assert_eq!(cluster.run("region get r").ok(), [0]);
    cluster.run("region rm r").ok();
    until("its return", || cluster.run("region get r").stdout, |bytes| bytes == b"old");
}

#[test]
fn what_cannot_be_durable_is_refused() {
    let mut cluster = Cluster::start(1, "");
    let client = cluster.attach("n1");
    let anywhere = RegionOptions::named("r").durable();
    refused(client.create_with(8, &anywhere), ErrorKind::Unsupported, "--data");
    cluster.add("n2", "--data data --memory 64M");
    refused(client.create_with(8, &durable("r", &["n1"])), ErrorKind::Unsupported, "n1");
    for options in [RegionOptions::new().durable(), anywhere.clone().tied_to_client()] {
        refused(client.create_with(8, &options), ErrorKind::InvalidInput, "must have a name");
    }
    refused(client.publish(client.buffer(8).unwrap(), &anywhere), ErrorKind::InvalidInput, "copy");
    refused(client.create("v", 8).unwrap().persist(0, 8), ErrorKind::Unsupported, "not created");

    let region = client.create_with(8, &anywhere).unwrap();
    assert_eq!(region.info().unwrap().nodes, ["n2"]);
    refused(region.persist(1, 8), ErrorKind::OutOfRange, "out of range");
    refused(region.persist(1, u64::MAX), ErrorKind::OutOfRange, "out of range");
    refused(region.move_to("n1"), ErrorKind::Unsupported, "stays with its files");
    cluster.run("drain n2").fails(1, "stays with its files");
}
