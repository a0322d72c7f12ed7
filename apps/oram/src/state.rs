//! What the client must remember, and its format in a file. docs/oram.md describes that.

use std::io::Read;

use yonder::{MAX_NAME_LEN, Result, error};

use crate::cipher::{Key, Nonce};
use crate::positions::{Place, Positions, STASHED};
use crate::random::{self, Random};
use crate::shape::{SLOTS, Shape};
use crate::tree::Version;

const MAGIC: &[u8; 8] = b"YONDORAM";
const FORMAT: u32 = 1;
const PREFIX_LEN: usize = MAGIC.len() + 4;
/// A bucket's nonce and copy.
const VERSION_LEN: usize = size_of::<Nonce>() + 1;
const PLACE_LEN: usize = 8;

/// Tells one ORAM from another. It is no secret.
pub type Id = [u8; 16];

pub struct State {
    /// Counts the saves.
    pub generation: u64,
    /// Whether accesses may have followed this save, and shown the holder leaves that it names.
    pub is_open: bool,
    pub id: Id,
    pub key: Key,
    pub shape: Shape,
    pub region: String,
    pub versions: Vec<Version>,
    pub positions: Positions,
}

impl State {
    /// Of a tree that has yet to be written.
    pub fn new(shape: Shape, region: &str) -> Result<Self> {
        Ok(Self {
            generation: 0,
            is_open: true,
            id: random::bytes()?,
            key: random::bytes()?,
            shape,
            region: region.into(),
            versions: vec![Version::UNWRITTEN; shape.buckets()],
            positions: Positions::shuffled(shape, &mut Random::default())?,
        })
    }

    /// The file for the next generation.
    pub fn encode_next(&self, is_open: bool) -> Vec<u8> {
        let Self { shape, positions, .. } = self;
        let mut out = [&MAGIC[..], &FORMAT.to_le_bytes()].concat();
        out.extend(u32::from(is_open).to_le_bytes());
        out.extend((self.generation + 1).to_le_bytes());
        out.extend(self.id);
        out.extend(self.key);
        for count in [shape.blocks, shape.block_size, self.region.len()] {
            out.extend((count as u32).to_le_bytes());
        }
        out.extend(self.region.bytes());
        for version in &self.versions {
            out.extend(version.nonce.0);
            out.push(version.copy);
        }
        for block in 0..shape.blocks {
            let Place { leaf, slot } = positions.place(block);
            out.extend(leaf.to_le_bytes());
            out.extend(slot.to_le_bytes());
            if slot == STASHED {
                out.extend(positions.stashed(block));
            }
        }
        out.extend(crc32c::crc32c(&out).to_le_bytes());
        out
    }

    pub fn read(mut file: impl Read) -> Result<Self> {
        let unreadable = |cause| error!(Io, "cannot read the file: {cause}");
        let mut bytes = vec![];
        // Some other file may be huge, so only its start is read.
        file.by_ref().take(PREFIX_LEN as u64).read_to_end(&mut bytes).map_err(unreadable)?;
        check_prefix(&bytes)?;
        file.read_to_end(&mut bytes).map_err(unreadable)?;
        let intact = bytes
            .split_last_chunk()
            .filter(|(body, sum)| crc32c::crc32c(body).to_le_bytes() == **sum);
        let (body, _) = intact
            .ok_or_else(|| error!(InvalidInput, "the file is damaged: its checksum is wrong"))?;
        let state = body.get(PREFIX_LEN..).and_then(|fields| Fields(fields).state());
        state.ok_or_else(|| error!(InvalidInput, "the file is damaged: its fields disagree"))
    }
}

fn check_prefix(prefix: &[u8]) -> Result<()> {
    match prefix.strip_prefix(MAGIC).and_then(|rest| Fields(rest).word()) {
        Some(FORMAT) => Ok(()),
        Some(other) => Err(error!(
            Incompatible,
            "the file has format {other}, and this build reads only format {FORMAT}"
        )),
        None => Err(error!(InvalidInput, "the file is not an ORAM's state, or is damaged")),
    }
}

/// What is left to decode. Each method gives `None` for what no save writes.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn state(mut self) -> Option<State> {
        let is_open = self.word().filter(|&flag| flag <= 1)? == 1;
        let generation =
            Some(u64::from_le_bytes(self.array()?)).filter(|&count| count < 1 << 63)?;
        let (id, key) = (self.array()?, self.array()?);
        let shape = Shape::new(self.word()?.into(), self.word()? as usize).ok()?;
        let name_len = self.word().filter(|&len| len as usize <= MAX_NAME_LEN)?;
        let region = str::from_utf8(self.take(name_len as usize)?).ok()?.into();
        // Before anything of that size is allocated.
        if self.0.len() < shape.buckets() * VERSION_LEN + shape.blocks * PLACE_LEN {
            return None;
        }
        let versions = (0..shape.buckets()).map(|_| self.version()).collect::<Option<_>>()?;
        let positions = self.positions(shape)?;
        let state = State { generation, is_open, id, key, shape, region, versions, positions };
        self.0.is_empty().then_some(state)
    }

    fn version(&mut self) -> Option<Version> {
        let (nonce, [copy]) = (Nonce(self.array()?), self.array()?);
        (copy <= 1).then_some(Version { nonce, copy, is_saved: true })
    }

    fn positions(&mut self, shape: Shape) -> Option<Positions> {
        let mut positions = Positions::empty(shape);
        for _ in 0..shape.blocks {
            let (leaf, slot) = (self.word().filter(|&leaf| leaf < shape.leaves())?, self.word()?);
            if slot == STASHED {
                positions.add_stashed(leaf, self.take(shape.block_size)?.to_vec());
                continue;
            }
            let slot = slot as usize;
            let is_on_path = shape.path(leaf).any(|bucket| bucket == slot / SLOTS);
            if !is_on_path || positions.occupant(slot).is_some() {
                return None;
            }
            positions.add(leaf, slot);
        }
        Some(positions)
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }
}
