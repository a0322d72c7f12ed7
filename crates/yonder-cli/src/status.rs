//! `yonder status`: the cluster's members.

use anyhow::Result;
use serde_json::{Value, json};
use yonder::{NodeStatus, Status, Usage};

use crate::options::Location;
use crate::output::{self, Table};
use crate::units;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON, with more detail
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    let status = location.attach()?.status()?;
    if args.json {
        return output::print_json(&status_json(&status));
    }
    if !status.directory_up {
        let Status { directory, via, .. } = &status;
        output::note(format_args!("the directory ({directory}) is down; this is {via}'s view"));
    }
    let headings =
        ["NAME", "STATE", "ROLE", "ADDRESS", "PID", "TRANSPORT", "MEMORY", "REGIONS", "CLIENTS"];
    output::print(Table::new(headings, status.nodes.iter().map(|node| row(node, &status))).plain())
}

fn row(node: &NodeStatus, status: &Status) -> [String; 9] {
    let usage = |show: fn(&Usage) -> String| node.usage.as_ref().map_or("-".to_owned(), show);
    let role = match node.guest {
        true => "guest",
        false if node.name == status.directory => "directory",
        false => "daemon",
    };
    [
        node.name.clone(),
        node.state.to_string(),
        role.to_owned(),
        node.address.clone(),
        node.pid.to_string(),
        node.transport.to_string(),
        usage(|u| format!("{} of {}", units::size(u.memory_used), units::size(u.memory_limit))),
        usage(|u| u.regions.to_string()),
        usage(|u| u.clients.to_string()),
    ]
}

fn status_json(status: &Status) -> Value {
    json!({
        "via": status.via,
        "directory": status.directory,
        "directory_up": status.directory_up,
        "nodes": status.nodes.iter().map(node_json).collect::<Value>(),
    })
}

fn node_json(node: &NodeStatus) -> Value {
    json!({
        "name": node.name,
        "address": node.address,
        "pid": node.pid,
        "state": node.state.to_string(),
        "guest": node.guest,
        "transport": node.transport.to_string(),
        "usage": node.usage.as_ref().map(usage_json),
    })
}

fn usage_json(usage: &Usage) -> Value {
    json!({
        "memory_limit": usage.memory_limit,
        "memory_used": usage.memory_used,
        "pools": usage.pools,
        "huge_page_pools": usage.huge_page_pools,
        "regions": usage.regions,
        "clients": usage.clients,
        "services": usage.services,
        "pipes": usage.pipes,
        "loans": usage.loans,
        "locks": usage.locks,
        "connections": usage.connections,
        "registrations": usage.registrations,
        "work_requests": usage.work_requests,
    })
}
