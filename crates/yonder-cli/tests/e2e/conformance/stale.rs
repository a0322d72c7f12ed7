//! A handle to a freed region fails, and never reaches the memory's next owner.

use yonder::ErrorKind::{NotFound, Stale};
use yonder::{Batch, Region};

use crate::harness::*;

cases!(
    free_makes_every_handle_stale,
    writers_never_reach_the_next_region,
    a_paused_writer_never_reaches_the_next_region
);

const SIZE: usize = 64 * KIB;
const OLD: u8 = 0xAA;
const NEW: u8 = 0x55;

#[track_caller]
fn assert_stale(region: &Region) {
    let mut slice = [0xEE; 8];
    refused(region.read(0, &mut slice), Stale, "freed");
    assert_eq!(slice, [0xEE; 8]);
    refused(region.write(0, &[OLD; 8]), Stale, "freed");
    fails(region.fetch_add(0, 1), Stale);
    fails(region.compare_swap(0, 0, 1), Stale);
    fails(region.write_async(0, vec![OLD; 8]).wait(), Stale);
    fails(Batch::new().write(region, 0, &[OLD; 8]).run(), Stale);
}

fn free_makes_every_handle_stale(setup: Setup) {
    let rig = setup.start();
    let region = rig.named("phoenix", SIZE);
    let script = |parent: &mut Parent| {
        let client = parent.connect();
        let [used, unused] = [(); 2].map(|()| client.open("phoenix").unwrap());
        used.write(0, &[OLD; SIZE]).unwrap();
        parent.say("opened");
        parent.expect("replaced");
        assert_stale(&used);
        assert_stale(&unused);
        // Freeing through an old handle must not free the name's new region.
        fails(used.free(), Stale);
        assert_same(&contents(&client.open("phoenix").unwrap()), &[0; SIZE]);
    };
    let mut others = [rig.spawn(script), rig.spawn_at("n2", script)];
    others.iter_mut().for_each(|other| other.expect("opened"));

    region.clone().free().unwrap();
    assert_stale(&region);
    fails(rig.client.open("phoenix"), NotFound);
    let successor = rig.named("phoenix", SIZE);
    assert_stale(&region);
    others.iter_mut().for_each(|other| other.say("replaced"));
    others.into_iter().for_each(Actor::finish);
    assert_same(&contents(&successor), &[0; SIZE]);
}

/// In each round, opens the region and uses it until it is freed.
fn hammer(parent: &mut Parent) {
    let client = parent.connect();
    while parent.hear::<bool>() {
        let region = client.open("contested").unwrap();
        region.write(0, &[OLD; SIZE]).unwrap();
        parent.say("writing");
        let mut seen = vec![0; SIZE];
        let error = loop {
            match region.write(0, &[OLD; SIZE]).and_then(|()| region.read(0, &mut seen)) {
                // All that was ever in this region, since the write above, is OLD.
                Ok(()) => assert_same(&seen, &[OLD; SIZE]),
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), Stale, "{error}");
        assert!(!seen.contains(&NEW), "a failed read returned another region's bytes");
        parent.say("stale");
    }
}

fn writers_never_reach_the_next_region(setup: Setup) {
    let rig = setup.start();
    let mut writers = [rig.spawn(hammer), rig.spawn_at("n2", hammer)];
    for _ in 0..scaled(25, 3) {
        rig.named("contested", SIZE);
        writers.iter_mut().for_each(|writer| writer.say(true));
        writers.iter_mut().for_each(|writer| writer.expect("writing"));

        rig.client.free("contested").unwrap();
        let successor = rig.named("contested", SIZE);
        assert_same(&contents(&successor), &[0; SIZE]);
        successor.write(0, &[NEW; SIZE]).unwrap();
        writers.iter_mut().for_each(|writer| writer.expect("stale"));
        assert_same(&contents(&successor), &[NEW; SIZE]);
        successor.free().unwrap();
    }
    for mut writer in writers {
        writer.say(false);
        writer.finish();
    }
    until("the memory returning", || usage(&rig.client, "n2"), |now| now.memory_used == 0);
}

fn a_paused_writer_never_reaches_the_next_region(setup: Setup) {
    const LARGE: usize = 4 * MIB;
    let rig = setup.start();
    let used = || usage(&rig.client, "n2").memory_used as usize;
    // A mapped writer is nearly always inside its copy. The rounds go on until one was.
    for round in 0.. {
        let region = rig.named("contested", LARGE);
        let mut writer = rig.spawn(|parent| {
            let (region, bytes) = (parent.connect().open("contested").unwrap(), vec![OLD; LARGE]);
            region.write(0, &bytes).unwrap();
            parent.say("writing");
            while region.write(0, &bytes).is_ok() {}
        });
        writer.expect("writing");
        region.write(0, &[0; 8]).unwrap();
        until("another write", || region.fetch_add(0, 0).unwrap(), |&word| word != 0);
        writer.process().pause();

        rig.client.free("contested").unwrap();
        let quarantined = used() == LARGE;
        let successor = rig.region(LARGE);
        successor.write(0, &vec![NEW; LARGE]).unwrap();
        writer.process().signal(rustix::process::Signal::CONT);
        writer.finish();
        assert_same(&contents(&successor), &vec![NEW; LARGE]);
        drop(successor);
        until("the memory returning", used, |&used| used == 0);
        if rig.link != Link::Shm {
            return assert!(!quarantined, "a writer that can be fenced kept memory from reuse");
        } else if quarantined {
            return;
        }
        assert!(round < 50, "no paused writer kept its extent in quarantine");
    }
}
