//! Waits that have no deadline of their own, and that `interruptible` ends.

use std::time::Duration;

use yonder::ErrorKind::Interrupted;
use yonder::{Backoff, Error, RegionOptions, Result};

use crate::harness::*;

cases!(on [tcp]: an_interrupted_wait_leaves_no_trace, a_silent_node_is_given_up);

/// Interrupts at the second question, so a wait must go on after the first.
#[track_caller]
fn interrupt<T>(work: impl FnOnce() -> Result<T>) -> Error {
    let mut questions = 0;
    let must_stop = || {
        questions += 1;
        questions == 2
    };
    fails(yonder::interruptible(must_stop, work).map(drop), Interrupted)
}

fn an_interrupted_wait_leaves_no_trace(setup: Setup) {
    let rig = setup.start();
    let client = rig.client.with_timeout(Duration::MAX);

    let (service, target) = (client.serve("mute").unwrap(), client.connect("mute").unwrap());
    assert!(!interrupt(|| service.receive()).may_have_happened());
    let error = interrupt(|| target.call(b"once")).context("cannot greet");
    assert!(error.may_have_happened() && error.kind() == Interrupted);
    assert_eq!(error.message(), "cannot greet: the wait was interrupted");
    assert_eq!(service.receive().unwrap().bytes(), b"once");
    assert!(service.try_receive().unwrap().is_none());

    let lock = client.lock("taken").unwrap();
    let guard = lock.acquire().unwrap();
    interrupt(|| lock.acquire());
    until("the waiter's leaving", || lock.waiting().unwrap(), |&count| count == 0);
    guard.release().unwrap();
    drop(lock.acquire().unwrap());

    let barrier = client.barrier("half", 2).unwrap();
    interrupt(|| barrier.wait());
    until("the party's leaving", || barrier.waiting().unwrap(), |&count| count == 0);

    let death = client.watch(client.id()).unwrap();
    interrupt(|| death.wait());
    // A library's own reason to stop does not hide the program's, which then lasts.
    interrupt(|| {
        fails(yonder::interruptible(|| false, || death.wait()), Interrupted);
        fails(yonder::check_interrupt(), Interrupted);
        yonder::sleep(PATIENCE)
    });
    yonder::check_interrupt().unwrap();

    let poll = |mut backoff: Backoff| {
        while backoff.pause()? {}
        Ok(backoff.waited())
    };
    interrupt(|| poll(Backoff::new(Duration::MAX)));
    let brief = Duration::from_millis(5);
    assert!(poll(Backoff::new(brief)).unwrap() >= brief);
}

fn a_silent_node_is_given_up(setup: Setup) {
    let rig = setup.start();
    let client = rig.client.with_timeout(Duration::MAX);
    let region = rig.region(8).with_timeout(Duration::MAX);
    assert!(!region.is_mapped());

    rig.cluster.pause("n2");
    assert!(interrupt(|| region.fetch_add(0, 1)).may_have_happened());
    assert!(region.read_async(0, vec![0; 8]).cancel().is_err());
    interrupt(|| client.settle());
    interrupt(|| client.regions());
    interrupt(|| client.create_with(8, &RegionOptions::new().on(["n2"])));
    rig.cluster.resume("n2");

    client.settle().unwrap();
    assert_eq!(region.fetch_add(0, 0).unwrap(), 1);
}
