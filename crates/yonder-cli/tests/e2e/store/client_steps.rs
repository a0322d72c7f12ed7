//! Clients that have stopped after each step of each change, all at once, when something fails.

use std::cell::Cell;
use std::sync::{RwLock, mpsc};
use std::thread;

use super::*;

designs!([sep, direct]:
    the_client_is_killed,
    the_client_is_paused_and_overtaken,
    the_power_fails,
    a_memory_node_is_killed,
    the_server_is_killed,
);

/// More than any change has.
const STEPS: usize = 15;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Verb {
    Overwrite,
    Insert,
    Create,
    Delete,
}

/// One change of a key of its own, which stops after so many steps.
#[derive(Debug, Clone, Copy)]
struct Case(Verb, usize);

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        let verbs = [Verb::Overwrite, Verb::Insert, Verb::Create, Verb::Delete];
        verbs.into_iter().flat_map(|verb| (1..=STEPS).map(move |steps| Self(verb, steps)))
    }

    fn key(self) -> String {
        format!("{self:?}")
    }

    fn old(self) -> Option<Vec<u8>> {
        matches!(self.0, Verb::Overwrite | Verb::Delete).then(|| format!("old {self:?}").into())
    }

    /// It outgrows the old one's space.
    fn changed(self) -> Option<Vec<u8>> {
        (self.0 != Verb::Delete).then(|| format!("new {self:?}").repeat(99).into())
    }
}

thread_local!(static STEPS_LEFT: Cell<usize> = const { Cell::new(0) });
thread_local!(static NEWS: Cell<Option<mpsc::Sender<String>>> = const { Cell::new(None) });
static GATE: RwLock<()> = RwLock::new(());

/// Says of each case that it has `stopped` or is `done`. When told to go on, it says how each has ended.
fn stop_at_each_step(parent: &mut Parent) {
    let on_step = |_: &str| {
        if STEPS_LEFT.replace(STEPS_LEFT.get().saturating_sub(1)) == 1 {
            NEWS.take().unwrap().send("stopped".into()).unwrap();
            drop(GATE.read());
        }
    };
    tracing::subscriber::set_global_default(steps::subscriber(on_step)).unwrap();
    let (client, gate, mut threads) = (parent.connect(), GATE.write(), vec![]);
    for case @ Case(verb, steps) in Case::all() {
        let (store, (news, inbox)) = (open(&client), mpsc::channel());
        threads.push(thread::spawn(move || {
            case.old().inspect(|old| store.put(case.key(), old).unwrap());
            (_, _) = (NEWS.set(Some(news)), STEPS_LEFT.set(steps));
            let outcome = match (verb, case.changed()) {
                (Verb::Create, Some(value)) => store.create(case.key(), value),
                (_, Some(value)) => store.put(case.key(), value),
                (_, None) => store.delete(case.key()).map(drop),
            };
            STEPS_LEFT.set(0);
            NEWS.take().inspect(|news| news.send(format!("{outcome:?}")).unwrap());
            // Its handle stays open, with whatever it has yet to report.
            drop(GATE.read());
            outcome
        }));
        parent.say(inbox.recv().unwrap().replace("Ok(())", "done"));
    }
    parent.expect("go on");
    drop(gate);
    for thread in threads {
        parent.say(
            thread.join().unwrap().map_or_else(|error| format!("{error:?}"), |()| "done".into()),
        );
    }
}

struct Scene {
    actor: Option<Actor>,
    /// The values that each case's key may have.
    allowed: Vec<(Case, Vec<Option<Vec<u8>>>)>,
    depot: Depot,
}

impl Scene {
    fn set(design: Design) -> Self {
        let depot = Depot::start(design);
        let door = Door::attached(&depot.cluster.dir(), "n1");
        let mut actor = Actor::spawn(&depot.cluster, &door, stop_at_each_step);
        let allowed = |case: Case| match &*actor.hear::<String>() {
            "done" if case.1 > 1 => (case, vec![case.changed()]),
            "stopped" if case.1 < STEPS => (case, vec![case.old(), case.changed()]),
            other => panic!("{case:?}: {other}"),
        };
        Self { allowed: Case::all().map(allowed).collect(), actor: Some(actor), depot }
    }

    /// What has been seen to change does not change back.
    #[track_caller]
    fn check(&mut self) {
        let store = self.depot.open();
        for (case, allowed) in &mut self.allowed {
            let value = store.get(case.key()).unwrap();
            let found = allowed.iter().position(|it| *it == value);
            allowed.drain(..found.unwrap_or_else(|| panic!("{case:?} has {value:?}")));
        }
    }

    /// Has another client overwrite every other key. The stopped change may still come after that.
    fn overtake(&mut self, may_go_on: bool) {
        let (store, later) = (&self.depot.open(), Some(b"later".to_vec()));
        thread::scope(|scope| {
            for (case, allowed) in self.allowed.iter_mut().step_by(2) {
                let is_open = may_go_on && allowed.len() == 2 && case.0 != Verb::Create;
                *allowed =
                    [later.clone()].into_iter().chain(is_open.then(|| case.changed())).collect();
                scope.spawn(|| store.put(case.key(), "later").unwrap());
            }
        });
    }

