//! The versions of the control protocol, and the one place that translates between them.
//!
//! The rest of the crate knows one form of each message, [`Message`]. A release that changes one:
//!
//! 1. raises the end of [`spoken`];
//! 2. keeps the other version's form in a module below this one, with a conversion each way;
//! 3. gives that version an arm in [`encode`] and in [`decode`].
//!
//! `second` is a worked example. A release speaks its predecessor's newest version, so that a
//! cluster can move one node at a time.

#[cfg(feature = "test-protocol-2")]
mod second;

use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;
use yonder_fabric::{Result, error};

use super::Message;

/// A version that this program speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    First,
    #[cfg(feature = "test-protocol-2")]
    Second,
}

#[cfg(not(feature = "test-protocol-2"))]
pub fn spoken() -> RangeInclusive<u16> {
    1..=1
}

#[cfg(feature = "test-protocol-2")]
pub use second::spoken;

/// The highest version that the other side speaks too.
pub fn agree(theirs: &RangeInclusive<u16>) -> Result<Version> {
    let ours = spoken();
    match ours.clone().rev().find(|version| theirs.contains(version)) {
        Some(1) => Ok(Version::First),
        #[cfg(feature = "test-protocol-2")]
        Some(2) => Ok(Version::Second),
        _ => Err(error!(
            Incompatible,
            "the other side speaks {} of the protocol, and this one {}; upgrade the older",
            describe(theirs),
            describe(&ours)
        )),
    }
}

fn describe(versions: &RangeInclusive<u16>) -> String {
    match (versions.start(), versions.end()) {
        (only, same) if only == same => format!("version {only}"),
        (oldest, newest) => format!("versions {oldest} to {newest}"),
    }
}

/// Appends a message to `bytes`.
pub fn encode(message: &Message, version: Version, bytes: Vec<u8>) -> Vec<u8> {
    match version {
        Version::First => write(message, bytes),
        #[cfg(feature = "test-protocol-2")]
        Version::Second => write(&second::Message::from(message), bytes),
    }
}

pub fn decode(bytes: &[u8], version: Version) -> Result<Message> {
    match version {
        Version::First => read(bytes),
        #[cfg(feature = "test-protocol-2")]
        Version::Second => read::<second::Message>(bytes).map(Message::from),
    }
}

fn write(message: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(message, bytes).expect("messages always encode")
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((message, [])) => Ok(message),
        _ => Err(error!(Incompatible, "the other side sent a message that makes no sense")),
    }
}
