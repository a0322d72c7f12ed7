//! `yonder log append`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use yonder::Client;
use yonder_log::Log;

use crate::units;

const BLOCK_LEN: usize = 256 << 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The log
    name: String,
    /// The lines, or - for standard input, which is committed as it comes
    file: PathBuf,
    /// Commit all the lines as one transaction [default: each is one]
    #[arg(long)]
    atomic: bool,
    /// Entries end with a NUL byte, not a newline
    #[arg(long, short = 'z')]
    null: bool,
    /// How many seconds to wait for room in a full log
    #[arg(long, value_name = "N", default_value = "10", value_parser = units::parse_seconds)]
    timeout: Duration,
}

pub fn run(args: &Args, client: &Client) -> Result<()> {
    let log = Log::open(client, &args.name)?.with_timeout(args.timeout);
    let file = match args.file.as_os_str() == "-" {
        true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open(&args.file),
    };
    let mut lines = Lines {
        file: file.with_context(|| format!("cannot read {:?}", args.file))?,
        end: if args.null { 0 } else { b'\n' },
        limit: log.max_entry_len(),
    };
    let mut done = 0;
    let outcome = match args.atomic {
        true => commit_whole(&log, &mut lines),
        false => lines.check().and_then(|()| commit_each(&log, &mut lines, &mut done)),
    };
    outcome.with_context(|| match done {
        0 => format!("cannot append {:?}", args.file),
        _ => format!("appended only the first {done} lines of {:?}", args.file),
    })
}

fn commit_each(log: &Log, lines: &mut Lines, done: &mut usize) -> Result<()> {
    let mut positions = vec![];
    lines.read(|lines| {
        positions.clear();
        let outcome = log.commit_many(lines.iter().map(|line| [line]), &mut positions);
        *done += positions.len();
        Ok(outcome?)
    })
}

fn commit_whole(log: &Log, lines: &mut Lines) -> Result<()> {
    let (mut all, mut len, limit) = (Vec::new(), 0, lines.limit);
    lines.read(|lines| {
        len += lines.iter().map(|line| line.len() + 4).sum::<usize>();
        ensure!(
            len <= limit + 4,
            "it is too large for one transaction: the limit is {limit} bytes"
        );
        all.extend(lines.iter().map(|line| line.to_vec()));
        Ok(())
    })?;
    if !all.is_empty() {
        log.commit(&all)?;
    }
    Ok(())
}

/// A file's lines, byte for byte but for their ends. The last needs no end.
struct Lines {
    file: File,
    end: u8,
    limit: usize,
}

impl Lines {
    /// Refuses a file that has too long a line before any of it is committed, where it can be read twice.
    fn check(&mut self) -> Result<()> {
        let metadata = self.file.metadata()?;
        if metadata.is_file() && metadata.len() > self.limit as u64 {
            let start = self.file.stream_position()?;
            self.read(|_| Ok(()))?;
            self.file.seek(io::SeekFrom::Start(start))?;
        }
        Ok(())
    }

    /// Gives the whole lines of each read as soon as that returns.
    fn read(&mut self, mut take: impl FnMut(&[&[u8]]) -> Result<()>) -> Result<()> {
        let (mut block, mut pending, mut number) = (vec![0; BLOCK_LEN], Vec::new(), 1);
        loop {
            let len = match self.file.read(&mut block) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            };
            if len == 0 {
                return if pending.is_empty() { Ok(()) } else { take(&[&pending]) };
            }
            pending.extend_from_slice(&block[..len]);
            if block[..len].contains(&self.end) {
                let mut lines: Vec<_> = pending.split(|byte| *byte == self.end).collect();
                lines.pop();
                let good = lines.iter().take_while(|line| line.len() <= self.limit).count();
                take(&lines[..good])?;
                number += good;
                let taken: usize = lines[..good].iter().map(|line| line.len() + 1).sum();
                pending.drain(..taken);
            }
            if pending.len() > self.limit {
                bail!("line {number} is too large: the limit for an entry is {} bytes", self.limit);
            }
        }
    }
}
