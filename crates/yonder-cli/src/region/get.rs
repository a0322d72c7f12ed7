//! `yonder region get`.

use std::path::PathBuf;

use anyhow::Result;
use yonder::Client;

use super::destination::Destination;
use super::transfer::Transfer;
use crate::output::note;
use crate::units::parse_size;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The region's NAME, or TENANT/NAME
    name: String,
    /// The file to write, or - for standard output; a failure leaves a regular file as it was
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Where in the region to start
    #[arg(long, value_name = "N", default_value = "0", value_parser = parse_size)]
    offset: u64,
    /// How many bytes to read [default: up to the end]
    #[arg(long, value_name = "N", value_parser = parse_size)]
    length: Option<u64>,
}

pub fn run(args: &Args, client: &Client) -> Result<()> {
    let region = client.open(&args.name)?;
    let len = args.length.unwrap_or(region.size().saturating_sub(args.offset));
    let transfer = Transfer::new(&region, args.offset, len)?;
    let mut destination = Destination::open(&args.file)?;
    let elapsed = transfer.run(|offset, chunk| {
        region.read(offset, chunk)?;
        destination.write(chunk)
    })?;
    destination.finish()?;
    note(format_args!("read {}", transfer.summary("from", elapsed)));
    Ok(())
}
