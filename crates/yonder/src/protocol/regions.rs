//! The control messages that concern regions, in version 1.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::memory::Key;

use super::{NodeId, NodeRef, Party, RegionId};
use crate::lifecycle::{Plan, Record, Share, Spec};
use crate::{Access, ClientId};

/// The most bytes of one step of a fill or copy.
pub const STEP_BYTES: u64 = 8 << 20;
/// The most ranges and bytes of one step of persisting.
pub const MOST_PERSISTED: (usize, u64) = (2048, 32 << 20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveId {
    pub source: NodeId,
    pub number: u64,
}

/// From one node to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum RegionRequest {
    /// To the node that will see a creation through. Gives `Record`.
    Create(Arc<Spec>, Plan),
    /// To any holder, which has all holders drop their parts.
    Free {
        region: RegionId,
        by: Arc<str>,
    },
    /// Gives `Places`.
    Reserve {
        spec: Arc<Spec>,
        share: Share,
        coordinator: NodeId,
    },
    Commit(Arc<Record>),
    /// Gives `Holders`.
    Drop(RegionId),
    /// Gives `Record`.
    Describe(RegionId),
    /// Gives a page of `Regions`.
    List {
        tenant: Arc<str>,
        after: Option<RegionId>,
    },
    ClientGone(ClientId),
    /// Gives `Key`: the tenant's own for that extent.
    Admit {
        region: RegionId,
        key: Key,
        tenant: Arc<str>,
    },
    /// To any holder, which tells all.
    Permit {
        region: RegionId,
        by: Arc<str>,
        right: (Arc<str>, Option<Access>),
    },
    /// Gives `Holders`.
    Merge {
        record: Arc<Record>,
        concludes: Option<MoveId>,
    },
    /// To a holder of some of the range, for a tenant or else for the operator. Gives `Bytes`: what is left.
    Shift {
        region: RegionId,
        by: Option<Arc<str>>,
        range: Range<u64>,
        to: NodeRef,
    },
    /// To the target of a move. Gives `Places`.
    Receive {
        intake: MoveId,
        record: Arc<Record>,
        len: u64,
    },
    /// Marks the node as drained. Gives `Remaining`, with the first region after this one.
    Evacuate(Option<RegionId>),
    /// Answered when the record of a durable part is on the disk.
    Save(RegionId),
}

/// What a client asks of its node through a handle.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Deed {
    /// Gives `Description`.
    Refresh {
        offset: u64,
        needed: Access,
    },
    /// Gives `Info`.
    Info,
    Free,
    Permit(String, Option<Access>),
    /// Gives `Bytes`: what is left, for which to ask again.
    Move {
        range: Range<u64>,
        node: String,
    },
    Fill {
        range: Range<u64>,
        byte: u8,
    },
    Copy {
        range: Range<u64>,
        to_offset: u64,
    },
    Persist(Vec<Range<u64>>),
}

/// A step of a fill or copy, for a holder to do on a client's behalf.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Commission {
    pub client: Party,
    pub record: Arc<Record>,
    pub range: Range<u64>,
    /// The region and offset to copy to, or else the byte to fill with.
    pub aim: Result<(Arc<Record>, u64), u8>,
    pub timeout: Duration,
}
