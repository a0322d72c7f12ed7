//! What operations cost, in counts and never in time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use yonder::{Atomics, RegionOptions};

use crate::harness::*;

cases!(link_state_does_not_grow_with_clients_or_regions);
cases!(on [verbs]: work_requests_are_few);
cases!(on [shm, tcp]: a_blocking_read_does_not_allocate);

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

pub(super) fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// Counts by thread, so that other tests and a node's own threads don't disturb the count.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and counting does not allocate. The default
// `realloc` calls `alloc`, so it is counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    // The default would touch every page, even of memory that is never used.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as for `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `memory` came from `System`, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}
