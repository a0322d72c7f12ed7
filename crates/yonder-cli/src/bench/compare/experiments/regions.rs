//! Reads among very many open regions, against reads within one region as large as all of them.
//!
//! Each word that is read says where to read next. So cache misses cannot overlap and hide, and
//! where the walk ends shows whether every read was right.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, getpid};
use yonder::{Batch, Region};

use super::plan::{Link, Plan};
use crate::bench::findings::{Axis, Cost, Curve, Findings, Point, Target, Unit};
use crate::bench::pages::Pages;
use crate::bench::rig::Rig;
use crate::bench::summary::alternate;
use crate::bench::timing::Timing;
use crate::bench::usage::{descriptors, memory};
use crate::{interrupt, units};

const REGION_LEN: usize = 64;
const CREATORS: usize = 8;
const WRITES_PER_BATCH: usize = 4096;

const METHOD: &str = "Regions hold 64 B each, and each read of 8 B says which to read next. A cache \
    miss is one step of the same walk through plain memory. Metadata is the growth of resident \
    memory while the regions are created, the client's handles included. The pools have room for the \
    regions' bytes beforehand.";

pub fn run(plan: &Plan) -> Result<Findings> {
    let rig = plan.embedded()?;
    let mut stage = Stage::new(&rig, plan.last_step() as usize)?;
    let before = stage.resources()?;
    let (mut points, mut runs) = (Vec::new(), Vec::new());
    for &count in &plan.steps {
        stage.grow_to(count as usize)?;
        runs = match count == plan.last_step() {
            true => stage.measure(plan.pairs, plan.seconds)?,
            false => stage.measure(plan.rounds(), plan.briefly())?,
        };
        points.push(Point::new(count, &without_floor(&runs)));
    }
    let mut costs = time_costs(plan, &runs);
    let work = format!("{} regions: created by {CREATORS} threads", plan.link);
    let rate = plan.last_step() as f64 / stage.creating.as_secs_f64();
    costs.push(Cost::new(work, Unit::PerSecond, [rate]));
    costs.extend(stage.metadata_costs(plan));
    for ((name, before), (_, after)) in before.into_iter().zip(stage.resources()?) {
        let cost = Cost::new(format!("{} regions: {name}", plan.link), Unit::Count, [after]);
        costs.push(cost.beside("before", before).target(Target::AtMost(before)));
    }
    // Closing each would take as long as creating it did. They end with this process.
    mem::forget(stage.regions);
    let curve = Curve {
        family: "regions".into(),
        caption: "The time of a random 8 B read against the number of open regions (LITE's \
            figure 4), beside that in one region as large as all."
            .into(),
        name: plan.link.to_string(),
        x: Axis::new("regions", Unit::Count),
        y: ["time among many", "time in one"].map(|name| Axis::new(name, Unit::Seconds)).into(),
        points,
    };
    Ok(Findings { curves: vec![curve], ..Findings::of_costs(costs, METHOD) })
}

fn without_floor(runs: &[[f64; 3]]) -> Vec<[f64; 2]> {
    runs.iter().map(|&[many, one, _]| [many, one]).collect()
}

fn time_costs(plan: &Plan, runs: &[[f64; 3]]) -> Vec<Cost> {
    let count = units::count(plan.last_step() as i64);
    let work = format!("{} regions: a read among {count}", plan.link);
    let time = Cost::of_pairs(work, Unit::Seconds, "one region", &without_floor(runs));
    if plan.link != Link::Shm {
        return vec![time.target(Target::AtMost(1.1))];
    }
    let misses = runs.iter().map(|[many, one, miss]| (many - one) / miss);
    vec![
        time,
        Cost::new("shm regions: a cache miss".into(), Unit::Seconds, runs.iter().map(|it| it[2])),
        Cost::new("shm regions: more cache misses a read".into(), Unit::Count, misses)
            .target(Target::AtMost(2.0)),
    ]
}

struct Stage<'a> {
    rig: &'a Rig,
    regions: Vec<Region>,
    whole: Region,
    /// The holder's process and the client's.
    sides: [Pid; 2],
    metadata_bytes: [f64; 2],
    creating: Duration,
}

impl<'a> Stage<'a> {
    fn new(rig: &'a Rig, most: usize) -> Result<Self> {
        let whole = rig.create((most * REGION_LEN) as u64)?;
        whole.read(0, &mut [0])?;
        // Pools grow with the bytes held, which is no cost of the number of regions.
        rig.create(whole.size())?.free()?;
        let sides = [rig.daemon(0)?, getpid()];
        Ok(Self {
            rig,
            regions: Vec::with_capacity(most),
            whole,
            sides,
            metadata_bytes: [0.0; 2],
            creating: Duration::ZERO,
        })
    }

