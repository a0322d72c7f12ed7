//! Batches. Java gathers the bytes of arrays, and room for atomics' results, in one staging array.

use std::sync::Arc;

use yonder::{Batch, BufferBatch};

use crate::fields::{Fields, fields};
use crate::glue::{Handles, Objects, Result, unsigned};
use crate::handles::Held;
use crate::jvm::Env;
use crate::memory::{Memory, Span};
use crate::region::{Region, start};

// As in `yonder.Batch`.
const READ: i64 = 0;
const WRITE: i64 = 1;
const FETCH_ADD: i64 = 2;

/// An operation is five words: its kind, its offset, its span and two operands.
fn operations(words: &[i64]) -> &[[i64; 5]] {
    words.as_chunks().0
}

fn hold(env: &Env, regions: &Handles) -> Result<Vec<Held<Region>>> {
    env.each(regions, |_, region| Held::of(env, region))
}

natives! {
    /// Each operation has a direct buffer, or else the next bytes of the staging array.
    fn runBatch(env, ordered: bool, regions: Handles, words: Vec<i64>, buffers: Objects, staged: Vec<u8>) -> Fields {
        let (regions, operations, mut staged) = (hold(env, &regions)?, operations(&words), staged);
        let mut direct = env.each(&buffers, |index, buffer| {
            let span = Span(operations[index][2]);
            span.is_direct().then(|| Memory::blank(env, buffer, span)).transpose()
        })?;
        let (mut formers, mut rest) = (vec![0; regions.len()], &mut staged[..]);
        let mut batch = if ordered { Batch::ordered() } else { Batch::new() };
        let places = direct.iter_mut().zip(&mut formers);
        for ((region, &[kind, offset, span, a, b]), (direct, former)) in
            regions.iter().zip(operations).zip(places)
        {
            let bytes = match direct {
                Some(memory) => memory.bytes_mut(),
                None => rest.split_off_mut(..Span(span).len()).expect("Java has staged it"),
            };
            let (offset, a, b) = (unsigned(offset)?, a as u64, b as u64);
            match kind {
                READ => batch.read(region, offset, bytes),
                WRITE => batch.write(region, offset, bytes),
                FETCH_ADD => batch.fetch_add(region, offset, a, former),
                _ => batch.compare_swap(region, offset, a, b, former),
            };
        }
        batch.run()?;
        drop(batch);
        for (operation, former) in operations.iter().zip(formers).filter(|it| it.0[0] >= FETCH_ADD) {
            staged[Span(operation[2]).range()].copy_from_slice(&former.to_le_bytes());
        }
        Ok(fields![].ending(Arc::new(staged)))
    }

    /// Everything is staged, and there is at least one operation.
    fn startBatch(env, ordered: bool, regions: Handles, words: Vec<i64>, staged: Vec<u8>) -> i64 {
        let regions = hold(env, &regions)?;
        let mut batch = if ordered { BufferBatch::ordered() } else { BufferBatch::new() };
        for (region, &[kind, offset, span, a, b]) in regions.iter().zip(operations(&words)) {
            let (offset, range, a, b) = (unsigned(offset)?, Span(span).range(), a as u64, b as u64);
            match kind {
                READ => batch.read(region, offset, range),
                WRITE => batch.write(region, offset, range),
                FETCH_ADD => batch.fetch_add(region, offset, a, range.start),
                _ => batch.compare_swap(region, offset, a, b, range.start),
            };
        }
        let pending = batch.start(staged);
        drop(batch);
        start(regions, pending, |staged| fields![].ending(Arc::new(staged)))
    }
}
