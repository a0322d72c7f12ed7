//! Who may receive a segment, and who pays for it meanwhile.

use yonder::ErrorKind::*;

use super::*;
use crate::tenants::Site;

#[test]
fn only_an_allowed_tenant_receives_and_only_from_one_that_it_allows() {
    for link in [Link::Shm, Link::Tcp] {
        let site = Site::start(link);
        let [mut alice, mut bob, mut carol] = [("alice", "n1"), ("bob", "n2"), ("carol", "n3")]
            .map(|(who, via)| Puppet(site.spawn(who, via, puppet::obey)));
        alice.does(format!("create map {}", 16 * MIB));
        alice.does("put 0 5000");
        bob.does("inbox in Demand alice");
        carol.does("inbox in Demand");
        refused(alice.tries("connect bob/in"), PermissionDenied, "has not allowed tenant \"bob\"");
        alice.does("allow carol");
        refused(alice.tries("connect carol/in"), PermissionDenied, "does not admit");

        alice.does("allow bob");
        bob.does("allocate map 1");
        refused(alice.tries("connect bob/in"), AlreadyExists, "such a segment");
        bob.does("drop");
        alice.does("connect bob/in");
        let window = format!("alice/{}", names(&site.client("alice", "n1"))[0]);
        fails(site.client("carol", "n3").open(&window), PermissionDenied);
        fails(site.client("bob", "n2").open(&window).unwrap().write(0, b"x"), PermissionDenied);
        transfer(&mut alice, &mut bob, "receive");
        refused(alice.tries("take-back"), Busy, "another client holds it");
        assert_eq!(bob.does("check 1"), 5000);
        alice.does("leave");
        alice.does("allocate map 1");
        refused(bob.tries("connect carol/in"), PermissionDenied, "has not allowed");
    }
}

#[test]
fn pages_on_offer_count_against_a_quota() {
    let site = Site::start(Link::Tcp);
    let [mut a, mut b] = ["n1", "n2"].map(|via| Puppet(site.spawn("alice", via, puppet::obey)));
    site.limit("alice", |limits| limits.memory = Some(MIB as u64));
    b.does("inbox b Prefetch");
    a.does(format!("create map {}", 1 << 30));
    a.does("put 0 1000");
    a.does("connect b");
    a.does("put 0 20000");
    refused(a.tries("connect b"), OverQuota, "memory quota");
    assert_eq!(a.does("check 1"), 20000);
    site.limit("alice", |_| {});
    hand(&mut a, &mut b, "b");
    assert_eq!(b.does("check 1"), 20000);
}
