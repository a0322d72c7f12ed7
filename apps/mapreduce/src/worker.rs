//! A worker's side of a job.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem;

use serde::Serialize;
use yonder::{Region, Result};
use yonder_workers::{Context, Handler, Worker};

use crate::job::{fill, map_into};
use crate::table::Table;
use crate::task::{self, Answer, BUCKETS, Piece, Published, Setup, Task};
use crate::{MapReduce, Split, record, regions};

/// The master holds one block of each reduce task's results while it merges them.
const BLOCK: usize = 128 << 10;
/// Long records come in regions of their own, whose handles would otherwise pile up.
const MAX_OPEN: usize = 256;

/// Lets a worker run jobs of the kind `M`.
pub fn register<M: MapReduce>(worker: &mut Worker) {
    worker.register(&task::kind::<M>(), |setup: Setup<M>, _| {
        let (table, reader) = Default::default();
        Ok(State { setup, table, reader, mapped: 0, parts: Vec::new(), published: 0 })
    });
}

struct State<M: MapReduce> {
    setup: Setup<M>,
    table: Table<M::Value>,
    reader: Reader,
    /// The bytes of input that have gone into the table.
    mapped: usize,
    /// The output of this worker's maps so far.
    parts: Vec<Published>,
    published: u64,
}

impl<M: MapReduce> Handler for State<M> {
    type Task = Task;
    type Answer = Answer;

    fn run(&mut self, task: Task, context: &Context) -> Result<Answer> {
        match task {
            Task::Map { split, input, name, offset } => {
                let bytes = self.reader.read(&split, context)?;
                let split = Split { bytes, input, name: &name, offset };
                map_into(&self.setup.job, &split, &mut self.table).map_err(|cause| {
                    cause.context(format_args!("cannot map the split of {name:?} at byte {offset}"))
                })?;
                self.mapped += bytes.len();
                if self.is_full() { self.flush(context, true) } else { Ok(Vec::new()) }
            }
            Task::Flush => self.flush(context, false),
            Task::Reduce { pieces } => self.reduce(&pieces, context),
        }
    }
}

impl<M: MapReduce> State<M> {
    fn is_full(&self) -> bool {
        // What values own cannot be seen, so the input that they came from stands for it.
        let owned = if mem::needs_drop::<M::Value>() { self.mapped } else { 0 };
        self.table.footprint() + owned > self.setup.table_size
    }

    fn flush(&mut self, context: &Context, more_may_come: bool) -> Result<Answer> {
        self.mapped = 0;
        let table = mem::take(&mut self.table);
        self.publish_table(table, context)?;
        if more_may_come && self.parts.len() > 1 && self.would_halve(context)? {
            self.compact(context)?;
        }
        Ok(self.parts.clone())
    }

    fn publish_table(&mut self, table: Table<M::Value>, context: &Context) -> Result<()> {
        let part = self.publish(deal(table)?, "the maps' output", context)?;
        self.parts.extend(part);
        Ok(())
    }

    /// Whether combining the parts would halve them, as their largest bucket shows.
    fn would_halve(&mut self, context: &Context) -> Result<bool> {
        let size = |bucket: usize| self.parts.iter().map(|part| part.lens[bucket]).sum::<u64>();
        let (size, bucket) = (0..BUCKETS).map(|at| (size(at), at)).max().unwrap_or_default();
        let sample = self.combine(&task::pieces(&self.parts, &(bucket..bucket + 1)), context)?;
        Ok(2 * deal(sample)?[bucket].len() as u64 <= size)
    }

    /// Combines the parts, which would otherwise grow with the input even if no key were new.
    fn compact(&mut self, context: &Context) -> Result<()> {
        let old = mem::take(&mut self.parts);
        // A table takes several times the bytes of its records.
        let count = task::size(&old).div_ceil((self.setup.table_size as u64 / 4).max(1));
        for buckets in task::shares(count as usize) {
            let table = self.combine(&task::pieces(&old, &buckets), context)?;
            self.publish_table(table, context)?;
        }
        self.reader.open.clear();
        old.iter().try_for_each(|part| context.client().free(&context.region_name(&part.label)))
    }

    fn combine(&mut self, pieces: &[Piece], context: &Context) -> Result<Table<M::Value>> {
        let mut table = Table::default();
        for piece in pieces {
            context.check()?;
            let mut bytes = self.reader.read(piece, context)?;
            fill(&self.setup.job, &mut table, bytes, |out| {
                while !bytes.is_empty() {
                    let (key, value, rest) = record::take(bytes)?;
                    out.emit(key, value);
                    bytes = rest;
                }
                Ok(())
            })?;
            self.reader.done_with(piece);
        }
        Ok(table)
    }

    fn reduce(&mut self, pieces: &[Piece], context: &Context) -> Result<Answer> {
        let table = self.combine(pieces, context)?;
        let (mut blocks, mut block) = (Vec::new(), Vec::new());
        for (key, output) in table.reduce(&self.setup.job, self.setup.limit)?.iter() {
            if block.len() >= BLOCK {
                blocks.push(mem::take(&mut block));
            }
            record::push(&mut block, key, output)?;
        }
        blocks.push(block);
        Ok(self.publish(blocks, "the results", context)?.into_iter().collect())
    }

    fn publish(
        &mut self,
        pieces: Vec<Vec<u8>>,
        what: &str,
        context: &Context,
    ) -> Result<Option<Published>> {
        if pieces.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        self.published += 1;
        let label = format!("out.{}.{}", context.index(), self.published);
        let lens = pieces.iter().map(|piece| piece.len() as u64).collect();
        regions::publish(context.client(), &context.region_name(&label), pieces, what)?;
        Ok(Some(Published { label, lens }))
    }
}

/// A table's records, bucket by bucket.
fn deal<V: Serialize>(table: Table<V>) -> Result<Vec<Vec<u8>>> {
    let mut buckets = vec![Vec::new(); BUCKETS];
    table
        .try_for_each(|key, value| record::push(&mut buckets[task::bucket_of(key)], key, &value))?;
    Ok(buckets)
}

/// Copies pieces out of regions, where others could change them under the job's code.
#[derive(Default)]
struct Reader {
    open: HashMap<String, Region>,
    buffer: Vec<u8>,
}

impl Reader {
    fn read(&mut self, piece: &Piece, context: &Context) -> Result<&[u8]> {
        if self.open.len() >= MAX_OPEN {
            self.open.clear();
        }
        let region = match self.open.entry(piece.label.clone()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                place.insert(context.client().open(&context.region_name(&piece.label))?)
            }
        };
        regions::read(region, piece.range.clone(), &mut self.buffer)
    }

    fn done_with(&self, Piece { label, range }: &Piece) {
        self.open.get(label).inspect(|it| it.done_with(range.start, range.end - range.start));
    }
}
