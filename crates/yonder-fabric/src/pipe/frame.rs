//! How records lie in a trunk's stream: a pipe's number, a length, and the bytes.

use std::io;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::RECORD_LIMIT;
use crate::net::nonsense;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Header {
    pipe: U32,
    /// With 0 the pipe is closed.
    len: U32,
}

pub const HEADER_BYTES: usize = size_of::<Header>();
const _: () = assert!(HEADER_BYTES == 8);

#[inline]
pub fn header(pipe: u32, len: usize) -> [u8; HEADER_BYTES] {
    zerocopy::transmute!(Header { pipe: pipe.into(), len: (len as u32).into() })
}

#[inline]
pub fn len_of(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

pub struct Frame<'a> {
    pub pipe: u32,
    pub record: &'a [u8],
    pub rest: &'a [u8],
}

/// The first frame of `input`, once it has come in full.
#[inline]
pub fn parse(input: &[u8]) -> io::Result<Option<Frame<'_>>> {
    let Ok((header, rest)) = Header::read_from_prefix(input) else { return Ok(None) };
    let len = header.len.get() as usize;
    if len > RECORD_LIMIT {
        return Err(nonsense("a record that is too long"));
    }
    Ok(rest.split_at_checked(len).map(|(record, rest)| Frame {
        pipe: header.pipe.get(),
        record,
        rest,
    }))
}
