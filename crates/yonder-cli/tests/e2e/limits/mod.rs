//! Past each limit of docs/limits.md the refusal is quick and clear, and costs little memory.
//!
//! Every process here runs under limits of the kernel's, so one that tried to do the job would die.

mod counts;
mod sizes;

use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use yonder::{Error, ErrorKind};

use crate::harness::*;

/// Private memory, which includes the stacks of threads and not the pools.
const MEMORY: u64 = 768 << 20;
const CPU_SECONDS: u64 = 30;
/// Far below the clients' timeout, which a refusal must not wait for, and long enough for a busy machine.
const QUICK: Duration = Duration::from_secs(10);

fn cap(process: &Process, resource: Resource, limit: u64) {
    let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
    prlimit(Pid::from_raw(process.id() as i32), resource, limit).unwrap();
}

fn confine(process: &Process) {
    cap(process, Resource::Data, MEMORY);
    cap(process, Resource::Cpu, CPU_SECONDS);
}

fn start(setup: Setup) -> Rig {
    let rig = setup.start();
    ["n1", "n2", "n3"].into_iter().for_each(|name| confine(rig.cluster.process(name)));
    rig
}

/// Starts `script`, which begins with [`enter`], in a confined process.
fn spawn(rig: &Rig, script: Script) -> Actor {
    let mut actor = rig.spawn(script);
    confine(actor.process());
    actor.say("confined");
    actor
}

fn enter(parent: &mut Parent) -> yonder::Client {
    parent.expect("confined");
    parent.connect()
}

/// Runs `script` to its end, after which the cluster must still serve.
fn run(setup: Setup, script: Script) {
    let rig = start(setup);
    spawn(&rig, script).finish();
    rig.probe("n2");
}

/// Asserts a quick refusal in a few words, which name the `limit`.
#[track_caller]
fn over<T>(call: impl FnOnce() -> Result<T, Error>, kind: ErrorKind, limit: &str) {
    let start = Instant::now();
    let result = call().map(drop);
    assert!(start.elapsed() < QUICK, "the refusal took {:?}", start.elapsed());
    let len = result.as_ref().err().map_or(0, |error| error.to_string().len());
    assert!(len < KIB, "the refusal has {len} bytes");
    refused(result, kind, limit);
}

/// Asserts that `limit` items can be had and no more, and that giving one back makes room.
#[track_caller]
fn fill<T>(limit: usize, kind: ErrorKind, mut take: impl FnMut() -> Result<T, Error>) -> Vec<T> {
    let mut items: Vec<_> = (0..limit).map(|_| take().unwrap()).collect();
    over(&mut take, kind, &limit.to_string());
    items.pop();
    items.push(eventually("room for one more", take));
    items
}

#[test]
fn the_cap_on_memory_binds() {
    let rig = start(Setup::new(Link::Shm, Kind::Attached));
    let script = |parent: &mut Parent| {
        enter(parent);
        assert!(Vec::<u8>::new().try_reserve(MEMORY as usize).is_err());
    };
    spawn(&rig, script).finish();
}
