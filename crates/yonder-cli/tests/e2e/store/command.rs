//! `yonder store`.

use super::*;

#[test]
fn the_commands_store_a_book() {
    let mut depot = Depot::with(3, "", "--on n2,n3");
    let run = |line: &str| depot.cluster.run(&format!("store {line}"));
    depot.cluster.write("book", &book());
    run("put moby book --new").ok();
    run("put moby book --new").fails(1, "has a value");
    run("put empty -").ok();
    run("put other missing").fails(1, "missing");
    run("put other /dev/zero").fails(1, "too large");
    assert_same(run("get moby").ok(), &book());
    assert_eq!(run("get empty").ok(), b"");
    run("delete empty").ok();
    run("get empty").fails(1, "not found");
    run("delete empty").fails(1, "not found");
    let status = run("status --json").json();
    assert_eq!((&status["design"], &status["keys"]), (&"sep".into(), &1.into()));
    assert_mentions(&run("status").text(), "2 of 2");

    run("serve --data first").fails(1, "another server has");
    run("serve --data second --design direct").fails(1, "has the design sep");
    run("serve --data third --name other").fails(1, "--on");
    run("serve --data third --name other --on n2,n9").fails(1, "n9");
    run("serve --data third --name other --on n2 --replicas 2").fails(1, "as many nodes");
    run("status --name other").fails(1, "no store");
    depot.server().signal(Signal::TERM);
    depot.server().finish().ok();
    run("serve --data first --name other").fails(1, "the folder of store \"default\"");
    run("serve --data first --no-persist").fails(1, "persists");
    depot.serve();
    depot.cluster.run("store get moby copy").ok();
    assert_same(&depot.cluster.read("copy"), &book());
}

#[test]
fn only_a_store_in_memory_does_without_data_folders() {
    let cluster = Cluster::start(1, "");
    cluster.run("store serve --data s --on n1").fails(1, "--data");
    let _server = Process::spawn(&mut cluster.command("store serve --data s --on n1 --no-persist"));
    cluster.write("value", b"value");
    eventually("a put", || cluster.run("store put key value").code.filter(|&it| it == 0).ok_or(()));
    assert_eq!(cluster.run("store get key").ok(), b"value");
}
