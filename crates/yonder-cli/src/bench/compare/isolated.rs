//! Runs an experiment in a process of its own, where no other's heap or handles count against it.

use std::env;
use std::io::{BufReader, Seek};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Args;
use crate::bench::findings::Findings;
use crate::process::{Process, this_program, wait_for};

/// For it to stop its daemons and remove their folder.
const STOP_GRACE: Duration = Duration::from_secs(15);

/// `index` counts among the experiments that `args` select.
pub fn run(args: &Args, index: usize) -> Result<Findings> {
    let mut output = tempfile::tempfile().context("cannot make a temporary file")?;
    let mut command = this_program()?;
    command.args(["bench", "compare"]).args(args.node.to_flags());
    command.args(args.only.iter().map(|only| format!("--only={only}"))).args([
        format!("--experiment={index}"),
        format!("--pairs={}", args.pairs),
        format!("--seconds={}", args.seconds.as_secs_f64()),
        format!("--percent={}", args.percent),
    ]);
    // Its embedded node would warn of surges, and of the daemon that is stopped under it.
    command.env("YONDER_LOG", env::var_os("YONDER_LOG").unwrap_or("error".into()));
    let mut process =
        Process::foreground(command.stdin(Stdio::null()).stdout(output.try_clone()?))?;
    // Each of its own waits has a deadline.
    let status = wait_for(Duration::MAX, || Ok(process.status()?));
    Process::stop_all([process], STOP_GRACE);
    let status = status?.context("its process has not ended")?;
    ensure!(status.success(), "its process failed ({status})");
    output.rewind()?;
    Ok(serde_json::from_reader(BufReader::new(output))?)
}
