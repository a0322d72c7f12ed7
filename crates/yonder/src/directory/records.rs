//! Programs' records in the directory, with their leases and the watches that wait for them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use yonder_fabric::{Result, error};

use super::saved::{SavedLease, SavedRecord};
use super::{Action, Change, LEASE};
use crate::protocol::{Changes, Expected, FullName, PAGE_LEN, RecordPage, RecordRequest, Reply};
use crate::{Record, records};

/// These bind each tenant.
const MOST_RECORDS: usize = 1 << 16;
const MOST_BYTES: usize = 16 << 20;
const MOST_LEASES: usize = 1 << 14;
const MOST_WAITERS: usize = 1 << 14;
/// etcd keeps every write until it is compacted, and stops for all once it is full.
const BYTES_A_SECOND: u32 = 1 << 20;
const BURST: Duration = Duration::from_secs(64);
const BYTES_A_WRITE: usize = 256;
/// A watch that is further behind than this many changes lists the records again.
const HISTORY: usize = 4096;
/// Answers share a connection with the heartbeats of the member.
const PAGE_BYTES: usize = 64 << 10;

/// One tenant's records.
pub struct Shelf {
    tenant: Arc<str>,
    records: BTreeMap<String, SavedRecord>,
    bytes: usize,
    leases: BTreeMap<u64, Lease>,
    /// The version of the last change.
    version: u64,
    /// Every change after version `floor`, oldest first.
    history: VecDeque<(u64, String)>,
    floor: u64,
    waiters: Vec<Waiter>,
    /// When its writes so far will have been paid for.
    paid_until: Option<Instant>,
    pub actions: Vec<Action>,
}

struct Lease {
    duration: Duration,
    expires: Instant,
    names: BTreeSet<String>,
}

struct Waiter {
    asker: (u64, u64),
    prefix: String,
    until: Instant,
}

impl Shelf {
    /// `clock` is above every version that was given out before.
    pub fn new(tenant: Arc<str>, clock: u64) -> Self {
        let (records, leases, history, waiters, actions) = Default::default();
        let (bytes, version, floor) = (0, clock, clock);
        Self {
            tenant,
            records,
            bytes,
            leases,
            version,
            history,
            floor,
            waiters,
            paid_until: None,
            actions,
        }
    }

    /// The lease may have been renewed as late as `renewed`.
    pub fn restore_lease(&mut self, id: u64, saved: &SavedLease, renewed: Instant) {
        let duration = Duration::from_millis(saved.millis.into());
        let lease = Lease { duration, expires: renewed + duration, names: BTreeSet::new() };
        self.leases.insert(id, lease);
    }

    pub fn restore(&mut self, name: &str, record: SavedRecord) {
        match record.lease {
            Some(id) if !self.leases.contains_key(&id) => self.save(name, None),
            _ => self.set(name, Some(record)),
        }
    }

    pub fn everything(&self) -> impl Iterator<Item = Change> {
        let leases = self.leases.iter().map(|(&id, lease)| self.lease_change(id, lease.duration));
        let record = |(name, record): (&String, &SavedRecord)| {
            Change::Record(self.full_name(name), Some(record.clone()))
        };
        leases.chain(self.records.iter().map(record))
    }

    /// With no reply, the answer comes later.
    pub fn serve(
        &mut self,
        asker: (u64, u64),
        request: RecordRequest,
        (now, clock): (Instant, u64),
    ) -> Result<Option<Reply>> {
        if matches!(request, RecordRequest::Write { value: Some(_), .. } | RecordRequest::Grant(..))
        {
            self.charge(BYTES_A_WRITE + request.bytes(), now)?;
        }
        Ok(Some(match request {
            RecordRequest::Get(name) => {
                let records = self.get(&name).into_iter().collect();
                RecordPage { records, more: false, version: self.version }.into()
            }
            RecordRequest::Write { name, value, expected, lease } => {
                self.write(&name, value, (expected, lease), clock)?.into()
            }
            RecordRequest::List { prefix, after } => self.page(&prefix, after).into(),
            RecordRequest::Await { prefix, after, wait } => match self.changes(&prefix, after) {
                Some((_, changes)) if changes.is_empty() && !wait.is_zero() => {
                    check_room("waiting watches", self.waiters.len(), MOST_WAITERS)?;
                    self.waiters.push(Waiter { asker, prefix, until: now + wait.min(LEASE) });
                    return Ok(None);
                }
                changes => changes.into(),
            },
            RecordRequest::Grant(id, duration) => {
                self.grant(id, duration, now).map(|()| Reply::Written(None))?
            }
            RecordRequest::Renew(id) => {
                let lease = self.leases.get_mut(&id).ok_or_else(records::lease_ended)?;
                lease.expires = now + lease.duration;
                ().into()
            }
            RecordRequest::Revoke(id) => {
                self.revoke(id, clock);
                Reply::Written(None)
            }
        }))
    }

