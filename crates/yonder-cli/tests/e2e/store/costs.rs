//! Round trips, against table 4.1 of the dissertation.

use std::sync::Mutex;

use super::*;

#[test]
fn round_trips_are_those_of_the_table_even_with_replicas() {
    let cluster = Cluster::start(3, "--data data --transport tcp");
    let cases = [
        (Design::Sep, "read", "write persist link"),
        (Design::Direct, "read", "lock redo persist commit persist unlock"),
        // The coordinator's steps lie within the call.
        (Design::Central, "read call", "write persist call"),
    ];
    let mut actor = Actor::spawn(&cluster, &Door::guest(&cluster.dir()), count_steps);
    for (design, get, put) in cases {
        actor.say(design);
        assert_eq!([actor.hear::<String>(), actor.hear()], [get, put], "{design}");
    }
}

static STEPS: Mutex<Vec<String>> = Mutex::new(vec![]);

/// Notes the round trips of this process, but for those of its work in the background.
fn note_steps() {
    let note = |step: &str| {
        let thread = std::thread::current();
        if step != "answer" && !matches!(thread.name(), Some("store-collect" | "store-supply")) {
            STEPS.lock().unwrap().push(step.into());
        }
    };
    tracing::subscriber::set_global_default(steps::subscriber(note)).unwrap();
}

fn steps_of(work: impl FnOnce()) -> String {
    STEPS.lock().unwrap().clear();
    work();
    STEPS.lock().unwrap().join(" ")
}

/// Says the commonest steps of a get, and of a put. Now and then a put also fetches places.
fn count_steps(parent: &mut Parent) {
    note_steps();
    let client = parent.connect();
    loop {
        let design: Design = parent.hear();
        let mut options = yonder_store::ServerOptions::new(design.to_string(), ["n2", "n3"]);
        (options.name, options.design) = (Some(design.to_string()), Some(design));
        let server = yonder_store::Server::start(&client, &options).unwrap();
        let store = Store::open(&client, server.name()).unwrap();
        store.put("key", [0; 1000]).unwrap();
        let [get, put]: [&dyn Fn(); 2] =
            [&|| drop(store.get("key").unwrap()), &|| store.put("key", [1; 1000]).unwrap()];
        for work in [get, put] {
            let mut all: Vec<_> = (0..41).map(|_| steps_of(work)).collect();
            all.sort();
            parent.say(&all[20]);
        }
    }
}

/// The log could leave a round trip out, and the kernel cannot.
#[test]
fn a_sep_get_sends_once_and_a_mapped_one_allocates_nothing() {
    let depot = Depot::with(3, "--transport tcp", "--on n2");
    let remote = open(&Door::guest(&depot.cluster.dir()).open().1);
    let (mapped, mut value) = (open(&depot.cluster.attach("n2")), vec![]);
    remote.put("key", [1; 1000]).unwrap();
    let mut sends = || {
        let calls = system_calls(|| assert!(remote.get_into("key", &mut value).unwrap()));
        let sends = [libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_writev];
        calls.iter().filter(|call| sends.contains(call)).count()
    };
    // Twice a second, a get also looks whether the epoch lasts.
    until("a get with one send", &mut sends, |&sends| sends == 1);
    let mut get = || allocations(|| assert!(mapped.get_into("key", &mut value).unwrap()));
    until("a get with no allocation", &mut get, |&count| count == 0);
}

#[test]
fn a_stale_cursor_takes_the_shortcut() {
    let depot = Depot::with(3, "--transport tcp", "--on n2 --no-persist");
    // The writer's shortcuts are mapped, and so are written by the time that its puts return.
    let writer = open(&depot.cluster.attach("n2"));
    writer.put("key", "first").unwrap();
    let door = Door::attached(&depot.cluster.dir(), "n1");
    let mut reader = Actor::spawn(&depot.cluster, &door, |parent| {
        note_steps();
        let store = open(&parent.connect());
        parent.say(format!("{:?}", store.get("key").unwrap().map(|value| value.len())));
        parent.expect("changed");
        parent.say(steps_of(|| assert_eq!(store.get("key").unwrap().unwrap(), [49])));
    });
    reader.expect("Some(5)");
    (0..50u8).for_each(|round| writer.put("key", [round]).unwrap());
    reader.say("changed");
    reader.expect("read read read");
}
