//! `yonder region`.

mod destination;
mod get;
mod list;
mod put;
mod source;
mod transfer;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use yonder::{Access, Atomics, RegionOptions};

pub use self::destination::Destination;
use crate::options::{Location, one_of};
use crate::units::parse_size;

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
    /// List your regions, and other tenants' that are granted to you
    Ls {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Free a region
    Rm {
        /// The region's NAME, or TENANT/NAME
        name: String,
    },
    /// Give another tenant a level of access, which may be lower than it had
    Grant {
        /// The region's NAME, or TENANT/NAME
        name: String,
        /// Who gets the access
        tenant: String,
        /// Each level includes those before it; a master grants, revokes, moves and frees
        #[arg(value_parser = one_of::<Access>(&["read", "write", "master"]))]
        access: Access,
    },
    /// Take a tenant's access away, and return once none of its operations can touch the region
    Revoke {
        /// The region's NAME, or TENANT/NAME
        name: String,
        /// Who loses the access
        tenant: String,
    },
    /// Move a region, or a part of it, to another node while it is in use
    Move {
        /// The region's NAME, or TENANT/NAME
        name: String,
        /// The node that takes the bytes
        #[arg(long, value_name = "NODE")]
        to: String,
        /// Where the part starts [default: 0]
        #[arg(long, value_name = "N", value_parser = parse_size)]
        offset: Option<u64>,
        /// The part's size [default: up to the end]
        #[arg(long, value_name = "N", value_parser = parse_size)]
        length: Option<u64>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Holders {
    /// The nodes to stripe a new region over, with no replication [default: by free memory]
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    on: Vec<String>,
    /// Back a new region with files, so that it comes back when its nodes restart; they need --data
    #[arg(long)]
    durable: bool,
}

impl Holders {
    fn options(&self, name: &str) -> RegionOptions {
        let options = RegionOptions::named(name);
        let options = if self.durable { options.durable() } else { options };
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
        Command::Ls { json } => list::run(&client, json)?,
        Command::Rm { name } => client.free(&name)?,
        Command::Grant { name, tenant, access } => client.open(&name)?.grant(&tenant, access)?,
        Command::Revoke { name, tenant } => client.open(&name)?.revoke(&tenant)?,
        Command::Move { name, to, offset: None, length: None } => {
            client.open(&name)?.move_to(&to)?
        }
        Command::Move { name, to, offset, length } => {
            let (region, offset) = (client.open(&name)?, offset.unwrap_or(0));
            let length = length.unwrap_or(region.size().saturating_sub(offset));
            region.move_range_to(offset, length, &to)?;
        }
    }
    Ok(())
}