    fn go_on(&mut self) {
        let mut actor = self.actor.take().unwrap();
        actor.say("go on");
        for (case, allowed) in &mut self.allowed {
            let (outcome, is_overtaken) =
                (actor.hear::<String>(), allowed[0].as_deref() == Some(b"later"));
            match &*outcome {
                "done" if !is_overtaken => *allowed = vec![case.changed()],
                "done" => {}
                _ if is_overtaken && case.0 == Verb::Create && outcome.contains("has a value") => {}
                _ => assert!(
                    is_overtaken && outcome.contains("may have happened"),
                    "{case:?}: {outcome}"
                ),
            }
        }
        actor.finish();
    }

    fn check_through_a_loss_of_power(&mut self) {
        self.check();
        self.depot.cut_power();
        self.depot.start_over();
        self.check();
    }
}

fn the_client_is_killed(design: Design) {
    let mut scene = Scene::set(design);
    scene.check();
    scene.actor = None;
    // This writes nothing of its own, so whatever the dead client left half done must be finished.
    let store = scene.depot.open();
    for case in Case::all().filter(|case| case.0 == Verb::Overwrite) {
        refused(store.create(case.key(), "other"), ErrorKind::AlreadyExists, "has a value");
    }
    scene.check();
    scene.overtake(false);
    if design == Design::Sep {
        // The server takes back all places but the newest of each key.
        let keys: Vec<_> = Case::all().map(Case::key).collect();
        scene.check();
        store.delete_many(&keys).unwrap();
        scene.allowed.iter_mut().for_each(|it| it.1 = vec![None]);
        scene.depot.await_status("an empty store", |status| status.used == Some(0));
    }
    scene.check_through_a_loss_of_power();
}

fn the_client_is_paused_and_overtaken(design: Design) {
    let mut scene = Scene::set(design);
    scene.actor.as_ref().unwrap().process().pause();
    scene.check();
    scene.overtake(true);
    scene.actor.as_ref().unwrap().process().signal(Signal::CONT);
    scene.go_on();
    scene.check_through_a_loss_of_power();
}

fn the_power_fails(design: Design) {
    let mut scene = Scene::set(design);
    scene.check();
    scene.actor.as_ref().unwrap().process().pause();
    scene.depot.cut_power();
    scene.actor = None;
    scene.depot.start_over();
    scene.check();
    // Whatever the recovery has chosen stays, even with one replica alone.
    scene.allowed.iter_mut().for_each(|it| it.1.truncate(1));
    scene.depot.cut_power();
    std::fs::remove_dir_all(scene.depot.cluster.path("data/n2")).unwrap();
    scene.depot.start_over();
    scene.check();
}

fn a_memory_node_is_killed(design: Design) {
    let mut scene = Scene::set(design);
    scene.check();
    let epoch = scene.depot.status().epoch;
    scene.depot.cluster.kill("n2");
    scene.depot.await_status("a new epoch", |status| status.epoch > epoch);
    scene.check();
    scene.overtake(true);
    scene.go_on();
    // The node comes back with what it had then, which must not count.
    scene.check_through_a_loss_of_power();
}

fn the_server_is_killed(design: Design) {
    let mut scene = Scene::set(design);
    scene.check();
    scene.depot.serve();
    scene.overtake(true);
    scene.go_on();
    scene.check_through_a_loss_of_power();
}

/// A process that copies large values without pause is mostly inside mapped memory, where it cannot be fenced.
#[test]
fn a_client_that_cannot_be_fenced_harms_no_later_write() {
    let mut depot = Depot::with(2, "--memory 1G", "--on n2 --no-persist");
    let door = Door::attached(&depot.cluster.dir(), "n1");
    let mut actor = Actor::spawn(&depot.cluster, &door, |parent| {
        let (store, value) = (open(&parent.connect()), vec![1; 4 * MIB]);
        store.put("large", &value).unwrap();
        parent.say("writing");
        loop {
            drop(store.put("large", &value));
        }
    });
    actor.expect("writing");
    let (operator, store) = (depot.cluster.attach("n1"), depot.open());
    store.put_many(&pairs(20, 0, MIB)).unwrap();
    let users = || operator.records().list("store/default/user/").unwrap().len();
    let try_to_catch_it = || {
        let (epoch, before) = (depot.status().epoch, store.get("large").unwrap());
        actor.process().signal(Signal::CONT);
        until("its return", users, |&users| users >= 3);
        std::thread::sleep(std::time::Duration::from_micros(rng(epoch).u64(5000..20_000)));
        actor.process().pause();
        depot.serve();
        assert_eq!(before, Some(vec![1; 4 * MIB]));
        depot.server().log()
    };
    until("a pause in mid-copy", try_to_catch_it, |log| log.contains("cannot be fenced"));

    store.put_many(&pairs(20, 1, MIB)).and(store.delete("key 19")).unwrap();
    let epoch = depot.status().epoch;
    actor.process().signal(Signal::CONT);
    depot.await_status("the epoch after its fence", |status| status.epoch > epoch);
    assert_has(&store, &pairs(19, 1, MIB));
    assert_eq!(store.get("key 19").unwrap(), None);
}
