//! What a store is made of. The directory has the copy that counts, and the servers' folders and the
//! memory nodes have copies for when the directory has been lost.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use yonder::{Client, Error, Region, RegionOptions, Result, error};

use crate::place::{GRANULE, LARGEST_CHUNK, MOST_CHUNKS};
use crate::record::{Salt, word};

const MAGIC: &[u8; 15] = b"yonder-store-v:";
const VERSION: u8 = 1;
/// The magic, the version, the checksum and the length.
const PREFIX_LEN: usize = 32;
pub const BOARD: &str = "board:";
pub const COPY: &str = "manifest:";
pub const MOST_NODES: usize = 256;
pub const MOST_REPLICAS: usize = 8;

/// Who does a store's work. Its memory nodes never do.
// The order of the variants is part of the format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Design {
    /// Clients read and write without locks, and a server hands out and takes back space.
    #[default]
    Sep,
    /// Clients call a coordinator, which reads and writes for them.
    Central,
    /// Clients read by checksum and write under locks, and need no server for either.
    Direct,
}

const DESIGNS: [(Design, &str); 3] =
    [(Design::Sep, "sep"), (Design::Central, "central"), (Design::Direct, "direct")];

impl fmt::Display for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(DESIGNS[*self as usize].1)
    }
}

impl FromStr for Design {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let found = DESIGNS.into_iter().find(|design| design.1 == word).map(|design| design.0);
        found.ok_or_else(|| error!(InvalidInput, "{word:?} is not one of sep, central, direct"))
    }
}

/// It is encoded with postcard, so the order of the fields is the format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    /// Tells it from an earlier store of that name.
    pub id: u64,
    pub salt: u64,
    pub design: Design,
    pub is_durable: bool,
    pub replicas: usize,
    /// Rises each time that the copies are written.
    pub generation: u64,
    /// Rises with every recovery.
    pub epoch: u32,
    /// Whether more than one server's folder has had it, so that none is sure to be up to date.
    pub is_shared: bool,
    pub nodes: Vec<Member>,
    pub chunks: Vec<Chunk>,
    /// The address and the client of this epoch's server, once the epoch is open.
    pub server: Option<[[u8; 16]; 2]>,
    /// Why it is not open; or if it is, why it could not get the room that it wanted.
    pub trouble: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub is_drained: bool,
    /// The last generation that its copy may have been given.
    pub generation: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub size: u64,
    /// The first is the primary.
    pub replicas: Vec<Replica>,
}

/// A region on one node.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    /// An index into the nodes, which are never removed.
    pub node: usize,
    /// Random, so that a copy which was dropped or never finished is not taken for this one.
    pub tag: u64,
}

impl Manifest {
    pub fn salt(&self) -> Salt {
        Salt(self.salt)
    }

    /// What the names of its regions start with.
    pub fn prefix(&self) -> String {
        format!("store:{}:{:016x}:", self.name, self.id)
    }

    pub fn region_of(&self, replica: Replica) -> String {
        format!("{}{:016x}", self.prefix(), replica.tag)
    }

    pub fn board(&self) -> String {
        format!("{}{BOARD}{}", self.prefix(), self.epoch)
    }

    /// The region that has a node's copy of this.
    pub fn copy_on(&self, node: usize) -> String {
        format!("{}{COPY}{}", self.prefix(), self.nodes[node].name)
    }

    /// How to create one of its regions on a node.
    pub fn options(&self, name: &str, node: &str) -> RegionOptions {
        let options = RegionOptions::named(name).on([node]);
        if self.is_durable { options.durable() } else { options }
    }

    /// Fails if a node could not hold its regions.
    pub fn try_node(&self, client: &Client, node: &str) -> Result<()> {
        let name = format!("{}trial:{:016x}", self.prefix(), crate::random());
        let tried = client.create_with(1 << 20, &self.options(&name, node)).and_then(Region::free);
        tried.map_err(|cause| {
            cause.uncertain(false).context(format_args!("node {node} cannot hold the store"))
        })
    }

