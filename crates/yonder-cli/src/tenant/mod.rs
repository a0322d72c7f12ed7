//! `yonder tenant`.

pub mod limits;
mod list;

use anyhow::{Result, bail};
use yonder::Client;

use self::limits::Changes;
use crate::options::Location;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List tenants' limits, holdings and traffic at each node; only the operator sees others'
    Ls(list::Args),
    /// Change some of a tenant's limits on every daemon, until that restarts or reloads
    Set {
        /// The tenant
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
}

pub fn run(command: &Command, location: &Location) -> Result<()> {
    let client = location.attach()?;
    match command {
        Command::Ls(args) => list::run(args, &client),
        Command::Set { name, changes } => set(&client, name, changes),
    }
}

fn set(client: &Client, tenant: &str, changes: &Changes) -> Result<()> {
    let limits = changes.applied_to(client.limits(tenant)?);
    let nodes = client.status()?.nodes;
    let is_daemon = |name: &str| nodes.iter().any(|node| node.name == name && !node.guest);
    // Every daemon gets the same limits, which must not change any that were not named.
    for known in client.tenants()?.into_iter().filter(|known| known.tenant == tenant) {
        if is_daemon(&known.node) && changes.applied_to(known.limits) != limits {
            bail!(
                "the other limits of {tenant:?} differ between {} and {}; give those too, or \
                 change each node's configuration (`yonder tenant ls` shows them)",
                client.node_name(),
                known.node,
            );
        }
    }
    Ok(client.set_limits(tenant, &limits)?)
}
