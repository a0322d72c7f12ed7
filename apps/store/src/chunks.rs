//! The chunks that records lie in. Each is a region on every one of its replicas' nodes, all laid out
//! alike, so that one place stands for all the copies of a record.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use yonder::{Batch, Error, ErrorKind, Region, Result, error};

use crate::board::Board;
use crate::manifest::{MOST_NODES, Manifest};
use crate::place::{MOST_CHUNKS, Place};
use crate::record::Salt;
use crate::registry::Registry;
use crate::threads::at_once;

pub struct Chunks {
    registry: Registry,
    /// Absent for a server, which has every chunk open from the start.
    board: Option<Arc<Board>>,
    pub salt: Salt,
    pub epoch: u32,
    pub is_durable: bool,
    /// Chunks are added in an epoch, but none changes.
    manifest: Mutex<Manifest>,
    open: Box<[OnceLock<Chunk>]>,
    pub loads: Loads,
}

pub struct Chunk {
    pub size: u64,
    /// Each with its node. The first is the primary.
    pub replicas: Vec<(usize, Region)>,
}

impl Chunk {
    #[inline]
    pub fn primary(&self) -> &Region {
        &self.replicas[0].1
    }
}

/// Bytes for an offset of a place.
pub type Write<'a> = (Place, u64, &'a [u8]);

/// Keeps a failure of memory, after which a session is of no more use, from passing for a milder one.
pub fn broken(cause: Error) -> Error {
    match cause.kind() {
        ErrorKind::Busy | ErrorKind::OutOfMemory | ErrorKind::NotFound => {
            let uncertain = cause.may_have_happened();
            Error::new(ErrorKind::Io, cause.message()).uncertain(uncertain)
        }
        _ => cause,
    }
}

/// Runs one round trip.
pub fn run(batch: &mut Batch, step: &'static str) -> Result<()> {
    batch.run().map_err(broken)?;
    // What is read next may have been found through this.
    fence(Ordering::Acquire);
    step!(step);
    Ok(())
}

impl Chunks {
    pub fn new(registry: Registry, manifest: Manifest, board: Option<Arc<Board>>) -> Self {
        let (salt, epoch, is_durable) = (manifest.salt(), manifest.epoch, manifest.is_durable);
        let open = (0..MOST_CHUNKS).map(|_| OnceLock::new()).collect();
        let (manifest, loads) = (Mutex::new(manifest), Loads::default());
        Self { registry, board, salt, epoch, is_durable, manifest, open, loads }
    }

    /// The chunk of a place that is known to exist.
    #[inline]
    pub fn of(&self, place: Place) -> Result<&Chunk> {
        self.find(place)?.ok_or_else(|| error!(Stale, "the store has no chunk {}", place.chunk()))
    }

    /// The same for a place that was read from memory which may have been reused.
    #[inline]
    pub fn find(&self, place: Place) -> Result<Option<&Chunk>> {
        let Some(slot) = self.open.get(place.chunk()) else { return Ok(None) };
        let chunk = match slot.get() {
            None => self.open_chunk(place.chunk())?,
            known => known,
        };
        Ok(chunk.filter(|chunk| place.offset() < chunk.size))
    }

    #[cold]
    fn open_chunk(&self, number: usize) -> Result<Option<&Chunk>> {
        let mut manifest = self.manifest.lock();
        if number >= manifest.chunks.len() {
            let now = self.registry.existing_manifest().map_err(broken)?;
            if (now.id, now.epoch) != (manifest.id, self.epoch) {
                return Err(error!(Stale, "the store has begun a new epoch"));
            }
            *manifest = now;
        }
        if let (Some(chunk), None) = (manifest.chunks.get(number), self.open[number].get()) {
            let open = |&replica: &crate::manifest::Replica| {
                Ok((replica.node, self.registry.client.open(&manifest.region_of(replica))?))
            };
            let replicas =
                chunk.replicas.iter().map(open).collect::<Result<_>>().map_err(broken)?;
            // A node that has restarted since the epoch began has lost what led to its records.
            self.board.as_ref().map_or(Ok(()), |board| board.look())?;
            self.adopt(number, Chunk { size: chunk.size, replicas });
        }
        Ok(self.open[number].get())
    }

