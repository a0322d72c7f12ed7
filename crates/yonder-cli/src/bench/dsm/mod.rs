//! `yonder bench dsm`: a shared space beside local memory, the link and the kernel.

mod floor;

use std::hint::black_box;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use yonder::{Client, ErrorKind, Region};
use yonder_dsm::{OpenOptions, Space};

use super::findings::{Cost, Findings, Target, Unit};
use super::rig::{Rig, TIMEOUT};
use super::summary::{alternate, hardware};
use super::tables;
use crate::options::{AddressArgs, NodeArgs};
use crate::process::{Process, this_program, wait_for};
use crate::{interrupt, output, units};

const HOMES: usize = 2;
const STRIPE: usize = 64 << 10;
const PASSES: usize = 8;
const MISSES: usize = 2000;
const DIRTY_PAGES: usize = 10;
const RELEASES: usize = 200;

const METHOD: &str = "\
Two homes run in processes of their own on another node. Each figure and what it is set against are \
measured in turns, and every load is checked. The bare fault's handler spins, and installs one page \
that it has at hand. The link and the installation are measured apart, in pieces of 256 KiB. A \
release's pages are half at each home.";

#[derive(Debug, clap::Args)]
#[command(after_help = METHOD)]
pub struct Args {
    /// The size of the space, from 1M to 16G
    #[arg(long, value_name = "N", default_value = "128M", value_parser = parse_size)]
    size: usize,
    /// How many times to measure each figure
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Use a client attached to a daemon, not an embedded node
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    attached: bool,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn parse_size(text: &str) -> Result<usize, String> {
    match units::parse_size(text)? {
        size @ 0x10_0000..=0x4_0000_0000 => Ok((size as usize).next_multiple_of(floor::PIECE)),
        _ => Err("expected a size from 1M to 16G".to_owned()),
    }
}

#[derive(Serialize)]
struct Report {
    hardware: String,
    link: String,
    encrypted: bool,
    attached: bool,
    size: usize,
    costs: Vec<Cost>,
}

pub fn run(args: &Args) -> Result<()> {
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let rig = Rig::start(args.attached, &args.node, &args.address)?;
    let stage = Stage::set(&rig, args)?;
    let mut costs = vec![stage.cached()?, stage.miss()?, stage.scan()?];
    costs.extend(stage.release()?);
    let extent = stage.region.placement().into_iter().next().context("a region has no extent")?;
    let link = extent.link.context("no link reaches the homes")?.to_string();
    let (&Args { attached, size, .. }, encrypted) = (args, extent.encrypted);
    if args.json {
        let hardware = hardware();
        return output::print_json(&Report { hardware, link, encrypted, attached, size, costs });
    }
    let kind = if attached { "attached" } else { "embedded" };
    let title =
        format!("A space of {} over {link}, {kind}. {}.", units::size(size as u64), hardware());
    let tables = tables::markdown(&Findings::of_costs(costs, METHOD));
    output::print(format_args!("{title}\n\n{}", tables.join("\n\n")))
}

/// A space whose words each hold their index, and a region of its size on the same node.
struct Stage<'a> {
    client: &'a Client,
    space: Space,
    region: Region,
    rounds: u16,
    page: usize,
    _homes: Vec<Process>,
}

