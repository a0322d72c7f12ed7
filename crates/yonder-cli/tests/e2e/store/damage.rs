//! Files that were damaged while the store was down.

use std::fs;
use std::os::unix::fs::FileExt;

use super::*;

designs!(one_whole_replica_is_enough_and_none_is_an_error);

/// Flips a bit `before` bytes ahead of each copy of `text` in a node's files. Doing so again undoes it.
fn flip(depot: &Depot, node: &str, text: &[u8], before: usize) {
    let mut flipped = 0;
    for entry in fs::read_dir(depot.cluster.path("data").join(node)).unwrap() {
        let path = entry.unwrap().path();
        let (bytes, file) = (fs::read(&path).unwrap(), fs::File::options().write(true).open(path));
        // Records start at multiples of 64.
        for at in (HEADER_LEN..bytes.len()).step_by(64).filter(|&at| bytes[at..].starts_with(text))
        {
            let at = at + text.len() - before;
            file.as_ref().unwrap().write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
            flipped += 1;
        }
    }
    assert!(flipped > 0);
}

const HEADER_LEN: usize = 56;

fn stop(depot: &mut Depot) {
    depot.server().signal(Signal::TERM);
    depot.server().finish().ok();
    depot.cut_power();
}

fn one_whole_replica_is_enough_and_none_is_an_error(design: Design) {
    let mut depot = Depot::start(design);
    depot.open().put_many(&[("precious", "value"), ("other", "value")]).unwrap();
    // Each is mended from the other in turn.
    for node in ["n2", "n3"] {
        stop(&mut depot);
        flip(&depot, node, b"precious", 0);
        depot.start_over();
        assert_eq!(depot.open().get("precious").unwrap().unwrap(), b"value");
    }

    stop(&mut depot);
    let header = (design != Design::Direct).then_some((20, "header is damaged"));
    for (before, cause) in header.into_iter().chain([(0, "key \"precious\" is damaged")]) {
        ["n2", "n3"].into_iter().for_each(|node| flip(&depot, node, b"precious", before));
        depot.cluster.start_over(3);
        depot.spawn_server("first", "").finish().fails(1, cause);
        if before > 0 {
            depot.cut_power();
            ["n2", "n3"].into_iter().for_each(|node| flip(&depot, node, b"precious", before));
        }
    }
    let server = depot.spawn_server("first", "--accept-loss");
    server.line_after("store default ready");
    let values = depot.open().get_many(&["precious", "other"]).unwrap();
    assert_eq!(values, [None, Some(b"value".into())]);
}

#[test]
fn a_manifest_has_two_slots_and_a_lost_node_can_be_given_up() {
    let mut depot = Depot::with(3, "", "--on n2,n3 --replicas 1");
    depot.open().put_many(&pairs(100, 1, 100)).unwrap();
    stop(&mut depot);
    let mut manifest = depot.cluster.read("first/store.manifest");
    let slots = [40, manifest.len() / 2 + 40];
    slots.into_iter().for_each(|at| manifest[at] ^= 1);
    depot.cluster.write("first/store.manifest", &manifest);
    fs::remove_dir_all(depot.cluster.path("data/n3")).unwrap();
    depot.cluster.start_over(3);
    depot.spawn_server("first", "").finish().fails(1, "store.manifest\": it is damaged");

    manifest[slots[1]] ^= 1;
    depot.cluster.write("first/store.manifest", &manifest);
    let server = depot.spawn_server("first", "");
    until("the cause", || server.log(), |log| log.contains("bring back n3"));
    drop(server);
    depot.flags += " --accept-loss";
    depot.serve();
    let (store, all) = (depot.open(), pairs(100, 1, 100));
    let left: Vec<_> = all.into_iter().filter(|it| store.get(&it.0).unwrap().is_some()).collect();
    assert!((1..100).contains(&left.len()), "{} keys are left", left.len());
    assert_has(&store, &left);
}