    /// Takes a chunk that is open already.
    pub fn adopt(&self, number: usize, chunk: Chunk) {
        self.open[number].get_or_init(|| chunk);
    }

    /// Adds writes to every replica.
    pub fn write<'a>(&'a self, batch: &mut Batch<'a>, writes: &[Write<'a>]) -> Result<()> {
        for &(place, offset, bytes) in writes {
            for (node, region) in &self.of(place)?.replicas {
                self.loads.count(*node);
                batch.write(region, place.offset() + offset, bytes);
            }
        }
        Ok(())
    }

    /// Makes writes that have completed last, on all replicas at once.
    pub fn persist(&self, writes: &[Write]) -> Result<()> {
        if !self.is_durable || writes.is_empty() {
            return Ok(());
        }
        let mut by_chunk = BTreeMap::<_, (_, Vec<Range<u64>>)>::new();
        for &(place, offset, bytes) in writes {
            let (chunk, start) = (self.of(place)?, place.offset() + offset);
            let ranges = &mut by_chunk.entry(place.chunk()).or_insert((chunk, vec![])).1;
            ranges.push(start..start + bytes.len() as u64);
        }
        let replicas = by_chunk.values().flat_map(|(chunk, ranges)| {
            chunk.replicas.iter().map(move |(_, region)| (region, ranges))
        });
        let outcomes = at_once(&replicas.collect::<Vec<_>>(), |it| it.0.persist_ranges(it.1));
        outcomes.into_iter().collect::<Result<()>>().map_err(broken)?;
        step!("persist");
        Ok(())
    }

    /// Writes to every replica, and persists that.
    pub fn store(&self, writes: &[Write], step: &'static str) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::new();
        self.write(&mut batch, writes)?;
        run(&mut batch, step)?;
        self.persist(writes)
    }

    /// Up to `len` bytes from the start of a place, on its primary.
    pub fn read(&self, place: Place, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len.min(place.len()) as usize];
        run(Batch::new().read(self.of(place)?.primary(), place.offset(), &mut bytes), "read")?;
        Ok(bytes)
    }
}

/// About how many operations have gone to each node. Counts may be lost, which saves a locked instruction.
pub struct Loads([AtomicU64; MOST_NODES]);

impl Default for Loads {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; MOST_NODES])
    }
}

impl Loads {
    #[inline]
    pub fn count(&self, node: usize) {
        self.add(node, 1);
    }

    #[inline]
    pub fn add(&self, node: usize, count: u64) {
        if let Some(load) = self.0.get(node) {
            load.store(load.load(Ordering::Relaxed).saturating_add(count), Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn of(&self, node: usize) -> u64 {
        self.0[node].load(Ordering::Relaxed)
    }

    pub fn any(&self) -> bool {
        (0..MOST_NODES).any(|node| self.of(node) > 0)
    }

    /// The counts that are not 0, which start again.
    pub fn take(&self) -> Vec<(usize, u64)> {
        let counted = (0..MOST_NODES).filter(|&node| self.of(node) > 0);
        counted.map(|node| (node, self.0[node].swap(0, Ordering::Relaxed))).collect()
    }

    /// Keeps most of each count, so that they follow recent use.
    pub fn fade(&self) {
        self.take().into_iter().for_each(|(node, count)| self.add(node, count - count.div_ceil(8)));
    }
}

/// Cuts a buffer, which keeps its memory between calls, into parts of these lengths.
pub fn carve(buffer: &mut Vec<u8>, lens: impl Iterator<Item = usize> + Clone) -> Vec<&mut [u8]> {
    let total = lens.clone().sum();
    if buffer.len() < total {
        buffer.resize(total, 0);
    }
    let mut rest = &mut buffer[..];
    lens.map(|len| rest.split_off_mut(..len).expect("the buffer holds all parts")).collect()
}

/// Lends this thread's buffer. A large one is not kept.
pub fn with_buffer<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    thread_local!(static BUFFER: std::cell::Cell<Vec<u8>> = const { std::cell::Cell::new(Vec::new()) });
    let mut buffer = BUFFER.try_with(std::cell::Cell::take).unwrap_or_default();
    let outcome = work(&mut buffer);
    if buffer.capacity() <= 1 << 20 {
        let _ = BUFFER.try_with(|kept| kept.set(buffer));
    }
    outcome
}
