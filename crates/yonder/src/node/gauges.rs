//! The sums of a node's links, which outlast the connections, and its report.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use yonder_fabric::traffic::Gauge;

use super::shared::Shared;
use crate::protocol::Member;
use crate::{Latencies, LinkKind, LinkReport, Report, Traffic};

/// Guests come and go under ever new names, so they share the key that has none.
type Key = (Option<String>, LinkKind, bool);

pub struct Gauges {
    started: Instant,
    links: Mutex<HashMap<Key, Sums>>,
}

#[derive(Default)]
struct Sums {
    ended: Gauge,
    live: Vec<Arc<Gauge>>,
}

impl Default for Gauges {
    fn default() -> Self {
        Self { started: Instant::now(), links: Mutex::default() }
    }
}

impl Gauges {
    /// The gauge for a new connection, which carries `calls` or else operations on memory.
    pub fn add(&self, peer: &Member, kind: LinkKind, calls: bool) -> Arc<Gauge> {
        let name = (!peer.guest).then(|| peer.node.name.to_string());
        let (mut links, gauge) = (self.links.lock(), Arc::<Gauge>::default());
        let Sums { ended, live } = links.entry((name, kind, calls)).or_default();
        live.extract_if(.., |it| Arc::get_mut(it).is_some()).for_each(|it| ended.absorb(&it));
        live.push(gauge.clone());
        gauge
    }

    fn links(&self) -> Vec<LinkReport> {
        let report = |((peer, kind, calls), sums): (&Key, &Sums)| {
            let mut all = Gauge::default();
            all.absorb(&sums.ended);
            sums.live.iter().for_each(|gauge| all.absorb(gauge));
            LinkReport {
                peer: peer.clone(),
                kind: *kind,
                calls: *calls,
                traffic: Traffic {
                    operations: all.operations.get(),
                    bytes_read: all.bytes_read.get(),
                    bytes_written: all.bytes_written.get(),
                },
                failures: all.failures.get(),
                latency: Latencies::of(&all.latency),
            }
        };
        let mut links: Vec<_> = self.links.lock().iter().map(report).collect();
        links.sort_by_cached_key(|link| (link.peer.clone(), link.calls, link.kind as u8));
        links
    }
}

impl Shared {
    /// Asks no other node.
    pub fn report(&self) -> Report {
        let (daemons_up, daemons_down) = {
            let roster = self.roster.read();
            let down = roster.down().map(|member| member.node.name.to_string());
            (roster.up().filter(|member| !member.guest).count() as u64, down.collect())
        };
        let mut tenants = self.tenant_statuses(None);
        tenants.iter_mut().for_each(|tenant| tenant.by_region = vec![]);
        Report {
            node: self.options.name.clone(),
            guest: self.options.guest,
            uptime: self.gauges.started.elapsed(),
            cpu_time: Duration::try_from(clock_gettime(ClockId::ProcessCPUTime))
                .unwrap_or_default(),
            directory_up: self.directory().is_ok(),
            daemons_up,
            daemons_down,
            usage: self.usage(),
            links: self.gauges.links(),
            tenants,
        }
    }
}
