//! There are never two owners, and a page that is lost never reads as zeros.

use rustix::process::Signal;
use yonder::ClientId;
use yonder::ErrorKind::*;

use super::*;

cases!(lost_pages_fault);
cases!(on [shm, tcp]:
    a_failure_before_the_transfer_leaves_the_owner,
    a_transfer_that_nobody_receives_comes_back,
    a_dead_source_leaves_nothing_at_the_target,
    force_waits_until_the_target_has_ended,
);

/// The source stands still from the transfer on. Otherwise the target might yet get every page, from
/// the source's daemon or from its own mapping, before those notice the death.
fn lost_pages_fault(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Demand");
    pause_in_transfer(&mut a);
    b.does("receive");
    drop(a);
    for order in ["finish", "pull 0 8", "connect b"] {
        assert_mentions(&b.tries(order).unwrap_err().to_string(), "pages are lost");
    }
    assert_nothing_is_left(&rig);
    assert_mentions(&b.faults("check 1"), "pages are lost");
}

#[test]
fn pages_that_came_outlive_the_loss_of_the_rest() {
    let rig = Setup::new(Link::Tcp, Kind::Embedded).start();
    let (mut a, mut b) = pair(&rig, "Demand");
    hand(&mut a, &mut b, "b");
    let first = b.does("peek 0");
    drop(a);
    until("the loss", || b.does("has-failed"), |&has_failed| has_failed == 1);
    assert_eq!(b.does("peek 0"), first);
    assert_mentions(&b.faults("check 1"), "pages are lost");
}

fn a_failure_before_the_transfer_leaves_the_owner(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Prefetch");
    refused(a.tries("transfer"), InvalidInput, "not connected");
    refused(a.tries("connect nobody"), NotFound, "nobody");
    a.does("start nobody");
    refused(a.tries("transfer"), NotFound, "nobody");
    let echo = Echo::serve("echo", |script| rig.spawn(script));
    assert_mentions(
        &a.tries("connect echo").unwrap_err().to_string(),
        "does not hand over segments",
    );
    drop(echo);

    a.does("connect b");
    b.does("shut");
    assert!(!a.tries("transfer").unwrap_err().may_have_happened());

    b.does("inbox b Prefetch");
    a.does("connect b");
    drop(b);
    assert_nothing_is_left(&rig);
    refused(a.tries("transfer"), Unreachable, "the target has ended");
    assert_eq!((a.does("check 1"), a.does("epoch")), (entries(), 0));
}

fn a_transfer_that_nobody_receives_comes_back(setup: Setup) {
    let rig = setup.start();
    let (mut a, b) = pair(&rig, "Prefetch");
    a.does("timeout 1000");
    eventually("the new timeout", || a.tries("rebind"));
    eventually("a connection", || a.tries("connect b"));
    let error = fails(a.tries("transfer"), TimedOut);
    if error.may_have_happened() {
        eventually("the target's word", || a.tries("take-back"));
    }
    assert_eq!((a.does("check 1"), a.does("epoch")), (entries(), 0));

    // A target that stands still cannot say, so the source must do without until it can.
    eventually("a connection", || a.tries("connect b"));
    b.0.process().pause();
    assert!(a.tries("transfer").unwrap_err().may_have_happened());
    b.0.process().signal(Signal::CONT);
    eventually("the target's word", || a.tries("take-back"));
    assert_eq!(a.does("check 1"), entries());
    assert_nothing_is_left(&rig);
}

fn a_dead_source_leaves_nothing_at_the_target(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Prefetch");
    a.does("connect b");
    a.does("disconnect");
    a.does("drop");
    b.does("create map 4096");
    b.does("drop");

    a.does("create map 4096");
    a.does("connect b");
    refused(b.tries("create map 4096"), AlreadyExists, "such a segment");
    drop(a);
    eventually("the name being free", || b.tries("create map 4096"));
    assert_nothing_is_left(&rig);
}

fn force_waits_until_the_target_has_ended(setup: Setup) {
    let rig = setup.start();
    let (mut a, mut b) = pair(&rig, "Demand");
    hand(&mut a, &mut b, "b");
    b.does("put 0 1");
    refused(a.tries("take-back"), Busy, "another client holds it");

    let id = u128::from(b.does("id 1")) << 64 | u128::from(b.does("id 0"));
    rig.client.fence(ClientId::from_bytes(id.to_le_bytes())).unwrap();
    fails(a.tries("leave"), Unreachable);
    eventually("the force", || a.tries("take-back"));
    assert_eq!(a.does("check 1"), entries());
    assert!(a.does("epoch") > b.does("epoch") + 1_000_000);
    refused(a.tries("take-back"), Stale, "no longer here");

    b.does("reconnect");
    refused(b.tries("rebind"), AlreadyExists, "such a segment");
    a.does("inbox a Demand");
    assert!(b.tries("connect a").is_err());
}

