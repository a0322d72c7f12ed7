//! What holders and homes say to each other: a version byte, the request, and any pages' bytes.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yonder::{Address, ClientId, Reply, Result};
use yonder_fabric::error;

use crate::layout::Layout;

/// It also stands for the layout of a home's region.
const VERSION: u8 = 1;
const PREFIX: &str = "dsm.";

/// Names one acquisition at all its homes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub client: ClientId,
    pub number: u64,
}

/// One try at releasing. Together with the ticket it is the fencing number.
pub type Attempt = u32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Gives a [`Description`].
    Describe,
    /// Gives the index of the new home.
    Join {
        index: Option<usize>,
        home: Member,
    },
    Stop,
    /// Gives `None` once the ranges are the caller's, or else who is in the way.
    Acquire {
        number: u64,
        ranges: Vec<Range<usize>>,
        waits: bool,
    },
    /// A message, with new contents for these bytes of the home's pages.
    Stage {
        number: u64,
        pieces: Vec<Range<usize>>,
    },
    /// Announces a release of `staged` bytes, and gives its notices' numbers, or `None` if the attempt
    /// is barred. A home that is the only party also commits.
    Prepare {
        number: u64,
        attempt: Attempt,
        staged: u64,
        parties: Vec<Address>,
    },
    /// Gives whether the attempt is committed, and the ranges free.
    Commit {
        number: u64,
        attempt: Attempt,
    },
    /// Ends a wait or a grant. A release that `may_be_committed` is first settled among its homes.
    Yield {
        number: u64,
        may_be_committed: bool,
    },
    /// A message: these releases have reached all their homes.
    Forget {
        numbers: Vec<u64>,
    },
    /// A message from a reader, who has long waited for a release to settle.
    Hurry,
    /// From another party. Gives whether the attempt is committed here. If not, neither its holder's
    /// word nor that of the parties that are `gone` can commit it any more.
    Inquire {
        ticket: Ticket,
        attempt: Attempt,
        gone: Vec<Address>,
    },
    /// From a party that has committed.
    Tell {
        ticket: Ticket,
        attempt: Attempt,
        from: Address,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub address: Address,
    pub node: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub layout: Layout,
    pub base: usize,
    /// A place is given once: another home would have zeros for the pages of the first.
    pub homes: Vec<Option<Member>>,
}

impl Description {
    pub fn checked(self) -> Result<Self> {
        let layout = self.layout.checked()?;
        let end = self.base.checked_add(layout.pages() * layout.page);
        match self.homes.len() == layout.homes
            && end.is_some()
            && self.base.is_multiple_of(layout.page)
        {
            true => Ok(self),
            false => Err(error!(InvalidInput, "its first home describes no possible space")),
        }
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![VERSION]).expect("a vector has room for anything")
}

/// The value, and the bytes after it.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => postcard::take_from_bytes(rest).map_err(|cause| {
            error!(InvalidInput, "a malformed message of a shared space: {cause}")
        }),
        other => Err(error!(
            Incompatible,
            "one side speaks version {} of the shared spaces' protocol, and the other {VERSION}",
            other.map_or(0, |it| *it.0)
        )),
    }
}

/// What a home has answered.
pub fn answer<T: DeserializeOwned>(reply: Result<Reply>) -> Result<T> {
    decode::<Result<T>>(reply?.bytes())?.0
}

/// The service of a space's first home, and the plot of its addresses.
pub fn service_name(space: &str) -> Result<String> {
    let most = yonder::MAX_NAME_LEN - PREFIX.len();
    if space.is_empty() || space.len() > most || space.contains(['/', '\0']) {
        return Err(error!(InvalidInput, "a space's name has 1 to {most} bytes, with no / or NUL"));
    }
    Ok(format!("{PREFIX}{space}"))
}

pub fn space_name(service: &str) -> Option<&str> {
    service.strip_prefix(PREFIX)
}

pub fn region_name(home: Address) -> String {
    format!("{PREFIX}{home}")
}
