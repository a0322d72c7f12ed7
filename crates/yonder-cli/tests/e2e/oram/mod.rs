//! ORAM on real holders. Its crate's own tests fail each step, on a mock.

mod bench;
mod blocks;
mod failures;
mod privacy;

use std::path::{Path, PathBuf};

use yonder::{Client, RegionOptions};
use yonder_oram::{Oram, OramOptions};

use crate::harness::*;

const BLOCKS: u64 = 64;
const SIZE: usize = 16;

/// As docs/oram.md gives them for such an ORAM.
const LEAVES: usize = 16;
const LEVELS: usize = 5;
const BUCKETS: usize = 2 * LEAVES - 1;
const HEADER_LEN: usize = 64;
const SLOT_LEN: usize = SIZE + 16;
const BUCKET_LEN: usize = 4 * SLOT_LEN;

fn share(one_sided_share: f64) -> OramOptions {
    let mut options = OramOptions::default();
    options.one_sided_share = one_sided_share;
    options
}

fn share_even_over_tcp(one_sided_share: f64) -> OramOptions {
    let mut options = share(one_sided_share);
    options.one_sided_over_tcp = true;
    options
}

fn on_n2() -> RegionOptions {
    RegionOptions::named("vault").on(["n2"])
}

fn state_path(scratch: &Scratch) -> PathBuf {
    scratch.path("vault.oram")
}

#[track_caller]
fn create(client: &Client, path: &Path, region: &RegionOptions, options: &OramOptions) -> Oram {
    Oram::create(client, path, region, BLOCKS, SIZE, options).unwrap()
}

fn put(oram: &mut Oram, block: u64, value: u64) -> yonder::Result<()> {
    oram.write(block, &u128::from(value).to_le_bytes())
}

fn get(oram: &mut Oram, block: u64) -> yonder::Result<u64> {
    let mut bytes = [0xEE; SIZE];
    oram.read(block, &mut bytes).map(|()| u128::from_le_bytes(bytes).try_into().unwrap())
}

/// Sets each block to its number plus `base`, and returns those values.
#[track_caller]
fn fill(oram: &mut Oram, base: u64) -> Vec<u64> {
    (0..BLOCKS).for_each(|block| put(oram, block, base + block).unwrap());
    (base..base + BLOCKS).collect()
}

#[track_caller]
fn values(oram: &mut Oram) -> Vec<u64> {
    (0..BLOCKS).map(|block| get(oram, block).unwrap()).collect()
}
