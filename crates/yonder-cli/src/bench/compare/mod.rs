//! `yonder bench compare`: Yonder beside the machine's floors and beside other libraries.

mod cache_lines;
mod contender;
mod experiments;
mod floors;
mod isolated;
mod perftest;
mod report;
mod rows;
mod sockets;
mod tool;
mod ucx;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yonder::{Encryption, Transport};

use self::contender::Contender;
use self::experiments::Experiment;
use self::report::{Comparison, CpuUse, Report, WorkRequests};
use self::rows::{Rival, Row, User};
pub use self::sockets::SocketFloor;
use super::rig::Rig;
use super::service;
use super::summary::alternate;
use super::work::Work;
use crate::bench::charts;
use crate::options::{AddressArgs, NodeArgs};
use crate::output::{self, note};
use crate::{WrongCall, interrupt, units};

const NOTES: &str = "\
The sections are core (beside the floors and UCX), cost (at scale), curve, and lite (the experiments
of the LITE paper). --only takes any part of a name that the progress lines show, or of one point's,
such as \"read over tcp, 64 at once\".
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
    /// Measure only what has this in its name, such as "tcp read" or "curve"; may be repeated
    #[arg(long, value_name = "SUBSTRING")]
    only: Vec<String>,
    /// Take this share of each count and size, outside the core section
    #[arg(long, value_name = "N", default_value = "100", value_parser = parse_percent)]
    percent: f64,
    /// Print JSON, not Markdown
    #[arg(long)]
    json: bool,
    /// Also write results.md, results.json and SVG charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run just this one of the selected experiments, here, and print its findings
    #[arg(long, hide = true)]
    experiment: Option<usize>,
    #[command(flatten)]
    node: NodeArgs,
}

impl Args {
    fn allows(&self, transport: Transport) -> bool {
        match self.node.transport {
            Transport::Auto => transport != Transport::Verbs,
            Transport::Verbs => true,
            named => transport == named,
        }
    }

    fn wants(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.only.is_empty() || self.only.iter().any(|only| name.contains(&only.to_lowercase()))
    }
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.parse().ok().filter(|percent| *percent > 0.0 && *percent <= 100.0);
    percent.ok_or("expected a number above 0 and at most 100")
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(
        args.node.encryption == Encryption::Auto,
        WrongCall("compare measures with and without encryption; leave out --encryption".into())
    );
    let (rows, experiments) = select(args)?;
    interrupt::catch()?;
    if let Some(index) = args.experiment {
        crate::node::raise_descriptor_limit();
        let experiment = experiments.get(index).context("there is no such experiment")?;
        return output::print_json(&experiment.run()?);
    }
    super::warn_if_unoptimised();
    if let Some(dir) = &args.out {
        fs::create_dir_all(dir).with_context(|| format!("cannot make the folder {dir:?}"))?;
    }
    let report = measure(&rows, &experiments, args)?;
    let saved = args.out.as_ref().map_or(Ok(()), |dir| save(&report, dir));
    let printed =
        if args.json { output::print_json(&report) } else { output::print(report.markdown()) };
    saved.and(printed)?;
    ensure!(report.failed.is_empty(), "cannot measure {}", report.failed.join("; "));
    Ok(())
}

fn save(report: &Report, dir: &Path) -> Result<()> {
    let write = |name: &str, text: String| {
        let path = dir.join(name);
        fs::write(&path, text + "\n").with_context(|| format!("cannot write {path:?}"))
    };
    write("results.json", serde_json::to_string_pretty(report)?)?;
    write("results.md", report.markdown())?;
    if let rows @ [_, ..] = &*report.speed_ups_over("UCX") {
        write("ucx.svg", charts::speed_ups("UCX", rows)?)?;
    }
    report
        .findings
        .families()
        .try_for_each(|family| write(&format!("{}.svg", family[0].family), charts::curves(family)?))
}

fn core_name(row: &Row) -> String {
    format!("core: {row}")
}

