//! `yonder bench`.
//!
//! A new benchmark is an [`Operation`] with a function that runs it on a [`Rig`], a subcommand
//! here, and any rows for it in `compare::rows`.

mod apart;
mod cache;
mod charts;
mod compare;
mod defences;
mod dsm;
mod facebook;
mod findings;
mod graph;
mod lock;
mod log;
mod memory;
mod meter;
mod migrate;
mod oram;
mod pages;
mod program;
mod qos;
mod rig;
mod scale;
mod service;
mod summary;
mod tables;
mod timing;
mod usage;
mod wordcount;
mod work;
mod ycsb;
mod zipf;

use std::time::Duration;

use anyhow::Result;
use yonder::Atomics;

use self::rig::Rig;
use self::work::{Operation, Report, Work};
use crate::options::{AddressArgs, Location, NodeArgs, one_of};
use crate::output::{self, Table};
use crate::{WrongCall, interrupt, units};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Read from a region on another node
    Read(Args),
    /// Write to a region on another node
    Write(Args),
    /// Add to a word of a region on another node
    FetchAdd(Args),
    /// Call a service in another process, which echoes the bytes
    Rpc(Args),
    /// Send one-way messages to a service in another process
    ///
    /// A message's latency runs until its sender knows that the receiving program has it, so it
    /// includes the acknowledgement's way back. Messages over 60 KiB are long: the receiver pulls
    /// them from the sender's buffer into a window.
    Message(Args),
    /// Take and release a lock that nobody else wants, whose home is another node
    Lock(Args),
    /// Commit to a shared log from several processes, beside a Redis stream
    Log(log::Args),
    /// Hand a map from another process to this one, live
    Migrate(migrate::Args),
    /// Measure `cache serve` beside memcached and Redis, and while partitions move
    Cache(cache::Args),
    /// Read from an oblivious RAM: plain Path ORAM beside shares of one-sided reads
    Oram(oram::Args),
    /// Run YCSB's workloads on the key-value store, in each design, beside Redis
    Ycsb(ycsb::Args),
    /// Count the words of a generated text, beside plain threads and Hadoop
    Wordcount(wordcount::Args),
    /// Measure a shared space's hits, misses, scans and releases, beside their floors
    Dsm(dsm::Args),
    /// Run PageRank on a generated graph, on both engines and beside NetworKit
    Graph(graph::Args),
    /// Serve `rpc`, `message` and `migrate` with `--on NODE` from NODE's host, until interrupted
    Serve(service::ServeArgs),
    /// Measure Yonder beside this machine's floors, and beside UCX where it is installed
    Compare(compare::Args),
    /// Measure priorities, weights and rate limits, with no QoS and with both schemes
    Qos(qos::Args),
    /// Measure what the optional defences and the audit of accesses cost
    Defences(defences::Args),
    /// Measure the cost of an item in jobs of the usual size, and of ten times that
    Scale(scale::Args),
    /// One tenant of `qos`, led through a socket on standard input
    #[command(hide = true)]
    QosLoad(qos::Load),
    /// One writer of `log`
    #[command(hide = true)]
    LogWriter(log::Writer),
    /// The threads that `wordcount` is measured against
    #[command(hide = true)]
    ThreadedCount(wordcount::Threaded),
    /// The far end of a socket floor, on standard input
    #[command(hide = true)]
    SocketPeer(compare::SocketFloor),
}

const METHOD: &str = "\
Every operation uses the same bytes. Memory is warmed first, and the data is checked afterwards.
Latency is the whole round trip, and bytes count one way. With --depth N, one operation in N is
timed, from its start until its result is taken. Operations under 2 µs are timed in groups, and
the percentiles are then those of the groups' means.";

#[derive(Debug, clap::Args)]
#[command(after_help = METHOD)]
pub struct Args {
    /// Bytes per operation, up to 1G
    #[arg(long, value_name = "N", default_value = "8", value_parser = parse_operation_size)]
    size: usize,
    /// Operations in flight; on a region over shm each completes at once, so there is only one
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=65_536))]
    depth: u32,
    /// How long to measure
    #[arg(long, value_name = "N", default_value = "2", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// Use clients attached to daemons, not embedded nodes
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    attached: bool,
    /// Measure against this node of the running cluster [default: start nodes of our own]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// What executes the region's atomic operations
    #[arg(long, default_value = "cpu", value_parser = one_of::<Atomics>(&["cpu", "nic"]))]
    atomics: Atomics,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn parse_operation_size(text: &str) -> Result<usize, String> {
    match units::parse_size(text)? {
        size @ 1..=0x4000_0000 => Ok(size as usize),
        _ => Err("expected a size from 1 to 1G".to_owned()),
    }
}

