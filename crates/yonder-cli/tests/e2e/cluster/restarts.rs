//! A daemon that comes back under its name and address.

use std::thread;
use std::time::Duration;

use yonder::ErrorKind::{Stale, Unreachable};
use yonder::{AttachOptions, Client, RegionOptions};

use super::assert_serves;
use crate::harness::*;

cases!(on [shm, tcp]: targets_and_locks_outlive_a_quick_restart);

fn targets_and_locks_outlive_a_quick_restart(setup: Setup) {
    let mut rig = setup.start();
    let first = Echo::serve("echo", |script| rig.spawn_at("n2", script));
    let target = rig.client.connect("echo").unwrap();
    assert_eq!(who(&target), first.client);
    let mut locks = (0..100).map(|number| rig.client.lock(&format!("lock {number}")).unwrap());
    let lock = locks.find(|lock| lock.home() == "n2").unwrap();
    let number = lock.acquire().unwrap().fencing_number();
    let old = rig.named("region", 8);
    old.write(0, b"old life").unwrap();

    // It is back before anyone has given it up, and its old server never closes anything.
    first.actor.process().pause();
    rig.cluster.kill("n2");
    rig.cluster.restart("n2");
    let second = Echo::serve("echo", |script| rig.spawn_at("n2", script));

    let new = rig.named("region", 8);
    refused(old.read(0, &mut [0; 8]), Stale, "n2");
    refused(old.write(0, b"too late"), Stale, "n2");
    assert_same(&contents(&new), &[0; 8]);
    assert_eq!(who(&target), second.client);
    assert!(lock.acquire().unwrap().fencing_number() > number);
}

#[test]
fn a_client_attaches_again_while_its_daemon_is_starting() {
    for link in [Link::Shm, Link::Tcp] {
        let mut cluster = Cluster::start(2, &link.flags());
        let old = cluster.attach("n2");
        let regions = ["n1", "n2"].map(|node| {
            let region = old.create_with(8, &RegionOptions::named(node).on([node])).unwrap();
            region.write(0, b"old life").map(|()| region).unwrap()
        });
        let (service, lock) = (old.serve("desk").unwrap(), old.lock("lock").unwrap());
        let target = old.connect("desk").unwrap();

        cluster.kill("n2");
        let ended = within_patience(move || service.receive().map(drop));
        refused(ended, Unreachable, "attach again");
        let mut options = AttachOptions::default();
        (options.dir, options.via) = (Some(cluster.dir()), Some("n2".into()));
        refused(Client::attach(&options), Unreachable, "not running");
        let hasty = old.with_timeout(Duration::from_millis(50));
        refused(hasty.reconnect(), Unreachable, "not running");

        options.wait = PATIENCE;
        let new = thread::scope(|scope| {
            let waiting =
                [scope.spawn(|| old.reconnect()), scope.spawn(|| Client::attach(&options))];
            cluster.restart("n2");
            waiting.map(|thread| thread.join().unwrap().unwrap())
        });
        for client in &new {
            assert_eq!(client.node_name(), "n2");
            assert_same(&contents(&client.open("n1").unwrap()), b"old life");
            assert_serves(client, "n2");
        }

        for region in &regions {
            refused(region.read(0, &mut [0; 8]), Unreachable, "attach again");
            refused(region.fetch_add(0, 1), Unreachable, "attach again");
        }
        refused(old.open("n1"), Unreachable, "attach again");
        refused(target.call(b"?"), Unreachable, "attach again");
        refused(lock.acquire(), Unreachable, "attach again");
        drop(new[0].lock("lock").unwrap().acquire().unwrap());
    }
}
