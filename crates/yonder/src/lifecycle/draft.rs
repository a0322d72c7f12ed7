//! A new region's extents, and how its bytes are dealt out among them.

use std::sync::Arc;

use super::{Holding, Piece, Place, Record, Spec};
use crate::protocol::NodeRef;

pub struct Draft {
    pub spec: Arc<Spec>,
    pub holders: Vec<NodeRef>,
    /// Each extent's holder, by index, and place. One holder's extents are together and in order.
    pub extents: Vec<(u32, Place)>,
    /// The size of a stripe, or 0 if the extents simply follow one another.
    pub stripe: u64,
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

impl Draft {
    pub fn record(&self) -> Arc<Record> {
        let holding = |Piece { start, len, extent, offset }| {
            let (holder, place) = self.extents[extent as usize];
            Holding {
                start,
                len,
                epoch: 0,
                holder: self.holders[holder as usize].clone(),
                place,
                offset,
            }
        };
        let holdings = self.pieces().into_iter().map(holding).collect();
        Arc::new(Record { spec: self.spec.clone(), holdings, rights: Default::default() })
    }

    /// The region from start to end.
    fn pieces(&self) -> Vec<Piece> {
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
                    && let Some(&(_, Place { len: size, .. })) =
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
}
