//! The benchmark of a lock that nobody else wants.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use yonder::{Lock, RegionOptions};

use super::meter::Meter;
use super::rig::Rig;
use super::work::Outcome;

/// Enough to find a lock on any one of a few dozen daemons.
const MAX_NAMES: u32 = 512;

pub fn uncontended(rig: &Rig, duration: Duration) -> Result<Outcome> {
    // A lock's word is reached as any other memory of its home is.
    let beside = rig.client.create_with(8, &RegionOptions::new().on([&rig.target]))?;
    let meter = Meter::of_region(rig, &beside, duration)?;
    let lock = homed_on_target(rig)?;
    let first = lock.acquire()?.fencing_number();
    let (outcome, grants) = meter.blocking(|| lock.acquire()?.release())?;
    let guard = lock.acquire()?;
    let last = guard.fencing_number();
    ensure!(
        last > first + grants,
        "{grants} grants took the fencing number from {first} to {last}"
    );
    guard.release()?;
    Ok(outcome)
}

/// A lock's home follows from its name.
fn homed_on_target(rig: &Rig) -> Result<Lock> {
    for index in 0..MAX_NAMES {
        let lock = rig.client.lock(&format!("bench-{}-{index}", rig.client.id()))?;
        if lock.home() == rig.target {
            return Ok(lock);
        }
    }
    bail!("none of {MAX_NAMES} locks had its home on {}; choose another --on", rig.target)
}
