//! Real nodes, to which an attached client or a peer sends any requests.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use yonder_fabric::memory::Presence;
use yonder_fabric::net::Stream;
use yonder_fabric::wait::Deadline;
use yonder_fuzz::{Aliases, Fuzz, script, steps};

use super::fixture::{AGES, BRIEFLY, Cluster, SECRET, STRANGER, encode};
use crate::lifecycle::{Plan, Record, Share, Spec};
use crate::protocol::*;
use crate::{Access, Address, Client, ErrorKind, Limits, Region, RegionOptions, folder};

const SIZE: u64 = 8192;

/// A region over both nodes, and its record.
fn striped(cluster: &Cluster, client: &Client, name: &str) -> crate::Result<(Region, Arc<Record>)> {
    let region =
        client.create_with(SIZE, &RegionOptions::named(name).on(["n1", "n2"]).tied_to_client())?;
    let ([n1, _], deadline) = (cluster.nodes(), client.deadline());
    let listed = client.core.backend.list(None, deadline)?;
    let found = listed.iter().find(|(_, info)| info.name.as_deref() == Some(name));
    let id = found.map_or(RegionId([0; 16]), |found| found.0);
    Ok((region, n1.ask(&n1.node(), RegionRequest::Describe(id), deadline)?))
}

fn aliases(cluster: &Cluster, record: &Record, more: impl IntoIterator<Item = Vec<u8>>) -> Aliases {
    let keys = [0, SIZE - 1].map(|offset| encode(&record.at(offset).place.key));
    let nodes = cluster.nodes().map(|node| encode(&node.id()));
    Aliases::new(more.into_iter().chain([encode(&record.spec.id)]).chain(keys).chain(nodes))
}

fn attach(cluster: &Cluster) -> Arc<Connection> {
    let stream = Stream::new(folder::connect(&cluster.strangers_dir(), "n1").unwrap(), 16);
    let connection =
        Connection::start(&cluster.nodes()[0].engine, stream, NODE_FRAME_LIMIT, |_, _| {});
    connection.ask::<(Party, Arc<str>)>(Hello::Attach, Deadline::after(AGES)).unwrap();
    connection
}

