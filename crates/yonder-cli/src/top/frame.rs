//! One screen of `top`.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use yonder::{LinkReport, Report, TenantStatus};

use super::rates::{Growth, Rates, Sums};
use crate::output::Table;
use crate::units;

#[derive(Default, Serialize)]
pub struct Frame {
    /// Seconds since 1970.
    time: f64,
    via: String,
    directory_up: bool,
    daemons_up: u64,
    /// Those of them that did not answer.
    daemons_silent: u64,
    daemons_down: Vec<String>,
    nodes: Vec<NodeRow>,
    links: Vec<LinkRow>,
    tenants: Vec<TenantRow>,
}

#[derive(Serialize)]
struct NodeRow {
    node: String,
    /// The time that its rates cover, by its own clock.
    seconds: f64,
    cpu_percent: f64,
    memory_used: u64,
    memory_limit: u64,
    clients: u64,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Serialize)]
struct LinkRow {
    node: String,
    peer: Option<String>,
    link: String,
    carries: &'static str,
    failures: u64,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Serialize)]
struct TenantRow {
    tenant: String,
    node: String,
    memory_used: u64,
    clients: u64,
    refusals: u64,
    #[serde(flatten)]
    rates: Rates,
}

impl Frame {
    /// `since` is how long ago the last frame's reports were asked for.
    pub fn new(
        via: &str,
        earlier: &HashMap<String, Report>,
        now: &[Report],
        since: Duration,
    ) -> Self {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let mut frame = Self { time, via: via.to_owned(), ..Self::default() };
        if let Some(own) = now.iter().find(|report| report.node == via) {
            let answers = now.iter().filter(|report| !report.guest).count() as u64;
            (frame.directory_up, frame.daemons_up) = (own.directory_up, own.daemons_up);
            frame.daemons_silent = own.daemons_up.saturating_sub(answers);
            frame.daemons_down.clone_from(&own.daemons_down);
        }
        let birth = Report::default();
        for report in now {
            let then = earlier.get(&report.node).filter(|then| then.uptime < report.uptime);
            // The sums of a node that has just started or restarted began at zero.
            if let Some(then) = then.or((report.uptime <= since).then_some(&birth)) {
                frame.add(then, report);
            }
        }
        frame.links.sort_by(|a, b| b.rates.ops_per_s.total_cmp(&a.rates.ops_per_s));
        frame.tenants.sort_by(|a, b| b.rates.ops_per_s.total_cmp(&a.rates.ops_per_s));
        frame
    }

    fn add(&mut self, then: &Report, now: &Report) {
        let (node, seconds) = (&now.node, (now.uptime - then.uptime).as_secs_f64());
        let mut all = Growth::default();
        let links: HashMap<_, _> =
            then.links.iter().map(|it| ((&it.peer, it.kind, it.calls), it)).collect();
        for link in &now.links {
            let old = links.get(&(&link.peer, link.kind, link.calls)).copied();
            all.add(old.map(of_link), of_link(link));
            self.links.push(LinkRow {
                node: node.clone(),
                peer: link.peer.clone(),
                link: link.kind.to_string(),
                carries: if link.calls { "calls" } else { "memory" },
                failures: link.failures.saturating_sub(old.map_or(0, |old| old.failures)),
                rates: Growth::between(old.map(of_link), of_link(link)).per(seconds),
            });
        }
        let tenants: HashMap<_, _> = then.tenants.iter().map(|it| (&it.tenant, it)).collect();
        for tenant in &now.tenants {
            let old = tenants.get(&tenant.tenant).copied();
            self.tenants.push(TenantRow {
                tenant: tenant.tenant.clone(),
                node: node.clone(),
                memory_used: tenant.memory,
                clients: tenant.clients,
                refusals: tenant.refusals.saturating_sub(old.map_or(0, |old| old.refusals)),
                rates: Growth::between(old.map(of_tenant), of_tenant(tenant)).per(seconds),
            });
        }
        self.nodes.push(NodeRow {
            node: node.clone(),
            seconds,
            cpu_percent: 100.0 * now.cpu_time.saturating_sub(then.cpu_time).as_secs_f64() / seconds,
            memory_used: now.usage.memory_used,
            memory_limit: now.usage.memory_limit,
            clients: now.usage.clients,
            rates: all.per(seconds),
        });
    }

    pub fn text(&self) -> String {
        let nodes = self.nodes.iter().map(|it| {
            let memory =
                format!("{} of {}", units::size(it.memory_used), units::size(it.memory_limit));
            (
                [
                    it.node.clone(),
                    format!("{:.0}%", it.cpu_percent),
                    memory,
                    it.clients.to_string(),
                ],
                &it.rates,
            )
        });
        let links = self.links.iter().map(|it| {
            let peer = it.peer.as_deref().unwrap_or("(guests)").to_owned();
            let link = format!("{} {}", it.link, it.carries);
            ([it.node.clone(), peer, link, it.failures.to_string()], &it.rates)
        });
        let tenants = self.tenants.iter().map(|it| {
            let memory = units::size(it.memory_used);
            ([it.tenant.clone(), it.node.clone(), memory, it.refusals.to_string()], &it.rates)
        });
        [
            self.headline(),
            table(["NODE", "CPU", "MEMORY", "CLIENTS"], nodes),
            table(["FROM", "TO", "LINK", "FAILED"], links),
            table(["TENANT", "NODE", "MEMORY", "REFUSED"], tenants),
        ]
        .join("\n\n")
    }

    fn headline(&self) -> String {
        let mut parts = vec![format!("via {}", self.via), format!("{} up", self.daemons_up)];
        parts.extend((self.daemons_silent > 0).then(|| format!("{} silent", self.daemons_silent)));
        let down = &self.daemons_down;
        parts.extend((!down.is_empty()).then(|| format!("down: {}", down.join(" "))));
        parts.extend((!self.directory_up).then(|| "the directory is down".to_owned()));
        parts.join(", ") + "; traffic through shared memory is not counted"
    }
}

fn of_link(link: &LinkReport) -> Sums<'_> {
    (&link.traffic, &link.latency)
}

fn of_tenant(tenant: &TenantStatus) -> Sums<'_> {
    (&tenant.traffic, &tenant.latency)
}

fn table<'a>(
    [a, b, c, d]: [&str; 4],
    rows: impl Iterator<Item = ([String; 4], &'a Rates)>,
) -> String {
    let rows = rows.map(|([a, b, c, d], rates)| {
        let [operations, read, written, p50, p99] = rates.cells();
        [a, b, c, d, operations, read, written, p50, p99]
    });
    Table::new([a, b, c, d, "OPS", "READ", "WRITTEN", "P50", "P99"], rows).plain()
}