    fn resources(&self) -> Result<[(&'static str, f64); 3]> {
        let usage = self.rig.usage(&self.rig.target)?;
        Ok([
            ("pools", usage.pools as f64),
            ("registrations", usage.registrations as f64),
            ("descriptors, both sides", descriptors(&self.sides)? as f64),
        ])
    }

    /// The new regions' own bytes stay untouched here, so all growth in memory is metadata.
    fn grow_to(&mut self, count: usize) -> Result<()> {
        let (rig, missing) = (self.rig, count - self.regions.len());
        let before = [memory(self.sides[0])?, memory(self.sides[1])?];
        let regions = Mutex::new(&mut self.regions);
        let create = |first: usize| {
            (first..missing).step_by(CREATORS).try_for_each(|_| {
                let region = rig.create(REGION_LEN as u64)?;
                regions.lock().ok().context("a thread panicked")?.push(region);
                anyhow::Ok(interrupt::check()?)
            })
        };
        let start = Instant::now();
        thread::scope(|scope| {
            let threads: Vec<_> = (0..CREATORS).map(|it| scope.spawn(move || create(it))).collect();
            threads.into_iter().try_for_each(|it| it.join().ok().context("a thread panicked")?)
        })?;
        self.creating += start.elapsed();
        for ((bytes, side), before) in self.metadata_bytes.iter_mut().zip(self.sides).zip(before) {
            *bytes += memory(side)? - before;
        }
        Ok(())
    }

    fn metadata_costs(&self, plan: &Plan) -> [Cost; 2] {
        let [holder, client] = self.metadata_bytes;
        [("holder", holder), ("client", client)].map(|(side, bytes)| {
            let work = format!("{} regions: the {side}'s metadata for each", plan.link);
            Cost::new(work, Unit::Bytes, [bytes / self.regions.len() as f64])
                .target(Target::Under(300.0))
        })
    }

    /// The seconds of a step among the regions, within the one region, and in plain memory.
    fn measure(&self, pairs: u16, duration: Duration) -> Result<Vec<[f64; 3]>> {
        let mut tour: Vec<_> = (0..self.regions.len()).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut tour);
        let image = &*self.lay_out(&tour)?;
        let (regions, whole) = (self.regions.as_slice(), &self.whole);
        alternate(pairs, |side| match side {
            0 => walk(&tour, duration, |at, word| regions[at].read(0, word)),
            1 => walk(&tour, duration, |at, word| whole.read((at * REGION_LEN) as u64, word)),
            _ => walk(&tour, duration / 3, |at, word| {
                word.copy_from_slice(&image[at * REGION_LEN..][..8]);
                Ok(())
            }),
        })
    }

    /// Writes each stop's successor everywhere, and returns the copy in plain memory.
    fn lay_out(&self, tour: &[usize]) -> Result<Pages> {
        let mut image = Pages::new(tour.len() * REGION_LEN);
        for (&at, &next) in tour.iter().zip(tour.iter().cycle().skip(1)) {
            image[at * REGION_LEN..][..8].copy_from_slice(&(next as u64).to_le_bytes());
        }
        self.whole.write(0, &image)?;
        let mut writes = self.regions.iter().zip(image.chunks(REGION_LEN));
        while writes.len() > 0 {
            let mut batch = Batch::new();
            for (region, bytes) in writes.by_ref().take(WRITES_PER_BATCH) {
                batch.write(region, 0, bytes);
            }
            batch.run()?;
        }
        Ok(image)
    }
}

/// Returns the seconds of one step.
fn walk(
    tour: &[usize],
    duration: Duration,
    read: impl Fn(usize, &mut [u8; 8]) -> yonder::Result<()>,
) -> Result<f64> {
    // A slow link gets only part of the way round, and must not find that part cached.
    let start = fastrand::usize(..tour.len());
    let (mut at, mut word, stops) = (tour[start], [0; 8], tour.len());
    let timing = Timing::of(duration, || {
        read(at, &mut word)?;
        at = u64::from_le_bytes(word) as usize;
        ensure!(at < stops, "the bytes read are not those written");
        Ok(())
    })?;
    let expected = tour[(start + timing.calls as usize) % stops];
    ensure!(at == expected, "the reads led to region {at}, not {expected}");
    Ok(1.0 / timing.calls_per_s())
}