/// Requests that succeed, and then those that the stranger must be refused.
fn client_seeds(
    victim: &Client,
    record: &Record,
    session: SessionId,
) -> [Vec<Vec<ClientRequest>>; 2] {
    use ClientRequest::{
        Bind, Borrow, Buffer, Channel, Close, Create, DropBuffer, FreeNamed, Lend, Open,
    };
    let create = |options, buffer| Create { size: SIZE, options, buffer };
    let deed = |deed| ClientRequest::Deed { handle: 1, deed, other: Some(1) };
    let (errand, name) = (ClientRequest::Errand, |name| format!("{}/{name}", victim.tenant()));
    let bind = Bind { handle: 1, extent: (0, 1), nic_atomics: false };
    let (place, node) = (record.at(0).place, victim.id().node);
    let mut granted = vec![
        vec![
            create(RegionOptions::named("a").on(["n1", "n2"]), None),
            bind.clone(),
            Channel(session, 0),
            deed(Deed::Free),
        ],
        vec![
            create(RegionOptions::named("b").on(["n1"]), None),
            deed(Deed::Fill { range: 0..100, byte: 7 }),
            deed(Deed::Copy { range: 0..100, to_offset: 50 }),
            deed(Deed::Permit("third".into(), Some(Access::Write))),
            deed(Deed::Move { range: 0..200, node: "n2".into() }),
            FreeNamed("b".into()),
        ],
        vec![
            Buffer(64),
            Lend { token: 1, buffer: 1, range: 8..16, writable: true },
            errand(Errand::Release(1)),
            create(RegionOptions::new(), Some(1)),
            DropBuffer(1),
            Close(1),
        ],
        vec![
            Open(name("shown")),
            bind,
            deed(Deed::Info),
            deed(Deed::Refresh { offset: 1, needed: Access::Read }),
        ],
        vec![
            ClientRequest::List(None),
            ClientRequest::Status,
            errand(Errand::Tenants),
            errand(Errand::Services(None)),
        ],
        vec![
            errand(Errand::Serve(1, ServiceSpec { name: Some("s".into()), ..Default::default() })),
            errand(Errand::Find("stranger/s".into())),
            errand(Errand::Join(2, "lock/l".into())),
            errand(Errand::Watch(3, victim.id())),
            errand(Errand::Stake(
                4,
                "s".into(),
                crate::Plot { id: [1; 16], stamp: 1, len: 8, align: 4, within: 4..100 },
            )),
            ClientRequest::Dial(Address::of_warden(node)),
        ],
    ];
    let write = RecordRequest::Write {
        name: "a".into(),
        value: Some(vec![1]),
        expected: Expected::Anything,
        lease: None,
    };
    let records = [write, RecordRequest::Get("a".into()), RecordRequest::Revoke(1)];
    granted.push(records.map(|request| errand(Errand::Records(request))).into());
    let refused = vec![
        vec![Open(name("hidden"))],
        vec![Open(name("shown")), deed(Deed::Fill { range: 0..100, byte: 7 })],
        vec![Open(name("shown")), deed(Deed::Persist(vec![0..8, 64..100]))],
        vec![ClientRequest::MapPool { session, pool: 0 }],
        vec![Borrow(node, Parcel { key: place.key, len: place.len, location: None })],
        vec![errand(Errand::Fence(victim.id()))],
        vec![errand(Errand::SetLimits(victim.tenant().into(), Limits::default()))],
        vec![errand(Errand::Drain("n1".into()))],
        vec![errand(Errand::Reports)],
        vec![ClientRequest::Share(0..4096, RegionOptions::new())],
        vec![errand(Errand::Diagnose("n1".into()))],
    ];
    [granted, refused]
}

/// Each step is a request, and an odd choice sends a presence with it. Another tenant has a region that
/// the client may read, and one that it may not.
#[test]
fn client_requests() {
    let cluster = Cluster::start();
    let ([n1, n2], victim, stranger) = (cluster.nodes(), cluster.operator(), cluster.stranger());
    let [(shown, _), (hidden, record)] =
        ["shown", "hidden"].map(|name| striped(&cluster, &victim, name).unwrap());
    [&shown, &hidden].iter().for_each(|region| region.write(0, &[SECRET; SIZE as usize]).unwrap());
    shown.grant(STRANGER, Access::Read).unwrap();
    let sessions = [n1, n2].map(|to| n1.session(&to.node(), victim.deadline()).unwrap().id);
    let aliases =
        aliases(&cluster, &record, sessions.iter().map(encode).chain([encode(&victim.id())]));
    let seed = |requests: &Vec<_>| {
        script(requests.iter().map(|request| (1, aliases.hide(&encode(request)))))
    };
    let [granted, refused] = client_seeds(&victim, &record, sessions[0])
        .map(|it| it.iter().map(seed).collect::<Vec<_>>());
    let seeds = [&granted[..], &refused].concat();

    Fuzz::from(seeds.clone()).mutations(100).run(|input| {
        let (connection, mut channel, mut all_done) = (attach(&cluster), None, true);
        let patience = if seeds.iter().any(|seed| seed == input) { AGES } else { BRIEFLY };
        for (choice, bytes) in steps(input) {
            let (request, pool) = match postcard::from_bytes(&aliases.resolve(bytes)) {
                Ok(ClientRequest::Channel(_, 0)) if channel.is_some() => {
                    (channel.clone().unwrap(), None)
                }
                // Pools are numbered from the victim's.
                Ok(ClientRequest::MapPool { session, pool }) => {
                    let pool = pool.wrapping_add(record.at(0).place.location.unwrap().pool);
                    (ClientRequest::MapPool { session, pool }, n1.storage.pools.find(pool))
                }
                Ok(request) => (request, None),
                Err(_) => continue,
            };
            let fds = if choice % 2 == 1 { Presence::share().unwrap().into() } else { vec![] };
            let deadline = Deadline::after(patience + AGES);
            let answer = connection.exchange(Request::Client(request, patience), fds, deadline);
            assert!(!deadline.passed(), "a request was never answered");
            all_done &= answer.is_ok();
            match answer.map(|answer| answer.0) {
                Ok(Reply::Opened((_, opened))) => assert_ne!(opened.spec.id, record.spec.id),
                Ok(Reply::Binding(Binding::Channel { session, lanes, .. })) => {
                    channel = Some(ClientRequest::Channel(session, lanes))
                }
                Ok(_) => assert!(pool.is_none_or(|pool| **pool.tenant() == *STRANGER)),
                Err(_) => {}
            }
        }
        connection.close();
        for (region, mut bytes) in [(&shown, [0; SIZE as usize]), (&hidden, [0; _])] {
            region.read(0, &mut bytes).expect("the victim has lost its region");
            assert!(bytes == [SECRET; SIZE as usize], "the victim's region has changed");
        }
        assert!(!n1.draining.load(Relaxed) && !n2.draining.load(Relaxed));
        stranger
            .regions()
            .unwrap()
            .iter()
            .flat_map(|left| &left.name)
            .for_each(|name| drop(stranger.free(name)));
        all_done != refused.iter().any(|seed| seed == input)
    });
}

