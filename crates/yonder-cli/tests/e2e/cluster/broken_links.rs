//! Sockets and queue pairs that break, or are never finished, between nodes that stay up.

use std::fs;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use yonder::ErrorKind::{TimedOut, Unreachable};
use yonder::{Client, Region, RegionOptions};

use super::assert_serves;
use crate::harness::*;

cases!(on [tcp, encrypted]: a_reset_socket_is_rebuilt);

/// Adds 1 until that succeeds, and asserts that every error told the truth about its effect.
fn add_despite_errors(client: &Client, counter: &Region, count: impl Fn() -> u64) {
    eventually("an add succeeding", || {
        let before = count();
        let outcome = counter.fetch_add(0, 1);
        eventually("settling", || client.settle());
        let added = count() - before;
        match &outcome {
            Ok(former) => assert_eq!((*former, added), (before, 1)),
            Err(error) => assert!(added <= error.may_have_happened().into(), "{added}: {error}"),
        }
        outcome
    });
}

fn a_reset_socket_is_rebuilt(setup: Setup) {
    let mut rig = setup.start();
    let address = format!("{}:7412", rig.cluster.host());
    let (proxy, to_directory) = (Proxy::to(&address), Proxy::to(&rig.cluster.address("n1")));
    let flags = format!("--advertise {} --join {}", proxy.address(), to_directory.address());
    rig.cluster.launch_at("far", &address, &format!("{flags} {}", rig.link.flags()));
    rig.cluster.await_ready("far");
    let mut server = Echo::serve("echo", |script| rig.spawn_at("far", script));
    let counter = rig.create(8, &RegionOptions::named("counter").on(["far"]));
    let target = rig.client.connect("echo").unwrap();
    let witness = rig.cluster.attach("far").open("counter").unwrap();
    let count = || witness.fetch_add(0, 0).unwrap();

    // These have happened, but their answers are lost.
    proxy.drop_replies();
    let (add, call) = (counter.fetch_add_async(0, 1), target.call_async(b"hang"));
    server.actor.expect("hang");
    until("the add arriving", count, |&count| count == 1);
    proxy.reset(|_| true);
    assert!(fails(add.wait(), Unreachable).may_have_happened());
    assert!(fails(call.wait(), Unreachable).may_have_happened());
    eventually("settling", || rig.client.settle());
    assert_eq!(count(), 1);

    // The control connection, the link for memory and the trunk, each alone.
    for broken in 0..3 {
        // The last reset may be noticed only now, and take the other two with it.
        let use_all = || {
            add_despite_errors(&rig.client, &counter, count);
            eventually("a call succeeding", || target.call(b"?"));
            proxy.connections()
        };
        until("the old connections going", use_all, |&open| open == 3);
        proxy.reset(|index| index == broken);
        add_despite_errors(&rig.client, &counter, count);
        eventually("a call succeeding", || target.call(b"?"));
        // Whatever broke is noticed on its next use at the latest.
        add_despite_errors(&rig.client, &counter, count);
    }

    to_directory.reset(|_| true);
    until("the node rejoining", || to_directory.connections(), |&open| open > 0);
    eventually("the name being found", || rig.cluster.attach("far").open("counter"));
    add_despite_errors(&rig.client, &counter, count);
    assert_eq!(who(&target), server.client);
}

/// Puts this process's queue pairs into the error state, as a failed link would, and counts them.
///
/// The library's pointers are out of reach, so this sends the kernel's own command for each handle.
fn fail_own_queue_pairs() -> usize {
    const MODIFY_QP: u32 = 26;
    const STATE_ERROR: u8 = 6;
    let is_device =
        |path: &_| fs::read_link(path).is_ok_and(|file| file.to_string_lossy().contains("/uverbs"));
    let entries = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let device = entries.map(|entry| entry.path()).find(is_device).unwrap();
    let number = device.file_name().unwrap().to_str().unwrap().parse().unwrap();
    // SAFETY: the node keeps its device open for as long as the caller's client lives.
    let device = unsafe { BorrowedFd::borrow_raw(number) };
    // A `struct ib_uverbs_cmd_hdr` and a `struct ib_uverbs_modify_qp`, whose mask says "the state".
    let mut command = [0; 120];
    command[..4].copy_from_slice(&MODIFY_QP.to_ne_bytes());
    command[4..6].copy_from_slice(&30_u16.to_ne_bytes());
    command[76..80].copy_from_slice(&1_u32.to_ne_bytes());
    command[104] = STATE_ERROR;
    let fail = |handle: &u32| {
        command[72..76].copy_from_slice(&handle.to_ne_bytes());
        rustix::io::write(device, &command).is_ok()
    };
    (0..256).filter(fail).count()
}

#[test]
#[ignore = "needs a verbs device"]
fn a_queue_pair_in_error_is_rebuilt_on_verbs() {
    let rig = Setup::new(Link::Verbs, Kind::Embedded).start();
    let _server = Echo::serve("echo", |script| rig.spawn_at("n2", script));
    let witness = rig.named("counter", 8);
    // A process of its own, since other tests have queue pairs in this one.
    let mut victim = rig.spawn(|parent| {
        let client = parent.connect();
        let (counter, target) = (client.open("counter").unwrap(), client.connect("echo").unwrap());
        let parent = std::cell::RefCell::new(parent);
        let count = || {
            parent.borrow_mut().say("count");
            parent.borrow_mut().hear()
        };
        for _ in 0..2 {
            // One for memory, and the trunk.
            assert_eq!(fail_own_queue_pairs(), 2);
            add_despite_errors(&client, &counter, count);
            assert_same(&eventually("a call succeeding", || target.call(b"again")), b"again");
            assert_serves(&client, "n2");
        }
        parent.borrow_mut().say("done");
    });
    while victim.hear::<String>() == "count" {
        victim.say(witness.fetch_add(0, 0).unwrap());
    }
    victim.finish();
}

/// Gives up on making links at every stage, and then counts what the holder still has.
fn give_up_on_links(link: Link) {
    const CONNECTIONS: usize = 3;
    let rig = Setup::new(link, Kind::Embedded).connections(CONNECTIONS).start();
    let holder = rig.cluster.attach("n3");
    holder.create_with(8, &RegionOptions::named("region").on(["n3"])).unwrap();
    let mut timeout = Duration::from_micros(scaled(100, 2000));
    let region = loop {
        match rig.client.with_timeout(timeout).open("region") {
            Ok(region) if region.read(0, &mut [0]).is_ok() => break region,
            Ok(_) => {}
            Err(error) => assert!([TimedOut, Unreachable].contains(&error.kind()), "{error}"),
        }
        timeout += timeout / 8;
    };
    rig.assert_link(&region);
    let connections = || usage(&holder, "n3").connections;
    until("the unfinished links going", connections, |&now| now == CONNECTIONS as u64);
}

#[test]
fn sockets_that_came_too_late_are_not_kept() {
    give_up_on_links(Link::Tcp);
}

#[test]
#[ignore = "needs a verbs device"]
fn queue_pairs_that_came_too_late_are_not_kept_on_verbs() {
    give_up_on_links(Link::Verbs);
}
