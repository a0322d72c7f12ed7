//! A home that stops after each of its steps in a release.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex, RwLock, mpsc};

use super::*;

cases!(on [shm, tcp, verbs]: a_home_is_killed_at_each_step, a_home_is_paused_at_each_step);

cases!(on [tcp]: a_paused_reader_tries_again);

/// Each with how often it is taken before the stop.
const STEPS: [(&str, usize); 7] = [
    ("home: granted", 1),
    ("home: staged", 1),
    ("home: marked", 1),
    ("home: prepared", 1),
    ("home: wrote", 1),
    ("home: wrote", 2),
    ("home: committed", 1),
];

/// Spaces of three homes each. The second is in a process that stops where it is told to.
pub struct Trio {
    second: Option<Actor>,
    homes: Vec<Home>,
    pub rig: Rig,
}

impl Trio {
    pub fn start(setup: Setup) -> Self {
        let rig = setup.start();
        Self { second: Some(rig.spawn_at("n3", be_a_home)), homes: vec![], rig }
    }

    pub fn add_space(&mut self, name: &str, pages: usize) -> Space {
        let options = SpaceOptions::new(pages * page()).homes(3).stripe(page());
        self.homes.push(Home::create(&self.rig.cluster.attach("n2"), name, &options).unwrap());
        self.homes.push(Home::join_as(&self.rig.cluster.attach("n3"), name, 2).unwrap());
        self.order(&format!("join/{name}"));
        open(&self.rig.client, name)
    }

    pub fn stop_at(&mut self, step: &str, count: usize) {
        self.order(&format!("stop/{step}/{count}"));
    }

    pub fn await_stop(&mut self) {
        self.order("await");
    }

    pub fn go_on(&mut self) {
        self.order("go on");
    }

    pub fn kill(&mut self) {
        self.second = None;
    }

    fn order(&mut self, order: &str) {
        let second = self.second.as_mut().unwrap();
        second.say(order);
        second.expect("ok");
    }
}

fn be_a_home(parent: &mut Parent) {
    static STOP: Mutex<(String, usize)> = Mutex::new((String::new(), 0));
    static GATE: RwLock<()> = RwLock::new(());
    let (news, stops) = mpsc::channel();
    let on_step = move |step: &str| {
        let mut stop = STOP.lock().unwrap();
        stop.1 = stop.1.saturating_sub(usize::from(stop.0 == step));
        if *stop == (step.into(), 0) {
            drop(stop);
            news.send(()).unwrap();
            drop(GATE.read());
        }
    };
    tracing::subscriber::set_global_default(steps::subscriber(on_step)).unwrap();
    let (client, mut gate, mut homes) = (parent.connect(), GATE.write().ok(), vec![]);
    loop {
        match parent.hear::<String>().split('/').collect::<Vec<_>>()[..] {
            ["join", name] => homes.push(Home::join(&client, name).unwrap()),
            ["stop", step, count] => *STOP.lock().unwrap() = (step.into(), count.parse().unwrap()),
            ["await"] => stops.recv().unwrap(),
            _ => drop(gate.take()),
        }
        parent.say("ok");
    }
}

/// Both ends of a page at each of these homes.
fn ranges(homes: &[usize]) -> Vec<Range<usize>> {
    let ends = |&home: &usize| {
        [home * page() + 8..home * page() + 99, home * page() + 200..(home + 1) * page()]
    };
    homes.iter().flat_map(ends).collect()
}

