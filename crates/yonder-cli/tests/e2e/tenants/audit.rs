//! The audit log.

use std::time::{Instant, SystemTime};

use serde_json::{Value, json};
use yonder::Access::{Read, Write};
use yonder::ErrorKind::PermissionDenied;

use super::*;

fn is(event: &str) -> impl Fn(&Value) -> bool {
    move |entry| entry["event"] == event
}

/// Asserts that the entries are those `expected`, in the fields that those have.
#[track_caller]
fn assert_entries(entries: &[Value], expected: &[Value]) {
    assert_eq!(entries.len(), expected.len(), "{entries:#?}");
    for (entry, expected) in entries.iter().zip(expected) {
        let agrees = |(key, value): (&String, &Value)| entry[key] == *value;
        assert!(expected.as_object().unwrap().iter().all(agrees), "{entry} is not {expected}");
    }
}

#[test]
fn a_regions_life_is_logged_where_its_clients_act() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let (start, site) = (now().floor(), Site::start(Link::Tcp));
    let [alice, bob] = [("alice", "n1"), ("bob", "n2")].map(|(who, via)| site.client(who, via));
    let id = alice.id().to_string();
    let region = create(&alice, "data", 4096, &["n2"]);
    fails(bob.open("alice/data"), PermissionDenied);
    region.grant("bob", Write).unwrap();
    bob.open("alice/data").unwrap().write(0, b"unlogged").unwrap();
    region.revoke("bob").unwrap();
    region.move_to("n3").unwrap();
    region.free().unwrap();
    drop((alice.serve("desk").unwrap(), alice, bob));

    let entries = site.audit("n1", "alice", is("detach"));
    let expected = [
        json!({"event": "attach"}),
        json!({"event": "create", "region": "alice/data"}),
        json!({"event": "grant", "region": "alice/data", "to": "bob", "access": "write"}),
        json!({"event": "revoke", "region": "alice/data", "to": "bob"}),
        json!({"event": "move", "region": "alice/data", "to": "n3"}),
        json!({"event": "free", "region": "alice/data"}),
        json!({"event": "serve", "service": "alice/desk"}),
        json!({"event": "detach"}),
    ];
    assert_entries(&entries, &expected);
    for entry in &entries {
        assert!(entry["node"] == "n1" && entry["client"] == *id, "{entry}");
        assert!((start..=now()).contains(&entry["time"].as_f64().unwrap()), "{entry}");
    }
    let entries = site.audit("n2", "bob", is("detach"));
    assert_entries(&entries, &["attach", "refusal", "open", "detach"].map(|e| json!({"event": e})));
    assert_mentions(entries[1]["reason"].as_str().unwrap(), "read");

    site.limit("bob", |limits| limits.weight = 2);
    site.operator.drain("n3").unwrap();
    site.operator.fence(site.cluster.attach("n1").id()).unwrap();
    for event in ["limits", "drain", "fence"] {
        site.audit("n1", site.operator.tenant(), is(event));
    }
}

#[test]
fn each_access_can_be_logged() {
    let site = Site::configured(Link::Tcp, 2, "audit.accesses = true");
    let region = create(&site.client("alice", "n2"), "data", 64 * KIB, &["n2"]);
    // Offsets are the region's, whichever extent holds them.
    region.move_range_to(8192, 8192, "n1").unwrap();
    region.grant("bob", Write).unwrap();
    let bobs = site.client("bob", "n1").open("alice/data").unwrap();
    bobs.write(100, &[1; 30]).unwrap();
    bobs.read(9000, &mut [0; 7]).unwrap();
    bobs.fetch_add(40_000, 1).unwrap();
    drop(bobs);

    let mut entries = site.audit("n1", "bob", is("detach"));
    entries.retain(is("access"));
    let expected = [("write", 100, 30), ("read", 9000, 7), ("fetch-add", 40_000, 8)].map(
        |(op, offset, len)| json!({"region": "alice/data", "op": op, "offset": offset, "len": len}),
    );
    assert_entries(&entries, &expected);
}

#[test]
fn no_name_forges_a_line() {
    const NAMES: [&str; 4] = [
        "x\"}\n{\"event\":\"grant\",\"tenant\":\"alice\"}\n{\"a\":\"",
        "x\",\"tenant\":\"alice\",\"event\":\"grant",
        "x\\",
        "x\r\u{1b}[2K\u{7f}\u{85}\u{2028}\u{2029}",
    ];
    let site = Site::configured(Link::Shm, 1, "");
    let mallory = site.client("mallory", "n1");
    for name in NAMES {
        mallory.create(name, 64).unwrap().grant(name, Read).unwrap();
        mallory.serve(name).unwrap();
    }
    drop(mallory);

    let entries = site.audit("n1", "mallory", is("detach"));
    let expected = NAMES.iter().flat_map(|name| {
        let full = format!("mallory/{name}");
        [
            json!({"event": "create", "region": full}),
            json!({"event": "grant", "region": full, "to": name}),
            json!({"event": "serve", "service": full}),
        ]
    });
    assert_entries(&entries[1..entries.len() - 1], &expected.collect::<Vec<_>>());
    let text = site.audit_text("n1");
    // The one more is the operator's arrival.
    assert_eq!(text.lines().count(), entries.len() + 1, "{text}");
    // Some readers end a line at any of these.
    let breaks = |letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}');
    assert!(text.split('\n').all(|line| !line.contains(breaks)), "{text:?}");
}

#[test]
fn a_flood_of_refusals_is_counted_and_drowns_nobody() {
    let site = Site::configured(Link::Shm, 1, "");
    let [mallory, bob] = ["mallory", "bob"].map(|tenant| site.client(tenant, "n1"));
    let (start, mut asked) = (Instant::now(), 0);
    let mut ask = |times| {
        (0..times).for_each(|_| _ = fails(mallory.drain("n1"), PermissionDenied));
        asked += times;
        asked
    };
    ask(1000);
    fails(bob.drain("n1"), PermissionDenied);
    site.audit("n1", "bob", is("refusal"));

    // The lines add up whenever the latest refusal has one.
    let tally = || {
        let asked = ask(1);
        let mut entries = site.audit("n1", "mallory", is("refusal"));
        entries.retain(is("refusal"));
        let suppressed: u64 = entries.iter().filter_map(|entry| entry["suppressed"].as_u64()).sum();
        (asked, entries.len() as u64, suppressed)
    };
    let (asked, lines, _) = until("a full tally", tally, |(all, lines, rest)| *all == lines + rest);
    assert!(lines <= 100 * (start.elapsed().as_secs() + 2), "{lines} lines");
    assert_eq!(site.account("mallory", "n1").refusals, asked);
}
