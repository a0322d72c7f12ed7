//! `yonder doctor`: what is wrong with this host, a node and its links, and how to mend it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, iter};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use yonder::{AttachOptions, Client, ErrorKind, Finding, Node, NodeOptions, NodeState, Severity};

use crate::cluster::live_nodes;
use crate::config::ConfigArgs;
use crate::etcd::EtcdArgs;
use crate::options::{AddressArgs, Location, NodeArgs};
use crate::output::{self, ClosedPipe, escape};
use crate::units::parse_seconds;

/// Where the systemd unit keeps its folder.
const SYSTEM_DIR: &str = "/var/lib/yonder";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The nodes to examine, on any host [default: the one that this attaches to]
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    on: Vec<String>,
    /// Examine every daemon, so that each link is tried from both ends
    #[arg(long, conflicts_with = "on")]
    all: bool,
    /// How long each node has to try its peers
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    timeout: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    planned: Planned,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "A node that is not running yet")]
struct Planned {
    /// Take its options from this file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Members of its cluster, which is then joined for a moment to try each link
    #[arg(long, value_name = "ADDR,...", value_delimiter = ',')]
    join: Vec<String>,
    /// The cluster's key [default: DIR/key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    etcd: EtcdArgs,
}

/// The findings about one node, or with no `node` about this process.
struct Section {
    node: Option<String>,
    findings: Vec<Finding>,
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    let sections = examine(args, location)?;
    let count = |severity| {
        sections.iter().flat_map(|it| &it.findings).filter(|it| it.severity == severity).count()
    };
    let (faults, warnings) = (count(Severity::Fault), count(Severity::Warning));
    let summary = format!("{}, {}", counted(faults, "fault"), counted(warnings, "warning"));
    let printed = if args.json {
        let findings: Value = sections.iter().flat_map(Section::json).collect();
        output::print_json(&json!({"faults": faults, "warnings": warnings, "findings": findings}))
    } else {
        let text: Vec<_> = sections.iter().map(Section::text).collect();
        output::print(format_args!("{}\n{summary}", text.join("\n")))
    };
    // The status must tell of faults even if the reader has seen enough.
    printed.or_else(|error| if error.is::<ClosedPipe>() { Ok(()) } else { Err(error) })?;
    ensure!(faults == 0, "found {}", counted(faults, "fault"));
    Ok(())
}

fn examine(args: &Args, location: &Location) -> Result<Vec<Section>> {
    let options = args.planned.lay_over(NodeOptions::daemon("doctor"), location)?;
    let mut attach = AttachOptions::default();
    (attach.dir, attach.via) = (Some(location.dir()), location.via.clone());
    let (client, mut own) = match Client::attach(&attach) {
        Ok(client) => (Some(client), vec![]),
        Err(cause) => (None, vec![why_unattached(&cause, args, location)]),
    };
    let mut local = yonder::diagnose(&options);
    // A daemon that runs here may have started with other options, so it does not vouch for these.
    if !options.join.is_empty() || options.etcd.is_some() {
        own.extend(visit(args, location)?);
    }
    let Some(client) = client else {
        let findings = [local, own].concat();
        return Ok(vec![Section { node: None, findings }]);
    };
    let nodes = examine_nodes(args, &client.with_timeout(args.timeout))?;
    // This process's limits still bind the embedded nodes that are started like it.
    let is_told = |it: &Finding| nodes.iter().any(|node| node.findings.contains(it));
    let is_the_daemons = |it: &Finding| ["key", "folder"].contains(&it.check.as_str());
    local.retain(|it| it.severity > Severity::Ok && !is_told(it) && !is_the_daemons(it));
    local.iter_mut().for_each(|it| it.severity = it.severity.min(Severity::Warning));
    own.append(&mut local);
    let own = (!own.is_empty()).then_some(Section { node: None, findings: own });
    Ok(own.into_iter().chain(nodes).collect())
}

fn examine_nodes(args: &Args, client: &Client) -> Result<Vec<Section>> {
    let names = if args.all {
        let members = client.status()?.nodes.into_iter();
        members.filter(|it| it.state == NodeState::Up && !it.guest).map(|it| it.name).collect()
    } else if args.on.is_empty() {
        vec![client.node_name().to_owned()]
    } else {
        args.on.clone()
    };
    let examine = |name: String| {
        let findings = client.diagnose(&name).unwrap_or_else(|cause| {
            let (severity, fix) = match cause.kind() {
                ErrorKind::PermissionDenied => {
                    (Severity::Warning, "run this as the daemon's user, who is the operator")
                }
                _ => (Severity::Fault, "see `yonder status`, and run this on that node's host"),
            };
            vec![finding("daemon", severity, cause.to_string(), fix)]
        });
        Section { node: Some(name), findings }
    };
    Ok(names.into_iter().map(examine).collect())
}

