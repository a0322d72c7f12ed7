//! Groups, and calls to many targets at once.

use std::collections::BTreeSet;

use yonder::ErrorKind::{AlreadyExists, NotFound, TimedOut};
use yonder::{ClientId, multicast};

use super::*;

cases!(a_group_takes_calls_to_any_and_messages_to_all);

fn a_group_takes_calls_to_any_and_messages_to_all(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let join = |via| Echo::join("team", |script| rig.spawn_apart(via, script));
    let mut members = vec![join("n2"), join("n3")];
    let team = client.connect("team").unwrap();
    // One that joins after its callers have connected counts too.
    members.push(Echo::join("team", |script| rig.spawn_at("n2", script)));
    refused(client.serve("team"), AlreadyExists, "team");
    let listed = client.services().unwrap();
    assert_eq!((listed.len(), listed[0].group), (1, true));
    let listed: BTreeSet<_> = listed[0].members.iter().map(|member| member.client).collect();
    assert_eq!(listed, clients(&members));

    assert!(clients(&members).contains(&who(&team)));
    everyone_hears(&team, &mut members);
    let bound = bound_targets(&rig, &team, &members);
    multicast_reports_each_target(&bound, &mut members);

    drop(members.remove(0));
    assert_ended(&bound[0]);
    until("the dead member leaving", || team.members().unwrap().len(), |&count| count == 2);
    // A call that was sent to the dead member before the news came is not repeated.
    eventually("a call reaching the living", || team.call(b"?"));
    (0..20).for_each(|_| assert!(clients(&members).contains(&who(&team))));
    everyone_hears(&team, &mut members);
    let outcomes = multicast(&bound, b"who's left").into_iter().map(|reply| reply.is_ok());
    assert_eq!(outcomes.collect::<Vec<_>>(), [false, true, true]);

    members.clear();
    until("the group ending", || client.services().unwrap().len(), |&count| count == 0);
    refused(team.send_all(b"anyone?"), NotFound, "team");
    messages_stay_with_one_member(&rig);
}

fn clients(members: &[Echo]) -> BTreeSet<ClientId> {
    members.iter().map(|member| member.client).collect()
}

fn everyone_hears(team: &Target, members: &mut [Echo]) {
    let addresses: BTreeSet<_> = members.iter().map(|member| member.address).collect();
    for text in ["short".to_owned(), "long".repeat(LONG / 4)] {
        let sent = team.send_all(&text).unwrap();
        assert_eq!(sent.len(), members.len());
        let sent = sent.into_iter().map(|(address, outcome)| outcome.map(|()| address).unwrap());
        assert_eq!(sent.collect::<BTreeSet<_>>(), addresses);
        members.iter_mut().for_each(|member| member.actor.expect(&text));
    }
    let replies = team.call_all(b"who").unwrap();
    assert_eq!(replies.len(), members.len());
    for member in members {
        let (_, reply) = replies.iter().find(|(address, _)| *address == member.address).unwrap();
        assert_same(reply.as_ref().unwrap(), &member.client.to_bytes());
    }
}

/// A target for each member, in the order of `members`.
fn bound_targets(rig: &Rig, team: &Target, members: &[Echo]) -> Vec<Target> {
    let targets = team.members().unwrap();
    assert_eq!(targets.len(), members.len());
    let bound_to = |member: &Echo| {
        let target =
            targets.iter().find(|target| target.address() == Some(member.address)).unwrap();
        assert_eq!(who(target), member.client);
        assert_route(rig, target);
        target.clone()
    };
    members.iter().map(bound_to).collect()
}

fn multicast_reports_each_target(targets: &[Target], members: &mut [Echo]) {
    let replies = multicast(targets, b"who").into_iter().map(|reply| reply.unwrap().to_vec());
    assert!(replies.eq(members.iter().map(|member| member.client.to_bytes())));
    let items = items(1, &[3, LONG]);
    let replies = multicast(targets, with_items(Message::new(), &items));
    assert_eq!(replies.len(), targets.len());
    replies.into_iter().for_each(|reply| assert_items(reply.unwrap().items(), &items));
    assert!(multicast([], b"nobody").is_empty());

    let hasty: Vec<_> = targets.iter().map(|target| target.with_timeout(BRIEF)).collect();
    for (reply, member) in multicast(&hasty, b"hang").into_iter().zip(members) {
        fails(reply, TimedOut);
        member.actor.expect("hang");
    }
}

/// Order would mean nothing if one sender's messages were spread over the members.
fn messages_stay_with_one_member(rig: &Rig) {
    let members = [(); 2].map(|()| serve_with(rig, ServiceOptions::group("desk")));
    let actor = caller(rig, |parent| {
        let (_client, target) = dial(parent);
        (0..20_u64).for_each(|number| target.send(&number.to_ne_bytes()).unwrap());
        target.flush().unwrap();
    });
    let attempt = || {
        let first = |member| Some((member, Service::try_receive(member).unwrap()?));
        members.iter().find_map(first).ok_or("none yet")
    };
    let (chosen, first) = eventually("the first message", attempt);
    assert_eq!(word(first.bytes(), 0), 0);
    (1..20).for_each(|number| assert_eq!(word(chosen.receive().unwrap().bytes(), 0), number));
    actor.finish();
}
