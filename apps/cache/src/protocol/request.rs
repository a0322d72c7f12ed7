//! Requests as parsed. One for a key also says how to word its reply, so the key's owner can write that
//! wherever the request came in. Servers send them to each other, so variants are only ever added.

use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Request<'a> {
    #[serde(serialize_with = "at_once")]
    pub key: &'a [u8],
    #[serde(serialize_with = "at_once")]
    pub value: &'a [u8],
    #[serde(borrow)]
    pub op: Op<'a>,
    /// The text protocol's `noreply`.
    pub is_silent: bool,
}

/// Serde would otherwise write a slice byte by byte.
pub fn at_once<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Op<'a> {
    /// One key of `get`, `gets`, `gat` or `gats`.
    Get {
        with_cas: bool,
        exptime: Option<i32>,
        is_last: bool,
    },
    Store {
        mode: Mode,
        flags: u32,
        exptime: i32,
        cas: u64,
    },
    Delete,
    Touch {
        exptime: i32,
    },
    Count {
        is_up: bool,
        delta: u64,
    },
    /// With its flags as the client wrote them.
    Meta {
        verb: Verb,
        flags: &'a [u8],
    },
    Binary {
        opcode: u8,
        opaque: u32,
        cas: u64,
        extras: &'a [u8],
    },
    /// A store that has failed already. The request's value is the reply.
    Refused(Refusal),
    /// For a whole partition, and with no reply.
    Flush {
        date: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Set,
    Add,
    Replace,
    Append,
    Prepend,
    Cas,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Verb {
    Get,
    Set,
    Delete,
    Count,
    Debug,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Refusal {
    BadChunk,
    /// A plain set removes the old value, which its client has meant to replace.
    TooLarge {
        removes: bool,
    },
}

impl<'a> Request<'a> {
    pub fn new(key: &'a [u8], op: Op<'a>) -> Self {
        Self { key, value: b"", op, is_silent: false }
    }

    pub fn refused(key: &'a [u8], refusal: Refusal, reply: &'a [u8]) -> Self {
        Self { value: reply, ..Self::new(key, Op::Refused(refusal)) }
    }
}

#[derive(Debug)]
pub enum Command {
    Stats { group: Vec<u8>, voice: Voice },
    Flush { exptime: i64, voice: Voice },
    Verbosity { level: u32, voice: Voice },
}

/// How to word the reply to a [`Command`].
#[derive(Debug, Clone, Copy)]
pub enum Voice {
    Text { is_silent: bool },
    Binary { opcode: u8, opaque: u32 },
}
