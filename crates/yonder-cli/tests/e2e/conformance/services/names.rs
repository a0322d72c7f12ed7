//! Names and addresses, and what they lead to as services come and go.

use std::thread;

use yonder::ErrorKind::{AlreadyExists, InvalidInput, NotFound, PermissionDenied, Unreachable};
use yonder::{Address, MAX_NAME_LEN};

use super::*;

// The directory keeps names, so the link makes no difference.
cases!(on [tcp]: a_name_has_one_server, bad_service_names_are_refused);
cases!(callers_follow_a_restart_and_a_move);

fn a_name_has_one_server(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let (server, target) = echo_apart(&rig);
    assert_eq!((target.name(), target.address()), (Some("echo"), None));
    refused(client.serve("echo"), AlreadyExists, "echo");
    refused(client.serve_with(&ServiceOptions::group("echo")), AlreadyExists, "echo");
    assert_eq!(who(&client.connect(&format!("{}/echo", client.tenant())).unwrap()), server.client);

    // Regions have names of their own.
    let region = rig.named("desk", 8);
    let desk = serve_with(&rig, ServiceOptions::named("desk").allow(["ann"]));
    let open = serve_with(&rig, ServiceOptions::named("open").allow_all());
    let unnamed = serve_with(&rig, ServiceOptions::new());
    assert_eq!([desk.name(), unnamed.name()], [Some("desk"), None]);
    let listed = client.services().unwrap();
    assert!(listed.iter().all(|info| info.tenant == client.tenant() && !info.group));
    let rows = listed.iter().flat_map(|info| {
        info.members.iter().map(|member| (&*info.name, member.client, member.allowed.clone()))
    });
    let expected = [
        ("desk", client.id(), Some(vec!["ann".to_owned()])),
        ("echo", server.client, Some(vec![])),
        ("open", client.id(), None),
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    assert_eq!(listed[0].members[0].node, client.node_name());
    assert_eq!(usage(client, client.node_name()).services, 3);

    let clone = desk.clone();
    drop(desk);
    refused(client.serve("desk"), AlreadyExists, "desk");
    drop(clone);
    refused(client.connect("desk"), NotFound, "desk");
    drop((client.serve("desk").unwrap(), open, unnamed, server, target, region));
    await_zero("every service ending", client, |now| now.services + now.pipes);
    until("the names being freed", || client.services().unwrap().len(), |&count| count == 0);
}

fn bad_service_names_are_refused(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    refused(client.connect("nobody home"), NotFound, "nobody home");
    refused(client.serve("ann/desk"), PermissionDenied, "ann");
    for name in ["", "a\0b", "a/b/c", "/", &"n".repeat(MAX_NAME_LEN + 1)] {
        refused(client.serve(name), InvalidInput, "name");
        refused(client.serve_with(&ServiceOptions::group(name)), InvalidInput, "name");
        refused(client.connect(name), InvalidInput, "name");
    }
    refused(client.serve_with(&ServiceOptions::new().allow(["a/b"])), InvalidInput, "a/b");
    refused("pigeon".parse::<Address>(), InvalidInput, "pigeon");
    fails(client.connect_to(Address::from_bytes([0xEE; 16])), NotFound);
    assert_nothing_left(client);

    let name = format!("é {}", "n".repeat(MAX_NAME_LEN - 3));
    let server = Echo::serve(&name, |script| rig.spawn_apart("n2", script));
    assert_eq!(who(&client.connect(&name).unwrap()), server.client);
}

fn callers_follow_a_restart_and_a_move(setup: Setup) {
    let rig = setup.start();
    let client = &rig.client;
    let (mut first, target) = echo_apart(&rig);
    assert_eq!(Address::from_bytes(first.address.to_bytes()), first.address);
    let pinned = client.connect_to(first.address).unwrap();
    assert_eq!((pinned.address(), who(&pinned)), (Some(first.address), first.client));
    let kill = |mut server: Echo| {
        let call = target.call_async(b"hang");
        server.actor.expect("hang");
        drop(server);
        assert!(fails(call.wait(), Unreachable).may_have_happened());
        until("the name being freed", || client.services().unwrap().len(), |&count| count == 0);
    };

    target.send(b"to the first").unwrap();
    target.flush().unwrap();
    first.actor.expect("to the first");
    kill(first);
    refused(target.with_timeout(scaled(BRIEF, 10 * BRIEF)).call(b"who"), NotFound, "echo");

    let mut restarted = Echo::serve("echo", |script| rig.spawn_apart("n2", script));
    assert_eq!(who(&target), restarted.client);
    refused(pinned.call(b"who"), NotFound, "ended");
    // It would have said "hang" first, had that call been repeated.
    target.send(b"to the second").unwrap();
    target.flush().unwrap();
    restarted.actor.expect("to the second");
    kill(restarted);

    // These calls are made while nothing serves the name.
    let early = target.call_async(b"early");
    let _moved = thread::scope(|scope| {
        let blocked = scope.spawn(|| who(&target));
        let moved = Echo::serve("echo", |script| rig.spawn_at("n3", script));
        assert_eq!(blocked.join().unwrap(), moved.client);
        moved
    });
    assert_same(&early.wait().unwrap(), b"early");
    assert_route(&rig, &target);
}
