//! `yonder dsm` and `yonder bench dsm`.

use rustix::process::Signal;

use super::*;

#[test]
fn the_commands_serve_list_and_remove_a_space() {
    let cluster = Cluster::start(2, "");
    let run = |line: &str| cluster.run(&format!("dsm {line}"));
    let serve = |line: &str, index: usize| {
        let home = Process::spawn(&mut cluster.command(&format!("dsm serve {line}")));
        home.line_after(&format!("home {index} of space"));
        home
    };
    let first = serve("grid 1M --homes 2 --stripe 128k", 0);
    assert_mentions(&run("ls").text(), "n1, (awaited)");
    let client = cluster.attach("n1");
    let hasty = client.with_timeout(Duration::from_millis(500));
    fails(Space::open(&hasty, "grid"), ErrorKind::TimedOut);
    let second = serve("grid --via n2", 1);
    put(&open(&client, "grid"), MIB - 5, b"hello");
    assert_eq!(load(&open(&client, "grid"), MIB - 5..MIB), b"hello");
    let listed = &run("ls --json").json()["spaces"][0];
    assert_eq!((&listed["size"], &listed["stripe"]), (&MIB.into(), &(128 * KIB).into()));
    assert_eq!(listed["homes"][1]["node"], "n2");

    run("serve grid 1M").fails(1, "already");
    run("serve grid").fails(1, "have joined");
    run("serve other 0").fails(1, "not 0");
    run("serve other --homes 2").fails(2, "SIZE");
    run("rm other").fails(1, "no such space");
    run("rm grid").ok();
    [first, second].iter().for_each(|home| _ = home.finish().ok());

    // The name is free again, and what it holds stays text.
    let home = serve("grid 1k", 0);
    let _odd = serve("\u{1b}[2J 1k", 0);
    assert!(!run("ls").text().contains('\u{1b}'));
    home.signal(Signal::TERM);
    home.finish().ok();
    assert_eq!(yonder_dsm::Space::list(&client).unwrap().len(), 1);
}

#[test]
fn the_benchmark_reports_each_target() {
    let scratch = Scratch::new();
    let report = scratch.run("bench dsm --transport tcp --size 1M --rounds 1 --json").json();
    let costs = report["costs"].as_array().unwrap();
    assert_eq!(report["link"], "tcp");
    assert_eq!(costs.iter().filter(|cost| cost["met"].is_boolean()).count(), 4);
    assert_eq!(costs[4]["figure"]["max"], 2.0);
    scratch.run("bench dsm --size 1k").fails(2, "1M");
}
