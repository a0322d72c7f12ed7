//! The rate of random writes, against the size of the memory that they range over.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use yonder::{Pending, Region};

use super::plan::Plan;
use crate::bench::findings::{Axis, Curve, Findings, Unit};
use crate::bench::meter::Meter;
use crate::bench::pages::{Pages, is_pattern, pattern};
use crate::bench::rig::Rig;

const DEPTH: usize = 64;
const MAX_CHECKED: u64 = 256;
/// Each write starts with its offset, mixed with its run's seed.
const LABEL_LEN: usize = 8;

pub fn run(plan: &Plan) -> Result<Findings> {
    let rig = plan.embedded()?;
    let region = rig.create(plan.last_step())?;
    let zeros = Pages::new(region.size().min(1 << 20) as usize);
    (0..region.size()).step_by(zeros.len()).try_for_each(|offset| region.write(offset, &zeros))?;
    let rate = |span, len| writes_per_s(&rig, &region, span, len, plan.briefly());
    Ok(Findings::of_curve(Curve {
        family: "footprint".into(),
        caption: format!(
            "The rate of random writes, {DEPTH} in flight, against the size of the warm memory \
             that they range over (LITE's figure 5)."
        ),
        name: plan.link.to_string(),
        x: Axis::new("total size", Unit::Bytes),
        y: ["64 B writes", "1 KiB writes"].map(|name| Axis::new(name, Unit::PerSecond)).into(),
        points: plan.sweep(|span| Ok([rate(span, 64)?, rate(span, 1024)?]))?,
    }))
}

/// `span` and `len` are powers of two.
fn writes_per_s(rig: &Rig, region: &Region, span: u64, len: u64, time: Duration) -> Result<f64> {
    let seed = fastrand::u64(..);
    let next_offset = |random: &mut Rng| random.u64(..) & (span - 1) & !(len - 1);
    let random = RefCell::new(Rng::with_seed(seed));
    let start = |mut bytes: Vec<u8>| {
        let offset = next_offset(&mut random.borrow_mut());
        bytes[..LABEL_LEN].copy_from_slice(&(offset ^ seed).to_le_bytes());
        region.write_async(offset, bytes)
    };
    let block = [&[0; LABEL_LEN][..], &pattern(len as usize - LABEL_LEN)].concat();
    let meter = Meter::of_region(rig, region, time)?;
    let (outcome, writes, _) = meter.windowed(vec![block; DEPTH], start, Pending::wait)?;

    let (mut random, mut stored) = (Rng::with_seed(seed), vec![0; len as usize]);
    for offset in (0..writes.min(MAX_CHECKED)).map(|_| next_offset(&mut random)) {
        region.read(offset, &mut stored)?;
        let (label, body) = stored.split_at(LABEL_LEN);
        let intact = label == (offset ^ seed).to_le_bytes() && is_pattern(body);
        ensure!(intact, "the bytes at {offset} are not those written");
    }
    Ok(outcome.laps.calls_per_s() * DEPTH as f64)
}
