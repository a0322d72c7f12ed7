//! Giving a running node its file's present contents.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use tracing::{error, info, warn};
use yonder::{Node, NodeOptions};

use super::{ConfigArgs, Loaded};

/// Starts the report of a reload that failed.
pub const NOT_RELOADED: &str = "keeping the old configuration";

pub struct Reloader<'a> {
    pub args: &'a ConfigArgs,
    /// The options that the file is laid over.
    base: NodeOptions,
    pub started: Loaded,
    /// Whether the file that is in force says anything of tenants.
    has_tenants: bool,
}

impl<'a> Reloader<'a> {
    pub fn load(args: &'a ConfigArgs, base: NodeOptions) -> Result<Self> {
        let started = args.load(&base)?;
        Ok(Self { args, base, has_tenants: started.contents.has_tenants, started })
    }

    /// A file that sets nothing is valid, but whoever asks for a check has not meant one.
    pub fn check(&self) -> Result<()> {
        let path = self.args.config.as_ref().filter(|_| self.started.contents.is_blank);
        path.map_or(Ok(()), |path| {
            bail!("{} sets nothing, and may be half written", path.display())
        })
    }

    /// Reads the file again, and has `apply` put it into force.
    pub fn reread(&mut self, apply: impl FnOnce(&NodeOptions) -> Result<()>) -> Result<Loaded> {
        let loaded = self.args.load(&self.base)?;
        let source = match &self.args.config {
            Some(path) => path.display().to_string(),
            None => "the key or the audit log".to_owned(),
        };
        ensure!(
            loaded.contents.has_tenants || !self.has_tenants,
            "{source} has lost all of [tenants] and [default_limits], and may be half written; to \
             lift every limit, leave an empty [tenants] in it"
        );
        apply(&loaded.options).context(source)?;
        self.has_tenants = loaded.contents.has_tenants;
        Ok(loaded)
    }

    /// Reconfigures `node`, or logs why not.
    pub fn reload(&mut self, node: &Node) {
        match self.reread(|options| Ok(node.reconfigure(options)?)) {
            Ok(loaded) => {
                for key in changes_that_wait(&self.started, &loaded) {
                    warn!(key, "a change takes a restart");
                }
                info!(tenants = loaded.options.tenants.len(), "reloaded the configuration");
            }
            Err(cause) => error!("{NOT_RELOADED}: {cause:#}"),
        }
    }
}

/// The keys that differ, of those that a running node does not take.
pub(super) fn changes_that_wait(old: &Loaded, new: &Loaded) -> BTreeSet<String> {
    let fixed = |Loaded { options, contents }: &Loaded| {
        let mut fixed = BTreeSet::from([
            ("qos".to_owned(), options.qos.to_string()),
            ("audit".to_owned(), format!("{:?}", options.audit)),
            ("defences".to_owned(), format!("{:?}", options.defences)),
        ]);
        for setting in &contents.settings {
            fixed.insert((format!("node.{}", setting.key), format!("{:?}", setting.flags)));
        }
        for (name, tenant) in &options.tenants {
            let dir = tenant.socket_dir.as_ref();
            fixed.extend(dir.map(|dir| (format!("tenants.{name}.socket_dir"), format!("{dir:?}"))));
        }
        fixed
    };
    fixed(old).symmetric_difference(&fixed(new)).map(|(key, _)| key.clone()).collect()
}
