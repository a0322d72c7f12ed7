//! Each tenant's records are its own.

use std::time::Duration;

use yonder::ErrorKind::Stale;
use yonder::RecordOptions;

use super::*;

#[test]
fn records_and_leases_are_each_tenants_own() {
    let site = Site::configured(Link::Tcp, 2, "");
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.client(tenant, "n2").records());
    let mut watch = bob.watch("").unwrap();
    let lease = alice.lease(PATIENCE).unwrap();
    alice.put("secret", b"hers").unwrap();
    for name in ["secret", "alice/secret", "../alice/secret"] {
        assert_eq!(bob.get(name).unwrap(), None);
    }
    assert_eq!((bob.list("").unwrap(), watch.wait(Duration::ZERO).unwrap()), (vec![], None));
    refused(bob.put_with("secret", b"", &RecordOptions::new().lease(&lease)), Stale, "lease");
    bob.put("secret", b"his").unwrap();
    assert_eq!(alice.get("secret").unwrap().unwrap().value, b"hers");
}
