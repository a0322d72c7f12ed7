//! A text, and runs of the programs that count its words.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{path, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use tempfile::TempDir;

use super::{Args, text};
use crate::bench::usage;
use crate::options::path_flag;
use crate::output::note;
use crate::process::{Process, this_program};
use crate::{interrupt, units};

#[derive(Clone, Copy)]
pub enum Side<'a> {
    Yonder,
    Threads,
    /// With its class path.
    Hadoop(&'a OsStr),
}

/// A summary of a run's lines, whatever their order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub words: u64,
    pub distinct: u64,
    digest: u64,
}

pub struct Stage<'a> {
    args: &'a Args,
    folder: TempDir,
    file: PathBuf,
    /// Those of the first run.
    pub counts: Option<Counts>,
}

impl<'a> Stage<'a> {
    pub fn new(args: &'a Args, size: u64) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let generated = args.keep.as_deref().unwrap_or(folder.path()).join(format!("{size}.txt"));
        if args.file.is_none() && !generated.exists() {
            note(format_args!("generating {} of text", units::size(size)));
            let part = generated.with_extension("part");
            text::write(&part, size, args.workers()).context(format!("cannot write {part:?}"))?;
            fs::rename(part, &generated)?;
        }
        let file = path::absolute(args.file.as_ref().unwrap_or(&generated))?;
        Ok(Self { args, folder, file, counts: None })
    }

    pub fn size(&self) -> Result<u64> {
        Ok(fs::metadata(&self.file).context(format!("cannot read {:?}", self.file))?.len())
    }

    /// The seconds from a program's start to its end.
    pub fn time(&mut self, side: Side) -> Result<f64> {
        self.run(side, |_| Ok(()))
    }

    /// The most that a program and its children hold. Looking slows them, so this run is not timed.
    pub fn memory(&mut self, side: Side) -> Result<f64> {
        let mut peak = 0f64;
        self.run(side, |pid| {
            peak = peak.max(usage::held(&usage::family(pid)?));
            Ok(())
        })?;
        Ok(peak)
    }

    fn run(&mut self, side: Side, mut watch: impl FnMut(Pid) -> Result<()>) -> Result<f64> {
        let run = tempfile::tempdir_in(&self.folder)?;
        let (output, log) = (run.path().join("output"), run.path().join("log"));
        let mut command = self.command(side, run.path())?;
        command.stdin(Stdio::null()).stdout(File::create(&output)?).stderr(File::create(&log)?);
        let (start, mut process) = (Instant::now(), Process::background(&mut command)?);
        let status = loop {
            interrupt::check()?;
            match process.status()? {
                Some(status) => break status,
                None => watch(process.id())?,
            }
            thread::sleep(Duration::from_millis(5));
        };
        let seconds = start.elapsed().as_secs_f64();
        ensure!(status.success(), "a run failed: {}", fs::read_to_string(&log)?.trim());
        let part = |number| run.path().join(format!("counts/part-r-{number:05}"));
        let counts = match side {
            Side::Hadoop(_) => summarise((0..self.args.workers()).map(part))?,
            _ => summarise([output])?,
        };
        let first = *self.counts.get_or_insert(counts);
        ensure!(counts == first, "two runs disagree: {first:?} and {counts:?}");
        Ok(seconds)
    }

    fn command(&self, side: Side, folder: &Path) -> Result<Command> {
        let (mut command, workers) = (this_program()?, self.args.workers().to_string());
        match side {
            Side::Yonder => {
                command.args(["wordcount", "--workers", &workers]).arg(&self.file);
                command.arg(path_flag("dir", &folder.join("none"))).args(self.args.node.to_flags());
            }
            Side::Threads => {
                command.args(["bench", "threaded-count"]).arg(&self.file).arg(workers);
            }
            Side::Hadoop(classes) => {
                command = Command::new("java");
                command.arg("-cp").arg(classes).arg("org.apache.hadoop.examples.WordCount");
                let counts =
                    ["local.map.tasks.maximum", "local.reduce.tasks.maximum", "job.reduces"];
                command.args(counts.map(|name| format!("-Dmapreduce.{name}={workers}")));
                // By default its client looks for the job's end only every 5 s.
                command.arg("-Dmapreduce.client.completion.pollinterval=50");
                command
                    .arg(OsString::from_iter(["-Dhadoop.tmp.dir=".as_ref(), folder.as_os_str()]));
                command.arg(&self.file).arg(folder.join("counts"));
            }
        }
        Ok(command)
    }
}

fn summarise(files: impl IntoIterator<Item = PathBuf>) -> Result<Counts> {
    let count_of = |line: &[u8]| -> Option<u64> {
        str::from_utf8(line.rsplit(|byte| *byte == b'\t').next()?).ok()?.parse().ok()
    };
    let mut counts = Counts::default();
    for file in files {
        for line in BufReader::new(File::open(file)?).split(b'\n') {
            let (line, mut hasher) = (line?, DefaultHasher::new());
            line.hash(&mut hasher);
            counts.words += count_of(&line).context("a run printed something other than counts")?;
            counts.distinct += 1;
            counts.digest = counts.digest.wrapping_add(hasher.finish());
        }
    }
    Ok(counts)
}
