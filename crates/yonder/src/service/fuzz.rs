//! A service and a caller, each against another end that sends any records.

use std::sync::Arc;

use yonder_fabric::engine::Engine;
use yonder_fabric::pipe::{self, Haste, Pipe, Sink};
use yonder_fuzz::{Aliases, Fuzz, script, steps};
use zerocopy::IntoBytes;

use super::desk::Taken;
use super::leg::Leg;
use super::line::{Goal, Line};
use super::wire::{Body, Contents, Header, Item, Kind, Place};
use super::{MAX_PAYLOAD_LEN, Message, Offer, Request, Service, ServiceOptions, Target};
use crate::client::Plug;
use crate::node::fixture::{AGES, Cluster, Lent, SECRET, encode};
use crate::protocol::{Parcel, Reached};
use crate::{Address, LinkKind};

const MAX_LEN: u64 = 64 << 10;

fn pipe_pair(engine: &Engine) -> [Pipe; 2] {
    let [dialler, answerer] = pipe::pair().unwrap();
    [
        Pipe::of_rings(engine, dialler, true).unwrap(),
        Pipe::of_rings(engine, answerer, false).unwrap(),
    ]
}

fn plain(kind: Kind, id: u64, body: &[u8]) -> Vec<u8> {
    [Header::new(kind, id, false).as_bytes(), body].concat()
}

/// A record of an item that travels in it, and one at `place`.
fn listed(
    kind: Kind,
    id: u64,
    place: Place,
    parcels: &[Parcel],
    return_buffer: Option<Parcel>,
) -> Vec<u8> {
    let items = vec![Item { len: 2, place: Place::Inline }, Item { len: 100, place }];
    let contents = Contents { items, parcels: parcels.into(), return_buffer };
    [Header::new(kind, id, true).as_bytes(), &encode(&contents), b"hi"].concat()
}

const LENT: Place = Place::Lent { parcel: 0, offset: 156 };

/// Takes the next request in one of four ways.
fn receive(service: &Service, way: u8) -> Option<Request> {
    let taken = service.open.desk.state.lock().pop(false)?;
    let Taken::Arrived(arrived) = taken else {
        unreachable!("nothing is pulled in the background")
    };
    let offer = Offer::new(arrived)?;
    assert!(offer.lens().sum::<usize>() as u64 <= MAX_LEN);
    match way % 4 {
        0 => offer.pull().ok(),
        1 => offer.pull_into(&mut [&mut [0; 8], &mut [0; 300]]).ok(),
        2 => offer.pull_into_ranges(vec![0; 400], &[300..400, 0..300]).ok().map(|pulled| pulled.0),
        _ => None,
    }
}

/// The steps send a record by one of a caller's two pipes, close one, and have the service receive and reply.
#[test]
fn requests() {
    let cluster = Cluster::start();
    let (server, caller) = (cluster.operator(), cluster.stranger());
    let lent = Lent::by(&caller);
    let ([readable, writable], aliases) =
        (lent.parcels, Aliases::new(lent.parcels.map(|it| encode(&it.key))));
    let (send, take) =
        (|pipe, record: Vec<u8>| (pipe, aliases.hide(&record)), |way, reply| (3, vec![way, reply]));
    let seeds = [
        script([
            send(0, plain(Kind::Call, 1, b"a")),
            send(1, plain(Kind::Ping, 2, b"")),
            take(0, 0),
        ]),
        script([
            send(0, plain(Kind::Message, 1, b"a")),
            send(0, plain(Kind::Flush, 2, b"")),
            (2, vec![]),
            send(1, plain(Kind::Confirmed, 3, b"b")),
            take(1, 0),
            take(2, 0),
        ]),
        script([
            send(0, listed(Kind::Call, 1, LENT, &[readable], Some(writable))),
            take(0, 1),
            send(0, plain(Kind::Release, 1, b"")),
        ]),
    ];
    Fuzz::from(seeds).mutations(300).most_bytes(4 << 20).run(|input| {
        let service = server.serve_with(&ServiceOptions::new().max_len(MAX_LEN)).unwrap();
        let (engine, mut pipes, mut received) = (Engine::unattended().unwrap(), [None, None], 0);
        let mut trunks = vec![];
        for (choice, bytes) in steps(input) {
            let bytes = aliases.resolve(bytes);
            match (choice % 4, &bytes[..]) {
                (pipe @ (0 | 1), [_, ..]) => {
                    let dial = || {
                        let [ours, theirs] = pipe_pair(&engine);
                        trunks.push(theirs.trunk().clone());
                        service
                            .open
                            .desk
                            .clone()
                            .accept(caller.core.backend.party().clone(), theirs)
                            .unwrap();
                        ours
                    };
                    pipes[usize::from(pipe)].get_or_insert_with(dial).send(&[&bytes], Haste::Now);
                }
                (3, &[way, reply, ..]) => {
                    let Some(request) = receive(&service, way) else { continue };
                    assert!(
                        !request.bytes().contains(&SECRET)
                            || aliases.resolve(input).contains(&SECRET)
                    );
                    assert!(
                        request.items().zip(request.lens()).all(|(item, len)| item.len() == len)
                    );
                    let message = if reply % 2 == 0 { Message::new() } else { Message::long() };
                    let _ = request.reply(message.item(&[2; 200]));
                    received += 1;
                }
                _ => pipes[0] = None,
            }
            trunks.iter().for_each(|trunk| while trunk.poll_once() {});
        }
        trunks.iter().for_each(|trunk| trunk.close_now());
        lent.check();
        received > 0
    });
}

