//! Other projects' benchmark programs, each run as a server and a client on this machine.

use std::iter;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::contender::Contender;
use crate::bench::program::{Run, free_port, is_listening};
use crate::process::wait_for;

/// How much longer than planned a program may take.
const PATIENCE: Duration = Duration::from_secs(30);

/// A contender made of a program that takes a count of operations and not a time. Each run is
/// sized by the speed of the one before, and the first by a run of `trial` operations.
pub fn counted<'a>(
    name: String,
    trial: u64,
    run: impl Fn(u64, Duration) -> Result<f64> + 'a,
) -> Contender<'a> {
    let mut known = None;
    Contender::new(name, move |duration| {
        let speed = known.map_or_else(|| run(trial, duration), Ok)?;
        let count = ((speed * duration.as_secs_f64()) as u64).max(trial);
        Ok(*known.insert(run(count, duration)?))
    })
}

/// Runs `command` as a server, then as its client, and returns what the client printed.
///
/// Both UCX's and perftest's programs take `-p PORT`, and are clients when given a host.
pub fn run_pair(command: impl Fn() -> Command, planned: Duration) -> Result<String> {
    let port = free_port()?;
    let mut server = Run::start(command().args(["-p", &port.to_string()]))?;
    // A probing connection would be taken for the client.
    let listening = wait_for(PATIENCE, || {
        ensure!(server.process.status()?.is_none(), "its server ended: {}", server.last_line()?);
        Ok(is_listening(port).then_some(()))
    })?;
    listening.context("its server did not start listening")?;

    let mut client = Run::start(command().args(["-p", &port.to_string(), "127.0.0.1"]))?;
    match wait_for(planned * 10 + PATIENCE, || Ok(client.process.status()?))? {
        Some(status) if status.success() => {
            // Lets the server remove its shared memory.
            wait_for(Duration::from_secs(2), || Ok(server.process.status()?))?;
            client.output()
        }
        Some(status) => bail!("its client failed ({status}): {}", client.last_line()?),
        None => bail!("its client did not finish"),
    }
}

/// The positive number under `heading` in a table of a heading line and a line of figures.
pub fn column<'a>(
    headings: impl Iterator<Item = &'a str>,
    figures: impl Iterator<Item = &'a str>,
    heading: &str,
) -> Option<f64> {
    let (_, figure) = iter::zip(headings, figures).find(|(name, _)| *name == heading)?;
    figure.trim().parse().ok().filter(|figure: &f64| figure.is_normal() && *figure > 0.0)
}
