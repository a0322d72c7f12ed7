//! Programs that a benchmark runs beside itself.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{OFlags, fcntl_setfl};

use crate::process::{Process, wait_for};

pub fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|dir| dir.join(program).is_file())
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

pub fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let suffix = format!(":{port:04X}");
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    tables.iter().flatten().flat_map(|table| table.lines()).any(|line| {
        let mut fields = line.split_whitespace();
        fields.nth(1).is_some_and(|local| local.ends_with(&suffix)) && fields.nth(1) == Some(LISTEN)
    })
}

/// A program whose output goes to a file, where it can never block.
pub struct Run {
    pub process: Process,
    output: File,
}

impl Run {
    pub fn start(command: &mut Command) -> Result<Self> {
        let output = tempfile::tempfile()?;
        // The program shares the file's offset, which reading moves.
        fcntl_setfl(&output, OFlags::APPEND)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok(Self { process: Process::background(command)?, output })
    }

    /// Waits for `ready` to give a value. `name` is what errors call the program.
    pub fn wait_until<T>(
        &mut self,
        name: &str,
        patience: Duration,
        ready: impl Fn(&mut Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let value = wait_for(patience, || {
            ensure!(
                self.process.status()?.is_none(),
                "{name} did not start: {}",
                self.last_line()?
            );
            ready(self)
        })?;
        value.with_context(|| format!("{name} is not ready after {patience:?}"))
    }

    pub fn output(&mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn last_line(&mut self) -> Result<String> {
        Ok(self.output()?.trim().lines().last().unwrap_or("it printed nothing").trim().to_owned())
    }
}