    pub fn tick(&mut self, now: Instant, clock: u64) {
        let expired = self.leases.iter().filter(|(_, lease)| lease.expires <= now);
        let expired: Vec<_> = expired.map(|(&id, _)| id).collect();
        expired.into_iter().for_each(|id| self.revoke(id, clock));
        self.answer_waiters(|waiter| waiter.until <= now, &[]);
    }

    /// Renewals that came while the directory stood still have yet to be read.
    pub fn extend_leases(&mut self, gap: Duration) {
        self.leases.values_mut().for_each(|lease| lease.expires += gap);
    }

    fn charge(&mut self, bytes: usize, now: Instant) -> Result<()> {
        let cost = Duration::from_secs(bytes as u64) / BYTES_A_SECOND;
        let until = self.paid_until.map_or(now, |until| until.max(now)) + cost;
        if until > now + BURST {
            return Err(error!(
                Busy,
                "a tenant can write {BYTES_A_SECOND} bytes of records a second"
            ));
        }
        self.paid_until = Some(until);
        Ok(())
    }

    /// Gives the new version, or for a deletion the one that was deleted.
    fn write(
        &mut self,
        name: &str,
        value: Option<Vec<u8>>,
        (expected, lease): (Expected, Option<u64>),
        clock: u64,
    ) -> Result<Option<u64>> {
        let old = self.records.get(name);
        let version = old.map(|record| record.version);
        match (expected, version) {
            (Expected::Absent, Some(_)) => return Err(error!(Conflict, "it already exists")),
            (Expected::Version(_), None) => return Err(error!(Conflict, "it does not exist")),
            (Expected::Version(wanted), Some(version)) if wanted != version => {
                return Err(error!(Conflict, "its version is {version}, not {wanted}"));
            }
            _ => {}
        }
        if lease.is_some_and(|id| !self.leases.contains_key(&id)) {
            return Err(records::lease_ended());
        }
        let Some(value) = value else {
            return Ok(version.inspect(|_| _ = self.change(name, None, clock)));
        };
        check_room("records", self.records.len() - usize::from(old.is_some()), MOST_RECORDS)?;
        let others = self.bytes - old.map_or(0, |old| name.len() + old.value.len());
        check_room("bytes of records", others + name.len() + value.len() - 1, MOST_BYTES)?;
        Ok(Some(self.change(name, Some((value, lease)), clock)))
    }

    fn change(&mut self, name: &str, new: Option<(Vec<u8>, Option<u64>)>, clock: u64) -> u64 {
        let version = clock.max(self.version + 1);
        let record = new.map(|(value, lease)| SavedRecord { value, version, lease });
        self.save(name, record.clone());
        self.set(name, record);
        self.version = version;
        self.history.push_back((version, name.into()));
        if self.history.len() > HISTORY {
            self.floor = self.history.pop_front().map_or(self.floor, |oldest| oldest.0);
        }
        if !self.waiters.is_empty() {
            self.answer_waiters(|waiter| name.starts_with(&waiter.prefix), &[self.state(name)]);
        }
        version
    }

    fn set(&mut self, name: &str, record: Option<SavedRecord>) {
        if let Some(old) = self.records.remove(name) {
            self.bytes -= name.len() + old.value.len();
            if let Some(lease) = old.lease.and_then(|id| self.leases.get_mut(&id)) {
                lease.names.remove(name);
            }
        }
        let Some(record) = record else { return };
        self.bytes += name.len() + record.value.len();
        if let Some(lease) = record.lease.and_then(|id| self.leases.get_mut(&id)) {
            lease.names.insert(name.into());
        }
        self.records.insert(name.into(), record);
    }

    fn answer_waiters(&mut self, is_due: impl Fn(&Waiter) -> bool, changes: &[crate::Change]) {
        for Waiter { asker: (connection, number), .. } in
            self.waiters.extract_if(.., |waiter| is_due(waiter))
        {
            let reply = Ok(Some((self.version, changes.to_vec())).into());
            self.actions.push(Action::Answer { connection, number, reply });
        }
    }

