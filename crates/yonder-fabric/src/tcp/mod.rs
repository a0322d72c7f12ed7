//! The TCP link. The target's progress thread plays the NIC.
//!
//! Requests and replies are in order. Small payloads share system calls through the stream's
//! buffers, and large ones go between the socket and their own memory.

#[cfg(test)]
mod fuzz;
mod requester;
mod responder;
#[cfg(test)]
mod tests;
mod trunk;

pub use requester::link;
pub use responder::Responder;
pub use trunk::trunk;

/// Payloads above this size are not copied. Smaller writes are applied in one step.
const COPY_LIMIT: usize = 16 << 10;
/// Nothing more is queued for a socket while this much waits for it.
const OUTPUT_LIMIT: usize = 256 << 10;
/// The largest request. It bounds what a caller who gives up must copy.
const PIECE_LIMIT: usize = 4 << 20;