fn why_unattached(cause: &yonder::Error, args: &Args, location: &Location) -> Finding {
    let dir = location.dir();
    let mut live = live_nodes(&dir).unwrap_or_default();
    live.retain(|name| location.via.as_ref().is_none_or(|via| via == name));
    let fault = |text: String, fix| finding("daemon", Severity::Fault, text, fix);
    match (live.first(), cause.kind()) {
        (Some(name), _) if !dir.join(format!("{name}.sock")).exists() => fault(
            format!("node {name} is running, but has not joined its cluster"),
            "its log says why; pass its --config or --join here to try the same",
        ),
        (_, ErrorKind::PermissionDenied) => {
            fault(cause.to_string(), "run this as the daemon's user, or start that with --shared")
        }
        (None, ErrorKind::Unreachable) => {
            let is_needed = location.via.is_some() || args.all || !args.on.is_empty();
            let severity = if is_needed { Severity::Fault } else { Severity::Note };
            let fix = match dir != Path::new(SYSTEM_DIR) && fs::exists(SYSTEM_DIR).unwrap_or(false)
            {
                true => format!("for the system's daemon, set YONDER_DIR={SYSTEM_DIR}"),
                false => "start one with `yonder up` or `yonder node`, or set --dir".to_owned(),
            };
            let what =
                location.via.as_ref().map_or("no daemon".to_owned(), |via| format!("no {via}"));
            finding("daemon", severity, format!("{what} is running in {dir:?}"), &fix)
        }
        _ => fault(cause.to_string(), "see whether its process is paused, and read its log"),
    }
}

/// Joins as a guest, to try the directory and the daemons from this host.
fn visit(args: &Args, location: &Location) -> Result<Vec<Finding>> {
    let mut options = args.planned.lay_over(NodeOptions::guest(), location)?;
    // A guest is not dialled, and must not take the port of a node that is still joining.
    let host = options.listen.rsplit_once(':').map_or("127.0.0.1", |address| address.0);
    (options.listen, options.advertise) = (format!("{host}:0"), None);
    options.join_timeout = Some(args.timeout / 3);
    let examine = |node: Node| node.client().with_timeout(args.timeout).diagnose(node.name());
    Ok(match Node::start(options).and_then(examine) {
        Ok(all) => {
            all.into_iter().filter(|it| ["directory", "peer"].contains(&&*it.check)).collect()
        }
        Err(cause) => {
            let fix = match cause.kind() {
                ErrorKind::WrongKey => "copy the key from a member",
                ErrorKind::Unreachable | ErrorKind::TimedOut => {
                    "see that a member runs there, listens off loopback, and is not behind a firewall"
                }
                _ => "mend what is found here or above; the cluster's first node must be running",
            };
            vec![finding("directory", Severity::Fault, cause.to_string(), fix)]
        }
    })
}

impl Planned {
    fn lay_over(&self, mut options: NodeOptions, location: &Location) -> Result<NodeOptions> {
        let file = ConfigArgs { shared: false, config: self.config.clone() };
        options.defences = file.load(&options)?.options.defences;
        options.dir = location.dir();
        options.join.clone_from(&self.join);
        options.etcd = self.etcd.clone().options();
        options.key_file.clone_from(&self.key_file);
        self.address.apply(&mut options);
        self.node.apply(&mut options);
        Ok(options)
    }
}

impl Section {
    fn text(&self) -> String {
        let title = self.node.as_ref().map_or("this process".into(), |node| format!("node {node}"));
        let lines = self.findings.iter().flat_map(|it| {
            let fix = it.fix.iter().map(|fix| format!("fix: {fix}"));
            let rest = it.details.iter().cloned().chain(fix).map(|line| format!("{:26}{line}", ""));
            iter::once(format!("  {:9}{:15}{}", it.severity, it.check, it.text)).chain(rest)
        });
        iter::once(title).chain(lines).map(|line| escape(&line) + "\n").collect()
    }

    fn json(&self) -> impl Iterator<Item = Value> {
        self.findings.iter().map(|it| {
            json!({
                "node": self.node,
                "check": it.check,
                "severity": it.severity.to_string(),
                "text": it.text,
                "details": it.details,
                "fix": it.fix,
                "peer": it.peer,
                "link": it.link.map(|link| link.to_string()),
            })
        })
    }
}

fn finding(check: &str, severity: Severity, text: String, fix: &str) -> Finding {
    let mut finding = Finding::new(check, severity, text);
    finding.fix = Some(fix.to_owned());
    finding
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
