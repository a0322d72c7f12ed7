//! Ownership and every byte arrive, over every link.

use yonder::ErrorKind::*;

use super::*;

cases!(a_map_moves_on_and_back, only_used_pages_are_sent);
cases!(on [shm, tcp]: the_owner_works_while_it_connects, another_type_stays_with_its_source, a_drain_leaves_a_segment_alone);

fn a_map_moves_on_and_back(setup: Setup) {
    let rig = setup.start();
    let ((mut a, b), mut c) = (pair(&rig, "Demand"), Puppet::at(&rig, "n1"));
    a.does("inbox a Prefetch");
    c.does("inbox c Copy");
    let mut ring = [(a, "a"), (b, "b"), (c, "c")];
    let stacks = ring.each_mut().map(|(puppet, _)| puppet.does("own-address"));
    assert!(stacks[0] != stacks[1] && stacks[1] != stacks[2], "addresses are not randomized");
    let mut count = entries();
    for epoch in 1..=scaled(7, 3) {
        let [(from, _), (to, inbox), _] = &mut ring;
        hand(from, to, inbox);
        assert_eq!(to.does("epoch"), epoch);
        // It changes the map before it has all of it, and in the first round passes it on unread.
        to.does(format!("put {count} {}", count + 500));
        count += 500;
        assert!(epoch == 1 || to.does("check 1") == count);
        ring.rotate_left(1);
    }
    assert_eq!(ring[0].0.does("check 1"), count);
    ring.iter_mut().for_each(|(puppet, _)| _ = puppet.does("leave"));
    assert_nothing_is_left(&rig);
    let [_, (past, _), (last, _)] = ring;
    [past, last].into_iter().for_each(|puppet| _ = puppet.faults("peek 0"));
}

fn only_used_pages_are_sent(setup: Setup) {
    let (rig, page) = (setup.start(), rustix::param::page_size());
    let (mut a, mut b) = (Puppet::at(&rig, "n2"), Puppet::at(&rig, "n3"));
    let size = 3 << 30;
    let early = [0, 5 * page, 900 * MIB, size - 8];
    // Inside the pages on offer, beside them, and far from them.
    let late = [2 * page, 6 * page, 2 << 30];
    a.does(format!("allocate sparse {size}"));
    b.does("inbox b Demand");
    early.iter().for_each(|at| _ = a.does(format!("poke {at} {}", at + 1)));
    a.does("connect b");
    late.iter().for_each(|at| _ = a.does(format!("poke {at} {}", at + 1)));
    transfer(&mut a, &mut b, "receive-raw");

    assert_eq!(b.does(format!("peek {}", late[2])), late[2] as u64 + 1);
    assert_eq!(b.does(format!("peek {}", 3 * page)), 0);
    b.does("finish");
    assert_eq!(b.does("pulled"), 7 * page as u64);
    early
        .iter()
        .chain(&late)
        .for_each(|&at| assert_eq!(b.does(format!("peek {at}")), at as u64 + 1));
    assert_eq!(b.does(format!("peek {}", 1 << 30)), 0);
    a.does("leave");
    assert_nothing_is_left(&rig);
}

fn the_owner_works_while_it_connects(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Prefetch");
    b.0.process().pause();
    a.does("start b");
    a.does(format!("put 0 {}", 2 * entries()));
    b.0.process().signal(rustix::process::Signal::CONT);
    transfer(&mut a, &mut b, "receive");
    // The pages stay on offer without it.
    a.does("forget");
    assert_eq!(b.does("check 1"), 2 * entries());
    assert_nothing_is_left(&rig);
}

fn another_type_stays_with_its_source(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Prefetch");
    a.does("connect b");
    b.order("receive-vector");
    refused(a.tries("transfer"), Incompatible, "HashMap<u64, ByteString>");
    refused(b.answer(), Incompatible, "Vector<u64>");
    assert_eq!((a.does("check 1"), a.does("epoch")), (entries(), 0));
    hand(&mut a, &mut b, "b");
    assert_eq!(b.does("check 1"), entries());
}

fn a_drain_leaves_a_segment_alone(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Demand");
    a.does("connect b");
    let window = rig.client.open(&names(&rig.client)[0]).unwrap();
    refused(window.move_to("n1"), Unsupported, "cannot be moved");
    transfer(&mut a, &mut b, "receive");
    assert_eq!(b.does("check 1"), entries());
}