/// Has `a` transfer to a target that does not receive yet, and pauses it while it waits for that.
fn pause_in_transfer(a: &mut Puppet) {
    let (base, pid) = (a.does("forget"), a.0.process().id());
    eventually("a connection", || a.tries("connect b"));
    a.order("transfer");
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let is_waiting = || {
        let is_mapped =
            |line: &str| line.starts_with(&format!("{base:x}-")) && line.contains("memfd");
        let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        !read(format!("/proc/{pid}/maps")).lines().any(is_mapped)
            && threads
                .all(|thread| read(format!("{}/stat", thread.path().display())).contains(") S "))
    };
    // Several times, as its threads are not seen at one moment.
    until("the transfer being sent", || (0..5).all(|_| is_waiting()), |&is_sent| is_sent);
    a.0.process().pause();
}

#[test]
fn a_silent_source_fails_a_close_or_a_copy_and_nothing_is_lost() {
    for paging in ["Prefetch", "Copy"] {
        let rig = Setup::new(Link::Shm, Kind::Attached).start();
        let (mut a, mut b) = pair(&rig, paging);
        b.does("shut");
        b.does("timeout 2000");
        eventually("an inbox", || b.tries(format!("inbox b {paging}")));
        pause_in_transfer(&mut a);
        fails(b.tries("receive").and_then(|_| b.tries("finish")), TimedOut);
        a.0.process().signal(Signal::CONT);
        a.answer().unwrap();
        let mut owner = if paging == "Copy" {
            assert_mentions(&a.tries("leave").unwrap_err().to_string(), "lost pages");
            eventually("the pages", || a.tries("take-back"));
            a
        } else {
            eventually("the pages", || b.tries("finish"));
            a.does("leave");
            b
        };
        assert_eq!(owner.does("check 1"), entries());
    }
}

#[test]
fn force_can_be_tried_again_once_the_directory_is_back() {
    let mut rig = Setup::new(Link::Tcp, Kind::Attached).start();
    let (mut a, mut b) = pair(&rig, "Demand");
    hand(&mut a, &mut b, "b");
    drop(b);
    rig.cluster.kill("n1");
    assert!(a.tries("take-back").is_err());
    rig.cluster.restart("n1");
    eventually("the force", || a.tries("take-back"));
    assert_eq!(a.does("check 1"), entries());
}

#[test]
fn a_source_can_connect_to_one_inbox_again_and_again() {
    let rig = Setup::new(Link::Shm, Kind::Embedded).start();
    let (mut a, mut b) = pair(&rig, "Copy");
    (0..20).for_each(|_| _ = a.does("connect b"));
    transfer(&mut a, &mut b, "receive");
    assert_eq!(b.does("check 1"), entries());
}

#[test]
fn a_segment_outlives_its_daemon_and_the_directory() {
    let mut rig = Setup::new(Link::Tcp, Kind::Attached).start();
    let (mut a, mut b) = pair(&rig, "Prefetch");
    rig.cluster.kill("n2");
    rig.cluster.restart("n2");
    assert!(a.tries("connect b").is_err());
    a.does("reconnect");
    a.does("rebind");
    eventually("a connection", || a.tries("connect b"));

    rig.cluster.kill("n1");
    transfer(&mut a, &mut b, "receive");
    assert_eq!(b.does("check 1"), entries());
    rig.cluster.restart("n1");
    let taken = eventually("the directory", || match a.tries("allocate map 1") {
        Err(error) if error.kind() != AlreadyExists => Err(error),
        outcome => Ok(outcome),
    });
    refused(taken, AlreadyExists, "such a segment");
}

#[test]
fn pages_come_over_a_link_that_is_made_anew() {
    let rig = Setup::new(Link::Tcp, Kind::Embedded).start();
    let (mut a, mut b) = pair(&rig, "Demand");
    hand(&mut a, &mut b, "b");
    b.does("peek 0");
    assert!(b.does("break-sockets") > 0);
    assert_eq!(b.does("check 2"), entries());
    b.does("finish");
}
