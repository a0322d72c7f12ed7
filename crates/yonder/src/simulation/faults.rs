//! Each seed's cluster, and what befalls it. A seed uses only some kinds of fault, so that the mild
//! ones are not always drowned by the harsh.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::network::Ask;
use super::world::{Event, Pid, World, ms};
use crate::directory::LEASE;
use crate::directory::etcd::TERM;
use crate::protocol::DirectoryRequest;

/// For this long clients work and faults begin.
pub const STORM: Duration = Duration::from_secs(12);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Break,
    Delay,
    Partition,
    Isolation,
    Pause,
    Kill,
    PowerCut,
    Stop,
    ClientDeath,
    Deposal,
}

pub struct Weather {
    pub hosts: Vec<Host>,
    /// The percentage of operations that are on locks.
    pub lock_share: u64,
    /// When the last fault will have ended.
    pub clears: Duration,
    kinds: Vec<Fault>,
    usual_latency: Duration,
    /// By the hosts from and to which nothing gets through.
    cuts: BTreeMap<(usize, usize), Duration>,
    /// How many faults may yet strike at a delicate moment.
    ambushes: u32,
}

#[derive(Default)]
pub struct Host {
    /// A guest has none.
    pub memory: u64,
    pub programs: u32,
    pub has_programs: Option<Pid>,
    pub lives: u64,
    slow_until: Duration,
    /// When the last fault ends that could get its node expelled.
    troubled_until: Option<Duration>,
}

impl Weather {
    pub fn new(rng: &mut Rng) -> Self {
        use Fault::*;
        let host = |number| Host {
            memory: if number > 2 && rng.bool() { 0 } else { 1024 * rng.u64(1..=10) },
            programs: rng.u32(1..=2),
            ..Host::default()
        };
        let mut hosts: Vec<_> = (0..5).map(host).collect();
        hosts.truncate(rng.usize(3..=5));
        let mut kinds = vec![
            Break,
            Delay,
            Partition,
            Isolation,
            Pause,
            Kill,
            PowerCut,
            Stop,
            ClientDeath,
            Deposal,
        ];
        rng.shuffle(&mut kinds);
        kinds.truncate(rng.usize(1..=6));
        Self {
            hosts,
            lock_share: [0, 15, 40, 100][rng.usize(..4)],
            clears: STORM,
            kinds,
            usual_latency: ms([2, 20, 50][rng.usize(..3)]),
            cuts: BTreeMap::new(),
            ambushes: rng.u32(..5),
        }
    }

    /// Makes the network quick, so that the last checks take few heartbeats.
    pub fn calm_down(&mut self) {
        self.usual_latency = ms(1);
    }

    pub fn cut_until(&self, route: (usize, usize), now: Duration) -> Option<Duration> {
        self.cuts.get(&route).copied().filter(|&until| until > now)
    }
}

impl World {
    pub fn is_stormy(&self) -> bool {
        self.now < STORM
    }

    pub fn latency(&mut self, (from, to): (usize, usize)) -> Duration {
        let is_slow = |host: usize| self.weather.hosts[host].slow_until > self.now;
        let most = match from == to {
            true => ms(1),
            false if is_slow(from) || is_slow(to) => ms(1500),
            false => self.weather.usual_latency,
        };
        self.up_to(most)
    }

    /// How long a job waits for a worker thread and takes there.
    pub fn work_time(&mut self) -> Duration {
        let most = if self.is_stormy() && self.one_in(30) { ms(2000) } else { ms(10) };
        self.up_to(most)
    }

    pub fn is_troubled(&self, pid: Pid) -> bool {
        let until = self.weather.hosts[self.nodes[pid].host].troubled_until;
        until.is_some_and(|until| self.now < until + 2 * LEASE)
    }

    pub fn plan_faults(&mut self) {
        for _ in 0..self.rng.u32(1..=8) {
            let (delay, host) = (self.up_to(STORM), self.rng.usize(..self.hosts.len()));
            self.befall(delay, move |world| world.strike(host));
        }
    }

