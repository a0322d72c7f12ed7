//! A server that stops after each step of a recovery, and of its own work, and is replaced.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use yonder_store::{Server, ServerOptions};

use super::*;

designs!(the_power_fails_after_each_step, a_paused_server_is_replaced_after_each_step);

designs!([sep, central]: an_erasure_that_was_never_persisted_is_made_again);

const RECOVERY: [&str; 8] = ["close", "fence", "scan", "drop", "mend", "erase", "copy", "furnish"];

/// Each with whether it comes after the store has opened.
fn steps_of(design: Design) -> impl Iterator<Item = (&'static str, bool)> {
    let work: &[_] = match design {
        Design::Sep => &["answer", "erase", "persist", "close", "grow"],
        Design::Central => &["write", "persist", "answer", "erase", "grow"],
        _ => &[],
    };
    RECOVERY.into_iter().map(|step| (step, false)).chain(work.iter().map(|&step| (step, true)))
}

/// Serves the store in `first`, and stops the whole process after a step.
pub fn serve_until_step(parent: &mut Parent) {
    static AWAITED: Mutex<String> = Mutex::new(String::new());
    let on_step = |step: &str| {
        let mut awaited = AWAITED.lock().unwrap();
        if *awaited == step {
            awaited.clear();
            // A signal to the process would let this thread run on until another had taken it.
            // SAFETY: the call takes no memory, and this signal runs no handler.
            assert_eq!(unsafe { libc::raise(libc::SIGSTOP) }, 0);
        }
    };
    tracing::subscriber::set_global_default(steps::subscriber(on_step)).unwrap();
    *AWAITED.lock().unwrap() = parent.hear();
    let mut options = ServerOptions::new("first", ["n2", "n3"]);
    options.lease = std::time::Duration::from_secs(1);
    let _server = Server::start(&parent.connect(), &options).unwrap();
    parent.say("started");
    *AWAITED.lock().unwrap() = parent.hear();
    parent.say("armed");
    parent.expect("never");
}

/// The values that each key may have: the last that was acknowledged, and any in doubt since.
#[derive(Default)]
struct Model(BTreeMap<u8, Vec<Option<Vec<u8>>>>, u64);

impl Model {
    /// Overwrites, deletes and adds keys, up to the first failure.
    fn work(&mut self, store: &Store, must_grow: bool) -> yonder::Result<()> {
        for key in 0..8 {
            self.1 += 1;
            let len = if must_grow && key == 7 { 5 * MIB } else { 100 };
            let value = (!self.1.is_multiple_of(3) || len > 100).then(|| noise(self.1, len));
            let allowed = self.0.entry(key).or_insert(vec![None]);
            allowed.push(value.clone());
            value
                .as_ref()
                .map_or_else(|| store.delete([key]).map(drop), |it| store.put([key], it))?;
            *allowed = vec![value];
        }
        Ok(())
    }

    #[track_caller]
    fn check(&self, store: &Store, step: &str) {
        for (key, allowed) in &self.0 {
            assert!(allowed.contains(&store.get([*key]).unwrap()), "key {key}, after {step}");
        }
    }
}

/// Returns a server that has stopped after the step, with the model as it is then.
fn stop_after(depot: &mut Depot, (step, is_open): (&str, bool), model: &mut Model) -> Actor {
    // Much of this is not collected yet when the server is killed.
    if depot.server.is_some() {
        model.work(&depot.open(), false).unwrap();
    }
    depot.server = None;
    let door = Door::attached(&depot.cluster.dir(), "n1");
    let mut actor = Actor::spawn(&depot.cluster, &door, serve_until_step);
    actor.say(if is_open { "none" } else { step });
    if is_open {
        actor.expect("started");
        let mut options = StoreOptions::default();
        options.timeout = std::time::Duration::from_millis(200);
        let client = depot.cluster.attach("n1");
        let store = eventually("a handle", || Store::open_with(&client, DEFAULT_NAME, &options));
        actor.say(step);
        actor.expect("armed");
        until(
            step,
            || (model.work(&store, step == "grow").is_ok(), actor.process().is_paused()),
            |it| it.1,
        );
    }
    until(step, || actor.process().is_paused(), |&is_paused| is_paused);
    actor
}

fn the_power_fails_after_each_step(design: Design) {
    let (mut depot, mut model) = (Depot::start(design), Model::default());
    for step in steps_of(design) {
        if step.0 == "copy" {
            // So there is something to copy.
            depot.cut_power();
            std::fs::remove_dir_all(depot.cluster.path("data/n3")).unwrap();
            depot.cluster.start_over(3);
        }
        let server = stop_after(&mut depot, step, &mut model);
        depot.cluster.cut_power();
        drop(server);
        depot.start_over();
        model.check(&depot.open(), step.0);
    }
}

fn a_paused_server_is_replaced_after_each_step(design: Design) {
    let replace = |step: (&str, bool)| {
        let (mut depot, mut model) = (Depot::start(design), Model::default());
        let old = stop_after(&mut depot, step, &mut model);
        let new = depot.spawn_server("second", "");
        new.line_after("store default ready");
        let store = depot.open();
        model.check(&store, step.0);
        model.work(&store, false).unwrap();
        old.process().signal(Signal::CONT);
        depot.await_status("the old server standing by", |status| status.servers == 2);
        model.work(&store, false).unwrap();
        model.check(&store, step.0);
        drop((old, new));
        depot.cut_power();
        depot.start_over();
        model.check(&store, step.0);
    };
    // They mostly wait for leases.
    let steps: Vec<_> = steps_of(design).collect();
    for steps in steps.chunks(7) {
        thread::scope(|scope| {
            steps.iter().for_each(|&step| drop(scope.spawn(move || replace(step))))
        });
    }
}

fn an_erasure_that_was_never_persisted_is_made_again(design: Design) {
    let mut depot = Depot::start(design);
    depot.open().put("key", "value").unwrap();
    depot.server = None;
    let door = Door::attached(&depot.cluster.dir(), "n1");
    let mut server = Actor::spawn(&depot.cluster, &door, serve_until_step);
    server.say("none");
    server.expect("started");
    server.say("erase");
    server.expect("armed");
    let store = depot.open();
    let deletion = store.delete_async("key");
    until("the erasure", || server.process().is_paused(), |&is_paused| is_paused);
    drop(server);
    // This recovery forgets the deletion.
    depot.serve();
    drop(deletion.wait());
    depot.cut_power();
    depot.start_over();
    assert_eq!(store.get("key").unwrap(), None);
}
