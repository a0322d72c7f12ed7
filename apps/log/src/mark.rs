//! The word that starts each cell, and says what has become of it in this lap.
//!
//! | bits | field |
//! |---|---|
//! | 0 to 15 | the count, which a commit raises by 2 |
//! | 16 to 31 | the base, which is set when a record passes through the cell |
//! | 32 to 55 | how many cells back that record starts |
//! | 56 to 63 | [`SKIPPED`], or 0 |
//!
//! Count and base add up to twice the laps in which the cell has been used. So a writer commits by one
//! addition without having seen the word, a region needs no wiping between laps, and no value
//! recurs for a late compare-and-swap to hit. The count comes first, so that a write that was cut
//! off inside the word never leaves a commit.

/// The unit of space: a mark, and the bytes of a record.
pub const CELL: u64 = 64;
/// After this age the fields would overflow, and the region is replaced.
pub const OLDEST: u16 = 32_000;
/// What a writer adds to commit. A durable log takes it in two halves, around the persist.
pub const COMMIT: u64 = 2;
pub const HALF: u64 = 1;
/// Several bits, so that damage is unlikely to set it.
pub const SKIPPED: u64 = 0xA5 << 56;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    /// Free, or reserved by a writer that has yet to finish.
    Empty,
    /// The start of a record that is whole in memory, and perhaps not on the disk.
    Prepared,
    /// The start of a record.
    Committed,
    /// Inside a record, or inside what a writer left that was skipped.
    Inner,
    /// No record will start here in this lap.
    Skipped,
    /// Damaged, torn by the read, or of a later lap.
    Unknown,
}

impl Mark {
    #[inline]
    pub fn of(word: u64, age: u16) -> Self {
        let (count, base) = (word & 0xffff, word >> 16 & 0xffff);
        match (word >> 56, (count + base) as i64 - used(age) as i64) {
            (top, _) if top == SKIPPED >> 56 => Self::Skipped,
            (0, 0) if count == 0 => Self::Inner,
            (0, 0) => Self::Committed,
            (0, -1) => Self::Prepared,
            (0, ..-1) => Self::Empty,
            _ => Self::Unknown,
        }
    }

    pub fn starts_record(self) -> bool {
        matches!(self, Self::Committed | Self::Prepared)
    }
}

fn used(age: u16) -> u64 {
    COMMIT * (u64::from(age) + 1)
}

/// The mark of the cell that is `back` cells into its record.
pub fn inner(back: u64, age: u16) -> u64 {
    back << 32 | used(age) << 16
}

/// How many cells before an inner one its record starts.
pub fn back(word: u64) -> u64 {
    word >> 32 & 0xff_ffff
}

#[inline]
pub fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word that a cell can have at the start of the lap `age`.
    fn histories(age: u16) -> impl Iterator<Item = u64> {
        let since = move |lap: u16| inner(9, lap) + COMMIT * u64::from(age - lap - 1);
        (0..age).map(since).chain([COMMIT * u64::from(age)])
    }

    #[test]
    fn any_history_takes_a_commit_or_a_skip() {
        for age in [0, 1, 127, 128, 300, OLDEST] {
            for old in histories(age) {
                let words = [old, old + HALF, old + COMMIT, (old | SKIPPED) + COMMIT];
                let marks = [Mark::Empty, Mark::Prepared, Mark::Committed, Mark::Skipped];
                assert_eq!(words.map(|word| Mark::of(word, age)), marks);
                assert!(age == 0 || Mark::of(old, age - 1) != Mark::Empty, "a late skip could hit");
            }
        }
    }

    #[test]
    fn a_word_that_is_torn_at_any_byte_starts_no_record() {
        for age in [0, 1, 127, 128, 300, OLDEST] {
            for (old, bytes) in histories(age).flat_map(|old| (1..8).map(move |it| (old, it))) {
                let (new, low) = (inner(70_000, age), (1 << (8 * bytes)) - 1);
                let cut_write = Mark::of(new & low | old & !low, age);
                assert!(matches!(cut_write, Mark::Empty | Mark::Inner), "{old:x} {cut_write:?}");
                assert!(!Mark::of(old & low | new & !low, age).starts_record(), "{old:x}");
            }
        }
    }
}
