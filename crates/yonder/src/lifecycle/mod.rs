//! The life cycle of regions, as two state machines that do no I/O.
//!
//! Every node that holds bytes of a region keeps a copy of its record, so losing a node loses only
//! that node's bytes. One of them coordinates each creation, freeing or change of rights, and the
//! source each move, so that the caller's death leaves nothing half done.

mod busy;
mod checks;
mod coordinator;
mod creation;
mod draft;
mod durable;
#[cfg(test)]
mod fuzz;
mod holder;
mod intake;
mod mover;
mod record;
mod rights;
mod round;
mod routing;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

pub use coordinator::Coordinator;
#[cfg(test)]
pub use fuzz::sample_record;
pub use holder::Holder;
pub use record::{Description, Holding, Piece, Place, Plan, Record, Right, Share, Spec};
pub use routing::serve;
use yonder_fabric::Result;
use yonder_fabric::memory::Key;

use crate::ClientId;
use crate::protocol::{Asker, FullName, MoveId, NodeRef, RegionId, RegionRequest, Reply};

/// What the machines ask their node to do.
#[derive(Debug)]
pub enum Action {
    Answer(Asker, Result<Reply>),
    /// Leads to [`Coordinator::answered`].
    Ask {
        task: u64,
        node: NodeRef,
        request: RegionRequest,
    },
    /// Leads to [`Holder::claimed`].
    Claim(RegionId, FullName),
    /// Leads to [`Holder::allocated`].
    Allocate(Arc<Spec>, Share),
    /// Ends all access to extents and takes their memory back. Leads to [`Holder::reclaimed`].
    Reclaim(Arc<Spec>, Vec<Key>),
    /// Leads to [`Holder::unclaimed`], also if the directory is down: the next announcement mends that.
    Unclaim(RegionId, FullName),
    /// For [`Coordinator::relay`].
    Relay(Asker, NodeRef, RegionRequest),
    /// Ends a move. It is for [`Coordinator::spread`], once the nodes that may have handles are told.
    Spread(Asker, Vec<NodeRef>, RegionRequest),
    /// Leads to [`Holder::client_gone`] when the client ends.
    Mourn(ClientId),
    /// Leads to [`Holder::done`].
    Chore(Arc<Spec>, Chore),
}

/// Work on a live part's memory, which takes a thread.
#[derive(Debug)]
pub enum Chore {
    /// Takes this many bytes for a move to here.
    Prepare(MoveId, u64),
    /// Gives each range of an extent a key of its own, and ends all access by the old one.
    Cut(Key, Vec<Range<u64>>),
    /// Writes all of an extent at an offset of another node's.
    Copy { from: Key, to: NodeRef, place: Place, offset: u64 },
    /// Ends all access to an extent, and gives its memory back ahead of the rest.
    Discard(Key),
    /// Ends these tenants' access to these extents.
    Expel(Vec<Key>, Vec<Arc<str>>),
    /// Writes the record of a durable part to the disk.
    Save(Asker, Arc<Record>),
}

/// How a chore has ended.
#[derive(Debug)]
pub enum Done {
    Prepared(MoveId, Result<Vec<Place>>),
    /// With whether every thread has left the old key's memory.
    Cut(Key, Result<(Vec<Place>, bool)>),
    Copied(Result<()>),
    Saved(Asker, Result<()>),
    /// A `Discard` or an `Expel`.
    Ended,
}
