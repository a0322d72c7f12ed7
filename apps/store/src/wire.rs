//! The messages between clients and servers: a version, a head in postcard, and keys and values as they are.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yonder::{Address, Client, ClientId, Death, Error, ErrorKind, Result, Target, error};

use crate::change::Progress;
use crate::cursors::Cursor;
use crate::place::Place;

const VERSION: u8 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Gives [`Counts`].
    Counts,
    /// With keys. Gives a [`Head`] for each.
    Look,
    /// With a key, which no other client may create until it is released.
    Reserve,
    /// With the keys of its versions, and then those that it releases. Gives [`Granted`].
    Exchange(Exchange),
    /// With keys. Gives for each of the first few whether it has a value, and those values.
    Get,
    /// With each key and its value. Gives [`Changed`].
    Change(Vec<Progress>),
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub keys: Option<u64>,
    pub used: u64,
}

/// Where a key's chain starts.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Head {
    At(Cursor),
    /// With the lowest number that its first version may have.
    Absent(u64),
}

/// All that a client of a sep store has to tell its server.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Exchange {
    pub versions: Vec<Version>,
    /// Places whose records were never committed.
    pub spent: Vec<Place>,
    pub unused: Vec<Place>,
    pub wants: Vec<(Size, u32)>,
    /// Its recent operations, by node.
    pub loads: Vec<(usize, u64)>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Version {
    pub cursor: Cursor,
    pub is_deleted: bool,
    /// Whether it would start a chain. The server commits those, and the client has committed any other.
    pub is_first: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Size {
    pub len: u64,
    /// A full store still has room for deletions.
    pub is_for_deletion: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Granted {
    /// For each version that would start a chain, whether it does.
    pub firsts: Vec<bool>,
    /// For each want, places with their primaries' nodes.
    pub places: Vec<Result<Vec<(Place, usize)>>>,
}

pub type Changed = (Vec<Progress>, Result<()>);

pub fn encode(head: &impl Serialize, parts: &[&[u8]]) -> Vec<u8> {
    let lens: Vec<_> = parts.iter().map(|part| part.len()).collect();
    let mut bytes = Vec::with_capacity(64 + lens.iter().sum::<usize>());
    bytes.push(VERSION);
    let mut bytes = postcard::to_extend(&(head, lens), bytes).expect("a vector takes anything");
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Vec<&[u8]>)> {
    let bytes = bytes.strip_prefix(&[VERSION]).ok_or_else(|| {
        error!(Incompatible, "the store's client and server are of releases that don't agree")
    })?;
    let ((head, lens), mut rest) =
        postcard::take_from_bytes::<(T, Vec<usize>)>(bytes).map_err(|_| nonsense())?;
    let parts = lens.into_iter().map(|len| rest.split_off(..len)).collect::<Option<_>>();
    Ok((head, parts.ok_or_else(nonsense)?))
}

pub fn nonsense() -> Error {
    error!(Incompatible, "a message of the store makes no sense")
}

/// A client's way to one epoch's server.
pub struct Line {
    client: Client,
    server: [[u8; 16]; 2],
    way: OnceLock<(Target, Death)>,
}

impl Line {
    pub fn new(client: Client, server: [[u8; 16]; 2]) -> Self {
        Self { client, server, way: OnceLock::new() }
    }

    /// A server that is away, and has not had the request, is `Busy`.
    pub fn call<T: DeserializeOwned, U>(
        &self,
        (request, parts): (&Request, &[&[u8]]),
        take: impl FnOnce(T, Vec<&[u8]>) -> Result<U>,
    ) -> Result<U> {
        let reply = self.way().and_then(|(target, death)| {
            while_alive(death, || target.call(&encode(request, parts)))
        });
        let reply = reply.map_err(|cause| match cause.kind() {
            _ if cause.may_have_happened() => cause.context("its server"),
            ErrorKind::NotFound | ErrorKind::Unreachable | ErrorKind::Stale => {
                error!(Busy, "its server is not running; start `yonder store serve`")
            }
            _ => cause,
        })?;
        step!("call");
        let (head, parts) = decode::<Result<T>>(&reply)?;
        take(head?, parts)
    }

    fn way(&self) -> Result<&(Target, Death)> {
        if let Some(way) = self.way.get() {
            return Ok(way);
        }
        let death = self.client.watch(ClientId::from_bytes(self.server[1]))?;
        let connect = || self.client.connect_to(Address::from_bytes(self.server[0]));
        let target = while_alive(&death, connect).map_err(|cause| cause.uncertain(false))?;
        Ok(self.way.get_or_init(|| (target, death)))
    }
}

/// A server that was paused and has been fenced closes nothing, so a wait for it would last to its deadline.
fn while_alive<T>(death: &Death, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let ended = || error!(Unreachable, "it has been replaced");
    if death.has_happened() {
        return Err(ended());
    }
    yonder::interruptible(|| death.has_happened(), work).map_err(|cause| match cause.kind() {
        ErrorKind::Interrupted if death.has_happened() => {
            ended().uncertain(cause.may_have_happened())
        }
        _ => cause,
    })
}
