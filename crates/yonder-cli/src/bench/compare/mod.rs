//! `yonder bench compare`: Yonder beside the machine's floors and beside other libraries.

mod apart;
mod cache_lines;
mod contender;
mod floors;
mod perftest;
mod report;
mod rows;
mod sockets;
mod tool;
mod ucx;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yonder::{Encryption, Transport};

use self::contender::Contender;
use self::report::{Comparison, CpuUse, Report, WorkRequests};
use self::rows::{Rival, Row};
pub use self::sockets::SocketFloor;
use super::rig::Rig;
use super::service;
use super::work::Work;
use crate::options::{AddressArgs, NodeArgs};
use crate::output::{self, note};
use crate::{WrongCall, interrupt, units};

const NOTES: &str = "\
The shm and tcp rows run by default. --transport verbs adds the verbs rows, while shm or tcp keeps
only that link's. A missed target is not a failure: the exit status is still 0.
The servers of ucx_perftest and perftest listen on every interface for the moment that they run.";

#[derive(Debug, clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// How many times to alternate Yonder with each rival
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// How long each run takes
    #[arg(long, value_name = "N", default_value = "0.3", value_parser = units::parse_seconds)]
    seconds: Duration,
    /// Measure only the rows whose name contains this, such as "tcp read"
    #[arg(long, value_name = "SUBSTRING")]
    only: Option<String>,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(
        args.node.encryption == Encryption::Auto,
        WrongCall("compare measures with and without encryption; leave out --encryption".into())
    );
    let rows = select_rows(args)?;
    super::warn_if_unoptimised();
    interrupt::catch()?;
    let mut report = Report::new(args.pairs, args.seconds.as_secs_f64());
    for (index, row) in rows.iter().enumerate() {
        note(format_args!("[{}/{}] {row}", index + 1, rows.len()));
        measure_row(row, args, &mut report).with_context(|| format!("cannot measure {row}"))?;
    }
    if args.json { output::print_json(&report) } else { output::print(report.markdown()) }
}

fn select_rows(args: &Args) -> Result<Vec<Row>> {
    let mut rows = rows::all();
    rows.retain(|row| match args.node.transport {
        Transport::Auto => row.transport != Transport::Verbs,
        Transport::Verbs => true,
        named => row.transport == named,
    });
    // A missing device should be found at once, not after minutes of other rows.
    rows.sort_by_key(|row| row.transport != Transport::Verbs);
    let names: Vec<_> = rows.iter().map(Row::to_string).collect();
    let only = args.only.as_deref().unwrap_or_default();
    rows.retain(|row| row.to_string().to_lowercase().contains(&only.to_lowercase()));
    ensure!(!rows.is_empty(), WrongCall(format!("--only {only:?} matches none of {names:?}")));
    Ok(rows)
}

fn measure_row(row: &Row, args: &Args, report: &mut Report) -> Result<()> {
    let rig = start_rig(row, row.work, args, row.attached, Encryption::Never)?;
    if let Some(target) = row.max_work_requests {
        let run = row.work.measure(&rig, args.seconds)?;
        let per_op = run.work_requests_per_op.context("the node did not report its usage")?;
        report.work_requests.push(WorkRequests::new(row, run.mean_us, per_op, target));
    }
    if let Some(pace) = row.pace {
        let run = |_| service::cpu_shares(&row.work, &rig, pace.calls_per_s, args.seconds);
        let runs = (0..args.pairs).map(run).collect::<Result<Vec<_>>>()?;
        report.cpu.push(CpuUse::new(row, &runs, pace.max_cpu_share));
    }
    let mut ours = yonder("Yonder", row.work, rig);
    for &(rival, target) in &row.rivals {
        let compared = prepare(rival, row, args).map_err(Fault::Theirs).and_then(|mut theirs| {
            let pairs = alternate(&mut ours, &mut theirs, args)?;
            Ok(Comparison::new(row, theirs.name, target, &pairs))
        });
        interrupt::check()?;
        match compared {
            Ok(comparison) => report.comparisons.push(comparison),
            // Another project's program may be missing or broken; the rest is still worth having.
            Err(Fault::Theirs(error)) if matches!(rival, Rival::Ucx | Rival::Perftest) => {
                let name = if matches!(rival, Rival::Ucx) { "UCX" } else { "perftest" };
                let reason = output::escape(&format!("{name}, as {error:#}"));
                if !report.skipped.contains(&reason) {
                    note(format_args!("leaving out {reason}"));
                    report.skipped.push(reason);
                }
            }
            Err(Fault::Ours(error) | Fault::Theirs(error)) => return Err(error),
        }
    }
    Ok(())
}

/// Which side of a comparison failed.
enum Fault {
    Ours(anyhow::Error),
    Theirs(anyhow::Error),
}

/// Measures adjacent pairs, as the machine's speed drifts, and swaps who goes first in each.
fn alternate(
    ours: &mut Contender,
    theirs: &mut Contender,
    args: &Args,
) -> Result<Vec<(f64, f64)>, Fault> {
    let mut ours = || ours.ops_per_s(args.seconds).map_err(Fault::Ours);
    let mut theirs = || theirs.ops_per_s(args.seconds).map_err(Fault::Theirs);
    let pair = |index| {
        if index % 2 == 0 {
            Ok((ours()?, theirs()?))
        } else {
            let first = theirs()?;
            Ok((ours()?, first))
        }
    };
    (0..args.pairs).map(pair).collect()
}

fn prepare<'a>(rival: Rival, row: &Row, args: &'a Args) -> Result<Contender<'a>> {
    let ours = |name: &str, work, attached, encryption| {
        Ok(yonder(name, work, start_rig(row, work, args, attached, encryption)?))
    };
    match rival {
        Rival::Floor(floor) => floor.contender(row.work.size, args.seconds),
        Rival::Ucx => ucx::contender(row.transport, row.work, args.seconds),
        Rival::Perftest => perftest::contender(row.work, &args.node),
        Rival::Embedded => ours("Yonder, embedded", row.work, false, Encryption::Never),
        Rival::Encrypted => ours("Yonder, encrypted", row.work, row.attached, Encryption::Always),
        Rival::Other(operation) => {
            let work = Work { operation, ..row.work };
            ours(&format!("Yonder, {operation}"), work, row.attached, Encryption::Never)
        }
    }
}

fn start_rig(
    row: &Row,
    work: Work,
    args: &Args,
    attached: bool,
    encryption: Encryption,
) -> Result<Rig> {
    let mut node = args.node.clone();
    node.transport = row.transport;
    node.encryption = encryption;
    let mut rig = Rig::start(attached, &node, &AddressArgs::default())?;
    if work.operation.needs_server() {
        rig.add_server(&node)?;
    }
    Ok(rig)
}

fn yonder(name: &str, work: Work, rig: Rig) -> Contender<'static> {
    Contender::new(name, move |duration| Ok(work.measure(&rig, duration)?.ops_per_s))
}
