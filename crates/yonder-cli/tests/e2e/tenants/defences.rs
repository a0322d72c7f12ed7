//! The options against timing channels. These show that each takes effect, not that it closes one.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use yonder::Access::Write;

use super::*;

links!([verbs]: each_tenant_can_have_queue_pairs_of_its_own);

fn each_tenant_can_have_queue_pairs_of_its_own(link: Link) {
    let site = Site::configured(link, 2, "defences.tenant_domains = true");
    let connections = || usage(&site.operator, "n2").connections;
    let newcomer = |tenant, name| {
        let client = site.client(tenant, "n1");
        let (region, bytes) = stocked(&client, name, 20 * KIB, &["n2"]);
        let buffer = region.read_async(0, client.buffer(bytes.len()).unwrap()).wait().unwrap();
        assert_same(&buffer, &bytes);
        assert_eq!(region.placement()[0].link, Some(link.kind()));
        (client, region, bytes)
    };
    let (_, region, bytes) = newcomer("alice", "first");
    let one_tenant = connections();
    let _second_client = newcomer("alice", "second");
    assert_eq!(connections(), one_tenant);
    let (bob, ..) = newcomer("bob", "first");
    assert_eq!(connections(), one_tenant + 1);

    // Grants, buffers and moves all cross between domains.
    region.grant("bob", Write).unwrap();
    let bobs = bob.open("alice/first").unwrap();
    assert_same(&bobs.read_async(0, bob.buffer(bytes.len()).unwrap()).wait().unwrap(), &bytes);
    assert_whole(&bobs, &bytes);
    region.move_to("n1").unwrap();
    assert_whole(&bobs, &bytes);
}

#[test]
fn placement_can_be_random() {
    // How many of 32 buffers lie directly after the one before.
    let neighbours = |random: bool| {
        let site = Site::configured(Link::Shm, 1, &format!("defences.random_placement = {random}"));
        let alice = site.client("alice", "n1");
        let mut buffers: Vec<_> = (0..32).map(|_| alice.buffer(4096).unwrap()).collect();
        buffers.iter_mut().zip(0..).for_each(|(buffer, number)| buffer.fill(number));
        buffers.iter().zip(0..).for_each(|(buffer, number)| assert_same(buffer, &[number; 4096]));
        buffers.windows(2).filter(|pair| pair[0].as_ptr_range().end == pair[1].as_ptr()).count()
    };
    assert_eq!(neighbours(false), 31);
    assert!(neighbours(true) < 16);
}

#[test]
fn random_placement_leaves_the_whole_limit_usable() {
    let site = Site::with_flags(Link::Shm, 1, "defences.random_placement = true", "--memory 8MiB");
    let alice = site.client("alice", "n1");
    let regions: Vec<_> =
        (0..32).map(|number| stocked(&alice, &format!("r{number}"), MIB / 4, &["n1"])).collect();
    regions.iter().for_each(|(region, bytes)| assert_same(&contents(region), bytes));
}

#[test]
fn noise_delays_completions_and_changes_no_result() {
    const READS: u32 = 60;
    let site = Site::configured(Link::Tcp, 2, "defences.noise_us = 10000");
    let region = create(&site.client("alice", "n1"), "data", 8, &["n2"]);
    let start = Instant::now();
    (0..READS.into()).for_each(|count| assert_eq!(region.fetch_add(0, 1).unwrap(), count));
    // Half of the expected sum, which is over six standard deviations below it.
    assert!(start.elapsed() > READS * Duration::from_micros(2500), "{:?}", start.elapsed());

    let adds: Vec<_> = (0..500).map(|_| region.fetch_add_async(0, 1)).collect();
    let mut formers: Vec<_> = adds.into_iter().map(|add| add.wait().unwrap()).collect();
    formers.sort();
    assert!(formers.into_iter().eq(60..560));
}

#[test]
fn huge_pages_can_be_turned_off() {
    if !Path::new("/sys/kernel/mm/transparent_hugepage").exists() {
        return skip("the kernel has no transparent huge pages");
    }
    let asks_for_huge_pages = |settings| {
        let site = Site::configured(Link::Shm, 1, settings);
        create(&site.operator, "data", 4 * MIB, &["n1"]);
        let maps = format!("/proc/{}/smaps", site.cluster.process("n1").id());
        let maps = fs::read_to_string(maps).unwrap();
        let mut pool = maps.lines().skip_while(|line| !line.contains("yonder-pool"));
        let flags = pool.find(|line| line.starts_with("VmFlags:")).unwrap();
        // The flags of transparent and of reserved huge pages.
        flags.split(' ').any(|flag| flag == "hg" || flag == "ht")
    };
    assert!(asks_for_huge_pages(""));
    assert!(!asks_for_huge_pages("defences.huge_pages = false"));
}
