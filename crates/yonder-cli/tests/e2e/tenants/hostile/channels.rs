//! Forged requests in a channel, which carries a client's reads and writes to its daemon.

use std::os::unix::fs::FileExt;

use yonder::ErrorKind::{OutOfRange, PermissionDenied, Stale, Unreachable};

use super::*;

links!([shm, tcp]:
    the_daemon_checks_every_request_itself,
    nonsense_in_a_channel_harms_nobody,
    flooding_and_then_not_reading_harms_nobody,
);
links!([tcp]: a_forged_parcel_reaches_nothing);

const SLOTS: u64 = 256;
const STAGING: u64 = 36 << 10;
const READ: u64 = 1;
const WRITE: u64 = 2;
const LAST_OP: u64 = 5;

/// A request whose local bytes are at the start of staging.
fn request(op: u64, [slot, tag]: [u64; 2], offset: u64, len: u64) -> Record {
    [slot << 32 | op, tag, offset, len, 0, 0, 0]
}

fn succeeds(channel: &mut Rings, request: Record) -> bool {
    channel.push(request);
    channel.pop()[0] == 0
}

/// A client, its grant for `alice/public`, and a channel over which it has read that honestly.
fn reader(site: &Site) -> (Forger, [u64; 2], Rings) {
    let mut forger = Forger::attach(site, "n1");
    let handle = forger.open("alice/public");
    let (grant, open_channel) = forger.grant(handle);
    let mut channel = Rings::new(forger.ask(&open_channel).unwrap(), SLOTS);
    assert!(succeeds(&mut channel, request(READ, grant, 0, 64)));
    let public = site.client("alice", "n1").open("public").unwrap();
    assert_same(&channel.read(STAGING, 64), &contents(&public)[..64]);
    channel.file.write_all_at(&[0; 64], STAGING).unwrap();
    (forger, grant, channel)
}

fn the_daemon_checks_every_request_itself(link: Link) {
    withstand(link, |site, _| {
        let (_forger, grant, mut channel) = reader(site);
        let (_other, others_grant, _) = reader(site);
        // So neither is the extent's own key.
        assert_ne!(grant, others_grant);

        let (size, [slot, tag]) = (SIZE as u64, grant);
        let mut forged: Vec<_> = (WRITE..=LAST_OP).map(|op| request(op, grant, 0, 8)).collect();
        forged.extend(
            [others_grant, [slot, tag ^ 1], [slot + 1, tag]].map(|key| request(READ, key, 0, 8)),
        );
        forged.extend(
            [(size, 1), (1, size), (u64::MAX, 2)].map(|(at, len)| request(READ, grant, at, len)),
        );
        // Local bytes outside staging, and in buffers that are not this client's.
        for (buffer, start) in [(0, 2 << 20), (0, u64::MAX - 3), (1, 0), (u64::MAX, 0)] {
            forged.push([slot << 32 | READ, tag, 0, 8, 0, buffer, start]);
        }
        for record in forged {
            assert!(!succeeds(&mut channel, record), "{record:x?}");
        }
        assert_same(&channel.read(STAGING, 64), &[0; 64]);

        let public = site.client("alice", "n1").open("public").unwrap();
        assert!(succeeds(&mut channel, request(READ, grant, size - 1, 1)));
        public.revoke("mallory").unwrap();
        assert!(!succeeds(&mut channel, request(READ, grant, size - 1, 1)));
    });
}

fn nonsense_in_a_channel_harms_nobody(link: Link) {
    withstand(link, |site, _| {
        create(&site.client("mallory", "n1"), "own", SIZE, &["n2"]);
        let (mut forger, grant, mut channel) = reader(site);
        forger.ask(&[BUFFER, 4096]).unwrap();
        let (mut rng, mut successes) = (rng(1), 0);
        let own = forger.open("own");
        // A region that it maps has no grant.
        let own = if link == Link::Shm { grant } else { forger.grant(own).0 };
        for _ in 0..40 {
            for _ in 0..100 {
                let op = rng.u64(READ..=LAST_OP) | rng.u64(..2) << 8;
                let mut record = request(op, [grant, own][rng.usize(..2)], rng.u64(..99) * 8, 8);
                (0..rng.u8(..3)).for_each(|_| record[rng.usize(..7)] = awkward(&mut rng));
                channel.push(record);
            }
            successes += (0..100).filter(|_| channel.pop()[0] == 0).count();
        }
        assert!((1..4000).contains(&successes), "{successes}");
    });
}

fn flooding_and_then_not_reading_harms_nobody(link: Link) {
    withstand(link, |site, crowd| {
        let (_forger, grant, mut channel) = reader(site);
        let public = site.client("alice", "n1").open("public").unwrap();
        let flood: Chore = Box::new(|_| {
            (0..SLOTS).for_each(|_| channel.push(request(READ, grant, 0, SIZE as u64)));
            (0..SLOTS).for_each(|_| _ = channel.pop());
        });
        beside([flood], |_| (0..3).for_each(|_| crowd.advance()));

        // These overrun the ring, and their replies are never taken.
        (0..4 * SLOTS).for_each(|_| channel.push(request(READ, grant, 0, SIZE as u64)));
        crowd.advance();
        public.move_to("n1").unwrap();
        public.revoke("mallory").unwrap();
    });
}

fn a_forged_parcel_reaches_nothing(link: Link) {
    const PARCEL: u64 = 1 << 63;
    const READ_ONLY: u64 = 1 << 62;
    withstand(link, |site, _| {
        let (mut borrower, _, mut channel) = reader(site);
        let node = identity(site.client("mallory", "n2").id().to_bytes())[0];
        let mut lender = Forger::attach(site, "n2");
        let buffer = lender.ask(&[BUFFER, 4096]).unwrap().0[0];
        let parcel = lender.ask(&[LEND, 1, buffer, 64, 128, 0]).unwrap().0;
        let (slot, tag) = (parcel[0], parcel[1]);
        let mut reaches = |op, [slot, tag]: [u64; 2], len| {
            let opened = borrower.ask(&[BORROW, node, slot, tag, len, 0]);
            match opened.and_then(|opened| borrower.bind(opened.0[0])) {
                Ok(Granted(bound, _)) => {
                    succeeds(&mut channel, request(op, [bound[5], bound[6]], 0, len))
                }
                refusal => {
                    assert_denied(refusal, &[PermissionDenied, Stale, OutOfRange, Unreachable]);
                    false
                }
            }
        };

        assert!(reaches(READ, [slot, tag], 64));
        assert!(!reaches(READ, [slot, tag], 65));
        assert!(!reaches(WRITE, [slot, tag], 8));
        assert!(!reaches(WRITE, [slot, tag & !READ_ONLY], 8));
        assert!((0..6).all(|other| other == slot || !reaches(READ, [other, tag], 8)));
        lender.ask(&[ERRAND, RELEASE, 1]).unwrap();
        assert!(!reaches(READ, [slot, tag], 64));
        // A key that is not a parcel's is refused before any holder could say whether it is good.
        assert_denied(
            borrower.ask(&[BORROW, node, slot, tag & !PARCEL, 8, 0]),
            &[PermissionDenied],
        );
    });
}
