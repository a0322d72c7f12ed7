//! Stray writes, lost homes, and doing without `userfaultfd`.

use super::*;

cases!(on [shm, tcp, verbs]: a_lost_home_takes_only_its_own_pages);
cases!(on [tcp]:
    a_store_outside_a_range_is_fatal,
    a_stray_store_beside_a_range_fails_its_release,
    a_stray_store_during_a_release_is_undone,
    explicit_pulls_do_without_userfaultfd,
);

/// Asserts that an actor ends by `SIGSEGV`, and returns its standard error.
#[track_caller]
fn crash_of(actor: &Actor) -> String {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
    let stderr = actor.process().finish().stderr;
    let pid = WaitId::Pid(Pid::from_raw(actor.process().id() as i32).unwrap());
    let end = waitid(pid, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap().unwrap();
    assert_eq!(end.terminating_signal(), Some(libc::SIGSEGV), "{stderr}");
    stderr
}

fn a_store_outside_a_range_is_fatal(setup: Setup) {
    let site = Site::start(setup, 4);
    for moment in ["untouched", "cached", "released", "dropped", "explicit"] {
        let mut actor = site.rig.spawn(|parent| {
            let (moment, mut options) = (parent.hear::<String>(), OpenOptions::new());
            if moment == "explicit" {
                options = options.explicit_pull();
            }
            let space = Space::open_with(&parent.connect(), NAME, &options).unwrap();
            let _elsewhere = space.acquire(bytes_of(0..1)).unwrap();
            match &*moment {
                "untouched" => {}
                "released" => put(&space, page(), &[0]),
                "dropped" => drop(space.acquire(bytes_of(1..2)).unwrap()),
                _ => space.pull(bytes_of(1..2)).unwrap(),
            }
            store(&space, page(), 1);
        });
        actor.say(moment);
        let said = crash_of(&actor);
        if moment != "explicit" {
            assert_mentions(&said, &format!("offset {}, outside any acquired range", page()));
        }
    }
    assert_eq!(sole_value(&site.open(), &[bytes_of(0..4)]), 0);
}

fn a_stray_store_beside_a_range_fails_its_release(setup: Setup) {
    let site = Site::start(setup, 2);
    for options in [OpenOptions::new(), OpenOptions::new().explicit_pull()] {
        let space = site.open_with(options);
        for stray in [99, page() + 100] {
            let mut guard = space.acquire(100..page() + 100).unwrap();
            guard.as_mut_slice::<u8>().fill(1);
            store(&space, stray, 2);
            refused(guard.release(), ErrorKind::NotHolder, &format!("offset {stray} was written"));
            assert_eq!(sole_value(&space, &[bytes_of(0..2)]), 0);
            assert_eq!(sole_value(&site.open(), &[bytes_of(0..2)]), 0);
        }
    }
}

/// The page stays writable for a second guard.
fn a_stray_store_during_a_release_is_undone(setup: Setup) {
    let site = Site::start(setup, 1);
    let space = site.open();
    let (mut guard, neighbour) = (space.acquire(0..8).unwrap(), space.acquire(8..16).unwrap());
    guard.as_mut_slice::<u8>().fill(1);
    let culprit = space.clone();
    let overrun = steps::subscriber(move |_| store(&culprit, 7, 2));
    tracing::subscriber::with_default(overrun, || guard.release()).unwrap();
    refused(neighbour.release(), ErrorKind::NotHolder, "offset 7 was written");
    [space, site.open()].iter().for_each(|space| assert_eq!(load(space, 0..8), [1; 8]));
}

/// The first pages are dropped again before they are sent, by a thread that has the link.
#[test]
fn a_touch_under_a_links_lock_ends_the_process_and_does_not_hang() {
    let site = Site::striped(Setup::new(Link::Tcp, Kind::Embedded), 1024, 1024);
    site.rig.named("copy", 1024 * page());
    let actor = site.rig.spawn(|parent| {
        let client = parent.connect();
        let space =
            Space::open_with(&client, NAME, &OpenOptions::new().cache(256 * page())).unwrap();
        // SAFETY: nobody writes.
        let bytes = unsafe { space.slice::<u8>(0..space.size()) }.unwrap();
        // Without privilege the kernel refuses to wait for the page.
        client.open("copy").unwrap().write(0, bytes).unwrap_err();
    });
    let outcome = actor.process().finish();
    if outcome.code != Some(0) {
        assert_mentions(&outcome.stderr, "copy such bytes first");
    }
}

fn explicit_pulls_do_without_userfaultfd(setup: Setup) {
    let (site, bytes) = (Site::start(setup, 300), noise(3, 4 * page()));
    let space = site.open();
    put(&space, 0, &bytes);
    let mut actor = site.rig.spawn(|parent| {
        forbid_userfaultfd();
        let (client, bytes) = (parent.connect(), noise(3, 4 * page()));
        let error = fails(Space::open(&client, NAME), ErrorKind::Unsupported).to_string();
        ["userfaultfd", "explicit pulls"].iter().for_each(|it| assert_mentions(&error, it));
        let options = OpenOptions::new().explicit_pull().cache(256 * page());
        let space = Space::open_with(&client, NAME, &options).unwrap();
        space.pull(0..bytes.len()).unwrap();
        drop(space.overwrite(bytes_of(1..3)).unwrap());
        assert_same(&load(&space, 0..bytes.len()), &bytes);

        // Nothing goes unasked, so a full cache is an error.
        refused(space.pull(bytes_of(44..300)), ErrorKind::OutOfMemory, "evict");
        put(&space, 10 * page(), b"theirs");
        parent.say("released");
        parent.expect("released");
        space.refresh().unwrap();
        assert_eq!(load(&space, 0..4), b"ours");
        space.evict(0..space.size()).unwrap();
        space.pull(bytes_of(44..300)).unwrap();
        parent.say("touching");
        load(&space, 0..1);
    });
    actor.expect("released");
    put(&space, 0, b"ours");
    assert_eq!(load(&space, 10 * page()..10 * page() + 6), b"theirs");
    actor.say("released");
    actor.expect("touching");
    crash_of(&actor);
}

/// One home's process is killed, and then another's daemon.
fn a_lost_home_takes_only_its_own_pages(setup: Setup) {
    let mut rig = setup.start();
    let options = SpaceOptions::new(6 * page()).homes(3).stripe(page());
    let _first = Home::create(&rig.cluster.attach("n2"), NAME, &options).unwrap();
    let third = Home::join_as(&rig.cluster.attach("n3"), NAME, 2).unwrap();
    let second = Process::spawn(&mut rig.cluster.command(&format!("dsm serve {NAME} --via n2")));
    let space = open(&rig.client, NAME);
    fill(&space, &[bytes_of(0..6)], 1).unwrap();
    let mut touchers = [1, 5].map(|lost| {
        let mut actor = rig.spawn(|parent| {
            let space = Space::open(&parent.connect(), NAME).unwrap();
            space.pull(bytes_of(0..2)).unwrap();
            let lost: usize = parent.hear();
            parent.say("open");
            parent.expect("touch");
            // That drops the lost home's page, which was cached.
            let _ = space.refresh();
            assert_eq!(sole_value(&space, &[bytes_of(0..1), bytes_of(3..4)]), 1);
            load(&space, bytes_of(lost..lost + 1));
        });
        actor.say(lost);
        actor.expect("open");
        actor
    });
    let mut guard = space.acquire(bytes_of(0..2)).unwrap();
    guard.as_mut_slice::<u8>().fill(2);

    let gone = |rig: &Rig, home: usize| {
        let is_gone = || {
            yonder_dsm::Space::list(&rig.client).map(|it| it[0].homes[home].clone().unwrap().gone)
        };
        until("the loss of a home", is_gone, |it| matches!(it, Ok(true))).unwrap();
    };
    drop(second);
    gone(&rig, 1);
    refused(guard.release(), ErrorKind::Stale, "home 1 on n2 is gone");
    refused(space.acquire(bytes_of(3..5)), ErrorKind::Stale, "home 1 on n2 is gone");
    refused(space.read(4 * page(), &mut [0]), ErrorKind::Stale, "home 1 on n2 is gone");
    refused(Space::open(&rig.client, NAME), ErrorKind::Stale, "home 1 on n2 is gone");
    refused(Home::join(&rig.client, NAME), ErrorKind::AlreadyExists, "replaced");
    touchers[0].say("touch");
    assert_mentions(&crash_of(&touchers[0]), "home 1 on n2 is gone");
    assert_eq!(sole_value(&space, &[bytes_of(0..1), bytes_of(2..4), bytes_of(5..6)]), 1);
    fill(&space, &[bytes_of(2..4)], 2).unwrap();
    fill(&space, &[bytes_of(2..4)], 1).unwrap();

    rig.cluster.kill("n3");
    third.wait(PATIENCE).unwrap_err();
    gone(&rig, 2);
    touchers[1].say("touch");
    assert_mentions(&crash_of(&touchers[1]), "home 2 on n3 is gone");
    put(&space, 0, b"still here");
}
