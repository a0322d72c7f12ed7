//! What creating, opening and freeing a region cost, against its size.

use std::time::Duration;

use anyhow::{Result, ensure};
use yonder::RegionOptions;

use super::plan::{Plan, median_times, timed};
use crate::bench::findings::{Axis, Cost, Curve, Findings, Target, Unit};
use crate::bench::pages::pattern;
use crate::bench::rig::Rig;
use crate::bench::summary::alternate;
use crate::units;

const SMALL: u64 = 4096;
const CHUNK: u64 = 1 << 20;

const METHOD: &str = "A pool is warm once it has held a region of that size. Creating touches no \
    page, while a cycle of create, write and free pays for page faults and zeroing.";

pub fn creation(plan: &Plan) -> Result<Findings> {
    let (rig, large) = (plan.embedded()?, plan.scale.bytes(1 << 30));
    let mut sizes = vec![SMALL, CHUNK.min(large), large];
    sizes.dedup();
    let chunk = pattern(CHUNK.min(large) as usize);
    cycle(&rig, large, &chunk)?;
    let pairs = alternate(plan.pairs, |side| {
        let [seconds] = median_times(plan.seconds, || {
            let (region, time) = timed(|| rig.create([large, SMALL][side]))?;
            ensure!(region.is_mapped(), "the new region is not mapped");
            region.free()?;
            Ok([time])
        })?;
        anyhow::Ok(seconds)
    })?;
    let work = format!("create and map {}", units::size(large));
    let mut costs =
        vec![Cost::of_pairs(work, Unit::Seconds, "4 KiB", &pairs).target(Target::AtMost(2.0))];
    for size in sizes {
        let run = |_| Ok(median_times(plan.briefly(), || Ok([cycle(&rig, size, &chunk)?]))?[0]);
        let times = (0..plan.rounds()).map(run).collect::<Result<Vec<_>>>()?;
        let work = format!("create, write and free {}", units::size(size));
        costs.push(Cost::new(work, Unit::BytesPerSecond, times.iter().map(|it| size as f64 / it)));
    }
    Ok(Findings::of_costs(costs, METHOD))
}

/// The time to create a region, write all of it and free it.
fn cycle(rig: &Rig, size: u64, chunk: &[u8]) -> Result<Duration> {
    let chunk = &chunk[..chunk.len().min(size as usize)];
    let (mut before, mut after) = ([1; 8], [0; 8]);
    let ((), time) = timed(|| {
        let region = rig.create(size)?;
        region.read(0, &mut before)?;
        (0..size).step_by(chunk.len()).try_for_each(|offset| region.write(offset, chunk))?;
        region.read(size - 8, &mut after)?;
        anyhow::Ok(region.free()?)
    })?;
    ensure!(before == [0; 8], "a new region does not read as zeros");
    ensure!(chunk.ends_with(&after), "the bytes in the region are not those written");
    Ok(time)
}

pub fn curve(plan: &Plan) -> Result<Findings> {
    let rig = plan.attached()?;
    let (other, options) = (rig.another_client()?, RegionOptions::named("life").on([&rig.target]));
    let life = |size: u64| {
        let (region, create) = timed(|| rig.client.create_with(size, &options))?;
        let (opened, open) = timed(|| other.open("life"))?;
        region.fetch_add(size - 8, size)?;
        ensure!(opened.fetch_add(size - 8, 0)? == size, "the region opened is not that created");
        drop(opened);
        Ok([create, open, timed(|| region.free())?.1])
    };
    life(plan.last_step())?;
    Ok(Findings::of_curve(Curve {
        family: "lifecycle".into(),
        caption: "The life of a named region on another daemon, for attached clients (LITE's \
            figure 8). One word of it is touched."
            .into(),
        name: plan.link.to_string(),
        x: Axis::new("size", Unit::Bytes),
        y: ["create", "open", "free"].map(|name| Axis::new(name, Unit::Seconds)).into(),
        points: plan.sweep(|size| median_times(plan.briefly(), || life(size)))?,
    }))
}
