//! Creating, opening and removing logs, and losing their nodes.

use super::stopping::{Gate, Stopping, after};
use super::*;

#[test]
fn bad_requests_leave_nothing_behind() {
    let cluster = Cluster::start(2, "--memory 16M");
    let client = cluster.attach("n1");
    let create = |name: &str, size, options| Log::create_with(&client, name, size, &options);
    for name in ["", "a:b", "a/b", "a\0", &"n".repeat(201)] {
        refused(create(name, 4096, LogOptions::new()), ErrorKind::InvalidInput, "name");
        refused(Log::open(&client, name), ErrorKind::InvalidInput, "name");
    }
    for size in [0, 4095, u64::MAX] {
        refused(create("a", size, LogOptions::new()), ErrorKind::InvalidInput, "4 KiB");
    }
    refused(create("a", 40 << 20, LogOptions::new()), ErrorKind::OutOfMemory, "log \"a\"");
    refused(create("a", 20 << 20, LogOptions::new().on("n2")), ErrorKind::OutOfMemory, "n2");
    assert_mentions(
        &create("a", 4096, LogOptions::new().durable()).unwrap_err().to_string(),
        "--data",
    );
    assert_mentions(&create("a", 4096, LogOptions::new().on("n9")).unwrap_err().to_string(), "n9");
    refused(Log::open(&client, "a"), ErrorKind::NotFound, "log \"a\"");
    refused(Log::free(&client, "a"), ErrorKind::NotFound, "log \"a\"");
    assert_eq!(names(&client), [""; 0]);

    // With no node named, it spills over.
    let long = "é".repeat(100);
    let log = create(&long, 20 << 20, LogOptions::new()).unwrap();
    refused(create(&long, 4096, LogOptions::new()), ErrorKind::AlreadyExists, "exists");
    (0..4).for_each(|number| _ = log.commit(Id(0, number).entries(4 * MIB)).unwrap());
    assert_eq!(History::of(log.read()).seen.len(), 4);
    assert_eq!(Log::list(&client).unwrap(), [long]);
}

#[test]
fn a_handle_never_reaches_the_next_log_of_its_name() {
    let site = Site::plain();
    let old = site.create(4 * KIB, LogOptions::new());
    let mut reader = old.read();
    old.append("old").unwrap();
    Log::free(&site.client, "log").unwrap();
    assert_eq!(names(&site.client), [""; 0]);
    let new = site.create(4 * KIB, LogOptions::new());
    refused(old.append("late"), ErrorKind::Stale, "removed");
    refused(reader.next_entry(), ErrorKind::Stale, "removed");
    assert_eq!(texts(new.read()), [""; 0]);
}

#[test]
fn a_lost_region_or_node_is_an_error() {
    let mut site = Site::plain();
    let log = site.create(4 * KIB, LogOptions::new());
    log.append("first").unwrap();
    site.client.free(names(&site.client).iter().find(|it| it.ends_with(":0:0")).unwrap()).unwrap();
    for log in [&log, &Log::open(&site.client, "log").unwrap()] {
        refused(log.append("second"), ErrorKind::Unreachable, "positions 0 to 512");
        refused(log.read().next_entry(), ErrorKind::Unreachable, "positions 0 to 512");
    }
    site.cluster.kill("n2");
    until("the loss", || log.head(), Result::is_err).unwrap_err();
}

#[test]
fn a_creation_or_removal_that_is_cut_short_can_be_removed() {
    const STEPS: usize = 20;
    let site = Site::plain();
    let mut actor = site.spawn(|parent| {
        let client = parent.connect();
        for steps in 1..=STEPS {
            let (client, name) = (client.clone(), steps.to_string());
            let live =
                move || Log::create(&client, &name, 4096).and_then(|_| Log::free(&client, &name));
            parent.say(Stopping::start(Gate::new(), after(steps), live).step());
        }
        parent.expect("never");
    });
    let steps: Vec<String> = (0..STEPS).map(|_| actor.hear()).collect();
    assert_eq!(steps[STEPS - 2..], ["unnamed", "done"]);
    drop(actor);
    for (name, step) in (1..STEPS).map(|it| it.to_string()).zip(steps) {
        match (step.as_str(), Log::open(&site.client, &name)) {
            ("named", opened) => refused(opened, ErrorKind::NotFound, "remove it"),
            ("unnamed", opened) => refused(opened, ErrorKind::NotFound, "not found"),
            (_, opened) => {
                let log = opened.unwrap();
                (0..3).for_each(|number| _ = log.commit(Id(0, number).entries(1000)).unwrap());
                assert_eq!(History::of(log.read()).seen.len(), 3);
            }
        }
        Log::free(&site.client, &name).unwrap();
    }
    assert_eq!(names(&site.client), [""; 0]);
}

#[test]
fn a_slow_creation_spares_the_next_log_of_its_name() {
    let site = Site::plain();
    let mut actor = site.spawn(|parent| {
        let (client, gate) = (parent.connect(), Gate::new());
        let creator = Stopping::start(gate, after(1), move || Log::create(&client, "log", 4096));
        parent.say(creator.step());
        parent.expect("go on");
        gate.open();
        fails(creator.join(), ErrorKind::Stale);
    });
    actor.expect("named");
    Log::free(&site.client, "log").unwrap();
    let log = site.create(4 * KIB, LogOptions::new());
    log.append("kept").unwrap();
    actor.say("go on");
    actor.finish();
    assert_eq!((texts(log.read()), names(&site.client).len()), (vec!["kept".into()], 9));
}
