//! What workers write down as they go, one line of JSON each, so that a kill loses nothing.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use yonder::{ClientId, Error};

use super::linearizable::Op;

/// Microseconds on the clock that all processes share.
pub type Time = u64;

pub const SECOND: Time = 1_000_000;

pub fn now() -> Time {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as Time * SECOND + time.tv_nsec as Time / 1000
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    pub fn since(start: Time) -> Self {
        Self { start, end: now() }
    }
}

/// A kind of call to the library.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Work {
    Atomic,
    Write,
    Read,
    Record,
    Move,
    Lock,
    Unlock,
    Call,
    Reply,
    Create,
    Open,
    Probe,
    Free,
    Settle,
    Fence,
    /// Making a client.
    Start,
    Serve,
    Connect,
    OpenLock,
    /// Dropping a handle.
    Close,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done(u64),
    Unknown,
    NotDone,
}

impl Outcome {
    pub fn of(result: Result<u64, &Error>) -> Self {
        match result {
            Ok(value) => Self::Done(value),
            Err(error) if error.may_have_happened() => Self::Unknown,
            Err(_) => Self::NotDone,
        }
    }
}

/// Stands for the word that is a record in the directory. No region has the identity 0.
pub const RECORD: (u64, u64) = (0, 0);

/// An atomic operation as it begins.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Atomic {
    pub client: ClientId,
    /// The identity of the region and the word's offset, or [`RECORD`].
    pub word: (u64, u64),
    pub op: Op,
    pub start: Time,
    /// The fencing number of the lock that the caller holds throughout.
    pub grant: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Any call has returned. `target` is the number of its table or of the worker that it called.
    Returned {
        work: Work,
        target: usize,
        span: Span,
        error: Option<Error>,
    },
    Began {
        ticket: u64,
        atomic: Atomic,
    },
    Ended {
        ticket: u64,
        at: Time,
        outcome: Outcome,
    },
    Settled {
        client: ClientId,
        span: Span,
    },
    Fenced {
        client: ClientId,
        by: ClientId,
        at: Time,
    },
    Granted {
        client: ClientId,
        number: u64,
        span: Span,
    },
    Called {
        ticket: u64,
        outcome: Outcome,
    },
    Served {
        ticket: u64,
    },
}

pub struct Journal(File);

impl Journal {
    pub fn open(path: &Path) -> Self {
        Self(File::options().append(true).open(path).unwrap())
    }

    pub fn note(&self, event: &Event) {
        let line = serde_json::to_string(event).unwrap() + "\n";
        (&self.0).write_all(line.as_bytes()).unwrap();
    }

    /// Makes a call, and notes how long it took and how it ended.
    pub fn time<T>(
        &self,
        work: Work,
        target: usize,
        call: impl FnOnce() -> yonder::Result<T>,
    ) -> yonder::Result<T> {
        let start = now();
        let result = call();
        let (span, error) = (Span::since(start), result.as_ref().err().cloned());
        self.note(&Event::Returned { work, target, span, error });
        result
    }

    pub fn close<T>(&self, handle: T) {
        let _ = self.time(Work::Close, 0, || {
            drop(handle);
            Ok(())
        });
    }
}

/// Reads a journal while it grows.
pub struct Reader {
    file: BufReader<File>,
    line: String,
}

impl Reader {
    pub fn create(path: &Path) -> Self {
        File::create(path).unwrap();
        Self { file: BufReader::new(File::open(path).unwrap()), line: String::new() }
    }

    /// The next event, if its line is whole.
    pub fn next(&mut self) -> Option<Event> {
        self.file.read_line(&mut self.line).unwrap();
        let event = serde_json::from_str(self.line.strip_suffix('\n')?).unwrap();
        self.line.clear();
        Some(event)
    }
}
