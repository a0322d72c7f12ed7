//! What the commands that run a job on workers share: flags, a cluster, Ctrl-C and progress.

mod bar;
mod site;
pub mod worker;

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use yonder_workers::{Crew, CrewOptions};

pub use self::bar::Bar;
use self::site::Site;
use crate::options::{Location, NodeArgs, flag, path_flag};
use crate::units::parse_seconds;
use crate::{WrongCall, interrupt};

/// How long an interrupted job has to end in good order.
const GRACE: Duration = Duration::from_secs(2);

/// Who runs a job. The node options are for a cluster that the command starts itself.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Workers")]
pub struct JobArgs {
    /// Worker processes to start on this host [default: one for each core, or with --group none]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(0..=512))]
    workers: Option<u16>,
    /// Use the workers that have joined this group with `yonder worker`
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Wait until the group has this many workers [default: 1]
    #[arg(long, value_name = "N", requires = "group")]
    wait_for: Option<u16>,
    /// How long to wait for workers to start or join
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    patience: Duration,
    /// Give a worker up when its process has been silent this long; tasks may take any time
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    silence: Duration,
    #[command(flatten)]
    node: NodeArgs,
}

impl JobArgs {
    fn local_workers(&self) -> Result<usize> {
        match (self.workers, &self.group) {
            (Some(0), None) => Err(WrongCall("--workers 0 needs a --group".into()).into()),
            (Some(count), _) => Ok(count.into()),
            (None, Some(_)) => Ok(0),
            (None, None) => Ok(thread::available_parallelism().map_or(1, usize::from)),
        }
    }
}

/// Runs `work` with a crew, in the running cluster or else in one of its own. Call it from the main
/// thread.
///
/// Ctrl-C interrupts Yonder's waits in `work`, and loops of its own ask [`interrupt::check`]. If it is
/// stuck all the same, as on a pipe, the process ends after a moment. The bar shows the job's stages
/// until one is begun whose name is empty, so do that before printing results within `work`.
pub fn run<T>(
    args: &JobArgs,
    location: &Location,
    work: impl FnOnce(&mut Crew) -> Result<T>,
) -> Result<T> {
    let workers = args.local_workers()?;
    interrupt::catch()?;
    let site = Site::find_or_start(args, location, workers)?;
    end_if_stuck(site.own_folder().map(Path::to_owned));
    let options = crew_options(args, workers, &site)?;
    let gather_and_work = || work(&mut Crew::gather(&site.client, options)?);
    let outcome = yonder::interruptible(|| interrupt::check().is_err(), || Ok(gather_and_work()));
    interrupt::check()?;
    outcome?
}

fn crew_options(args: &JobArgs, workers: usize, site: &Site) -> Result<CrewOptions> {
    let program = env::current_exe().context("cannot find the yonder program's own file")?;
    let (dir, nodes, client) = (site.dir.clone(), site.nodes.clone(), site.client.clone());
    let starts = AtomicUsize::new(0);
    let command = move |number: usize| {
        let mut command = Command::new(&program);
        // A worker may have to be replaced because its node is gone.
        let is_replacement = starts.fetch_add(1, Relaxed) >= workers;
        let nodes =
            if is_replacement { site::survivors(&client, &dir, &nodes) } else { nodes.clone() };
        // The master is on the first node, so even a sole worker uses the link.
        let node = nodes.iter().cycle().nth(number + 1);
        command.arg("worker").arg(path_flag("dir", &dir)).args(flag("via", node));
        command
    };
    let mut bar = Bar::default();
    let options = CrewOptions::local(workers).command(command).on_progress(move |it| bar.show(it));
    let options = options.patience(args.patience).silence(args.silence);
    Ok(match &args.group {
        Some(group) => options.group(group, args.wait_for.unwrap_or(1).into()),
        None => options,
    })
}

/// Dying is safe at any time: the kernel kills our children, and nodes free the job's regions.
fn end_if_stuck(own_folder: Option<PathBuf>) {
    thread::spawn(move || {
        let interrupted = loop {
            match interrupt::check() {
                Ok(()) => thread::sleep(Duration::from_millis(100)),
                Err(interrupted) => break interrupted,
            }
        };
        thread::sleep(GRACE);
        own_folder.map(fs::remove_dir_all);
        interrupted.resume();
        process::exit(1);
    });
}
