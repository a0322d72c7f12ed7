//! Memory nodes that fail, come back, are added and are drained.

use yonder::NodeState;

use super::*;

designs!(lost_replicas_are_restored, nodes_are_added_and_drained, a_server_outlives_its_daemon);
designs!([sep, central]: a_paused_node_is_left_behind, writes_go_where_the_load_is_least);

fn lost_replicas_are_restored(design: Design) {
    let mut depot = Depot::with(4, "", &format!("--design {design} --on n2,n3,n4 --replicas 3"));
    let store = depot.open();
    store.put_many(&pairs(300, 1, 500)).unwrap();
    ["n2", "n3"].into_iter().for_each(|node| depot.cluster.kill(node));
    assert_has(&store, &pairs(300, 1, 500));
    store.put_many(&pairs(300, 2, 500)).unwrap();
    assert_eq!(depot.status().live_replicas, 1);

    // What the others have is out of date, so the store waits for the last.
    depot.cluster.kill("n4");
    depot.cluster.restart("n2");
    let trouble =
        |status: &Status| status.trouble.as_ref().is_some_and(|it| it.contains("back n4"));
    until("the cause", || depot.status(), trouble);
    let mut options = StoreOptions::default();
    options.timeout = std::time::Duration::from_millis(200);
    let opened = Store::open_with(&depot.cluster.attach("n1"), DEFAULT_NAME, &options);
    refused(opened, ErrorKind::TimedOut, "bring back n4");
    depot.cluster.restart("n4");
    depot.await_status("a second replica", |status| status.live_replicas == 2);
    depot.cluster.kill("n4");
    assert_has(&store, &pairs(300, 2, 500));
}

fn nodes_are_added_and_drained(design: Design) {
    let mut depot = Depot::start(design);
    let store = depot.open();
    store.put_many(&pairs(300, 1, 500)).unwrap();
    depot.cluster.run("store drain n2").fails(1, "add a node first");
    depot.cluster.run("store drain n1").fails(1, "has no node");
    depot.cluster.add("n4", "");
    depot.cluster.run("store add n4").fails(1, "--data");
    for (new, old) in [("n5", "n2"), ("n6", "n3")] {
        depot.cluster.add(new, "--data data");
        depot.cluster.run(&format!("store add {new}")).ok();
        depot.cluster.run(&format!("store drain {old}")).ok();
        assert_eq!(usage(&depot.cluster.attach("n1"), old).regions, 0);
        depot.cluster.kill(old);
        assert_eq!(depot.status().live_replicas, 2);
    }
    // Its flags still name the drained nodes.
    depot.serve();
    assert_has(&store, &pairs(300, 1, 500));
}

fn a_server_outlives_its_daemon(design: Design) {
    let mut depot = Depot::start(design);
    let store = depot.open();
    store.put_many(&pairs(50, 1, 100)).unwrap();
    depot.cluster.kill("n1");
    depot.cluster.restart("n1");
    assert_has(&store, &pairs(50, 1, 100));
    // This needs the server in every design.
    store.put("large", noise(1, 20 * MIB)).unwrap();

    depot.cluster.kill("n1");
    until("a warning", || depot.server().log(), |log| log.matches("recovering").count() > 1);
    depot.server().signal(Signal::TERM);
    depot.server().finish().ok();
}

/// A client of the paused node still has that node's memory mapped.
fn a_paused_node_is_left_behind(design: Design) {
    let depot = Depot::with(3, "", &format!("--design {design} --on n2,n3 --cache 1M"));
    let client = depot.cluster.attach("n1");
    let (store, cut_off) = (open(&client), open(&depot.cluster.attach("n2")));
    store.put_many(&pairs(50, 1, 100)).unwrap();
    assert_has(&cut_off, &pairs(50, 1, 100));
    depot.cluster.pause("n2");
    depot.cluster.await_state(&client, "n2", NodeState::Down);
    store.put_many(&pairs(50, 2, 100)).unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| assert_has(&cut_off, &pairs(50, 2, 100)));
        // It would have had its stale answers by the time that the node is back.
        depot.await_status("one replica", |status| status.live_replicas == 1);
        depot.cluster.resume("n2");
        reader.join().unwrap();
    });
    depot.await_status("both replicas", |status| status.live_replicas == 2);
}

