//! Generated text, whose vocabulary keeps growing with its length as a language's does.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;

use anyhow::Result;
use fastrand::Rng;

use crate::interrupt;

const BLOCK: u64 = 1 << 20;
/// Frequencies fall as 1 / rank up to here, and as rank ^ -(1 + `TAIL`) beyond.
const COMMON: f64 = 8000.0;
const TAIL: f64 = 0.75;

/// Writes the same `size` bytes every time.
pub fn write(path: &Path, size: u64, threads: usize) -> Result<()> {
    let file = File::create(path)?;
    let write_share = |first: u64| {
        for block in (first..size.div_ceil(BLOCK)).step_by(threads) {
            interrupt::check()?;
            let len = BLOCK.min(size - block * BLOCK) as usize;
            file.write_all_at(&lines(Rng::with_seed(block), len), block * BLOCK)?;
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let shares = (0..threads as u64).map(|first| scope.spawn(move || write_share(first)));
        let shares: Vec<_> = shares.collect();
        shares.into_iter().try_for_each(|share| share.join().expect("writing does not panic"))
    })?;
    // Otherwise the kernel would write it out during the runs.
    Ok(file.sync_all()?)
}

fn lines(mut random: Rng, len: usize) -> Vec<u8> {
    let mut text = Vec::with_capacity(len + 64);
    while text.len() < len {
        spell(rank(random.f64()), &mut text);
        text.push(if random.u8(..12) == 0 { b'\n' } else { b' ' });
    }
    text.truncate(len - 1);
    text.push(b'\n');
    text
}

fn rank(quantile: f64) -> u64 {
    let head = COMMON.ln();
    match quantile * (head + 1.0 / TAIL) {
        mass if mass < head => mass.exp() as u64,
        mass => (COMMON * (1.0 - (mass - head) * TAIL).powf(-1.0 / TAIL)) as u64,
    }
}

/// A rank's own letters and some more, so that rarer words are longer.
fn spell(rank: u64, text: &mut Vec<u8>) {
    let (mut letters, mut rest) = (Rng::with_seed(rank), rank);
    for _ in 0..letters.u32(1..=2 + rank.max(1).ilog2() / 2) {
        text.push(letters.u8(b'a'..=b'z'));
    }
    while rest > 0 {
        text.push(b'a' + (rest % 26) as u8);
        rest /= 26;
    }
}
