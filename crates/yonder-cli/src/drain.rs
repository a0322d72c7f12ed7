//! `yonder drain`: empties a node.

use anyhow::Result;

use crate::options::Location;
use crate::output::note;
use crate::status::directory_node;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node to move every tenant's regions off
    node: String,
}

pub fn run(Args { node }: &Args, location: &Location) -> Result<()> {
    let client = location.attach()?;
    let status = client.status()?;
    client.drain(node)?;
    if directory_node(&status) == Some(node) {
        note(format_args!(
            "{node} holds no regions now, but it also serves the directory: unless that is kept in \
             etcd, then while it is down no node can join and no name can be created or looked up"
        ));
    }
    Ok(())
}
