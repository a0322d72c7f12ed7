//! What a worker posts in a step: a head, and then its signals.
//!
//! A dense bulletin has all of the worker's signals. A sparse one has, for each that has changed, the
//! vertex's place among the worker's as a `u32`, and the signal. Numbers are little-endian.

use bytemuck::Pod;
use yonder::Result;

use crate::TOTALS;
use crate::wire::malformed;

pub const HEAD_LEN: usize = 64;
/// In place of the number of changes.
const DENSE: u64 = u64::MAX;

#[derive(Debug, Clone, Copy, Default)]
pub struct Head {
    pub step: u64,
    /// How many signals have changed, unless all follow.
    pub changes: Option<u64>,
    /// Whether the worker has vertices left to apply.
    pub is_busy: bool,
    pub totals: [f64; TOTALS],
}

impl Head {
    pub fn encode(&self) -> [u8; HEAD_LEN] {
        let [a, b, c, d] = self.totals.map(f64::to_bits);
        let changes = self.changes.unwrap_or(DENSE);
        bytemuck::cast([self.step, changes, self.is_busy.into(), 0, a, b, c, d])
    }

    /// Decodes the head that a worker with `own` vertices has posted in `step`.
    pub fn decode(bytes: &[u8], step: u64, own: usize) -> Result<Self> {
        let words = bytes.get(..HEAD_LEN).map(bytemuck::pod_read_unaligned::<[u64; 8]>);
        match words {
            Some([posted, changes, is_busy @ 0..2, 0, totals @ ..])
                if posted == step && (changes == DENSE || changes <= own as u64) =>
            {
                let (changes, is_busy) = ((changes != DENSE).then_some(changes), is_busy == 1);
                Ok(Self { step, changes, is_busy, totals: totals.map(f64::from_bits) })
            }
            _ => Err(malformed("worker's post")),
        }
    }
}

pub const fn change_len(signal_len: usize) -> usize {
    4 + signal_len
}

#[inline]
pub fn push_change<S: Pod>(bytes: &mut Vec<u8>, own: u32, signal: &S) {
    bytes.extend_from_slice(&own.to_le_bytes());
    bytes.extend_from_slice(bytemuck::bytes_of(signal));
}

/// Stores changes among one worker's `signals`, and tells of each its place, and the old and new signal.
#[inline]
pub fn take_changes<S: Pod>(
    bytes: &[u8],
    signals: &mut [S],
    mut changed: impl FnMut(u32, [S; 2]) -> Result<()>,
) -> Result<()> {
    for change in bytes.chunks_exact(change_len(size_of::<S>())) {
        let (own, new) = change.split_at(4);
        let (own, new) =
            (bytemuck::pod_read_unaligned::<u32>(own), bytemuck::pod_read_unaligned(new));
        let slot = signals.get_mut(own as usize).ok_or_else(|| malformed("worker's post"))?;
        changed(own, [std::mem::replace(slot, new), new])?;
    }
    Ok(())
}
