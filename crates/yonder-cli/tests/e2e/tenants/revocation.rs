//! Once a revocation returns, nothing of that tenant's touches the region.

use std::sync::Arc;
use std::time::Duration;

use yonder::Access::{Read, Write};
use yonder::ErrorKind::{PermissionDenied, TimedOut};

use super::*;

links!([shm, tcp, encrypted, verbs]: no_byte_changes_after_a_revocation_under_a_flood);
links!([shm, tcp]:
    writes_held_up_in_a_paused_node_never_land_late,
    writes_held_up_by_a_rate_limit_never_land,
    a_paused_or_dead_grantee_delays_nobody,
);

const BLOCK: usize = 64 * KIB;
const BLOCKS: usize = 8;

/// Keeps many writes in flight, each of which changes the region. Only a refusal may fail them.
fn flood(client: &Client) -> Chore<'static> {
    let (client, region) = (client.clone(), client.open("alice/data").unwrap());
    Box::new(move |round| {
        let mut block = client.buffer(BLOCK).unwrap();
        block.fill(round as u8);
        let block = Arc::new(block);
        let start = |index| {
            let offset = (8 + index % BLOCKS * BLOCK) as u64;
            (region.write_async(offset, block.clone()), region.fetch_add_async(0, 1))
        };
        for (write, add) in (0..scaled(16, 4)).map(start).collect::<Vec<_>>() {
            let errors = [write.wait().err().map(|f| f.error), add.wait().err().map(|f| f.error)];
            for error in errors.into_iter().flatten() {
                assert_eq!(error.kind(), PermissionDenied, "{error}");
            }
        }
    })
}

fn no_byte_changes_after_a_revocation_under_a_flood(link: Link) {
    let site = Site::configured(link, 2, "");
    // The owner maps the bytes, so it sees them the moment that the revocation returns.
    let region = create(&site.client("alice", "n2"), "data", 8 + BLOCKS * BLOCK, &["n2"]);
    region.grant("bob", Write).unwrap();
    region.grant("carol", Read).unwrap();
    let carols = site.client("carol", "n1").open("alice/data").unwrap();
    let reader: Chore = Box::new(move |_| carols.read(0, &mut [0; 4096]).unwrap());
    let [far, near] = ["n1", "n2"].map(|via| flood(&site.client("bob", via)));

    beside([far, near, reader, bystander(&site)], |crowd| {
        for round in 0..scaled(6, 2) {
            if round % 2 == 0 { region.revoke("bob") } else { region.grant("bob", Read) }.unwrap();
            let frozen = contents(&region);
            crowd.advance();
            assert_same(&contents(&region), &frozen);

            region.grant("bob", Write).unwrap();
            crowd.advance();
            assert!(word(&contents(&region), 0) > word(&frozen, 0), "the flood did not resume");
        }
    });
}

/// Alice's region on `n2`, and a handle with which Bob has written it through `n3`.
fn shared_region(site: &Site) -> (Region, Region) {
    let region = create(&site.client("alice", "n2"), "data", 4096, &["n2"]);
    region.grant("bob", Write).unwrap();
    let bobs = site.client("bob", "n3").open("alice/data").unwrap();
    assert_eq!(bobs.fetch_add(0, 1).unwrap(), 0);
    (region, bobs)
}

fn writes_held_up_in_a_paused_node_never_land_late(link: Link) {
    let site = Site::start(link);
    let (region, bobs) = shared_region(&site);
    site.cluster.pause("n3");
    let adds: Vec<_> = (0..100).map(|_| bobs.fetch_add_async(0, 1)).collect();

    // It may fence the silent node or give up on it, but must not succeed without effect.
    let early = region.with_timeout(Duration::from_millis(200)).revoke("bob");
    let mut frozen = contents(&region);
    site.cluster.resume("n3");
    if early.is_err() {
        assert!(fails(early, TimedOut).may_have_happened());
        region.revoke("bob").unwrap();
        frozen = contents(&region);
    }
    let landed = adds.into_iter().filter_map(|add| add.wait().ok()).count() as u64;
    assert_same(&contents(&region), &frozen);
    assert!(landed < word(&frozen, 0), "{landed} additions claim to have landed");
    refused(bobs.fetch_add(0, 1), PermissionDenied, "write");
}

fn writes_held_up_by_a_rate_limit_never_land(link: Link) {
    let site = Site::start(link);
    let (region, bobs) = shared_region(&site);
    site.limit("bob", |limits| limits.ops_per_second = Some(1));
    // More than the revocation has the patience to wait for.
    let adds: Vec<_> = (0..200).map(|_| bobs.fetch_add_async(0, 1)).collect();
    region.revoke("bob").unwrap();
    let frozen = contents(&region);

    site.limit("bob", |_| {});
    let errors: Vec<_> = adds.into_iter().filter_map(|add| add.wait().err()).collect();
    assert_same(&contents(&region), &frozen);
    assert_eq!(word(&frozen, 0), 201 - errors.len() as u64);
    assert!(errors.len() > 100, "only {} were refused", errors.len());
    errors
        .into_iter()
        .for_each(|failure| refused(Err::<(), _>(failure), PermissionDenied, "write"));
}

fn a_paused_or_dead_grantee_delays_nobody(link: Link) {
    let mut site = Site::start(link);
    let (region, _bobs) = shared_region(&site);
    region.grant("mallory", Write).unwrap();
    let mut writer = site.spawn("mallory", "n1", |parent| {
        let region = parent.connect().open("alice/data").unwrap();
        parent.say("writing");
        let refusal = std::iter::repeat_with(|| region.fetch_add(8, 1)).find(Result::is_err);
        fails(refusal.unwrap(), PermissionDenied);
    });
    writer.expect("writing");
    until("the first addition", || word(&contents(&region), 8), |&count| count > 0);
    writer.process().pause();
    region.move_to("n1").unwrap();
    region.revoke("mallory").unwrap();
    let frozen = contents(&region);
    writer.process().signal(rustix::process::Signal::CONT);
    writer.finish();
    assert_same(&contents(&region), &frozen);

    site.cluster.kill("n3");
    region.revoke("bob").unwrap();
    assert_eq!(region.info().unwrap().grants, []);
}
