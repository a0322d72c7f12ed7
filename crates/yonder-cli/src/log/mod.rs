//! `yonder log`.

mod append;
mod read;

use anyhow::Result;
use serde::Serialize;
use yonder::{Atomics, Client};
use yonder_log::{Log, LogOptions};

use crate::options::{Location, one_of};
use crate::output::{self, Table, escape, note};
use crate::units;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Create a log
    Create(Create),
    /// Commit each line of a file as an entry
    Append(append::Args),
    /// Print the entries, one a line, from the oldest that is kept to the tail
    Read(read::Args),
    /// Drop the transactions before a position, to make room
    Trim {
        /// The log
        name: String,
        /// The first position to keep, as `read --positions` and `ls` show them
        #[arg(required_unless_present = "all")]
        position: Option<u64>,
        /// Drop every entry
        #[arg(long, conflicts_with = "position")]
        all: bool,
    },
    /// List the logs
    Ls {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Free a log and its entries
    Rm {
        /// The log
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Create {
    /// Its name
    name: String,
    /// The memory that it takes, from 4k up; an entry can have a quarter of it, up to 16M
    #[arg(value_parser = units::parse_size)]
    size: u64,
    /// The node that holds it [default: the one with most room]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// Keep every commit through a restart; the node needs --data
    #[arg(long)]
    durable: bool,
    /// When it is full, drop the oldest entries [default: writers wait for a trim]
    #[arg(long)]
    overwrite: bool,
    /// What executes its atomic operations
    #[arg(long, default_value = "cpu", value_parser = one_of::<Atomics>(&["cpu", "nic"]))]
    atomics: Atomics,
}

impl Create {
    fn options(&self) -> LogOptions {
        let options = LogOptions::new().atomics(self.atomics);
        let options = self.on.iter().fold(options, |options, node| options.on(node));
        let options = if self.durable { options.durable() } else { options };
        if self.overwrite { options.overwrite() } else { options }
    }
}

pub fn run(command: Command, location: &Location) -> Result<()> {
    let client = location.attach()?;
    match command {
        Command::Create(it) => drop(Log::create_with(&client, &it.name, it.size, &it.options())?),
        Command::Append(args) => append::run(&args, &client)?,
        Command::Read(args) => read::run(&args, &client)?,
        Command::Trim { name, position, .. } => {
            let log = Log::open(&client, &name)?;
            log.trim(position.map_or_else(|| log.tail(), Ok)?)?;
        }
        Command::Ls { json } => list(&client, json)?,
        Command::Rm { name } => Log::free(&client, &name)?,
    }
    Ok(())
}

#[derive(Serialize)]
struct Listed {
    name: String,
    size: u64,
    head: u64,
    tail: u64,
    max_entry_len: usize,
    durable: bool,
    overwrite: bool,
}

fn describe(client: &Client, name: String) -> yonder::Result<Listed> {
    let log = Log::open(client, &name)?;
    Ok(Listed {
        name,
        size: log.size(),
        head: log.head()?,
        tail: log.tail()?,
        max_entry_len: log.max_entry_len(),
        durable: log.is_durable(),
        overwrite: log.overwrites(),
    })
}

fn list(client: &Client, json: bool) -> Result<()> {
    // One that is broken, or has just been removed, must not hide the others.
    let described = Log::list(client)?.into_iter().filter_map(|name| {
        describe(client, name).inspect_err(|cause| note(escape(&cause.to_string()))).ok()
    });
    let logs: Vec<_> = described.collect();
    if json {
        return output::print_json(&serde_json::json!({ "logs": logs }));
    }
    let rows = logs.into_iter().map(|log| {
        [
            log.name,
            units::size(log.size),
            log.head.to_string(),
            log.tail.to_string(),
            if log.durable { "yes" } else { "no" }.to_owned(),
            if log.overwrite { "overwrites" } else { "waits" }.to_owned(),
        ]
    });
    let headings = ["NAME", "SIZE", "HEAD", "TAIL", "DURABLE", "WHEN FULL"];
    output::print(Table::new(headings, rows).plain())
}