    /// The bytes of replicas on a node.
    pub fn bytes_on(&self, node: usize) -> u64 {
        let is_there = |chunk: &&Chunk| chunk.replicas.iter().any(|it| it.node == node);
        self.chunks.iter().filter(is_there).map(|chunk| chunk.size).sum()
    }

    /// The bytes of the chunks whose primary is on a node.
    pub fn bytes_led_by(&self, node: usize) -> u64 {
        self.chunks.iter().filter(|it| it.replicas[0].node == node).map(|it| it.size).sum()
    }

    pub fn capacity(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.size).sum()
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("it has nothing that cannot be encoded");
        let (sum, len) = (xxh3_64(&body).to_le_bytes(), (body.len() as u64).to_le_bytes());
        [&MAGIC[..], &[VERSION], &sum, &len, &body].concat()
    }

    /// Bytes after its end are passed over.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = || error!(InvalidInput, "it is damaged");
        let (prefix, rest) = bytes.split_at_checked(PREFIX_LEN).ok_or_else(damaged)?;
        match prefix.strip_prefix(MAGIC).ok_or_else(damaged)?[0] {
            VERSION => {}
            other => {
                Err(error!(Incompatible, "it has version {other}, and this build reads {VERSION}"))?
            }
        }
        let body =
            rest.get(..word(prefix, 24) as usize).filter(|it| xxh3_64(it) == word(prefix, 16));
        body.and_then(|body| postcard::from_bytes(body).ok())
            .filter(Self::is_sound)
            .ok_or_else(damaged)
    }

    fn is_sound(&self) -> bool {
        let is_sound = |Chunk { size, replicas }: &Chunk| {
            (GRANULE..=LARGEST_CHUNK).contains(size)
                && size.is_multiple_of(GRANULE)
                && (1..=2 * MOST_REPLICAS).contains(&replicas.len())
                && replicas.iter().all(|replica| replica.node < self.nodes.len())
        };
        (1..=MOST_REPLICAS).contains(&self.replicas)
            && self.nodes.len() <= MOST_NODES
            && self.chunks.len() <= MOST_CHUNKS
            && self.chunks.iter().all(is_sound)
            && self.epoch < u32::MAX
            && self.generation < u64::MAX
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    match is_plain && (1..=63).contains(&name.len()) {
        true => Ok(()),
        false => Err(error!(
            InvalidInput,
            "{name:.64?} is not a name: use 1 to 63 letters, digits, `.`, `_` or `-`"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 was first written. Every later build must read it.
    const SAMPLE: &[u8] = include_bytes!("../samples/manifest");

    #[test]
    fn the_first_format_opens_whole() {
        let member =
            |name: &str, is_drained| Member { name: name.into(), is_drained, generation: 8 };
        let expected = Manifest {
            name: "books".into(),
            id: 0xabc,
            salt: 77,
            design: Design::Direct,
            is_durable: true,
            replicas: 2,
            generation: 9,
            epoch: 4,
            is_shared: false,
            nodes: vec![member("n2", true), member("n3", false)],
            chunks: vec![Chunk { size: 1 << 20, replicas: vec![Replica { node: 1, tag: 0xdef }] }],
            server: Some([[1; 16], [2; 16]]),
            trouble: Some("none".into()),
        };
        assert_eq!(Manifest::decode(SAMPLE).unwrap(), expected);
        let region = expected.region_of(expected.chunks[0].replicas[0]);
        assert_eq!(region, "store:books:0000000000000abc:0000000000000def");
    }

    #[test]
    fn all_damage_is_seen() {
        for at in 0..SAMPLE.len() {
            let mut bytes = SAMPLE.to_vec();
            assert!(Manifest::decode(&bytes[..at]).is_err(), "a cut at byte {at} went unseen");
            bytes[at] ^= 2;
            let refusal = Manifest::decode(&bytes).unwrap_err().to_string();
            assert!(refusal.contains(if at == 15 { "version 3" } else { "damaged" }), "{refusal}");
        }
    }
}
