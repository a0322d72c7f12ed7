//! Floors of a bare loopback socket between two processes.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::bench::apart::Apart;
use crate::bench::pages::Pages;
use crate::bench::parse_operation_size;
use crate::bench::timing::Timing;
use crate::process::{Process, this_program};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Traffic {
    Echo,
    Stream,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Waiting {
    Spinning,
    Blocking,
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&word(self))
    }
}

#[derive(Debug, clap::Args)]
pub struct SocketFloor {
    pub traffic: Traffic,
    pub waiting: Waiting,
    #[arg(value_parser = parse_operation_size)]
    pub size: usize,
}

impl SocketFloor {
    /// Returns messages per second. The peer lives only for this call, as it may spin.
    pub fn measure(&self, duration: Duration) -> Result<f64> {
        let (ours, theirs) = connected_pair().context("cannot connect over loopback")?;
        let peer = Process::background(
            this_program()?
                .args(["bench", "socket-peer"])
                .args([word(&self.traffic), word(&self.waiting), self.size.to_string()])
                .stdin(OwnedFd::from(theirs)),
        )?;
        let spins = self.waiting == Waiting::Spinning;
        let _apart = spins.then(|| Apart::keep(peer.id())).transpose()?;
        let mut socket = Socket::new(ours, self.waiting)?;
        let message = &mut *Pages::new(self.size);
        // The peer's start is not part of the floor.
        socket.read_exact(&mut [0]).context("the socket's peer did not start")?;
        let timing = Timing::of(duration, || {
            socket.write_all(message)?;
            if self.traffic == Traffic::Echo { socket.read_exact(message) } else { Ok(()) }
        })?;
        Ok(timing.calls_per_s())
    }

    /// Plays the far end on standard input, until the near end hangs up.
    pub fn serve(&self) -> Result<()> {
        let stream = io::stdin().as_fd().try_clone_to_owned()?.into();
        let mut socket = Socket::new(stream, self.waiting).context("expected a TCP socket")?;
        let message = &mut *Pages::new(self.size);
        socket.write_all(&[0])?;
        while socket.read_exact(message).is_ok() {
            if self.traffic == Traffic::Echo && socket.write_all(message).is_err() {
                break;
            }
        }
        Ok(())
    }
}

fn word(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn connected_pair() -> Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let ours = TcpStream::connect(listener.local_addr()?)?;
    let (theirs, caller) = listener.accept()?;
    ensure!(caller == ours.local_addr()?, "another program connected first");
    Ok((ours, theirs))
}

/// A socket with no delay, which retries at once where it would have blocked.
struct Socket(TcpStream);

impl Socket {
    fn new(stream: TcpStream, waiting: Waiting) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(waiting == Waiting::Spinning)?;
        Ok(Self(stream))
    }
}

impl Read for Socket {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        spin(|| self.0.read(into))
    }
}

impl Write for Socket {
    fn write(&mut self, from: &[u8]) -> io::Result<usize> {
        spin(|| self.0.write(from))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn spin(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    const TRIES_PER_YIELD: usize = 256;
    loop {
        for _ in 0..TRIES_PER_YIELD {
            match call() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
        // On a machine with one CPU, the peer needs it.
        std::thread::yield_now();
    }
}
