//! More threads than cores, on one handle.

use std::thread;

use crate::harness::*;

cases!(threads_share_one_handle, threads_share_four_connections);

/// Has each thread work on its own part of one region, and all of them on one counter.
fn crowd(rig: &Rig) {
    const PART: usize = 40 * KIB;
    let (threads, rounds) = scaled((16, 100), (6, 8));
    let (region, counter) = (&rig.striped(threads as usize * PART), &rig.region(8));
    thread::scope(|scope| {
        for number in 0..threads {
            scope.spawn(move || {
                let mut rng = rng(number);
                for _ in 0..rounds {
                    let most = if rng.bool() { 64 } else { PART };
                    let bytes = noise(rng.u64(..), rng.usize(1..=most));
                    let mut back = vec![0; bytes.len()];
                    region.write(number * PART as u64, &bytes).unwrap();
                    let add = counter.fetch_add_async(0, 1);
                    region.read(number * PART as u64, &mut back).unwrap();
                    add.wait().unwrap();
                    assert_same(&back, &bytes);
                }
            });
        }
    });
    assert_eq!(counter.fetch_add(0, 0).unwrap(), threads * rounds);
}

fn threads_share_one_handle(setup: Setup) {
    crowd(&setup.start());
}

fn threads_share_four_connections(setup: Setup) {
    let rig = setup.connections(4).start();
    crowd(&rig);
    if rig.link != Link::Shm {
        // Two peers, with up to four each. A daemon may keep one client to one connection.
        let least = if setup.kind == Kind::Embedded { 3 } else { 2 };
        let connections = usage(&rig.client, rig.client.node_name()).connections;
        assert!((least..=8).contains(&connections), "{connections} connections");
    }
}
