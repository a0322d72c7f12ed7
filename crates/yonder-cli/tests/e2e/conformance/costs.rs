//! What operations cost, in counts and never in time.

use std::hint::black_box;
use std::thread;

use yonder::{Atomics, Batch, RegionOptions};

use crate::harness::*;

cases!(link_state_does_not_grow_with_clients_or_regions);
cases!(on [verbs]: work_requests_are_few);
cases!(on [shm, tcp]: a_blocking_read_does_not_allocate);
cases!(on [shm]: mapped_memory_takes_no_system_call);
cases!(on [tcp]: small_operations_share_system_calls);

fn link_state_does_not_grow_with_clients_or_regions(setup: Setup) {
    let rig = setup.start();
    let state = || {
        [rig.client.node_name(), "n2"].map(|node| {
            let now = usage(&rig.client, node);
            (now.connections, now.registrations)
        })
    };
    let newcomer = || {
        let client = rig.sibling();
        let regions = (0..scaled(20, 4)).map(|_| {
            let region = client.create_with(4096, &RegionOptions::new().on(["n2"])).unwrap();
            region.write_async(0, client.buffer(4096).unwrap()).wait().unwrap();
            region.write(8, &[1; 1000]).unwrap();
            assert_eq!(region.fetch_add(0, 1).unwrap(), 0);
            region
        });
        regions.collect::<Vec<_>>()
    };

    let _first = newcomer();
    let before = state();
    let [(connections, _), (_, registrations)] = before;
    assert!(rig.link == Link::Shm || connections > 0, "{before:?}");
    assert!(rig.link != Link::Verbs || registrations > 0, "{before:?}");
    let _others: Vec<_> = (0..scaled(12, 4)).map(|_| newcomer()).collect();
    assert_eq!(state(), before);
}

fn work_requests_are_few(setup: Setup) {
    const CALLS: u64 = 20;
    let rig = setup.start();
    let region = rig.create(4096, &RegionOptions::new().on(["n2"]).atomics(Atomics::Nic));
    let posted =
        || [rig.client.node_name(), "n2"].map(|node| usage(&rig.client, node).work_requests);
    let assert_cost = |what: &str, each: u64, call: &dyn Fn()| {
        // The first call may connect, or try the device out.
        call();
        let [caller, holder] = posted();
        (0..CALLS).for_each(|_| call());
        assert_eq!(posted(), [caller + CALLS * each, holder], "{what}");
    };

    for len in [8, 4096] {
        assert_cost("read", 1, &|| region.read(0, &mut vec![0; len]).unwrap());
        // The second reads back, so that a completed write is visible to everyone.
        assert_cost("write", 2, &|| region.write(0, &vec![0; len]).unwrap());
    }
    assert_cost("fetch-add", 1, &|| assert_eq!(region.fetch_add(0, 0).unwrap(), 0));
    assert_cost("compare-swap", 1, &|| assert_eq!(region.compare_swap(0, 1, 2).unwrap(), 0));
}

fn a_blocking_read_does_not_allocate(setup: Setup) {
    let rig = setup.start();
    let region = rig.region(4096);
    let mut slice = [0; 4096];
    assert_eq!(allocations(|| drop(black_box(Box::new(1)))), 1, "the counter is broken");
    let mut reads = || {
        for len in [8, 4096].into_iter().cycle().take(10) {
            region.read(0, &mut slice[..len]).unwrap();
        }
    };
    // Early runs may grow queues, and a read that had to sleep may leave its job with the waker.
    until("a run with no allocation", || allocations(&mut reads), |&count| count == 0);
}

fn mapped_memory_takes_no_system_call(setup: Setup) {
    let rig = setup.start();
    let region = rig.region(4096);
    assert_eq!(system_calls(thread::yield_now), [libc::SYS_sched_yield], "the counter is broken");
    let mut bytes = [0; 4096];
    let operations = || {
        for len in [8, 4096].into_iter().cycle().take(100) {
            region.read(0, &mut bytes[..len]).unwrap();
            region.write(0, &bytes[..len]).unwrap();
            region.fetch_add(0, 1).unwrap();
        }
    };
    assert_eq!(system_calls(operations), [0; 0]);
}

fn small_operations_share_system_calls(setup: Setup) {
    const COUNT: u64 = 256;
    let rig = setup.start();
    let region = rig.region(8 * COUNT as usize);
    let sends = |work: &(dyn Fn() + Sync)| {
        let is_send = |call: &_| [libc::SYS_sendto, libc::SYS_sendmsg].contains(call);
        system_calls(work).into_iter().filter(is_send).count()
    };
    let batch = sends(&|| {
        let mut batch = Batch::new();
        (0..COUNT).for_each(|word| _ = batch.write(&region, 8 * word, &[1; 8]));
        batch.run().unwrap();
    });
    let started = sends(&|| {
        let adds: Vec<_> = (0..COUNT).map(|word| region.fetch_add_async(8 * word, 1)).collect();
        adds.into_iter().for_each(|add| _ = add.wait().unwrap());
    });
    // An attached client sends only to wake its daemon, which may have gone to sleep meanwhile.
    match setup.kind {
        Kind::Embedded => assert!(batch == 1 && started <= 32, "{batch} and {started}"),
        Kind::Attached => assert!(batch <= 2, "{batch}"),
    }
}

#[test]
fn a_thousand_clients_share_their_nodes_connections() {
    let rig = Setup::new(Link::Tcp, Kind::Attached).start();
    let region = rig.named("shared", 8);
    region.fetch_add(0, 0).unwrap();
    let connections = || ["n1", "n2"].map(|node| usage(&rig.client, node).connections);
    let before = connections();
    // In a process of their own, which has room for their descriptors and threads.
    let mut crowd = rig.spawn(|parent| {
        let handles: Vec<_> = (0..1000).map(|_| parent.connect().open("shared").unwrap()).collect();
        handles.iter().for_each(|region| _ = region.fetch_add(0, 1).unwrap());
        parent.say("all have added");
        thread::park();
    });
    crowd.expect("all have added");
    assert_eq!((region.fetch_add(0, 0).unwrap(), connections()), (1000, before));
}
