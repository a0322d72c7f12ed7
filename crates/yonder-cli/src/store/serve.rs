//! `yonder store serve`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use yonder::Client;
use yonder_store::{Design, Server, ServerOptions};

use crate::options::one_of;
use crate::units::{parse_seconds, parse_size};
use crate::{interrupt, output, systemd};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// This server's own folder, for a copy of the store's manifest
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The memory nodes; a store that exists gains those that it has never had
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    on: Vec<String>,
    /// Who does the work [default: as the store has it, else sep]
    #[arg(long, value_parser = one_of::<Design>(&["sep", "central", "direct"]))]
    design: Option<Design>,
    /// The copies of each value [default: as the store has it, else 2, or with one node 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=8))]
    replicas: Option<u8>,
    /// Create a store that is in memory only, and whose nodes need no --data
    #[arg(long)]
    no_persist: bool,
    /// Threads that serve calls
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    threads: u16,
    /// The values that a central store's coordinator keeps
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = parse_size)]
    cache: u64,
    /// How long a standby waits if this server falls silent
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    lease: Duration,
    /// Open the store without what is damaged or has no replica left; such keys are missing or older
    #[arg(long)]
    accept_loss: bool,
}

pub fn run(args: Args, name: Option<String>, client: &Client) -> Result<()> {
    let mut options = ServerOptions::new(args.data, args.on);
    (options.name, options.design) = (name, args.design);
    (options.replicas, options.durable) =
        (args.replicas.map(usize::from), args.no_persist.then_some(false));
    (options.threads, options.cache) = (args.threads.into(), args.cache);
    (options.lease, options.accept_loss) = (args.lease, args.accept_loss);
    let server = Server::start(client, &options)?;
    interrupt::catch()?;
    systemd::notify("READY=1");
    let mut told = None;
    while interrupt::check().is_ok() {
        let is_in_charge = server.is_in_charge();
        if told.replace(is_in_charge) != Some(is_in_charge) {
            let state = if is_in_charge { "ready" } else { "standing by" };
            // It serves whether or not anyone reads this.
            let _ = output::print(format_args!("store {} {state}", server.name()));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    systemd::notify("STOPPING=1");
    Ok(())
}
