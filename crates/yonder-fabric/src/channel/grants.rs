//! What one attached client may name in its channels.

use std::sync::Arc;

use slab::Slab;

use crate::link::frame::Request;
use crate::link::{Fault, Op};
use crate::memory::{Block, Key};
use crate::traffic::{SLICE_BYTES, Tally};

/// One client's extents and buffers.
pub struct Grants {
    /// Extents, each by a key whose slot is its place here.
    pub extents: Slab<Grant>,
    /// Buffers, each by its place here plus one.
    pub buffers: Slab<Arc<Block>>,
    /// Is told of each request that the client's library would not have made.
    pub on_refusal: Box<dyn Fn(Fault) + Send + Sync>,
}

/// Leave to use one extent.
pub struct Grant {
    /// The tag that the client's key must have.
    pub tag: u64,
    /// The extent's true key, which the client never learns through a channel.
    pub key: Key,
    /// The extent's size.
    pub len: u64,
    /// The links that it is for. On others its key could fail a queue pair.
    pub lanes: u64,
    /// Where its traffic is counted.
    pub tally: Arc<Tally>,
}

impl Grants {
    /// None yet.
    pub fn new(on_refusal: impl Fn(Fault) + Send + Sync + 'static) -> Self {
        Self { extents: Slab::new(), buffers: Slab::new(), on_refusal: Box::new(on_refusal) }
    }

    /// The grant that allows a request on these links.
    pub(super) fn check(&self, request: &Request, lanes: u64) -> Result<&Grant, Fault> {
        let grant = self.extents.get(request.key.slot as usize);
        let grant = grant
            .filter(|grant| {
                grant.tag == request.key.tag && grant.lanes == lanes && grant.tally.is_current()
            })
            .ok_or(Fault::Stale)?;
        request.op.check(request.offset, request.len, grant.len)?;
        match request.op {
            _ if request.len > SLICE_BYTES as u64 => Err(Fault::Invalid),
            Op::Read => Ok(grant),
            _ => grant.key.is_writable().then_some(grant).ok_or(Fault::Denied),
        }
    }
}
