//! The `yonder` program.

mod bench;
mod cache;
mod cluster;
mod config;
mod doctor;
mod drain;
mod dsm;
mod etcd;
mod graph;
mod interrupt;
mod job;
mod key;
mod log;
mod logging;
mod metrics;
mod node;
mod options;
mod output;
mod process;
mod region;
mod service;
mod status;
mod store;
mod systemd;
mod tenant;
mod top;
mod units;
mod up;
mod wordcount;

use std::{env, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tracing_subscriber::filter::LevelFilter;

use crate::interrupt::Interrupted;
use crate::logging::LogArgs;
use crate::options::Location;
use crate::output::{ClosedPipe, escape, note};

/// Remote memory, calls and messages over shared memory, RDMA verbs or TCP.
#[derive(Debug, Parser)]
#[command(name = "yonder", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    location: Location,
}

const AFTER_HELP: &str = "\
Sizes are written 4096, 64k, 64KiB or 1.5G, in powers of two.
YONDER_LOG sets the log level: off, error, warn, info, debug or trace.
YONDER_LOG_FORMAT=json writes the log as JSON lines.
The exit status is 0 when done, 1 after a failure and 2 after a wrong call.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Start a cluster on this machine
    Up(up::Args),
    /// Run one node until it is interrupted
    Node(Box<node::Args>),
    /// Make and rotate cluster keys
    #[command(subcommand)]
    Key(key::Command),
    /// Show the cluster's nodes
    Status(status::Args),
    /// Check this host, a node and its links, and say how to mend what is wrong
    Doctor(Box<doctor::Args>),
    /// Show live rates and latencies by node, link and tenant
    Top(top::Args),
    /// Move every region off a node, so that it can be stopped
    Drain(drain::Args),
    /// Create, fill, read, list, share, move and free regions
    #[command(subcommand)]
    Region(region::Command),
    /// List services
    #[command(subcommand)]
    Service(service::Command),
    /// List tenants, and change their limits
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Run and manage a cache for memcached's clients
    Cache(cache::Args),
    /// Run and use a replicated, durable key-value store
    Store(store::Args),
    /// Serve, list and remove spaces of distributed shared memory
    #[command(subcommand)]
    Dsm(dsm::Command),
    /// Count the words of text files, with MapReduce
    Wordcount(Box<wordcount::Args>),
    /// Run PageRank, breadth-first search, weak components or shortest paths on a graph file
    Graph(Box<graph::Args>),
    /// Serve word counts and graph jobs as a member of a group
    Worker(job::worker::Args),
    /// Create, write, read and trim shared logs
    #[command(subcommand)]
    Log(log::Command),
    /// Measure latency and bandwidth
    #[command(subcommand)]
    Bench(bench::Command),
    /// Print a script that completes commands and options in a shell
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Write a manual page for each command
    #[command(hide = true)]
    Manual {
        /// Where to write them; must exist
        folder: std::path::PathBuf,
    },
}

/// A mistake in the arguments that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongCall(String);

fn main() -> ExitCode {
    let cli = config::complete(env::args_os().collect()).map(Cli::parse_from);
    match &cli {
        Ok(Cli { command: Command::Node(node), .. }) => node.log.start(LevelFilter::INFO),
        Ok(Cli { command: Command::Cache(cache), .. }) => {
            LogArgs::default().start(cache.log_level())
        }
        Ok(Cli { command: Command::Store(store), .. }) => {
            LogArgs::default().start(store.log_level())
        }
        _ => LogArgs::default().start(LevelFilter::WARN),
    }
    cli.and_then(run).unwrap_or_else(|error| fail(&error))
}

fn run(Cli { command, location }: Cli) -> Result<ExitCode> {
    match command {
        Command::Up(args) => return up::run(&args, &location),
        Command::Node(args) => node::run(*args, &location)?,
        Command::Key(command) => key::run(&command)?,
        Command::Status(args) => status::run(&args, &location)?,
        Command::Doctor(args) => doctor::run(&args, &location)?,
        Command::Top(args) => top::run(&args, &location)?,
        Command::Drain(args) => drain::run(&args, &location)?,
        Command::Region(command) => region::run(command, &location)?,
        Command::Service(command) => service::run(command, &location)?,
        Command::Tenant(command) => tenant::run(&command, &location)?,
        Command::Cache(args) => cache::run(args, &location)?,
        Command::Store(args) => store::run(args, &location)?,
        Command::Dsm(command) => dsm::run(command, &location)?,
        Command::Wordcount(args) => wordcount::run(&args, &location)?,
        Command::Graph(args) => graph::run(&args, &location)?,
        Command::Worker(args) => job::worker::run(&args, &location)?,
        Command::Log(command) => log::run(command, &location)?,
        Command::Bench(command) => bench::run(command, &location)?,
        Command::Completions { shell } => print_completions(shell)?,
        Command::Manual { folder } => clap_mangen::generate_to(Cli::command(), folder)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn fail(error: &anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    if let Some(interrupted) = error.downcast_ref::<Interrupted>() {
        return interrupted.resume();
    }
    if logging::is_json() && tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!("{error:#}");
    } else {
        note(format_args!("{}{}", output::ERROR_PREFIX, escape(&format!("{error:#}"))));
    }
    ExitCode::from(if error.is::<WrongCall>() { 2 } else { 1 })
}

fn print_completions(shell: Shell) -> Result<()> {
    // Writing straight to a closed pipe would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "yonder", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_location_goes_before_or_after_the_subcommand() {
        for line in ["yonder --dir d --via n2 region ls", "yonder region --via n2 ls --dir d"] {
            let location = Cli::try_parse_from(line.split(' ')).unwrap().location;
            assert_eq!(location.dir(), std::path::Path::new("d"));
            assert_eq!(location.via.as_deref(), Some("n2"));
        }
    }
}
