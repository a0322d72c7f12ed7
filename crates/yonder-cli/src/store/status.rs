//! `yonder store status`.

use anyhow::Result;
use serde_json::{Value, json};
use yonder_store::{NodeStatus, Status};

use crate::output::{self, Table};
use crate::units;

pub fn print(name: &str, status: &Status, json: bool) -> Result<()> {
    if json {
        return output::print_json(&to_json(name, status));
    }
    let known = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let row = [
        name.into(),
        status.design.to_string(),
        if status.open { "open" } else { "closed" }.into(),
        if status.durable { "yes" } else { "no" }.into(),
        format!("{} of {}", status.live_replicas, status.replicas),
        status.servers.to_string(),
        known(status.keys.map(|keys| keys.to_string())),
        known(status.used.map(units::size)),
        units::size(status.capacity),
    ];
    let headings =
        ["STORE", "DESIGN", "STATE", "DURABLE", "REPLICAS", "SERVERS", "KEYS", "USED", "CAPACITY"];
    output::print(Table::new(headings, [row]).plain())?;
    let row = |node: &NodeStatus| [node.name.clone(), state(node).into(), units::size(node.bytes)];
    let nodes = Table::new(["NODE", "STATE", "HOLDS"], status.nodes.iter().map(row));
    output::print(format_args!("\n{}", nodes.plain()))?;
    status.trouble.iter().try_for_each(|it| output::print(format_args!("\n{}", output::escape(it))))
}

fn state(node: &NodeStatus) -> &'static str {
    match node {
        NodeStatus { drained: true, .. } => "drained",
        NodeStatus { up: true, .. } => "up",
        _ => "down",
    }
}

fn to_json(name: &str, status: &Status) -> Value {
    let node = |it: &NodeStatus| json!({ "name": it.name, "state": state(it), "bytes": it.bytes });
    json!({
        "name": name,
        "design": status.design.to_string(),
        "open": status.open,
        "durable": status.durable,
        "replicas": status.replicas,
        "live_replicas": status.live_replicas,
        "epoch": status.epoch,
        "trouble": status.trouble,
        "servers": status.servers,
        "keys": status.keys,
        "used": status.used,
        "capacity": status.capacity,
        "nodes": status.nodes.iter().map(node).collect::<Value>(),
    })
}
