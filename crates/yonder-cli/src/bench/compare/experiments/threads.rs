//! More and more threads on one handle, and more and more clients on one service.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use yonder::Target;

use super::plan::Plan;
use crate::bench::findings::{Axis, Curve, Findings, Unit};
use crate::bench::timing::Timing;

const CACHE_LINE: u64 = 64;

const CAPTION: &str = "Threads that each keep one 8 B operation in flight. They share one handle of \
    an embedded client, except that callers are separate attached clients. One thread serves calls.";

pub fn reads(plan: &Plan) -> Result<Findings> {
    let rig = plan.embedded()?;
    let region = rig.create(plan.last_step() * CACHE_LINE)?;
    (0..plan.last_step()).try_for_each(|it| region.write(it * CACHE_LINE, &word_of(it)))?;
    curve(plan, "read", |thread| {
        let mut word = [0; 8];
        region.read(black_box(thread * CACHE_LINE), &mut word)?;
        ensure!(word == word_of(thread), "the bytes read are not those in the region");
        Ok(())
    })
}

pub fn calls(plan: &Plan) -> Result<Findings> {
    let mut rig = plan.embedded()?;
    rig.add_server(&plan.node)?;
    let echo = &rig.server()?.echo;
    curve(plan, "rpc", |thread| call(echo, thread))
}

pub fn callers(plan: &Plan) -> Result<Findings> {
    let mut rig = plan.attached()?;
    rig.add_server(&plan.node)?;
    let name = rig.server()?.name()?;
    let connect = |_| Ok(rig.another_client()?.connect(name)?);
    let echoes = (0..plan.last_step()).map(connect).collect::<Result<Vec<_>>>()?;
    curve(plan, "callers", |thread| call(&echoes[thread as usize], thread))
}

fn word_of(thread: u64) -> [u8; 8] {
    (!thread).to_le_bytes()
}

fn call(echo: &Target, thread: u64) -> Result<()> {
    let word = word_of(thread);
    ensure!(*echo.call(&word)? == word, "the reply is not the bytes of the call");
    Ok(())
}

fn curve(plan: &Plan, work: &str, step: impl Fn(u64) -> Result<()> + Sync) -> Result<Findings> {
    // Whatever has to connect does so now.
    (0..plan.last_step()).try_for_each(&step)?;
    Ok(Findings::of_curve(Curve {
        family: "threads".into(),
        caption: CAPTION.into(),
        name: format!("{} {work}", plan.link),
        x: Axis::new("threads", Unit::Count),
        y: vec![
            Axis::new("total rate", Unit::PerSecond),
            Axis::new("p50 latency", Unit::Seconds),
            Axis::new("p99 latency", Unit::Seconds),
        ],
        points: plan.sweep(|threads| together(threads, plan.seconds, &step))?,
    }))
}

/// Threads that outnumber the cores start and end at different times, so their own rates would add
/// up to too much. The total is all their operations, over the time from first start to last end.
fn together(
    threads: u64,
    duration: Duration,
    step: &(impl Fn(u64) -> Result<()> + Sync),
) -> Result<[f64; 3]> {
    let gate = Barrier::new(threads as usize);
    let run = |thread| {
        gate.wait();
        let start = Instant::now();
        anyhow::Ok((start, Timing::of(duration, || step(thread))?, Instant::now()))
    };
    let runs = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|it| scope.spawn(move || run(it))).collect();
        let ends = threads.into_iter().map(|it| it.join().ok().context("a thread panicked")?);
        ends.collect::<Result<Vec<_>>>()
    })?;
    let (start, end) = (runs.iter().map(|it| it.0).min(), runs.iter().map(|it| it.2).max());
    let elapsed = end.zip(start).map(|(end, start)| end - start).context("no thread ran")?;
    let calls: u64 = runs.iter().map(|it| it.1.calls).sum();
    let [p50, p99] = Timing::joint_quantiles(runs.iter().map(|it| &it.1), [0.5, 0.99])?;
    Ok([calls as f64 / elapsed.as_secs_f64(), p50, p99])
}