fn writes_go_where_the_load_is_least(design: Design) {
    let flags = format!("--design {design} --on n2,n3 --replicas 1 --no-persist");
    let depot = Depot::with(3, "--transport tcp", &flags);
    let (operator, store) = (depot.cluster.attach("n1"), depot.open());
    let traffic = |bytes: fn(&yonder::Traffic) -> u64| {
        let links = operator.reports().unwrap().remove(0).links;
        let to =
            |node| links.iter().filter(move |it| it.peer.as_deref() == Some(node) && !it.calls);
        ["n2", "n3"].map(|node| to(node).map(|link| bytes(&link.traffic)).sum::<u64>())
    };
    let during = |bytes, work: &dyn Fn()| {
        let before = traffic(bytes);
        work();
        let after = traffic(bytes);
        [after[0] - before[0], after[1] - before[1]]
    };
    store.put("hot", [0; 1000]).unwrap();
    let heat = || drop(store.get_many(&["hot"; 2000]).unwrap());
    let reads = during(|it| it.bytes_read, &heat);
    let (hot, cold) = if reads[0] > reads[1] { (0, 1) } else { (1, 0) };
    let put = || (0..20).for_each(|key| (heat(), store.put([key], [0; 20_000]).unwrap()).1);
    let writes = during(|it| it.bytes_written, &put);
    assert!(writes[cold] > 3 * writes[hot], "{writes:?} beside {reads:?}");
}

#[test]
fn a_coordinator_spreads_reads_over_replicas_or_keeps_them_in_its_cache() {
    for (cache, is_read) in [("0", true), ("1M", false)] {
        let depot = Depot::with(
            3,
            "--transport tcp",
            &format!("--design central --on n2,n3 --cache {cache}"),
        );
        let (operator, store) = (depot.cluster.attach("n1"), depot.open());
        let read = || {
            let links = operator.reports().unwrap().remove(0).links.into_iter();
            links.filter(|it| !it.calls).map(|it| it.traffic.bytes_read).collect::<Vec<_>>()
        };
        store.put("hot", [1; 10_000]).unwrap();
        let before = read();
        (0..200).for_each(|_| assert_eq!(store.get("hot").unwrap().unwrap(), [1; 10_000]));
        let shares: Vec<_> = read().iter().zip(before).map(|it| (it.0 - it.1) / 10_000).collect();
        assert_eq!(shares.len(), 2);
        assert!(
            shares.iter().all(|&share| if is_read { share > 60 } else { share < 3 }),
            "{shares:?}"
        );
    }
}

#[test]
fn a_direct_store_needs_its_server_only_to_grow() {
    let mut depot = Depot::start(Design::Direct);
    depot.server().signal(Signal::TERM);
    depot.server().finish().ok();
    let store = depot.open();
    store.put_many(&pairs(100, 1, 100)).and(store.delete("key 99")).unwrap();
    assert_has(&depot.open(), &pairs(99, 1, 100));
    let large = noise(1, 20 * MIB);
    refused(store.put("large", &large), ErrorKind::OutOfMemory, "run `yonder store serve`");
    depot.serve();
    store.put("large", &large).unwrap();
}

#[test]
fn a_store_in_memory_outlasts_a_plain_drain() {
    let mut depot = Depot::with(3, "", "--on n2,n3 --replicas 1 --no-persist");
    let store = depot.open();
    store.put_many(&pairs(100, 1, 100)).unwrap();
    depot.cluster.run("drain n2").ok();
    depot.cluster.kill("n2");
    depot.serve();
    assert_has(&store, &pairs(100, 1, 100));
}
