//! The partitions that one server holds, and the memory limit that they share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::clock::Now;
use crate::commands::{self, Access, Rules};
use crate::counters::Counters;
use crate::protocol::{Op, Request};
use crate::store::{Lost, Partition, Sweep};

/// Evicting starts this part of the limit early, and a write sweeps at most so many times its size. So
/// a run of items that must be spared is spread over many writes.
const HEADROOM: usize = 64;
/// How many times its size a write sweeps to close gaps.
const COMPACTION: usize = 16;
/// The part of its load that a partition forgets each second.
pub const LOAD_SECONDS: u64 = 10;

pub struct Shelf {
    slots: Box<[Slot]>,
    /// For each partition, when what it would evict first was queued.
    oldest: Box<[AtomicU64]>,
    pub rules: Rules,
    pub limit: usize,
    /// The bytes of one sweep.
    step: usize,
    used: AtomicUsize,
    /// What may be used beyond the limit, for partitions that are arriving.
    allowance: AtomicUsize,
    /// The last flush, which a partition that restarts empty must still heed.
    flush_at: AtomicU32,
    /// Freeing a segment asks the directory, for which no request must wait.
    lost: Mutex<Vec<Partition>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Slot(Mutex<Held>);

#[derive(Default)]
struct Held {
    partition: Option<Partition>,
    /// They stay with the server when the partition leaves.
    seen: Counters,
    /// The partition's footprint and oldest item, as the shelf last noted them.
    noted: (usize, Option<u64>),
}

impl Shelf {
    pub fn new(partitions: usize, limit: usize, largest_item: usize) -> Self {
        Self {
            slots: (0..partitions).map(|_| Slot::default()).collect(),
            oldest: (0..partitions).map(|_| u64::MAX.into()).collect(),
            rules: Rules::new(largest_item),
            limit,
            step: (limit / partitions / 32).clamp(256, 16 << 10),
            used: 0.into(),
            allowance: 0.into(),
            flush_at: 0.into(),
            lost: Mutex::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    pub fn holds(&self, number: usize) -> bool {
        self.slots[number].0.lock().partition.is_some()
    }

    /// Puts a partition in its place, or empties that, and gives what was there.
    pub fn swap(&self, number: usize, partition: Option<Partition>) -> Option<Partition> {
        let mut held = self.slots[number].0.lock();
        let before = std::mem::replace(&mut held.partition, partition);
        self.note(number, &mut held);
        before
    }

    pub fn pending_flush(&self) -> u32 {
        self.flush_at.load(Relaxed)
    }

    pub fn take_lost(&self) -> Vec<Partition> {
        std::mem::take(&mut self.lost.lock())
    }

    /// Works on a partition. `None` if it is not here, or is lost in the attempt.
    #[inline]
    pub fn with<T>(
        &self,
        number: usize,
        now: Now,
        work: impl FnOnce(&mut Access) -> Result<T, Lost>,
    ) -> Option<T> {
        let held = &mut *self.slots[number].0.lock();
        let (partition, seen) = (held.partition.as_mut()?, &mut held.seen);
        let done = work(&mut Access { partition, seen, rules: &self.rules, now });
        let done = done.map_err(|lost| self.lose(number, held, &lost)).ok();
        self.note(number, held);
        done
    }

    #[cold]
    fn lose(&self, number: usize, held: &mut Held, Lost(cause): &Lost) {
        tracing::warn!("partition {number} is lost, and restarts empty: {cause}");
        self.lost.lock().extend(held.partition.take());
    }

    #[inline]
    fn note(&self, number: usize, held: &mut Held) {
        let now = held.partition.as_ref().map_or((0, None), |it| (it.footprint(), it.oldest()));
        if now != held.noted {
            self.used.fetch_add(now.0.wrapping_sub(held.noted.0), Relaxed);
            self.oldest[number].store(now.1.unwrap_or(u64::MAX), Relaxed);
            held.noted = now;
        }
    }

    /// Carries out a request, appends its reply, and gives the bytes that it has stored. `None` if the
    /// partition is not here.
    #[inline]
    pub fn run(
        &self,
        number: usize,
        request: &Request,
        now: Now,
        out: &mut Vec<u8>,
    ) -> Option<usize> {
        let start = out.len();
        let done = self.with(number, now, |access| {
            let (footprint, written) = (access.partition.footprint(), access.partition.written);
            commands::run(access, request, out)?;
            let grown = access.partition.footprint().saturating_sub(footprint);
            self.compact(access, grown * COMPACTION)?;
            Ok((grown, access.partition.written.wrapping_sub(written)))
        });
        if let Op::Flush { date } = request.op {
            self.flush_at.store(date, Relaxed);
        }
        match done {
            None => out.truncate(start),
            Some((0, _)) => {}
            // An item from a server with other limits may be too large to stay.
            Some((grown, _)) => {
                self.make_room(grown, (grown < self.limit / 4 * 3).then_some(number), now)
            }
        }
        done.map(|(_, written)| written)
    }

    /// Closes gaps for about `most` bytes. True if some may be left.
    #[inline]
    fn compact(&self, access: &mut Access, mut most: usize) -> Result<bool, Lost> {
        while most > 0 {
            match access.partition.compact(self.step, access.now, access.seen)? {
                0 => return Ok(false),
                swept => most = most.saturating_sub(swept),
            }
        }
        Ok(true)
    }

    /// Evicts for a write of `grown` bytes, always from the partition with the oldest item. Items that
    /// are spared together are equally old, so partitions then take turns.
    fn make_room(&self, grown: usize, written: Option<usize>, now: Now) {
        let (mut due, mut next) = (grown * HEADROOM, None);
        loop {
            let used = self.used.load(Relaxed).saturating_sub(self.allowance.load(Relaxed));
            if used <= self.limit - if due > 0 { self.limit / HEADROOM } else { 0 } {
                return;
            }
            let first = next.unwrap_or_else(|| fastrand::usize(..self.count()));
            let queued = |&number: &usize| self.oldest[number].load(Relaxed);
            let oldest = (first..self.count()).chain(0..first).min_by_key(queued);
            let Some(number) = oldest.filter(|it| queued(it) != u64::MAX) else { return };
            let kind = if written == Some(number) { Sweep::EvictOthers } else { Sweep::Evict };
            let evict = |it: &mut Access| it.partition.sweep(kind, self.step, now, it.seen);
            due = due.saturating_sub(self.with(number, now, evict).unwrap_or(0));
            next = Some(number + 1);
        }
    }

    /// Lets the limit be exceeded by `bytes`, until [`repay`](Self::repay).
    pub fn allow(&self, bytes: usize) {
        self.allowance.fetch_add(bytes, Relaxed);
    }

    /// Evicts step by step, so that no request has to make room for a whole partition.
    pub fn repay(&self, mut bytes: usize) {
        while bytes > 0 {
            let step = bytes.min(self.step);
            self.allowance.fetch_sub(step, Relaxed);
            self.make_room(step, None, Now::read());
            bytes -= step;
        }
    }

    /// A second's upkeep. It looks for expired items and gaps for up to `budget`, from a random partition on.
    pub fn tend(&self, budget: Duration) {
        let (start, first, now) = (Instant::now(), fastrand::usize(..self.count()), Now::read());
        for number in (first..self.count()).chain(0..first) {
            self.with(number, now, |access| {
                let load = access.partition.load();
                *load -= load.div_ceil(LOAD_SECONDS);
                access.partition.tidy();
                access.partition.catch_up(now)
            });
            let clean = |it: &mut Access| {
                Ok(it.partition.crawl(now, it.seen)? || self.compact(it, self.step)?)
            };
            while start.elapsed() < budget && self.with(number, now, clean) == Some(true) {}
        }
    }

    /// What `look` makes of each partition that is here.
    pub fn survey<T>(&self, mut look: impl FnMut(usize, &mut Partition) -> T) -> Vec<T> {
        let now = Now::read();
        let one = |number| {
            self.with(number, now, |it| {
                it.partition.catch_up(now).map(|()| look(number, it.partition))
            })
        };
        (0..self.count()).filter_map(one).collect()
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The seconds since the oldest item was stored or spared.
    pub fn age(&self, now: Now) -> u64 {
        let queued = self.oldest.iter().map(|oldest| oldest.load(Relaxed)).filter(|&it| it != 0);
        queued.min().map_or(0, |oldest| now.millis().saturating_sub(oldest) / 1000)
    }

    pub fn counters(&self) -> Counters {
        let mut sum = Counters::default();
        self.slots.iter().for_each(|slot| sum.add(&slot.0.lock().seen));
        sum
    }

    pub fn reset_counters(&self) {
        self.slots.iter().for_each(|slot| slot.0.lock().seen = Counters::default());
    }
}
