//! Channels: how an attached client uses a link of its daemon.
//!
//! A channel is a ring of requests, a ring of replies and staging, all in one file that both
//! processes map, with a socket pair that wakes a sleeper and shows death. A client has one channel
//! for each of the daemon's links that it uses, so a slow peer delays nothing else.

#[cfg(test)]
mod fuzz;
mod grants;
mod requester;
mod responder;

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use grants::{Grant, Grants};
pub use requester::link;
pub use responder::{Responder, Terms};

use crate::link::frame::RequestFrame;
use crate::ring;
use crate::ring_pair::RingPair;

const SLOTS: usize = 256;
const RING_WORDS: usize = ring::words(SLOTS);
const STAGING_START: usize = (2 * RING_WORDS * 8).next_multiple_of(4096);
const STAGING_BYTES: usize = 2 << 20;
const FILE_BYTES: usize = STAGING_START + STAGING_BYTES;

/// A request's record. Its key names a grant, and a reply's record holds a fault's number and the
/// bytes that were done before it.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Posting {
    request: RequestFrame,
    /// The buffer that holds the local bytes, or 0 for staging.
    buffer: u64,
    /// Where they start in it.
    start: u64,
}

type End = RingPair<SLOTS>;

fn staging(end: &End) -> *mut u8 {
    end.memory.base().wrapping_add(STAGING_START)
}
