//! Handing out places, and taking them back. A place is reused only once its record is erased on every
//! replica's disk, so no recovery can find a record in what has become another's value.

use parking_lot::{Mutex, MutexGuard};
use yonder::{Batch, Error, Result};

use super::free::Free;
use super::keeper::{Keeper, SMALLEST_CHUNK};
use crate::chunks::{Chunks, Write, broken};
use crate::cursors::Cursor;
use crate::place::{GRANULE, Place, room_for};
use crate::record::{HEADER_LEN, ID, SEAL};
use crate::wire::{Size, nonsense};
use crate::{MAX_KEY_LEN, MAX_VALUE_LEN};

/// What only deletions may take.
const RESERVE: u64 = 256 << 10;

pub struct Heap {
    pub chunks: Chunks,
    /// Whether every user of earlier epochs has been fenced. Until then no older chunk is written to.
    pub is_settled: bool,
    /// The first chunk that may be.
    first_usable: usize,
    pub keeper: Mutex<Keeper>,
    free: Mutex<Free>,
    due: Mutex<Due>,
    collecting: Mutex<()>,
    failure: Mutex<Option<Error>>,
}

#[derive(Default)]
struct Due {
    seals: Vec<Cursor>,
    retired: Vec<Place>,
}

impl Heap {
    /// `frozen` counts the chunks that an earlier user may still write.
    pub fn new(keeper: Keeper, chunks: Chunks, free: Free, frozen: Option<usize>) -> Self {
        let (due, collecting, failure) = Default::default();
        let (is_settled, first_usable) = (frozen.is_none(), frozen.unwrap_or(0));
        let (keeper, free) = (Mutex::new(keeper), Mutex::new(free));
        Self { chunks, is_settled, first_usable, keeper, free, due, collecting, failure }
    }

    /// Ends the epoch.
    pub fn fail(&self, cause: &Error) {
        self.failure.lock().get_or_insert_with(|| broken(cause.clone().uncertain(false)));
    }

    pub fn check(&self) -> Result<()> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    pub fn used(&self) -> u64 {
        let capacity = self.keeper.lock().manifest.capacity();
        capacity.saturating_sub(self.free.lock().bytes)
    }

    /// From one to `count` places, each with its primary's node. They go where the load is least.
    pub fn take(&self, size: Size, count: u32) -> Result<Vec<(Place, usize)>> {
        let longest = room_for(HEADER_LEN + MAX_KEY_LEN + MAX_VALUE_LEN);
        if !(1..=longest).contains(&size.len) || !size.len.is_multiple_of(GRANULE) {
            return Err(nonsense());
        }
        let take = || Some(self.take_free(size, count.clamp(1, 4096))).filter(|it| !it.is_empty());
        if let Some(places) = take() {
            return Ok(places);
        }
        drop(self.collect()?);
        let mut keeper = self.keeper.lock();
        loop {
            match take() {
                Some(places) => return Ok(places),
                None => self.grow(&mut keeper, size.len + RESERVE)?,
            }
        }
    }

    fn take_free(&self, size: Size, count: u32) -> Vec<(Place, usize)> {
        let (mut free, loads) = (self.free.lock(), &self.chunks.loads);
        let least = size.len + if size.is_for_deletion { 0 } else { RESERVE };
        let take = |_| {
            let taken =
                (free.bytes >= least).then(|| free.take(size.len, |node| loads.of(node)))??;
            loads.count(taken.1);
            Some(taken)
        };
        (0..count).map_while(take).collect()
    }

    /// Each chunk adds a quarter, so that chunks stay few and little lies unused.
    fn grow(&self, keeper: &mut Keeper, least: u64) -> Result<()> {
        self.check()?;
        let number = keeper.manifest.chunks.len();
        let chunk =
            keeper.add_chunk(least, (keeper.manifest.capacity() / 4).max(SMALLEST_CHUNK))?;
        keeper.publish().map_err(broken).inspect_err(|cause| self.fail(cause))?;
        let (size, leader) = (chunk.size, chunk.replicas[0].0);
        self.chunks.adopt(number, chunk);
        self.free.lock().add_chunk((number, size), leader, &[]);
        step!("grow");
        Ok(())
    }

    /// For places that nothing was written to.
    pub fn give_back(&self, places: impl IntoIterator<Item = Place>) {
        let mut free = self.free.lock();
        places
            .into_iter()
            .filter(|it| it.chunk() >= self.first_usable)
            .for_each(|it| free.give(it));
    }

    pub fn retire(&self, places: impl IntoIterator<Item = Place>) {
        self.due.lock().retired.extend(places);
    }

    /// Has a committed record marked as such, so that a recovery can tell damage from an unfinished write.
    pub fn seal(&self, cursor: Cursor) {
        if self.chunks.is_durable {
            self.due.lock().seals.push(cursor);
        }
    }

    /// Seals and erases what is due. Nothing more is reused while the guard lives.
    pub fn collect(&self) -> Result<MutexGuard<'_, ()>> {
        let collecting = self.collecting.lock();
        self.check()?;
        let Due { seals, retired } = std::mem::take(&mut *self.due.lock());
        self.seal_and_erase(&seals, &retired).inspect_err(|cause| self.fail(cause))?;
        // A few at a time, so that nobody waits long for a place.
        retired.chunks(256).for_each(|places| self.give_back(places.iter().copied()));
        Ok(collecting)
    }

    fn seal_and_erase(&self, seals: &[Cursor], retired: &[Place]) -> Result<()> {
        let (salt, marked) = (self.chunks.salt, if self.chunks.is_durable { retired } else { &[] });
        let seals = seals.iter().map(|it| (it.place, SEAL, salt.seal(it.place, it.id)));
        let words = seals.chain(marked.iter().map(|&place| (place, ID, salt.erasing(place))));
        let words: Vec<_> = words.map(|it| (it.0, it.1, it.2.to_le_bytes())).collect();
        self.chunks
            .store(&words.iter().map(|it| (it.0, it.1, &it.2[..])).collect::<Vec<_>>(), "erase")?;
        let (cleared, mut batch): (Vec<Write>, _) =
            (retired.iter().map(|&it| (it, ID, &[0; 8][..])).collect(), Batch::new());
        self.chunks.write(&mut batch, &cleared)?;
        batch.run().map_err(broken)
    }
}
