//! The public handle.

use std::path::Path;
use std::{fmt, fs};

use yonder::{Client, Error, Region, RegionOptions, Result, error};

use crate::OramOptions;
use crate::engine::Engine;
use crate::file::StateFile;
use crate::holder::Remote;
use crate::shape::Shape;
use crate::state::State;
use crate::tree::check_stamp;

/// Numbered blocks of one size, in a region and a private file of state. One client has it open at
/// a time.
///
/// A read or write that fails changes no block, and can be repeated. If the holder has altered, moved
/// or replayed any bytes that a call reads, it fails with [`Conflict`](yonder::ErrorKind::Conflict).
///
/// Dropping it saves it, but cannot report a failure: call [`save`](Self::save) first. If that last
/// save fails or the process dies, the next opening returns to the save before.
pub struct Oram {
    engine: Engine<Remote>,
    options: OramOptions,
    one_sided_reads: u64,
    was_recovered: bool,
}

/// What an [`Oram`] has done since it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The paths that it has read and written back.
    pub full_accesses: u64,
    /// The reads that took no full access.
    pub one_sided_reads: u64,
    /// The blocks in the stash now. After a failed call they can include a whole path's.
    pub stashed_blocks: usize,
}

impl Oram {
    /// Creates a region, which must have a name, and a file at `path`, for `blocks` blocks of
    /// `block_size` zeros. Neither may exist. The file holds the key, and is all that opens the region.
    pub fn create(
        client: &Client,
        path: impl AsRef<Path>,
        region: &RegionOptions,
        blocks: u64,
        block_size: usize,
        options: &OramOptions,
    ) -> Result<Self> {
        let path = path.as_ref();
        let created = options.check().and(Shape::new(blocks, block_size)).and_then(|shape| {
            let file = StateFile::create(path)?;
            create_engine(client, file, region, shape, options)
                .inspect_err(|_| drop(fs::remove_file(path)))
        });
        created
            .map(|engine| Self::new(engine, options, false))
            .map_err(|cause| cause.context(format_args!("cannot create the ORAM {path:?}")))
    }

    /// Opens the ORAM whose state is at `path`, as of its last save.
    ///
    /// It fails with [`Busy`](yonder::ErrorKind::Busy) while the ORAM is open, and with
    /// [`Stale`](yonder::ErrorKind::Stale) for a copy of the file from before the last opening or save.
    pub fn open(client: &Client, path: impl AsRef<Path>, options: &OramOptions) -> Result<Self> {
        let path = path.as_ref();
        let opened = options.check().and_then(|()| {
            let file = StateFile::open(path)?;
            let state = State::read(file.reader())?;
            let (holder, was_left_open) = (claim(client, &state)?, state.is_open);
            let engine = Engine::open(state, holder, file, options.stash_limit)?;
            Ok(Self::new(engine, options, was_left_open))
        });
        opened.map_err(|cause| {
            cause.uncertain(false).context(format_args!("cannot open the ORAM {path:?}"))
        })
    }

    fn new(engine: Engine<Remote>, options: &OramOptions, was_recovered: bool) -> Self {
        Self { engine, options: options.clone(), one_sided_reads: 0, was_recovered }
    }

    /// Fills `into`, which must be of the block size, with a block.
    pub fn read(&mut self, block: u64, into: &mut [u8]) -> Result<()> {
        let read = self.begin(block, into.len()).and_then(|share| {
            if !self.engine.random.chance(share)? {
                return self.engine.read(block as usize, into);
            }
            self.engine.read_one_sided(block as usize, into).map(|()| self.one_sided_reads += 1)
        });
        read.map_err(|cause| self.failure("read", cause.uncertain(false)))
    }

    /// Sets a block to `from`, which must be of the block size.
    pub fn write(&mut self, block: u64, from: &[u8]) -> Result<()> {
        let written =
            self.begin(block, from.len()).and_then(|_| self.engine.write(block as usize, from));
        written.map_err(|cause| self.failure("write", cause.uncertain(false)))
    }

    /// Makes every write so far outlast this process, all in one step. If the region is durable,
    /// they outlast its nodes too.
    pub fn save(&mut self) -> Result<()> {
        self.engine.save(true).map_err(|cause| self.failure("save", cause))
    }

