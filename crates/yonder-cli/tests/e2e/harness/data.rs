//! Bytes to store, and ways to read them back.

use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use yonder::Region;

use super::notice;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// One of many generators, all of which follow from `YONDER_TEST_SEED`.
pub fn rng(stream: u64) -> Rng {
    let seed = env::var("YONDER_TEST_SEED")
        .map_or(0, |seed| seed.parse::<u64>().expect("YONDER_TEST_SEED must be a number"));
    Rng::with_seed(seed.rotate_left(32) ^ stream)
}

/// Bytes with no pattern, so that a misplaced copy shows. Equal arguments give equal bytes.
pub fn noise(stream: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng(stream).fill(&mut bytes);
    bytes
}

/// A real book if `YONDER_TEST_DATA` is set, and otherwise made-up text of a similar size.
pub fn book() -> Vec<u8> {
    const BOOK: &str = "text/moby-dick-2701-0.txt";
    if let Some(data) = env::var_os("YONDER_TEST_DATA") {
        let path = Path::new(&data).join(BOOK);
        return fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    notice(&format!("YONDER_TEST_DATA is not set, so generated text stands in for {BOOK}"));
    let mut rng = rng(2701);
    (0..1_234_567).map(|_| if rng.u8(..6) == 0 { b' ' } else { rng.u8(b'a'..=b'z') }).collect()
}

/// All of a region's bytes.
#[track_caller]
pub fn contents(region: &Region) -> Vec<u8> {
    // Not zeros, or a read that did nothing would pass for one of fresh memory.
    let mut bytes = vec![0xEE; region.size() as usize];
    region.read(0, &mut bytes).unwrap();
    bytes
}

/// The atomic word at `offset` in `bytes`.
pub fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(bytes[offset..offset + 8].try_into().unwrap())
}
