//! One tenant at one node.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yonder_fabric::traffic::{Counters, Ledger, Meter, Rules};
use yonder_fabric::{Error, ErrorKind, Result, error};

use super::flags::Habits;
use super::{Audit, Line};
use crate::protocol::FullName;
use crate::workers::Workers;
use crate::{
    ClientId, Defences, Latencies, Limits, Priority, RegionTraffic, TenantStatus, Traffic,
};

const REQUEST_THREADS: usize = 128;
const CHORE_THREADS: usize = 16;
const REFUSALS_A_SECOND: u32 = 100;
/// How many regions' counters outlast their handles, and how many are reported.
const KEPT_COUNTERS: usize = 4096;
const REPORTED_COUNTERS: usize = 256;

/// What is counted against a tenant. Those that have no limit of the operator's still have a bound.
#[derive(Clone, Copy)]
pub enum Quota {
    Clients,
    Services,
    /// Its attached clients' handles and buffers.
    Handles,
    /// Its clients' lent buffers, each of which takes a place in the node's table.
    Loans,
    /// What waits for its threads or runs on them.
    Requests,
    /// Its services and its users of locks, each of which the directory keeps too.
    Offices,
    /// The daemon's descriptors for its channels and pipes.
    Descriptors,
    /// Requests that wait for the directory, whose answers can be large.
    Records,
}

pub struct Tenant {
    pub name: Arc<str>,
    limits: Mutex<Limits>,
    pub meter: Arc<Meter>,
    /// Threads of its own, so that what it leaves hanging holds up no other tenant.
    pub requests: Workers,
    pub chores: Workers,
    /// Fills and copies wait for moves, which are chores.
    pub commissions: Workers,
    counts: [AtomicU64; 8],
    pub regions: AtomicU64,
    by_region: Mutex<(HashMap<FullName, Arc<Ledger>>, usize)>,
    refusals: Mutex<Refusals>,
    habits: Mutex<Habits>,
    pub audit: Arc<Audit>,
}

struct Refusals {
    count: u64,
    /// When the present second began, and the lines in it.
    second: (Instant, u32),
    suppressed: u64,
}

/// One of what a quota counts, until this is dropped.
pub struct Counted(Arc<Tenant>, Quota);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.counts[self.1 as usize].fetch_sub(1, Relaxed);
    }
}

/// The share of the daemon's descriptors that one tenant gets for each of their two uses.
fn descriptors() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Nofile)
        .current
        .map_or(u64::MAX, |limit| limit / 4)
}

impl Tenant {
    pub(super) fn new(name: Arc<str>, audit: Arc<Audit>) -> Self {
        let (limits, counts, regions, by_region) = Default::default();
        Self {
            name,
            limits,
            meter: Arc::new(Meter::new(audit.lags.clone())),
            requests: Workers::up_to(REQUEST_THREADS),
            chores: Workers::up_to(CHORE_THREADS),
            commissions: Workers::up_to(CHORE_THREADS),
            counts,
            regions,
            by_region,
            refusals: Mutex::new(Refusals { count: 0, second: (Instant::now(), 0), suppressed: 0 }),
            habits: Mutex::new(Habits::new(Instant::now())),
            audit,
        }
    }

    pub(super) fn set_limits(&self, limits: Limits) {
        let mut current = self.limits.lock();
        let high = limits.priority == Priority::High;
        self.meter.set_rules(Rules {
            ops: limits.ops_per_second,
            bytes: limits.bytes_per_second,
            high,
            weight: limits.weight,
        });
        *current = limits;
    }

    pub fn take(self: &Arc<Self>, quota: Quota) -> Result<Counted> {
        let (what, limit) = match quota {
            Quota::Clients => (
                "clients",
                self.limits.lock().clients.unwrap_or_else(|| descriptors().min(1 << 12)),
            ),
            Quota::Services => ("services", self.limits.lock().services.unwrap_or(u64::MAX)),
            Quota::Handles => ("handles and buffers", 1 << 22),
            Quota::Loans => ("lent buffers", 1 << 18),
            Quota::Requests => ("requests under way", 1 << 12),
            Quota::Records => ("requests about records under way", 1 << 10),
            Quota::Offices => ("services, locks and barriers", 1 << 16),
            Quota::Descriptors => ("channels and pipes", descriptors().min(1 << 14)),
        };
        let next = |count: u64| (count < limit).then_some(count + 1);
        let taken = self.counts[quota as usize].fetch_update(Relaxed, Relaxed, next);
        taken.map(|_| Counted(self.clone(), quota)).map_err(|_| self.over(what, limit))
    }

    /// Whether it may have another region here, beside `count`.
    pub fn check_regions(&self, count: u64) -> Result<()> {
        self.limits
            .lock()
            .regions
            .filter(|&limit| count >= limit)
            .map_or(Ok(()), |limit| Err(self.over("regions", limit)))
    }

    fn over(&self, what: &str, limit: u64) -> Error {
        error!(OverQuota, "tenant {:?} has reached its quota of {limit} {what}", self.name)
    }

