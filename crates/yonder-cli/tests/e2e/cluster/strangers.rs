//! Programs that reach a node's port or socket by mistake.

use std::io::{self, ErrorKind, Read, Write};
use std::iter;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::{assert_serves, members};
use crate::harness::*;

type Dial = fn(&Cluster) -> OwnedFd;

fn port(cluster: &Cluster) -> OwnedFd {
    TcpStream::connect(cluster.address("n1")).unwrap().into()
}

fn unix_socket(cluster: &Cluster) -> OwnedFd {
    let address = SocketAddrUnix::new(cluster.dir().join("n1.sock")).unwrap();
    let connect = |kind| {
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        rustix::net::connect(&socket, &address).map(|()| socket)
    };
    // Which kind it is, is the node's own business.
    connect(SocketType::STREAM).or_else(|_| connect(SocketType::SEQPACKET)).unwrap()
}

/// Sends `bytes`, then asserts that the node hangs up.
#[track_caller]
fn assert_dismissed(socket: OwnedFd, bytes: &[u8]) {
    for direction in [Timeout::Send, Timeout::Recv] {
        set_socket_timeout(&socket, direction, Some(PATIENCE)).unwrap();
    }
    // Only for its `read` and `write`, which suit any socket.
    let mut socket = UnixStream::from(socket);
    let ended = socket
        .write_all(bytes)
        .and_then(|()| io::copy(&mut (&socket).take(1 << 20), &mut io::sink()));
    match ended.map_err(|error| error.kind()) {
        Ok(received) => assert!(received < 1 << 20, "the node talks on and on"),
        Err(kind) => {
            assert!(matches!(kind, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{kind}")
        }
    }
}

fn nonsense_is_dismissed(dial: Dial) {
    let cluster = Cluster::start(2, "--transport tcp");
    let client = cluster.attach("n2");
    let region = client.create_with(9999, &yonder::RegionOptions::new().on(["n1"])).unwrap();
    region.write(0, &noise(1, 9999)).unwrap();
    let before = usage(&client, "n1");

    assert_dismissed(
        dial(&cluster),
        b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n",
    );
    assert_dismissed(dial(&cluster), &[0; 4096]);
    assert_dismissed(dial(&cluster), &[0xFF; 4096]);
    for stream in 0..8 {
        assert_dismissed(dial(&cluster), &noise(stream, 64 * KIB));
        // These hang up first, part of the way through.
        let _ = rustix::io::write(dial(&cluster), &noise(stream, stream as usize));
    }

    assert_same(&contents(&region), &noise(1, 9999));
    assert_eq!(members(&client), "n1 up, n2 up");
    let counts = |usage: &yonder::Usage| (usage.memory_used, usage.clients, usage.connections);
    until("the strangers leaving", || usage(&client, "n1"), |now| counts(now) == counts(&before));
    assert_serves(&cluster.attach("n1"), "n2");
}

#[test]
fn nonsense_on_the_port_is_dismissed() {
    nonsense_is_dismissed(port);
}

#[test]
fn nonsense_on_the_unix_socket_is_dismissed() {
    nonsense_is_dismissed(unix_socket);
}

#[test]
fn idle_strangers_block_nobody_and_are_dismissed() {
    let mut cluster = Cluster::start(1, "--transport tcp");
    let silent = port(&cluster);
    let _crowd = [port as Dial, unix_socket]
        .map(|dial| iter::repeat_with(|| dial(&cluster)).take(300).collect::<Vec<_>>());

    cluster.add("n2", "");
    assert_serves(&cluster.attach("n2"), "n1");
    assert_serves(&cluster.attach("n1"), "n2");
    assert_dismissed(silent, b"");
}

/// Sends a client's preface with `fd` attached.
fn send_descriptor(socket: &OwnedFd, fd: &OwnedFd) {
    let mut space = [std::mem::MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, fds) = (rustix::net::SendAncillaryBuffer::new(&mut space), [fd.as_fd()]);
    control.push(rustix::net::SendAncillaryMessage::ScmRights(&fds));
    let bytes = [io::IoSlice::new(ATTACH)];
    rustix::net::sendmsg(socket, &bytes, &mut control, rustix::net::SendFlags::empty()).unwrap();
}

/// A preface, and the hello of an attached client.
const ATTACH: &[u8] = b"YONDER\x01\0\x01\0\x04\0\0\0\0\0\x01\0\x03";

#[test]
fn a_client_cannot_hide_its_death_by_passing_its_own_socket() {
    let cluster = Cluster::start(1, "");
    let client = cluster.attach("n1");
    let honest = unix_socket(&cluster);
    send_descriptor(&honest, &std::fs::File::open("/dev/null").unwrap().into());
    until("the hello being taken", || usage(&client, "n1"), |now| now.clients == 2);

    let socket = unix_socket(&cluster);
    send_descriptor(&socket, &socket);
    assert_dismissed(socket, b"");
    assert_eq!(usage(&client, "n1").clients, 2);
}

#[test]
fn a_client_that_floods_and_never_reads_is_dismissed() {
    let cluster = Cluster::start(2, "");
    let request_for_status = b"\x06\0\0\0\0\0\x02\x04\x06\x01\0";
    assert_dismissed(
        unix_socket(&cluster),
        &[ATTACH, &request_for_status.repeat(2_000_000)].concat(),
    );
    assert_eq!(members(&cluster.attach("n1")), "n1 up, n2 up");
}
