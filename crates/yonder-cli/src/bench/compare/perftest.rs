//! Bare verbs, through the programs of linux-rdma's perftest.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::contender::Contender;
use super::tool;
use crate::bench::program::is_installed;
use crate::bench::work::{Operation, Work};
use crate::options::{NodeArgs, flag};

/// The perftest program that does `work`, on the device that `node` names.
pub fn contender(work: Work, node: &NodeArgs) -> Result<Contender<'_>> {
    // `ib_write_lat` plays ping-pong and prints half of the round trip.
    let (program, share_of_round_trip) = match work.operation {
        Operation::Read => ("ib_read_lat", 1.0),
        Operation::Write | Operation::Rpc => ("ib_write_lat", 0.5),
        Operation::FetchAdd => ("ib_atomic_lat", 1.0),
        other @ (Operation::Message | Operation::Lock) => bail!("it has no test like {other}"),
    };
    ensure!(is_installed(program), "{program} is not on PATH; install `perftest`");
    Ok(tool::counted(program.to_owned(), 100, move |count, planned: Duration| {
        let output = tool::run_pair(|| command(program, work, node, count), planned)?;
        let latency = mean_us(&output);
        let latency = latency.with_context(|| format!("{program} printed no latency: {output:?}"));
        Ok(1e6 * share_of_round_trip / latency?)
    }))
}

fn command(program: &str, work: Work, node: &NodeArgs, count: u64) -> Command {
    let flags = [
        flag("iters", Some(count)),
        // `ib_atomic_lat` refuses to be given a size.
        flag("size", (work.operation != Operation::FetchAdd).then_some(work.size)),
        flag("ib-dev", node.device.as_ref()),
        flag("ib-port", node.device_port),
        flag("gid-index", node.gid_index),
        flag("mtu", node.mtu),
    ];
    let mut command = Command::new(program);
    command.arg("--CPU-freq").args(flags.into_iter().flatten());
    command
}

fn mean_us(output: &str) -> Option<f64> {
    let mut lines = output.lines().skip_while(|line| !line.contains("#bytes"));
    let headings = lines.next()?;
    lines.find_map(|line| {
        let figures = line.split_whitespace();
        figures.clone().next()?.parse::<u64>().ok()?;
        tool::column(headings.split_whitespace(), figures, "t_avg[usec]")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_latency_is_found() {
        let output = "-----\n \
            #bytes #iterations  t_min[usec]  t_max[usec]  t_typical[usec]  t_avg[usec]\n\
            a warning with a number 7 in it\n \
            8      1000         1.80         9.10         1.90     \t      1.95\n-----\n";
        assert_eq!(mean_us(output), Some(1.95));
        assert_eq!(mean_us("Couldn't connect"), None);
    }
}
