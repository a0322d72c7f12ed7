//! The map that migrates, and its speed beside the standard library's.

use std::time::Instant;

use anyhow::{Result, ensure};
use yonder_segment::{Arena, ByteString, Migratable};

use crate::bench::findings::{Cost, Target, Unit};
use crate::bench::rig::Rig;
use crate::bench::summary::alternate;

pub type Map = Migratable<yonder_segment::HashMap<u64, ByteString>>;
type Ordinary = std::collections::HashMap<u64, Vec<u8>>;

/// A million in 256 MiB.
pub fn entries_in(size: usize) -> u64 {
    (size as u64 * 1_000_000) >> 28
}

fn value_of(key: u64) -> [u8; 128] {
    let mut value = [key as u8; 128];
    value[..8].copy_from_slice(&(!key).to_le_bytes());
    value
}

/// The key that a value belongs to.
#[inline]
pub fn key_of(value: &[u8]) -> Option<u64> {
    Some(!u64::from_le_bytes(*value.first_chunk()?))
}

pub fn fill(arena: &Arena, size: usize) -> Result<Map> {
    let mut map: Map = arena.create(&format!("bench-{}", fastrand::u64(..)), size)?;
    let mut edit = map.edit();
    edit.reserve(entries_in(size) as usize)?;
    for key in 0..entries_in(size) {
        edit.insert(&key, &value_of(key))?;
    }
    Ok(map)
}

fn fill_ordinary(entries: u64) -> Ordinary {
    let mut map = Ordinary::with_capacity(entries as usize);
    map.extend((0..entries).map(|key| (key, value_of(key).to_vec())));
    map
}

pub fn check(map: &Map, entries: u64) -> Result<()> {
    let is_right = |key| map.get(&key).is_some_and(|value| **value == value_of(key));
    ensure!(
        map.len() as u64 == entries && (0..entries).all(is_right),
        "the map has changed on its way"
    );
    Ok(())
}

/// Replacing every entry of a full map, so that neither side pays for the first touch of its memory.
pub fn inserts(rig: &Rig, size: usize, rounds: u16) -> Result<Cost> {
    let (mut map, entries) = (fill(&Arena::open(&rig.client)?, size)?, entries_in(size));
    let (mut edit, mut ordinary) = (map.edit(), fill_ordinary(entries));
    let pairs = alternate(rounds, |side| match side {
        0 => time(entries, |key| {
            edit.remove(&key) && edit.insert(&key, &value_of(key)).unwrap_or(false)
        }),
        _ => time(entries, |key| {
            ordinary.remove(&key).is_some()
                && ordinary.insert(key, value_of(key).to_vec()).is_none()
        }),
    })?;
    Ok(beside_ordinary("a removal and an insertion".into(), &pairs))
}

pub fn gets(map: &Map, when: &str, rounds: u16) -> Result<Cost> {
    let (map, entries) = (&**map, map.len() as u64);
    let ordinary = fill_ordinary(entries);
    let pairs = alternate(rounds, |side| match side {
        0 => time(entries, |key| map.get(&key).and_then(|value| key_of(value)) == Some(key)),
        _ => time(entries, |key| ordinary.get(&key).and_then(|value| key_of(value)) == Some(key)),
    })?;
    Ok(beside_ordinary(format!("a get, {when} a migration"), &pairs))
}

fn beside_ordinary(name: String, pairs: &[[f64; 2]]) -> Cost {
    Cost::of_pairs(name, Unit::Seconds, "std's HashMap", pairs).target(Target::AtMost(1.05))
}

/// The seconds that `work` takes for a random key.
fn time(entries: u64, mut work: impl FnMut(u64) -> bool) -> Result<f64> {
    crate::interrupt::check()?;
    let (mut rng, start) = (fastrand::Rng::with_seed(1), Instant::now());
    ensure!((0..entries).all(|_| work(rng.u64(..entries))), "a map has lost an entry");
    Ok(start.elapsed().as_secs_f64() / entries as f64)
}
