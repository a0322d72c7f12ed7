//! What the log reads from memory that others have written, starting from samples of format 1.

use yonder_fuzz::Fuzz;

use crate::control::Shape;
use crate::record::{self, Draft};
use crate::samples::{HEADER, RECORD};

/// The checksum is mended after each mutation, so that the checks behind it are reached.
#[test]
fn headers() {
    Fuzz::from([&HEADER[..40]]).run(|fields| {
        let sum = xxhash_rust::xxh3::xxh3_64(fields).to_le_bytes();
        let Ok(header) = [fields, &sum].concat().try_into() else { return false };
        let Ok(shape) = Shape::decode(&header) else { return false };
        assert!(2 * record::span(shape.max_entry_len() + 4) + shape.chunk_len < shape.size());
        true
    });
}

#[test]
fn records() {
    Fuzz::from([RECORD]).run(|cells| {
        let mut entries = vec![];
        let is_whole = record::gather(cells, 4096, &mut entries);
        assert!(is_whole || entries.is_empty());
        is_whole
    });
}

#[test]
fn entries() {
    Fuzz::from([&b"\x06one\x01"[..]]).run(|entries| {
        let Some(parsed) = record::parse(entries, 0) else { return false };
        let (mut draft, mut cells, mut again) = (Draft::default(), vec![], vec![]);
        draft.push(&entries[parsed.bytes.clone()]);
        draft.lay_out(0, &mut cells);
        record::mark_inner(&mut cells, 0, 0);
        assert!(record::gather(&cells, 0, &mut again));
        assert_eq!(again[record::parse(&again, 0).unwrap().bytes], entries[parsed.bytes]);
        true
    });
}
