//! Keys, and what their values should be.

use anyhow::{Error, Result, anyhow};

pub const KEY_LEN: usize = 8;
/// A value starts with its record's number and version.
pub const MIN_VALUE_LEN: usize = 8;
const FILLER_STARTS: usize = 251;

/// One version of one record, which fixes the bytes of its value.
#[derive(Clone, Copy)]
pub struct Version {
    pub key: [u8; KEY_LEN],
    count: u32,
}

impl Version {
    fn new(record: usize, count: u32) -> Self {
        Self { key: (record as u64).to_le_bytes(), count }
    }

    pub fn record(&self) -> usize {
        u64::from_le_bytes(self.key) as usize
    }

    fn stamp(&self) -> [u8; MIN_VALUE_LEN] {
        (u64::from_le_bytes(self.key) | u64::from(self.count) << 32).to_le_bytes()
    }
}

/// The key.
impl AsRef<[u8]> for Version {
    fn as_ref(&self) -> &[u8] {
        &self.key
    }
}

/// How often each record of a server has been overwritten.
#[derive(Clone)]
pub struct Records(Vec<u32>);

impl Records {
    pub fn new(count: u32) -> Self {
        Self(vec![0; count as usize])
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn current(&self, record: usize) -> Version {
        Version::new(record, self.0[record])
    }

    pub fn all(&self) -> Vec<Version> {
        (0..self.count()).map(|record| self.current(record)).collect()
    }

    /// The record after the last is a new one.
    pub fn write(&mut self, record: usize) -> Version {
        match self.0.get_mut(record) {
            Some(count) => *count = count.wrapping_add(1),
            None => self.0.push(0),
        }
        self.current(record)
    }
}

/// How much of a value to compare.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// Its length, record and version.
    Stamp,
    Whole,
}

/// Makes and checks values of one length.
pub struct Values {
    pub len: usize,
    filler: Vec<u8>,
}

impl Values {
    pub fn new(len: usize) -> Self {
        let mut filler = vec![0; len + FILLER_STARTS];
        fastrand::Rng::with_seed(1).fill(&mut filler);
        Self { len, filler }
    }

    pub fn append(&self, version: &Version, out: &mut Vec<u8>) {
        out.extend_from_slice(&version.stamp());
        out.extend_from_slice(self.body(version));
    }

    #[inline]
    pub fn check(&self, version: &Version, value: Option<&[u8]>, check: Check) -> Result<()> {
        let is_right = value.is_some_and(|value| {
            value.len() == self.len
                && value.first_chunk() == Some(&version.stamp())
                && (check == Check::Stamp || value[MIN_VALUE_LEN..] == *self.body(version))
        });
        if is_right { Ok(()) } else { Err(wrong(version, value.is_some())) }
    }

    /// Differs from one version to the next, so that a mixture of two passes for neither.
    fn body(&self, version: &Version) -> &[u8] {
        let start = (version.record() + version.count as usize) % FILLER_STARTS;
        &self.filler[start..][..self.len - MIN_VALUE_LEN]
    }
}

#[cold]
fn wrong(version: &Version, exists: bool) -> Error {
    let what = if exists { "is not what was last written" } else { "was written, but is missing" };
    anyhow!("record {} {what}", version.record())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_foreign_short_missing_and_torn_values_are_caught() {
        let (values, mut records) = (Values::new(64), Records::new(2));
        let versions = [records.current(0), records.write(1), records.write(0)];
        let [stale, foreign, right] = versions.map(|version| {
            let mut value = Vec::new();
            values.append(&version, &mut value);
            value
        });
        let passes = |value: Option<&[u8]>, check| values.check(&versions[2], value, check).is_ok();
        assert!(passes(Some(&right), Check::Whole));
        for value in [Some(&stale[..]), Some(&foreign), Some(&right[..63]), None] {
            assert!(!passes(value, Check::Stamp));
        }
        assert!(!passes(Some(&[&right[..32], &stale[32..]].concat()), Check::Whole));
    }
}
