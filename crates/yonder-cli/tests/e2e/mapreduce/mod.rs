//! MapReduce, and `yonder wordcount`.

mod answers;
mod command;
mod failures;
mod jobs;
mod scarcity;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Write};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// Each word with its count, in the command's order.
fn model(text: &[u8]) -> Vec<(&[u8], u64)> {
    let mut counts = BTreeMap::new();
    for word in text.split(|byte| matches!(byte, 9..=13 | 32)).filter(|word| !word.is_empty()) {
        *counts.entry(word).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

/// What the command prints for that many copies of `text`.
fn printed(text: &[u8], copies: u64) -> Vec<u8> {
    let line =
        |(word, count): (&[u8], u64)| [word, format!("\t{}\n", copies * count).as_bytes()].concat();
    model(text).into_iter().flat_map(line).collect()
}

/// Lines of random words, of which some are common.
fn prose(len: usize) -> Vec<u8> {
    let (mut rng, mut text) = (rng(12), Vec::new());
    while text.len() < len {
        let (bits, space) = (rng.u32(1..16), rng.choice([" ", " ", "\t", "\r\n"]).unwrap());
        write!(text, "w{}{space}", rng.u32(..1 << bits)).unwrap();
    }
    text
}

/// A count of standard input, which ends when the pipe is dropped.
fn count_pipe(scratch: &Scratch, flags: &str) -> (Process, PipeWriter) {
    let (reader, writer) = io::pipe().unwrap();
    (Process::spawn(scratch.command(&format!("wordcount - {flags}")).stdin(reader)), writer)
}

/// Returns once it has joined the group `workers`.
fn worker(cluster: &Cluster, node: &str) -> Process {
    let worker = Process::spawn(&mut cluster.command(&format!("worker --via {node}")));
    worker.line_after("worker ready");
    worker
}

fn kill(pid: u32) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
}

#[track_caller]
fn await_no_regions(cluster: &Cluster) {
    await_zero("the job's regions going", &cluster.attach("n1"), |usage| usage.regions);
}
