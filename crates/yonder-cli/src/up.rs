//! `yonder up`: a cluster on this machine, for the length of a command or until interrupted.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use libc::{SI_KERNEL, SIGCHLD, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};
use rustix::process::Signal;
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};

use crate::cluster::{Cluster, Folder};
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
}

pub fn run(args: &Args, location: &Location) -> Result<ExitCode> {
    interrupt::catch()?;
    let mut signals = Signals::new(interrupt::signals().chain([SIGCHLD, SIGQUIT]))?;
    let mut cluster = Cluster::start(choose_folder(args, location)?, args.nodes, &args.node)?;
    let Some((program, arguments)) = args.command.split_first() else {
        stay(&mut cluster, args.nodes, &mut signals);
        return Ok(ExitCode::SUCCESS);
    };
    signals.add_signal(SIGUSR1)?;
    signals.add_signal(SIGUSR2)?;
    let mut command = Command::new(program);
    command.args(arguments).env("YONDER_DIR", cluster.dir()).env("PATH", path_with_us_first()?);
    let status = supervise(Process::foreground(&mut command)?, &mut cluster, &mut signals)?;
    Ok(match status.signal() {
        Some(signal) => interrupt::exit_code(signal),
        None => status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)),
    })
}

fn choose_folder(args: &Args, location: &Location) -> Result<Folder> {
    let dir = location.dir();
    match Folder::claim(&dir)? {
        Some(folder) => Ok(folder),
        // The command finds its cluster through YONDER_DIR, so any folder will do.
        None if !args.command.is_empty() && !location.dir_was_chosen() => Folder::temporary(),
        None => bail!("a cluster is already running in {dir:?}; stop it, or choose another --dir"),
    }
}

fn stay(cluster: &mut Cluster, nodes: u16, signals: &mut Signals) {
    let plural = if nodes == 1 { "" } else { "s" };
    let dir = cluster.dir().display();
    // The cluster serves whether or not anybody reads our output.
    let _ = output::print(format_args!("{nodes} node{plural} ready in {dir}; Ctrl-C stops"));
    for _ in signals.forever().take_while(|info| info.si_signo == SIGCHLD) {
        cluster.report_deaths();
    }
}

/// Passes signals on to `child` until it ends.
fn supervise(
    mut child: Process,
    cluster: &mut Cluster,
    signals: &mut Signals,
) -> Result<ExitStatus> {
    loop {
        cluster.report_deaths();
        if let Some(status) = child.status()? {
            return Ok(status);
        }
        for info in signals.wait() {
            // The terminal sends these to the whole process group, so the child has its own.
            let typed = info.si_code == SI_KERNEL && matches!(info.si_signo, SIGINT | SIGQUIT);
            match Signal::from_named_raw(info.si_signo) {
                Some(signal) if signal != Signal::CHILD && !typed => child.signal(signal),
                _ => {}
            }
        }
    }
}

fn path_with_us_first() -> Result<OsString> {
    let program = env::current_exe()?;
    let ours = program.parent().unwrap_or(Path::new("/")).to_owned();
    let path = env::var_os("PATH").filter(|path| !path.is_empty());
    let path = path.unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    env::join_paths([ours].into_iter().chain(env::split_paths(&path)))
        .with_context(|| format!("cannot put the folder of {program:?} on PATH"))
}
