//! Memory that a process uses with plain loads and stores, and hands to a process on another node in
//! microseconds, with its pointers intact. This is RAMP (Memon et al., HotCloud 2018) on [`yonder`].
//!
//! A [`Segment`] lies in an [`Arena`], which has the same addresses in every process. Ownership moves
//! at once, and the pages follow by one-sided reads. A [`Migratable`] is a segment that holds a
//! [`HashMap`], a [`Vector`], a [`ByteString`], or a [struct](portable!) of those.
//!
//! ```no_run
//! use yonder_segment::{Arena, ByteString, HashMap};
//! type Words = HashMap<u64, ByteString>;
//!
//! // In one process:
//! let arena = Arena::open(&yonder::attach()?)?;
//! let mut words = arena.create::<Words>("words", 1 << 20)?;
//! words.edit().insert(&1, "one")?;
//! words.connect("worker-2")?;
//! words.transfer()?.wait()?;
//!
//! // In another:
//! let words = arena.inbox("worker-2")?.receive_as::<Words>()?;
//! assert_eq!(&words[&1][..], b"one");
//! # Ok::<(), yonder::Error>(())
//! ```

mod arena;
mod arrival;
mod containers;
mod departure;
#[cfg(test)]
mod fuzz;
mod handover;
mod heap;
mod inbox;
mod keeper;
mod memory;
mod runs;
mod segment;
#[cfg(test)]
mod simulation;
mod space;
mod threads;
mod wire;

pub use arena::{Arena, ArenaOptions, MAX_SEGMENT_SIZE};
pub use arrival::{Paging, Progress};
#[doc(hidden)]
pub use containers::Description;
pub use containers::{
    ByteString, Empty, Field, HashMap, Key, Migratable, Mut, Plain, Portable, Source, Vector,
};
pub use departure::{Departure, TransferError};
pub use heap::Heap;
#[doc(hidden)]
pub use heap::LoneHeap;
pub use inbox::{Inbox, InboxOptions};
pub use segment::Segment;

/// What `yonder-dsm` shares with this crate. None of it is a stable API.
#[doc(hidden)]
pub mod paging {
    pub use crate::arena::addresses;
    pub use crate::arrival::faults::{Faults, Touch};
    pub use crate::space::Lot;
}
