//! The sealed buckets in the region, and the header before them.
//!
//! A bucket has two copies. The one that the saved state names is never written, so that state can
//! always be opened, whenever this process dies.

use yonder::{Error, Result, error};

use crate::cipher::{Cipher, Key, Nonce};
use crate::holder::Holder;
use crate::shape::{HEADER_LEN, SLOTS, Shape};
use crate::state::Id;

const MAGIC: &[u8; 8] = b"YONDTREE";
const GENERATION_AT: usize = MAGIC.len() + size_of::<Id>();

/// The most bytes of one step of a long job, since each step has one deadline.
pub const STEP_LEN: usize = 4 << 20;

/// Which bytes are a bucket now.
#[derive(Clone, Copy)]
pub struct Version {
    pub nonce: Nonce,
    pub copy: u8,
    pub is_saved: bool,
}

impl Version {
    /// Of a bucket whose first write goes to copy 0.
    pub const UNWRITTEN: Self = Self { nonce: Nonce([0; _]), copy: 1, is_saved: true };
}

pub struct Tree<H> {
    pub holder: H,
    shape: Shape,
    cipher: Cipher,
}

impl<H: Holder> Tree<H> {
    pub fn new(holder: H, shape: Shape, key: &Key) -> Result<Self> {
        Ok(Self { holder, shape, cipher: Cipher::new(key)? })
    }

    /// Reads and opens buckets. Empty slots are checked too, or tampering would show which they are.
    pub fn read(&mut self, versions: &[Version], buckets: &[usize], into: &mut [u8]) -> Result<()> {
        let offsets: Vec<_> = buckets.iter().map(|&bucket| self.offset(versions, bucket)).collect();
        self.holder.read(&offsets, into)?;
        for (index, slot) in into.chunks_exact_mut(self.shape.slot_len()).enumerate() {
            let bucket = buckets[index / SLOTS];
            if !self.cipher.open(versions[bucket].nonce, index % SLOTS, slot) {
                return Err(tampered(offsets[index / SLOTS]));
            }
        }
        Ok(())
    }

    pub fn read_slot(&mut self, versions: &[Version], slot: usize, into: &mut [u8]) -> Result<()> {
        let (bucket, index) = (slot / SLOTS, slot % SLOTS);
        let offset = self.offset(versions, bucket);
        self.holder.read(&[offset + (index * self.shape.slot_len()) as u64], into)?;
        let is_intact = self.cipher.open(versions[bucket].nonce, index, into);
        if is_intact { Ok(()) } else { Err(tampered(offset)) }
    }

    /// Seals and writes buckets. After a failure they must be written again before they are read.
    pub fn write(
        &mut self,
        versions: &mut [Version],
        buckets: &[usize],
        from: &mut [u8],
    ) -> Result<()> {
        let mut offsets = Vec::with_capacity(buckets.len());
        for (&bucket, bytes) in buckets.iter().zip(from.chunks_exact_mut(self.shape.bucket_len())) {
            let Version { copy, is_saved, .. } = versions[bucket];
            let (nonce, copy) = (self.cipher.seal(bytes)?, copy ^ u8::from(is_saved));
            versions[bucket] = Version { nonce, copy, is_saved: false };
            offsets.push(self.shape.offset(bucket, copy));
        }
        self.holder.write(&offsets, from)
    }

    /// Persists the buckets that have changed since the last save, and then reads them back. A save
    /// gives up their former copies, so it must not rest on any that the holder has lost.
    pub fn secure(&mut self, versions: &[Version]) -> Result<()> {
        let changed: Vec<_> = (0..versions.len()).filter(|&it| !versions[it].is_saved).collect();
        let (len, mut bytes) = (self.shape.bucket_len(), vec![]);
        for buckets in changed.chunks(self.shape.buckets_in(STEP_LEN)) {
            let mut starts: Vec<_> = buckets.iter().map(|&it| self.offset(versions, it)).collect();
            starts.sort_unstable();
            let runs = starts.chunk_by(|start, next| start + len as u64 == *next);
            let ranges = runs.map(|run| run[0]..run[0] + (run.len() * len) as u64);
            self.holder.persist(&ranges.collect::<Vec<_>>())?;
            bytes.resize(buckets.len() * len, 0);
            self.read(versions, buckets, &mut bytes)?;
        }
        Ok(())
    }

    /// Marks the region as this ORAM's, and as saved `generation` times.
    pub fn stamp(&mut self, id: Id, generation: u64) -> Result<()> {
        self.holder.write(&[0], &[&MAGIC[..], &id, &generation.to_le_bytes()].concat())?;
        self.holder.persist(std::slice::from_ref(&(0..HEADER_LEN as u64)))
    }

    fn offset(&self, versions: &[Version], bucket: usize) -> u64 {
        self.shape.offset(bucket, versions[bucket].copy)
    }
}

/// Keeps an outdated state from overwriting what a later one needs. The header is not sealed: a
/// holder could replay it anyway, and gains nothing by lying but an error.
pub fn check_stamp(holder: &mut impl Holder, id: Id, generation: u64) -> Result<()> {
    let mut header = [0; GENERATION_AT + 8];
    holder.read(&[0], &mut header)?;
    if header[..GENERATION_AT] != [&MAGIC[..], &id].concat() {
        return Err(error!(Conflict, "the region is not this ORAM's, or has been tampered with"));
    }
    match u64::from_le_bytes(std::array::from_fn(|index| header[GENERATION_AT + index])) {
        latest if latest > generation => Err(error!(
            Stale,
            "the state is out of date: it is from save {generation}, and the region has seen save \
             {latest}"
        )),
        _ => Ok(()),
    }
}

fn tampered(offset: u64) -> Error {
    error!(Conflict, "the bucket at offset {offset} of the region has been tampered with or lost")
}
