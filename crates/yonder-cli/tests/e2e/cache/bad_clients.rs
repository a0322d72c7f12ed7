//! Clients that would take a server's memory or time.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use super::*;

#[test]
fn clients_that_never_read_hold_little_memory() {
    let cluster = Cluster::start(2, "");
    let [server, _other] = fleet(&cluster, "-t 1");
    let mut client = server.connect();
    client.fill(0..12, 500_000);
    let before = server.memory();
    let keys: Vec<_> = (0..12).map(key).collect();
    // Each asks for 6 GB, of this server's keys and the other's, until its socket is full.
    let request = format!("get {}\r\n", keys.join(" ")).repeat(1000);
    let hoarders = [(); 8].map(|()| {
        let mut hoarder = server.connect();
        hoarder.0.get_mut().set_nonblocking(true).unwrap();
        while hoarder.0.get_mut().write(request.as_bytes()).is_ok_and(|len| len == request.len()) {}
        hoarder
    });
    (0..5).for_each(|_| assert_eq!(client.hits(0..12, 500_000), 12));
    assert!(server.memory() < before + 48 * MIB, "{} more bytes", server.memory() - before);
    let [mut hoarder, ..] = hoarders;
    hoarder.0.get_mut().set_nonblocking(false).unwrap();
    (0..5).for_each(|_| assert_eq!(hoarder.values().len(), 12));
}

#[test]
fn endless_lines_are_closed_and_huge_values_passed_over() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-t 1");
    let before = server.memory();
    for start in ["set ", "get "] {
        let (mut client, mut sent) = (server.connect(), 0);
        client.send(start);
        while client.0.get_mut().write_all(&b"k ".repeat(MIB / 2)).is_ok() {
            sent += 1;
            assert!(sent < 100, "the line is never cut off");
        }
        let end = client.0.read(&mut [0]).map_err(|cause| cause.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{end:?}");
    }
    let mut client = server.connect();
    assert_eq!(client.set("huge", b"old"), "STORED");
    assert_eq!(
        client.set("huge", &vec![b'\n'; 100 * MIB]),
        "SERVER_ERROR object too large for cache"
    );
    assert_eq!(client.get("huge"), None);
    // A length alone sets nothing aside.
    let _liars = [(); 100].map(|()| {
        let mut liar = server.connect();
        assert_eq!(liar.ask("mn\r\nset key 0 0 1000000"), "MN");
        liar
    });
    assert!(server.memory() < before + 16 * MIB, "{} more bytes", server.memory() - before);
}

#[test]
fn too_many_connections_are_told_so() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-c 20");
    let mut clients: Vec<_> = (0..20).map(|_| server.connect()).collect();
    let mut extra = server.connect();
    assert_eq!([extra.line(), extra.line()], ["ERROR Too many open connections", ""]);
    clients.iter_mut().for_each(|client| assert_eq!(client.ask("mn"), "MN"));
    clients.truncate(1);
    until("the others closing", || clients[0].stat("curr_connections"), |&count| count == 1);
    assert_eq!(server.connect().stat("rejected_connections"), 1);
}

#[test]
fn a_client_that_has_closed_its_side_is_served_to_the_end() {
    let cluster = Cluster::start(2, "");
    let [server, _other] = fleet(&cluster, "");
    let mut client = server.connect();
    let sets = (0..3000).map(|number| format!("set {} 0 0 0 noreply\r\n\r\n", key(number)));
    client.send(sets.collect::<String>() + "mn\r\nget unfinished");
    client.0.get_mut().shutdown(Shutdown::Write).unwrap();
    assert_eq!([client.line(), client.line()], ["MN", ""]);
    assert_eq!(server.connect().hits(0..3000, 0), 3000);
}

#[test]
fn costly_requests_with_no_reply_take_turns_with_other_clients() {
    let cluster = Cluster::start(1, "");
    let server = Server::start(&cluster, "n1", "-t 1");
    let (mut hog, mut other) = (server.connect(), server.connect());
    hog.fill([0], 900_000);
    assert_eq!(other.ask("mn"), "MN");
    // Both are waiting when it wakes.
    server.pause();
    hog.send(format!("append {} 0 0 1 noreply\r\nx\r\n", key(0)).repeat(500));
    other.send(format!("mg {} s\r\n", key(0)));
    server.signal(Signal::CONT);
    let size: usize = other.line().strip_prefix("HD s").unwrap().parse().unwrap();
    assert!(size < 900_100, "{} appends came first", size - 900_000);
    assert_eq!(hog.ask(&format!("mg {} s", key(0))), "HD s900500");
}
