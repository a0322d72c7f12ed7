//! The benchmarks of read, write and fetch-add.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yonder::{Atomics, Buffer, LinkKind, Pending, Region, RegionOptions, Transport};

use super::pages::Pages;
use super::rig::Rig;
use super::timing::Timing;
use super::work::{Operation, Outcome, Work};

/// Where slices are staged, larger ones than this are worth a pool buffer.
const MAX_STAGED: usize = 4096;

pub fn read(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let bench = Bench::new(work, rig, duration)?;
    let (region, pattern) = (&bench.region, pattern(work.size));
    region.write(0, &pattern)?;
    let (outcome, intact) = if bench.uses_slices() {
        let into = &mut *Pages::new(work.size);
        let (outcome, _) = bench.blocking(|| region.read(black_box(0), black_box(&mut *into)))?;
        (outcome, *into == *pattern)
    } else {
        // Reads in flight together cannot share a buffer, as writes do.
        let zeros = Pages::new(work.size);
        let buffers =
            (0..bench.in_flight()).map(|_| bench.buffer(&zeros)).collect::<Result<_>>()?;
        let (outcome, _, buffers) = bench.windowed(buffers, |into| region.read_async(0, into))?;
        (outcome, buffers.iter().all(|buffer| **buffer == *pattern))
    };
    ensure!(intact, "the bytes read are not those in the region");
    Ok(outcome)
}

pub fn write(work: &Work, rig: &Rig, duration: Duration) -> Result<Outcome> {
    let bench = Bench::new(work, rig, duration)?;
    let (region, from) = (&bench.region, &*pattern(work.size));
    let outcome = if bench.uses_slices() {
        bench.blocking(|| region.write(black_box(0), black_box(from)))?.0
    } else {
        let shared = Arc::new(bench.buffer(from)?);
        let slots = vec![shared; bench.in_flight() as usize];
        bench.windowed(slots, |from| region.write_async(0, from))?.0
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
        bench.blocking(|| region.fetch_add(black_box(0), 1).map(|former| _ = black_box(former)))?
    } else {
        let slots = vec![0; bench.in_flight() as usize];
        let (outcome, adds, _) = bench.windowed(slots, |_| region.fetch_add_async(0, 1))?;
        (outcome, adds)
    };
    let total = region.fetch_add(0, 0)?;
    ensure!(total == adds, "the word holds {total} after {adds} adds of one");
    Ok(outcome)
}

/// Bytes with no zero among them, and a period that no page size shares.
fn pattern(len: usize) -> Pages {
    let mut pages = Pages::new(len);
    pages.iter_mut().zip((1..=251).cycle()).for_each(|(byte, value)| *byte = value);
    pages
}

/// A fresh region on the rig's target, and the loops that drive it.
struct Bench<'a> {
    work: &'a Work,
    rig: &'a Rig,
    duration: Duration,
    region: Region,
    link: LinkKind,
    encrypted: bool,
}

impl<'a> Bench<'a> {
    fn new(work: &'a Work, rig: &'a Rig, duration: Duration) -> Result<Self> {
        let target = rig.target.as_str();
        let options = RegionOptions::new().on([target]).atomics(work.atomics);
        let region = rig.client.create_with(work.size as u64, &options)?;
        // Connects, or says why it can't, so that the placement names the link in use.
        region.read(0, &mut [0])?;
        let extent = region.placement().into_iter().next();
        let route = extent.and_then(|extent| Some((extent.link?, extent.encrypted)));
        let (link, encrypted) = route.with_context(|| format!("node {target} is unreachable"))?;
        ensure!(
            rig.transport == Transport::Auto || rig.transport.to_string() == link.to_string(),
            "{} reaches {target} over {link}, not {}; leave out --transport, or choose another --via",
            rig.client.node_name(),
            rig.transport,
        );
        Ok(Self { work, rig, duration, region, link, encrypted })
    }

    /// Whether the processor itself does the work, so that each operation completes at once.
    fn is_direct(&self) -> bool {
        let by_nic =
            self.work.operation == Operation::FetchAdd && self.work.atomics == Atomics::Nic;
        self.link == LinkKind::Shm && !by_nic
    }

    fn in_flight(&self) -> u32 {
        if self.is_direct() { 1 } else { self.work.depth }
    }

    fn uses_slices(&self) -> bool {
        let staged = self.link == LinkKind::Verbs || self.rig.attached;
        self.work.depth == 1 && !(staged && self.work.size > MAX_STAGED)
    }

    fn buffer(&self, contents: &[u8]) -> Result<Buffer> {
        let mut buffer = self.rig.client.buffer(contents.len())?;
        buffer.copy_from_slice(contents);
        Ok(buffer)
    }

    /// Times one call after another. Also returns how many were made.
    fn blocking(&self, call: impl FnMut() -> yonder::Result<()>) -> Result<(Outcome, u64)> {
        let before = self.work_requests();
        let laps = Timing::of(self.duration, call)?;
        let operations = laps.calls;
        Ok((self.outcome(laps, operations, before), operations))
    }

    /// Keeps an operation in flight on each of `slots`, starting the next as the oldest ends.
    /// Also returns how many were made, and the slots.
    fn windowed<T: Send + Unpin + 'static>(
        &self,
        slots: Vec<T>,
        start: impl Fn(T) -> Pending<T>,
    ) -> Result<(Outcome, u64, Vec<T>)> {
        let before = self.work_requests();
        let mut window: VecDeque<_> = slots.into_iter().map(&start).collect();
        let depth = window.len();
        let laps = Timing::of(self.duration, || {
            for _ in 0..depth {
                if let Some(oldest) = window.pop_front() {
                    window.push_back(start(black_box(oldest.wait()?)));
                }
            }
            Ok::<_, yonder::Error>(())
        })?;
        let slots = window.into_iter().map(Pending::wait).collect::<Result<_, _>>();
        let slots = slots.map_err(yonder::Error::from)?;
        let operations = (laps.calls + 1) * depth as u64;
        Ok((self.outcome(laps, operations, before), operations, slots))
    }

    fn work_requests(&self) -> Option<u64> {
        (self.link == LinkKind::Verbs).then(|| self.rig.work_requests())?
    }

    fn outcome(&self, laps: Timing, operations: u64, requests_before: Option<u64>) -> Outcome {
        let requests = requests_before.and_then(|before| self.work_requests()?.checked_sub(before));
        Outcome {
            link: self.link,
            encrypted: self.encrypted,
            laps,
            in_flight: self.in_flight(),
            work_requests_per_op: requests.map(|requests| requests as f64 / operations as f64),
        }
    }
}
