//! Which manifest counts, when the directory, the folder and the nodes disagree.

use super::server_steps::serve_until_step;
use super::*;

/// Only `n3`, which is down, has the last value of `key`. The directory is new.
fn with_an_overtaken_folder() -> Depot {
    let mut depot = Depot::start(Design::Sep);
    let is_noted = || depot.cluster.read("first/store.manifest");
    let (before, standby, store) = (is_noted(), depot.standby(), depot.open());
    store.put("key", "old").unwrap();
    until("word of the standby", is_noted, |now| *now != before);
    depot.server = None;
    depot.cluster.kill("n2");
    standby.line_after("store default ready");
    store.put("key", "new").unwrap();
    drop(standby);
    depot.cut_power();
    depot.cluster.start_over(2);
    depot
}

/// The directory knows nothing of the chunk that has `large`. Only `n1` is up.
fn with_an_outdated_directory() -> Depot {
    let mut depot = Depot::start(Design::Sep);
    depot.server().signal(Signal::TERM);
    depot.server().finish().ok();
    let journal = depot.cluster.read("cluster/directory.journal");
    depot.serve();
    depot.open().put("large", noise(1, 9 * MIB)).unwrap();
    depot.cut_power();
    std::fs::create_dir(depot.cluster.dir()).unwrap();
    depot.cluster.write("cluster/directory.journal", &journal);
    depot.cluster.launch("n1", "--data data --forget-members");
    depot.cluster.await_ready("n1");
    depot
}

/// Starts a server, and these nodes just after it has looked for copies of the manifest.
fn serve_just_before(depot: &mut Depot, nodes: &[&str]) -> Actor {
    let door = Door::attached(&depot.cluster.dir(), "n1");
    let mut server = Actor::spawn(&depot.cluster, &door, serve_until_step);
    server.say("look");
    until("its look", || server.process().is_paused(), |&is_paused| is_paused);
    nodes.iter().for_each(|node| depot.cluster.add(node, "--data data"));
    server.process().signal(Signal::CONT);
    server.expect("started");
    server
}

#[test]
fn a_folder_that_a_standby_has_overtaken_waits_for_every_node() {
    let mut depot = with_an_overtaken_folder();
    let server = depot.spawn_server("first", "");
    until("a warning", || server.log(), |log| log.contains("n3 is not up, and another server"));
    depot.cluster.add("n3", "--data data");
    server.line_after("store default ready");
    assert_eq!(depot.open().get("key").unwrap().unwrap(), b"new");
}

#[test]
fn a_late_node_outranks_an_overtaken_folder() {
    let mut depot = with_an_overtaken_folder();
    let _server = serve_just_before(&mut depot, &["n3"]);
    assert_eq!(depot.open().get("key").unwrap().unwrap(), b"new");
}

#[test]
fn an_outdated_directory_does_not_outrank_the_copies() {
    let mut depot = with_an_outdated_directory();
    ["n2", "n3"].into_iter().for_each(|node| depot.cluster.add(node, "--data data"));
    depot.serve();
    assert_same(&depot.open().get("large").unwrap().unwrap(), &noise(1, 9 * MIB));
}

#[test]
fn late_nodes_outrank_an_outdated_directory() {
    let mut depot = with_an_outdated_directory();
    std::fs::remove_dir_all(depot.cluster.path("first")).unwrap();
    let _server = serve_just_before(&mut depot, &["n2", "n3"]);
    assert_same(&depot.open().get("large").unwrap().unwrap(), &noise(1, 9 * MIB));
}

#[test]
fn no_second_store_is_made_on_late_nodes() {
    let mut depot = Depot::start(Design::Sep);
    depot.open().put("key", "value").unwrap();
    depot.cut_power();
    std::fs::remove_dir_all(depot.cluster.path("first")).unwrap();
    depot.cluster.start_over(1);
    let _server = serve_just_before(&mut depot, &["n2", "n3"]);
    assert_eq!(depot.open().get("key").unwrap().as_deref(), Some(&b"value"[..]));
}

#[test]
fn a_node_with_another_history_stops_the_store_and_keeps_its_data() {
    let mut depot = Depot::start(Design::Sep);
    depot.server = None;
    depot.cluster.kill("n2");
    let second = depot.spawn_server("second", "");
    second.line_after("store default ready");
    depot.open().put("key", "only on n3").unwrap();
    drop(second);
    depot.cut_power();

    // Nothing tells the first folder that it is out of date.
    depot.cluster.start_over(2);
    depot.serve();
    depot.cluster.add("n3", "--data data");
    until(
        "the cause",
        || depot.server().log(),
        |log| log.contains("node n3 has data that another"),
    );
    depot.cut_power();
    std::fs::remove_dir_all(depot.cluster.path("data/n2")).unwrap();
    depot.cluster.start_over(3);
    let second = depot.spawn_server("second", "");
    second.line_after("store default ready");
    assert_eq!(depot.open().get("key").unwrap().unwrap(), b"only on n3");
}
