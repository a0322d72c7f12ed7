//! The `yonder` program.

mod bench;
mod cluster;
mod config;
mod drain;
mod interrupt;
mod node;
mod options;
mod output;
mod process;
mod region;
mod service;
mod status;
mod tenant;
mod units;
mod up;

use std::{env, io, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::interrupt::Interrupted;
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
The exit status is 0 when done, 1 after a failure and 2 after a wrong call.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Start a cluster on this machine
    Up(up::Args),
    /// Run one node until it is interrupted
    Node(node::Args),
    /// Manage cluster keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Show the cluster's nodes
    Status(status::Args),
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
    /// Measure latency and bandwidth
    #[command(subcommand)]
    Bench(bench::Command),
}

#[derive(Debug, Subcommand)]
enum KeyCommand {
    /// Write a new key that only its owner can read
    New {
        /// Where to write it; must not exist
        file: PathBuf,
    },
}

/// A mistake in the arguments that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongCall(String);

fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(match cli.command {
        Command::Node(_) => LevelFilter::INFO,
        _ => LevelFilter::WARN,
    });
    run(cli).unwrap_or_else(|error| fail(&error))
}

fn run(Cli { command, location }: Cli) -> Result<ExitCode> {
    match command {
        Command::Up(args) => return up::run(&args, &location),
        Command::Node(args) => node::run(args, &location)?,
        Command::Key(KeyCommand::New { file }) => yonder::create_key(&file)?,
        Command::Status(args) => status::run(&args, &location)?,
        Command::Drain(args) => drain::run(&args, &location)?,
        Command::Region(command) => region::run(command, &location)?,
        Command::Service(command) => service::run(command, &location)?,
        Command::Tenant(command) => tenant::run(&command, &location)?,
        Command::Bench(command) => bench::run(command, &location)?,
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
    note(format_args!("{}{}", output::ERROR_PREFIX, escape(&format!("{error:#}"))));
    ExitCode::from(if error.is::<WrongCall>() { 2 } else { 1 })
}

fn start_logging(default: LevelFilter) {
    let setting = env::var("YONDER_LOG").ok().filter(|setting| !setting.is_empty());
    let filter = setting.and_then(|setting| {
        let parsed = setting.parse::<Targets>();
        parsed.inspect_err(|error| note(format_args!("ignoring YONDER_LOG: {error}"))).ok()
    });
    tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .with_writer(io::stderr)
                .with_ansi(false)
                .log_internal_errors(false),
        )
        .with(filter.unwrap_or_else(|| Targets::new().with_default(default)))
        .init();
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_location_goes_before_or_after_the_subcommand() {
        for line in ["yonder --dir d --via n2 region ls", "yonder region --via n2 ls --dir d"] {
            let location = Cli::try_parse_from(line.split(' ')).unwrap().location;
            assert_eq!(location.dir(), PathBuf::from("d"));
            assert_eq!(location.via.as_deref(), Some("n2"));
        }
    }
}