    /// Marks a delicate moment, which faults at random times would seldom hit.
    pub fn tempt(&mut self, pid: Pid) {
        if self.is_stormy() && self.weather.ambushes > 0 && self.one_in(12) {
            self.weather.ambushes -= 1;
            let (delay, host) = (self.up_to(2 * self.weather.usual_latency), self.nodes[pid].host);
            self.befall(delay, move |world| world.strike(host));
        }
    }

    pub fn crashes_after_save(&mut self, pid: Pid) -> bool {
        let crashes =
            self.is_stormy() && self.weather.kinds.contains(&Fault::Kill) && self.one_in(30);
        if crashes {
            self.count("fault: crash between a save and its answers");
            self.crash(pid, false);
        }
        crashes
    }

    fn befall(&mut self, delay: Duration, fault: impl FnOnce(&mut Self) + 'static) {
        self.weather.clears = self.weather.clears.max(self.now + delay);
        self.schedule(self.now + delay, None, Event::Run(Box::new(fault)));
    }

    /// The end of a fault that is a hiccup, or lasts for about a lease, or outlasts one.
    fn lasting(&mut self) -> Duration {
        let most = [ms(500), ms(3000), 2 * LEASE, 3 * LEASE][self.rng.usize(..4)];
        let until = self.now + self.up_to(most);
        self.weather.clears = self.weather.clears.max(until);
        until
    }

    /// Trouble at the directory's host is everyone's.
    fn trouble(&mut self, host: usize, until: Duration) {
        let is_general = self.nodes[self.hosts[host]].served.is_some();
        for (other, entry) in self.weather.hosts.iter_mut().enumerate() {
            if is_general || other == host {
                entry.troubled_until = entry.troubled_until.max(Some(until));
            }
        }
    }

    /// For a process that starts to serve the directory. Messages can be late for a while after a fault.
    pub fn share_trouble(&mut self, pid: Pid) {
        let until = self.weather.hosts[self.nodes[pid].host].troubled_until;
        if until.is_some_and(|until| self.now < until + ms(2000)) {
            let hosts = self.weather.hosts.iter_mut();
            hosts.for_each(|host| host.troubled_until = host.troubled_until.max(until));
        }
    }

    fn strike(&mut self, host: usize) {
        let (pid, fault) = (self.hosts[host], *self.rng.choice(&self.weather.kinds).unwrap());
        if self.nodes[pid].is_dead {
            return;
        }
        self.log(pid, format_args!("FAULT {fault:?}"));
        match fault {
            Fault::Break => self.break_some(pid),
            Fault::Delay => {
                self.count("fault: delay");
                let until = self.lasting();
                self.weather.hosts[host].slow_until = until;
                self.trouble(host, until);
            }
            Fault::Partition | Fault::Isolation => self.cut_off(host, fault == Fault::Isolation),
            Fault::Pause => self.pause(pid),
            Fault::Kill | Fault::PowerCut => {
                self.count(if fault == Fault::Kill { "fault: kill" } else { "fault: power cut" });
                self.crash(pid, fault == Fault::PowerCut);
            }
            Fault::Stop => {
                self.count("fault: clean stop");
                if let Ok(directory) = self.directory(pid) {
                    self.ask_then(directory, Ask::Directory(DirectoryRequest::Leave), |_, _| {});
                }
                self.crash(pid, false);
            }
            Fault::ClientDeath => {
                let clients: Vec<_> = self.nodes[pid].lives.keys().copied().collect();
                if let Some(client) = self.rng.choice(clients) {
                    self.count("fault: client's death");
                    self.after(ms(0), pid, move |world| world.end_life(pid, client));
                }
            }
            Fault::Deposal => self.depose(),
        }
    }

