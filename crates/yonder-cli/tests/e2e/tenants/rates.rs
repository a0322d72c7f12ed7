//! Rates and priorities. A slow machine only lowers a rate, so no test here has a lower bound on one.

use std::thread;
use std::time::Instant;

use yonder::Access::Write;
use yonder::{Node, NodeOptions};

use super::*;

links!([tcp]:
    a_tenants_clients_share_its_rate_of_operations,
    bytes_are_limited_both_ways,
    calls_to_another_host_are_limited,
    an_embedded_client_keeps_to_its_own_rate,
    every_scheme_serves_both_priorities,
);
links!([shm, tcp]: a_limit_holds_up_only_its_own_traffic);

/// How far a tenant may run ahead of its rate, in seconds.
const BURST: f64 = 0.1;

/// Asserts that `work`, which uses `amount`, takes as long as `rate` demands.
#[track_caller]
fn assert_paced(amount: usize, rate: usize, work: impl FnOnce()) {
    let start = Instant::now();
    work();
    let allowed = rate as f64 * (start.elapsed().as_secs_f64() + BURST);
    assert!(amount as f64 <= allowed, "{amount} passed where the limit allows {allowed}");
}

fn a_tenants_clients_share_its_rate_of_operations(link: Link) {
    let site = Site::configured(link, 3, "tenants.alice.ops_per_second = 1000");
    let regions = ["n2", "n3"].map(|node| create(&site.client("alice", "n1"), node, 8, &[node]));
    assert_paced(400, 1000, || {
        let adds = regions.iter().flat_map(|region| (0..200).map(|_| region.fetch_add_async(0, 1)));
        adds.collect::<Vec<_>>().into_iter().for_each(|add| _ = add.wait().unwrap());
    });
    // One batch is no way round it.
    assert_paced(300, 1000, || {
        let (mut batch, mut formers) = (yonder::Batch::ordered(), [0; 300]);
        formers.iter_mut().for_each(|former| _ = batch.fetch_add(&regions[0], 0, 1, former));
        batch.run().unwrap();
    });
    assert_eq!(regions.map(|region| word(&contents(&region), 0)), [500, 200]);
}

fn bytes_are_limited_both_ways(link: Link) {
    const RATE: usize = 8 * MIB;
    const SIZE: usize = 3 * MIB;
    let site = Site::configured(link, 2, "tenants.alice.bytes_per_second = \"8MiB\"");
    let alice = site.client("alice", "n1");
    let (region, bytes) = (create(&alice, "data", SIZE, &["n2"]), noise(1, SIZE));
    // A buffer needs no staging, so it could go as one piece.
    let mut buffer = alice.buffer(SIZE).unwrap();
    buffer.copy_from_slice(&bytes);
    assert_paced(SIZE, RATE, || drop(region.write_async(0, buffer).wait().unwrap()));
    assert_paced(SIZE, RATE, || assert_same(&contents(&region), &bytes));
}

fn calls_to_another_host_are_limited(link: Link) {
    let site = Site::configured(link, 2, "tenants.alice.ops_per_second = 1000");
    let server = site.client("bob", "n2");
    let echo = server.callback(|request| request.reply(request.bytes()).unwrap()).unwrap();
    let target = site.client("alice", "n1").connect_to(echo.address()).unwrap();
    assert_paced(400, 1000, || {
        let calls: Vec<_> = (0..400_u32).map(|n| target.call_async(&n.to_le_bytes())).collect();
        for (call, number) in calls.into_iter().zip(0_u32..) {
            assert_same(&call.wait().unwrap(), &number.to_le_bytes());
        }
    });
}

fn an_embedded_client_keeps_to_its_own_rate(link: Link) {
    let site = Site::configured(link, 1, "");
    let mut options = NodeOptions::guest();
    (options.dir, options.transport) = (site.cluster.dir(), link.transport());
    let own = options.tenants.entry(site.operator.tenant().into()).or_default();
    own.limits.ops_per_second = Some(1000);
    let node = Node::start(options).unwrap();
    let region = create(&node.client().with_timeout(PATIENCE), "data", 8, &["n1"]);
    assert_paced(400, 1000, || (0..400).for_each(|_| _ = region.fetch_add(0, 1).unwrap()));
    assert_paced(400, 1000, || {
        let adds: Vec<_> = (0..400).map(|_| region.fetch_add_async(0, 1)).collect();
        adds.into_iter().for_each(|add| _ = add.wait().unwrap());
    });
    assert_eq!(word(&contents(&region), 0), 800);
}

fn a_limit_holds_up_only_its_own_traffic(link: Link) {
    let start = Instant::now();
    let site = Site::configured(link, 2, "tenants.bob.ops_per_second = 1");
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n1"));
    let region = create(&alice, "data", 8, &["n2"]);
    region.grant("bob", Write).unwrap();
    let bobs = bob.open("alice/data").unwrap();
    // At this rate, waiting behind these would outlast anyone's patience.
    let adds: Vec<_> = (0..200).map(|_| bobs.fetch_add_async(0, 1)).collect();

    let mut carol = bystander(&site);
    (0..50).for_each(&mut carol);
    let mapped = create(&bob, "mapped", 8, &["n1"]);
    (0..1000).for_each(|count| assert_eq!(mapped.fetch_add(0, 1).unwrap(), count));
    let landed = word(&contents(&region), 0);
    assert!(landed <= 2 + start.elapsed().as_secs(), "{landed} landed");

    site.limit("bob", |_| {});
    adds.into_iter().for_each(|add| _ = add.wait().unwrap());
    assert_eq!(word(&contents(&region), 0), 200);
}

fn every_scheme_serves_both_priorities(link: Link) {
    let connections = ["off", "software", "reserved"].map(|scheme| {
        let settings = format!("qos = \"{scheme}\"\ntenants.carol.priority = \"high\"");
        let site = Site::configured(link, 2, &(settings + "\ntenants.bob.weight = 1000"));
        beside([bystander(&site)], |_| {
            thread::scope(|scope| {
                for tenant in ["alice", "bob"] {
                    let client = site.client(tenant, "n1");
                    scope.spawn(move || {
                        let (region, bytes) = stocked(&client, tenant, 2 * MIB, &["n2"]);
                        assert_whole(&region, &bytes);
                    });
                }
            });
        });
        usage(&site.operator, "n1").connections
    });
    let [off, software, reserved] = connections;
    assert!(off == software && reserved > off, "{connections:?}");
}
