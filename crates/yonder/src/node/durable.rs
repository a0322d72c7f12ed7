//! What a client's node does differently for a durable region.
//!
//! Its holders come back one by one, each under a new id, and know each other only by name. So the
//! client's node finds them in the directory, and tells each of a change itself. A handle never learns of
//! a holder's new life: it would take writes that were lost with the old one for persisted.

use std::ops::Range;
use std::sync::Arc;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, ErrorKind, Result, error};

use super::opening::{Opening, PATIENCE};
use super::shared::Shared;
use super::{Account, ask_each};
use crate::Access;
use crate::durable::Vault;
use crate::lifecycle::{Holding, Record};
use crate::protocol::{
    DirectoryRequest, LinkRequest, MOST_PERSISTED, NodeRef, RegionId, RegionRequest,
};

impl Shared {
    pub fn vault(&self) -> Result<&Vault> {
        self.vault.as_ref().ok_or_else(|| no_data(&self.options.name))
    }

    /// Serves [`LinkRequest::Persist`]. May block.
    pub fn persist(&self, id: RegionId, runs: &[Holding]) -> Result<()> {
        let part = self.vault()?.part(id).ok_or_else(|| error!(Stale, "the region has been freed"));
        let outcome = part.and_then(|part| part.persist(&self.storage.extents, runs));
        outcome.context(format_args!("on node {}", self.options.name))
    }
}

pub fn no_data(node: &str) -> yonder_fabric::Error {
    error!(Unsupported, "node {node} cannot hold durable regions; start it with --data")
}

struct Gathered {
    record: Arc<Record>,
    holders: Vec<NodeRef>,
    answered: Vec<NodeRef>,
}

impl Account {
    /// Adds to one holder's record what the others say of their own bytes. Returns it with those that answered.
    pub(super) fn gather(
        &self,
        known: &Record,
        holders: &[NodeRef],
        deadline: Deadline,
    ) -> (Arc<Record>, Vec<NodeRef>) {
        let describe = |holder: &NodeRef| self.describe(holder, known, deadline);
        let (mut record, mut answered) = (known.clone(), vec![]);
        for (holder, theirs) in holders.iter().zip(ask_each(holders, describe)) {
            let Ok(theirs) = theirs else { continue };
            let own = theirs.holdings.iter().filter(|holding| holding.holder == *holder);
            record = record.merged(&theirs).with(own.cloned());
            answered.push(holder.clone());
        }
        (Arc::new(record), answered)
    }

    fn describe(
        &self,
        holder: &NodeRef,
        known: &Record,
        deadline: Deadline,
    ) -> Result<Arc<Record>> {
        let request = RegionRequest::Describe(known.spec.id);
        self.shared.ask(holder, request, deadline.within(2 * PATIENCE))
    }

    /// Like [`gather`](Self::gather), from the holders that the directory lists, of which one must answer.
    fn gather_listed(&self, known: &Record, deadline: Deadline) -> Result<Gathered> {
        let holders = self.listed_holders(known, deadline)?;
        let (record, answered) = self.gather(known, &holders, deadline);
        if !answered.is_empty() {
            return Ok(Gathered { record, holders, answered });
        }
        // Another's free drops the parts before it gives up the name.
        match holders.first().map(|holder| self.describe(holder, known, deadline)) {
            Some(Err(cause)) if cause.kind() == ErrorKind::Stale => Err(cause),
            _ => Err(error!(Unreachable, "none of its nodes answers")),
        }
    }

    fn listed_holders(&self, record: &Record, deadline: Deadline) -> Result<Vec<NodeRef>> {
        let lookup = DirectoryRequest::Lookup(record.spec.label());
        let found: Option<(RegionId, Vec<NodeRef>)> = self.consult(lookup, deadline)?;
        let found = found.filter(|found| found.0 == record.spec.id).map(|found| found.1);
        found.ok_or_else(|| error!(Stale, "the region has been freed, or its nodes are down"))
    }

    /// A holder that is down keeps its part, which can be freed once it is back.
    pub(super) fn free_durable(&self, known: &Record, deadline: Deadline) -> Result<()> {
        let Gathered { record, holders, .. } = self.gather_listed(known, deadline)?;
        record.check(&self.tenant, Access::Master)?;
        self.at_each(&holders, |holder| {
            let request = RegionRequest::Drop(record.spec.id);
            self.shared.ask::<(bool, Vec<NodeRef>)>(holder, request, deadline).map(drop)
        })
    }

    /// A holder that missed a revocation would bring the right back, so all must be up.
    pub(super) fn permit_durable(
        &self,
        known: &Record,
        right: (Arc<str>, Option<Access>),
        deadline: Deadline,
    ) -> Result<()> {
        let Gathered { record, answered, .. } = self.gather_listed(known, deadline)?;
        let record = Arc::new(record.with_right(&self.tenant, right, self.shared.id())?);
        if let Some(absent) = record.holdings.iter().find(|it| !answered.contains(&it.holder)) {
            let node = &absent.holder.name;
            return Err(error!(Unreachable, "node {node} holds a part of it, and does not answer"));
        }
        self.at_each(&answered, |holder| {
            let merge = RegionRequest::Merge { record: record.clone(), concludes: None };
            self.shared.ask::<(bool, Vec<NodeRef>)>(holder, merge, deadline)?;
            self.shared.ask(holder, RegionRequest::Save(record.spec.id), deadline)
        })
    }

    pub(super) fn persist(
        &self,
        opening: &Opening,
        ranges: &[Range<u64>],
        deadline: Deadline,
    ) -> Result<()> {
        let record = opening.record();
        if record.check(&self.tenant, Access::Write).is_err() {
            // The tenant may have been granted it since.
            self.locate(opening, 0, deadline)?.check(&self.tenant, Access::Write)?;
        }
        self.life.check()?;
        let len = |sum: u64, it: &Range<u64>| sum.saturating_add(it.end.saturating_sub(it.start));
        if ranges.len() > MOST_PERSISTED.0 || ranges.iter().fold(0, len) > MOST_PERSISTED.1 {
            return Err(error!(OutOfRange, "that is too much for one step of persisting"));
        }
        let runs_in = |range| record.holdings.iter().filter_map(move |it| it.within(range));
        let runs: Vec<_> = ranges.iter().flat_map(runs_in).collect();
        let mut holders = record.holders();
        holders.retain(|holder| runs.iter().any(|run| run.holder == *holder));
        self.at_each(&holders, |holder| {
            let runs = runs.iter().filter(|run| run.holder == *holder).cloned().collect();
            let (region, tenant) = (record.spec.id, self.tenant.clone());
            self.shared.ask(holder, LinkRequest::Persist { region, tenant, runs }, deadline)
        })
    }

    /// After a failure, some may have done it.
    fn at_each(
        &self,
        nodes: &[NodeRef],
        ask: impl Fn(&NodeRef) -> Result<()> + Sync,
    ) -> Result<()> {
        let outcome = match nodes {
            [only] => ask(only),
            all => ask_each(all, ask).into_iter().collect(),
        };
        outcome.map_err(|cause| cause.uncertain(true))
    }
}
