//! The commands' options and errors.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use super::*;

#[test]
fn memcacheds_flags_are_taken() {
    let cluster = Cluster::start(1, "");
    let line = format!("cache serve -l {} -p 0 -m 32 -t 3 -c 77 -I 2m -U 0 -v", cluster.host());
    let server = Server::ready(Process::spawn(&mut cluster.command(&line)));
    let mut client = server.connect();
    let settings = client.stats("settings");
    let shown =
        ["maxbytes", "num_threads", "maxconns", "item_size_max"].map(|name| &settings[name]);
    assert_eq!(shown, ["33554432", "3", "77", "2097152"]);
    assert!(server.address.ends_with(&format!(":{}", settings["tcpport"])));
    assert_eq!(client.set("large", &vec![b'x'; 2_000_000]), "STORED");

    let usual =
        Server::ready(Process::spawn(&mut cluster.command("cache serve -p 0 --name other")));
    assert!(usual.address.starts_with("127.0.0.1:"), "{}", usual.address);
    assert_eq!(usual.connect().get("large"), None);
}

#[test]
fn a_unix_socket_is_private_and_replaces_only_a_dead_one() {
    let cluster = Cluster::start(1, "");
    let start = || Server::ready(Process::spawn(&mut cluster.command("cache serve -s socket")));
    drop(start());
    let (server, path) = (start(), cluster.path("socket"));
    cluster.run("cache serve -s socket").fails(1, "in use");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let (mut socket, mut reply) = (UnixStream::connect(&path).unwrap(), String::new());
    socket.write_all(b"set a 0 0 1\r\nx\r\nquit\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    assert_eq!(reply, "STORED\r\n");
    server.leave();
    assert!(!path.exists());
    cluster.write("file", b"kept");
    cluster.run("cache serve -s file").fails(1, "in use");
    assert_eq!(cluster.read("file"), b"kept");
}

#[test]
fn mistakes_are_named() {
    let cluster = Cluster::start(2, "");
    cluster.run("cache status").fails(1, "yonder cache serve");
    for (flags, cause) in [
        ("-m 0", "memory limit"),
        ("-m 4 -I 3m", "largest item"),
        ("-t 0", "threads"),
        ("-c 0", "connections"),
        ("--partitions 2000", "partitions"),
        ("--name a/b", "name"),
        ("--lease 0.1", "lease"),
        ("-U 11211", "11211"),
        ("-a 999", "octal"),
    ] {
        cluster.run(&format!("cache serve -p 0 {flags}")).fails(2, cause);
    }
    let [server] = fleet(&cluster, "");
    cluster.run(&format!("cache serve --listen {}", server.address)).fails(1, "in use");
    cluster.run("cache serve -p 0 --partitions 5").fails(1, "has 12 partitions");
    cluster.run("cache move 12 --to n1").fails(1, "no partition 12");
    cluster.run("cache move 0 --to n2").fails(1, "no server on \"n2\"");
    cluster.run("cache drain n1").fails(1, "no other server");
    cluster.run("cache status --name other").fails(1, "\"other\"");
    assert_eq!(cluster.run("cache move 0 --to n1").text(), "");
    assert_mentions(&cluster.run("cache status").text(), &server.address);
    assert_eq!(cluster.run("cache status --partitions").text().lines().count(), 13);
}
