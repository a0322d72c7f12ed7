//! The load of reads and writes. A block has one writer, which therefore knows what it must hold.

use std::sync::LazyLock;
use std::time::Duration;

use super::journal::Work;
use super::tables::{BLOCK, TABLES};
use super::worker::Life;
use crate::harness::{MIB, assert_same, noise};

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| noise(1, MIB));

/// Bytes that differ from call to call: mostly a few, and sometimes up to a block.
pub fn random() -> &'static [u8] {
    let len = fastrand::usize(1..=if fastrand::u8(..4) == 0 { BLOCK } else { 2000 });
    &NOISE[fastrand::usize(..MIB - len)..][..len]
}

/// Each write is read back later, perhaps after moves and faults. One that was refused must not
/// show, nor one that was in doubt once that is settled or its client is fenced.
pub fn write_and_read(life: &Life) {
    let start = ((1 + life.worker) * BLOCK) as u64;
    let mut written: [Option<(u64, &[u8])>; TABLES] = [None; TABLES];
    while let Some(tick) = life.tick(Duration::from_millis(200)) {
        let Some(table) = life.tables.get(tick) else { continue };
        let last = &mut written[table.number];
        if let Some((_, expected)) = last.filter(|(identity, _)| *identity == table.identity) {
            let mut found = vec![0xEE; expected.len()];
            if life.attempt(Work::Read, 0, || table.region.read(start, &mut found)).is_ok() {
                assert_same(&found, expected);
            }
        }
        if life.doubts() == 0 && fastrand::bool() {
            let bytes = random();
            match life.attempt(Work::Write, 0, || table.region.write(start, bytes)) {
                Ok(()) => *last = Some((table.identity, bytes)),
                Err(error) if error.may_have_happened() => *last = None,
                Err(_) => {}
            }
        }
    }
}
