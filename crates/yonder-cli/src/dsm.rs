//! `yonder dsm`.

use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use serde_json::json;
use yonder::Client;
use yonder_dsm::{Home, HomeInfo, MAX_HOMES, SpaceInfo, SpaceOptions};

use crate::options::Location;
use crate::output::{self, Table, escape};
use crate::{interrupt, systemd, units};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Be a home of a shared space, until interrupted or the space is removed
    ///
    /// With SIZE it creates the space, and without it joins as one of the further homes. Its pages are
    /// in the memory of the node that it attaches to, and are lost when it ends.
    Serve(ServeArgs),
    /// List your spaces and their homes
    Ls {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop all homes of a space, which frees it
    Rm {
        /// The space
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct ServeArgs {
    /// The space
    name: String,
    /// The size of a new space
    #[arg(value_parser = units::parse_size)]
    size: Option<u64>,
    /// How many homes share a new space's pages, with this one [default: 1]
    #[arg(long, value_name = "N", requires = "size", value_parser = value_parser!(u16).range(1..=MAX_HOMES as i64))]
    homes: Option<u16>,
    /// How many bytes in a row have one home [default: 64k]
    #[arg(long, value_name = "SIZE", requires = "size", value_parser = units::parse_size)]
    stripe: Option<u64>,
}

pub fn run(command: Command, location: &Location) -> Result<()> {
    let client = location.attach()?;
    match command {
        Command::Serve(args) => serve(&args, &client),
        Command::Ls { json: true } => {
            output::print_json(&json!({ "spaces": yonder_dsm::Space::list(&client)? }))
        }
        Command::Ls { json: false } => {
            let headings = ["NAME", "SIZE", "STRIPE", "ADDRESS", "HOMES"];
            output::print(
                Table::new(headings, yonder_dsm::Space::list(&client)?.iter().map(row)).plain(),
            )
        }
        Command::Rm { name } => Ok(yonder_dsm::Space::free(&client, &name)?),
    }
}

fn serve(args: &ServeArgs, client: &Client) -> Result<()> {
    let home = match args.size {
        None => Home::join(client, &args.name)?,
        Some(size) => {
            let options = SpaceOptions::new(size as usize).homes(args.homes.map_or(1, usize::from));
            let options =
                args.stripe.into_iter().fold(options, |it, stripe| it.stripe(stripe as usize));
            Home::create(client, &args.name, &options)?
        }
    };
    interrupt::catch()?;
    systemd::notify("READY=1");
    // It serves whether or not anyone reads this.
    let _ =
        output::print(format_args!("home {} of space {} ready", home.index(), escape(&args.name)));
    while interrupt::check().is_ok() && !home.wait(Duration::from_millis(100))? {}
    systemd::notify("STOPPING=1");
    Ok(())
}

fn row(space: &SpaceInfo) -> [String; 5] {
    let show = |home: &Option<HomeInfo>| match home {
        None => "(awaited)".to_owned(),
        Some(home) if home.gone => format!("{} (gone)", home.node),
        Some(home) => home.node.clone(),
    };
    [
        space.name.clone(),
        units::size(space.size as u64),
        units::size(space.stripe as u64),
        format!("{:#x}", space.base),
        space.homes.iter().map(show).collect::<Vec<_>>().join(", "),
    ]
}
