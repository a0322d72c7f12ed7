//! The memory that a job's processes take for themselves.

use std::fs;

use rustix::mm::{Advice, madvise};
use yonder::{Error, ErrorKind, Result};

use crate::wire::Plan;
use crate::{Engine, Program};

const HUGE_PAGE: usize = 2 << 20;

/// Like `vec![value; len]`, in huge pages where the kernel has them. Arcs lead all over such a table.
pub fn table<T: Copy>(value: T, len: usize) -> Vec<T> {
    let mut table = Vec::<T>::with_capacity(len);
    let start = table.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    let bytes = (len * size_of::<T>()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the pages lie within the vector, and this advice changes no byte.
        let _ = unsafe { madvise(start.add(skipped).cast(), bytes, Advice::LinuxHugepage) };
    }
    table.resize(len, value);
    table
}

/// The least that a worker takes once the job runs.
pub fn needed<P: Program>(plan: &Plan, worker: usize, vertices: u32) -> u64 {
    let (share, vertices) = (&plan.shares[worker], u64::from(vertices));
    let own = share.own.len() as u64 * (size_of::<P::State>() + size_of::<P::Sum>()) as u64;
    // A mirror, and on shared memory the cached pages of both slots.
    let copies = if plan.engine == Engine::Dsm && plan.shares.len() > 1 { 3 } else { 1 };
    let signals = copies * vertices * size_of::<P::Signal>() as u64;
    let index = 8 * vertices + share.arcs * if P::IS_WEIGHTED { 12 } else { 4 };
    own + signals + if P::IS_EAGER { index } else { 0 }
}

/// Fails unless this host has `bytes` to spare for the `workers` of `node`, or does not say.
/// Linux would grant any amount, and kill a worker later.
pub fn check(bytes: u64, workers: usize, node: &str) -> Result<()> {
    let Some(spare) = spare().filter(|&spare| spare < bytes) else { return Ok(()) };
    let [bytes, spare] = [bytes, spare].map(|it| it >> 20);
    let cause = format!(
        "the graph is too large for the workers: the {workers} on node {node:?} need {bytes} MiB, \
         and its host has {spare} MiB to spare; each holds a value for every vertex, so use fewer \
         --workers on a host"
    );
    Err(Error::new(ErrorKind::OutOfMemory, cause))
}

fn spare() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let kib = |name| {
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        line.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Some((kib("MemAvailable:")? + kib("SwapFree:")?) << 10)
}
