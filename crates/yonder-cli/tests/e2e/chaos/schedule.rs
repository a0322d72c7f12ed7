//! Which faults strike when, as a function of the seed.

use std::time::Duration;

use fastrand::Rng;

use super::world::{DIRECTORY, HOSTS, Member, STEADY, WORKERS};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// SIGKILL, and at the fault's end a new process.
    Kill(Member),
    /// The same with SIGTERM.
    Stop(Member),
    Pause(Member),
    /// These hosts' packets to those are lost.
    Cut(Vec<(usize, usize)>),
}

impl Fault {
    fn victim(&self) -> Option<Member> {
        match *self {
            Self::Kill(member) | Self::Stop(member) | Self::Pause(member) => Some(member),
            Self::Cut(_) => None,
        }
    }
}

#[derive(Debug)]
pub struct Blow {
    pub kind: &'static str,
    pub fault: Fault,
    /// From the start of the storm.
    pub start: Duration,
    pub end: Duration,
}

/// One fault of every kind, about `gap` apart in a random order. They overlap, and a third of them
/// outlast a lease.
pub fn storm(rng: &mut Rng, gap: Duration, may_kill_directory: bool) -> Vec<Blow> {
    let mut faults = deck(rng);
    faults.retain(|(_, fault)| {
        may_kill_directory || *fault != Fault::Kill(Member::Daemon(DIRECTORY))
    });
    rng.shuffle(&mut faults);
    let mut blows: Vec<Blow> = vec![];
    for (index, (kind, fault)) in faults.into_iter().enumerate() {
        let is_rival =
            |blow: &&Blow| fault.victim().is_some() && blow.fault.victim() == fault.victim();
        let due = gap.mul_f64(index as f64 + rng.f64());
        let start = blows.iter().filter(is_rival).map(|blow| blow.end).fold(due, Duration::max);
        let length = if index % 3 == 0 { rng.u64(5500..8000) } else { rng.u64(..2500) };
        blows.push(Blow { kind, fault, start, end: start + Duration::from_millis(length) });
    }
    blows
}

fn deck(rng: &mut Rng) -> Vec<(&'static str, Fault)> {
    let mortal = |host: usize| host != DIRECTORY && host != STEADY;
    let mut daemon = |fits: &dyn Fn(usize) -> bool| pick(rng, HOSTS, fits);
    let [killed, stopped] = [(); 2].map(|()| Member::Daemon(daemon(&mortal)));
    let [paused, lonely] = [(); 2].map(|()| daemon(&|host| host != DIRECTORY));
    let [a, c] = [(); 2].map(|()| daemon(&|_| true));
    let [b, d] = [a, c].map(|near| daemon(&|host| host != near));
    let mut worker = |fits: &dyn Fn(usize) -> bool| Member::Worker(pick(rng, WORKERS.len(), fits));
    let isolate = |host| {
        let others = (0..HOSTS).filter(|&other| other != host);
        Fault::Cut(others.flat_map(|other| [(host, other), (other, host)]).collect())
    };
    vec![
        ("daemon killed", Fault::Kill(killed)),
        ("daemon stopped", Fault::Stop(stopped)),
        ("daemon paused", Fault::Pause(Member::Daemon(paused))),
        ("directory killed", Fault::Kill(Member::Daemon(DIRECTORY))),
        ("directory paused", Fault::Pause(Member::Daemon(DIRECTORY))),
        ("client killed", Fault::Kill(worker(&|worker| WORKERS[worker].0 != STEADY))),
        ("client paused", Fault::Pause(worker(&|_| true))),
        ("host cut off", isolate(lonely)),
        ("directory cut off", isolate(DIRECTORY)),
        ("pair cut", Fault::Cut(vec![(a, b), (b, a)])),
        ("one way cut", Fault::Cut(vec![(c, d)])),
    ]
}

fn pick(rng: &mut Rng, count: usize, fits: &dyn Fn(usize) -> bool) -> usize {
    rng.choice((0..count).filter(|&index| fits(index)).collect::<Vec<_>>()).unwrap()
}
