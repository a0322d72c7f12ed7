//! Attached clients that break the rules, beside a tenant that must not notice.

mod channels;
mod forger;
mod pipes;
mod requests;
mod shared_memory;

use yonder::Access::Read;

use self::forger::*;
use super::*;

const SIZE: usize = 256 * KIB;

/// Runs `mischief` while a bystander works. Alice has two regions on `n2`: `secret`, and `public`,
/// which Mallory may read. Afterwards both must be unchanged, and still hers to move and free.
fn withstand(link: Link, mischief: impl FnOnce(&Site, &crowd::Crowd)) {
    let site = Site::configured(link, 2, "");
    let alice = site.client("alice", "n1");
    let regions = ["secret", "public"].map(|name| stocked(&alice, name, SIZE, &["n2"]));
    regions[1].0.grant("mallory", Read).unwrap();
    beside([bystander(&site)], |crowd| mischief(&site, crowd));

    for (region, bytes) in regions {
        assert_same(&contents(&region), &bytes);
        region.move_to("n1").unwrap();
        region.free().unwrap();
    }
    for node in ["n1", "n2"] {
        until("Alice's memory returning", || site.account("alice", node).memory, |&used| used == 0);
    }
}
