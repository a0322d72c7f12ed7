//! What users write.

use std::cmp::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;
use yonder::{Error, ErrorKind, Result};

use crate::MAX_RECORD_LEN;
use crate::table::{Key, Table};

/// A kind of job. A value holds one job's parameters, and is sent to each worker.
///
/// Keys are bytes. Splits are mapped in any order, and again if a worker dies, so these functions
/// should have no other effects. An error or a panic in one ends the job.
///
/// Values travel in postcard, which does not describe them. So no `serde_json::Value`, and none of
/// serde's `untagged`, `tag`, `flatten` or `skip_serializing_if`.
pub trait MapReduce: Serialize + DeserializeOwned + 'static {
    /// The name by which master and workers agree on it. Change it when the types change.
    const KIND: &'static str;
    /// What [`map`](Self::map) emits. To see all of a key's values, make it a `Vec` of them.
    type Value: Serialize + DeserializeOwned;
    /// What [`reduce`](Self::reduce) returns.
    type Output: Serialize + DeserializeOwned;

    /// Whether a split may end after this byte. By default splits are whole lines.
    fn ends_record(&self, byte: u8) -> bool {
        byte == b'\n'
    }

    /// Emits keys and values for some whole records of one input.
    fn map(&self, split: &Split<'_>, out: &mut Emitter<'_, Self>) -> Result<()>;

    /// Folds two values of one key into one. Their order and grouping must not matter to `reduce`.
    fn combine(&self, into: &mut Self::Value, other: Self::Value);

    /// Turns the combination of all a key's values into its result, or with `None` leaves it out.
    fn reduce(&self, key: &[u8], value: Self::Value) -> Result<Option<Self::Output>>;

    /// The order of the results. Those that are equal, as all are by default, go by their keys.
    fn order(&self, _a: &Self::Output, _b: &Self::Output) -> Ordering {
        Ordering::Equal
    }
}

/// Some whole records of one input.
#[derive(Debug)]
#[non_exhaustive]
pub struct Split<'a> {
    /// The records, each with the byte that ends it. An input's last may lack that.
    pub bytes: &'a [u8],
    /// The input's place in the job's list.
    pub input: usize,
    /// The input's name.
    pub name: &'a str,
    /// Where the split starts in the input's text, as [`Input`](crate::Input) has decoded it.
    pub offset: u64,
}

/// Takes what a map emits, and combines it with the key's earlier values.
pub struct Emitter<'a, M: MapReduce> {
    job: &'a M,
    table: &'a mut Table<M::Value>,
    text: &'a [u8],
    /// Short keys with their hashes and values, whose slots are on their way from memory.
    pending: Vec<(u64, Key, M::Value)>,
    too_long: Option<usize>,
}

const BATCH: usize = 128;

impl<M: MapReduce> Emitter<'_, M> {
    /// Adds a value to a key. A key that is a slice of the split is quickest.
    #[inline(always)]
    pub fn emit(&mut self, key: &[u8], value: M::Value) {
        match Key::within(self.text, key) {
            Some(short) => self.emit_short(short, value),
            None => self.emit_other(key, value),
        }
    }

    #[inline(always)]
    fn emit_short(&mut self, key: Key, value: M::Value) {
        self.pending.push((self.table.prepare(key), key, value));
        if self.pending.len() == BATCH {
            self.settle();
        }
    }

    #[inline(never)]
    fn emit_other(&mut self, key: &[u8], value: M::Value) {
        match Key::short(key) {
            Some(short) => self.emit_short(short, value),
            None if key.len() > MAX_RECORD_LEN => self.too_long = Some(key.len()),
            None => self.table.add_long(key, value, |into, other| self.job.combine(into, other)),
        }
    }

    #[inline(never)]
    fn settle(&mut self) {
        for (hash, key, value) in self.pending.drain(..) {
            self.table.add_short(hash, key, value, |into, other| self.job.combine(into, other));
        }
    }
}

/// Adds what `emit` emits to the table. Its keys mostly lie in `text`.
pub fn fill<M: MapReduce>(
    job: &M,
    table: &mut Table<M::Value>,
    text: &[u8],
    emit: impl FnOnce(&mut Emitter<M>) -> Result<()>,
) -> Result<()> {
    let mut emitter =
        Emitter { job, table, text, pending: Vec::with_capacity(BATCH), too_long: None };
    emit(&mut emitter)?;
    emitter.settle();
    emitter.too_long.map_or(Ok(()), |len| {
        let text = format!("a key of {len} bytes is over the limit of {MAX_RECORD_LEN}");
        Err(Error::new(ErrorKind::TooLarge, text))
    })
}

pub fn map_into<M: MapReduce>(job: &M, split: &Split, table: &mut Table<M::Value>) -> Result<()> {
    fill(job, table, split.bytes, |out| job.map(split, out))
}

/// A key's [`prefix`], the key, and its result.
pub type Row<'a, M> = (u64, &'a [u8], &'a <M as MapReduce>::Output);

/// A number that orders most keys as their bytes do, and no two otherwise.
#[inline]
pub fn prefix(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(eight) => u64::from_be_bytes(*eight),
        None => key.iter().rev().fold(0, |rest, byte| u64::from(*byte) << 56 | rest >> 8),
    }
}

#[inline(always)]
pub fn compare<M: MapReduce>(job: &M, a: Row<M>, b: Row<M>) -> Ordering {
    job.order(a.2, b.2).then(a.0.cmp(&b.0)).then_with(|| a.1.cmp(b.1))
}
