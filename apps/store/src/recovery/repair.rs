//! Making a chunk's replicas agree. Each step is persisted before the next, so that the power may fail in any.

use std::collections::HashSet;

use yonder::{Batch, Result};

use super::scan::Findings;
use crate::chunks::Chunk;
use crate::manifest::Manifest;
use crate::record::{ID, Kind, SEAL};

/// The chunk and replica, the offset, and the value.
pub type Word = ((usize, usize), u64, u64);

/// Deletions are forgotten only if `is_settled`: an earlier user could still write what they hide.
pub fn repair(
    manifest: &Manifest,
    chunks: &[Chunk],
    findings: &mut Findings,
    is_settled: bool,
) -> Result<()> {
    let Findings { contents, garbage, .. } = findings;
    let replicas = |chunk: usize, bits: u32| {
        (0..chunks[chunk].replicas.len())
            .filter(move |it| bits >> it & 1 == 1)
            .map(move |it| (chunk, it))
    };
    let (mut seals, mut mended) = (vec![], HashSet::new());
    for kept in contents.values() {
        let (number, offset) = (kept.place.chunk(), kept.place.offset());
        let regions = &chunks[number].replicas;
        let whole = &regions[kept.whole.trailing_zeros() as usize].1;
        for (_, lacking) in replicas(number, !kept.whole) {
            let (mut bytes, region) = (vec![0; kept.header.len()], &regions[lacking].1);
            whole.read(offset, &mut bytes).and_then(|()| region.write(offset, &bytes))?;
            mended.insert((number, lacking, offset..offset + bytes.len() as u64));
        }
        let seal = manifest.salt().seal(kept.place, kept.header.id);
        seals.extend(replicas(number, !kept.sealed).map(|replica| (replica, offset + SEAL, seal)));
    }
    if manifest.is_durable {
        // A writer may have died between writing a record and persisting it.
        let unsealed = contents.values().flat_map(|kept| {
            let range = kept.place.offset()..kept.place.offset() + kept.header.len() as u64;
            let is_unsure =
                if manifest.design == crate::Design::Direct { u32::MAX } else { !kept.sealed };
            replicas(kept.place.chunk(), is_unsure).map(move |replica| (replica, range.clone()))
        });
        let mended = mended.iter().map(|it| ((it.0, it.1), it.2.clone()));
        persist(chunks, unsealed.chain(mended).collect())?;
        write_words(chunks, seals, true)?;
    }
    step!("mend");

    let kept: HashSet<_> = contents.values().map(|kept| kept.place.address()).collect();
    let garbage = garbage.iter().filter(|(place, _)| !kept.contains(&place.address()));
    let erase = |(place, bits): (crate::place::Place, u32)| {
        replicas(place.chunk(), bits).map(move |replica| (replica, place.offset() + ID, 0))
    };
    write_words(chunks, garbage.copied().flat_map(erase).collect(), manifest.is_durable)?;
    step!("erase");
    let deleted = contents.extract_if(|_, kept| is_settled && kept.header.kind == Kind::Delete);
    write_words(
        chunks,
        deleted.flat_map(|it| erase((it.1.place, u32::MAX))).collect(),
        manifest.is_durable,
    )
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
fn persist(
    chunks: &[Chunk],
    mut ranges: Vec<((usize, usize), std::ops::Range<u64>)>,
) -> Result<()> {
    ranges.sort_by_key(|(replica, range)| (*replica, range.start));
    ranges.dedup_by(|next, last| {
        let is_near = next.0 == last.0 && next.1.start <= last.1.end + 4096;
        last.1.end = if is_near { last.1.end.max(next.1.end) } else { last.1.end };
        is_near
    });
    let by_replica: Vec<_> = ranges.chunk_by(|a, b| a.0 == b.0).collect();
    let outcomes = crate::at_once(&by_replica, |ranges| {
        let ((chunk, replica), _) = ranges[0];
        chunks[chunk].replicas[replica]
            .1
            .persist_ranges(&ranges.iter().map(|it| it.1.clone()).collect::<Vec<_>>())
    });
    outcomes.into_iter().collect()
}
