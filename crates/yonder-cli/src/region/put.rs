//! `yonder region put`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use yonder::{Client, ErrorKind, NodeState, Region};

use super::Holders;
use super::source::Source;
use super::transfer::{Transfer, distinct};
use crate::interrupt;
use crate::output::note;
use crate::units::parse_size;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The region's NAME, or TENANT/NAME
    name: String,
    /// The file to store, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    holders: Holders,
    /// Where in the region the file starts
    #[arg(long, value_name = "N", default_value = "0", value_parser = parse_size)]
    offset: u64,
}

pub fn run(args: &Args, client: &Client) -> Result<()> {
    // A tenant can create only its own regions.
    let (owner, name) = args.name.split_once('/').unwrap_or((client.tenant(), &args.name));
    let ours = owner == client.tenant();
    match client.open(&args.name) {
        Ok(region) => put_existing(args, &region),
        Err(error) if error.kind() == ErrorKind::NotFound && ours => put_new(args, name, client),
        Err(error) => Err(error.into()),
    }
}

fn put_existing(args: &Args, region: &Region) -> Result<()> {
    // A small region is not spread over all the nodes named, so a subset agrees with them.
    let asked = &args.holders.on;
    let holders = distinct(region.placement().into_iter().map(|extent| extent.node));
    ensure!(
        asked.is_empty() || holders.iter().all(|node| asked.contains(node)),
        "region {:?} already exists on {}, not on {}; leave out --on, or remove the region first",
        args.name,
        holders.join(","),
        asked.join(","),
    );
    ensure!(
        region.is_durable() || !args.holders.durable,
        "region {:?} already exists, and is not durable; remove it first",
        args.name,
    );
    let source = Source::open(&args.file, || region.size().saturating_sub(args.offset))?;
    copy(source, region, args.offset)
}

fn put_new(args: &Args, name: &str, client: &Client) -> Result<()> {
    let source = Source::open(&args.file, || cluster_memory(client).unwrap_or(u64::MAX))?;
    let size = args.offset.checked_add(source.size());
    let size = size.context("the offset is out of range: adding the file's size overflows")?;
    // Only now, as waiting for input must stay interruptible.
    interrupt::catch()?;
    let region = client.create_with(size, &args.holders.options(name))?;
    let copied = copy(source, &region, args.offset);
    if copied.is_err()
        && let Err(error) = region.free()
    {
        note(format_args!("cannot free the unfinished region {:?}: {error}", args.name));
    }
    copied
}

fn copy(mut source: Source, region: &Region, offset: u64) -> Result<()> {
    let len = source.size();
    let transfer = Transfer::new(region, offset, len)?;
    let elapsed = transfer.run(|offset, chunk| {
        source.fill(chunk)?;
        Ok(region.write(offset, chunk)?)
    })?;
    source.finish()?;
    if region.is_durable() {
        region.persist(offset, len)?;
    }
    note(format_args!("stored {}", transfer.summary("on", elapsed)));
    Ok(())
}

/// The sum of the live daemons' limits, if they all answer.
fn cluster_memory(client: &Client) -> Option<u64> {
    let nodes = client.status().ok()?.nodes;
    let mut daemons = nodes.iter().filter(|node| !node.guest && node.state == NodeState::Up);
    daemons.try_fold(0u64, |sum, node| sum.checked_add(node.usage.as_ref()?.memory_limit))
}
