//! The ways in which pages come.

use yonder::ErrorKind::*;

use super::*;

cases!(many_threads_fault_at_once);
cases!(on [shm, tcp]: a_page_comes_only_when_it_is_asked_for, without_userfaultfd_pages_are_copied_first, missing_pages_can_be_handed_to_a_link);

fn many_threads_fault_at_once(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Demand");
    a.does("inbox a Prefetch");
    hand(&mut a, &mut b, "b");
    assert_eq!(b.does("check 8"), entries());
    assert!(b.does("faults") > 50);
    // Here they race the prefetching too.
    b.does("connect a");
    a.order("receive\ncheck 8");
    b.does("transfer");
    assert_eq!(a.answer().and(a.answer()).unwrap(), entries());
    until("prefetching ending", || a.does("is-complete"), |&complete| complete == 1);
    assert_nothing_is_left(&rig);
}

fn a_page_comes_only_when_it_is_asked_for(setup: Setup) {
    let (rig, page) = (setup.start(), rustix::param::page_size() as u64);
    let (mut a, mut b) = pair(&rig, "Demand");
    hand(&mut a, &mut b, "b");
    assert_eq!(b.does("pulled"), 0);
    b.does(format!("pull {} {}", 10 * page + 1, 13 * page + 1));
    b.does(format!("peek {}", 13 * page));
    assert_eq!((b.does("pulled"), b.does("faults")), (4 * page, 0));
    b.does("peek 0");
    until("the count", || (b.does("pulled"), b.does("faults")), |&now| now == (5 * page, 1));
    refused(b.tries(format!("pull 0 {}", 64 * MIB + 1)), OutOfRange, "out of range");

    // A child gets no mapping, where it would see zeros and leave them for its parent.
    assert_eq!(b.does(format!("fork-and-peek {}", 20 * page)), 1);
    a.does("leave");
    drop(a);
    assert_eq!(b.does("check 1"), entries());
}

fn without_userfaultfd_pages_are_copied_first(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Demand");
    assert_eq!(b.does("inbox b2 Demand"), 0, "this test needs userfaultfd");
    b.does("forbid-userfaultfd");
    assert_eq!(b.does("inbox b3 Demand"), 1);
    hand(&mut a, &mut b, "b3");
    drop(a);
    assert_eq!((b.does("is-complete"), b.does("check 2"), b.does("faults")), (1, entries(), 0));
}

/// Both sides wait for the end while two threads prefetch, so that the end of the paging races their last pages.
#[test]
fn whoever_brings_the_last_page_ends_the_migration_well() {
    let rig = Setup::new(Link::Shm, Kind::Embedded).start();
    let (mut a, b) = pair(&rig, "Prefetch");
    a.does("inbox a Prefetch");
    let mut sides = [(a, "a"), (b, "b")];
    for _ in 0..50 {
        let [(from, _), (to, inbox)] = &mut sides;
        from.does(format!("connect {inbox}"));
        to.order("receive\nfinish");
        from.does("transfer");
        from.does("leave");
        to.answer().and(to.answer()).unwrap();
        sides.reverse();
    }
    assert_eq!(sides[0].0.does("check 1"), entries());
}

/// The fault is served over the very link that the write is about to use.
fn missing_pages_can_be_handed_to_a_link(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = (Puppet::at(&rig, "n2"), Puppet::at(&rig, "n3"));
    let region = rig.named("firsts", 8 * 2000);
    a.does(format!("create map {MIB}"));
    a.does("put 0 2000");
    b.does("inbox b Demand");
    hand(&mut a, &mut b, "b");
    b.does("store firsts");
    let bytes = contents(&region);
    (0..2000).for_each(|key| assert_eq!(word(&bytes, key * 8), !key as u64));
}

/// An unprivileged process hears only of its own touches, and not of the kernel's.
#[test]
#[ignore = "needs root"]
fn root_sees_pages_come_without_privilege() {
    let rig = Setup::new(Link::Tcp, Kind::Embedded).start();
    let (mut a, mut b) = (Puppet::at(&rig, "n2"), Puppet::at(&rig, "n3"));
    a.does(format!("create map {MIB}"));
    a.does("put 0 2000");
    b.does("become-nobody");
    assert_eq!(b.does("inbox b Demand"), 0);
    hand(&mut a, &mut b, "b");
    assert_eq!(b.does("check 2"), 2000);
    assert!(b.does("faults") > 0);
}
