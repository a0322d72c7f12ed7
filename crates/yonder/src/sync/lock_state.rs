//! One lock at its home, as a state machine that does no I/O.
//!
//! The lock's word holds the holder's seat, a flag, and a count of grants. While the flag is clear,
//! clients take and release the lock with one atomic each. A client that finds it held asks the
//! warden, which sets the flag. From then on every such atomic fails, so the word is the warden's
//! alone, and a release cannot slip past a waiter.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use yonder_fabric::{Result, error};

use super::pleas::Verdict;
use crate::ClientId;

const SEAT: u64 = 0xffff;
pub const FLAG: u64 = 1 << 16;
pub const COUNT_SHIFT: u32 = 17;
const USED_UP: u64 = 1 << 63;
/// A word with none of these bits can be taken.
pub const TAKEN: u64 = SEAT | FLAG | USED_UP;

/// What taking a free lock adds to its word.
pub fn taking(seat: u16) -> u64 {
    (1 << COUNT_SHIFT) + u64::from(seat)
}

/// The word once its holder has let go.
pub fn released(word: u64) -> u64 {
    word & !(SEAT | FLAG)
}

/// `W` is whatever stands for a call that awaits its answer.
pub struct LockState<W> {
    seats: BTreeSet<u16>,
    last_seat: u16,
    queue: VecDeque<(u16, W)>,
    /// Told to each new holder, until one has released the lock in good order.
    dead_holder: Option<ClientId>,
    pub answers: Vec<(W, Result<Verdict>)>,
}

impl<W> Default for LockState<W> {
    fn default() -> Self {
        Self {
            seats: BTreeSet::new(),
            last_seat: 0,
            queue: VecDeque::new(),
            dead_holder: None,
            answers: vec![],
        }
    }
}

impl<W> LockState<W> {
    /// A lock that is made anew, perhaps after its last user had died with it.
    pub fn after(word: &AtomicU64, dead_holder: Option<ClientId>) -> Self {
        word.store(if dead_holder.is_some() { FLAG } else { 0 }, SeqCst);
        Self { dead_holder, ..Self::default() }
    }

    pub fn dead_holder(&self) -> Option<ClientId> {
        self.dead_holder
    }

    /// Numbers come round again as late as possible, because a late atomic may still bear an old one.
    pub fn join(&mut self) -> Result<u16> {
        let later = (1..=u16::MAX).map(|step| self.last_seat.wrapping_add(step));
        let free = later.into_iter().find(|seat| *seat != 0 && !self.seats.contains(seat));
        self.last_seat = free.ok_or_else(|| error!(Busy, "a lock can have {SEAT} users"))?;
        self.seats.insert(self.last_seat);
        Ok(self.last_seat)
    }

    pub fn is_unused(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    pub fn acquire(&mut self, word: &AtomicU64, seat: u16, wait: bool, waiter: W) {
        self.dequeue(seat);
        let found = word.fetch_or(FLAG, SeqCst);
        // A seat that has gone can be in the word only by an atomic that its client had given up on.
        let is_held = found as u16 != seat && self.seats.contains(&(found as u16));
        if is_held && !wait {
            self.answers.push((waiter, Ok(Verdict::Done)));
        } else {
            self.queue.push_back((seat, waiter));
        }
        self.settle(word, if is_held { found } else { released(found) });
    }

    pub fn release(&mut self, word: &AtomicU64, seat: u16) -> Result<Verdict> {
        let found = word.fetch_or(FLAG, SeqCst);
        let is_holder = found as u16 == seat;
        self.dead_holder.take_if(|_| is_holder);
        self.settle(word, if is_holder { released(found) } else { found });
        is_holder
            .then_some(Verdict::Done)
            .ok_or_else(|| error!(NotHolder, "this client does not hold it"))
    }

    /// Takes a seat out of the queue. If it holds the lock it still does.
    pub fn dequeue(&mut self, seat: u16) {
        let place = self.queue.iter().position(|waiting| waiting.0 == seat);
        let waiter = place.and_then(|place| self.queue.remove(place));
        self.answers.extend(
            waiter.map(|(_, waiter)| (waiter, Err(error!(TimedOut, "the wait was given up")))),
        );
    }

    /// Removes a seat. One whose client has `died` must have been fenced.
    pub fn leave(&mut self, word: &AtomicU64, seat: u16, died: Option<ClientId>) {
        self.dequeue(seat);
        self.seats.remove(&seat);
        let found = word.fetch_or(FLAG, SeqCst);
        let is_holder = found as u16 == seat;
        self.dead_holder = died.filter(|_| is_holder).or(self.dead_holder);
        self.settle(word, if is_holder { released(found) } else { found });
    }

    /// Grants the lock if `value` has no holder, and stores the word, whose flag must be set.
    fn settle(&mut self, word: &AtomicU64, mut value: u64) {
        value &= !FLAG;
        while value & SEAT == 0
            && let Some((seat, waiter)) = self.queue.pop_front()
        {
            if value & USED_UP != 0 {
                self.answers.push((
                    waiter,
                    Err(error!(Busy, "its fencing numbers are used up; close all its handles")),
                ));
                continue;
            }
            value += taking(seat);
            self.answers.push((
                waiter,
                Ok(Verdict::Granted { word: value, dead_holder: self.dead_holder }),
            ));
        }
        let must_ask = !self.queue.is_empty() || self.dead_holder.is_some();
        word.store(value | if must_ask { FLAG } else { 0 }, SeqCst);
    }
}

#[cfg(test)]
mod tests;
