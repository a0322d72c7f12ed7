//! `yonder service`.

use anyhow::Result;
use serde_json::{Value, json};
use yonder::{MemberInfo, ServiceInfo};

use crate::options::Location;
use crate::output::{self, Table};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List your services and groups, and other tenants' that admit you
    Ls {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(Command::Ls { json }: Command, location: &Location) -> Result<()> {
    let services = location.attach()?.services()?;
    if json {
        let services: Value = services.iter().map(service_json).collect();
        return output::print_json(&json!({ "services": services }));
    }
    let headings = ["NAME", "TENANT", "KIND", "NODE", "CLIENT", "ADMITS"];
    let rows = services.iter().flat_map(|it| it.members.iter().map(move |member| row(it, member)));
    output::print(Table::new(headings, rows).plain())
}

fn row(service: &ServiceInfo, member: &MemberInfo) -> [String; 6] {
    let admits = match member.allowed.as_deref() {
        None => "every tenant".to_owned(),
        Some([]) => "its tenant".to_owned(),
        Some(others) => format!("its tenant and {}", others.join(",")),
    };
    [
        service.name.clone(),
        service.tenant.clone(),
        if service.group { "group" } else { "service" }.to_owned(),
        member.node.clone(),
        member.client.to_string(),
        admits,
    ]
}

fn service_json(service: &ServiceInfo) -> Value {
    json!({
        "name": service.name,
        "tenant": service.tenant,
        "group": service.group,
        "members": service.members.iter().map(member_json).collect::<Value>(),
    })
}

fn member_json(member: &MemberInfo) -> Value {
    json!({ "node": member.node, "client": member.client.to_string(), "allowed": member.allowed })
}
