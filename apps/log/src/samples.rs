//! What format 1 wrote, which every later release must read.

use crate::control::{HEADER_LEN, Shape};
use crate::record;

pub const HEADER: &[u8; HEADER_LEN] = include_bytes!("../samples/header");
/// The transactions `["one", ""]` and `["x" * 200]`, committed at position 4096 of a new region.
pub const RECORD: &[u8] = include_bytes!("../samples/record");

#[test]
fn the_samples_still_read() {
    let shape = Shape { id: 7, chunk_len: 1 << 17, places: 8, overwrites: true };
    assert_eq!(Shape::decode(HEADER).unwrap(), shape);
    let mut entries = vec![];
    assert!(record::gather(RECORD, 4096, &mut entries));
    assert_eq!(entries, [b"\x06one\x01\x91\x03", &[b'x'; 200][..]].concat());
}