fn select(args: &Args) -> Result<(Vec<Row>, Vec<Experiment>)> {
    let (mut rows, mut experiments) = (rows::all(), experiments::all(args));
    rows.retain(|row| args.allows(row.transport));
    // A missing device should be found at once, not after minutes of other rows.
    rows.sort_by_key(|row| row.transport != Transport::Verbs);
    let names = rows.iter().map(core_name).chain(experiments.iter().map(Experiment::to_string));
    let names: Vec<_> = names.collect();
    rows.retain(|row| args.wants(&core_name(row)));
    experiments.retain_mut(|experiment| experiment.narrow(|name| args.wants(name)));
    ensure!(
        rows.len() + experiments.len() > 0,
        WrongCall(format!("--only {:?} matches none of {names:?}", args.only))
    );
    Ok((rows, experiments))
}

fn measure(rows: &[Row], experiments: &[Experiment], args: &Args) -> Result<Report> {
    let mut report = Report::new(args);
    let total = rows.len() + experiments.len();
    for (index, row) in rows.iter().enumerate() {
        note(format_args!("[{}/{total}] {}", index + 1, core_name(row)));
        measure_row(row, args, &mut report).with_context(|| format!("cannot measure {row}"))?;
    }
    for (index, experiment) in experiments.iter().enumerate() {
        note(format_args!("[{}/{total}] {experiment}", rows.len() + index + 1));
        let findings = isolated::run(args, index);
        interrupt::check()?;
        match findings {
            Ok(findings) => report.findings.add(findings),
            // One may need more memory than this machine has; the rest is still worth having.
            Err(error) => report.failed.push(format!("{experiment}, as {error:#}")),
        }
    }
    Ok(report)
}

fn measure_row(row: &Row, args: &Args, report: &mut Report) -> Result<()> {
    let rig = start_rig(row, row.work, args, row.user, Encryption::Never)?;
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
    for &(rival, target) in &row.rivals {
        let compared = prepare(rival, row, args).map_err(Fault::Theirs).and_then(|mut theirs| {
            let mut latencies = Vec::new();
            let pairs = alternate(args.pairs, |side| {
                if side == 1 {
                    return theirs.ops_per_s(args.seconds).map_err(Fault::Theirs);
                }
                let run = row.work.measure(&rig, args.seconds).map_err(Fault::Ours)?;
                latencies.push([run.p50_us, run.p99_us]);
                Ok(run.ops_per_s)
            })?;
            Ok(Comparison::new(row, theirs.name, target, &pairs, &latencies))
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

fn prepare<'a>(rival: Rival, row: &Row, args: &'a Args) -> Result<Contender<'a>> {
    let ours = |name: &str, work, user, encryption| {
        Ok(yonder(name, work, start_rig(row, work, args, user, encryption)?))
    };
    match rival {
        Rival::Floor(floor) => floor.contender(row.work.size, args.seconds),
        Rival::Ucx => ucx::contender(row.transport, row.work, args.seconds),
        Rival::Perftest => perftest::contender(row.work, &args.node),
        Rival::Embedded => ours("Yonder, embedded", row.work, User::Embedded, Encryption::Never),
        Rival::Owner => ours("Yonder, the owner", row.work, User::Attached, Encryption::Never),
        Rival::Encrypted => ours("Yonder, encrypted", row.work, row.user, Encryption::Always),
        Rival::Other(operation) => {
            let work = Work { operation, ..row.work };
            ours(&format!("Yonder, {operation}"), work, row.user, Encryption::Never)
        }
    }
}

fn start_rig(
    row: &Row,
    work: Work,
    args: &Args,
    user: User,
    encryption: Encryption,
) -> Result<Rig> {
    let mut node = args.node.clone();
    node.transport = row.transport;
    node.encryption = encryption;
    let mut rig = match user {
        User::Visitor => Rig::visiting(&node)?,
        _ => Rig::start(user == User::Attached, &node, &AddressArgs::default())?,
    };
    if work.operation.needs_server() {
        rig.add_server(&node)?;
    }
    Ok(rig)
}

fn yonder(name: &str, work: Work, rig: Rig) -> Contender<'static> {
    Contender::new(name, move |duration| Ok(work.measure(&rig, duration)?.ops_per_s))
}
