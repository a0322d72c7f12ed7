//! `yonder node`: one daemon.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use libc::SIGHUP;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;
use tracing::{info, warn};
use yonder::{Node, NodeOptions};

use crate::cluster::reach;
use crate::config::{ConfigArgs, Reloader};
use crate::etcd::EtcdArgs;
use crate::logging::LogArgs;
use crate::options::{AddressArgs, Location, NodeArgs};
use crate::{interrupt, metrics, output, systemd};

/// Stands between the name and the address in the line that a node prints once it has joined.
pub const READY_AT: &str = " ready at ";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node's name: letters, digits, dots, dashes and underscores [default with --config: the
    /// host's name]
    #[arg(long)]
    name: String,
    #[command(flatten)]
    address: AddressArgs,
    /// Members of the cluster to join, tried until one answers [default: start a new cluster]
    #[arg(long, value_name = "ADDR,...", value_delimiter = ',')]
    join: Vec<String>,
    /// Start the directory with its records but no members, which must all have stopped
    #[arg(long, conflicts_with_all = ["join", "etcd"])]
    forget_members: bool,
    /// The cluster's key; a node that joins never makes one, and SIGHUP reads it again [default: DIR/key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Serve /metrics, /health and /live over HTTP at this HOST:PORT, to anyone [default: off]
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// Check the options and the configuration file, and start nothing
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    pub log: LogArgs,
    #[command(flatten)]
    etcd: EtcdArgs,
}

pub fn run(args: Args, location: &Location) -> Result<()> {
    let mut options = NodeOptions::daemon(&args.name);
    options.dir = location.dir();
    options.join = args.join;
    options.etcd = args.etcd.options();
    options.forget_members = args.forget_members;
    options.key_file = args.key_file;
    args.address.apply(&mut options);
    args.node.apply(&mut options);
    let mut config = Reloader::load(&args.config, options)?;
    let options = config.started.options.clone();
    if args.check {
        config.check()?;
        return output::print(format_args!("the settings of node {} are valid", options.name));
    }
    if options.shared {
        reach::open_the_way(&options.dir);
    }
    raise_descriptor_limit();

    // Joining may take for ever, and until then there is nothing to leave in good order.
    let joining = Arc::new(AtomicBool::new(true));
    for signal in interrupt::signals().filter(|&signal| signal != SIGHUP) {
        signal_hook::flag::register_conditional_shutdown(signal, 0, joining.clone())?;
    }
    let mut signals = Signals::new(interrupt::signals().chain([SIGHUP]))?;
    let metrics = args.metrics.as_deref().map(metrics::Server::start).transpose()?;
    metrics.as_ref().inspect(|server| info!(address = %server.address, "serving metrics"));
    systemd::notify("STATUS=joining the cluster");
    let transport = options.transport;
    let node = Node::start(options)?;
    joining.store(false, Ordering::SeqCst);
    metrics.as_ref().inspect(|server| server.watch(&node));
    let (name, address, version) = (node.name(), node.address(), env!("CARGO_PKG_VERSION"));
    info!(node = name, address, %transport, version, pid = std::process::id(), "started");
    systemd::notify(&format!("READY=1\nSTATUS={name}{READY_AT}{address}"));

    // A node serves whether or not anybody reads its output.
    let _ = output::print(format_args!("{name}{READY_AT}{address}"));
    for signal in signals.forever() {
        if signal != SIGHUP {
            info!(node = name, signal = signal_name(signal), "stopping");
            break;
        }
        config.reload(&node);
    }
    systemd::notify("STOPPING=1");
    Ok(())
}

/// Every attached client costs descriptors, and the usual soft limit is only 1,024.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        warn!(%error, "cannot raise the limit on open files");
    }
}
