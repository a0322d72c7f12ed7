//! What each level of access allows.

use yonder::Access::{Master, Read, Write};
use yonder::ErrorKind::{InvalidInput, NotFound, PermissionDenied, Stale};
use yonder::{Access, Batch, LinkKind};

use super::*;

links!([shm, tcp, encrypted]: each_level_allows_only_its_own);
links!([shm, tcp]:
    masters_are_equal_but_the_owner_stays,
    a_grant_covers_one_region_for_one_tenant,
    a_batch_with_a_forbidden_entry_changes_nothing,
);

/// Asserts that `handle` can do just what `level` allows, and leaves the region as it was.
#[track_caller]
fn assert_level(client: &Client, handle: &Region, bytes: &[u8], level: Option<Access>) {
    let check = |needed: Access, result: yonder::Result<()>| match level >= Some(needed) {
        true => result.unwrap(),
        false => refused(result, PermissionDenied, &needed.to_string()),
    };
    let own = client.create_with(64, &RegionOptions::new().on(["n2"])).unwrap();
    own.write(0, &bytes[..64]).unwrap();

    let mut back = vec![0xEE; bytes.len()];
    check(Read, handle.read(0, &mut back));
    assert_same(&back, &level.map_or(vec![0xEE; bytes.len()], |_| bytes.to_vec()));
    check(Read, handle.read_async(0, vec![0; 8]).wait().map(drop).map_err(Into::into));
    check(Read, handle.copy_to(0, 64, &own, 0));
    check(Read, client.open("alice/data").map(drop));

    // Where they are allowed these change nothing, and where they aren't they would.
    let change = u8::from(level < Some(Write));
    let changed: Vec<_> = bytes.iter().map(|byte| byte ^ change).collect();
    own.write(0, &changed[..64]).unwrap();
    check(Write, handle.write(0, &changed));
    check(Write, handle.write_async(0, changed.clone()).wait().map(drop).map_err(Into::into));
    check(Write, handle.fetch_add(8, change.into()).map(drop));
    check(Write, handle.compare_swap(8, word(bytes, 8), word(&changed, 8)).map(drop));
    check(Write, handle.fill(5, 1, changed[5]));
    check(Write, own.copy_to(0, 64, handle, 0));

    check(Master, handle.grant("carol", Read));
    check(Master, handle.revoke("carol"));
    check(Master, handle.move_range_to(0, 4096, "n3"));
    if level < Some(Master) {
        check(Master, handle.grant(client.tenant(), Master));
        check(Master, handle.move_to("n1"));
        check(Master, handle.clone().free());
        check(Master, client.free("alice/data"));
    }
}

fn each_level_allows_only_its_own(link: Link) {
    let site = Site::start(link);
    let (region, bytes) = stocked(&site.client("alice", "n1"), "data", 64 * KIB, &["n2", "n3"]);
    // One of them is on a node that holds some of the bytes.
    let bobs = ["n1", "n2"].map(|via| site.client("bob", via));
    refused(bobs[0].open("alice/data"), PermissionDenied, "read");
    region.grant("bob", Read).unwrap();
    let handles = bobs.each_ref().map(|bob| bob.open("alice/data").unwrap());

    for level in [Some(Read), Some(Write), Some(Master), Some(Write), Some(Read), None, Some(Write)]
    {
        level.map_or_else(|| region.revoke("bob"), |level| region.grant("bob", level)).unwrap();
        for (bob, handle) in bobs.iter().zip(&handles) {
            assert_level(bob, handle, &bytes, level);
            assert_same(&contents(&region), &bytes);
        }
    }
    for handle in &handles {
        assert_eq!(handle.owner(), "alice");
        let links: Vec<_> = handle.placement().iter().map(|run| run.link).collect();
        assert!(
            links.iter().all(|&link| link.is_some_and(|link| link != LinkKind::Shm)),
            "{links:?}"
        );
    }
}

