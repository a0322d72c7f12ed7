//! Fetch-add and compare-and-swap, with either executor.

use std::time::{Duration, Instant};

use yonder::{Atomics, Region, RegionOptions};

use crate::harness::*;

cases!(cpu_atomics_compute, cpu_atomics_lose_no_update);
cases!(on [verbs, shm_beside_verbs, tcp_beside_verbs]: nic_atomics_compute);
cases!(on [verbs, shm_beside_verbs, tcp_beside_verbs]: nic_atomics_lose_no_update);

fn cpu_atomics_compute(setup: Setup) {
    compute(setup, Atomics::Cpu);
}

fn nic_atomics_compute(setup: Setup) {
    compute(setup, Atomics::Nic);
}

fn compute(setup: Setup, atomics: Atomics) {
    // Every byte differs, so that a swap of byte order shows.
    const VALUE: u64 = 0x0102_0304_0506_0708;
    let rig = setup.start();
    let options = RegionOptions::named("words").on(["n2", "n3"]).atomics(atomics);
    let region = rig.create(16 * KIB + 8, &options);
    assert_eq!(rig.sibling().open("words").unwrap().atomics(), atomics);
    assert_eq!(rig.client.regions().unwrap()[0].atomics, atomics);

    let border = region.placement()[1].offset;
    let mut expected = vec![0; region.size() as usize];
    for offset in [0, border - 8, border, region.size() - 8] {
        region.write(offset, &VALUE.to_ne_bytes()).unwrap();
        assert_eq!(region.fetch_add(offset, 0xF8).unwrap(), VALUE);
        assert_eq!(region.compare_swap(offset, VALUE, 1).unwrap(), VALUE + 0xF8);
        assert_eq!(region.compare_swap(offset, VALUE + 0xF8, u64::MAX).unwrap(), VALUE + 0xF8);
        assert_eq!(region.fetch_add(offset, VALUE + 1).unwrap(), u64::MAX);
        expected[offset as usize..][..8].copy_from_slice(&VALUE.to_ne_bytes());
    }
    assert_same(&contents(&region), &expected);
}

/// Raises the counter for a fixed time, so that fast routes overlap slow ones throughout, and
/// reports by how much.
fn contend(parent: &mut Parent) {
    let counter = parent.connect().open("counter").unwrap();
    counter.fetch_add(0, 0).unwrap();
    parent.say("ready");
    parent.expect("go");
    let end = Instant::now() + Duration::from_millis(scaled(400, 1500));
    let mut added = 0_u64;
    while added == 0 || Instant::now() < end {
        let next = counter.fetch_add(0, 1).unwrap() + 1;
        let swapped = counter.compare_swap(0, next, next + 1).unwrap() == next;
        added += 1 + u64::from(swapped);
    }
    parent.say(added);
}

fn assert_no_update_is_lost(counter: &Region, mut contenders: Vec<Actor>) {
    contenders.iter_mut().for_each(|contender| contender.expect("ready"));
    contenders.iter_mut().for_each(|contender| contender.say("go"));
    let added: Vec<u64> = contenders.iter_mut().map(|contender| contender.hear()).collect();
    contenders.into_iter().for_each(Actor::finish);
    assert_eq!(counter.fetch_add(0, 0).unwrap(), added.iter().sum::<u64>(), "of {added:?}");
}

fn local_and_remote_contend(setup: Setup, atomics: Atomics) {
    let rig = setup.start();
    let counter = rig.create(8, &RegionOptions::named("counter").on(["n2"]).atomics(atomics));
    let contenders = [rig.spawn(contend), rig.spawn_at("n2", contend), rig.spawn_at("n3", contend)];
    assert_no_update_is_lost(&counter, contenders.into());
}

fn cpu_atomics_lose_no_update(setup: Setup) {
    local_and_remote_contend(setup, Atomics::Cpu);
}

fn nic_atomics_lose_no_update(setup: Setup) {
    local_and_remote_contend(setup, Atomics::Nic);
}

/// The holder takes any link, and has one local contender and one on each of `links`.
fn links_contend(links: &[Link], atomics: Atomics) {
    let mut cluster = Cluster::start(1, "");
    let options = RegionOptions::named("counter").on(["n1"]).atomics(atomics);
    let counter = cluster.attach("n1").create_with(8, &options).unwrap();
    let mut nodes = vec!["n1".to_owned()];
    for link in links {
        let name = format!("{link:?}");
        cluster.add(&name, &link.flags());
        let extent = &cluster.attach(&name).open("counter").unwrap().placement()[0];
        assert_eq!((extent.link, extent.encrypted), (Some(link.kind()), *link == Link::Encrypted));
        nodes.push(name);
    }
    let spawn =
        |via: &String| Actor::spawn(&cluster, &Door::attached(&cluster.dir(), via), contend);
    assert_no_update_is_lost(&counter, nodes.iter().map(spawn).collect());
}

#[test]
fn mixed_links_lose_no_update() {
    links_contend(&[Link::Shm, Link::Tcp, Link::Encrypted], Atomics::Cpu);
}

#[test]
#[ignore = "needs a verbs device"]
fn mixed_links_with_verbs_lose_no_update() {
    for atomics in [Atomics::Cpu, Atomics::Nic] {
        links_contend(&[Link::Shm, Link::Tcp, Link::Verbs], atomics);
    }
}
