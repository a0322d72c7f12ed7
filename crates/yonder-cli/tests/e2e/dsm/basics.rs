//! Sharing, taking turns, and bad input.

use super::*;

cases!(processes_share_pointers_at_one_address);
cases!(on [shm, tcp, verbs]: writers_of_one_page_keep_each_others_bytes);
cases!(on [tcp]: a_range_has_one_holder, bad_input_is_refused);

fn processes_share_pointers_at_one_address(setup: Setup) {
    let site = Site::start(setup, 64);
    let script: Script = |parent| {
        let (client, own) = (parent.connect(), parent.hear::<usize>());
        let space = Space::open(&client, NAME).unwrap();
        let barrier = client.barrier("step", 2).unwrap();
        refused(Space::open(&client, NAME), ErrorKind::AlreadyExists, "already");
        parent.say(space.base().addr());
        for round in 1..=3 {
            // Each leaves a value, and a pointer to that in the first page. Later ones replace cached ones.
            let (place, value) = ((1 + own) * page() + 8 * round, (10 * round + own) as u64);
            put(&space, place, &value.to_ne_bytes());
            put(&space, 8 * own, &(space.base().addr() + place).to_ne_bytes());
            space.barrier(&barrier).unwrap();
            // SAFETY: nobody writes between the barriers, and the pointer leads into the space.
            let follow = || unsafe { *space.base().cast::<*const u64>().add(1 - own).read() };
            thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| assert_eq!(follow(), (10 * round + 1 - own) as u64));
                }
            });
            barrier.wait().unwrap();
        }
    };
    let mut actors = [site.rig.spawn(script), site.rig.spawn_apart("n3", script)];
    actors.iter_mut().enumerate().for_each(|(own, actor)| actor.say(own));
    let base = yonder_dsm::Space::list(&site.rig.client).unwrap()[0].base;
    for mut actor in actors {
        assert_eq!(actor.hear::<usize>(), base);
        actor.finish();
    }
}

/// Each thread has a word of the first page, and all of them count in a word that spans both homes.
fn writers_of_one_page_keep_each_others_bytes(setup: Setup) {
    let (site, rounds) = (Site::start(setup, 2), scaled(50, 10));
    let spaces = [site.open(), site.open(), site.open_with(OpenOptions::new().explicit_pull())];
    let add_one = |space: &Space, offset: usize| {
        let mut guard = space.acquire(offset..offset + 8).unwrap();
        let word: &mut [u8; 8] = guard.as_mut_slice().try_into().unwrap();
        *word = (u64::from_ne_bytes(*word) + 0x1_0000_0001).to_ne_bytes();
        guard.release().unwrap();
    };
    thread::scope(|scope| {
        for own in 0..6 {
            let space = &spaces[own % 3];
            scope.spawn(move || {
                (0..rounds).for_each(|_| {
                    [8 * own, page() - 4].into_iter().for_each(|it| add_one(space, it))
                });
            });
        }
    });
    for space in &spaces {
        space.refresh().unwrap();
        let bytes = load(space, bytes_of(0..2));
        (0..6).for_each(|own| assert_eq!(word(&bytes, 8 * own), rounds * 0x1_0000_0001));
        assert_eq!(word(&bytes, page() - 4), 6 * rounds * 0x1_0000_0001);
    }
}

fn a_range_has_one_holder(setup: Setup) {
    let site = Site::start(setup, 4);
    let (ours, theirs) = (open(&site.rig.client, NAME), site.open());
    let held = page() + 10..page() + 20;
    let mut guard = ours.acquire(held.clone()).unwrap();
    guard.as_mut_slice::<u8>().fill(7);
    assert_eq!(sole_value(&theirs, std::slice::from_ref(&held)), 0);

    // One that gives up keeps nothing, not even at the home that had granted its part.
    let hasty = theirs.with_timeout(Duration::from_millis(300));
    fails(hasty.acquire(0..held.start + 1), ErrorKind::TimedOut);
    put(&ours, 0, &vec![1; held.start]);
    put(&theirs, held.end, &[2]);

    thread::scope(|scope| {
        let waiter =
            scope.spawn(|| theirs.acquire(held.clone()).unwrap().as_mut_slice::<u8>().to_vec());
        guard.release().unwrap();
        assert_eq!(waiter.join().unwrap(), [7; 10]);
    });
    ours.refresh().unwrap();
    assert_eq!(load(&ours, held.start - 1..held.end + 1), [&[1][..], &[7; 10], &[2]].concat());
}

fn bad_input_is_refused(setup: Setup) {
    use ErrorKind::*;
    let mut site = Site::start(setup, 2);
    let (client, space, end) = (&site.rig.client, site.open(), 2 * page());
    let create = |name: &str, options| Home::create(client, name, &options);
    for name in ["", "a/b", "a\0b", &"x".repeat(300)] {
        refused(create(name, SpaceOptions::new(1)), InvalidInput, "name");
        refused(Space::open(client, name), InvalidInput, "name");
    }
    for size in [0, usize::MAX] {
        refused(create("new", SpaceOptions::new(size)), InvalidInput, "bytes");
        refused(create("new", SpaceOptions::new(1).homes(size)), InvalidInput, "homes");
    }
    refused(create("new", SpaceOptions::new(1).stripe(0)), InvalidInput, "stripe");
    fails(create("new", SpaceOptions::new(1 << 36)), OutOfMemory);
    fails(create(NAME, SpaceOptions::new(1)), AlreadyExists);
    refused(Home::join(client, NAME), AlreadyExists, "have joined");
    refused(Home::join_as(client, NAME, 2), InvalidInput, "index 2");
    refused(Space::open(client, "new"), NotFound, "no such space");
    refused(Space::open_with(client, NAME, &OpenOptions::new().cache(1)), InvalidInput, "cache");

    for range in [0..end + 1, end..usize::MAX, Range { start: 2, end: 1 }] {
        refused(space.acquire(range.clone()), OutOfRange, "out of range");
        refused(space.pull(range.clone()), OutOfRange, "out of range");
        refused(space.evict(range), OutOfRange, "out of range");
    }
    refused(space.read(usize::MAX, &mut [0]), OutOfRange, "out of range");
    refused(space.acquire_all(&vec![0..1; 1025]), TooLarge, "1024");
    space.acquire(end..end).unwrap().release().unwrap();
    let mut guard = space.acquire(4..16).unwrap();
    refused(guard.slice_mut::<u8>(3..5), NotHolder, "not among");
    refused(guard.slice_mut::<u64>(4..12), Misaligned, "u64");
    drop(guard);

    // A home answers what is no request, and goes on.
    let home = client.connect(&format!("dsm.{NAME}")).unwrap();
    [&b""[..], b"\x01\xff\xff", b"\x09"].iter().for_each(|junk| drop(home.call(*junk).unwrap()));
    put(&space, 0, b"fine");

    // Nothing stays of the refusals, nor of a space whose homes have ended.
    site.homes.clear();
    assert_eq!(yonder_dsm::Space::list(client).unwrap(), []);
    await_zero("regions", client, |usage| usage.regions);
}
