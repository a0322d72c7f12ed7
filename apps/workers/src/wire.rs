//! What a master asks of a worker. Each answer is a `Result`, so that errors keep their kinds.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yonder::{ClientId, Error, ErrorKind, Result};

/// The first byte of every request.
pub const VERSION: u8 = 1;

/// A request is the version, this, and for a task the task.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    /// The master's client for this job, which also identifies the job.
    pub job: ClientId,
    pub what: What,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    /// Answered with [`Opened`].
    Open {
        kind: String,
        /// That of the job's client.
        timeout: Duration,
    },
    /// Carries the job's setup. This and the rest are answered with [`Worked`].
    Start {
        index: usize,
        workers: usize,
    },
    Task,
    Ping,
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    /// The worker's client for this job.
    pub client: ClientId,
    pub node: String,
    pub pid: u32,
}

/// The progress since the last answer. A task's own answer follows it.
pub type Worked = u64;

pub fn request(job: ClientId, what: What, body: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    encode(&(VERSION, Ask { job, what }, body))
}

/// Returns the request and its body.
pub fn parse_request(bytes: &[u8]) -> Result<(Ask, &[u8])> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => postcard::take_from_bytes(rest).map_err(garbled),
        _ => Err(Error::new(
            ErrorKind::Incompatible,
            format!("this worker speaks only version {VERSION}; run one release everywhere"),
        )),
    }
}

pub fn answer(outcome: Result<impl Serialize>) -> Vec<u8> {
    // An error always encodes.
    encode(&outcome).or_else(|error| encode(&Err::<(), _>(error))).unwrap_or_default()
}

pub fn parse_answer<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode::<Result<T>>(bytes)?
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, format!("cannot encode a task or answer: {cause}"))
    })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes).map_err(garbled)? {
        (value, []) => Ok(value),
        _ => Err(garbled("it is too long")),
    }
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    let advice = "master and workers must be the same program";
    Error::new(ErrorKind::Incompatible, format!("cannot decode a message ({cause}); {advice}"))
}
