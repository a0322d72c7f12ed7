//! Clients race on a few keys while servers and nodes fail, and what they saw must be linearizable.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use super::linearizable::{self, Entry, Time};
use super::*;

designs!(histories_over_shared_memory, histories_over_tcp);

const KEYS: u8 = 4;
const CLIENTS: u8 = 4;

fn histories_over_shared_memory(design: Design) {
    run(design, "--transport shm", "--no-persist");
}

fn histories_over_tcp(design: Design) {
    run(design, "--transport tcp", "");
}

#[derive(Default)]
struct Race {
    clock: AtomicU64,
    changes: AtomicU64,
    is_over: AtomicBool,
}

/// `YONDER_TEST_STORE_ROUNDS` repeats the failures.
fn run(design: Design, node_flags: &str, flags: &str) {
    let rounds = std::env::var("YONDER_TEST_STORE_ROUNDS").map_or(1, |it| it.parse().unwrap());
    let mut depot =
        Depot::with(3, node_flags, &format!("--design {design} --on n2,n3 --cache 9k {flags}"));
    let (race, stores) = (Race::default(), [(); CLIENTS as usize].map(|()| depot.open()));
    let mut history: Vec<_> =
        (0..KEYS).flat_map(|key| race.put(&stores[0], key, key.into())).collect();
    thread::scope(|scope| {
        let race = &race;
        // Two threads share a handle.
        let start = |client| {
            scope.spawn({
                let store = &stores[usize::from(client).max(1)];
                move || race.work(store, client)
            })
        };
        let (clients, _end): (Vec<_>, _) = ((0..CLIENTS).map(start).collect(), End(race));
        let progress = || {
            let goal = race.changes.load(SeqCst) + 300;
            until("progress", || race.changes.load(SeqCst), |&it| it > goal);
        };
        for round in 0..rounds {
            let node = ["n2", "n3"][round % 2];
            progress();
            depot.cluster.kill(node);
            progress();
            depot.cluster.restart(node);
            depot.await_status("both replicas", |it| it.live_replicas == 2);
            let standby = depot.standby();
            progress();
            depot.server().pause();
            standby.line_after("store default ready");
            progress();
            depot.server().signal(Signal::CONT);
            depot.await_status("a standby", |it| it.servers == 2);
            drop(standby);
            depot.await_status("one server", |it| it.servers == 1 && it.used.is_some());
        }
        progress();
        drop(_end);
        history.extend(clients.into_iter().flat_map(|client| client.join().unwrap()));
    });
    for key in 0..KEYS {
        let entries: Vec<_> = history.iter().filter(|it| it.0 == key).map(|it| it.1).collect();
        assert!(entries.iter().filter(|it| !it.is_put).count() > 50);
        linearizable::check(&entries).unwrap();
    }
}

/// Stops the clients, also when the test fails.
struct End<'a>(&'a Race);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// Its length and every word tell which it is, so a torn or foreign one shows.
fn bytes_of(key: u8, value: u64) -> Vec<u8> {
    (value ^ u64::from(key) << 56).to_le_bytes().repeat(1 + (value * 7919 % 600) as usize)
}

impl Race {
    fn now(&self) -> Time {
        self.clock.fetch_add(1, SeqCst)
    }

    fn put(&self, store: &Store, key: u8, value: u64) -> Option<(u8, Entry)> {
        let (start, outcome) = (self.now(), store.put([key], bytes_of(key, value)));
        self.changes.fetch_add(1, SeqCst);
        let end = outcome.map_or_else(|it| in_doubt(&it), |()| self.now());
        Some((key, Entry { value, is_put: true, start, end }))
    }

    fn work(&self, store: &Store, client: u8) -> Vec<(u8, Entry)> {
        let (mut history, mut rng, mut own) = (vec![], rng(client.into()), vec![None]);
        for count in (1..).take_while(|_| !self.is_over.load(SeqCst)) {
            let (key, value) = (rng.u8(..KEYS), u64::from(client + 1) << 32 | count);
            match rng.u8(..8) {
                0 => own = change_own(store, KEYS + client, rng.bool().then_some(value), own),
                1..4 => history.extend(self.put(store, key, value)),
                _ => {
                    let (start, bytes) = (self.now(), store.get([key]).unwrap().unwrap());
                    let (end, value) = (self.now(), word(&bytes, 0) ^ u64::from(key) << 56);
                    assert_same(&bytes, &bytes_of(key, value));
                    history.push((key, Entry { value, is_put: false, start, end }));
                }
            }
            // The failures take seconds, and other tests run meanwhile.
            if count % 16 == 0 {
                thread::sleep(std::time::Duration::from_millis(5));
            }
        }
        history
    }
}

/// No failure here lasts, so an error can only be of a change whose outcome was hidden.
fn in_doubt(error: &yonder::Error) -> Time {
    assert!(
        error.may_have_happened() && error.to_string().contains("during the change"),
        "{error}"
    );
    Time::MAX
}

/// Puts or deletes a key that no one else changes. `allowed` is what it may have had, and the result what it may have.
fn change_own(
    store: &Store,
    key: u8,
    value: Option<u64>,
    mut allowed: Vec<Option<Vec<u8>>>,
) -> Vec<Option<Vec<u8>>> {
    assert!(allowed.contains(&store.get([key]).unwrap()), "key {key} has gone back");
    let value = value.map(|value| bytes_of(key, value));
    match value.as_ref().map_or_else(|| store.delete([key]).map(drop), |it| store.put([key], it)) {
        Ok(()) => allowed.clear(),
        Err(error) => _ = in_doubt(&error),
    }
    allowed.push(value);
    allowed
}
