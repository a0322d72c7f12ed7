//! A directed graph whose degrees follow a power law, as an edge list of SNAP's kind.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;

use crate::interrupt;

/// Edges for each vertex, as in Graph500.
pub const DEGREE: u64 = 16;
/// Primes above any number of vertices. Multiplying by one shuffles them, so that hubs are strewn
/// over the ids, and those of sources are not those of targets.
const SHUFFLES: [u128; 2] = [2_654_435_761_027, 2_305_843_009_213_693_951];

/// Writes `DEGREE * vertices` edges, ordered by source, with no loops and none twice.
///
/// The vertex of rank *r* has degrees in proportion to *r*^(-2/3), which makes the exponent 2.5.
pub fn write(path: &Path, vertices: u64) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    let (mut rng, size) = (fastrand::Rng::with_seed(vertices), vertices as f64);
    let shuffle =
        |kind: usize, it: u64| (u128::from(it) * SHUFFLES[kind] % vertices as u128) as u64;
    let edges_before = |rank: u64| (DEGREE as f64 * size * (rank as f64 / size).cbrt()) as usize;
    let mut targets = vec![];
    for source in 0..vertices {
        let rank = shuffle(0, source);
        let degree = edges_before(rank + 1) - edges_before(rank);
        targets.clear();
        while targets.len() < degree {
            let ranks = (targets.len()..degree).map(|_| (size * rng.f64().powi(3)) as u64);
            targets.extend(ranks.map(|rank| shuffle(1, rank)).filter(|&it| it != source));
            targets.sort();
            targets.dedup();
        }
        let start = format!("{source}\t");
        for target in &targets {
            out.write_all(start.as_bytes())?;
            writeln!(out, "{target}")?;
        }
        interrupt::check()?;
    }
    Ok(out.flush()?)
}
