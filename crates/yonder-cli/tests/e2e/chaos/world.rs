//! The hosts and their processes, and what faults do to them.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use yonder::Client;

use super::history::History;
use super::journal::{Reader, SECOND, Span, Time, now};
use super::schedule::Fault;
use super::worker;
use crate::harness::Kind::{self, Attached, Embedded};
use crate::harness::{Actor, Door, Process, Router, Scratch};

/// Each has a daemon. Processes of one host share memory, and the rest use encrypted TCP.
pub const HOSTS: usize = 4;
pub const DIRECTORY: usize = 0;
/// This host's processes suffer every fault but death, so that what they leak adds up.
pub const STEADY: usize = 3;
/// Each one's host and kind of client.
pub const WORKERS: [(usize, Kind); 6] =
    [(0, Attached), (1, Attached), (1, Embedded), (2, Embedded), (3, Attached), (3, Embedded)];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Daemon(usize),
    Worker(usize),
}

/// Also the name of the host's folder.
pub fn daemon_name(host: usize) -> String {
    format!("n{}", host + 1)
}

pub fn directory_address() -> String {
    daemon_address(DIRECTORY)
}

fn daemon_address(host: usize) -> String {
    format!("{}:7400", Router::address(host))
}

pub struct World {
    workers: BTreeMap<usize, (Actor, Reader)>,
    daemons: BTreeMap<usize, Process>,
    /// Daemons that have been asked to stop.
    leaving: BTreeMap<usize, Process>,
    pub history: History,
    last_moment: Time,
    router: Router,
    scratch: Scratch,
}

impl World {
    pub fn start() -> Self {
        let (workers, daemons, leaving, history) = Default::default();
        let (router, scratch) = (Router::new(HOSTS), Scratch::new());
        scratch.run("key new key").ok();
        let mut world =
            Self { workers, daemons, leaving, history, last_moment: now(), router, scratch };
        for host in 0..HOSTS {
            world.launch(Member::Daemon(host));
            world.daemons[&host].line_after(&format!("{} ready at ", daemon_name(host)));
        }
        (0..WORKERS.len()).for_each(|worker| world.launch(Member::Worker(worker)));
        world
    }

    /// `tag` tells the fault from others that last at the same time.
    pub fn strike(&mut self, fault: &Fault, tag: usize) {
        match *fault {
            Fault::Stop(Member::Daemon(host)) => {
                self.daemons[&host].signal(Signal::TERM);
                self.leaving.extend(self.daemons.remove_entry(&host));
            }
            Fault::Kill(member) | Fault::Stop(member) => self.kill(member),
            Fault::Pause(member) => {
                self.history.pauses.push((member, Span { start: now(), end: Time::MAX }));
                self.process(member).pause();
            }
            Fault::Cut(ref ways) => ways.iter().for_each(|way| self.router.cut(way.0, way.1, tag)),
        }
    }

    pub fn heal(&mut self, fault: &Fault, tag: usize) {
        match *fault {
            Fault::Stop(member @ Member::Daemon(host)) => {
                // One that is still joining may not handle the signal yet.
                let end = self.leaving.remove(&host).unwrap().finish();
                assert!(end.code.is_none_or(|code| code == 0), "{}", end.stderr);
                self.launch(member);
            }
            Fault::Kill(member) | Fault::Stop(member) => self.launch(member),
            Fault::Pause(member) => {
                self.process(member).signal(Signal::CONT);
                let pause = self.history.pauses.iter_mut().rfind(|(paused, _)| *paused == member);
                pause.unwrap().1.end = now();
            }
            Fault::Cut(ref ways) => ways.iter().for_each(|way| self.router.mend(way.0, way.1, tag)),
        }
    }

    /// Lets a moment pass, and returns how much of it counts. If the machine has held up the test,
    /// that counts as a pause of every worker.
    pub fn wait_a_moment(&mut self) -> Duration {
        const MOMENT: Duration = Duration::from_millis(25);
        thread::sleep(MOMENT);
        let span = Span::since(self.last_moment);
        self.last_moment = span.end;
        if span.end - span.start > 2 * SECOND {
            eprintln!("{} µs: the test stood still for {} µs", span.end, span.end - span.start);
            self.history.stalls.push(span);
        }
        self.observe();
        Duration::from_micros((span.end - span.start).min(2 * SECOND))
    }

    /// Reads what the workers have noted, and asserts that no process has ended by itself.
    fn observe(&mut self) {
        for (&worker, (_, journal)) in &mut self.workers {
            self.history.read(worker, journal);
        }
        for member in self.members() {
            assert!(!self.process(member).has_exited(), "{member:?} has ended");
        }
    }

    /// Those that have a process.
    pub fn members(&self) -> Vec<Member> {
        let daemons = self.daemons.keys().copied().map(Member::Daemon);
        daemons.chain(self.workers.keys().copied().map(Member::Worker)).collect()
    }

    pub fn process(&self, member: Member) -> &Process {
        match member {
            Member::Daemon(host) => &self.daemons[&host],
            Member::Worker(worker) => self.workers[&worker].0.process(),
        }
    }

    pub fn kill(&mut self, member: Member) {
        self.observe();
        match member {
            Member::Daemon(host) => drop(self.daemons.remove(&host)),
            Member::Worker(worker) => {
                let (actor, mut journal) = self.workers.remove(&worker).unwrap();
                drop(actor);
                self.history.read(worker, &mut journal);
            }
        }
    }

    pub fn attach(&self, host: usize) -> Client {
        self.door(host).open().1
    }

    fn door(&self, host: usize) -> Door {
        Door::attached(&self.scratch.path(&daemon_name(host)), &daemon_name(host))
    }

    fn launch(&mut self, member: Member) {
        match member {
            Member::Daemon(host) => {
                let (name, address) = (daemon_name(host), daemon_address(host));
                let mut command = self.scratch.command(&format!(
                    "node --name {name} --dir {name} --listen {address} --key-file key --memory 64M"
                ));
                if host != DIRECTORY {
                    command.args(["--join", &directory_address()]);
                }
                self.daemons.insert(host, self.router.on(host, || Process::spawn(&mut command)));
            }
            Member::Worker(worker) => {
                let (host, path) = (WORKERS[worker].0, self.scratch.path(&format!("log-{worker}")));
                let journal = Reader::create(&path);
                let spawn = || Actor::spawn(&self.scratch, &self.door(host), worker::run);
                let mut actor = self.router.on(host, spawn);
                actor.say(worker);
                actor.say(path.display());
                self.workers.insert(worker, (actor, journal));
            }
        }
    }
}
