//! Calls and messages between tenants.

use std::sync::Arc;
use std::thread;

use yonder::ErrorKind::PermissionDenied;
use yonder::{Message, Service, ServiceOptions, Target};

use super::*;

links!([shm, tcp]: a_service_admits_only_those_it_names);
links!([shm, tcp, encrypted]: long_messages_cross_between_tenants);

fn a_service_admits_only_those_it_names(link: Link) {
    let site = Site::configured(link, 2, "");
    let alice = site.client("alice", "n2");
    let [bob, carol] = ["bob", "carol"].map(|tenant| site.client(tenant, "n1"));
    let private = alice.serve("private").unwrap();
    let club = alice.serve_with(&ServiceOptions::named("club").allow(["bob"])).unwrap();
    let _open = alice.serve_with(&ServiceOptions::named("open").allow_all()).unwrap();

    refused(bob.connect("alice/private"), PermissionDenied, "bob");
    refused(carol.connect("alice/club"), PermissionDenied, "carol");
    for service in [&private, &club] {
        let call = carol.connect_to(service.address()).and_then(|target| target.call(b"psst"));
        refused(call, PermissionDenied, "carol");
    }
    let visible = |client: &Client| -> Vec<_> {
        client.services().unwrap().into_iter().map(|service| service.name).collect()
    };
    assert_eq!(visible(&bob), ["club", "open"]);
    assert_eq!(visible(&carol), ["open"]);

    fails(bob.serve("alice/impostor"), PermissionDenied);
    fails(bob.fence(alice.id()), PermissionDenied);
    // Names of services and locks are each tenant's own.
    let _namesake = bob.serve("club").unwrap();
    let _held = alice.lock("door").unwrap().acquire().unwrap();
    assert!(bob.lock("door").unwrap().try_acquire().unwrap().is_some());

    bob.connect("alice/club").unwrap().send(b"hello").unwrap();
    let request = club.with_timeout(PATIENCE).receive().unwrap();
    assert_eq!((request.tenant(), request.sender()), ("bob", bob.id()));
    assert_same(request.bytes(), b"hello");
    assert!(private.try_receive().unwrap().is_none());
}

fn long_messages_cross_between_tenants(link: Link) {
    let site = Site::configured(link, 2, "");
    let options = ServiceOptions::named("mirror").allow(["bob"]);
    let service = site.client("alice", "n2").serve_with(&options).unwrap().with_timeout(PATIENCE);
    for via in ["n1", "n2"] {
        let bob = site.client("bob", via);
        let target = bob.connect("alice/mirror").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| mirror(&service));
            call_in_each_way(&bob, &target);
        });
    }
    for node in ["n1", "n2"] {
        until("the loans ending", || usage(&site.operator, node).loans, |&loans| loans == 0);
    }
}

fn reversed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

fn mirror(service: &Service) {
    for form in [Message::new, Message::new, Message::long] {
        let request = service.receive().unwrap();
        assert_eq!(request.tenant(), "bob");
        request.reply(form().item(&reversed(request.bytes()))).unwrap();
    }
}

fn call_in_each_way(bob: &Client, target: &Target) {
    let len = scaled(MIB, 100 * KIB) + 3;
    let bytes = noise(1, len);
    assert_same(&target.call(&bytes).unwrap(), &reversed(&bytes));

    let mut lent = bob.buffer(len + 100).unwrap();
    lent[100..].copy_from_slice(&bytes);
    let lent = Arc::new(lent);
    for pushed in [true, false] {
        let message = Message::long().buffer_range(&lent, 100..len + 100);
        let reply = target.call_into(message, bob.buffer(len + 100).unwrap()).wait().unwrap();
        assert_eq!(reply.was_pushed(), pushed);
        assert_same(&reply.into_buffer().unwrap(), &[reversed(&bytes), vec![0; 100]].concat());
    }
}