impl<'a> Stage<'a> {
    fn set(rig: &'a Rig, args: &Args) -> Result<Self> {
        let shape =
            [args.size.to_string(), format!("--homes={HOMES}"), format!("--stripe={STRIPE}")];
        let start = |index| {
            let mut command = this_program()?;
            command.args(["dsm", "serve", "bench", "--via", &rig.target, "--dir"]).arg(rig.dir());
            command.args(shape.iter().filter(|_| index == 0));
            Process::background(command.stdin(Stdio::null()).stdout(Stdio::null()))
        };
        let mut homes = (0..HOMES).map(start).collect::<Result<Vec<_>>>()?;
        let options = OpenOptions::new().cache(2 * args.size.max(16 << 20));
        let hasty = rig.client.with_timeout(Duration::from_secs(10));
        let space = wait_for(TIMEOUT, || match Space::open_with(&hasty, "bench", &options) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::TimedOut) => {
                let mut has_ended =
                    homes.iter_mut().map(|home| home.status().map(|it| it.is_some()));
                ensure!(!has_ended.any(|it| it.unwrap_or(true)), "a home failed to start");
                Ok(None)
            }
            opened => Ok(Some(opened?)),
        })?;
        let space = space.context("the homes did not start in time")?;
        let region = rig.create(args.size as u64)?;
        for start in (0..args.size).step_by(floor::PIECE) {
            interrupt::check()?;
            let mut guard = space.overwrite(start..start + floor::PIECE)?;
            guard
                .as_mut_slice()
                .iter_mut()
                .zip(start / 8..)
                .for_each(|(word, index)| *word = index as u64);
            region.write(start as u64, guard.as_mut_slice::<u8>())?;
            guard.release()?;
        }
        let page = rustix::param::page_size();
        Ok(Self { client: &rig.client, space, region, rounds: args.rounds, page, _homes: homes })
    }

    fn words(&self) -> Result<&[u64]> {
        // SAFETY: only `release` writes, and it holds no such slice.
        Ok(unsafe { self.space.slice(0..self.space.size()) }?)
    }

    fn evict(&self) -> Result<()> {
        interrupt::check()?;
        Ok(self.space.evict(0..self.space.size())?)
    }

    fn cached(&self) -> Result<Cost> {
        self.evict()?;
        self.space.pull(0..self.space.size())?;
        let local = self.words()?.to_vec();
        let sides = [self.words()?, &local];
        let pairs = alternate(self.rounds, |side| {
            (0..PASSES).map(|_| Ok(sum_rate(sides[side])? / PASSES as f64)).sum::<Result<f64>>()
        })?;
        let cost =
            Cost::of_pairs("sum cached pages".into(), Unit::BytesPerSecond, "local memory", &pairs);
        Ok(cost.target(Target::AtLeast(0.95)))
    }

    fn miss(&self) -> Result<Cost> {
        // Never two in a row, which would be read ahead of.
        let mut pages: Vec<_> = (0..self.space.size() / self.page).step_by(2).collect();
        let (words, mut bytes) = (self.words()?, vec![0; self.page]);
        let runs = alternate::<3, _>(self.rounds, |side| {
            self.evict()?;
            fastrand::shuffle(&mut pages);
            let offsets: Vec<_> = pages.iter().take(MISSES).map(|page| page * self.page).collect();
            match side {
                0 => mean_time(&offsets, |offset| Ok(black_box(words)[offset / 8])),
                1 => floor::fault_time(self.space.size(), &offsets),
                _ => mean_time(&offsets, |offset| {
                    self.region.read(offset as u64, &mut bytes)?;
                    Ok(u64::from_ne_bytes(bytes.as_chunks().0[0]))
                }),
            }
        })?;
        let pairs: Vec<_> = runs.iter().map(|[miss, fault, read]| [*miss, fault + read]).collect();
        let cost =
            Cost::of_pairs("random miss".into(), Unit::Seconds, "bare fault plus read", &pairs);
        Ok(cost.target(Target::AtMost(1.2)))
    }

    fn scan(&self) -> Result<Cost> {
        let runs = alternate::<3, _>(self.rounds, |side| {
            self.evict()?;
            match side {
                0 => sum_rate(self.words()?),
                1 => floor::link_rate(self.client, &self.region),
                _ => floor::installation_rate(self.space.size()),
            }
        })?;
        let pairs: Vec<_> =
            runs.iter().map(|[scan, link, kernel]| [*scan, link.min(*kernel)]).collect();
        let is_link =
            2 * runs.iter().filter(|[_, link, kernel]| link < kernel).count() > runs.len();
        let against = if is_link { "the link" } else { "installing pages" };
        let cost =
            Cost::of_pairs("sum missing pages".into(), Unit::BytesPerSecond, against, &pairs);
        Ok(cost.target(Target::AtLeast(0.5)))
    }

    fn release(&self) -> Result<[Cost; 2]> {
        let half = DIRTY_PAGES / 2 * self.page;
        let range = STRIPE.max(half) - half..STRIPE.max(half) + half;
        let (mut times, mut trips, mut seen) = (vec![], vec![], vec![0; range.len()]);
        for _ in 0..self.rounds {
            interrupt::check()?;
            let (mut time, mut calls) = (Duration::ZERO, 0);
            for value in (1..=RELEASES).map(|it| it as u8) {
                let mut guard = self.space.acquire(range.clone())?;
                guard.as_mut_slice().fill(value);
                let (before, start) = (self.space.stats().calls, Instant::now());
                guard.release()?;
                time += start.elapsed();
                calls += self.space.stats().calls - before;
                self.space.read(range.start, &mut seen)?;
                ensure!(
                    seen.iter().all(|&byte| byte == value),
                    "a release did not reach its homes"
                );
            }
            times.push(time.as_secs_f64() / RELEASES as f64);
            trips.push(calls as f64 / (RELEASES * HOMES) as f64);
        }
        let work = format!("release {DIRTY_PAGES} dirty pages");
        let trips = Cost::new("its round trips to each home".into(), Unit::Count, trips);
        Ok([Cost::new(work, Unit::Seconds, times), trips.target(Target::AtMost(2.0))])
    }
}

/// The bytes a second at which words that hold their indices are added up.
#[inline(never)]
fn sum_rate(words: &[u64]) -> Result<f64> {
    let start = Instant::now();
    let sum = black_box(black_box(words).iter().fold(0, |sum: u64, &word| sum.wrapping_add(word)));
    let (time, count) = (start.elapsed(), words.len() as u64);
    ensure!(sum == count / 2 * (count - 1), "a scan read wrong data");
    Ok(size_of_val(words) as f64 / time.as_secs_f64())
}

/// The seconds that it takes to get the word at an offset, which must hold its index.
fn mean_time(offsets: &[usize], mut word_at: impl FnMut(usize) -> Result<u64>) -> Result<f64> {
    let start = Instant::now();
    for &offset in offsets {
        ensure!(word_at(offset)? == offset as u64 / 8, "the word at {offset} is wrong");
    }
    Ok(start.elapsed().as_secs_f64() / offsets.len() as f64)
}
