//! The records that callers and services exchange over a pipe, in version 1.
//!
//! Each is a header and a body. The body of a message of one item is that item. Any other starts
//! with its [`Contents`], in postcard, and goes on with the items that travel in it.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use yonder_fabric::pipe::Glimpse;
use yonder_fabric::{Error, ErrorKind, Result, error};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use super::MAX_ITEMS;
use crate::protocol::Parcel;

#[derive(Debug, Clone, Copy, PartialEq, Eq, TryFromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(u8)]
pub enum Kind {
    Call = 1,
    Message = 2,
    /// A message that gets an empty `Reply` once the program has it.
    Confirmed = 3,
    /// Gets an empty `Reply` once the program has all before it.
    Flush = 4,
    Reply = 5,
    /// Its body is an error. With the id 0 it concerns a `Message`.
    Failure = 6,
    /// Gets a `Pong` on arrival.
    Ping = 7,
    Pong = 8,
    /// Only returns room.
    Credit = 9,
    /// The caller has done with the memory that a reply lent it.
    Release = 10,
    /// The service takes nothing more, but may still reply.
    Bye = 11,
}

impl Kind {
    /// The share of a window that a record takes. Those that keep a pipe going take none.
    #[inline]
    pub fn cost(self, body_len: usize) -> u32 {
        if self as u8 >= Self::Ping as u8 { 0 } else { 1 + (body_len >> 10) as u32 }
    }
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
pub struct Header {
    pub kind: Kind,
    /// Whether the body starts with its contents.
    pub listed: bool,
    reserved: [u8; 2],
    /// The cost of all that its sender has taken, ever. It wraps.
    pub taken: U32,
    /// Pairs a reply with its request.
    pub id: U64,
}

const _: () = assert!(size_of::<Header>() == 16);

impl Header {
    #[inline]
    pub fn new(kind: Kind, id: u64, listed: bool) -> Self {
        Self { kind, listed, reserved: [0; 2], taken: 0.into(), id: id.into() }
    }

    #[inline]
    pub fn parse(record: &[u8]) -> Option<(Self, &[u8])> {
        Self::try_read_from_prefix(record).ok()
    }
}

/// As much as shares a ring's slot with a header.
pub type SmallBytes = SmallVec<[u8; 32]>;

/// A body as it came.
#[derive(Default)]
pub struct Body {
    pub listed: bool,
    pub bytes: SmallBytes,
}

/// A record of one small item, which a waiting thread has seen in its pipe and not yet taken.
pub struct Sighting(pub Glimpse);

impl Sighting {
    /// The record, if it is one and of this kind.
    #[inline]
    pub fn of(kind: Kind, glimpse: Glimpse) -> Option<Self> {
        let (bytes, len) = glimpse.record()?;
        let is_plain = len >= size_of::<Header>() && bytes[..2] == [kind as u8, 0];
        is_plain.then_some(Self(glimpse))
    }

