//! `yonder region`.

mod destination;
mod get;
mod put;
mod source;
mod transfer;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};
use yonder::{Atomics, RegionInfo, RegionOptions};

use crate::options::{Location, one_of};
use crate::output::{self, Table};
use crate::units::{self, parse_size};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Create a region of zeros, reserving its memory
    Create {
        /// Any text without a slash
        name: String,
        /// Such as 4096, 64k or 1.5G
        #[arg(value_parser = parse_size)]
        size: u64,
        #[command(flatten)]
        holders: Holders,
        /// What executes the region's atomic operations
        #[arg(long, default_value = "cpu", value_parser = one_of::<Atomics>(&["cpu", "nic"]))]
        atomics: Atomics,
    },
    /// Write a file into a region, which is created to fit if it is new and is never resized
    Put(put::Args),
    /// Read a region into a file
    Get(get::Args),
    /// List your regions
    Ls {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Free a region
    Rm {
        /// The region's name
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Holders {
    /// The nodes to stripe a new region over, with no replication [default: by free memory]
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    on: Vec<String>,
}

impl Holders {
    fn options(&self, name: &str) -> RegionOptions {
        let options = RegionOptions::named(name);
        if self.on.is_empty() { options } else { options.on(self.on.iter().cloned()) }
    }
}

pub fn run(command: Command, location: &Location) -> Result<()> {
    let client = location.attach()?;
    match command {
        Command::Create { name, size, holders, atomics } => {
            client.create_with(size, &holders.options(&name).atomics(atomics))?;
        }
        Command::Put(args) => put::run(&args, &client)?,
        Command::Get(args) => get::run(&args, &client)?,
        Command::Ls { json: true } => {
            let regions: Value = client.list()?.iter().map(region_json).collect();
            output::print_json(&json!({ "regions": regions }))?;
        }
        Command::Ls { json: false } => {
            let headings = ["NAME", "SIZE", "NODES", "ATOMICS", "LIFETIME"];
            output::print(Table::new(headings, client.list()?.iter().map(row)).plain())?;
        }
        Command::Rm { name } => client.free(&name)?,
    }
    Ok(())
}

fn row(region: &RegionInfo) -> [String; 5] {
    [
        region.name.clone().unwrap_or_else(|| "(unnamed)".to_owned()),
        units::size(region.size),
        if region.nodes.is_empty() { "-".to_owned() } else { region.nodes.join(",") },
        region.atomics.to_string(),
        if region.tied_to_client { "its client's" } else { "until freed" }.to_owned(),
    ]
}

fn region_json(region: &RegionInfo) -> Value {
    json!({
        "name": region.name,
        "tenant": region.tenant,
        "size": region.size,
        "nodes": region.nodes,
        "atomics": region.atomics.to_string(),
        "tied_to_client": region.tied_to_client,
    })
}
