//! A batch of scattered ranges, against one range of their total size.

use anyhow::{Result, ensure};
use yonder::{Batch, Region};

use super::plan::{Plan, median_times, timed};
use crate::bench::findings::{Cost, Findings, Target, Unit};
use crate::bench::pages::{Pages, pattern};
use crate::bench::summary::alternate;
use crate::bench::work::Operation;
use crate::units;

const RANGE_LEN: usize = 4096;

const METHOD: &str = "A batch takes every 4 KiB of a warm region once, in random order. Its time \
    includes building it.";

pub fn run(plan: &Plan, operation: Operation) -> Result<Findings> {
    let count = plan.scale.count(100_000) as usize;
    let (rig, len) = (plan.embedded()?, count * RANGE_LEN);
    let mut stage = Stage { region: rig.create(len as u64)?, local: Pages::new(len), operation };
    stage.region.write(0, &stage.local)?;
    let in_order: Vec<_> = (0..count).collect();
    let mut scattered = in_order.clone();
    fastrand::Rng::with_seed(1).shuffle(&mut scattered);
    let pairs = alternate(plan.pairs, |side| {
        let seconds = match side {
            0 => stage.measure(plan, &scattered, |stage| stage.as_batch(&scattered))?,
            _ => stage.measure(plan, &in_order, Stage::as_one_range)?,
        };
        anyhow::Ok(len as f64 / seconds)
    })?;
    let work = format!("{} batch: {} {operation}s of 4 KiB", plan.link, units::count(count as i64));
    let cost = Cost::of_pairs(work, Unit::BytesPerSecond, "one range", &pairs);
    Ok(Findings::of_costs(vec![cost.target(Target::AtLeast(0.8))], METHOD))
}

struct Stage {
    region: Region,
    local: Pages,
    operation: Operation,
}

impl Stage {
    fn as_one_range(&mut self) -> yonder::Result<()> {
        match self.operation {
            Operation::Read => self.region.read(0, &mut self.local),
            _ => self.region.write(0, &self.local),
        }
    }

    fn as_batch(&mut self, places: &[usize]) -> yonder::Result<()> {
        let mut batch = Batch::new();
        for (range, place) in self.local.chunks_mut(RANGE_LEN).zip(places) {
            let offset = (place * RANGE_LEN) as u64;
            match self.operation {
                Operation::Read => batch.read(&self.region, offset, range),
                _ => batch.write(&self.region, offset, range),
            };
        }
        batch.run()
    }

    /// The seconds that `transfer` takes. `places` says where each local range is in the region.
    fn measure(
        &mut self,
        plan: &Plan,
        places: &[usize],
        transfer: impl Fn(&mut Self) -> yonder::Result<()>,
    ) -> Result<f64> {
        // Each range bears its number, counted from one that no earlier run has left behind.
        let (first, body) = (u64::from(fastrand::u32(..)), pattern(RANGE_LEN - 8));
        let label = |index: usize| (first + index as u64).to_le_bytes();
        for (index, range) in self.local.chunks_mut(RANGE_LEN).enumerate() {
            range[..8].copy_from_slice(&label(index));
            range[8..].copy_from_slice(&body);
        }
        let reads = self.operation == Operation::Read;
        if reads {
            self.region.write(0, &self.local)?;
            self.local.fill(0);
        }
        let [seconds] = median_times(plan.seconds, || Ok([timed(|| transfer(self))?.1]))?;
        if !reads {
            self.local.fill(0);
            self.region.read(0, &mut self.local)?;
        }
        for (index, &place) in places.iter().enumerate() {
            let (from, to) = if reads { (place, index) } else { (index, place) };
            let range = &self.local[to * RANGE_LEN..][..RANGE_LEN];
            ensure!(range[..8] == label(from) && range[8..] == *body, "range {to} has wrong bytes");
        }
        Ok(seconds)
    }
}