fn masters_are_equal_but_the_owner_stays(link: Link) {
    let site = Site::start(link);
    let [alice, bob, carol] =
        [("alice", "n1"), ("bob", "n2"), ("carol", "n3")].map(|(who, via)| site.client(who, via));
    let (owned, bytes) = stocked(&alice, "data", 4096, &["n2"]);
    owned.grant("bob", Master).unwrap();
    let bobs = bob.open("alice/data").unwrap();
    bobs.grant("carol", Master).unwrap();
    let carols = carol.open("alice/data").unwrap();

    for master in [&owned, &bobs] {
        refused(master.revoke("alice"), PermissionDenied, "owner");
        refused(master.grant("alice", Read), InvalidInput, "owner");
    }
    carols.revoke("bob").unwrap();
    refused(bobs.revoke("carol"), PermissionDenied, "master");
    // What a master granted outlasts its own permission.
    carols.move_to("n3").unwrap();
    assert_whole(&owned, &bytes);
    let info = owned.info().unwrap();
    assert_eq!((&*info.tenant, info.access), ("alice", Master));
    assert_eq!(info.grants, [("carol".into(), Master)]);

    carol.free("alice/data").unwrap();
    fails(owned.read(0, &mut [0]), Stale);
    fails(carols.read(0, &mut [0]), Stale);
    fails(alice.open("data"), NotFound);
}

fn a_grant_covers_one_region_for_one_tenant(link: Link) {
    let site = Site::start(link);
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|tenant| site.client(tenant, "n1"));
    let (shared, bytes) = stocked(&alice, "shared", 4096, &["n2"]);
    create(&alice, "secret", 4096, &["n2"]);
    create(&bob, "shared", 64, &["n2"]);
    shared.grant("bob", Read).unwrap();
    shared.grant("mallory", Write).unwrap();

    let seen = bob.open("alice/shared").unwrap();
    assert_same(&contents(&seen), &bytes);
    assert_same(&contents(&bob.open("shared").unwrap()), &[0; 64]);
    refused(bob.open("alice/secret"), PermissionDenied, "read");
    refused(carol.open("alice/shared"), PermissionDenied, "read");
    refused(site.operator.open("alice/shared"), PermissionDenied, "read");
    fails(bob.create("alice/planted", 64), InvalidInput);

    let mut listed: Vec<_> =
        bob.regions().unwrap().into_iter().map(|info| (info.tenant, info.access)).collect();
    listed.sort();
    assert_eq!(listed, [("alice".into(), Read), ("bob".into(), Master)]);
    assert_eq!(names(&carol), [""; 0]);
    assert_eq!(seen.info().unwrap().grants, [("bob".into(), Read)]);
    assert_eq!(shared.info().unwrap().grants.len(), 2);

    for tenant in ["", "a/b", &"x".repeat(256)] {
        fails(shared.grant(tenant, Read), InvalidInput);
    }
    let unnamed = alice.create_with(64, &RegionOptions::new()).unwrap();
    refused(unnamed.grant("bob", Read), InvalidInput, "name");

    shared.free().unwrap();
    create(&alice, "shared", 4096, &["n2"]);
    refused(bob.open("alice/shared"), PermissionDenied, "read");
    fails(seen.read(0, &mut [0]), Stale);
}

fn a_batch_with_a_forbidden_entry_changes_nothing(link: Link) {
    let site = Site::start(link);
    let bob = site.client("bob", "n1");
    let (region, bytes) = stocked(&site.client("alice", "n1"), "data", 64, &["n2"]);
    region.grant("bob", Read).unwrap();
    let (own, foreign) = (create(&bob, "own", 64, &["n2"]), bob.open("alice/data").unwrap());
    for mut batch in [Batch::new(), Batch::ordered()] {
        batch.write(&own, 0, &[1; 8]).write(&foreign, 0, &[1; 8]);
        refused(batch.run(), PermissionDenied, "write");
    }
    assert_same(&contents(&own), &[0; 64]);
    assert_same(&contents(&region), &bytes);
}
