//! The directory, on any saved state and under any requests of its members.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use yonder_fuzz::{Fuzz, script, steps};

use super::{Action, Change, Saved, Server, journal};
use crate::node::fixture::encode;
use crate::protocol::*;

const JOURNAL: &str = include_str!("sample.journal");

/// Applies changes as the next server will read them.
fn save(saved: &mut Saved, changes: impl IntoIterator<Item = Change>) {
    for (key, value) in changes.into_iter().map(|change| change.encode()) {
        saved.apply(Change::decode(&key, value).expect("what is saved must be readable"));
    }
}

/// Starts a server, lets every lease run out, and checks that what it writes can be read.
pub fn serve_from(mut saved: Saved) {
    let start = Instant::now();
    let mut server = Server::new(saved.clone(), start, SystemTime::UNIX_EPOCH);
    save(&mut saved, server.everything());
    (1..=16).for_each(|tick| server.tick(start + tick * Duration::from_millis(500)));
    for action in server.take_actions() {
        if let Action::Save(change) = action {
            save(&mut saved, [change]);
        }
    }
}

/// A line that starts with a space is given its checksum, so that mutations get past that.
#[test]
fn journals() {
    let bare = |line: &str| line[line.find(' ').unwrap_or(0)..].to_owned();
    let seeds = [JOURNAL.into(), JOURNAL.split_inclusive('\n').map(bare).collect::<String>()];
    Fuzz::from(seeds).mutations(500).run(|input| {
        let mut bytes = vec![];
        for line in input.split_inclusive(|&byte| byte == b'\n') {
            let sum = line.strip_prefix(b" ").map(|text| crc32c::crc32c(text.trim_ascii_end()));
            bytes.extend(sum.map(|sum| format!("{sum:08x}")).unwrap_or_default().bytes());
            bytes.extend(line);
        }
        journal::parse(&bytes).map(serve_from).is_ok()
    });
}

#[derive(Serialize, Deserialize)]
enum Event {
    Join(Box<Member>, Option<u64>),
    Ask(DirectoryRequest),
    Tell(Box<Notice>),
    Close,
    /// In tenths of a second.
    Wait(u8),
}

fn member_seeds(member: &Member) -> [Vec<Event>; 2] {
    use DirectoryRequest::*;
    let (name, region, node) = (|| FullName::from("t/a"), RegionId([1; 16]), member.node.id);
    let (address, client) = (crate::Address::of_warden(node), ClientId::of_node(node));
    let entry = || Entry { address, client, node_name: "n1".into(), admits: Admits::default() };
    let home = Kind::Kept(Home { node: member.node.clone(), stamp: 1, unfenced: vec![] });
    let plot = crate::Plot { id: [1; 16], stamp: 1, len: 8, align: 4, within: 4..100 };
    let joining = [
        Event::Join(member.clone().into(), Some(7)),
        Event::Tell(Notice::Enlisted(vec![("t/l/".into(), home.clone(), entry())]).into()),
        Event::Tell(Notice::Announce { names: vec![(name(), region)], last: true }.into()),
    ];
    let names = [
        Lookup(name()),
        Release(name(), region),
        Claim(name(), region),
        Enlist((name(), Kind::Group, entry()).into()),
        Enlist(("t/m/".into(), home, entry()).into()),
        Enlist(("t/segment/s/".into(), Kind::Plot(plot), entry()).into()),
        Services { tenant: "u".into(), after: None },
        Delist(name(), address),
        Heartbeat,
    ];
    let records = [
        RecordRequest::Grant(1, Duration::from_secs(2)),
        RecordRequest::Write {
            name: "a".into(),
            value: Some(vec![1]),
            expected: Expected::Absent,
            lease: Some(1),
        },
        RecordRequest::List { prefix: "a".into(), after: None },
        RecordRequest::Await { prefix: "a".into(), after: 900, wait: Duration::from_secs(1) },
        RecordRequest::Revoke(26),
    ];
    let rejoin = || joining.iter().map(|event| postcard::from_bytes(&encode(event)).unwrap());
    let records = records.map(|request| Event::Ask(Records("t".into(), request)));
    [
        rejoin().chain(names.map(Event::Ask)).chain([Event::Close, Event::Wait(20)]).collect(),
        rejoin().chain(records).chain([Event::Wait(30), Event::Ask(Leave)]).collect(),
    ]
}

/// Each step is an event on one of four connections. No request is answered twice, and the records that
/// were saved change by change are those that the server has.
#[test]
fn member_requests() {
    let first = journal::parse(JOURNAL.as_bytes()).unwrap();
    let seed = |events: Vec<Event>| script(events.iter().map(|event| (0, encode(event))));
    Fuzz::from(member_seeds(&first.members["n1"].member).map(seed)).run(|input| {
        let (mut saved, mut now, mut joined) = (first.clone(), Instant::now(), BTreeSet::new());
        let (mut server, mut all_done) =
            (Server::new(first.clone(), now, SystemTime::UNIX_EPOCH), true);
        for ((choice, bytes), number) in steps(input).zip(0..) {
            let connection = u64::from(choice % 4);
            match postcard::from_bytes(bytes) {
                // A connection has one hello.
                Ok(Event::Join(member, epoch)) if joined.insert(connection) => {
                    server.join(connection, number, *member, epoch, now)
                }
                Ok(Event::Ask(request)) => server.request(connection, number, request, now),
                Ok(Event::Tell(notice)) => server.notice(connection, *notice, now),
                Ok(Event::Close) => server.closed(connection, now),
                Ok(Event::Wait(tenths)) => (0..tenths).for_each(|_| {
                    now += Duration::from_millis(100);
                    server.tick(now)
                }),
                _ => all_done = false,
            }
        }
        let mut answered = BTreeSet::new();
        for action in server.take_actions() {
            match action {
                Action::Save(change) => save(&mut saved, [change]),
                Action::Answer { number, reply, .. } => {
                    assert!(answered.insert(number), "a request was answered twice");
                    all_done &= reply.is_ok();
                }
                _ => {}
            }
        }
        let mut whole = Saved::new(0);
        save(&mut whole, server.everything());
        assert_eq!(
            (saved.head, saved.records, saved.leases),
            (whole.head, whole.records, whole.leases)
        );
        all_done
    });
}
