//! Waits that have several steps, and one deadline for all of them.

use std::net::UdpSocket;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use yonder::ErrorKind::{Refused, TimedOut, Unreachable};
use yonder::{Node, NodeOptions};

use crate::harness::*;

#[test]
fn a_slow_home_does_not_lengthen_a_wait_for_a_lock() {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let rig = Setup::new(Link::Tcp, Kind::Embedded).start();
    let mut locks = (0..100).map(|number| rig.client.lock(&format!("lock {number}")).unwrap());
    let lock = locks.find(|lock| lock.home() == "n2").unwrap();
    let rival = rig.client.lock(lock.name()).unwrap().with_timeout(TIMEOUT);
    let guard = lock.acquire().unwrap();

    // The home answers the first step just before the deadline.
    rig.cluster.pause("n2");
    let start = Instant::now();
    let waiter = thread::spawn(move || (rival.acquire(), start.elapsed()));
    thread::sleep(TIMEOUT - TIMEOUT / 6);
    rig.cluster.resume("n2");
    let (outcome, taken) = waiter.join().unwrap();
    refused(outcome, TimedOut, lock.name());
    assert!((TIMEOUT..TIMEOUT + Duration::from_secs(2)).contains(&taken), "{taken:?}");
    drop(guard);
    drop(lock.acquire().unwrap());
}

/// A receive that waited for the pull would return only once the sender had been expelled.
#[test]
fn a_timed_receive_does_not_wait_for_a_silent_sender() {
    const LONG: usize = 100 * KIB;
    let rig = Setup::new(Link::Tcp, Kind::Embedded).start();
    let service = rig.client.serve("desk").unwrap();
    let hasty = service.with_timeout(Duration::from_millis(100));
    let mut sender = rig.spawn(|parent| {
        let client = parent.connect();
        let target = client.connect("desk").unwrap();
        target.send_async(&noise(1, LONG)).wait().unwrap();
        parent.expect("again");
        refused(target.send_async(&noise(2, LONG)).wait(), Refused, "cannot pull");
        super::assert_serves(&client, "n2");
    });
    let pause_after_its_offer = |sender: &Actor| {
        let descriptor = service.fd().unwrap();
        let limit = PATIENCE.try_into().unwrap();
        assert_eq!(poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&limit)), Ok(1));
        sender.process().pause();
    };

    pause_after_its_offer(&sender);
    fails(hasty.receive(), TimedOut);
    sender.process().signal(Signal::CONT);
    assert_same(eventually("the message", || hasty.receive()).bytes(), &noise(1, LONG));

    sender.say("again");
    pause_after_its_offer(&sender);
    fails(hasty.receive_into(&mut [&mut vec![0; LONG]]), TimedOut);
    sender.process().signal(Signal::CONT);
    sender.finish();
}

#[test]
#[ignore = "needs root"]
fn root_gives_up_on_a_silent_name_server() {
    let scratch = Scratch::new();
    scratch.run("key new key").ok();
    scratch.write("resolv.conf", b"nameserver 127.0.0.1\noptions timeout:30 attempts:4\n");
    scratch.write("nsswitch.conf", b"hosts: dns\n");
    let actor = Actor::spawn(&scratch, &Door::attached(&scratch.dir(), "n1"), |_| {
        // SAFETY: this gives the thread, and those that it starts, a network and mounts of their own.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS) }, 0);
        let script = "ip link set lo up && mount --make-rprivate / &&
            for file in resolv.conf nsswitch.conf; do mount --bind $file /etc/$file || exit; done";
        Process::spawn(Command::new("sh").args(["-c", script])).finish().ok();
        let server = UdpSocket::bind("127.0.0.1:53").unwrap();

        let mut options = NodeOptions::guest();
        (options.join, options.key_file) = (vec!["node.test:7400".into()], Some("key".into()));
        options.join_timeout = Some(Duration::from_millis(300));
        refused(within_patience(|| Node::start(options)), Unreachable, "name server");
        server.set_read_timeout(Some(PATIENCE)).unwrap();
        server.recv(&mut [0; 512]).expect("no question came");
    });
    actor.finish();
}
