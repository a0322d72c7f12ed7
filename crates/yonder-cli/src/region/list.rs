//! `yonder region ls`.

use anyhow::Result;
use serde_json::{Value, json};
use yonder::{Access, Client, RegionInfo};

use crate::output::{self, Table};
use crate::units;

pub fn run(client: &Client, json: bool) -> Result<()> {
    let mut regions = client.regions()?;
    // Ours come first. The sort is stable, so each tenant's stay in order of name.
    regions.sort_by_cached_key(|it| (it.tenant != client.tenant()).then(|| it.tenant.clone()));
    if json {
        let regions: Value = regions.iter().map(region_json).collect();
        return output::print_json(&json!({ "regions": regions }));
    }
    let headings = ["NAME", "SIZE", "NODES", "ATOMICS", "LIFETIME", "GRANTS"];
    output::print(Table::new(headings, regions.iter().map(|it| row(it, client.tenant()))).plain())
}

fn row(region: &RegionInfo, us: &str) -> [String; 6] {
    let name = region.name.as_deref().unwrap_or("(unnamed)");
    let list = |items: &[String]| if items.is_empty() { "-".to_owned() } else { items.join(",") };
    let grants = region.grants.iter().map(|(tenant, access)| format!("{tenant}:{access}"));
    let lifetime = match region {
        RegionInfo { durable: true, .. } => "durable",
        RegionInfo { tied_to_client: true, .. } => "its client's",
        _ => "until freed",
    };
    [
        if region.tenant == us { name.to_owned() } else { format!("{}/{name}", region.tenant) },
        units::size(region.size),
        list(&region.nodes),
        region.atomics.to_string(),
        lifetime.to_owned(),
        list(&grants.collect::<Vec<_>>()),
    ]
}

fn region_json(region: &RegionInfo) -> Value {
    let grant = |(tenant, access): &(String, Access)| (tenant.clone(), access.to_string());
    json!({
        "name": region.name,
        "tenant": region.tenant,
        "size": region.size,
        "nodes": region.nodes,
        "atomics": region.atomics.to_string(),
        "tied_to_client": region.tied_to_client,
        "durable": region.durable,
        "access": region.access.to_string(),
        "grants": region.grants.iter().map(grant).collect::<Value>(),
    })
}
