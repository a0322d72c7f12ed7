//! The virtual clock, and the queue from which everything runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fmt::{self, Write};
use std::time::{Duration, Instant};

use fastrand::Rng;
use slab::Slab;

use super::directory::Store;
use super::faults::Weather;
use super::network::{Lane, Socket, SocketId};
use super::node::Node;
use super::oracle::Oracle;
use super::thread::{Threads, Ticket};

/// One process of a node, by its place in [`World::nodes`]. A restart makes another.
pub type Pid = usize;

/// How often each fault, operation and situation has occurred.
pub type Counts = BTreeMap<&'static str, u64>;

pub enum Event {
    Run(Box<dyn FnOnce(&mut World)>),
    Wake(Ticket),
    Deliver(SocketId, Lane),
}

pub struct World {
    pub rng: Rng,
    pub now: Duration,
    pub nodes: Vec<Node>,
    /// The latest process of each host.
    pub hosts: Vec<Pid>,
    pub sockets: Vec<Socket>,
    pub threads: Threads,
    pub store: Store,
    pub weather: Weather,
    pub oracle: Oracle,
    pub counts: Counts,
    pub trace: Option<String>,
    origin: Instant,
    /// When, a number that keeps the order of equal times, and the key in `events`.
    agenda: BinaryHeap<Reverse<(Duration, u64, usize)>>,
    /// Each with the process that it happens in, unless it is a fault.
    events: Slab<(Option<Pid>, Event)>,
    last_number: u64,
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            weather: Weather::new(&mut rng),
            store: Store::new(rng.bool()),
            rng,
            now: Duration::ZERO,
            nodes: vec![],
            hosts: vec![],
            sockets: vec![],
            threads: Threads::default(),
            oracle: Oracle::default(),
            counts: Counts::new(),
            trace: is_traced.then(String::new),
            origin: Instant::now(),
            agenda: BinaryHeap::new(),
            events: Slab::new(),
            last_number: 0,
        }
    }

    /// The time, as the state machines take it.
    pub fn instant(&self) -> Instant {
        self.origin + self.now
    }

    /// A number that has not been used for anything.
    pub fn fresh(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.rng.u64(..=most.as_micros() as u64))
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn log(&mut self, pid: Pid, what: fmt::Arguments) {
        if let Some(trace) = &mut self.trace {
            writeln!(
                trace,
                "{:10.6} {:>3} {what}",
                self.now.as_secs_f64(),
                self.nodes[pid].me.id.0
            )
            .unwrap();
        }
    }

    pub fn schedule(&mut self, when: Duration, pid: Option<Pid>, event: Event) {
        let (number, key) = (self.fresh(), self.events.insert((pid, event)));
        self.agenda.push(Reverse((when.max(self.now), number, key)));
    }

    pub fn after(&mut self, delay: Duration, pid: Pid, job: impl FnOnce(&mut Self) + 'static) {
        self.schedule(self.now + delay, Some(pid), Event::Run(Box::new(job)));
    }

    /// The next event up to `end`. A dead process has none, and a paused one has them late.
    pub fn next(&mut self, end: Duration) -> Option<(Option<Pid>, Event)> {
        while let Some(&Reverse((when, _, key))) = self.agenda.peek().filter(|next| next.0.0 <= end)
        {
            self.agenda.pop();
            self.now = when;
            let (pid, event) = self.events.remove(key);
            match pid.map(|pid| &self.nodes[pid]) {
                Some(node) if node.is_dead => {}
                Some(node) if node.paused_until > when => {
                    // Its threads wake in any order.
                    let late = node.paused_until + self.up_to(ms(5));
                    self.schedule(late, pid, event);
                }
                _ => return Some((pid, event)),
            }
        }
        self.now = end;
        None
    }
}
