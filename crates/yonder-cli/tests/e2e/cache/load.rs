//! Clients that know what each of their keys must hold, and that accept no miss and no error.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::thread::{self, JoinHandle};

use super::{Memcache, value};
use crate::harness::{rng, scaled, until};

const THREADS: usize = 2;

#[derive(Default)]
struct Shared {
    /// A thread holds this while it uses them.
    addresses: RwLock<Vec<String>>,
    rounds: AtomicU64,
    must_stop: AtomicBool,
}

pub struct Load {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn start(address: &str) -> Self {
        assert_eq!(Memcache::connect(address).set("counter", b"0"), "STORED");
        let shared =
            Arc::new(Shared { addresses: vec![address.to_owned()].into(), ..Shared::default() });
        let start = |number| {
            let shared = shared.clone();
            thread::spawn(move || Checker::new(number).run(&shared))
        };
        let load = Self { threads: (0..THREADS).map(start).collect(), shared };
        load.go_on();
        load
    }

    /// From now on it uses these servers and no other.
    pub fn aim<'a>(&self, servers: impl IntoIterator<Item = &'a super::Server>) {
        *self.shared.addresses.write().unwrap() =
            servers.into_iter().map(|it| it.address.clone()).collect();
        self.go_on();
    }

    fn go_on(&self) {
        let goal = self.shared.rounds.load(SeqCst) + 10;
        let has_ended = || self.threads.iter().any(JoinHandle::is_finished);
        until(
            "the load going on",
            || self.shared.rounds.load(SeqCst),
            |&it| it >= goal || has_ended(),
        );
        assert!(!has_ended(), "the load has failed");
    }

    /// Each round has added one to a counter, which shows a request that was lost or repeated.
    pub fn finish(mut self) {
        self.go_on();
        self.shared.must_stop.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        let counted = Memcache::connect(&self.shared.addresses.read().unwrap()[0]).get("counter");
        assert_eq!(counted, Some(self.shared.rounds.load(SeqCst).to_string().into()));
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.must_stop.store(true, SeqCst);
    }
}

struct Checker {
    number: usize,
    /// Of each key. It is absent before it is set and after it is deleted.
    values: Vec<Option<Vec<u8>>>,
    rng: fastrand::Rng,
}

impl Checker {
    fn new(number: usize) -> Self {
        Self { number, values: vec![None; scaled(3000, 100)], rng: rng(number as u64) }
    }

    fn run(mut self, shared: &Shared) {
        let mut clients = std::collections::HashMap::new();
        while !shared.must_stop.load(SeqCst) {
            let addresses = shared.addresses.read().unwrap();
            let address = &addresses[self.rng.usize(..addresses.len())];
            let client =
                clients.entry(address.clone()).or_insert_with(|| Memcache::connect(address));
            self.round(client);
            shared.rounds.fetch_add(1, SeqCst);
        }
        let mut client = Memcache::connect(&shared.addresses.read().unwrap()[0]);
        for (index, value) in self.values.iter().enumerate() {
            assert!(
                client.get(&format!("{}-{index}", self.number)) == *value,
                "key {index} is wrong"
            );
        }
    }

    /// One pipeline, which often has several requests for a key.
    fn round(&mut self, client: &mut Memcache) {
        let (mut requests, mut replies, mut index) = (vec![], vec![], 0);
        for _ in 0..self.rng.usize(1..40) {
            index = if self.rng.bool() { index } else { self.rng.usize(..self.values.len()) };
            let [request, reply] = self.step(index);
            requests.extend(request);
            replies.extend(reply);
        }
        client.send([&requests[..], b"incr counter 1\r\n"].concat());
        for expected in replies.split_inclusive(|&byte| byte == b'\n') {
            assert_eq!(client.line(), String::from_utf8_lossy(expected).trim_end());
        }
        let counted = client.line();
        assert!(counted.parse::<u64>().is_ok(), "the counter said {counted:?}");
    }

    fn step(&mut self, index: usize) -> [Vec<u8>; 2] {
        let (key, held) = (format!("{}-{index}", self.number), &mut self.values[index]);
        let chunk =
            |line: String, value: &[u8]| [line.as_bytes(), b"\r\n", value, b"\r\n"].concat();
        let most = if self.rng.u16(..1000) == 0 { 100_000 } else { 300 };
        let new = value(self.rng.usize(..), self.rng.usize(..most));
        match (self.rng.u8(..10), &mut *held) {
            (0, Some(_)) => {
                *held = None;
                [format!("delete {key}\r\n").into(), b"DELETED\r\n".into()]
            }
            (1, Some(old)) => {
                old.extend(b"more");
                [chunk(format!("append {key} 0 0 4 noreply"), b"more"), vec![]]
            }
            (0..4, _) => [
                chunk(format!("set {key} 0 0 {}", new.len()), held.insert(new)),
                b"STORED\r\n".into(),
            ],
            (_, Some(old)) => {
                [format!("mg {key} v\r\n").into(), chunk(format!("VA {}", old.len()), old)]
            }
            (_, None) => [format!("get {key}\r\n").into(), b"END\r\n".into()],
        }
    }
}
