//! `yonder up`: a cluster on this machine, for the length of a command or until interrupted.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use libc::{SI_KERNEL, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};
use rustix::process::Signal;
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};
use yonder::NodeOptions;

use crate::cluster::{Cluster, Folder, reach};
use crate::config::{ConfigArgs, NOT_RELOADED, Reloader};
use crate::options::{Location, NodeArgs};
use crate::process::Process;
use crate::{interrupt, output};

type Signals = SignalsInfo<WithRawSiginfo>;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many nodes to start, named n1, n2, ...
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=512))]
    nodes: u16,
    /// Run this in the cluster, then stop the nodes and exit with its status
    /// [default: stay until interrupted]
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn run(args: &Args, location: &Location) -> Result<ExitCode> {
    let mut config = Reloader::load(&args.config, NodeOptions::daemon(&Cluster::node_name(1)))?;
    interrupt::catch()?;
    let mut signals = Signals::new(interrupt::signals().chain([SIGCHLD, SIGQUIT]))?;
    let folder = choose_folder(args, location)?;
    let mut cluster = Cluster::start_with(folder, args.nodes, &args.node, &args.config)?;
    let Some((program, arguments)) = args.command.split_first() else {
        stay(&mut cluster, args, &mut config, &mut signals)?;
        return Ok(ExitCode::SUCCESS);
    };
    signals.add_signal(SIGUSR1)?;
    signals.add_signal(SIGUSR2)?;
    let mut command = Command::new(program);
    command.args(arguments).env("YONDER_DIR", cluster.dir()).env("PATH", path_with_us_first()?);
    let child = Process::foreground(&mut command)?;
    let status = supervise(child, &mut cluster, &mut config, &mut signals)?;
    Ok(match status.signal() {
        Some(signal) => interrupt::exit_code(signal),
        None => status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)),
    })
}

fn choose_folder(args: &Args, location: &Location) -> Result<Folder> {
    let dir = location.dir();
    // The command finds its cluster through YONDER_DIR, so any folder will do.
    let any_will_do = !args.command.is_empty() && !location.dir_was_chosen();
    if args.config.shared {
        if any_will_do {
            // The default folder may lie in a private one, and should not be left open.
            return Folder::temporary_to_share();
        }
        reach::open_the_way(&dir);
    }
    match Folder::claim(&dir)? {
        Some(folder) => Ok(folder),
        None if any_will_do => Folder::temporary(),
        None => bail!("a cluster is already running in {dir:?}; stop it, or choose another --dir"),
    }
}

fn stay(
    cluster: &mut Cluster,
    args: &Args,
    config: &mut Reloader,
    signals: &mut Signals,
) -> Result<()> {
    listen_for_reloads(config.args, signals)?;
    let nodes = args.nodes;
    let plural = if nodes == 1 { "" } else { "s" };
    let dir = cluster.dir().display();
    // The cluster serves whether or not anybody reads our output.
    let _ = output::print(format_args!("{nodes} node{plural} ready in {dir}; Ctrl-C stops"));
    for info in signals.forever() {
        match info.si_signo {
            SIGCHLD => cluster.report_deaths(),
            SIGHUP if args.config.reloads() => reload(cluster, config),
            _ => break,
        }
    }
    Ok(())
}

/// Passes signals on to `child` until it ends.
fn supervise(
    mut child: Process,
    cluster: &mut Cluster,
    config: &mut Reloader,
    signals: &mut Signals,
) -> Result<ExitStatus> {
    listen_for_reloads(config.args, signals)?;
    loop {
        cluster.report_deaths();
        if let Some(status) = child.status()? {
            return Ok(status);
        }
        for info in signals.wait() {
            // The terminal sends these to the whole process group, so the child has its own.
            let typed = info.si_code == SI_KERNEL && matches!(info.si_signo, SIGINT | SIGQUIT);
            match Signal::from_named_raw(info.si_signo) {
                Some(Signal::HUP) if config.args.reloads() => reload(cluster, config),
                Some(signal) if signal != Signal::CHILD && !typed => child.signal(signal),
                _ => {}
            }
        }
    }
}

/// Needed only under `nohup`. It comes after the command's start, so that the command still
/// inherits an ignored SIGHUP.
fn listen_for_reloads(config: &ConfigArgs, signals: &Signals) -> Result<()> {
    if config.reloads() {
        signals.add_signal(SIGHUP)?;
    }
    Ok(())
}

fn reload(cluster: &mut Cluster, config: &mut Reloader) {
    // The nodes say so too, but only in their logs.
    if let Err(error) = config.reread(|_| Ok(())) {
        output::note(output::escape(&format!("{NOT_RELOADED}: {error:#}")));
    }
    cluster.signal(Signal::HUP);
}

fn path_with_us_first() -> Result<OsString> {
    let program = env::current_exe()?;
    let ours = program.parent().unwrap_or(Path::new("/")).to_owned();
    let path = env::var_os("PATH").filter(|path| !path.is_empty());
    let path = path.unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    env::join_paths([ours].into_iter().chain(env::split_paths(&path)))
        .with_context(|| format!("cannot put the folder of {program:?} on PATH"))
}
