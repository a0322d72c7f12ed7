//! `yonder cache`.

mod serve;

use anyhow::Result;
use serde_json::{Value, json};
use tracing_subscriber::filter::LevelFilter;
use yonder_cache::{Cache, Moved, PartitionStatus, ServerStatus, Status};

use crate::options::Location;
use crate::output::{self, Table};
use crate::{interrupt, units};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The cache; servers with the same name share its keys
    #[arg(long, global = true, default_value = yonder_cache::DEFAULT_NAME)]
    name: String,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run a server for memcached's clients; at SIGTERM it hands its keys to the others
    Serve(Box<serve::Args>),
    /// Show the servers
    Status {
        /// Show each partition instead
        #[arg(long)]
        partitions: bool,
        /// Print JSON, with both
        #[arg(long)]
        json: bool,
    },
    /// Move one partition while it is in use
    Move {
        /// Its number
        partition: usize,
        /// The node of its new server, or that server's address
        #[arg(long, value_name = "NODE")]
        to: String,
    },
    /// Move every partition off a node's server, so that it can be stopped
    Drain {
        /// The node, or the server's address
        node: String,
    },
    /// Move hot partitions off the busiest servers
    Balance {
        /// Go on doing so until interrupted
        #[arg(long, visible_alias = "watch")]
        continuous: bool,
    },
}

impl Args {
    pub fn log_level(&self) -> LevelFilter {
        match &self.command {
            Command::Serve(args) => args.log_level(),
            _ => LevelFilter::WARN,
        }
    }
}

pub fn run(Args { command, name }: Args, location: &Location) -> Result<()> {
    let open = || anyhow::Ok(Cache::open(&location.attach()?, &name)?);
    match command {
        Command::Serve(args) => serve::run(&args, &name, location)?,
        Command::Status { json: true, .. } => {
            output::print_json(&status_json(&name, &open()?.status()?))?
        }
        Command::Status { partitions: true, .. } => {
            output::print(partitions(&open()?.status()?).plain())?
        }
        Command::Status { .. } => output::print(servers(&open()?.status()?).plain())?,
        Command::Move { partition, to } => {
            open()?.move_partition(partition, &to)?.iter().for_each(tell)
        }
        Command::Drain { node } => open()?.drain(&node, tell)?,
        Command::Balance { continuous: false } => open()?.balance(tell)?,
        Command::Balance { continuous: true } => {
            interrupt::catch()?;
            open()?.keep_balanced(tell, || interrupt::check().is_err());
        }
    }
    Ok(())
}

/// The moves go on even if nobody reads of them.
fn tell(moved: &Moved) {
    let _ = output::print(output::escape(&moved.to_string()));
}

/// A server, with the sums over its partitions.
struct Totals<'a> {
    server: &'a ServerStatus,
    partitions: usize,
    items: u64,
    load: f64,
}

fn totals(status: &Status) -> impl Iterator<Item = Totals<'_>> {
    status.servers.iter().enumerate().map(|(index, server)| {
        let own = || status.partitions.iter().filter(move |it| it.server == Some(index));
        let (items, load) =
            (own().map(|it| it.items).sum(), own().fold(0.0, |sum, it| sum + it.load));
        Totals { server, partitions: own().count(), items, load }
    })
}

fn owner<'a>(status: &'a Status, partition: &PartitionStatus) -> Option<&'a ServerStatus> {
    partition.server.map(|index| &status.servers[index])
}

fn servers(status: &Status) -> Table {
    let row = |Totals { server, partitions, items, load }| {
        [
            server.node.clone(),
            server.address.clone(),
            server.state.to_string(),
            partitions.to_string(),
            items.to_string(),
            units::size(server.used),
            units::size(server.limit),
            format!("{load:.0}"),
        ]
    };
    let headings =
        ["NODE", "ADDRESS", "STATE", "PARTITIONS", "ITEMS", "USED", "LIMIT", "REQUESTS/S"];
    Table::new(headings, totals(status).map(row))
}

fn partitions(status: &Status) -> Table {
    let row = |(number, it): (usize, &PartitionStatus)| {
        let node = owner(status, it).map_or("-", |server| &server.node).to_owned();
        [
            number.to_string(),
            node,
            it.items.to_string(),
            units::size(it.bytes),
            format!("{:.0}", it.load),
        ]
    };
    let headings = ["PARTITION", "NODE", "ITEMS", "SIZE", "REQUESTS/S"];
    Table::new(headings, status.partitions.iter().enumerate().map(row))
}

fn status_json(name: &str, status: &Status) -> Value {
    let server = |Totals { server, partitions, items, load }| {
        json!({
            "node": server.node,
            "address": server.address,
            "pid": server.pid,
            "state": server.state.to_string(),
            "partitions": partitions,
            "items": items,
            "used": server.used,
            "limit": server.limit,
            "requests_per_s": load,
        })
    };
    let partition = |(number, it): (usize, &PartitionStatus)| {
        json!({
            "partition": number,
            "node": owner(status, it).map(|server| &server.node),
            "address": owner(status, it).map(|server| &server.address),
            "items": it.items,
            "bytes": it.bytes,
            "requests_per_s": it.load,
        })
    };
    json!({
        "name": name,
        "servers": totals(status).map(server).collect::<Value>(),
        "partitions": status.partitions.iter().enumerate().map(partition).collect::<Value>(),
    })
}
