//! The same job in one process, as the yardstick for what workers and regions cost.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;

use yonder::{Error, Result};

use crate::input::{Chunk, Splitter};
use crate::job::{compare, fill, map_into, prefix};
use crate::table::Table;
use crate::task::bucket_of;
use crate::{Input, MapReduce, Split};

/// A thread pays no call for a split, so it does best with one that stays in its cache.
const SPLIT_SIZE: usize = 256 << 10;

/// Maps, reduces and sorts on `threads` threads, and calls `each` with the results in order.
pub fn run_in_threads<M, E: From<Error>>(
    job: &M,
    inputs: Vec<Input>,
    threads: usize,
    mut each: impl FnMut(&[u8], &M::Output) -> std::result::Result<(), E>,
) -> std::result::Result<(), E>
where
    M: MapReduce<Value: Send, Output: Send> + Sync,
{
    let names: Vec<_> = inputs.iter().map(|input| input.name().to_owned()).collect();
    let splitter = Mutex::new(Splitter::new(inputs, SPLIT_SIZE, Some(0)));
    let mapped = in_parallel(0..threads, |_| {
        let (mut table, mut chunk) = (Table::default(), Chunk::default());
        let next = |chunk: &mut Chunk| {
            let mut splitter = splitter.lock().unwrap_or_else(PoisonError::into_inner);
            splitter.next(chunk, |byte| job.ends_record(byte))
        };
        while let Some(at) = next(&mut chunk)? {
            let (input, offset) = (at.input, at.offset);
            let split = Split { bytes: chunk.bytes(), input, name: &names[input], offset };
            map_into(job, &split, &mut table)?;
        }
        deal(table, threads)
    })?;
    let mut shares: Vec<_> = (0..threads).map(|_| Vec::new()).collect();
    for hands in mapped {
        shares.iter_mut().zip(hands).for_each(|(share, hand)| share.push(hand));
    }
    let sorted = in_parallel(shares.into_iter(), |share| gather(job, share)?.reduce(job, None))?;
    let mut runs: Vec<_> = sorted
        .iter()
        .map(|run| run.iter().map(|(key, it)| (prefix(key), key, it)).peekable())
        .collect();
    loop {
        let heads = runs.iter_mut().filter_map(|run| Some((*run.peek()?, run)));
        let Some(((_, key, output), run)) = heads.min_by(|a, b| compare(job, a.0, b.0)) else {
            return Ok(());
        };
        each(key, output)?;
        run.next();
    }
}

/// Keys end to end, and each one's length and value.
type Hand<V> = (Vec<u8>, Vec<(usize, V)>);

fn deal<V>(table: Table<V>, count: usize) -> Result<Vec<Hand<V>>> {
    let mut hands: Vec<Hand<V>> = (0..count).map(|_| Hand::default()).collect();
    table.try_for_each(|key, value| {
        let (keys, values) = &mut hands[bucket_of(key) % count];
        keys.extend_from_slice(key);
        values.push((key.len(), value));
        Ok(())
    })?;
    Ok(hands)
}

fn gather<M: MapReduce>(job: &M, hands: Vec<Hand<M::Value>>) -> Result<Table<M::Value>> {
    let mut table = Table::default();
    for (keys, values) in hands {
        fill(job, &mut table, &keys, |out| {
            let mut start = 0;
            for (len, value) in values {
                out.emit(&keys[start..][..len], value);
                start += len;
            }
            Ok(())
        })?;
    }
    Ok(table)
}

fn in_parallel<I: Send, O: Send>(
    items: impl Iterator<Item = I>,
    work: impl Fn(I) -> Result<O> + Sync,
) -> Result<Vec<O>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it))).collect()
    })
}
