//! Calls between tenants: guests that run as different Unix users.

use std::fs;

use yonder::ErrorKind::{NotFound, PermissionDenied};
use yonder::{Client, Message, Node, ServiceOptions, Target, Transport};

use crate::harness::*;

/// Users with no name, whose tenants are their numbers.
const FRIEND: u32 = 54_321;
const OUTSIDER: u32 = 54_322;
const LONG: usize = 200 * KIB;

#[test]
#[ignore = "needs root"]
fn root_admits_only_the_tenants_that_it_names() {
    for transport in [Transport::Auto, Transport::Tcp] {
        tenants_are_kept_apart(transport);
    }
}

#[test]
#[ignore = "needs a verbs device and root"]
fn root_admits_tenants_over_verbs() {
    tenants_are_kept_apart(Transport::Verbs);
}

fn tenants_are_kept_apart(transport: Transport) {
    let cluster = Cluster::start(1, &format!("--transport {transport}"));
    let mut options = super::guest(&cluster);
    options.transport = transport;
    let guest = Node::start(options).unwrap().client().with_timeout(PATIENCE);
    for owner in [guest, cluster.attach("n1")] {
        let serve = |options| owner.serve_with(&options).unwrap().with_timeout(PATIENCE);
        let private = serve(ServiceOptions::named("private"));
        let shared = serve(ServiceOptions::named("shared").allow([FRIEND.to_string()]));
        let public = serve(ServiceOptions::named("public").allow_all());
        let callback = owner.callback(|request| request.reply(request.tenant()).unwrap()).unwrap();

        for (user, admitting) in [(FRIEND, vec![&public, &shared]), (OUTSIDER, vec![&public])] {
            let mut actor = Actor::spawn(&cluster, &Door::attached(&cluster.dir(), "n1"), visit);
            actor.say(user);
            actor.say(transport);
            actor.say(cluster.address("n1"));
            actor.say(fs::read_to_string(cluster.dir().join("key")).unwrap().trim());
            actor.say(private.address());
            actor.say(callback.address());
            let sender = actor.hear();
            for service in admitting.iter().flat_map(|service| [service; 3]) {
                let request = service.receive().unwrap();
                assert_eq!((request.sender(), request.tenant()), (sender, &*user.to_string()));
                request.reply(echo(&request)).unwrap();
            }

            // Its own service has the same name as one of the owner's, and admits nobody else.
            actor.expect("serving");
            assert_eq!(listed(&owner), ["root/private", "root/public", "root/shared"]);
            refused(owner.connect(&format!("{user}/private")), PermissionDenied, "private");
            actor.say("leave");
            actor.finish();
        }
        assert!([private, shared].iter().all(|service| service.try_receive().unwrap().is_none()));
    }
}

fn listed(client: &Client) -> Vec<String> {
    client.services().unwrap().iter().map(|info| format!("{}/{}", info.tenant, info.name)).collect()
}

fn visit(parent: &mut Parent) {
    let user = parent.hear();
    become_user(user);
    let scratch = Scratch::new();
    let mut options = super::guest(&scratch);
    (options.transport, options.join) = (parent.hear(), vec![parent.hear()]);
    scratch.write("key", parent.hear::<String>().as_bytes());
    options.key_file = Some(scratch.path("key"));
    let transport = options.transport;
    let client = Node::start(options).unwrap().client().with_timeout(PATIENCE);

    refused(client.connect("public"), NotFound, "public");
    refused(client.connect("root/private"), PermissionDenied, "private");
    refused(client.connect_to(parent.hear()), PermissionDenied, &user.to_string());
    refused(client.serve("root/new"), PermissionDenied, "root");
    refused(client.serve_with(&ServiceOptions::group("root/public")), PermissionDenied, "root");
    let callback = client.connect_to(parent.hear()).unwrap();
    assert_same(&callback.call(b"who am I?").unwrap(), user.to_string().as_bytes());
    parent.say(client.id());

    let mut admitting = vec!["root/public"];
    match user {
        FRIEND => admitting.push("root/shared"),
        _ => refused(client.connect("root/shared"), PermissionDenied, "shared"),
    }
    assert_eq!(listed(&client), admitting);
    for name in admitting {
        let target = client.connect(name).unwrap();
        call_three_ways(&client, &target);
        let link = target.link().unwrap().to_string();
        assert!(transport == Transport::Auto || link == transport.to_string(), "over {link}");
    }
    let _own = client.serve("private").unwrap();
    parent.say("serving");
    parent.expect("leave");
}

/// Long messages and return buffers reach into the other tenant's pools.
fn call_three_ways(client: &Client, target: &Target) {
    let bytes = noise(1, LONG);
    assert_same(&target.call(b"short").unwrap(), b"short");
    assert_same(&target.call(Message::long().item(&bytes)).unwrap(), &bytes);
    assert_same(&target.call_into(&bytes, client.buffer(LONG).unwrap()).wait().unwrap(), &bytes);
}
