//! The benchmarks of read, write and fetch-add.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use yonder::{Atomics, LinkKind, Pending, Region};

use super::meter::Meter;
use super::pages::{Pages, pattern};
use super::rig::Rig;
use super::work::{Operation, Outcome, Work};

/// Where slices are staged, larger ones than this are worth a pool buffer.
const MAX_STAGED: usize = 4096;

pub fn read(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let bench = Bench::new(work, rig, duration)?;
    let (region, pattern) = (&bench.region, pattern(work.size));
    region.write(0, &pattern)?;
    let (outcome, intact) = if bench.uses_slices() {
        let into = &mut *Pages::new(work.size);
        let (outcome, _) =
            bench.meter.blocking(|| region.read(black_box(0), black_box(&mut *into)))?;
        (outcome, *into == *pattern)
    } else {
        // Reads in flight together cannot share a buffer, as writes do.
        let zeros = Pages::new(work.size);
        let buffers = (0..bench.in_flight()).map(|_| rig.buffer(&zeros)).collect::<Result<_>>()?;
        let (outcome, _, buffers) =
            bench.meter.windowed(buffers, |into| region.read_async(0, into), Pending::wait)?;
        (outcome, buffers.iter().all(|buffer| **buffer == *pattern))
    };
    ensure!(intact, "the bytes read are not those in the region");
    Ok(outcome)
}

pub fn write(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let bench = Bench::new(work, rig, duration)?;
    let (region, from) = (&bench.region, &*pattern(work.size));
    let outcome = if bench.uses_slices() {
        bench.meter.blocking(|| region.write(black_box(0), black_box(from)))?.0
    } else {
        let shared = Arc::new(rig.buffer(from)?);
        let slots = vec![shared; bench.in_flight() as usize];
        bench.meter.windowed(slots, |from| region.write_async(0, from), Pending::wait)?.0
    };
    let mut stored = vec![0; work.size];
    region.read(0, &mut stored)?;
    ensure!(stored == from, "the bytes in the region are not those written");
    Ok(outcome)
}

pub fn fetch_add(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let bench = Bench::new(work, rig, duration)?;
    let region = &bench.region;
    let (outcome, adds) = if bench.uses_slices() {
        bench
            .meter
            .blocking(|| region.fetch_add(black_box(0), 1).map(|former| _ = black_box(former)))?
    } else {
        let slots = vec![0; bench.in_flight() as usize];
        let (outcome, adds, _) =
            bench.meter.windowed(slots, |_| region.fetch_add_async(0, 1), Pending::wait)?;
        (outcome, adds)
    };
    let total = region.fetch_add(0, 0)?;
    ensure!(total == adds, "the word holds {total} after {adds} adds of one");
    Ok(outcome)
}

/// A fresh region on the rig's target, and the loops that drive it.
struct Bench<'a> {
    work: &'a Work,
    rig: &'a Rig,
    region: Region,
    meter: Meter<'a>,
}

impl<'a> Bench<'a> {
    fn new(work: &'a Work, rig: &'a Rig, duration: Duration) -> Result<Self> {
        let region = rig.create_with(work.size as u64, work.atomics)?;
        let meter = Meter::of_region(rig, &region, duration)?;
        Ok(Self { work, rig, region, meter })
    }

    /// Whether the processor itself does the work, so that each operation completes at once.
    fn is_direct(&self) -> bool {
        let by_nic =
            self.work.operation == Operation::FetchAdd && self.work.atomics == Atomics::Nic;
        self.meter.link == LinkKind::Shm && !by_nic
    }

    fn in_flight(&self) -> u32 {
        if self.is_direct() { 1 } else { self.work.depth }
    }

    fn uses_slices(&self) -> bool {
        let staged = self.meter.link == LinkKind::Verbs || self.rig.attached;
        self.work.depth == 1 && !(staged && self.work.size > MAX_STAGED)
    }
}
