//! Device settings, and the limits on memory that a device can use.

use std::fs;

use rustix::process::{self as sys, DumpableBehavior, Resource, Rlimit, Signal};
use yonder::ErrorKind::LockedMemory;
use yonder::{LinkKind, Node, NodeOptions, RegionOptions, Transport};

use super::{assert_serves, members};
use crate::harness::*;

/// Asserts that each of the two nodes reaches the other over verbs.
#[track_caller]
fn assert_connected(cluster: &Cluster, one: &str, other: &str) {
    for (via, holder) in [(one, other), (other, one)] {
        let client = cluster.attach(via);
        assert_serves(&client, holder);
        let region = client.create_with(8, &RegionOptions::new().on([holder])).unwrap();
        assert_eq!(region.placement()[0].link, Some(LinkKind::Verbs));
    }
}

/// Port 1's RoCE v2 entry for an IPv4 address. InfiniBand has none, and uses the first.
fn usable_gid_index(device: &str) -> u8 {
    let read = |file| fs::read_to_string(format!("/sys/class/infiniband/{device}/ports/1/{file}"));
    let usable = |index: &u8| {
        read(format!("gid_attrs/types/{index}")).is_ok_and(|kind| kind.contains("v2"))
            && read(format!("gids/{index}")).is_ok_and(|gid| gid.contains(":0000:ffff:"))
    };
    (0..=u8::MAX).find(usable).unwrap_or(0)
}

#[test]
#[ignore = "needs a verbs device"]
fn settings_can_be_overridden() {
    let device = verbs_device().unwrap();
    let gid = usable_gid_index(&device);
    let flags = format!("--transport verbs --device {device} --device-port 1 --gid-index {gid}");
    assert_connected(&Cluster::start(2, &format!("{flags} --mtu 1024")), "n1", "n2");
}

#[test]
#[ignore = "needs a verbs device"]
fn bad_settings_are_named() {
    let scratch = Scratch::new();
    let node = |flags| scratch.run(&format!("node --name n1 --transport verbs {flags}"));
    // The message offers the devices that there are.
    node("--device absent0").fails(1, &verbs_device().unwrap());
    node("--device-port 99").fails(1, "99");
    node("--gid-index 250").fails(1, "250");
    node("--mtu 1500").fails(2, "1500");

    let mut options = NodeOptions::daemon("n1");
    (options.dir, options.transport) = (scratch.dir(), Transport::Verbs);
    options.verbs.mtu = Some(1500);
    assert_mentions(&Node::start(options).unwrap_err().to_string(), "1500");
}

#[test]
#[ignore = "needs a verbs device"]
fn peers_with_different_mtus_agree() {
    let mut cluster = Cluster::start(1, "--transport verbs");
    cluster.add("narrow", "--transport verbs --mtu 256");
    assert_connected(&cluster, "n1", "narrow");
}

/// Root may lock any amount of memory, whatever its limit says.
fn give_up_privileges() {
    if sys::geteuid().is_root() {
        // SAFETY: these take plain numbers, and libc applies them to every thread.
        assert!(unsafe { libc::setgid(NOBODY) == 0 && libc::setuid(NOBODY) == 0 });
        // A change of user resets both.
        sys::set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
        sys::set_dumpable_behavior(DumpableBehavior::Dumpable).unwrap();
    }
}

/// Runs two nodes under the limit that it is told, and uses more memory than that.
fn exceed_the_limit(parent: &mut Parent) {
    let limit = Some(parent.hear());
    sys::setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit }).unwrap();
    give_up_privileges();
    let scratch = Scratch::new();
    let start = |name, join| {
        let mut options = NodeOptions::daemon(name);
        (options.dir, options.transport, options.join) = (scratch.dir(), Transport::Verbs, join);
        Node::start(options)
    };
    let nodes =
        start("n1", vec![]).and_then(|n1| Ok([start("n2", vec![n1.address().into()])?, n1]));
    let attempt = nodes.and_then(|[_n2, n1]| {
        let client = n1.client();
        let created = client.create_with(32 * MIB as u64, &RegionOptions::new().on(["n2"]));
        let written = created.and_then(|region| region.write(0, &vec![1; 32 * MIB]));
        assert_eq!(members(&client), "n1 up, n2 up");
        until("the refusal leaving nothing", || usage(&client, "n2"), |now| now.memory_used == 0);
        written
    });
    assert_mentions(&fails(attempt, LockedMemory).to_string(), "ulimit -l");
}

#[test]
#[ignore = "needs a verbs device"]
fn a_low_locked_memory_limit_is_named() {
    let scratch = Scratch::new();
    // The defaults of older and of newer systems.
    for limit in [64 * KIB, 8 * MIB] {
        let door = Door::attached(&scratch.dir(), "n1");
        let mut actor = Actor::spawn(&scratch, &door, exceed_the_limit);
        actor.say(limit);
        actor.finish();
    }
}

fn free_huge_pages() -> u64 {
    let pages = fs::read_to_string("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages");
    pages.map_or(0, |pages| pages.trim().parse().unwrap())
}

#[test]
#[ignore = "needs a verbs device and root"]
fn root_can_provide_huge_pages() {
    const RESERVE: &str = "/proc/sys/vm/nr_hugepages";
    // A real machine's settings are its owner's. Tests beside this one take some of the pages.
    let _release = in_guest().then(|| {
        fs::write(RESERVE, "512").unwrap();
        Cleanup::new(["sh", "-c", &format!("echo 0 >{RESERVE}")])
    });
    if free_huge_pages() < 256 {
        return skip("the test of huge pages needs 256 free ones of 2 MiB");
    }
    for link in [Link::Shm, Link::Verbs] {
        let rig = Setup::new(link, Kind::Attached).start();
        let bytes = noise(1, 4 * MIB + 1);
        let region = rig.region(bytes.len());
        region.write(0, &bytes).unwrap();
        assert_same(&contents(&region), &bytes);
        let holder = usage(&rig.client, "n2");
        assert!((1..=holder.pools).contains(&holder.huge_page_pools), "{holder:?}");
    }
}
