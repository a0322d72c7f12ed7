//! `yonder tenant ls`.

use anyhow::Result;
use serde_json::{Value, json};
use yonder::{Client, Limits, RegionTraffic, TenantStatus, Traffic};

use crate::output::{self, Table};
use crate::units;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show the traffic to each region
    #[arg(long)]
    regions: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, client: &Client) -> Result<()> {
    let tenants = client.tenants()?;
    if args.json {
        let tenants: Value = tenants.iter().map(|it| tenant_json(it, args.regions)).collect();
        output::print_json(&json!({ "tenants": tenants }))
    } else if args.regions {
        let headings = ["TENANT", "NODE", "REGION", "OPERATIONS", "READ", "WRITTEN"];
        output::print(Table::new(headings, tenants.iter().flat_map(region_rows)).plain())
    } else {
        let headings = [
            "TENANT",
            "NODE",
            "MEMORY",
            "REGIONS",
            "SERVICES",
            "CLIENTS",
            "QOS",
            "OPERATIONS",
            "READ",
            "WRITTEN",
            "REFUSALS",
            "FLAGS",
        ];
        output::print(Table::new(headings, tenants.iter().map(row)).plain())
    }
}

fn row(tenant: &TenantStatus) -> [String; 12] {
    let TenantStatus { limits, traffic, .. } = tenant;
    let count = |count: u64| count.to_string();
    [
        tenant.tenant.clone(),
        tenant.node.clone(),
        share(tenant.memory, limits.memory, units::size),
        share(tenant.regions, limits.regions, count),
        share(tenant.services, limits.services, count),
        share(tenant.clients, limits.clients, count),
        qos(limits),
        count(traffic.operations),
        units::size(traffic.bytes_read),
        units::size(traffic.bytes_written),
        count(tenant.refusals),
        flags(tenant),
    ]
}

/// `3 of 10`, or `3` with no limit.
fn share(used: u64, limit: Option<u64>, show: fn(u64) -> String) -> String {
    limit.map_or_else(|| show(used), |limit| format!("{} of {}", show(used), show(limit)))
}

/// `low, weight 3, 1000 ops/s, 64 MiB/s`
fn qos(limits: &Limits) -> String {
    let mut parts = vec![limits.priority.to_string()];
    parts.extend((limits.weight != 1).then(|| format!("weight {}", limits.weight)));
    parts.extend(limits.ops_per_second.map(|rate| format!("{rate} ops/s")));
    parts.extend(limits.bytes_per_second.map(|rate| format!("{}/s", units::size(rate))));
    parts.join(", ")
}

/// `surge x2, sweep x1`
fn flags(tenant: &TenantStatus) -> String {
    let raised = [("surge", tenant.surges), ("sweep", tenant.sweeps)].into_iter();
    let raised: Vec<_> =
        raised.filter(|flag| flag.1 > 0).map(|(name, times)| format!("{name} x{times}")).collect();
    if raised.is_empty() { "-".to_owned() } else { raised.join(", ") }
}

fn region_rows(tenant: &TenantStatus) -> impl Iterator<Item = [String; 6]> {
    tenant.by_region.iter().map(|RegionTraffic { region, traffic, .. }| {
        [
            tenant.tenant.clone(),
            tenant.node.clone(),
            region.clone(),
            traffic.operations.to_string(),
            units::size(traffic.bytes_read),
            units::size(traffic.bytes_written),
        ]
    })
}

fn tenant_json(tenant: &TenantStatus, with_regions: bool) -> Value {
    let mut value = json!({
        "tenant": tenant.tenant,
        "node": tenant.node,
        "limits": limits_json(&tenant.limits),
        "memory": tenant.memory,
        "regions": tenant.regions,
        "services": tenant.services,
        "clients": tenant.clients,
        "traffic": traffic_json(&tenant.traffic),
        "refusals": tenant.refusals,
        "surges": tenant.surges,
        "sweeps": tenant.sweeps,
    });
    if with_regions {
        let entry =
            |it: &RegionTraffic| json!({"region": it.region, "traffic": traffic_json(&it.traffic)});
        value["by_region"] = tenant.by_region.iter().map(entry).collect();
    }
    value
}

fn limits_json(limits: &Limits) -> Value {
    json!({
        "memory": limits.memory,
        "regions": limits.regions,
        "services": limits.services,
        "clients": limits.clients,
        "ops_per_second": limits.ops_per_second,
        "bytes_per_second": limits.bytes_per_second,
        "priority": limits.priority.to_string(),
        "weight": limits.weight,
    })
}

fn traffic_json(traffic: &Traffic) -> Value {
    json!({
        "operations": traffic.operations,
        "bytes_read": traffic.bytes_read,
        "bytes_written": traffic.bytes_written,
    })
}