    #[inline]
    pub fn open(&self) -> Option<(Header, Body)> {
        let (bytes, len) = self.0.record()?;
        let (header, rest) = Header::parse(bytes)?;
        // A copy of constant size is a few instructions.
        let bytes = SmallBytes::from_buf_and_len(*rest.first_chunk()?, len - size_of::<Header>());
        Some((header, Body { listed: false, bytes }))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    pub items: Vec<Item>,
    pub parcels: Vec<Parcel>,
    pub return_buffer: Option<Parcel>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Item {
    pub len: u64,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Inline,
    Lent {
        parcel: u16,
        offset: u64,
    },
    /// It is in the return buffer, after the items before it.
    Pushed,
}

/// A body that is known to make sense.
pub struct Unpacked {
    pub contents: Contents,
    pub inline: SmallBytes,
    pub len: u64,
}

impl Body {
    #[inline]
    pub fn new(header: &Header, bytes: &[u8]) -> Self {
        Self { listed: header.listed, bytes: SmallBytes::from_slice(bytes) }
    }

    /// Whether anything but copying is needed to get at its items.
    pub fn lends(&self) -> bool {
        self.listed
            && postcard::take_from_bytes::<Contents>(&self.bytes)
                .is_ok_and(|(contents, _)| !contents.parcels.is_empty())
    }

    pub fn unpack(mut self) -> Result<Unpacked> {
        if !self.listed {
            let len = self.bytes.len() as u64;
            let contents =
                Contents { items: vec![Item { len, place: Place::Inline }], ..Contents::default() };
            return Ok(Unpacked { contents, inline: self.bytes, len });
        }
        let nonsense = || error!(Incompatible, "the other side sent a message that makes no sense");
        let (contents, inline) =
            postcard::take_from_bytes::<Contents>(&self.bytes).map_err(|_| nonsense())?;
        let (len, skipped) =
            (contents.check(inline.len()).ok_or_else(nonsense)?, self.bytes.len() - inline.len());
        self.bytes.drain(..skipped);
        Ok(Unpacked { contents, inline: self.bytes, len })
    }
}

impl Contents {
    /// The bytes of all items, if those lie where they say.
    fn check(&self, inline_len: usize) -> Option<u64> {
        let (mut all, mut inline) = (0_u64, 0);
        for &Item { len, place } in &self.items {
            all = all.checked_add(len).filter(|&all| isize::try_from(all).is_ok())?;
            match place {
                Place::Inline => inline += len,
                Place::Lent { parcel, offset }
                    if offset.checked_add(len)? > self.parcels.get(usize::from(parcel))?.len =>
                {
                    return None;
                }
                _ => {}
            }
        }
        let is_used = |index: usize| {
            self.items.iter().any(|item| matches!(item.place, Place::Lent { parcel, .. } if usize::from(parcel) == index))
        };
        (self.items.len() <= MAX_ITEMS
            && (0..self.parcels.len()).all(is_used)
            && inline == inline_len as u64)
            .then_some(all)
    }
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
struct FailureHeader {
    /// The place of its kind in `FAILURES`.
    kind: u8,
    uncertain: u8,
}

/// A peer is not trusted to say more of its caller than these.
const FAILURES: [ErrorKind; 4] =
    [ErrorKind::Refused, ErrorKind::TooLarge, ErrorKind::Unreachable, ErrorKind::OutOfMemory];
const LONGEST_FAILURE: usize = 4 << 10;

pub fn encode_failure(failure: &Error) -> Vec<u8> {
    let kind = FAILURES.iter().position(|&kind| kind == failure.kind()).unwrap_or(0) as u8;
    let text = failure.clone().uncertain(false).to_string();
    let header = FailureHeader { kind, uncertain: failure.may_have_happened().into() };
    [header.as_bytes(), &text.as_bytes()[..text.len().min(LONGEST_FAILURE)]].concat()
}

pub fn decode_failure(body: &[u8]) -> Error {
    let Ok((header, text)) = FailureHeader::read_from_prefix(body) else {
        return error!(Refused, "it gave no reason");
    };
    let kind = FAILURES.get(usize::from(header.kind)).copied().unwrap_or(ErrorKind::Refused);
    let mut plain = String::new();
    for letter in String::from_utf8_lossy(text).chars() {
        // A peer's text must not forge a line of a log.
        if letter.is_control() { plain.extend(letter.escape_default()) } else { plain.push(letter) }
    }
    Error::new(kind, plain).uncertain(header.uncertain != 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_body_is_refused_or_lies_within_its_bytes(bytes in prop::collection::vec(0..4_u8, 0..24)) {
            if let Ok(unpacked) = (Body { listed: true, bytes: bytes.into() }).unpack() {
                let inline = unpacked.contents.items.iter().filter(|item| item.place == Place::Inline);
                prop_assert_eq!(inline.map(|item| item.len).sum::<u64>(), unpacked.inline.len() as u64);
            }
        }

        #[test]
        fn a_failure_stays_on_one_line(bytes in prop::collection::vec(any::<u8>(), 0..64)) {
            prop_assert!(!decode_failure(&bytes).to_string().contains(char::is_control));
        }
    }
}
