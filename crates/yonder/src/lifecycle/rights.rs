//! Other tenants' rights to a part.
//!
//! Such a tenant is given keys of its own, so taking its right away disturbs no one else.

use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fabric::{Result, error};

use super::holder::{Holder, Stage, freed};
use super::{Action, Chore, Record, Right};
use crate::protocol::{Asker, MoveId, NodeId, RegionId};
use crate::{Access, names};

const MOST_RIGHTS: usize = 1024;

impl Record {
    /// This record with a right that the tenant `by` has changed, stamped by the node `me`.
    pub fn with_right(
        &self,
        by: &str,
        (tenant, access): (Arc<str>, Option<Access>),
        me: NodeId,
    ) -> Result<Self> {
        self.check(by, Access::Master).and(names::check_name(&tenant))?;
        match access {
            None if tenant == self.spec.tenant => {
                Err(error!(PermissionDenied, "a region's owner cannot be revoked"))
            }
            _ if tenant == self.spec.tenant => {
                Err(error!(InvalidInput, "a region's owner is its master for good"))
            }
            _ if self.spec.name.is_none() => {
                Err(error!(InvalidInput, "a region with no name is private to its client"))
            }
            _ if self.rights.len() >= MOST_RIGHTS && !self.rights.contains_key(&tenant) => {
                Err(error!(
                    InvalidInput,
                    "a region can be granted to {MOST_RIGHTS} tenants in its life"
                ))
            }
            _ => {
                let latest = self.rights.get(&tenant).map_or(0, |right| right.stamp.0);
                let mut record = self.clone();
                record.rights.insert(tenant, Right { stamp: (latest + 1, me), access });
                Ok(record)
            }
        }
    }
}

impl Holder {
    /// What a tenant may do with one of this part's extents.
    pub fn admit(&self, id: RegionId, key: Key, tenant: &str) -> Result<Access> {
        let record = self.record(id)?;
        // A key that the record lacks is of bytes that have yet to arrive.
        let is_current = record.holdings.iter().any(|holding| holding.place.key == key);
        record
            .check(tenant, Access::Read)
            .and_then(|access| is_current.then_some(access).ok_or_else(freed))
    }

    /// Changes a tenant's right here, and returns the record for the other holders.
    pub fn permit(
        &mut self,
        id: RegionId,
        by: &str,
        right: (Arc<str>, Option<Access>),
        me: NodeId,
    ) -> Result<Arc<Record>> {
        let record = self.record(id)?.with_right(by, right, me)?;
        // Only a node that holds bytes hears of every change, and so can stamp a newer one.
        if !record.holdings.iter().any(|holding| holding.holder.id == me) {
            let is_target = self.busy.get(&id).is_some_and(|busy| !busy.incoming.is_empty());
            return Err(if is_target {
                error!(Busy, "the region is being moved")
            } else {
                freed()
            });
        }
        self.absorb(&record);
        self.record(id)
    }

    /// Takes another holder's record. The answer comes once no access that it forbids can happen.
    pub fn merge(&mut self, asker: Asker, theirs: &Record, concludes: Option<MoveId>) {
        let id = theirs.spec.id;
        let stage = self.parts.get(&id).map(|part| &part.stage);
        if matches!(stage, Some(Stage::Claiming(_) | Stage::Allocating(_) | Stage::Reserved)) {
            return self
                .actions
                .push(Action::Answer(asker, Err(error!(Busy, "the region is being created"))));
        }
        self.absorb(theirs);
        concludes.inspect(|&intake| self.conclude(id, intake));
        let answer = (asker, Ok(self.holders_of(id).into()));
        match (self.busy.get_mut(&id), self.parts.get_mut(&id).map(|part| &mut part.stage)) {
            (Some(busy), _) => busy.after_cuts.push(answer),
            (_, Some(Stage::Dropping(due))) => due.push(answer),
            _ => self.actions.push(Action::Answer(answer.0, answer.1)),
        }
        self.review(id);
    }

    pub(super) fn absorb(&mut self, theirs: &Record) {
        let id = theirs.spec.id;
        if let Some(departed) = self.departed.iter_mut().find(|record| record.spec.id == id) {
            *departed = Arc::new(departed.merged(theirs));
        }
        let Ok(ours) = self.record(id) else { return };
        let merged = ours.merged(theirs);
        let has_lost = |tenant: &&Arc<str>| {
            merged.access_of(tenant) < ours.access_of(tenant).min(Some(Access::Write))
        };
        let losers: Vec<_> = ours.rights.keys().filter(has_lost).cloned().collect();
        self.set_record(merged);
        if !losers.is_empty() {
            self.start_chore(id, Chore::Expel(self.parts[&id].keys.clone(), losers));
        }
    }
}