/// A release to `homes`, whose second home has stopped.
struct Case {
    homes: &'static [usize],
    step: (&'static str, usize),
    reader: Space,
    release: thread::JoinHandle<yonder::Result<()>>,
}

fn stop_at_each_step(trio: &mut Trio) -> Vec<Case> {
    let cases =
        [&[1][..], &[0, 1, 2]].into_iter().flat_map(|homes| STEPS.map(|step| (homes, step)));
    let start = |(index, (homes, step)): (usize, (_, (_, _)))| {
        let name = format!("space{index}");
        trio.stop_at("", 0);
        let (writer, reader) = (trio.add_space(&name, 3), open(&trio.rig.client, &name));
        reader.pull(0..reader.size()).unwrap();
        trio.stop_at(step.0, step.1);
        let release = thread::spawn(move || fill(&writer, &ranges(homes), 1));
        trio.await_stop();
        Case { homes, step, reader, release }
    };
    cases.enumerate().map(start).collect()
}

fn a_home_is_killed_at_each_step(setup: Setup) {
    let mut trio = Trio::start(setup);
    let cases = stop_at_each_step(&mut trio);
    trio.kill();
    for Case { homes, step, reader, release } in cases {
        let error = release.join().unwrap().unwrap_err();
        assert_mentions(&error.to_string(), "home 1 on n3");
        let is_decided = matches!(step.0, "home: wrote" | "home: committed");
        assert!(error.may_have_happened() || !is_decided, "{step:?}: {error}");
        if homes.len() > 1 {
            let _guard = reader.acquire_all(&ranges(&[0, 2])).unwrap();
            assert_eq!(sole_value(&reader, &ranges(&[0, 2])), u8::from(is_decided), "{step:?}");
        }
        // Nobody gets to see the half of a release that it wrote.
        reader.evict(bytes_of(1..2)).unwrap();
        let pull = || reader.pull(bytes_of(1..2)).and(reader.evict(bytes_of(1..2)));
        let lost = until("the loss of its page", pull, |it| it.is_err() || step.0 == "home: wrote");
        refused(lost, ErrorKind::Stale, "is gone");
    }
}

fn a_home_is_paused_at_each_step(setup: Setup) {
    let mut trio = Trio::start(setup);
    let cases = stop_at_each_step(&mut trio);
    // Reads need no home, and only pages that it has begun to change keep them waiting.
    for Case { step, reader, .. } in &cases {
        let mut bytes = vec![0xEE; page()];
        match step.0 {
            "home: granted" | "home: staged" | "home: committed" => {
                reader.read(page(), &mut bytes).unwrap();
                assert_eq!([bytes[8], bytes[200]], [u8::from(step.0 == "home: committed"); 2]);
            }
            _ => {
                let hasty = reader.with_timeout(Duration::from_millis(20));
                fails(hasty.read(page(), &mut bytes), ErrorKind::TimedOut);
            }
        }
    }
    trio.go_on();
    for Case { homes, step, reader, release } in cases {
        release.join().unwrap().unwrap();
        reader.refresh().unwrap();
        assert_eq!(sole_value(&reader, &ranges(homes)), 1, "{step:?}");
    }
}

/// It has found a page unsettled, and stands still until its time is up.
fn a_paused_reader_tries_again(setup: Setup) {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let mut trio = Trio::start(setup);
    let writer = trio.add_space(NAME, 3);
    trio.stop_at("home: prepared", 1);
    let release = thread::spawn(move || fill(&writer, &ranges(&[1]), 1));
    trio.await_stop();
    let mut reader = trio.rig.spawn(|parent| {
        let client = parent.connect().with_timeout(TIMEOUT);
        let space = eventually("opening", || Space::open(&client, NAME));
        let (gate, reads) = (Arc::new(Barrier::new(2)), AtomicUsize::new(0));
        let stop = gate.clone();
        let on_step = move |_: &str| {
            if reads.fetch_add(1, Ordering::Relaxed) == 1 {
                (_, _) = (stop.wait(), stop.wait());
                thread::sleep(TIMEOUT);
            }
        };
        tracing::subscriber::set_global_default(steps::subscriber(on_step)).unwrap();
        let toucher = thread::spawn(move || sole_value(&space, &ranges(&[1])));
        gate.wait();
        parent.say("stopped");
        parent.expect("go on");
        gate.wait();
        assert_eq!(toucher.join().unwrap(), 1);
    });
    reader.expect("stopped");
    trio.go_on();
    release.join().unwrap().unwrap();
    reader.say("go on");
    reader.finish();
}
