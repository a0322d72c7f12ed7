//! A holder that is frozen with SIGSTOP. Every pause here ends well within the holder's lease.

use std::time::{Duration, Instant};

use yonder::ErrorKind::TimedOut;
use yonder::RegionOptions;

use crate::harness::*;

cases!(on [tcp, encrypted]: a_late_reply_leaves_the_slice_alone, a_late_write_settles);
cases!(on [tcp]: a_waker_that_panics_harms_no_other_call, dropping_keeps_to_the_timeout);
cases!(on [shm, verbs]: the_holder_runs_no_code);
cases!(on [verbs]: nic_atomics_need_no_holder);

const SHORT: Duration = Duration::from_millis(150);

fn a_late_reply_leaves_the_slice_alone(setup: Setup) {
    let rig = setup.start();
    let bytes = noise(1, 64 * KIB);
    let region = rig.named("slow", bytes.len());
    region.write(0, &bytes).unwrap();
    let bystander = rig.create(bytes.len(), &RegionOptions::new().on(["n3"]));
    let hasty = region.with_timeout(SHORT);

    rig.cluster.pause("n2");
    let mut slice = vec![0xEE; bytes.len()];
    let error = fails(hasty.read(0, &mut slice), TimedOut);
    assert_mentions(&error.to_string(), "n2");
    let pending = hasty.read_async(0, vec![0; 8]);
    fails(within_patience(|| futures_lite::future::block_on(pending)), TimedOut);
    bystander.write(0, &bytes).unwrap();
    assert_same(&contents(&bystander), &bytes);
    // A client's deadline covers control calls too.
    let on_holder = RegionOptions::new().on(["n2"]);
    fails(rig.client.with_timeout(SHORT).create_with(MIB as u64, &on_holder), TimedOut);
    rig.cluster.resume("n2");

    rig.client.settle().unwrap();
    assert_same(&contents(&region), &bytes);
    assert_same(&slice, &vec![0xEE; bytes.len()]);
    let size = region.size();
    until(
        "the late region being freed",
        || usage(&rig.client, "n2"),
        |now| now.memory_used == size,
    );
}

fn a_waker_that_panics_harms_no_other_call(setup: Setup) {
    struct Panics;
    impl std::task::Wake for Panics {
        fn wake(self: std::sync::Arc<Self>) {
            panic!("this executor has stopped");
        }
    }
    let rig = setup.start();
    let region = rig.region(8);
    let waker = std::sync::Arc::new(Panics).into();
    rig.cluster.pause("n2");
    let mut pending = std::pin::pin!(region.fetch_add_async(0, 1));
    assert!(pending.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
    rig.cluster.resume("n2");
    assert_eq!(region.fetch_add(0, 0).unwrap(), 1);
    assert_eq!(rig.client.regions().unwrap().len(), 1);
}

fn a_late_write_settles(setup: Setup) {
    // More than the sockets can buffer, so the deadline passes with a frame half sent.
    const SIZE: usize = 32 * MIB;
    let rig = setup.start();
    let (region, counter) = (rig.region(SIZE), rig.region(8));
    let mut slice = vec![0x11; SIZE];

    rig.cluster.pause("n2");
    let add = fails(counter.with_timeout(SHORT).fetch_add(0, 1), TimedOut);
    let write = fails(region.with_timeout(SHORT).write(0, &slice), TimedOut);
    slice.fill(0x22);
    fails(rig.client.with_timeout(SHORT).settle(), TimedOut);
    rig.cluster.resume("n2");
    assert!(add.may_have_happened() && write.may_have_happened());

    rig.client.settle().unwrap();
    let settled = contents(&region);
    assert!(!settled.contains(&0x22), "the slice was read after the call had returned");
    let count = counter.fetch_add(0, 0).unwrap();
    assert!(count <= 1, "one add was applied {count} times");
    // Nothing lands later.
    rig.probe("n2");
    assert_same(&contents(&region), &settled);
    assert_eq!(counter.fetch_add(0, 0).unwrap(), count);
}

fn dropping_keeps_to_the_timeout(setup: Setup) {
    let rig = setup.start();
    let client = rig.client.with_timeout(4 * SHORT);
    let options = RegionOptions::new().on(["n2"]);
    let things: [Box<dyn Send>; _] = [
        Box::new(eventually("a region", || client.create_with(64, &options))),
        Box::new(eventually("a buffer", || client.buffer(64))),
        Box::new(eventually("a lock", || client.lock("lock"))),
    ];
    // Leases stand still with the directory.
    ["n1", "n2"].into_iter().for_each(|name| rig.cluster.pause(name));
    std::thread::scope(|scope| {
        for (index, thing) in things.into_iter().enumerate() {
            scope.spawn(move || {
                let start = Instant::now();
                drop(thing);
                assert!(start.elapsed().as_secs() < 9, "{index} took the default timeout");
            });
        }
    });
    ["n2", "n1"].into_iter().for_each(|name| rig.cluster.resume(name));
    await_zero("all being given back", &rig.client, |usage| usage.memory_used + usage.locks);
}

fn the_holder_runs_no_code(setup: Setup) {
    let rig = setup.start();
    let (old, new) = (noise(1, 20 * KIB), noise(2, 20 * KIB));
    let region = rig.region(old.len());
    region.write(0, &old).unwrap();

    rig.cluster.pause("n2");
    assert_same(&contents(&region), &old);
    region.write(0, &new).unwrap();
    assert_same(&contents(&region), &new);
    rig.cluster.resume("n2");
}

fn nic_atomics_need_no_holder(setup: Setup) {
    let rig = setup.start();
    let counter = rig.create(8, &RegionOptions::new().on(["n2"]).atomics(yonder::Atomics::Nic));
    counter.fetch_add(0, 1).unwrap();

    rig.cluster.pause("n2");
    assert_eq!(counter.fetch_add(0, 1).unwrap(), 1);
    assert_eq!(counter.compare_swap(0, 2, 9).unwrap(), 2);
    rig.cluster.resume("n2");
}