    fn break_some(&mut self, pid: Pid) {
        for socket in self.sockets_of(pid) {
            if self.rng.bool() {
                self.count("fault: broken connection");
                self.break_connection(socket);
                for end in [socket, socket ^ 1] {
                    self.trouble(self.nodes[self.sockets[end].pid].host, self.now);
                }
            }
        }
    }

    fn cut_off(&mut self, host: usize, from_all: bool) {
        self.count(if from_all { "fault: isolation" } else { "fault: partition" });
        let (until, is_one_way) = (self.lasting(), self.one_in(4));
        self.trouble(host, until);
        for other in (0..self.hosts.len()).filter(|&other| other != host) {
            if from_all || self.rng.bool() {
                self.log(
                    self.hosts[host],
                    format_args!("is cut off from n{other} until {until:?}"),
                );
                let routes = [(host, other), (other, host)];
                let routes = &routes[..if is_one_way { 1 } else { 2 }];
                self.weather.cuts.extend(routes.iter().map(|&route| (route, until)));
            }
        }
    }

    fn pause(&mut self, pid: Pid) {
        let (host, until) = (self.nodes[pid].host, self.lasting());
        self.log(pid, format_args!("is paused until {until:?}"));
        let is_seated = self.store.seated == Some(pid);
        self.count(if is_seated { "fault: pause of the directory" } else { "fault: pause" });
        // One pause of the directory must cost no other member its place.
        if !is_seated || self.nodes[pid].paused_until > Duration::ZERO {
            self.trouble(host, until);
        }
        self.nodes[pid].paused_until = self.nodes[pid].paused_until.max(until);
        if is_seated && self.store.is_etcd && until > self.now + TERM {
            let troubled_until = &mut self.weather.hosts[host].troubled_until;
            *troubled_until = Some(until).max(*troubled_until);
            self.end_term_after(TERM);
            self.stop_deposed(pid, until);
        }
    }

    /// If it `is_silent`, its peers hear nothing until its host is back.
    fn crash(&mut self, pid: Pid, is_silent: bool) {
        let (host, back) = (self.nodes[pid].host, self.lasting());
        self.log(pid, format_args!("is dead until {back:?}"));
        self.note_loss(pid);
        let node = &mut self.nodes[pid];
        (node.is_dead, node.is_silent, node.served) = (true, is_silent, None);
        for socket in self.sockets_of(pid).into_iter().filter(|_| !is_silent) {
            if self.one_in(4) {
                self.break_connection(socket);
            }
            self.close(socket);
        }
        if self.store.seated == Some(pid) {
            self.count("seen: directory's node dies");
            self.end_term_after(TERM);
        }
        self.befall(back - self.now, move |world| {
            world.sockets_of(pid).into_iter().for_each(|socket| world.close(socket));
            world.start_node(host);
        });
    }

    /// The directory loses its seat and doesn't notice. Some members stay with it, until a save is
    /// refused or its term runs out.
    fn depose(&mut self) {
        let Some(old) = self.store.seated.filter(|_| self.store.is_etcd) else { return };
        self.count("fault: directory deposed");
        let until = self.lasting().min(self.now + TERM);
        self.trouble(self.nodes[old].host, until);
        self.store.end_term(self.store.term);
        self.stop_deposed(old, until);
        for pid in self.hosts.clone() {
            if let Some(socket) = self.directory(pid).ok().filter(|_| self.rng.bool()) {
                let leave = if self.rng.bool() { Self::close } else { Self::give_up_on };
                self.after(ms(0), pid, move |world| leave(world, socket));
            }
        }
    }

    fn end_term_after(&mut self, delay: Duration) {
        let term = self.store.term;
        self.befall(delay, move |world| world.store.end_term(term));
    }

    fn stop_deposed(&mut self, pid: Pid, when: Duration) {
        self.befall(when - self.now, move |world| {
            if world.is_deposed(pid) {
                world.stop_serving(pid);
            }
        });
    }
}
