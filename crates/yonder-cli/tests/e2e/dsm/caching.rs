//! What is pulled, what is kept, and what a release costs.

use super::*;

cases!(on [shm, tcp, verbs]: a_scan_reads_ahead_within_its_cache);
cases!(on [tcp]:
    only_changed_pages_are_pulled_again,
    a_release_takes_two_round_trips_at_most,
    pages_pass_to_other_calls,
    a_broken_off_scan_leaves_nothing_behind,
);

/// How many of a space's pages take memory here, as the kernel tells it.
fn resident_pages(space: &Space) -> usize {
    let mut flags = vec![0; space.size().div_ceil(page())];
    // SAFETY: the range is mapped, and there is a byte for each of its pages.
    let status = unsafe { libc::mincore(space.base().cast(), space.size(), flags.as_mut_ptr()) };
    assert_eq!(status, 0);
    flags.iter().filter(|&&flag| flag & 1 == 1).count()
}

fn a_scan_reads_ahead_within_its_cache(setup: Setup) {
    let (pages, cached) = (scaled(2048, 1024), 512);
    let (site, bytes) = (Site::striped(setup, pages, 16), noise(1, pages * page()));
    let space = site.open_with(OpenOptions::new().cache(cached * page()));
    // A release may be larger than the cache.
    put(&space, 0, &bytes);
    assert!(resident_pages(&space) <= cached);
    refused(space.pull(0..bytes.len()), ErrorKind::TooLarge, "room");

    space.evict(0..bytes.len()).unwrap();
    let before = space.stats();
    for part in (0..pages).step_by(128).map(|first| bytes_of(first..first + 128)) {
        assert_same(&load(&space, part.clone()), &bytes[part]);
        assert!(resident_pages(&space) <= cached);
    }
    let faults = space.stats().faults - before.faults;
    assert!((1..pages as u64 / 4).contains(&faults), "{faults} faults");

    // Touches that go downwards bring a page each.
    let scattered = site.open();
    (0..20).rev().for_each(|at| _ = load(&scattered, 50 * at * page()..50 * at * page() + 1));
    assert_eq!((resident_pages(&scattered), scattered.stats().calls), (20, 0));
}

fn only_changed_pages_are_pulled_again(setup: Setup) {
    let site = Site::start(setup, 1028);
    let (writer, reader, all) = (site.open(), site.open(), bytes_of(0..1028));
    reader.pull(all.clone()).unwrap();
    put(&writer, 5 * page(), &[1]);
    let before = reader.stats();
    reader.refresh().unwrap();
    assert_eq!(load(&reader, all.clone()).iter().filter(|&&byte| byte == 1).count(), 1);
    assert_eq!(reader.stats().pulled_bytes - before.pulled_bytes, page() as u64);

    // A home forgets what it changed long ago, and a reader that slept through that must notice.
    put(&writer, 1026 * page(), &[2]);
    let scattered: Vec<_> = (0..256).map(|it| 4 * it * page()..4 * it * page() + 1).collect();
    (1..=65).for_each(|value| fill(&writer, &scattered, value).unwrap());
    reader.refresh().unwrap();
    assert_eq!(sole_value(&reader, &scattered), 65);
    assert_eq!(load(&reader, 1026 * page()..1026 * page() + 1), [2]);
}

fn a_release_takes_two_round_trips_at_most(setup: Setup) {
    let site = Site::striped(setup, 32, 16);
    let space = site.open();
    for (pages, calls) in [(0..10, 1), (11..21, 2 * 2)] {
        let mut guard = space.acquire(bytes_of(pages)).unwrap();
        guard.as_mut_slice::<u8>().fill(1);
        let before = space.stats();
        guard.release().unwrap();
        let after = space.stats();
        assert_eq!((after.calls - before.calls, after.pulled_bytes), (calls, before.pulled_bytes));
    }
}

/// The pages must come over the very link that is to carry them off.
fn pages_pass_to_other_calls(setup: Setup) {
    let site = Site::striped(setup, 1024, 16);
    let (bytes, copy) = (noise(2, 1024 * page()), site.rig.named("copy", 1024 * page()));
    put(&site.open(), 0, &bytes);
    let actor = site.rig.spawn(|parent| {
        let client = parent.connect();
        let space = Space::open(&client, NAME).unwrap();
        // SAFETY: nobody writes any more.
        let bytes = unsafe { space.slice::<u8>(0..space.size()) }.unwrap();
        client.open("copy").unwrap().write(0, bytes).unwrap();
    });
    actor.finish();
    assert_same(&contents(&copy), &bytes);
}

fn a_broken_off_scan_leaves_nothing_behind(setup: Setup) {
    let mut site = Site::striped(setup, 2048, 16);
    let space = site.open();
    // The kernel installs no run of pages across the two mappings that this makes.
    // SAFETY: the advice changes no contents.
    let status = unsafe { libc::madvise(space.base().cast(), 5 * page(), libc::MADV_DONTDUMP) };
    assert_eq!(status, 0);
    space.pull(bytes_of(0..16)).unwrap();

    (16..400).for_each(|it| _ = load(&space, it * page()..it * page() + 1));
    site.homes.pop();
    fails(space.refresh(), ErrorKind::Stale);
    eventually("a refresh that needs only the other home", || space.refresh());
}
