//! A copy on disk of input that cannot be read twice, for the tasks of a worker that dies.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

pub struct Spool {
    state: State,
    len: u64,
    limit: Option<u64>,
}

enum State {
    Unused,
    Open(File),
    /// The reason. A job in which nobody dies is none the worse.
    GivenUp(String),
}

impl Spool {
    pub fn new(limit: Option<u64>) -> Self {
        Self { state: State::Unused, len: 0, limit }
    }

    /// Where the next bytes will lie.
    pub fn end(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        if let Err(cause) = self.write(bytes) {
            if self.limit != Some(0) {
                tracing::warn!(
                    "the job will now fail if a worker dies: input is not kept: {cause}"
                );
            }
            self.state = State::GivenUp(cause.to_string());
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if matches!(self.state, State::Unused) {
            let file = temporary_file()?;
            let disk = rustix::fs::fstatvfs(&file)?;
            self.limit.get_or_insert(disk.f_bavail.saturating_mul(disk.f_frsize) / 2);
            self.state = State::Open(file);
        }
        let State::Open(file) = &mut self.state else { return Ok(()) };
        match self.limit.filter(|limit| self.len > *limit) {
            Some(limit) => Err(io::Error::other(format!("the spool is limited to {limit} bytes"))),
            None => file.write_all(bytes),
        }
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let reason = match &self.state {
            State::Open(file) => return file.read_exact_at(into, offset),
            State::GivenUp(reason) => reason,
            State::Unused => "nothing was read",
        };
        Err(io::Error::other(format!("a worker has died, and its input was not kept: {reason}")))
    }
}

/// It has no name, so it goes with this process. `/tmp` comes second because it is often in memory.
fn temporary_file() -> io::Result<File> {
    match env::var_os("TMPDIR") {
        Some(_) => tempfile::tempfile(),
        None => tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile()),
    }
}
