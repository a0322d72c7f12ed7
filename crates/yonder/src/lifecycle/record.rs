//! What is known of a region: where its bytes lie, and who may use them.
//!
//! Every holder has a copy, and none is the master copy. Only the holder of a byte changes where it
//! lies, and raises its epoch when it does, so any two copies can be merged into a better one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yonder_fabric::memory::Key;
use yonder_fabric::{Result, error};

use crate::protocol::{ClientId, FullName, Location, NodeId, NodeRef, RegionId};
use crate::{Access, Atomics, RegionInfo};

/// What its creator asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub id: RegionId,
    #[serde(deserialize_with = "crate::names::shared")]
    pub tenant: Arc<str>,
    pub name: Option<Box<str>>,
    pub size: u64,
    pub atomics: Atomics,
    /// The client whose end frees the region.
    pub tied_to: Option<ClientId>,
    pub durable: bool,
}

impl Spec {
    pub fn full_name(&self) -> Option<FullName> {
        self.name.is_some().then(|| self.label())
    }

    /// Its full name; or for one with none, what the directory finds it by once it has moved.
    pub fn label(&self) -> FullName {
        match &self.name {
            Some(name) => format!("{}/{name}", self.tenant).into(),
            None => format!("{}//{}", self.tenant, hex::encode(self.id.0)).into(),
        }
    }

    /// The bytes that it has places for. An empty region has one, so that it has a holder.
    pub fn span(&self) -> u64 {
        self.size.max(1)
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
#[serde(remote = "Self")]
pub struct Description {
    pub spec: Arc<Spec>,
    /// Counts the refreshes of its handle.
    pub version: u64,
    pub access: Access,
    /// Each extent's holder and length.
    pub extents: Vec<(NodeRef, u64)>,
    pub pieces: Vec<Piece>,
}

/// How nodes find an extent at its holder.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub key: Key,
    pub len: u64,
    /// Absent for exposed memory, which cannot be mapped.
    pub location: Option<Location>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Record {
    pub spec: Arc<Spec>,
    /// From the first byte to the last.
    pub holdings: Vec<Holding>,
    pub rights: BTreeMap<Arc<str>, Right>,
}

/// A run of a region's bytes inside one extent, as nodes know it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub start: u64,
    pub len: u64,
    pub epoch: u64,
    pub holder: NodeRef,
    pub place: Place,
    /// Where it starts in the extent.
    pub offset: u64,
}

/// What another tenant may do. Of two, the one with the higher stamp holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Right {
    pub stamp: (u64, NodeId),
    pub access: Option<Access>,
}

/// A run of a region's bytes inside one extent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

impl Holding {
    pub fn end(&self) -> u64 {
        self.start + self.len
    }

    /// Its part that lies in a range of the region, if any.
    pub fn within(&self, range: &Range<u64>) -> Option<Self> {
        let (start, end) = (self.start.max(range.start), self.end().min(range.end));
        (start < end).then(|| Self {
            start,
            len: end - start,
            offset: self.offset + (start - self.start),
            ..self.clone()
        })
    }
}

impl Record {
    pub fn at(&self, offset: u64) -> &Holding {
        &self.holdings[self
            .holdings
            .partition_point(|holding| holding.end() <= offset)
            .min(self.holdings.len() - 1)]
    }

    /// Each once, in the order of the bytes.
    pub fn holders(&self) -> Vec<NodeRef> {
        let mut seen = std::collections::HashSet::new();
        self.holdings
            .iter()
            .filter(|holding| seen.insert(holding.holder.id))
            .map(|holding| holding.holder.clone())
            .collect()
    }

    pub fn has_moved(&self) -> bool {
        self.holdings.iter().any(|holding| holding.epoch > 0)
    }

