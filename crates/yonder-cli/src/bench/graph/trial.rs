//! One run of a program that computes PageRank, as a user would start it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::bench::usage;
use crate::process::{Process, wait_for};

const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default)]
pub struct Times {
    /// From the program's start to its end.
    pub whole: f64,
    pub iteration: f64,
}

pub struct Trial {
    process: Process,
    start: Instant,
    ranks: PathBuf,
    log: PathBuf,
}

impl Trial {
    pub fn start(command: &mut Command, folder: &Path) -> Result<Self> {
        let (ranks, log) = (folder.join("ranks"), folder.join("log"));
        command.stdin(Stdio::null()).stdout(File::create(&ranks)?).stderr(File::create(&log)?);
        Ok(Self { start: Instant::now(), process: Process::background(command)?, ranks, log })
    }

    /// Waits for its end, and gives its ranks too.
    pub fn finish(mut self) -> Result<(Times, Vec<f64>)> {
        // Short waits are polled finely.
        let status = loop {
            match wait_for(Duration::from_millis(30), || Ok(self.process.status()?))? {
                Some(status) => break status,
                None => ensure!(self.start.elapsed() < PATIENCE, "a run does not end"),
            }
        };
        let whole = self.start.elapsed().as_secs_f64();
        ensure!(status.success(), "a run failed: {}", fs::read_to_string(&self.log)?.trim());
        let stats = self.stage("compute")?.context("a run did not say how long it computed")?;
        let figure = |name: &str| stats[name].as_f64().context("a run's report lacks a figure");
        let times = Times { whole, iteration: figure("seconds")? / figure("steps")? };
        let rank = |line: &str| line.split_once('\t')?.1.parse().ok();
        let ranks: Option<_> = fs::read_to_string(&self.ranks)?.lines().map(rank).collect();
        Ok((times, ranks.context("a run printed something other than ranks")?))
    }

    /// The memory of an endless run and all that it has started, `settling` after it has loaded.
    pub fn memory(mut self, settling: Duration) -> Result<f64> {
        let loaded = wait_for(PATIENCE, || {
            let has_ended = self.process.status()?.is_some();
            ensure!(!has_ended, "a run failed: {}", fs::read_to_string(&self.log)?.trim());
            self.stage("load")
        });
        loaded?.context("a run does not load its graph")?;
        wait_for(settling, || Ok(None::<()>))?;
        let bytes = usage::held(&usage::family(self.process.id())?);
        Process::stop_all([self.process], Duration::from_secs(10));
        Ok(bytes)
    }

    fn stage(&self, name: &str) -> Result<Option<Value>> {
        let log = fs::read_to_string(&self.log)?;
        let mut stages = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(stages.find(|it| it["stage"] == name))
    }
}