pub fn run(command: Command, location: &Location) -> Result<()> {
    match command {
        Command::Read(args) => bench(Operation::Read, &args, location),
        Command::Write(args) => bench(Operation::Write, &args, location),
        Command::FetchAdd(args) => bench(Operation::FetchAdd, &args, location),
        Command::Rpc(args) => bench(Operation::Rpc, &args, location),
        Command::Message(args) => bench(Operation::Message, &args, location),
        Command::Lock(args) => bench(Operation::Lock, &args, location),
        Command::Log(args) => log::run(&args, location),
        Command::LogWriter(writer) => writer.run(location),
        Command::Migrate(args) => migrate::run(&args, location),
        Command::Cache(args) => cache::run(&args),
        Command::Oram(args) => oram::run(&args, location),
        Command::Ycsb(args) => ycsb::run(&args),
        Command::Wordcount(args) => wordcount::run(&args),
        Command::ThreadedCount(count) => count.run(),
        Command::Dsm(args) => dsm::run(&args),
        Command::Graph(args) => graph::run(&args),
        Command::Serve(args) => service::serve(&args, location),
        Command::Compare(args) => compare::run(&args),
        Command::Qos(args) => qos::run(&args),
        Command::Defences(args) => defences::run(&args),
        Command::Scale(args) => scale::run(&args),
        Command::QosLoad(load) => load.serve(location),
        Command::SocketPeer(floor) => floor.serve(),
    }
}

fn bench(operation: Operation, args: &Args, location: &Location) -> Result<()> {
    check_options(operation, args)?;
    warn_if_unoptimised();
    interrupt::catch()?;
    let mut rig = match &args.on {
        Some(target) => Rig::join(location, target, args.attached, &args.node, &args.address)?,
        None => Rig::start(args.attached, &args.node, &args.address)?,
    };
    if operation.needs_server() {
        rig.add_server(&args.node)?;
    }
    let work = Work { operation, size: args.size, depth: args.depth, atomics: args.atomics };
    let report = work.measure(&rig, args.seconds)?;
    if args.json { output::print_json(&report) } else { print_table(&report) }
}

/// Refuses the options that `operation` would have to ignore.
fn check_options(operation: Operation, args: &Args) -> Result<(), WrongCall> {
    let Args { size, depth, atomics, .. } = *args;
    let complaint = match operation {
        Operation::FetchAdd | Operation::Lock if size != 8 => {
            format!("{operation} works on 8 bytes, not on --size {size}")
        }
        Operation::Lock if depth != 1 => {
            format!("a lock has one holder at a time, so --depth {depth} cannot be had")
        }
        Operation::Rpc | Operation::Message | Operation::Lock if atomics != Atomics::Cpu => {
            format!("--atomics is for the benchmarks of regions, not for {operation}")
        }
        _ => return Ok(()),
    };
    Err(WrongCall(complaint))
}

fn print_table(report: &Report) -> Result<()> {
    let headings = ["WORK", "SIZE", "DEPTH", "LINK", "MEAN", "P50", "P99", "RATE", "BANDWIDTH"];
    let row = [
        report.operation.clone(),
        units::size(report.size as u64),
        report.depth.to_string(),
        format!("{}{}", report.link, if report.encrypted { " (encrypted)" } else { "" }),
        units::time(report.mean_us / 1e6),
        units::time(report.p50_us / 1e6),
        units::time(report.p99_us / 1e6),
        units::rate(report.ops_per_s),
        units::bandwidth(report.bytes_per_s),
    ];
    output::print(Table::new(headings, [row]).plain())?;
    if let group @ 2.. = report.timed_in_groups_of {
        output::note(format_args!("percentiles are those of the means of groups of {group}"));
    }
    Ok(())
}

fn warn_if_unoptimised() {
    if cfg!(debug_assertions) {
        output::note("this is a debug build; build with --release for figures that mean something");
    }
}
