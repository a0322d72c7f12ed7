//! One version of one key, as it lies in a chunk: a header, the key and the value.
//!
//! Records are all that lasts of a store's contents. Each says what it is, so whatever leads to them
//! can be built again by reading the chunks. Of a key's records, the one of the highest rank counts.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::place::{Place, room_for};
use crate::{MAX_KEY_LEN, MAX_VALUE_LEN};

pub const HEADER_LEN: usize = 56;
/// The words that change in place: the link to the next version, which is never persisted; the seal, which
/// says that the record was once whole; and the id, which is 0 once the record is erased.
pub const LINK: u64 = 0;
pub const SEAL: u64 = 8;
pub const ID: u64 = 16;
const HEADER_SUM: usize = 52;
const VERSION: u8 = 1;

/// In the order in which they win a tie: a creation that lost to a put never passes for having won.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Create,
    Put,
    Delete,
}

/// The epoch in which a record was written, and its number in its key's sequence.
pub type Stamp = (u32, u64);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Header {
    /// Of the operation that wrote it.
    pub id: u64,
    pub stamp: Stamp,
    pub kind: Kind,
    pub key_len: usize,
    pub value_len: usize,
}

impl Header {
    pub fn rank(&self) -> impl Ord + use<> {
        (self.stamp, self.kind, self.id)
    }

    #[inline]
    pub fn value_start(&self) -> usize {
        HEADER_LEN + self.key_len
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.value_start() + self.value_len
    }

    /// The room that it has, if it lies at `address`.
    pub fn place(&self, address: u64) -> Place {
        Place::at(address, room_for(self.len()))
    }

    /// The fields of what may be a header. No checksum is looked at.
    #[inline]
    pub fn peek(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_LEN>().filter(|bytes| bytes[51] == VERSION)?;
        let header = Self {
            id: word(bytes, ID),
            stamp: (word(bytes, 40) as u32, word(bytes, 24)),
            kind: *[Kind::Create, Kind::Put, Kind::Delete].get(usize::from(bytes[50]))?,
            key_len: usize::from(word(bytes, 48) as u16),
            value_len: (word(bytes, 40) >> 32) as usize,
        };
        let is_sane = header.key_len <= MAX_KEY_LEN && header.value_len <= MAX_VALUE_LEN;
        (is_sane && header.id != 0).then_some(header)
    }
}

/// The word at an offset.
#[inline]
pub fn word(bytes: &[u8], offset: u64) -> u64 {
    u64::from_le_bytes(*bytes[offset as usize..].first_chunk().expect("the word is inside"))
}

/// A store's secret. Checksums depend on it and on the address, so that no value can pass for a record.
#[derive(Clone, Copy)]
pub struct Salt(pub u64);

impl Salt {
    /// Appends a record with the link `link` and no seal.
    pub fn encode(self, into: &mut Vec<u8>, (at, link): (Place, u64), record: Draft) {
        let (Draft { id, stamp, kind, key, value }, start) = (record, into.len());
        let lens = u64::from(stamp.0) | (value.len() as u64) << 32;
        let rest = key.len() as u64 | (kind as u64) << 16 | u64::from(VERSION) << 24;
        into.reserve(record.len());
        for word in [link, 0, id, stamp.1, xxh3_64_with_seed(value, self.0), lens, rest] {
            into.extend_from_slice(&word.to_le_bytes());
        }
        into.extend_from_slice(key);
        let sum = self.header_sum(at, &into[start..]);
        into[start + HEADER_SUM..start + HEADER_LEN].copy_from_slice(&sum.to_le_bytes());
        into.extend_from_slice(value);
    }

    /// The header and key that `bytes` start with, if they were written at this place and are whole.
    #[inline]
    pub fn header(self, at: Place, bytes: &[u8]) -> Option<(Header, &[u8])> {
        let header = Header::peek(bytes)?;
        let bytes = bytes.get(..header.value_start())?;
        let is_whole = self.header_sum(at, bytes) == (word(bytes, 48) >> 32) as u32;
        is_whole.then(|| (header, &bytes[HEADER_LEN..]))
    }

    /// The value of the record with this header, if it is whole.
    #[inline]
    pub fn value<'a>(self, header: &Header, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let value = bytes.get(header.value_start()..header.len())?;
        (xxh3_64_with_seed(value, self.0) == word(bytes, 32)).then_some(value)
    }

    /// Both, if they are those of `key`.
    #[inline]
    pub fn whole<'a>(self, at: Place, bytes: &'a [u8], key: &[u8]) -> Option<(Header, &'a [u8])> {
        let (header, _) = self.header(at, bytes).filter(|found| found.1 == key)?;
        Some((header, self.value(&header, bytes)?))
    }

    #[inline]
    fn header_sum(self, at: Place, bytes: &[u8]) -> u32 {
        let fields = xxh3_64_with_seed(&bytes[ID as usize..HEADER_SUM], self.0 ^ at.address());
        xxh3_64_with_seed(&bytes[HEADER_LEN..], fields) as u32
    }

    pub fn seal(self, at: Place, id: u64) -> u64 {
        xxh3_64_with_seed(&id.to_le_bytes(), !self.0 ^ at.address())
    }

    /// The id of a record whose erasure may not have been persisted. A recovery that finds it erases again.
    pub fn erasing(self, at: Place) -> u64 {
        self.seal(at, 0)
    }

    /// Never 0.
    #[inline]
    pub fn hash(self, key: &[u8]) -> u64 {
        xxh3_64_with_seed(key, self.0).max(1)
    }
}

/// A record that is yet to be written.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    pub id: u64,
    pub stamp: Stamp,
    pub kind: Kind,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl Draft<'_> {
    pub fn len(&self) -> usize {
        HEADER_LEN + self.key.len() + self.value.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 was first written. Every later build must read it.
    const SAMPLE: &[u8] = include_bytes!("../samples/record");

    #[test]
    fn the_first_format_opens_whole_and_only_in_its_place() {
        let (salt, at) = (Salt(77), Place::new(3, 128, 128));
        let (header, value) = salt.whole(at, SAMPLE, b"key").unwrap();
        assert_eq!((header.id, header.stamp, header.kind), (5, (6, 7), Kind::Put));
        assert_eq!((value, word(SAMPLE, SEAL)), (&b"value"[..], salt.seal(at, 5)));
        assert!(salt.header(Place::new(3, 192, 128), SAMPLE).is_none());
        assert!(Salt(78).header(at, SAMPLE).is_none());
        for damaged in ID as usize..SAMPLE.len() {
            let mut bytes = SAMPLE.to_vec();
            bytes[damaged] ^= 1;
            assert!(salt.whole(at, &bytes, b"key").is_none(), "byte {damaged} is not checked");
        }
    }
}