    /// The first holding in each extent, and every holding as a piece of those.
    pub fn extents(&self) -> (Vec<&Holding>, Vec<Piece>) {
        let (mut numbers, mut extents, mut pieces) =
            (HashMap::new(), vec![], Vec::with_capacity(self.holdings.len()));
        for holding @ &Holding { start, len, offset, .. } in &self.holdings {
            let extent =
                *numbers.entry((holding.holder.id, holding.place.key)).or_insert_with(|| {
                    extents.push(holding);
                    extents.len() as u32 - 1
                });
            pieces.push(Piece { start, len, extent, offset });
        }
        (extents, pieces)
    }

    /// The newest of both, byte by byte and tenant by tenant. One of another size is no copy of this.
    pub fn merged(&self, other: &Self) -> Self {
        if other.spec.size != self.spec.size {
            return self.clone();
        }
        let (mut holdings, mut start) = (vec![], 0);
        while start < self.spec.span() {
            let (ours, theirs) = (self.at(start), other.at(start));
            let end = ours.end().min(theirs.end()).max(start + 1);
            holdings.extend(
                if theirs.epoch > ours.epoch { theirs } else { ours }.within(&(start..end)),
            );
            start = end;
        }
        let mut rights = self.rights.clone();
        for (tenant, theirs) in &other.rights {
            let ours = rights.entry(tenant.clone()).or_insert(*theirs);
            *ours = if theirs.stamp > ours.stamp { *theirs } else { *ours };
        }
        Self { spec: self.spec.clone(), holdings: joined(holdings), rights }
    }

    /// This record with newer holdings, which must be in order, in place of what they cover.
    pub fn with(&self, newer: impl IntoIterator<Item = Holding>) -> Self {
        let (mut holdings, mut start) = (vec![], 0);
        let old = |range: Range<u64>| {
            let from = self.holdings.partition_point(|holding| holding.end() <= range.start);
            self.holdings[from..].iter().map_while(move |holding| holding.within(&range))
        };
        for holding in newer {
            holdings.extend(old(start..holding.start));
            start = holding.end();
            holdings.push(holding);
        }
        holdings.extend(old(start..self.spec.span()));
        Self { spec: self.spec.clone(), holdings: joined(holdings), rights: self.rights.clone() }
    }

    pub fn access_of(&self, tenant: &str) -> Option<Access> {
        if *self.spec.tenant == *tenant {
            Some(Access::Master)
        } else {
            self.rights.get(tenant)?.access
        }
    }

    pub fn check(&self, tenant: &str, needed: Access) -> Result<Access> {
        let refusal = || {
            error!(
                PermissionDenied,
                "tenant {tenant:?} lacks the {needed} permission, which a master can grant"
            )
        };
        self.access_of(tenant).filter(|&access| access >= needed).ok_or_else(refusal)
    }

    pub fn describe(&self, version: u64, access: Access) -> Description {
        let (extents, pieces) = self.extents();
        let extents =
            extents.into_iter().map(|first| (first.holder.clone(), first.place.len)).collect();
        Description { spec: self.spec.clone(), version, access, extents, pieces }
    }

    /// What `tenant` may know of it, if anything.
    pub fn info(&self, tenant: &str) -> Option<RegionInfo> {
        let access = self.access_of(tenant)?;
        let visible =
            self.rights.iter().filter(|(other, _)| access == Access::Master || ***other == *tenant);
        Some(RegionInfo {
            name: self.spec.name.as_deref().map(Into::into),
            tenant: self.spec.tenant.to_string(),
            size: self.spec.size,
            nodes: self.holders().iter().map(|node| node.name.to_string()).collect(),
            atomics: self.spec.atomics,
            tied_to_client: self.spec.tied_to.is_some(),
            durable: self.spec.durable,
            access,
            grants: visible
                .filter_map(|(other, right)| Some((other.to_string(), right.access?)))
                .collect(),
        })
    }
}

/// Joins neighbours that differ in nothing but their range.
fn joined(mut holdings: Vec<Holding>) -> Vec<Holding> {
    holdings.dedup_by(|next, last| {
        let continues = (last.epoch, last.holder.id, last.place, last.offset + last.len)
            == (next.epoch, next.holder.id, next.place, next.offset);
        last.len += if continues { next.len } else { 0 };
        continues
    });
    holdings
}
