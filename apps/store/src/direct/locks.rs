//! The lock in each entry of the index. It names its holder, who is fenced before it is broken.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use yonder::{Backoff, Batch, Result, error};

use super::Direct;
use super::board::{ENTRY_LEN, Entry, LOCK, NUMBER};
use crate::chunks::run;
use crate::moment::Moment;

const COUNT_BITS: u32 = 24;
/// After this long under one holder, a waiter looks whether that has ended.
const SUSPICION: Duration = Duration::from_millis(50);
/// After this long it fences the holder anyway.
const LONGEST_HOLD: Duration = Duration::from_secs(3);

/// An entry whose lock this client holds.
pub struct Held {
    pub index: u64,
    pub entry: Entry,
    /// Higher than that of any earlier holder, so no two records of a key tie.
    pub number: u64,
}

impl Direct {
    /// Takes each entry's lock if that is as expected, or else says who has it.
    pub(super) fn try_locks(&self, wanted: &[(u64, u64)]) -> Result<Vec<Result<Held, u64>>> {
        let count = self.last_lock.fetch_add(1, Relaxed) % (1 << COUNT_BITS);
        let (board, own) =
            (&self.ground.board.region, self.ground.user.number << COUNT_BITS | count);
        let (mut seen, mut batch) = (vec![(0, 0, [0; ENTRY_LEN]); wanted.len()], Batch::ordered());
        for (&(index, expected), (holder, number, entry)) in wanted.iter().zip(&mut seen) {
            let at = self.layout.entry(index);
            batch.compare_swap(board, at + LOCK, expected, own, holder);
            batch.fetch_add(board, at + NUMBER, 1, number).read(board, at, entry);
        }
        run(&mut batch, "lock")?;
        let outcome =
            |(&(index, expected), (holder, number, entry)): (_, (u64, u64, [u8; ENTRY_LEN]))| {
                let held = Held { index, entry: Entry::decode(&entry), number: number + 1 };
                if holder == expected { Ok(held) } else { Err(holder) }
            };
        Ok(wanted.iter().zip(seen).map(outcome).collect())
    }

    pub(super) fn unlock(&self, indexes: impl Iterator<Item = u64>) -> Result<()> {
        let mut batch = Batch::new();
        for index in indexes {
            batch.write(&self.ground.board.region, self.layout.entry(index) + LOCK, &[0; 8]);
        }
        run(&mut batch, "unlock")
    }

    /// Returns once `holder` no longer has the lock, with its work finished or never begun.
    pub(super) fn outwait(&self, (index, holder): (u64, u64), deadline: Moment) -> Result<()> {
        let (suspect_from, fence_from) = (Moment::after(SUSPICION), Moment::after(LONGEST_HOLD));
        let mut backoff = Backoff::new(Duration::MAX);
        while self.entry(index)?.lock == holder {
            self.ground.board.check()?;
            if deadline.has_passed() {
                return Err(error!(Busy, "a client that is paused holds the key's lock"));
            }
            if suspect_from.has_passed() && self.is_fenced(holder >> COUNT_BITS, fence_from)? {
                return self.break_lock(index, holder);
            }
            backoff.pause()?;
        }
        Ok(())
    }

    fn is_fenced(&self, number: u64, fence_from: Moment) -> Result<bool> {
        let registry = &self.ground.registry;
        if number == self.ground.user.number && !fence_from.has_passed() {
            return Ok(false);
        }
        let Some(user) = registry.users()?.into_iter().find(|user| user.number == number) else {
            // It has been struck off, unless the directory has lost its records.
            return Ok(registry
                .manifest()?
                .is_some_and(|it| it.0.epoch == self.ground.chunks.epoch));
        };
        let has_ended = || registry.client.watch(user.client)?.wait_within(SUSPICION);
        let is_due = fence_from.has_passed() || has_ended().is_ok();
        Ok(is_due && registry.fence(user.client, Duration::from_secs(1)).is_ok())
    }

    fn break_lock(&self, index: u64, holder: u64) -> Result<()> {
        for held in self.try_locks(&[(index, holder)])?.into_iter().flatten() {
            self.replay(&held)?;
            self.unlock([index].into_iter())?;
        }
        Ok(())
    }
}