/// The steps deliver a record, start a call or message in one of four ways, and drop one.
#[test]
fn replies() {
    let cluster = Cluster::start();
    let (caller, server) = (cluster.operator(), cluster.stranger());
    let lent = Lent::by(&server);
    let aliases = Aliases::new(lent.parcels.map(|it| encode(&it.key)));
    let (deliver, start) = (|record: Vec<u8>| (0, aliases.hide(&record)), |way| (1, vec![way]));
    let [first, second] = [1 << 16, 2 << 16 | 1];
    let seeds = [
        script([
            start(0),
            start(3),
            deliver(plain(Kind::Reply, first, b"a")),
            deliver(plain(Kind::Failure, 0, b"\x01\0no")),
            deliver(plain(Kind::Bye, 0, b"")),
        ]),
        script([
            start(1),
            start(2),
            (2, vec![]),
            deliver(listed(Kind::Reply, first, LENT, &lent.parcels[..1], None)),
            deliver(plain(Kind::Pong, second, b"")),
        ]),
        script([start(1), deliver(listed(Kind::Reply, first, Place::Pushed, &[], None))]),
    ];
    Fuzz::from(seeds).mutations(300).most_bytes(4 << 20).run(|input| {
        let ([ours, _theirs], leg) =
            (pipe_pair(&Engine::unattended().unwrap()), Leg::new(&caller.core.switchboard));
        let (address, server) =
            (Address { node: server.id().node, number: 1 }, server.core.backend.party().clone());
        leg.connect(
            ours,
            address,
            Reached { server, link: LinkKind::Shm, encrypted: false, tied_to: None },
        );
        let target = Target {
            line: Line::to(&caller.core, Goal::Address(address), Some(Arc::clone(&leg))),
            timeout: AGES,
        };
        let mut calls = vec![];
        for (choice, bytes) in steps(input) {
            let bytes = aliases.resolve(bytes);
            match (choice % 3, bytes.first().map(|way| way % 4)) {
                (0, Some(_)) if !is_costly(&bytes) => leg.deliver(&bytes, false),
                (1, _) if leg.has_ended() => {}
                (1, Some(0)) => calls.push(target.call_async(b"call")),
                (1, Some(1)) => calls.push(target.call_into(b"call", caller.buffer(256).unwrap())),
                (1, Some(2)) => calls.push(target.call_async(Message::long().item(b"call"))),
                (1, _) => drop(target.send(b"message")),
                _ => drop(calls.pop()),
            }
        }
        leg.closed();
        let replies: Vec<_> = calls.into_iter().map(|call| call.wait()).collect();
        for reply in &replies {
            match reply {
                Ok(reply) => {
                    assert_eq!(reply.items().map(<[u8]>::len).sum::<usize>(), reply.len());
                    assert!(!reply.contains(&SECRET) || aliases.resolve(input).contains(&SECRET));
                }
                Err(cause) => assert!(!cause.to_string().contains(char::is_control)),
            }
        }
        lent.check();
        replies.iter().any(Result::is_ok)
    });
}

/// A caller with no return buffer does allocate what a reply claims, up to its limit.
fn is_costly(record: &[u8]) -> bool {
    let unpacked =
        Header::parse(record).and_then(|(header, body)| Body::new(&header, body).unpack().ok());
    unpacked.is_some_and(|unpacked| (MAX_LEN / 2..=MAX_PAYLOAD_LEN).contains(&unpacked.len))
}
