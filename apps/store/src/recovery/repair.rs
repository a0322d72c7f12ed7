//! Making a chunk's replicas agree. Each step is persisted before the next, so that the power may fail in any.

use std::ops::Range;

use yonder::{Batch, Result};

use super::scan::Findings;
use super::{Contents, Kept};
use crate::chunks::Chunk;
use crate::manifest::{Design, Manifest};
use crate::place::Place;
use crate::record::{ID, Kind, SEAL};

/// A chunk's number, and the index of one of its replicas.
type Replica = (usize, usize);
/// With its offset and its value.
pub type Word = (Replica, u64, u64);

/// Deletions are forgotten only if `is_settled`: an earlier user could still write what they hide.
pub fn repair(
    manifest: &Manifest,
    chunks: &[Chunk],
    findings: &mut Findings,
    is_settled: bool,
) -> Result<()> {
    let Findings { contents, garbage, .. } = findings;
    contents.values().try_for_each(|kept| mend(chunks, kept))?;
    if manifest.is_durable {
        secure(manifest, chunks, contents)?;
    }
    step!("mend");
    // Mending has overwritten whatever a replica had there.
    let mut kept: Vec<_> = contents.values().map(|it| (it.place.chunk(), bytes_of(it))).collect();
    kept.sort_by_key(|(chunk, bytes)| (*chunk, bytes.start));
    garbage.retain(|(place, _)| {
        let after =
            kept.partition_point(|it| (it.0, it.1.start) <= (place.chunk(), place.offset()));
        kept[..after].last().is_none_or(|it| it.0 != place.chunk() || it.1.end <= place.offset())
    });
    erase(manifest, chunks, garbage)?;
    step!("erase");
    let deleted = contents.extract_if(|_, kept| is_settled && kept.header.kind == Kind::Delete);
    erase(manifest, chunks, &deleted.map(|it| (it.1.place, u32::MAX)).collect::<Vec<_>>())
}

fn replicas(chunks: &[Chunk], place: Place, bits: u32) -> impl Iterator<Item = Replica> {
    let all = 0..chunks[place.chunk()].replicas.len();
    all.filter(move |it| bits >> it & 1 == 1).map(move |it| (place.chunk(), it))
}

fn bytes_of(kept: &Kept) -> Range<u64> {
    kept.place.offset()..kept.place.offset() + kept.header.len() as u64
}

/// Copies a record to the replicas that lack it. The copies are sealed only once they are persisted.
fn mend(chunks: &[Chunk], kept: &Kept) -> Result<()> {
    let (regions, offset) = (&chunks[kept.place.chunk()].replicas, kept.place.offset());
    for (_, lacking) in replicas(chunks, kept.place, !kept.whole) {
        let mut bytes = vec![0; kept.header.len()];
        regions[kept.whole.trailing_zeros() as usize].1.read(offset, &mut bytes)?;
        bytes[SEAL as usize..][..8].fill(0);
        regions[lacking].1.write(offset, &bytes)?;
    }
    Ok(())
}

/// Persists and seals the records whose writers may have died before persisting them.
fn secure(manifest: &Manifest, chunks: &[Chunk], contents: &Contents) -> Result<()> {
    let unsealed = || {
        contents
            .values()
            .flat_map(|it| replicas(chunks, it.place, !it.sealed).map(move |at| (at, it)))
    };
    let whole = |(number, chunk): (usize, &Chunk)| {
        let size = chunk.size;
        (0..chunk.replicas.len()).map(move |replica| ((number, replica), 0..size))
    };
    let ranges = match manifest.design {
        // It writes in place, so its disks may have older records where its memory has none.
        Design::Direct => chunks.iter().enumerate().flat_map(whole).collect(),
        _ => unsealed().map(|(replica, kept)| (replica, bytes_of(kept))).collect(),
    };
    persist(chunks, ranges)?;
    let seal = |(replica, Kept { place, header, .. }): (_, &Kept)| {
        (replica, place.offset() + SEAL, manifest.salt().seal(*place, header.id))
    };
    write_words(chunks, unsealed().map(seal).collect(), true)
}

/// Each place comes with its replicas, as bits.
fn erase(manifest: &Manifest, chunks: &[Chunk], places: &[(Place, u32)]) -> Result<()> {
    let ids = |id: &dyn Fn(Place) -> u64| {
        let each = places
            .iter()
            .flat_map(|&(place, bits)| replicas(chunks, place, bits).map(move |it| (it, place)));
        each.map(|(replica, place)| (replica, place.offset() + ID, id(place))).collect()
    };
    if manifest.is_durable {
        write_words(chunks, ids(&|place| manifest.salt().erasing(place)), true)?;
    }
    write_words(chunks, ids(&|_| 0), false)
}

pub fn write_words(chunks: &[Chunk], words: Vec<Word>, must_persist: bool) -> Result<()> {
    for part in words.chunks(4096) {
        let (bytes, mut batch): (Vec<_>, _) =
            (part.iter().map(|it| it.2.to_le_bytes()).collect(), Batch::new());
        for (&((chunk, replica), offset, _), bytes) in part.iter().zip(&bytes) {
            batch.write(&chunks[chunk].replicas[replica].1, offset, bytes);
        }
        batch.run()?;
    }
    let ranges = words.into_iter().map(|(replica, offset, _)| (replica, offset..offset + 8));
    if must_persist { persist(chunks, ranges.collect()) } else { Ok(()) }
}

/// Neighbours are joined with what lies between them, which is harmless now and saves many small writes.
fn persist(chunks: &[Chunk], mut ranges: Vec<(Replica, Range<u64>)>) -> Result<()> {
    ranges.sort_by_key(|(replica, range)| (*replica, range.start));
    ranges.dedup_by(|next, last| {
        let is_near = next.0 == last.0 && next.1.start <= last.1.end + 4096;
        last.1.end = if is_near { last.1.end.max(next.1.end) } else { last.1.end };
        is_near
    });
    let by_replica: Vec<_> = ranges.chunk_by(|a, b| a.0 == b.0).collect();
    let outcomes = crate::threads::at_once(&by_replica, |ranges| {
        let ((chunk, replica), _) = ranges[0];
        chunks[chunk].replicas[replica]
            .1
            .persist_ranges(&ranges.iter().map(|it| it.1.clone()).collect::<Vec<_>>())
    });
    outcomes.into_iter().collect()
}
