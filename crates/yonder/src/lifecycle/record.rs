//! What is known of a region, and where its bytes lie.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yonder_fabric::memory::Key;

use crate::protocol::{ClientId, FullName, Location, NodeRef, RegionId};
use crate::{Atomics, RegionInfo};

/// What its creator asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub id: RegionId,
    pub tenant: Arc<str>,
    pub name: Option<Box<str>>,
    pub size: u64,
    pub atomics: Atomics,
    /// The client whose end frees the region.
    pub tied_to: Option<ClientId>,
}

impl Spec {
    pub fn full_name(&self) -> Option<FullName> {
        Some(format!("{}/{}", self.tenant, self.name.as_ref()?).into())
    }
}

/// Where to put a new region.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Plan {
    /// In equal stripes, round robin.
    Stripe(Vec<NodeRef>),
    /// On each node in turn as much as fits. The numbers are their memory limits.
    Fill(Vec<(NodeRef, u64)>),
    /// In memory that a client of this node has offered.
    Adopt(NodeRef),
}

impl Plan {
    /// The nodes that may get a part. The first coordinates.
    pub fn nodes(&self) -> Vec<NodeRef> {
        match self {
            Self::Stripe(nodes) => nodes.clone(),
            Self::Fill(nodes) => nodes.iter().map(|(node, _)| node.clone()).collect(),
            Self::Adopt(node) => vec![node.clone()],
        }
    }
}

/// What one holder is to reserve.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Share {
    Fresh { least: u64, most: u64 },
    Offered,
}

/// What a client may know of a region.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub spec: Arc<Spec>,
    pub holders: Vec<NodeRef>,
    /// Each extent's holder, by index, and length. One holder's extents are together and in order.
    pub extents: Vec<(u32, u64)>,
    /// The size of a stripe, or 0 if the extents simply follow one another.
    pub stripe: u64,
}

/// How nodes find an extent at its holder.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub key: Key,
    /// Absent for exposed memory, which cannot be mapped.
    pub location: Option<Location>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub description: Description,
    /// One for each extent.
    pub places: Vec<Place>,
}

/// A run of a region's bytes inside one extent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    /// Where it starts in the region.
    pub start: u64,
    pub len: u64,
    pub extent: u32,
    /// Where it starts in the extent.
    pub offset: u64,
}

impl Piece {
    /// Where a range of the region meets this piece: the offset in the range, the offset in the
    /// extent, and the length.
    #[inline]
    pub fn overlap(&self, offset: u64, len: u64) -> (u64, u64, u64) {
        let (from, to) = (offset.max(self.start), (offset + len).min(self.start + self.len));
        (from - offset, self.offset + (from - self.start), to - from)
    }
}

/// The size of a stripe, and how many bytes each of `nodes` nodes then holds.
pub fn stripe(size: u64, nodes: usize) -> (u64, Vec<u64>) {
    const PAGE: u64 = 4096;
    const LARGEST_STRIPE: u64 = 256 << 20;
    /// A few stripes a node spread a scan's load, and keep the list of pieces short.
    const FEWEST_ROUNDS: u64 = 4;
    let nodes = nodes as u64;
    let each = size.div_ceil(nodes);
    let stripe = each
        .div_ceil(each.div_ceil(LARGEST_STRIPE).max(FEWEST_ROUNDS))
        .max(1)
        .next_multiple_of(PAGE);
    let (rounds, rest) = (size / (stripe * nodes), size % (stripe * nodes));
    (
        stripe,
        (0..nodes)
            .map(|node| rounds * stripe + rest.saturating_sub(node * stripe).min(stripe))
            .collect(),
    )
}

impl Description {
    /// The region from start to end.
    pub fn pieces(&self) -> Vec<Piece> {
        let stripe = if self.stripe == 0 { u64::MAX } else { self.stripe };
        // For each holder, the extent that it has reached and the offset in it.
        let first_extent = |holder| self.extents.partition_point(|extent| extent.0 < holder as u32);
        let mut cursors: Vec<_> =
            (0..self.holders.len()).map(|holder| (first_extent(holder), 0)).collect();
        let (mut pieces, mut start) = (Vec::<Piece>::new(), 0);
        loop {
            let before = start;
            for (holder, (extent, offset)) in cursors.iter_mut().enumerate() {
                let mut left = stripe;
                while left > 0
                    && let Some(&(_, size)) =
                        self.extents.get(*extent).filter(|extent| extent.0 as usize == holder)
                {
                    let len = left.min(size - *offset);
                    pieces.push(Piece { start, len, extent: *extent as u32, offset: *offset });
                    (start, left, *offset) = (start + len, left - len, *offset + len);
                    if *offset == size {
                        (*extent, *offset) = (*extent + 1, 0);
                    }
                }
            }
            if start == before {
                return pieces;
            }
        }
    }

    pub fn holder_of(&self, extent: u32) -> &NodeRef {
        &self.holders[self.extents[extent as usize].0 as usize]
    }

    pub fn info(&self) -> RegionInfo {
        RegionInfo {
            name: self.spec.name.as_deref().map(Into::into),
            tenant: self.spec.tenant.to_string(),
            size: self.spec.size,
            nodes: self.holders.iter().map(|node| node.name.to_string()).collect(),
            atomics: self.spec.atomics,
            tied_to_client: self.spec.tied_to.is_some(),
        }
    }
}