    /// Where its traffic to a region is counted.
    pub fn ledger_for(&self, region: FullName) -> Arc<Ledger> {
        let (ledgers, sweep_at) = &mut *self.by_region.lock();
        if ledgers.len() > (*sweep_at).max(2 * KEPT_COUNTERS) {
            let mut closed: Vec<_> =
                ledgers.extract_if(|_, ledger| Arc::strong_count(ledger) == 1).collect();
            closed.sort_by_cached_key(|(_, ledger)| std::cmp::Reverse(ledger.counters.get()));
            ledgers.extend(closed.into_iter().take(KEPT_COUNTERS));
            *sweep_at = 2 * ledgers.len();
        }
        ledgers.entry(region).or_default().clone()
    }

    /// Has its handles of a region look their extents up again. False if it has none.
    pub fn outdate(&self, region: &FullName) -> bool {
        self.by_region
            .lock()
            .0
            .get(region)
            .map(|ledger| ledger.moves.fetch_add(1, SeqCst))
            .is_some()
    }

    /// A line of the audit log about one of its clients.
    pub fn line(&self, event: &'static str, client: Option<ClientId>) -> Line {
        Line { event, tenant: self.name.clone(), client, ..Line::default() }
    }

    /// Counts and logs an outcome, if it is a refusal.
    pub fn note<T>(
        &self,
        client: Option<ClientId>,
        outcome: Result<T>,
        about: impl FnOnce(Line) -> Line,
    ) -> Result<T> {
        let is_refusal = |cause: &&Error| {
            matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::OverQuota)
        };
        if let Some(cause) = outcome.as_ref().err().filter(is_refusal) {
            self.refuse(about(Line {
                reason: Some(cause.to_string()),
                ..self.line("refusal", client)
            }));
        }
        outcome
    }

    /// A flood of refusals must not fill the disk.
    pub fn refuse(&self, line: Line) {
        let mut refusals = self.refusals.lock();
        if refusals.second.0.elapsed() >= Duration::from_secs(1) {
            refusals.second = (Instant::now(), 0);
        }
        (refusals.count, refusals.second.1) =
            (refusals.count + 1, refusals.second.1.saturating_add(1));
        match refusals.second.1 > REFUSALS_A_SECOND {
            true => refusals.suppressed += 1,
            false => self.audit.log(Line {
                suppressed: Some(std::mem::take(&mut refusals.suppressed))
                    .filter(|&count| count > 0),
                ..line
            }),
        }
    }

    /// To be called about every second.
    pub fn watch(&self, defences: &Defences, now: Instant) {
        for reason in self.habits.lock().review(&self.meter, defences, now) {
            tracing::warn!(tenant = &*self.name, reason, "flagged a tenant");
            self.audit.log(Line { reason: Some(reason), ..self.line("flag", None) });
        }
    }

    pub(super) fn status(&self, node: &str, memory: u64) -> TenantStatus {
        let traffic = |counters: &Counters| {
            let [operations, bytes_read, bytes_written] = counters.get();
            Traffic { operations, bytes_read, bytes_written }
        };
        let mut used: Vec<_> = self
            .by_region
            .lock()
            .0
            .iter()
            .map(|(name, ledger)| (name.clone(), traffic(&ledger.counters)))
            .collect();
        used.retain(|(_, traffic)| traffic.operations > 0);
        used.sort_by(|a, b| (b.1.operations, &a.0).cmp(&(a.1.operations, &b.0)));
        let by_region = used
            .into_iter()
            .take(REPORTED_COUNTERS)
            .map(|(name, traffic)| RegionTraffic { region: name.to_string(), traffic });
        let (limits, [surges, sweeps]) = (self.limits.lock().clone(), self.habits.lock().flags);
        TenantStatus {
            node: node.into(),
            tenant: self.name.to_string(),
            limits,
            memory,
            regions: self.regions.load(Relaxed),
            services: self.counts[Quota::Services as usize].load(Relaxed),
            clients: self.counts[Quota::Clients as usize].load(Relaxed),
            traffic: traffic(&self.meter.counters),
            latency: Latencies::of(&self.meter.latency),
            refusals: self.refusals.lock().count,
            surges,
            sweeps,
            by_region: by_region.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are too many to take through a daemon, so each count starts just below its bound.
    #[test]
    fn every_quota_has_a_bound() {
        let audit = Audit::start(&crate::NodeOptions::daemon("n1")).unwrap();
        let tenant = Arc::new(Tenant::new("ann".into(), audit));
        for (quota, bound) in [
            (Quota::Handles, 4_194_304),
            (Quota::Loans, 262_144),
            (Quota::Requests, 4096),
            (Quota::Records, 1024),
        ] {
            tenant.counts[quota as usize].store(bound - 1, Relaxed);
            let last = tenant.take(quota).unwrap();
            let refusal = tenant.take(quota).err().unwrap();
            assert_eq!(refusal.kind(), ErrorKind::OverQuota);
            assert!(refusal.to_string().contains(&bound.to_string()), "{refusal}");
            drop(last);
            tenant.take(quota).unwrap();
        }
    }
}
