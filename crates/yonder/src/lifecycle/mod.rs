//! The life cycle of regions, as two state machines that do no I/O.
//!
//! Every node that holds bytes of a region keeps a copy of its record, so losing a node loses only
//! that node's bytes. One of them coordinates each creation or freeing, so that the caller's death
//! leaves nothing half done.

mod coordinator;
mod holder;
mod record;

use std::sync::Arc;

pub use coordinator::Coordinator;
pub use holder::Holder;
pub use record::{Description, Piece, Place, Plan, Record, Share, Spec};
use yonder_fabric::Result;
use yonder_fabric::memory::Key;

use crate::protocol::{Asker, FullName, NodeRef, RegionId, RegionRequest, Reply};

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
    Reclaim(RegionId, Vec<Key>),
    /// Leads to [`Holder::unclaimed`], also if the directory is down: the next announcement mends that.
    Unclaim(RegionId, FullName),
}

#[cfg(test)]
mod tests;
