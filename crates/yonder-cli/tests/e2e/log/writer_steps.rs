//! A writer that stops after each step of a commit that must first skip a hole, clean, and replace a region.

use std::collections::BTreeSet;
use std::thread;

use super::stopping::{Gate, Stopping, after, at};
use super::*;

cases!(on [shm, tcp, verbs]: a_writer_is_killed_at_each_step, a_writer_is_lapped_at_each_step);

const SIZE: u64 = 8 << 10;
const VICTIM: Id = Id(1, 1);
/// It spans three of the eight chunks.
const VICTIMS_LEN: usize = 1500;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    Overwrite,
    Trim,
    Durable,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Killed,
    /// It goes on once the log has wrapped twice.
    Lapped,
    /// It goes on once a reader has skipped it.
    Overtaken,
    PowerFails,
}

impl Mode {
    const ALL: [Self; 3] = [Self::Overwrite, Self::Trim, Self::Durable];

    /// More than its commit has.
    fn steps(self) -> usize {
        if self == Self::Durable { 32 } else { 24 }
    }

    fn options(self) -> LogOptions {
        match self {
            Self::Overwrite => LogOptions::new().overwrite(),
            Self::Trim => LogOptions::new(),
            Self::Durable => LogOptions::new().overwrite().durable(),
        }
    }
}

/// Makes a log that is nearly full, and whose first writer stays in the middle of its commit.
fn prepare(client: &Client, name: &str, mode: Mode, gate: &'static Gate) -> Log {
    let log = Log::create_with(client, name, SIZE, &mode.options().on("n2")).unwrap();
    let (first, step) = (log.clone(), if mode == Mode::Durable { "marked" } else { "reserved" });
    let stuck = Stopping::start(gate, at(step), move || first.commit(Id(0, 0).entries(100)));
    assert_eq!(stuck.step(), step);
    for number in 0..6 {
        log.commit(Id(2, number).entries(1060)).unwrap();
    }
    log
}

/// Says of each log where its old entries end, and where its victim has stopped. When told to go on,
/// it says where each has committed.
fn stop_at_each_step(parent: &mut Parent) {
    let (client, gate, mode) = (parent.connect(), Gate::new(), Mode::ALL[parent.hear::<usize>()]);
    let victims = (1..=mode.steps()).map(|steps| {
        let log = prepare(&client, &steps.to_string(), mode, gate);
        let end = log.tail().unwrap();
        let commit = move || {
            if mode == Mode::Trim {
                log.trim(end).unwrap();
            }
            log.commit(VICTIM.entries(VICTIMS_LEN)).unwrap()
        };
        (end, Stopping::start(gate, after(steps), commit))
    });
    let victims: Vec<_> = victims.collect();
    for (end, victim) in &victims {
        parent.say(end);
        parent.say(victim.step());
    }
    parent.expect("go on");
    gate.open();
    victims.into_iter().for_each(|(_, victim)| parent.say(victim.join()));
}

/// The test's side of one log: it commits, reads and trims beside the victim.
struct Witness {
    step: String,
    log: Log,
    reader: Reader,
    history: History,
    count: u32,
}

impl Witness {
    fn commit(&mut self, bytes: u64) {
        let goal = self.reader.position() + bytes;
        while self.reader.position() < goal {
            self.trim();
            self.count += 1;
            let id = Id(3, self.count);
            let position = self.log.commit(id.entries(self.count as usize * 331 % 1400)).unwrap();
            self.history.catch_up(&mut self.reader);
            assert_eq!(self.history.position_of(id), Some(position), "after {}", self.step);
        }
        self.trim();
    }

    fn trim(&self) {
        if !self.log.overwrites() {
            self.log.trim(self.reader.position().saturating_sub(SIZE / 2)).unwrap();
        }
    }

    /// A new reader must see what the first did.
    fn check(&mut self, start: u64) {
        self.history.catch_up(&mut self.reader);
        let mut kept = History::of(self.log.read()).seen;
        kept.retain(|it| it.0 >= start);
        assert!(!kept.is_empty() && self.history.seen.ends_with(&kept), "after {}", self.step);
    }
}