/// Requests that succeed, and then those that make no sense.
fn peer_seeds(cluster: &Cluster, record: &Arc<Record>) -> [Vec<Vec<Request>>; 2] {
    use RegionRequest::*;
    let ([n1, n2], record) = (cluster.nodes().map(|node| node.node()), || record.clone());
    let (region, tenant, key) =
        (record().spec.id, record().spec.tenant.clone(), record().at(0).place.key);
    let plain = Spec { name: None, tied_to: None, ..Spec::clone(&record().spec) };
    let spec = |id| Arc::new(Spec { id: RegionId([id; 16]), ..plain.clone() });
    let (client, intake) = (
        Party { id: ClientId { node: n2.id, number: 99 }, tenant: tenant.clone() },
        MoveId { source: n2.id, number: 1 },
    );
    let commission = Commission {
        client: client.clone(),
        record: record(),
        range: 0..99,
        aim: Ok((record(), 4090)),
        timeout: AGES,
    };
    let backwards =
        Commission { range: std::ops::Range { start: 9, end: 0 }, ..commission.clone() };
    let another = Spec { tenant: STRANGER.into(), ..Spec::clone(&spec(4)) };
    let reserve = Reserve {
        spec: another.into(),
        share: Share::Fresh { least: 1, most: 1 },
        coordinator: n2.id,
    };
    let commit = Commit(Record { spec: spec(4), ..Record::clone(&record()) }.into());
    let refused = vec![
        vec![LinkRequest::Commission(backwards.into()).into()],
        vec![reserve.into(), commit.into()],
    ];
    let regions = [
        vec![Create(spec(1), Plan::Stripe(vec![n1.clone(), n2.clone()])), Drop(spec(1).id)],
        vec![
            Create(spec(2), Plan::Fill(vec![(n1, SIZE), (n2.clone(), SIZE)])),
            ClientGone(client.id),
        ],
        vec![
            Reserve {
                spec: spec(3),
                share: Share::Fresh { least: 1, most: SIZE },
                coordinator: n2.id,
            },
            Commit(Record { spec: spec(3), ..Record::clone(&record()) }.into()),
            Drop(spec(3).id),
        ],
        vec![
            Describe(region),
            List { tenant: tenant.clone(), after: None },
            Permit { region, by: tenant.clone(), right: (STRANGER.into(), Some(Access::Read)) },
            Admit { region, key, tenant: STRANGER.into() },
        ],
        vec![
            Receive { intake, record: record(), len: 64 },
            Merge { record: record(), concludes: Some(intake) },
        ],
        vec![
            Shift { region, by: None, range: 64..128, to: n2 },
            Free { region, by: tenant.clone() },
        ],
    ];
    let links = [
        vec![
            LinkRequest::Commission(commission.into()),
            LinkRequest::AwaitCommissions(client.id),
            LinkRequest::Moved(record()),
        ],
        vec![
            LinkRequest::Pass(client.clone()),
            LinkRequest::Bar(client.id),
            LinkRequest::Recall(vec![key]),
        ],
        vec![
            LinkRequest::Usage,
            LinkRequest::SetLimits(STRANGER.into(), Limits::default()),
            LinkRequest::Tenants(None),
            LinkRequest::Report,
        ],
    ];
    let regions = regions.into_iter().map(|seed| seed.into_iter().map(Request::from).collect());
    let links = links.into_iter().map(|seed| seed.into_iter().map(Request::from).collect());
    [regions.chain(links).collect(), refused]
}