    /// Goes on through another client of the tenant, with no write lost, once the former client has
    /// been fenced or its daemon has stopped.
    pub fn reconnect(&mut self, client: &Client) -> Result<()> {
        let holder = claim(client, &self.engine.state);
        self.engine.tree.holder = holder.map_err(|cause| self.failure("reconnect", cause))?;
        Ok(())
    }

    /// How many blocks it has.
    pub fn blocks(&self) -> u64 {
        self.engine.state.shape.blocks as u64
    }

    /// The bytes of each.
    pub fn block_size(&self) -> usize {
        self.engine.state.shape.block_size
    }

    /// Its region, as for moving it.
    pub fn region(&self) -> &Region {
        &self.engine.tree.holder.region
    }

    /// Whether its last user ended without a final save, so that any writes after that user's last
    /// [`save`](Self::save) have been undone.
    pub fn was_recovered(&self) -> bool {
        self.was_recovered
    }

    /// What it has done since it was opened.
    pub fn stats(&self) -> Stats {
        Stats {
            full_accesses: self.engine.full_accesses,
            one_sided_reads: self.one_sided_reads,
            stashed_blocks: self.engine.state.positions.stash().len(),
        }
    }

    /// Checks a call, and returns the share of reads that may be one-sided now. Writes ask too, or
    /// the holder could tell them from reads by its being asked.
    fn begin(&mut self, block: u64, len: usize) -> Result<f64> {
        let (blocks, block_size) = (self.blocks(), self.block_size());
        if block >= blocks {
            return Err(error!(OutOfRange, "block {block} is out of range: there are {blocks}"));
        }
        if len != block_size {
            return Err(error!(InvalidInput, "a block has {block_size} bytes, not {len}"));
        }
        // This can take long, so it comes before the look at the links.
        self.engine.finish()?;
        let OramOptions { one_sided_share: share, one_sided_over_tcp, .. } = self.options;
        let region = &self.engine.tree.holder.region;
        let is_allowed = share > 0.0 && (one_sided_over_tcp || hides_reads(region));
        Ok(if is_allowed { share } else { 0.0 })
    }

    /// It names no block, since errors end up in logs.
    fn failure(&self, verb: &str, cause: Error) -> Error {
        cause.context(format_args!("cannot {verb} the ORAM {:?}", self.engine.file.path()))
    }
}

/// Whether its holders' CPUs take no part in a read. A region can move, so this is asked for each.
fn hides_reads(region: &yonder::Region) -> bool {
    use yonder::LinkKind::{Shm, Verbs};
    let hides = |run: &yonder::Placement| matches!(run.link, Some(Shm | Verbs));
    region.is_mapped() || region.known_placement().iter().all(hides)
}

impl Drop for Oram {
    fn drop(&mut self) {
        let _ = self.engine.save(false);
    }
}

impl fmt::Debug for Oram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Oram")
            .field("path", &self.engine.file.path())
            .field("region", self.region())
            .finish_non_exhaustive()
    }
}

/// Frees the region again if it fails.
fn create_engine(
    client: &Client,
    file: StateFile,
    region: &RegionOptions,
    shape: Shape,
    options: &OramOptions,
) -> Result<Engine<Remote>> {
    let region = client.create_with(shape.region_size(), region)?;
    let name = region.name().ok_or_else(|| error!(InvalidInput, "its region needs a name"))?;
    let engine = State::new(shape, name).and_then(|state| {
        let holder = Remote::claim(client, region.clone(), state.id)?;
        Engine::create(state, holder, file, options.stash_limit)
    });
    engine.map_err(|cause| cause.uncertain(region.free().is_err()))
}

/// Opens and locks the state's region, if that is the one that it was saved with.
fn claim(client: &Client, state: &State) -> Result<Remote> {
    let region = client.open(&state.region)?;
    let (size, expected) = (region.size(), state.shape.region_size());
    if size != expected {
        return Err(error!(
            Conflict,
            "the region is not this ORAM's: it has {size} bytes, not {expected}"
        ));
    }
    let mut holder = Remote::claim(client, region, state.id)?;
    check_stamp(&mut holder, state.id, state.generation).map(|()| holder)
}
