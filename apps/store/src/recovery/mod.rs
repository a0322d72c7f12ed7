//! Beginning an epoch, which is the one answer to every failure and every change of nodes.
//!
//! The server ends the last epoch, reads every replica, and keeps each key's highest record. One that
//! was acknowledged is on all replicas, so any one of them is enough. One that was not may be kept too,
//! and is then first copied to them all.

mod ending;
mod repair;
mod replicas;
mod scan;

use std::collections::HashMap;
use std::sync::Arc;

use yonder::{ClientId, Error, ErrorKind, Result, error};

use crate::board::Board;
use crate::central::Coordinator;
use crate::chunks::{Chunk, Chunks};
use crate::cursors::Cursor;
use crate::direct::board::{self as index, Entry};
use crate::manifest::Design;
use crate::place::Place;
use crate::record::{Header, LINK};
use crate::sep::{BOARD_LEN, Links, Metadata};
use crate::server::{Epoch, Free, Heap, Keeper, Role, SMALLEST_CHUNK};

/// Each key's newest record.
pub type Contents = HashMap<Box<[u8]>, Kept>;

#[derive(Clone, Copy)]
pub struct Kept {
    pub place: Place,
    pub header: Header,
    /// The replicas that have it whole, and those that have it sealed, as bits.
    whole: u32,
    sealed: u32,
}

impl Kept {
    pub fn cursor(&self) -> Cursor {
        Cursor { place: self.place, id: self.header.id, number: self.header.stamp.1 }
    }
}

#[derive(Clone, Copy)]
pub struct Terms {
    pub accept_loss: bool,
    /// The room that a client of a direct store has asked for.
    pub wanted: u64,
    pub cache: u64,
}

/// What a recovery has made of the store.
struct Recovered {
    chunks: Vec<Chunk>,
    contents: Contents,
    free: Free,
    frozen: Option<usize>,
    unfenced: Vec<ClientId>,
}

pub fn recover(mut keeper: Keeper, terms: Terms) -> Result<Epoch> {
    let started = std::time::Instant::now();
    let opened = restore(&mut keeper, terms).and_then(|mut recovered| {
        let board = furnish(&mut keeper, &mut recovered, terms)?;
        let service = keeper.registry.client.serve_with(&yonder::ServiceOptions::new())?;
        keeper.manifest.server =
            Some([service.address().to_bytes(), keeper.registry.client.id().to_bytes()]);
        keeper.announce().map(|()| (recovered, board, service))
    });
    let (recovered, board, service) = opened.inspect_err(|cause| tell_users(&mut keeper, cause))?;
    let Recovered { chunks: open, contents, free, frozen, unfenced } = recovered;
    let (registry, manifest) = (keeper.registry.clone(), keeper.manifest.clone());
    let (design, epoch, keys, took) =
        (manifest.design, manifest.epoch, contents.len(), started.elapsed());
    tracing::info!(store = manifest.name, epoch, keys, ?took, "the store is open");
    manifest.trouble.iter().for_each(|trouble| tracing::warn!("{trouble}"));
    let chunks = Chunks::new(registry.clone(), manifest, None);
    open.into_iter().enumerate().for_each(|(number, chunk)| chunks.adopt(number, chunk));
    let heap = Arc::new(Heap::new(keeper, chunks, free, frozen));
    let role = match design {
        Design::Sep => Role::Sep(Metadata::new(heap.clone(), contents)),
        Design::Central => Role::Central(Coordinator::new(heap.clone(), contents, terms.cache)),
        Design::Direct => Role::Direct,
    };
    Ok(Epoch { registry, service, board, heap, role, unfenced })
}

/// The directory's manifest is changed, and not the keeper's, which may be half made.
fn tell_users(keeper: &mut Keeper, cause: &Error) {
    if let Ok(Some((mut manifest, version))) = keeper.registry.manifest()
        && Some(version) == keeper.version
        && manifest.server.is_none()
    {
        let trouble = format!("it cannot recover: {}", cause.message());
        manifest.trouble = Some(format!("{trouble:.1000}"));
        keeper.manifest = manifest;
        let _ = keeper.announce();
    }
}

/// Ends the last epoch, and leaves every chunk with its replicas, all alike.
fn restore(keeper: &mut Keeper, terms: Terms) -> Result<Recovered> {
    let ending::Ended { unfenced, regions } = ending::end_epoch(keeper, terms.accept_loss)?;
    if !terms.accept_loss {
        // A successor's copies are newer too, and then the manifest cannot be written.
        keeper.check_history(&regions).or_else(|cause| keeper.announce().and(Err(cause)))?;
    }
    let mut chunks = replicas::open(keeper, terms.accept_loss)?;
    let mut findings = scan::scan(&keeper.manifest, &chunks)?;
    findings.check(&keeper.manifest, terms.accept_loss)?;
    step!("scan");
    // A replica that misses what is erased next must not come back.
    keeper.publish()?;
    step!("drop");
    ending::free_strays(keeper, &regions)?;
    repair::repair(&keeper.manifest, &chunks, &mut findings, unfenced.is_empty())?;
    let frozen = (!unfenced.is_empty()).then_some(chunks.len());
    let dropped = replicas::complete(keeper, &mut chunks)?;
    keeper.publish()?;
    step!("copy");
    ending::free_strays(keeper, &dropped)?;

    let (contents, mut free) = (findings.contents, Free::default());
    let mut used: Vec<_> = contents.values().map(|kept| kept.place).collect();
    used.sort();
    for (number, chunk) in chunks.iter().enumerate().skip(frozen.unwrap_or(0)) {
        let [from, to] =
            [number, number + 1].map(|it| used.partition_point(|place| place.chunk() < it));
        free.add_chunk((number, chunk.size), chunk.replicas[0].0, &used[from..to]);
    }
    Ok(Recovered { chunks, contents, free, frozen, unfenced })
}

