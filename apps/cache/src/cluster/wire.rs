//! What servers say to each other, and write in records: a byte with the format's version, and postcard.

use serde::{Deserialize, Serialize};
use yonder::{ErrorKind, Result, error};

use super::ServerId;
use super::map::Role;
use crate::protocol::{LONGEST_KEY, Request};

const FORMAT: u8 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// [`Job`]s follow it. The reply has an [`Answer`] for each, up to where the replies grew too long.
    Run,
    /// Answered with a [`Report`].
    Report,
    /// Know the map in this version or a later one.
    Sync(Option<u64>),
    Become(Role),
    Move {
        partition: usize,
        to: ServerId,
        reason: Reason,
    },
    /// A segment with this token will come. Only force makes a drained server take it.
    Expect {
        partition: usize,
        from: ServerId,
        token: u64,
        is_forced: bool,
    },
    /// Fails unless the segment with this token has become a partition there.
    Confirm {
        token: u64,
    },
    Forget {
        token: u64,
    },
}

/// Why a partition is to move.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Asked,
    /// Only drained servers are left to take it.
    Forced,
    /// The target wants its share. It is refused unless the source is still among the fullest,
    /// since servers that join at once all choose the same one.
    Share,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job<'a> {
    pub partition: usize,
    #[serde(borrow)]
    pub request: Request<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer<'a> {
    Done(#[serde(serialize_with = "crate::protocol::at_once")] &'a [u8]),
    /// Neither this job nor a later one of its partition was carried out.
    Elsewhere(ServerId),
    /// No job was, because the server's lease is not live.
    Unavailable,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Report {
    pub partitions: Vec<Holding>,
    pub used: u64,
    /// Moves to or from it that have not ended.
    pub moves: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Holding {
    pub partition: usize,
    pub items: u64,
    pub bytes: u64,
    pub load: u64,
}

/// Why an order has failed.
#[derive(Debug, Serialize, Deserialize)]
enum Complaint {
    /// It may succeed later, or with fresher knowledge.
    Busy(String),
    /// The target of a move has failed, and the partition is where it was.
    Unreachable(String),
    Refused(String),
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![FORMAT];
    append(&mut bytes, value);
    bytes
}

pub fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    // Writing to a vector fails only for sequences of unknown length, and there are none.
    let _ = postcard::to_io(value, bytes);
}

/// Bytes may follow, so that later versions can add fields.
pub fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Result<T> {
    take_first(&mut bytes)
}

pub fn take_first<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    match take(bytes)? {
        FORMAT => take(bytes),
        other => Err(error!(Incompatible, "it has format {other}, and this build knows {FORMAT}")),
    }
}

pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let taken = postcard::take_from_bytes(bytes);
    let (value, rest) = taken.map_err(|cause| error!(Incompatible, "it is malformed: {cause}"))?;
    *bytes = rest;
    Ok(value)
}

/// A job that is safe to carry out in a cache of `count` partitions.
pub fn take_job<'a>(bytes: &mut &'a [u8], count: usize) -> Result<Job<'a>> {
    let job: Job = take(bytes)?;
    let is_sound = job.partition < count && job.request.key.len() <= LONGEST_KEY;
    is_sound.then_some(job).ok_or_else(|| error!(Incompatible, "no such partition or key can be"))
}

pub fn encode_outcome(outcome: Result<impl Serialize>) -> Vec<u8> {
    encode(&outcome.map_err(|cause| match cause.kind() {
        ErrorKind::Busy => Complaint::Busy(cause.to_string()),
        ErrorKind::Unreachable => Complaint::Unreachable(cause.to_string()),
        _ => Complaint::Refused(cause.to_string()),
    }))
}

pub fn decode_outcome<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    decode::<std::result::Result<T, Complaint>>(bytes)?.map_err(|complaint| match complaint {
        Complaint::Busy(text) => error!(Busy, "{text}"),
        Complaint::Unreachable(text) => error!(Unreachable, "{text}"),
        Complaint::Refused(text) => error!(Refused, "{text}"),
    })
}