/// Each step is a request from `n2` to `n1`, about a region that is made for each input. A peer may do
/// any harm to regions, but must not crash or hang the node.
#[test]
fn peer_requests() {
    let (mut cluster, mut inputs) = (Cluster::start(), 0);
    let [granted, refused]: [Vec<_>; 2] = {
        let (_region, record) = striped(&cluster, &cluster.operator(), "first").unwrap();
        let aliases = aliases(&cluster, &record, []);
        let seed = |requests: &Vec<_>| {
            script(requests.iter().map(|request| (0, aliases.hide(&encode(request)))))
        };
        peer_seeds(&cluster, &record).map(|it| it.iter().map(seed).collect())
    };
    let seeds = [&granted[..], &refused].concat();
    Fuzz::from(seeds.clone()).mutations(100).most_bytes(4 << 20).run(|input| {
        let patience = if seeds.iter().any(|seed| seed == input) { AGES } else { BRIEFLY };
        let (_region, record) = loop {
            inputs += 1;
            match striped(&cluster, &cluster.operator(), &format!("r{inputs}")) {
                Ok(made) if inputs % 256 != 0 => break made,
                // Earlier inputs have left too much behind.
                _ => cluster = Cluster::start(),
            }
        };
        let ([n1, n2], aliases, mut all_done) =
            (cluster.nodes(), aliases(&cluster, &record, []), true);
        let ask = |request: Request, patience| {
            let deadline = Deadline::after(patience);
            let mut connection = n2.session(&n1.node(), deadline)?.connection.clone();
            // A holder asks these by the session that was opened to it.
            if matches!(request, Request::Link(LinkRequest::Recall(_) | LinkRequest::Moved(_))) {
                let id = n1.session(&n2.node(), deadline)?.id;
                let inbound = n2.inbounds.all().into_iter().find(|inbound| inbound.id == id);
                connection = inbound.map_or(connection, |inbound| inbound.connection.clone());
            }
            connection.exchange(request, vec![], deadline)
        };
        for (_, bytes) in steps(input) {
            all_done &= match postcard::from_bytes(&aliases.resolve(bytes)) {
                // These hold addresses, and a test must dial none that it has not made.
                Ok(Request::Link(LinkRequest::QueuePair(..) | LinkRequest::Trunk(_))) => false,
                Ok(request @ (Request::Region(_) | Request::Link(_))) => {
                    ask(request, patience).is_ok()
                }
                _ => false,
            };
        }
        let last = ask(RegionRequest::Describe(record.spec.id).into(), AGES);
        assert!(!last.is_err_and(|cause| cause.kind() == ErrorKind::TimedOut), "the node hangs");
        all_done != refused.iter().any(|seed| seed == input)
    });
}
