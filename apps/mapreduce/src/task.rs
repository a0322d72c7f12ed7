//! What a master asks of its workers. Regions go by their labels within the job.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Keys are dealt into this many buckets, and a reduce task takes a run of them.
pub const BUCKETS: usize = 256;
/// Part of every job's kind, so that releases whose formats differ refuse each other.
const VERSION: u8 = 1;

pub fn kind<M: crate::MapReduce>() -> String {
    format!("mapreduce.{VERSION}:{}", M::KIND)
}

/// The same in every process, on any processor.
#[inline]
pub fn bucket_of(key: &[u8]) -> usize {
    xxhash_rust::xxh3::xxh3_64(key) as usize % BUCKETS
}

#[derive(Serialize, Deserialize)]
pub struct Setup<M> {
    pub job: M,
    pub limit: Option<u64>,
    pub table_size: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Maps a split into the worker's table, and flushes that if it is full.
    Map { split: Piece, input: usize, name: String, offset: u64 },
    /// Publishes the table as records, bucket by bucket, and may combine that with earlier ones.
    Flush,
    /// Publishes sorted results, as blocks of whole records.
    Reduce { pieces: Vec<Piece> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub label: String,
    pub range: Range<u64>,
}

/// After a reduce, its results if there are any. After a map or flush, all the output of the worker's
/// maps so far, or nothing if that has not changed.
pub type Answer = Vec<Published>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub label: String,
    /// The length of each bucket or block.
    pub lens: Vec<u64>,
}

impl Published {
    pub fn piece(&self, buckets: Range<usize>) -> Piece {
        let before = |end| self.lens.iter().take(end).fold(0u64, |sum, len| sum.wrapping_add(*len));
        Piece { label: self.label.clone(), range: before(buckets.start)..before(buckets.end) }
    }
}

/// Where these buckets lie in the maps' output.
pub fn pieces<'a>(
    parts: impl IntoIterator<Item = &'a Published>,
    buckets: &Range<usize>,
) -> Vec<Piece> {
    let pieces = parts.into_iter().map(|part| part.piece(buckets.clone()));
    pieces.filter(|piece| !piece.range.is_empty()).collect()
}

pub fn size<'a>(parts: impl IntoIterator<Item = &'a Published>) -> u64 {
    parts.into_iter().flat_map(|part| &part.lens).fold(0, |sum, len| sum.saturating_add(*len))
}

/// All the buckets, in `count` even runs, or singly if there are fewer.
pub fn shares(count: usize) -> impl Iterator<Item = Range<usize>> {
    let count = count.min(BUCKETS);
    (0..count).map(move |share| share * BUCKETS / count..(share + 1) * BUCKETS / count)
}
