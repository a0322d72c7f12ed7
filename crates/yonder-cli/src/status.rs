//! `yonder status`: the cluster's members.

use std::net::ToSocketAddrs;

use anyhow::Result;
use serde_json::{Value, json};
use yonder::{About, NodeStatus, Status, Usage};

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
    let headings = [
        "NAME",
        "STATE",
        "ROLE",
        "ADDRESS",
        "PID",
        "TRANSPORT",
        "MEMORY",
        "REGIONS",
        "CLIENTS",
        "VERSION",
        "KEYS",
    ];
    let directory = directory_node(&status);
    let rows = status.nodes.iter().map(|node| row(node, directory));
    output::print(Table::new(headings, rows).plain())
}

/// The name of the node that serves the directory.
pub fn directory_node(status: &Status) -> Option<&str> {
    let at = |address: &str| status.nodes.iter().find(|node| node.address == address);
    // The answering node may know the directory by a host name that it was told to join.
    let resolved = || status.directory.to_socket_addrs().ok()?.find_map(|it| at(&it.to_string()));
    at(&status.directory).or_else(resolved).map(|node| node.name.as_str())
}

fn row(node: &NodeStatus, directory: Option<&str>) -> [String; 11] {
    let usage = |show: fn(&Usage) -> String| node.usage.as_ref().map_or("-".to_owned(), show);
    let about = |show: fn(&About) -> String| node.about.as_ref().map_or("-".to_owned(), show);
    let role = match node.guest {
        true => "guest",
        false if directory == Some(&node.name) => "directory",
        false => "daemon",
    };
    [
        node.name.clone(),
        if node.draining { format!("{}, drained", node.state) } else { node.state.to_string() },
        role.to_owned(),
        node.address.clone(),
        node.pid.to_string(),
        node.transport.to_string(),
        usage(|u| format!("{} of {}", units::size(u.memory_used), units::size(u.memory_limit))),
        usage(|u| u.regions.to_string()),
        usage(|u| u.clients.to_string()),
        about(|about| format!("{} (protocol {})", about.release, about.protocols.end())),
        about(|about| about.keys.join(",")),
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
        "draining": node.draining,
        "guest": node.guest,
        "transport": node.transport.to_string(),
        "release": node.about.as_ref().map(|about| &about.release),
        "protocols": node.about.as_ref().map(|about| about.protocols.clone().collect::<Vec<_>>()),
        "keys": node.about.as_ref().map(|about| &about.keys),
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
