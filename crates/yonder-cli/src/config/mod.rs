//! Who may use a daemon and on what terms: `--shared`, and the file of `--config`.

mod entry;
mod file;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tracing::{error, info, warn};
use yonder::{Node, NodeOptions};

use crate::output::escape;

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Tenants")]
pub struct ConfigArgs {
    /// Let other Unix users attach, each as its own tenant
    #[arg(long)]
    pub shared: bool,
    /// A TOML file of tenants, limits, QoS, audit and defences; SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigArgs {
    /// `base`, with what the file says now.
    pub fn load(&self, base: &NodeOptions) -> Result<NodeOptions> {
        let mut options = base.clone();
        options.shared = self.shared;
        if let Some(path) = &self.config {
            file::read(path, &mut options)?;
        }
        Ok(options)
    }

    /// Whether SIGHUP has a file to read or an audit log to reopen, and so does not stop the node.
    pub fn reloads(&self) -> bool {
        self.shared || self.config.is_some()
    }

    /// Gives `node` the file's present contents, or logs why not. It `started` with `base` and the
    /// file's contents of that time.
    pub fn reload(&self, node: &Node, base: &NodeOptions, started: &NodeOptions) {
        let reloaded = self.load(base).and_then(|options| {
            node.reconfigure(&options).with_context(|| match &self.config {
                Some(path) => path.display().to_string(),
                None => "the audit log".to_owned(),
            })?;
            Ok(options)
        });
        match reloaded {
            Ok(options) => {
                for setting in changes_that_wait(started, &options) {
                    warn!("the change to {} takes a restart", escape(&setting));
                }
                info!("reloaded the configuration");
            }
            Err(cause) => error!("{}", escape(&format!("{NOT_RELOADED}: {cause:#}"))),
        }
    }

    /// The arguments that give another process these options.
    pub fn to_flags(&self) -> impl Iterator<Item = OsString> {
        let config = self.config.as_ref().map(|path| {
            let mut flag = OsString::from("--config=");
            flag.push(path);
            flag
        });
        self.shared.then(|| "--shared".into()).into_iter().chain(config)
    }
}

/// Starts the report of a reload that failed.
pub const NOT_RELOADED: &str = "keeping the old configuration";

/// The settings that differ, of those that a running node does not take.
fn changes_that_wait(old: &NodeOptions, new: &NodeOptions) -> Vec<String> {
    let show = |it: &NodeOptions| {
        [it.qos.to_string(), format!("{:?}", it.audit), format!("{:?}", it.defences)]
    };
    let mut changes = Vec::new();
    for ((key, old), new) in ["qos", "audit", "defences"].into_iter().zip(show(old)).zip(show(new))
    {
        changes.extend((old != new).then(|| key.to_owned()));
    }
    let added = new.tenants.keys().filter(|name| !old.tenants.contains_key(*name));
    for name in old.tenants.keys().chain(added) {
        let [old, new] = [old, new].map(|it| it.tenants.get(name)?.socket_dir.as_ref());
        changes.extend((old != new).then(|| format!("tenants.{name}.socket_dir")));
    }
    changes
}
