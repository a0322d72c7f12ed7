//! Who a client is, and how others learn that it has ended.

use std::collections::HashSet;

use futures_lite::future::{block_on, poll_once};
use yonder::ClientId;
use yonder::ErrorKind::TimedOut;

use super::{SHORT, introduce};
use crate::harness::*;

cases!(every_kind_of_end_is_announced);

fn every_kind_of_end_is_announced(setup: Setup) {
    let mut rig = setup.start();
    identities_differ_and_travel(&rig);
    a_dropped_client_ends(&rig);
    a_killed_client_ends(&rig);
    a_client_ends_with_its_daemon(&mut rig);
}

fn identities_differ_and_travel(rig: &Rig) {
    let id = rig.client.id();
    assert_eq!(rig.client.with_timeout(SHORT).id(), id);
    // Each of these has ended before the next begins.
    let ids = HashSet::from([id, rig.sibling().id(), rig.sibling().id()]);
    assert_eq!(ids.len(), 3);

    assert_eq!(ClientId::from_bytes(id.to_bytes()), id);
    assert_eq!(serde_json::from_value::<ClientId>(serde_json::json!(id)).unwrap(), id);
    let text = id.to_string();
    assert_eq!(text.split_whitespace().count(), 1);
    assert_eq!(text.parse::<ClientId>().unwrap(), id);
    for nonsense in ["", "nobody", "é", &format!("{text}x")] {
        assert!(nonsense.parse::<ClientId>().is_err(), "{nonsense:?} is an identity");
    }
}

fn a_dropped_client_ends(rig: &Rig) {
    let (mortal, bystander) = (rig.sibling(), rig.sibling());
    let id = mortal.id();
    let [death, other] = [id, bystander.id()].map(|id| rig.client.watch(id).unwrap());
    assert_eq!(death.client(), id);
    // Giving up one watch must not end another of the same client.
    drop(rig.client.watch(id).unwrap());

    let clone = mortal.clone();
    drop(mortal);
    fails(rig.client.with_timeout(SHORT).watch(id).and_then(|death| death.wait()), TimedOut);
    assert!(!death.has_happened());
    drop(clone);
    death.wait().unwrap();
    assert!(death.has_happened() && !other.has_happened());
    rig.client.watch(id).unwrap().wait().unwrap();
}

fn a_killed_client_ends(rig: &Rig) {
    let mut victim = rig.spawn(|parent| {
        let _client = introduce(parent);
        parent.expect("nothing");
    });
    let id: ClientId = victim.hear();
    let far = rig.cluster.attach("n2").watch(id).unwrap();
    let mut near = rig.client.watch(id).unwrap();
    assert!(block_on(poll_once(&mut near)).is_none());

    drop(victim);
    within_patience(|| block_on(near)).unwrap();
    far.wait().unwrap();
    rig.client.watch(id).unwrap().wait().unwrap();
}

fn a_client_ends_with_its_daemon(rig: &mut Rig) {
    let orphan = rig.cluster.attach("n3");
    let death = rig.client.watch(orphan.id()).unwrap();
    rig.cluster.kill("n3");
    death.wait().unwrap();

    // The node's next life brings back neither the client nor its identity.
    rig.cluster.restart("n3");
    let successor = rig.cluster.attach("n3");
    assert_ne!(successor.id(), orphan.id());
    let alive = rig.client.watch(successor.id()).unwrap();
    rig.client.watch(orphan.id()).unwrap().wait().unwrap();
    assert!(!alive.has_happened());
}
