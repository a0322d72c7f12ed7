//! `yonder bench oram`: plain Path ORAM beside several shares of one-sided reads.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use yonder::{LinkKind, RegionOptions};
use yonder_oram::{Oram, OramOptions};

use super::rig::Rig;
use super::summary::{Spread, alternate, hardware, verdict};
use super::timing::Timing;
use crate::options::{AddressArgs, Location, NodeArgs};
use crate::output::{self, Table};
use crate::{interrupt, units};

const SHARES: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 0.9];
/// A share, and the speed that it should give as a multiple of plain Path ORAM's.
const TARGET: (f64, f64) = (0.5, 1.8);

const METHOD: &str = "\
One client reads blocks at random, one at a time, and checks each. Over TCP an ORAM makes no
one-sided reads by default, since the holder sees them. The benchmark turns them on, and says so.";

const OVER_TCP: &str = "\
One-sided reads were turned on over TCP, where they hide nothing. By default every read there is a \
full access.";

#[derive(Debug, clap::Args)]
#[command(after_help = METHOD)]
pub struct Args {
    /// How many blocks the ORAM has
    #[arg(long, value_name = "N", default_value_t = 32_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1 << 26))]
    blocks: u64,
    /// Bytes per block, up to 1M
    #[arg(long, value_name = "N", default_value = "512", value_parser = parse_block_size)]
    size: usize,
    /// How many times to measure each share, in alternating order
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long each run takes
    #[arg(long, value_name = "N", default_value = "0.5", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// Use a client attached to a daemon, not an embedded node
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    attached: bool,
    /// Measure against this node of the running cluster [default: start nodes of our own]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn parse_block_size(text: &str) -> Result<usize, String> {
    match units::parse_size(text)? {
        size @ 1..=0x10_0000 => Ok(size as usize),
        _ => Err("expected a size from 1 to 1M".to_owned()),
    }
}

pub fn run(args: &Args, location: &Location) -> Result<()> {
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let rig = match &args.on {
        Some(target) => Rig::join(location, target, args.attached, &args.node, &args.address)?,
        None => Rig::start(args.attached, &args.node, &args.address)?,
    };
    let folder = tempfile::tempdir().context("cannot make a folder for the ORAM's state")?;
    let stage = Stage::load(&rig, folder.path().join("state"), args)?;
    let mut counts = [[0; 2]; SHARES.len()];
    let runs = alternate::<{ SHARES.len() }, _>(args.rounds, |side| {
        stage.reads_per_s(SHARES[side], args.seconds, &mut counts[side])
    })?;
    let report = Report {
        hardware: hardware(),
        link: stage.link.to_string(),
        encrypted: stage.encrypted,
        one_sided_over_tcp: stage.link == LinkKind::Tcp,
        attached: args.attached,
        blocks: args.blocks,
        size: args.size,
        rounds: args.rounds,
        seconds: args.seconds.as_secs_f64(),
        shares: (0..SHARES.len()).map(|side| Row::new(side, &runs, counts[side])).collect(),
    };
    if args.json { output::print_json(&report) } else { output::print(report.markdown()) }
}

/// A closed ORAM, and what its blocks hold.
struct Stage<'a> {
    rig: &'a Rig,
    path: PathBuf,
    contents: Vec<Vec<u8>>,
    link: LinkKind,
    encrypted: bool,
}

impl<'a> Stage<'a> {
    fn load(rig: &'a Rig, path: PathBuf, args: &Args) -> Result<Self> {
        let name = format!("bench-{}", fastrand::u64(..));
        let region = RegionOptions::named(&name).on([&rig.target]).tied_to_client();
        let options = OramOptions::default();
        let mut oram = Oram::create(&rig.client, &path, &region, args.blocks, args.size, &options)?;
        let (mut contents, mut random) = (vec![], fastrand::Rng::new());
        for block in 0..args.blocks {
            interrupt::check()?;
            let mut bytes = vec![0; args.size];
            random.fill(&mut bytes);
            oram.write(block, &bytes)?;
            contents.push(bytes);
        }
        oram.save()?;
        let run = oram.region().placement().swap_remove(0);
        let link = run.link.with_context(|| format!("node {} cannot be reached", run.node))?;
        Ok(Self { rig, path, contents, link, encrypted: run.encrypted })
    }

    /// Adds its one-sided reads and all its reads to `counts`.
    fn reads_per_s(&self, share: f64, duration: Duration, counts: &mut [u64; 2]) -> Result<f64> {
        let mut options = OramOptions::default();
        (options.one_sided_share, options.one_sided_over_tcp) = (share, self.link == LinkKind::Tcp);
        let mut oram = Oram::open(&self.rig.client, &self.path, &options)?;
        let (mut bytes, mut random) = (vec![0; oram.block_size()], fastrand::Rng::new());
        let timing = Timing::of(duration, || {
            let block = random.usize(..self.contents.len());
            oram.read(block as u64, &mut bytes)?;
            ensure!(bytes == self.contents[block], "block {block} is not what was written");
            Ok(())
        })?;
        *counts = [counts[0] + oram.stats().one_sided_reads, counts[1] + timing.calls];
        Ok(timing.calls_per_s())
    }
}

#[derive(Serialize)]
struct Report {
    hardware: String,
    link: String,
    encrypted: bool,
    one_sided_over_tcp: bool,
    attached: bool,
    blocks: u64,
    size: usize,
    rounds: u16,
    seconds: f64,
    shares: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    share: f64,
    /// The share of reads that were one-sided in fact.
    measured_share: f64,
    reads_per_s: Spread,
    /// As a multiple of plain Path ORAM's in the same round.
    speed: Spread,
    target: Option<f64>,
    met: Option<bool>,
}

impl Row {
    fn new(side: usize, runs: &[[f64; SHARES.len()]], [one_sided, all]: [u64; 2]) -> Self {
        let (share, speed) = (SHARES[side], Spread::of(runs.iter().map(|run| run[side] / run[0])));
        let target = (share == TARGET.0).then_some(TARGET.1);
        Self {
            share,
            measured_share: one_sided as f64 / all as f64,
            reads_per_s: Spread::of(runs.iter().map(|run| run[side])),
            met: target.map(|least| speed.median >= least),
            speed,
            target,
        }
    }

    fn cells(&self) -> [String; 5] {
        let target = self.target.zip(self.met);
        [
            match self.share {
                0.0 => "none: plain Path ORAM".to_owned(),
                share => format!("{:.0}%", 100.0 * share),
            },
            units::rate(self.reads_per_s.median),
            units::time(1.0 / self.reads_per_s.median),
            self.speed.times(),
            target.map(|(least, met)| format!("{least}x: {}", verdict(met))).unwrap_or_default(),
        ]
    }
}

impl Report {
    fn markdown(&self) -> String {
        let headings = ["one-sided reads", "rate", "mean", "speed", "target"];
        let table = Table::new(headings, self.shares.iter().map(Row::cells)).markdown();
        let Self { hardware, link, rounds, seconds, .. } = self;
        let (blocks, size) = (units::count(self.blocks as i64), units::size(self.size as u64));
        let client = if self.attached { "attached" } else { "embedded" };
        let encrypted = if self.encrypted { " (encrypted)" } else { "" };
        let warning = if self.one_sided_over_tcp { format!("\n{OVER_TCP}") } else { String::new() };
        format!(
            "{table}\n\nRandom reads of {blocks} blocks of {size} by an {client} client over \
             {link}{encrypted}. Medians of {rounds} alternating rounds of {seconds} s, with the \
             least and greatest in brackets.{warning}\n\nHardware: {hardware}."
        )
    }
}
