//! The memory limit.

use super::*;

/// Pages that are partly used, buffers, and what the allocator keeps.
const SLACK: usize = 6 * MIB;

#[test]
fn the_least_recently_used_go_first() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-m 8");
    let mut client = server.connect();
    for start in (0..40_000).step_by(1000) {
        client.fill(start..start + 1000, 1000);
        assert_eq!(client.hits(0..500, 1000), 500);
    }
    assert_eq!(client.hits(500..25_000, 1000), 0);
    assert_eq!(client.hits(37_000..40_000, 1000), 3000);
    let [items, evictions, bytes] =
        ["curr_items", "evictions", "bytes"].map(|name| client.stat(name));
    assert_eq!(items + evictions, 40_000);
    assert!((7 * MIB..=8 * MIB).contains(&bytes), "{bytes}");
}

#[test]
fn memory_follows_the_sizes_of_items_and_is_given_back() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-m 16");
    let (mut client, empty) = (server.connect(), server.memory());
    for (count, len) in [(150_000, 200), (60, 900_000), (10_000, 5000)] {
        client.fill(0..count, len);
        let newest = count - 8 * MIB / (len + 60)..count;
        assert_eq!(client.hits(newest.clone(), len), newest.len());
        until("the limit", || server.memory(), |&memory| memory < empty + 16 * MIB + SLACK);
    }
    assert_eq!(client.ask("flush_all"), "OK");
    until("the memory going", || server.memory(), |&memory| memory < empty + SLACK);
}

#[test]
fn overwriting_evicts_nothing_and_expired_items_go_unasked() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-m 8");
    let mut client = server.connect();
    client.fill(0..4000, 1000);
    (0..40).for_each(|round| client.fill(4000..5000, 500 + round * 20));
    assert_eq!((client.hits(0..4000, 1000), client.stat("evictions")), (4000, 0));
    (0..4000).for_each(|number| client.send(format!("touch {} 1 noreply\r\n", key(number))));
    until("the expiry", || client.stat("curr_items"), |&items| items == 1000);
}

#[test]
fn a_full_server_makes_room_for_partitions_that_come() {
    let cluster = Cluster::start(2, "");
    let [first, second] = fleet(&cluster, "-m 16");
    let (mut client, empty) = (second.connect(), second.memory());
    client.fill(0..40_000, 1000);
    first.leave();
    until("the limit", || of_servers(&status(&cluster), "used")[0], |&used| used <= 16 << 20);
    until("the memory going", || second.memory(), |&memory| memory < empty + 16 * MIB + SLACK);
    assert!((14_000..17_000).contains(&client.hits(0..40_000, 1000)));
}

#[test]
fn a_large_item_gets_its_room_from_all_partitions_even_if_all_else_is_hot() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-m 8");
    let mut client = server.connect();
    for large in 10_000..10_004 {
        assert_eq!(client.ask("flush_all"), "OK");
        client.fill(0..7600, 1000);
        (0..3).for_each(|_| assert_eq!(client.hits(0..7600, 1000), 7600));
        client.fill([large], 900_000);
        assert_eq!(client.hits([large], 900_000), 1);
        let partitions = status(&cluster)["partitions"].as_array().unwrap().clone();
        assert!(partitions.iter().all(|it| it["items"].as_u64() > Some(10)), "one was emptied");
    }
}

#[test]
fn partitions_that_have_moved_take_little_more_memory() {
    let cluster = Cluster::start(2, "");
    let first = Server::start(&cluster, "n1", "--partitions 48");
    let (fresh, second) = (first.memory(), Server::start(&cluster, "n2", ""));
    first.leave();
    assert!(second.memory() < fresh + SLACK, "{} bytes, against {fresh}", second.memory());
}
