//! One tenant's work, in a process of its own.
//!
//! The worker's standard input is a socket. It says `ready`; is told `go`; sends its figures; and
//! keeps working until it is told `stop`, so that no other tenant is measured with the link to itself.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use yonder::{Buffer, Region, RegionOptions};

use crate::bench::pages::{is_pattern, pattern};
use crate::bench::rig::TIMEOUT;
use crate::bench::timing::Timing;
use crate::options::Location;
use crate::process::{Process, this_program, wait_for};
use crate::units::parse_seconds;

const IN_FLIGHT: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Reads of 8 B, one at a time
    Probe,
    /// Writes of 1 MiB, 8 in flight
    Flood,
    /// Writes of 8 B, 8 in flight
    Chatter,
}

#[derive(Debug, clap::Args)]
pub struct Load {
    pub kind: Kind,
    pub on: String,
    #[arg(value_parser = parse_seconds)]
    pub seconds: Duration,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    /// The percentiles are latencies only with one operation in flight.
    pub p50_us: f64,
    pub p99_us: f64,
    pub ops_per_s: f64,
    pub bytes_per_s: f64,
}

impl Load {
    /// Starts a worker that attaches to the daemon `via` in `dir`.
    pub fn start(&self, dir: &Path, via: &str) -> Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        // Often enough to notice an interrupt, and seldom enough not to disturb the run.
        ours.set_read_timeout(Some(Duration::from_millis(200)))?;
        let kind = self.kind.to_possible_value().context("the load has no name")?;
        let process = Process::background(
            this_program()?
                .args(["bench", "qos-load", kind.get_name(), &self.on])
                .args([&self.seconds.as_secs_f64().to_string(), "--via", via, "--dir"])
                .arg(dir)
                .stdin(OwnedFd::from(theirs)),
        )?;
        let patience = TIMEOUT + 2 * self.seconds;
        let mut worker = Worker { socket: BufReader::new(ours), patience, _process: process };
        worker.hear()?;
        Ok(worker)
    }

    /// Plays the worker, until the benchmark hangs up.
    pub fn serve(&self, location: &Location) -> Result<()> {
        let mut socket =
            BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
        let client = location.attach()?.with_timeout(TIMEOUT);
        let mut bytes = client.buffer(self.size())?;
        bytes.copy_from_slice(&pattern(self.size()));
        let region =
            client.create_with(self.size() as u64, &RegionOptions::new().on([&self.on]))?;
        if self.kind == Kind::Probe {
            region.write(0, &bytes)?;
        }
        let bytes = Arc::new(bytes);
        loop {
            writeln!(socket.get_ref(), "ready").context("expected a socket")?;
            if socket.read_line(&mut String::new())? == 0 {
                return Ok(());
            }
            let seen = match self.kind {
                Kind::Probe => self.read(&region, &mut socket)?,
                Kind::Flood | Kind::Chatter => self.write(&region, &bytes, &mut socket)?,
            };
            ensure!(is_pattern(&seen), "the bytes read are not those written");
        }
    }

    fn size(&self) -> usize {
        if self.kind == Kind::Flood { 1 << 20 } else { 8 }
    }

    /// Returns what the last read gave.
    fn read(&self, region: &Region, socket: &mut BufReader<UnixStream>) -> Result<Vec<u8>> {
        let mut seen = vec![0; self.size()];
        self.drive(socket, || region.read(0, &mut seen))?;
        Ok(seen)
    }

    /// Returns what the region then holds.
    fn write(
        &self,
        region: &Region,
        bytes: &Arc<Buffer>,
        socket: &mut BufReader<UnixStream>,
    ) -> Result<Vec<u8>> {
        let start = |from| region.write_async(0, from);
        let mut window: VecDeque<_> = (0..IN_FLIGHT).map(|_| start(bytes.clone())).collect();
        self.drive(socket, || {
            if let Some(oldest) = window.pop_front() {
                window.push_back(start(oldest.wait()?));
            }
            Ok(())
        })?;
        window.into_iter().try_for_each(|it| it.wait().map(drop).map_err(yonder::Error::from))?;
        let mut seen = vec![0; self.size()];
        region.read(0, &mut seen)?;
        Ok(seen)
    }

    fn drive(
        &self,
        socket: &mut BufReader<UnixStream>,
        mut step: impl FnMut() -> yonder::Result<()>,
    ) -> Result<()> {
        let timing = Timing::of(self.seconds, &mut step)?;
        let figures = Figures {
            p50_us: timing.quantile_us(0.5),
            p99_us: timing.quantile_us(0.99),
            ops_per_s: timing.calls_per_s(),
            bytes_per_s: timing.calls_per_s() * self.size() as f64,
        };
        writeln!(socket.get_ref(), "{}", serde_json::to_string(&figures)?)?;
        socket.get_ref().set_nonblocking(true)?;
        while !read_line(socket, &mut String::new())? {
            step()?;
        }
        Ok(socket.get_ref().set_nonblocking(false)?)
    }
}

/// The benchmark's end of a worker.
pub struct Worker {
    socket: BufReader<UnixStream>,
    patience: Duration,
    _process: Process,
}

impl Worker {
    /// Measures `workers` at the same time.
    pub fn run<const N: usize>(mut workers: [&mut Self; N]) -> Result<[Figures; N]> {
        workers.iter().try_for_each(|worker| writeln!(worker.socket.get_ref(), "go"))?;
        let mut figures = [Figures::default(); N];
        for (worker, figures) in workers.iter_mut().zip(&mut figures) {
            *figures = serde_json::from_str(&worker.hear()?)?;
        }
        workers.iter().try_for_each(|worker| writeln!(worker.socket.get_ref(), "stop"))?;
        workers.iter_mut().try_for_each(|worker| worker.hear().map(drop))?;
        Ok(figures)
    }

    fn hear(&mut self) -> Result<String> {
        let mut line = String::new();
        let heard = wait_for(self.patience, || {
            Ok(read_line(&mut self.socket, &mut line).context("a tenant failed")?.then_some(()))
        })?;
        heard.with_context(|| format!("a tenant has not finished after {:?}", self.patience))?;
        Ok(line)
    }
}

/// Adds to `line` what has arrived, and says whether it is whole.
fn read_line(socket: &mut BufReader<UnixStream>, line: &mut String) -> Result<bool> {
    match socket.read_line(line) {
        Ok(0) => bail!("the other process has ended"),
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        Err(error) => Err(error.into()),
    }
}
