//! Telling when another process has let go of memory that it was given.
//!
//! A mapping cannot be taken back, and a client writes to its buffers with no check at all. So they
//! must outlast its connection, which a fence closes, for as long as it holds its end of a pipe.

use std::os::fd::OwnedFd;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::pipe::{PipeFlags, pipe_with};

use super::presence::is_reading_end;
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::fork::Uninherited;
use crate::{Context, Result, error};

/// The client's end.
pub struct Tether {
    reader: OwnedFd,
    _writer: Uninherited,
}

impl Tether {
    /// Makes the pipe.
    pub fn new() -> Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).context("cannot make a pipe")?;
        Ok(Self { reader, _writer: writer.into() })
    }

    /// What to send to the node, which makes a [`FarEnd`] of it.
    pub fn share(&self) -> Result<OwnedFd> {
        self.reader.try_clone().context("cannot share a pipe")
    }
}

/// The node's end.
pub struct FarEnd(OwnedFd);

impl FarEnd {
    /// Checks what a client has sent.
    pub fn new(fd: OwnedFd) -> Result<Self> {
        match is_reading_end(&fd) {
            true => Ok(Self(fd)),
            false => Err(error!(InvalidInput, "a tether must be the reading end of a pipe")),
        }
    }

    /// Whether the client has dropped its end, or has ended.
    pub fn is_loose(&self) -> bool {
        crate::net::is_ready(&self.0, Interest::Read, Duration::ZERO)
    }

    /// Has the progress thread run `then` once it [is loose](Self::is_loose).
    pub fn when_loose(self, engine: &Engine, then: impl FnOnce() + Send + 'static) {
        let watch = engine.add(|ticket| Watch { end: self, ticket, then: Mutex::default() });
        // The engine does not keep it alive, so it holds itself until then.
        let kept = watch.clone();
        *watch.then.lock() = Some(Box::new(move || {
            then();
            drop(kept);
        }));
        watch.ticket.kick();
    }
}

struct Watch {
    end: FarEnd,
    ticket: Ticket,
    then: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Source for Watch {
    fn drive(&self) -> Turn {
        if !self.end.is_loose() {
            if self.ticket.arm(&self.end.0, Interest::Read).is_err() {
                self.ticket.start_sweeps();
            }
            return Turn::Done;
        }
        let then = self.then.lock().take();
        then.into_iter().for_each(|then| then());
        Turn::Done
    }

    /// Tries again to arm it.
    fn sweep(&self) -> bool {
        self.ticket.kick();
        false
    }
}
