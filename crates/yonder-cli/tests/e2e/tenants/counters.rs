//! What nodes count of each tenant, and whom they flag.

use yonder::Access::Read;
use yonder::Traffic;

use super::*;

links!([shm, tcp]: traffic_is_counted_by_tenant_and_region);

fn counts(traffic: &Traffic) -> [u64; 3] {
    [traffic.operations, traffic.bytes_read, traffic.bytes_written]
}

fn traffic_is_counted_by_tenant_and_region(link: Link) {
    let site = Site::configured(link, 2, "");
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n1"));
    let [one, other] = [("one", yonder::Access::Write), ("other", Read)].map(|(name, access)| {
        create(&alice, name, MIB, &["n2"]).grant("bob", access).unwrap();
        bob.open(&format!("alice/{name}")).unwrap()
    });
    (0..3).for_each(|_| one.write(0, &[1; 100]).unwrap());
    one.read(0, &mut [0; 50]).unwrap();
    contents(&other);
    // Its own mapped memory passes through no node.
    stocked(&bob, "mapped", 4096, &["n1"]);
    assert_eq!(site.account("bob", "n1").refusals, 0);
    bob.free("alice/one").unwrap_err();
    // The counts outlast the handles.
    drop((one, other));

    let account = site.account("bob", "n1");
    assert_eq!(counts(&account.traffic), [12, MIB as u64 + 50, 300]);
    let mut by_region: Vec<_> =
        account.by_region.iter().map(|one| (&*one.region, counts(&one.traffic))).collect();
    by_region.sort();
    assert_eq!(by_region, [("alice/one", [4, 50, 300]), ("alice/other", [8, MIB as u64, 0])]);
    assert_eq!((account.refusals, account.memory, account.regions), (1, 4096, 1));
    assert_eq!(counts(&site.account("alice", "n1").traffic), [0; 3]);
    assert_eq!(site.account("alice", "n2").memory, 2 * MIB as u64);

    let visible = bob.tenants().unwrap();
    assert!(!visible.is_empty() && visible.iter().all(|one| one.tenant == "bob"), "{visible:?}");
}

/// Reads a word at each offset, all at once.
fn probe(region: &Region, offsets: impl Iterator<Item = u64>) {
    let reads: Vec<_> = offsets.map(|offset| region.read_async(offset, vec![0; 8])).collect();
    reads.into_iter().for_each(|read| drop(read.wait().unwrap()));
}

#[test]
fn a_sweep_of_many_pages_is_flagged() {
    let site = Site::configured(Link::Tcp, 2, "defences.sweep_pages = 100");
    let [sweeper, worker] = ["mallory", "bob"]
        .map(|tenant| create(&site.client(tenant, "n1"), "data", 2 * MIB, &["n2"]));
    let sweeps = || {
        probe(&sweeper, (0..512).map(|page| page * 4096));
        probe(&worker, (0..512).map(|count| count % 20 * 4096 + count));
        site.account("mallory", "n1").sweeps
    };
    until("the flag", sweeps, |&sweeps| sweeps > 0);
    site.audit("n1", "mallory", |entry| entry["event"] == "flag");
    assert_eq!(site.account("bob", "n1").sweeps, 0);
}

#[test]
fn a_surge_above_the_usual_is_flagged() {
    // The limit sets what is usual.
    let site = Site::configured(Link::Tcp, 2, "tenants.mallory.ops_per_second = 20");
    let region = create(&site.client("mallory", "n1"), "data", 8, &["n2"]);
    probe(&region, std::iter::repeat_n(0, 85));
    assert_eq!(site.account("mallory", "n1").surges, 0);

    site.limit("mallory", |_| {});
    let surges = || {
        probe(&region, std::iter::repeat_n(0, 5000));
        site.account("mallory", "n1").surges
    };
    until("the flag", surges, |&surges| surges > 0);
    site.audit("n1", "mallory", |entry| entry["event"] == "flag");
    assert_eq!(site.account("mallory", "n1").sweeps, 0);
}