fn all_at_once<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync) {
    thread::scope(|scope| items.iter_mut().for_each(|item| drop(scope.spawn(|| work(item)))));
}

fn run(setup: Setup, mode: Mode, fate: Fate) {
    let mut site = Site::start(setup);
    let mut actor = site.spawn(stop_at_each_step);
    actor.say(Mode::ALL.iter().position(|it| *it == mode).unwrap());
    let stops: Vec<(u64, String)> =
        (0..mode.steps()).map(|_| (actor.hear(), actor.hear())).collect();
    assert_covers(&stops, mode);
    let mut actor = matches!(fate, Fate::Lapped | Fate::Overtaken).then_some(actor);
    if fate == Fate::PowerFails {
        site.cut_power_and_start_over();
    }

    let witnesses = (1..).zip(stops).map(|(name, (start, step))| {
        let log = Log::open(&site.client, &name.to_string()).unwrap();
        let reader = log.read_from(start).unwrap();
        (start, Witness { step, log, reader, history: History::default(), count: 0 })
    });
    let mut witnesses: Vec<_> = witnesses.collect();
    let bytes = if fate == Fate::Overtaken { 1 } else { 2 * SIZE };
    all_at_once(&mut witnesses, |(_, witness)| witness.commit(bytes));
    actor.iter_mut().for_each(|actor| actor.say("go on"));
    for (start, witness) in &mut witnesses {
        let position = actor.as_mut().map(|actor| actor.hear::<u64>());
        witness.check(*start);
        let (seen, step) = (witness.history.position_of(VICTIM), witness.step.as_str());
        assert!(position.is_none() || seen == position, "after {step}: {seen:?}, not {position:?}");
        assert!(seen.is_some() || !["shown", "done"].contains(&step), "lost after {step}");
    }
    all_at_once(&mut witnesses, |(start, witness)| {
        witness.commit(SIZE);
        witness.check(*start);
    });
    // Each log has its control region and its eight chunks, whoever was cut short.
    until("no region being left over", || names(&site.client).len(), |&it| it == 9 * mode.steps());
}

fn assert_covers(stops: &[(u64, String)], mode: Mode) {
    let steps: BTreeSet<_> = stops.iter().map(|stop| stop.1.as_str()).collect();
    let common = "reserved overdue seen skipped swept trimmed retired published saved freed \
                  created renewed found written marked done";
    let durable = if mode == Mode::Durable { "helped settled persisted shown" } else { "" };
    for step in common.split_whitespace().chain(durable.split_whitespace()) {
        assert!(steps.contains(step), "none stopped at {step}: {stops:?}");
    }
}

fn a_writer_is_killed_at_each_step(setup: Setup) {
    run(
        setup,
        if setup.kind == Kind::Attached { Mode::Overwrite } else { Mode::Trim },
        Fate::Killed,
    );
}

fn a_writer_is_lapped_at_each_step(setup: Setup) {
    run(
        setup,
        if setup.kind == Kind::Attached { Mode::Trim } else { Mode::Overwrite },
        Fate::Lapped,
    );
}

#[test]
fn a_writer_is_overtaken_at_each_step() {
    run(Setup::new(Link::Shm, Kind::Attached), Mode::Overwrite, Fate::Overtaken);
}

#[test]
fn a_durable_writer_is_killed_at_each_step() {
    run(Setup::new(Link::Tcp, Kind::Embedded), Mode::Durable, Fate::Killed);
}

#[test]
fn a_durable_writer_is_overtaken_at_each_step() {
    run(Setup::new(Link::Tcp, Kind::Attached), Mode::Durable, Fate::Overtaken);
}

#[test]
fn the_power_fails_at_each_step() {
    run(Setup::new(Link::Shm, Kind::Attached), Mode::Durable, Fate::PowerFails);
}
