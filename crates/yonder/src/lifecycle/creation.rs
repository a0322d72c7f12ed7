//! One region's creation, at the node that coordinates it.

use std::collections::VecDeque;
use std::sync::Arc;

use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::draft::{Draft, stripe};
use super::{Place, Plan, Share, Spec};
use crate::protocol::{Asker, NodeId, NodeRef, RegionRequest, Reply};

/// Reserves at one node after another, and then commits at one after another. Going in order makes
/// two creators of one name meet at their first claim.
pub struct Creation {
    pub asker: Asker,
    coordinator: NodeId,
    pub draft: Draft,
    /// The nodes yet to reserve at, each with its share, or when filling its limit.
    candidates: VecDeque<(NodeRef, u64)>,
    manner: Manner,
    committed: usize,
    /// The node whose answer is awaited.
    pub asked: Option<NodeRef>,
    /// Why the creation must be undone at its next step.
    pub doom: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Stripe,
    Fill,
    Adopt,
}

impl Creation {
    pub fn new(asker: Asker, spec: Arc<Spec>, plan: Plan, coordinator: NodeId) -> Self {
        let (manner, stripe, candidates) = match plan {
            Plan::Stripe(nodes) if nodes.len() > 1 && spec.size > 1 => {
                let (stripe, shares) = stripe(spec.size, nodes.len());
                (
                    Manner::Stripe,
                    stripe,
                    nodes.into_iter().zip(shares).filter(|share| share.1 > 0).collect(),
                )
            }
            Plan::Stripe(nodes) => {
                (Manner::Stripe, 0, nodes.into_iter().zip([spec.span()]).collect())
            }
            Plan::Fill(nodes) => (Manner::Fill, 0, nodes.into()),
            Plan::Adopt(node) => (Manner::Adopt, 0, [(node, spec.span())].into()),
        };
        let draft = Draft { spec, holders: vec![], extents: vec![], stripe };
        Self {
            asker,
            coordinator,
            draft,
            candidates,
            manner,
            committed: 0,
            asked: None,
            doom: None,
        }
    }

    fn missing(&self) -> u64 {
        let Draft { spec, extents, .. } = &self.draft;
        spec.span().saturating_sub(extents.iter().map(|extent| extent.1.len).sum())
    }

    fn is_reserved(&self) -> bool {
        self.missing() == 0 && !self.draft.holders.is_empty()
    }

    pub fn next_request(&mut self) -> Result<Option<(NodeRef, RegionRequest)>> {
        if let Some(cause) = self.doom.take() {
            return Err(cause);
        }
        if self.is_reserved() {
            let next = self.draft.holders.iter().rev().nth(self.committed);
            return Ok(next.map(|node| (node.clone(), RegionRequest::Commit(self.draft.record()))));
        }
        let missing = self.missing();
        let full = || {
            error!(
                OutOfMemory,
                "not enough memory: the nodes have no room for {} bytes; free something or raise --memory",
                self.draft.spec.size
            )
        };
        let (node, bytes) = self.candidates.pop_front().ok_or_else(full)?;
        let later =
            self.candidates.iter().fold(0, |sum: u64, (_, limit)| sum.saturating_add(*limit));
        let share = match self.manner {
            Manner::Stripe => Share::Fresh { least: bytes, most: bytes },
            // Asking for what the others could never hold makes a hopeless creation fail before it takes anything.
            Manner::Fill => Share::Fresh {
                least: missing.saturating_sub(later).max(missing.min(1)),
                most: missing,
            },
            Manner::Adopt => Share::Offered,
        };
        let spec = self.draft.spec.clone();
        Ok(Some((node, RegionRequest::Reserve { spec, share, coordinator: self.coordinator })))
    }

    pub fn take(&mut self, answer: Result<Reply>) -> Result<()> {
        let Some(node) = self.asked.clone() else { return Ok(()) };
        let reply = match answer {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory && self.manner == Manner::Fill => {
                return Ok(());
            }
            Err(cause)
                if cause.kind() == ErrorKind::OverQuota
                    && self.manner == Manner::Fill
                    && !self.candidates.is_empty() =>
            {
                return Ok(());
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(cause),
            answer => answer.context(format_args!("on node {}", node.name))?,
        };
        if self.is_reserved() {
            self.committed += 1;
            return Ok(());
        }
        let holder = self.draft.holders.len() as u32;
        self.draft.holders.push(node);
        self.draft
            .extents
            .extend(Vec::<Place>::try_from(reply)?.into_iter().map(|place| (holder, place)));
        Ok(())
    }
}
