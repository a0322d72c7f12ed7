//! Holders that have stopped after each step of an acquire and a release, all at once.

use std::cell::Cell;
use std::sync::{RwLock, mpsc};

use super::home_steps::Trio;
use super::*;

cases!(on [shm, tcp, verbs]: a_holder_is_killed_at_each_step, a_holder_is_paused_at_each_step);
cases!(on [tcp]: a_home_fails_too_while_the_homes_decide);

const OLD: u8 = 1;
const NEW: u8 = 2;
const LATER: u8 = 3;
/// More than any case has.
const STEPS: usize = 24;
const PAGES: usize = 3 * 2 * STEPS;

/// Changes parts of pages of its own, at one home or at all three, and stops after so many steps.
#[derive(Debug, Clone, Copy)]
struct Case {
    homes: usize,
    steps: usize,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        [1, 3].into_iter().flat_map(|homes| (1..=STEPS).map(move |steps| Self { homes, steps }))
    }

    /// By home.
    fn ranges(self) -> Vec<Range<usize>> {
        let first = 3 * (self.homes / 3 * STEPS + self.steps - 1);
        (first..first + self.homes).map(|it| it * page() + 8..(it + 1) * page()).collect()
    }
}

/// The steps so far, how many to take, and where to tell of them.
type Trail = (Vec<String>, usize, mpsc::Sender<String>);

thread_local!(static TRAIL: Cell<Option<Trail>> = const { Cell::new(None) });
static GATE: RwLock<()> = RwLock::new(());

/// Says each case's steps up to its stop, or `done`. When told to go on, it says how each has ended.
fn stop_at_each_step(parent: &mut Parent) {
    let on_step = |step: &str| {
        let Some((mut trail, limit, news)) = TRAIL.take() else { return };
        trail.push(step.into());
        if trail.len() < limit {
            return TRAIL.set(Some((trail, limit, news)));
        }
        news.send(trail.join(" ")).unwrap();
        drop(GATE.read());
    };
    tracing::subscriber::set_global_default(steps::subscriber(on_step)).unwrap();
    let client = parent.connect();
    let (gate, mut threads) = (GATE.write(), vec![]);
    for case in Case::all() {
        // Threads that shared a mapping would wait for each other's releases.
        let (space, (news, inbox)) = (open(&client, NAME), mpsc::channel());
        threads.push(thread::spawn(move || {
            TRAIL.set(Some((vec![], case.steps, news)));
            let outcome = fill(&space, &case.ranges(), NEW);
            TRAIL.take().inspect(|(.., news)| news.send(format!("{outcome:?}")).unwrap());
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
    holder: Option<Actor>,
    /// What each case may have left, by how far it has come.
    allowed: Vec<(Case, &'static [u8])>,
    /// It has all the old pages cached.
    reader: Space,
    trio: Trio,
}

impl Scene {
    fn set(setup: Setup) -> Self {
        let mut trio = Trio::start(setup);
        let reader = trio.add_space(NAME, PAGES);
        fill(&reader, &[bytes_of(0..PAGES)], OLD).unwrap();
        let mut holder = trio.rig.spawn(stop_at_each_step);
        let allowed = |case: Case| {
            let trail: String = holder.hear();
            assert!(!trail.starts_with("Err"), "{case:?}: {trail}");
            assert!(trail == "done" || case.steps < STEPS, "there are more steps: {trail}");
            let since = |step| trail.split_once(step).map(|(_, rest)| rest);
            let allowed: &[u8] = match since(if case.homes == 1 { "staged" } else { "committing" })
            {
                _ if trail == "done" => &[NEW],
                None | Some("") => &[OLD],
                Some(rest) if rest.contains("answered") => &[NEW],
                Some(_) => &[OLD, NEW],
            };
            (case, allowed)
        };
        Self { allowed: Case::all().map(allowed).collect(), holder: Some(holder), reader, trio }
    }

    /// Asserts that each release is whole or absent at `homes`.
    fn check(&self, homes: &[usize], is_acquired: bool) {
        for &(case, allowed) in &self.allowed {
            let all = case.ranges();
            let ranges: Vec<_> = homes.iter().filter_map(|&home| all.get(home).cloned()).collect();
            let _guard = is_acquired.then(|| self.reader.acquire_all(&ranges).unwrap());
            let value = sole_value(&self.reader, &ranges);
            assert!(allowed.contains(&value), "{case:?} left {value}");
        }
    }

    /// How each case has ended.
    fn go_on(&mut self) -> Vec<String> {
        let holder = self.holder.as_mut().unwrap();
        holder.process().signal(rustix::process::Signal::CONT);
        holder.say("go on");
        Case::all().map(|_| holder.hear()).collect()
    }
}

fn a_holder_is_killed_at_each_step(setup: Setup) {
    let mut scene = Scene::set(setup);
    scene.holder = None;
    scene.check(&[0, 1, 2], true);
    fill(&scene.reader, &[bytes_of(0..PAGES)], LATER).unwrap();
}

fn a_holder_is_paused_at_each_step(setup: Setup) {
    let mut scene = Scene::set(setup);
    // An embedded node would be expelled, so there only the holding threads stand still.
    if setup.kind == Kind::Attached {
        scene.holder.as_ref().unwrap().process().pause();
    }
    // Readers get by, and so do writers of other bytes of those pages.
    scene.reader.refresh().unwrap();
    scene.check(&[0, 1, 2], false);
    let beside: Vec<_> = (0..PAGES).map(|it| it * page()..it * page() + 8).collect();
    fill(&scene.reader, &beside, LATER).unwrap();

    assert_eq!(scene.go_on(), ["done"; 2 * STEPS]);
    scene.reader.refresh().unwrap();
    Case::all()
        .for_each(|case| assert_eq!(sole_value(&scene.reader, &case.ranges()), NEW, "{case:?}"));
    assert_eq!(sole_value(&scene.reader, &beside), LATER);
}

#[test]
fn an_expelled_holder_releases_nothing_late() {
    let mut scene = Scene::set(Setup::new(Link::Tcp, Kind::Embedded));
    scene.holder.as_ref().unwrap().process().pause();
    scene.check(&[0, 1, 2], true);
    fill(&scene.reader, &[bytes_of(0..PAGES)], LATER).unwrap();
    for (outcome, (case, allowed)) in scene.go_on().iter().zip(&scene.allowed) {
        assert!(outcome != "done" || allowed.contains(&NEW), "{case:?} claims to have released");
    }
    assert_eq!(sole_value(&open(&scene.trio.rig.client, NAME), &[bytes_of(0..PAGES)]), LATER);
}

/// The holder dies, and a home stops once it has heard from another what became of a release.
fn a_home_fails_too_while_the_homes_decide(setup: Setup) {
    for is_killed in [true, false] {
        let mut scene = Scene::set(setup);
        scene.trio.stop_at("home: inquired", 1);
        scene.holder = None;
        scene.trio.await_stop();
        match is_killed {
            true => scene.trio.kill(),
            false => scene.trio.go_on(),
        }
        scene.check(if is_killed { &[0, 2] } else { &[0, 1, 2] }, true);
    }
}