/// Makes room for new records, and what leads to the old.
fn furnish(keeper: &mut Keeper, recovered: &mut Recovered, terms: Terms) -> Result<Board> {
    let board = match keeper.manifest.design {
        Design::Direct => furnish_direct(keeper, recovered, terms.wanted)?,
        design => {
            // A node that leads no chunk could take no share of the load.
            let is_idle = |keeper: &Keeper| {
                keeper.hosts.iter().any(|&it| keeper.manifest.bytes_led_by(it) == 0)
            };
            for _ in 0..keeper.hosts.len() {
                if is_idle(keeper) {
                    let share = keeper.manifest.capacity() / (2 * keeper.hosts.len() as u64);
                    grow(keeper, recovered, 1, share.max(SMALLEST_CHUNK))?;
                }
            }
            if design == Design::Sep {
                open_links(Links(keeper.manifest.epoch), recovered)?;
            }
            create_board(keeper, if design == Design::Sep { BOARD_LEN } else { 0 })?
        }
    };
    // The board vouches for the nodes' present lives, so all this must have been done in those.
    let regions = recovered.chunks.iter().flat_map(|chunk| &chunk.replicas);
    regions.into_iter().try_for_each(|(_, region)| region.read(0, &mut [0]))?;
    step!("furnish");
    Ok(board)
}

/// False if there is no room.
fn grow(keeper: &mut Keeper, recovered: &mut Recovered, least: u64, wanted: u64) -> Result<bool> {
    let chunk = match keeper.add_chunk(least, wanted) {
        Err(cause) if cause.kind() == ErrorKind::OutOfMemory && !recovered.chunks.is_empty() => {
            keeper.manifest.trouble = Some(format!("{:.1000}", cause.to_string()));
            return Ok(false);
        }
        chunk => chunk?,
    };
    keeper.publish()?;
    recovered.free.add_chunk((recovered.chunks.len(), chunk.size), chunk.replicas[0].0, &[]);
    recovered.chunks.push(chunk);
    Ok(true)
}

fn create_board(keeper: &Keeper, len: u64) -> Result<Board> {
    let manifest = &keeper.manifest;
    let is_used = |node: &usize| manifest.bytes_on(*node) > 0;
    let nodes: Vec<_> = (0..manifest.nodes.len()).filter(is_used).collect();
    Board::create(&keeper.registry.client, manifest, &nodes, len)
}

/// Makes each record the end of its chain.
fn open_links(links: Links, Recovered { chunks, contents, .. }: &Recovered) -> Result<()> {
    let open = |kept: &Kept| {
        ((kept.place.chunk(), 0), kept.place.offset() + LINK, links.open(kept.cursor()))
    };
    repair::write_words(chunks, contents.values().map(open).collect(), false)
}

/// Gives each key a redo space, which fills the holes that the last ones left, and writes the index.
fn furnish_direct(keeper: &mut Keeper, recovered: &mut Recovered, wanted: u64) -> Result<Board> {
    let (salt, epoch) = (keeper.manifest.salt(), keeper.manifest.epoch);
    let entry = |(key, kept): (&[u8], &Kept)| {
        let (hash, check) = index::hashes(salt, epoch, key);
        let redo = recovered.free.take(kept.place.len(), |_| 0).unwrap_or_default().0;
        Entry { hash, check, lock: 0, committed: kept.place, redo }
    };
    let entries: Vec<_> = recovered.contents.iter().map(|it| (&**it.0, it.1)).map(entry).collect();
    let wanted = wanted.min(4 * crate::MAX_VALUE_LEN as u64);
    // Each recovery stops the store, so it doubles.
    let goal = keeper.manifest.capacity().max(8 * SMALLEST_CHUNK);
    let room = |free: &Free| free.runs().map(Place::len).filter(|&len| len >= wanted).sum::<u64>();
    if room(&recovered.free) < (keeper.manifest.capacity() / 3).max(1) {
        let (hosts, mut has_room) = (keeper.hosts.len() as u64, true);
        for least in (0..hosts).map(|count| if count == 0 { wanted } else { 1 }) {
            has_room = has_room && grow(keeper, recovered, least, goal / hosts)?;
        }
    }
    let mut failure = error!(OutOfMemory, "there is no room for the index");
    for sparseness in [4.0, 2.0, 1.25] {
        let bytes = index::build(&entries, sparseness, recovered.free.runs().collect())?;
        match create_board(keeper, bytes.len() as u64) {
            Err(cause) if matches!(cause.kind(), ErrorKind::OutOfMemory | ErrorKind::OverQuota) => {
                keeper.manifest.trouble =
                    Some(format!("the store is full: {:.1000}", cause.to_string()));
                failure = cause;
            }
            board => return board.and_then(|board| board.region.write(0, &bytes).map(|()| board)),
        }
    }
    Err(failure)
}
