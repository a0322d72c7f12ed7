//! `--shared`, and the file of `--config`.

mod command_line;
mod entry;
mod file;
#[cfg(test)]
mod fuzz;
mod reload;
mod settings;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use yonder::NodeOptions;

pub use self::command_line::complete;
pub use self::reload::{NOT_RELOADED, Reloader};

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Tenants")]
pub struct ConfigArgs {
    /// Let other Unix users attach, each as its own tenant
    #[arg(long)]
    pub shared: bool,
    /// A TOML file of node options, tenants, limits, QoS, audit and defences. Flags win over it,
    /// and SIGHUP reads its users and limits again
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// A node's options, with what its file says.
pub struct Loaded {
    pub options: NodeOptions,
    contents: file::Contents,
}

impl ConfigArgs {
    /// `base`, with what the file says now. Its `[node]` has gone into the command line.
    pub fn load(&self, base: &NodeOptions) -> Result<Loaded> {
        let mut options = base.clone();
        options.shared = self.shared;
        let contents = self.config.as_ref().map(|path| file::read(path, &mut options));
        Ok(Loaded { contents: contents.transpose()?.unwrap_or_default(), options })
    }

    /// Whether SIGHUP has a file to read or an audit log to reopen, and so does not stop `yonder up`.
    pub fn reloads(&self) -> bool {
        self.shared || self.config.is_some()
    }

    /// The arguments that give another process these options.
    pub fn to_flags(&self) -> impl Iterator<Item = OsString> {
        let config = self.config.as_deref().map(|path| crate::options::path_flag("config", path));
        self.shared.then(|| "--shared".into()).into_iter().chain(config)
    }
}
