//! One handle at its client's node: what is known of its region, and the ways to its extents.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use yonder_fabric::link::Op;
use yonder_fabric::traffic::{Tally, Witness};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{ErrorKind, Result, error};

use super::tenancy::Line;
use super::{Account, Way};
use crate::Access;
use crate::lifecycle::{Description, Holding, Piece, Record};
use crate::protocol::{DirectoryRequest, NodeRef, RegionId, RegionRequest};

/// How long to wait for one node while another could answer instead.
pub const PATIENCE: Duration = Duration::from_secs(1);

pub struct Opening {
    /// With the count of its refreshes.
    known: Mutex<(u64, Arc<Record>)>,
    /// Where each extent starts at one of those counts, and the last tidings that were merged. They
    /// keep the binding of one extent from costing a pass over all.
    starts: Mutex<(u64, Vec<u64>)>,
    heard: Mutex<Weak<Record>>,
    /// Whether the region goes when the handle does.
    pub owns_region: bool,
    /// The source of a move that was last heard to be under way.
    pub mover: Mutex<Option<NodeRef>>,
}

impl Opening {
    pub fn new(record: Arc<Record>, owns_region: bool) -> Self {
        let (starts, heard, mover) = Default::default();
        Self { known: Mutex::new((0, record)), starts, heard, owns_region, mover }
    }

    pub fn record(&self) -> Arc<Record> {
        self.known.lock().1.clone()
    }

    pub fn describe(&self, tenant: &str, needed: Access) -> Result<Description> {
        let (version, record) = self.known.lock().clone();
        Ok(record.describe(version, record.check(tenant, needed)?))
    }

    pub fn learn(&self, theirs: &Record) -> Arc<Record> {
        let mut known = self.known.lock();
        let merged = known.1.merged(theirs);
        if *known.1 != merged {
            *known = (known.0 + 1, Arc::new(merged));
        }
        known.1.clone()
    }

    /// The record, and the first holding of one of its extents, unless `version` is out of date.
    fn extent(&self, version: u64, extent: u32) -> Option<(Arc<Record>, Holding)> {
        let (current, record) = self.known.lock().clone();
        let mut starts = (version == current).then(|| self.starts.lock())?;
        if starts.0 != version || starts.1.is_empty() {
            *starts = (version, record.extents().0.iter().map(|first| first.start).collect());
        }
        let first = record.at(*starts.1.get(extent as usize)?).clone();
        Some((record, first))
    }
}