    fn grant(&mut self, id: u64, duration: Duration, now: Instant) -> Result<()> {
        check_room("leases", self.leases.len(), MOST_LEASES)?;
        if self.leases.contains_key(&id) {
            return Err(error!(AlreadyExists, "there is such a lease"));
        }
        self.leases.insert(id, Lease { duration, expires: now + duration, names: BTreeSet::new() });
        self.actions.push(Action::Save(self.lease_change(id, duration)));
        Ok(())
    }

    fn revoke(&mut self, id: u64, clock: u64) {
        let Some(lease) = self.leases.remove(&id) else { return };
        // This comes first, so that its records go together even if saving stops half-way.
        self.actions.push(Action::Save(Change::Lease((self.tenant.clone(), id), None)));
        lease.names.iter().for_each(|name| _ = self.change(name, None, clock));
    }

    fn get(&self, name: &str) -> Option<Record> {
        let SavedRecord { value, version, .. } = self.records.get(name)?.clone();
        Some(Record { name: name.into(), value, version })
    }

    fn state(&self, name: &str) -> crate::Change {
        crate::Change { name: name.into(), record: self.get(name) }
    }

    fn page(&self, prefix: &str, after: Option<String>) -> RecordPage {
        let start = after.as_deref().map_or(Bound::Included(prefix), Bound::Excluded);
        let names = self.records.range::<str, _>((start, Bound::Unbounded)).map(|(name, _)| name);
        let mut names = names.take_while(|name| name.starts_with(prefix)).peekable();
        let (mut records, mut bytes) = (vec![], 0);
        while let Some(name) = names.next_if(|_| records.len() < PAGE_LEN && bytes < PAGE_BYTES) {
            bytes += name.len() + self.records[name].value.len();
            records.extend(self.get(name));
        }
        RecordPage { records, more: names.peek().is_some(), version: self.version }
    }

    fn changes(&self, prefix: &str, after: u64) -> Changes {
        if !(self.floor..=self.version).contains(&after) {
            return None;
        }
        let later = self.history.range(self.history.partition_point(|entry| entry.0 <= after)..);
        let (mut changes, mut bytes) = (vec![], 0);
        for (version, name) in later.filter(|(_, name)| name.starts_with(prefix)) {
            match self.records.get(name) {
                Some(record) if record.version > *version => continue,
                record => bytes += 2 * name.len() + record.map_or(0, |record| record.value.len()),
            }
            changes.push(self.state(name));
            if bytes >= PAGE_BYTES {
                return Some((*version, changes));
            }
        }
        Some((self.version, changes))
    }

    fn save(&mut self, name: &str, record: Option<SavedRecord>) {
        self.actions.push(Action::Save(Change::Record(self.full_name(name), record)));
    }

    fn lease_change(&self, id: u64, duration: Duration) -> Change {
        let millis = duration.as_nanos().div_ceil(1_000_000) as u32;
        Change::Lease((self.tenant.clone(), id), Some(SavedLease { millis }))
    }

    fn full_name(&self, name: &str) -> FullName {
        format!("{}/{name}", self.tenant).into()
    }
}

fn check_room(what: &str, taken: usize, most: usize) -> Result<()> {
    if taken < most { Ok(()) } else { Err(error!(OverQuota, "a tenant can have {most} {what}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_records_leases_and_watches_are_bounded() {
        let write = |index: u64| RecordRequest::Write {
            name: index.to_string(),
            value: Some(vec![]),
            expected: Expected::Anything,
            lease: None,
        };
        let grant = |index| RecordRequest::Grant(index, LEASE);
        let watch = |_| RecordRequest::Await { prefix: String::new(), after: 1, wait: LEASE };
        let kinds: [(fn(_) -> _, u64); 3] = [(write, 65_536), (grant, 16_384), (watch, 16_384)];
        for (request, bound) in kinds {
            let (mut shelf, time) = (Shelf::new("ann".into(), 1), (Instant::now(), 1));
            let mut serve = |index| shelf.serve((0, index), request(index), time).map(drop);
            (0..bound).try_for_each(&mut serve).unwrap();
            let refusal = serve(bound).unwrap_err();
            assert_eq!(refusal.kind(), crate::ErrorKind::OverQuota);
            assert!(refusal.to_string().contains(&bound.to_string()), "{refusal}");
        }
    }
}
