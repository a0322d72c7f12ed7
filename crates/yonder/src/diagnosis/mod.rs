//! Finding what is wrong with a node's set-up, and how to mend it.

mod container;
mod files;
mod memory;
mod rdma;
#[cfg(test)]
mod tests;

use std::fs;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;

use serde::{Deserialize, Serialize};
use yonder_fabric::Result;
use yonder_fabric::verbs::{self, Choice};

use crate::options::words;
use crate::{LinkKind, NodeOptions};

/// How much a [`Finding`] matters. Later ones are worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Severity {
    /// All is well.
    Ok,
    /// It is worth knowing, and needs no action.
    Note,
    /// The node works, but slower than it could, or not under every load.
    Warning,
    /// Something that was asked for does not work, or is not safe.
    Fault,
}
words!(Severity { Ok = "ok", Note = "note", Warning = "warning", Fault = "fault" });

/// The result of one check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, such as `locked-memory` or `peer`. Programs can rely on these words.
    pub check: String,
    /// How much it matters.
    pub severity: Severity,
    /// What was found, for people.
    pub text: String,
    /// More lines, such as why each better link was not chosen.
    pub details: Vec<String>,
    /// What to do about it.
    pub fix: Option<String>,
    /// The peer that it is about.
    pub peer: Option<String>,
    /// The link by which that was reached.
    pub link: Option<LinkKind>,
}

impl Finding {
    /// A finding with no details or fix.
    pub fn new(check: &str, severity: Severity, text: impl Into<String>) -> Self {
        let (check, text) = (check.into(), text.into());
        Self { check, severity, text, details: vec![], fix: None, peer: None, link: None }
    }

    pub(crate) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

/// Checks whether a node with these options would work in this process: its RDMA devices, limits, key
/// and folder. It changes nothing. [`Client::diagnose`](crate::Client::diagnose) checks a running node.
pub fn diagnose(options: &NodeOptions) -> Vec<Finding> {
    of_host(options, None)
}

/// What only a running node knows.
pub(crate) struct Running {
    pub address: IpAddr,
    /// What came of opening its device, if it has tried.
    pub device: Option<Result<Choice>>,
}

pub(crate) fn of_host(options: &NodeOptions, running: Option<Running>) -> Vec<Finding> {
    let listens_on = || Some(options.listen.to_socket_addrs().ok()?.next()?.ip());
    let address = running.as_ref().map(|node| node.address).or_else(listens_on);
    let choice = verbs::choice(&options.verbs, address);
    let host = Host { root: Path::new("/"), options, running, choice };
    [host.rdma(), host.memory(), host.container(), host.files()].concat()
}

struct Host<'a> {
    /// Stands for `/` in the paths of the kernel's files.
    root: &'a Path,
    options: &'a NodeOptions,
    running: Option<Running>,
    /// The device that a node would open now.
    choice: Result<Choice>,
}

impl Host<'_> {
    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok().map(|text| text.trim().to_owned())
    }

    /// The names in a folder, shortest first so that numbers are in order.
    fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    /// A field of `/proc/self/status`.
    fn status(&self, field: &str) -> Option<String> {
        let status = self.read("proc/self/status")?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.map(|value| value.trim().to_owned())
    }
}

/// `64 KiB` or `1.5 GiB`
fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let tenths = (bytes as f64 * 10.0 / (1u64 << (10 * power)) as f64).round();
    format!("{} {}", tenths / 10.0, ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}