impl Account {
    /// Finds out where the byte at `offset` is now. It fails only if that is nowhere within reach.
    pub fn locate(
        &self,
        opening: &Opening,
        offset: u64,
        deadline: Deadline,
    ) -> Result<Arc<Record>> {
        self.life.check()?;
        let mut record = self.catch_up(opening);
        if record.spec.id.0 == [0; 16] {
            return Err(error!(Stale, "the memory has been taken back"));
        }
        loop {
            let holder = record.at(offset).holder.clone();
            let ask = || {
                self.shared.ask::<Arc<Record>>(
                    &holder,
                    RegionRequest::Describe(record.spec.id),
                    deadline.within(PATIENCE),
                )
            };
            // A session that broke while this process was paused says nothing of the holder.
            let outcome = ask().or_else(|cause| {
                if cause.kind() == ErrorKind::Unreachable { ask() } else { Err(cause) }
            });
            match &outcome {
                Ok(theirs) => record = opening.learn(theirs),
                Err(cause) if cause.kind() == ErrorKind::Fenced => return Err(cause.clone()),
                Err(_) => record = self.ask_around(opening, &holder, deadline),
            }
            let is_slow = outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::TimedOut)
                && !deadline.passed();
            if record.at(offset).holder == holder && !is_slow {
                return outcome.map(|_| record).map_err(|cause| cause.uncertain(false));
            }
        }
    }

    /// Learns what the other holders know, as the directory lists them.
    fn ask_around(&self, opening: &Opening, except: &NodeRef, deadline: Deadline) -> Arc<Record> {
        let spec = opening.record().spec.clone();
        let found = self.consult::<Option<(RegionId, Vec<NodeRef>)>>(
            DirectoryRequest::Lookup(spec.label()),
            deadline.within(PATIENCE),
        );
        let listed = found
            .ok()
            .flatten()
            .filter(|found| found.0 == spec.id)
            .map(|found| found.1)
            .unwrap_or_default();
        let describe = |node: &NodeRef| {
            self.shared
                .ask::<Arc<Record>>(
                    node,
                    RegionRequest::Describe(spec.id),
                    deadline.within(PATIENCE),
                )
                .ok()
        };
        // A move ends only when every holder has heard, so one answer is enough.
        listed
            .iter()
            .filter(|node| *node != except)
            .find_map(describe)
            .map_or_else(|| opening.record(), |theirs| opening.learn(&theirs))
    }

    /// Asks the first holder that answers, wherever the region has moved.
    pub fn at_any_holder<T>(
        &self,
        opening: &Opening,
        deadline: Deadline,
        ask: impl Fn(&NodeRef) -> Result<T>,
    ) -> Result<T> {
        self.life.check()?;
        let (mut asked, mut uncertain, mut record) = (vec![], false, self.catch_up(opening));
        let mut failure = error!(Stale, "the region has been freed");
        loop {
            let Some(holder) = record.holders().into_iter().find(|holder| !asked.contains(holder))
            else {
                return Err(failure.uncertain(uncertain));
            };
            match ask(&holder) {
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::Stale | ErrorKind::Unreachable | ErrorKind::TimedOut
                    ) =>
                {
                    (uncertain, failure) = (uncertain || cause.may_have_happened(), cause);
                }
                outcome => return outcome.map_err(|cause| cause.after(uncertain)),
            }
            let start = record
                .holdings
                .iter()
                .find(|holding| holding.holder == holder)
                .map_or(0, |holding| holding.start);
            record = self
                .locate(opening, start, deadline.within(PATIENCE))
                .unwrap_or_else(|_| opening.record());
            asked.push(holder);
        }
    }

    /// The way to an extent of the description `version`, and where to count what goes by link.
    pub fn way(
        &self,
        opening: &Opening,
        (version, extent): (u64, u32),
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<(Way, Option<Arc<Tally>>)> {
        self.life.check()?;
        self.catch_up(opening);
        let (record, Holding { holder, mut place, .. }) =
            opening.extent(version, extent).ok_or_else(|| error!(Stale, "the region has moved"))?;
        if record.spec.tenant != self.tenant {
            let request = RegionRequest::Admit {
                region: record.spec.id,
                key: place.key,
                tenant: self.tenant.clone(),
            };
            let admitted = self.shared.ask(&holder, request, deadline);
            (place.key, place.location) = (
                self.note(admitted, |line| Line { region: Some(record.spec.label()), ..line })?,
                None,
            );
        }
        let way = self.shared.way(&holder, &place, &self.tenant, nic_atomics, deadline)?;
        if matches!(way, Way::Mapped(..)) {
            return Ok((way, None));
        }
        self.life.note_link(&holder)?;
        // A move must not wait for a rate while a chunk is frozen.
        if self.life.is_own && record.spec.id.0 == [0; 16] {
            return Ok((way, None));
        }
        let pieces =
            || record.extents().1.into_iter().filter(|piece| piece.extent == extent).collect();
        let witness = self.entry.audit.accesses.then(|| self.witness(&record, pieces()));
        let (meter, ledger) =
            (self.entry.meter.clone(), self.entry.ledger_for(record.spec.label()));
        let moves = ledger.moves.load(SeqCst);
        if !Arc::ptr_eq(&self.catch_up(opening), &record) {
            return Err(error!(Stale, "the region has moved"));
        }
        Ok((way, Some(Arc::new(Tally { meter, ledger, moves, salt: place.key.tag, witness }))))
    }

    /// What a handle knows, with what this node has heard of moves.
    fn catch_up(&self, opening: &Opening) -> Arc<Record> {
        let record = opening.record();
        let Some(heard) = self.shared.tidings.get(record.spec.id) else { return record };
        let mut merged = opening.heard.lock();
        if merged.as_ptr() != Arc::as_ptr(&heard) {
            opening.learn(&heard);
            *merged = Arc::downgrade(&heard);
        }
        opening.record()
    }

    fn witness(&self, record: &Record, pieces: Vec<Piece>) -> Witness {
        let (tenant, client, region) =
            (self.entry.clone(), self.life.party.id, record.spec.label());
        Box::new(move |op, offset, len| {
            let piece = pieces
                .iter()
                .find(|piece| (piece.offset..piece.offset + piece.len).contains(&offset));
            let op = match op {
                Op::Read => "read",
                Op::Write => "write",
                Op::FetchAdd(_) => "fetch-add",
                Op::CompareSwap(..) => "compare-swap",
                Op::AddIfClear(..) => "lock",
            };
            let offset = piece.map(|piece| piece.start + (offset - piece.offset));
            tenant.audit.log(Line {
                region: Some(region.clone()),
                op: Some(op),
                offset,
                len: Some(len),
                ..tenant.line("access", Some(client))
            });
        })
    }
}
