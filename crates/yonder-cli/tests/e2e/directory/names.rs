//! Names and members while the directory is away, and afterwards.

use yonder::ErrorKind::{AlreadyExists, NotFound};
use yonder::{Node, RegionOptions};

use super::*;
use crate::cluster::{assert_serves, guest};

both!(no_name_is_lost_or_granted_twice, a_dead_node_takes_only_its_own_names);

fn no_name_is_lost_or_granted_twice(mut stage: Stage) {
    let client = stage.cluster.attach("n3");
    let embedded = Node::start(guest(&stage.cluster)).unwrap().client().with_timeout(PATIENCE);
    let bytes = noise(1, 9999);
    let create = |name| client.create_with(9999, &RegionOptions::named(name).on(["n2"]));
    let region = create("kept").unwrap();
    create("freed").unwrap().free().unwrap();
    let door = Door::attached(&stage.cluster.dir(), "n2");
    let _echo = Echo::serve("echo", |script| Actor::spawn(&stage.cluster, &door, script));
    let _service = embedded.serve("guest's").unwrap();
    let target = client.connect("echo").unwrap();
    target.call(b"before").unwrap();

    stage.cluster.kill("n1");
    // The directory is never on the data path.
    region.write(0, &bytes).unwrap();
    assert_same(&target.call(b"during").unwrap(), b"during");
    stage.lose_the_server(&client);

    // At no moment of the recovery can a name be given out again.
    let error = || create("kept").expect_err("a name was granted twice");
    until("the directory recovering", error, |error| error.kind() == AlreadyExists);
    for name in ["echo", "guest's"] {
        fails(client.serve(name), AlreadyExists);
    }
    assert_same(&contents(&eventually("the guest", || embedded.open("kept"))), &bytes);
    assert_same(&embedded.connect("echo").unwrap().call(b"after").unwrap(), b"after");
    fails(client.open("freed"), NotFound);
    create("new").unwrap();
    assert_eq!(names(&client), ["kept", "new"]);

    if stage.etcd.is_some() {
        stage.cluster.restart("n1");
    }
    assert_serves(&stage.cluster.attach("n1"), "n2");
    eventually("n1 serving", || client.create_with(8, &RegionOptions::new().on(["n1"])));
}

fn a_dead_node_takes_only_its_own_names(mut stage: Stage) {
    let client = stage.cluster.attach("n1");
    let create = |name, on| client.create_with(8, &RegionOptions::named(name).on([on]));
    create("doomed", "n2").and(create("spared", "n3")).unwrap();
    stage.cluster.kill("n2");
    stage.await_members(&client, "n1 up, n2 down, n3 up");
    fails(create("spared", "n1"), AlreadyExists);
    create("doomed", "n1").unwrap();

    stage.cluster.restart("n2");
    stage.cluster.stop("n3").ok();
    stage.await_members(&client, "n1 up, n2 up, n3 down");
    // Who is down is remembered.
    let observer = stage.cluster.attach("n2");
    stage.cluster.stop("n1").ok();
    stage.cluster.restart("n1");
    stage.await_members(&observer, "n1 up, n2 up, n3 down");
}
