//! UCX, through its own benchmark program.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use yonder::Transport;

use super::contender::Contender;
use super::tool;
use crate::bench::program::is_installed;
use crate::bench::work::{Operation, Work};

const PROGRAM: &str = "ucx_perftest";

/// UCX doing `work` at the best of its settings for `transport`.
pub fn contender(
    transport: Transport,
    work: Work,
    duration: Duration,
) -> Result<Contender<'static>> {
    ensure!(
        is_installed(PROGRAM),
        "{PROGRAM} is not on PATH; install the `ucx` package of conda-forge, or `ucx-utils` of Debian"
    );
    // UCX's two ways of sharing memory differ severalfold, and which one wins depends on the work.
    let settings: &[_] = if transport == Transport::Shm { &["posix", "sm"] } else { &["tcp"] };
    let (test, share) = test(work)?;
    let trial = if work.size > 64 << 10 { 50 } else { 2000 };
    let settings = settings.iter().map(|&tls| {
        let name = format!("UCX {test} ({tls})");
        tool::counted(name, trial, move |count, planned| {
            Ok(share * run(test, tls, work, count, planned)?)
        })
    });
    Contender::fastest(settings, duration)
}

/// The test that does `work`, and the share of an operation that it counts as one.
fn test(work: Work) -> Result<(&'static str, f64)> {
    Ok(match work.operation {
        Operation::Read => ("ucp_get", 1.0),
        Operation::Write => ("ucp_put_bw", 1.0),
        Operation::FetchAdd => ("ucp_fadd", 1.0),
        Operation::Rpc if work.depth == 1 => ("ucp_am_lat", 0.5),
        // UCX has no test of overlapping calls, so its messages stand in, though they go one way.
        Operation::Rpc | Operation::Message => ("ucp_am_bw", 1.0),
        Operation::Lock => bail!("it has no locks"),
    })
}

fn run(test: &str, tls: &str, work: Work, count: u64, planned: Duration) -> Result<f64> {
    let command = || {
        let mut command = Command::new(PROGRAM);
        command.env("UCX_TLS", tls).env("UCX_NET_DEVICES", "lo");
        command.args(["-f", "-v", "-t", test]);
        command.args(["-s", &work.size.to_string(), "-O", &work.depth.to_string()]);
        command.args(["-n", &count.to_string(), "-w", &(count / 10).to_string()]);
        command
    };
    let output = tool::run_pair(command, planned)?;
    message_rate(&output).with_context(|| format!("{PROGRAM} printed no rate: {output:?}"))
}

fn message_rate(output: &str) -> Option<f64> {
    let mut lines = output.lines().skip_while(|line| !line.starts_with("iterations,"));
    let headings = lines.next()?;
    lines.find_map(|line| tool::column(headings.split(','), line.split(','), "overall_mr"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADINGS: &str =
        "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr";

    #[test]
    fn the_overall_rate_is_found_among_warnings() {
        let figures = " 200,40.576,45.720,45.720,21872.10,21872.10,21000,21872";
        let output = format!("[1.2] UCX WARN a\n{HEADINGS}\n[1.3] UCX WARN b\n{figures}\n");
        assert_eq!(message_rate(&output), Some(21872.0));
    }

    #[test]
    fn a_missing_or_senseless_rate_is_none() {
        for output in ["", HEADINGS, &format!("{HEADINGS}\n1,0,0,0,inf,inf,inf,inf")] {
            assert_eq!(message_rate(output), None, "{output}");
        }
    }
}
