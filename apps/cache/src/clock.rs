//! Time by the wall clock, since items take their times along to other hosts.

use std::time::{SystemTime, UNIX_EPOCH};

/// A larger expiry is a date, and not a number of seconds from now.
const LONGEST_RELATIVE: i64 = 30 * 24 * 60 * 60;

/// One reading, which serves all the requests that came together.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub seconds: u32,
    pub micros: u64,
}

impl Now {
    pub fn read() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::at(since.as_micros() as u64)
    }

    pub fn at(micros: u64) -> Self {
        Self { seconds: (micros / 1_000_000) as u32, micros }
    }

    pub fn millis(self) -> u64 {
        self.micros / 1000
    }

    /// The date that a client's expiry stands for. Zero is never.
    pub fn expiry(self, exptime: i64) -> u32 {
        match exptime {
            ..0 => 1,
            0 => 0,
            1..=LONGEST_RELATIVE => self.seconds.saturating_add(exptime as u32),
            _ => u32::try_from(exptime).unwrap_or(u32::MAX),
        }
    }

    pub fn has_reached(self, date: u32) -> bool {
        date != 0 && date <= self.seconds
    }
}
