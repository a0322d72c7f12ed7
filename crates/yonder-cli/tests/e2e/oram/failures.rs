//! Clients and holders that are killed or paused.

use std::thread;
use std::time::Duration;

use yonder::ErrorKind::{Fenced, TimedOut};

use super::*;

cases!(on [shm, tcp, verbs]: a_killed_client_leaves_its_last_save);
cases!(on [tcp]: timeouts_lose_no_block);

fn a_killed_client_leaves_its_last_save(setup: Setup) {
    let rig = setup.start();
    let path = state_path(&rig.cluster);
    let mut actor = rig.spawn(|parent| {
        let path: PathBuf = parent.hear();
        let mut oram = create(&parent.connect(), &path, &on_n2(), &share(0.0));
        fill(&mut oram, 100);
        oram.save().unwrap();
        fill(&mut oram, 200);
        parent.say("busy");
        loop {
            fill(&mut oram, 300);
        }
    });
    actor.say(path.display());
    actor.expect("busy");
    drop(actor);

    let mut oram = Oram::open(&rig.client, &path, &share_even_over_tcp(0.5)).unwrap();
    assert!(oram.was_recovered());
    assert_eq!(values(&mut oram), Vec::from_iter(100..100 + BLOCKS));
}

/// The holder stops at any moment, so some calls fail as they read and others as they write.
fn timeouts_lose_no_block(setup: Setup) {
    let rig = setup.start();
    let path = state_path(&rig.cluster);
    drop(create(&rig.client, &path, &on_n2(), &share(0.0)));
    let hasty = rig.client.with_timeout(Duration::from_millis(40));
    let mut oram = eventually("an opening", || Oram::open(&hasty, &path, &share(0.0)));
    let (mut model, mut random) = (vec![0; BLOCKS as usize], rng(1));
    for _ in 0..8 {
        eventually("the holder's answer", || get(&mut oram, 0));
        let delay = Duration::from_micros(random.u64(..2000));
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(delay);
                rig.cluster.pause("n2");
            });
            let mut write = || {
                let (block, value) = (random.u64(..BLOCKS), random.u64(..));
                put(&mut oram, block, value).map(|()| model[block as usize] = value)
            };
            let failure = std::iter::repeat_with(&mut write).find(Result::is_err);
            refused(failure.unwrap(), TimedOut, "n2");
        });
        fails(put(&mut oram, 0, 0), TimedOut);
        rig.cluster.resume("n2");
    }
    eventually("a save", || oram.save());
    drop(oram);
    assert_eq!(values(&mut Oram::open(&rig.client, &path, &share(0.0)).unwrap()), model);
}

#[test]
fn a_fenced_client_is_replaced_with_no_write_lost() {
    let cluster = Cluster::start(2, "");
    let (client, path) = (cluster.attach("n1"), state_path(&cluster));
    let mut oram = create(&client, &path, &on_n2(), &share(0.5));
    let written = fill(&mut oram, 100);
    cluster.attach("n2").fence(client.id()).unwrap();
    fails(put(&mut oram, 0, 0), Fenced);
    fails(oram.save(), Fenced);

    oram.reconnect(&client.reconnect().unwrap()).unwrap();
    assert_eq!(values(&mut oram), written);
    oram.save().unwrap();
}

#[test]
fn a_durable_oram_outlasts_its_holder() {
    let mut cluster = Cluster::start(1, "");
    cluster.add("n2", &format!("--data {}", cluster.path("data").display()));
    let (client, path) = (cluster.attach("n1"), state_path(&cluster));
    let mut oram = create(&client, &path, &on_n2().durable(), &share(0.5));
    let saved = fill(&mut oram, 100);
    oram.save().unwrap();
    fill(&mut oram, 200);
    cluster.kill("n2");
    cluster.restart("n2");
    // Its last save must fail, and not replace the good one.
    drop(oram);

    let mut oram = eventually("the region's return", || Oram::open(&client, &path, &share(0.5)));
    assert!(oram.was_recovered());
    assert_eq!(values(&mut oram), saved);
}
