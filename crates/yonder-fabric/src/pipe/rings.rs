//! A pipe within one host: a ring and a spill area each way, in a file that only its two ends map.
//!
//! A small record travels in its slot, and so moves one cache line. A larger one lies in the spill
//! area, which starts over whenever it is empty and is given back after a burst. Every slot says how
//! many its sender has taken, so room returns with the traffic. Neither end trusts the other.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::peephole::{Glimpse, Peephole};
use super::{Medium, RECORD_LIMIT, frame};
use crate::engine::Interest;
use crate::link::Staging;
use crate::memory::Mapping;
use crate::net::nonsense;
use crate::ring;
use crate::ring_pair::{self, RingPair, Side};
use crate::{Result, error};

pub(super) const SLOTS: usize = 512;
/// Slots that only acknowledgements may take, so that two full rings never wait for each other.
const RESERVED_SLOTS: usize = 32;
pub(super) const INLINE_BYTES: usize = 48;
pub(super) const SPILL_START: usize = (2 * ring::words(SLOTS) * 8).next_multiple_of(1 << 16);
pub(super) const SPILL_BYTES: usize = 1 << 20;
const FILE_BYTES: usize = SPILL_START + 2 * SPILL_BYTES;
/// The part of a spill area that stays resident.
const KEPT_BYTES: usize = 16 << 10;
/// More than the window of an end that keeps to it.
const OVERFLOW_LIMIT: usize = 2 << 20;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Slot {
    /// With 0 it only acknowledges.
    pub len: u32,
    /// How many slots its sender has taken, ever.
    taken: u32,
    /// The record, or else first its offset in the spill area.
    pub bytes: [u8; INLINE_BYTES],
}

/// The descriptors of a new pipe: those of the end that dials, and those of the other.
pub fn pair() -> Result<[[OwnedFd; 2]; 2]> {
    let (_, file) = Mapping::create("yonder-pipe", FILE_BYTES)?;
    let [one, other] = ring_pair::doorbells()?;
    Ok([[crate::Context::context(file.try_clone(), "cannot open a pipe")?, one], [file, other]])
}

pub(super) struct Rings {
    pair: RingPair<SLOTS>,
    spill: Staging,
    /// Where this end's spill area starts in the file, and the other's.
    spill_starts: [usize; 2],
    touched: usize,
    /// Counts of slots, which wrap.
    sent: u32,
    acknowledged: u32,
    taken: u32,
    told: u32,
    /// The slots in flight that have a range in the spill area.
    spilled: VecDeque<u32>,
    /// The spilled bytes that were taken since the other end was last told.
    untold_bytes: usize,
    /// Records that wait for room.
    overflow: VecDeque<Vec<u8>>,
    overflow_bytes: usize,
    /// The other end has gone. What it left in the ring is still taken.
    hung_up: bool,
    peephole: Arc<Peephole>,
}

impl Rings {
    pub fn open([file, doorbell]: [OwnedFd; 2], dialled: bool) -> Result<Self> {
        let memory = Mapping::open(file)?;
        if memory.size() != FILE_BYTES {
            return Err(error!(Incompatible, "the pipe has another layout"));
        }
        let side = if dialled { Side::Dialler } else { Side::Answerer };
        let spill_starts =
            [side as usize, 1 - side as usize].map(|area| SPILL_START + area * SPILL_BYTES);
        let pair = RingPair::new(memory, doorbell, side);
        Ok(Self {
            // SAFETY: the area is whole pages of the file, which the pair keeps mapped.
            spill: unsafe { Staging::new(pair.memory.base().add(spill_starts[0]), SPILL_BYTES) },
            peephole: Peephole::new(pair.memory.clone(), pair.incoming_start()).into(),
            pair,
            spill_starts,
            touched: 0,
            sent: 0,
            acknowledged: 0,
            taken: 0,
            told: 0,
            spilled: VecDeque::new(),
            untold_bytes: 0,
            overflow: VecDeque::new(),
            overflow_bytes: 0,
            hung_up: false,
        })
    }

    /// False if there is no room.
    #[inline]
    fn push(&mut self, parts: &[&[u8]], len: usize) -> bool {
        let room = if len == 0 { SLOTS } else { SLOTS - RESERVED_SLOTS };
        if self.sent.wrapping_sub(self.acknowledged) as usize >= room {
            return false;
        }
        let mut slot = Slot { len: len as u32, taken: self.taken, bytes: [0; INLINE_BYTES] };
        let mut to = slot.bytes.as_mut_ptr();
        if len > INLINE_BYTES {
            let Some(start) = self.spill.take(len) else { return false };
            self.spilled.push_back(self.sent);
            self.touched = self.touched.max(start + len);
            slot.bytes[..4].copy_from_slice(&(start as u32).to_le_bytes());
            to = self.pair.memory.base().wrapping_add(self.spill_starts[0] + start);
        }
        for part in parts {
            // SAFETY: the parts have `len` bytes in all, for which the slot or the range has room.
            unsafe { to.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            to = to.wrapping_add(part.len());
        }
        self.pair.push(&zerocopy::transmute!(slot));
        (self.sent, self.told, self.untold_bytes) = (self.sent.wrapping_add(1), self.taken, 0);
        true
    }

    #[inline]
    fn take(&mut self, slot: &Slot, frames: &mut Vec<u8>) -> io::Result<()> {
        self.count_taken();
        self.acknowledge(slot.taken)?;
        let len = slot.len as usize;
        if len == 0 {
            return Ok(());
        }
        frames.extend_from_slice(&frame::header(0, len));
        if len <= INLINE_BYTES {
            // A copy of constant size is a few instructions.
            frames.extend_from_slice(&slot.bytes);
            frames.truncate(frames.len() - INLINE_BYTES + len);
            return Ok(());
        }
        let start =
            u32::read_from_prefix(&slot.bytes).map_or(0, |(start, _)| u32::from_le(start)) as usize;
        if len > RECORD_LIMIT || start > SPILL_BYTES - len {
            return Err(nonsense("a record outside its ring"));
        }
        frames.reserve(len);
        // SAFETY: the range is inside the mapping, and the room is filled before it is counted.
        unsafe {
            let from = self.pair.memory.base().add(self.spill_starts[1] + start);
            frames.as_mut_ptr().add(frames.len()).copy_from_nonoverlapping(from, len);
            frames.set_len(frames.len() + len);
        }
        self.untold_bytes += len;
        Ok(())
    }

    #[inline]
    fn count_taken(&mut self) {
        self.taken = self.taken.wrapping_add(1);
        self.peephole.position.store(self.pair.consumer.position(), Relaxed);
    }

    /// Whether so much has been taken that the other end should be told.
    #[inline]
    fn owes_acknowledgement(&self) -> bool {
        self.taken.wrapping_sub(self.told) as usize >= SLOTS / 4
            || self.untold_bytes >= SPILL_BYTES / 4
    }

    #[inline]
    fn acknowledge(&mut self, count: u32) -> io::Result<()> {
        let before = self.acknowledged;
        let newly = count.wrapping_sub(before);
        if newly > self.sent.wrapping_sub(before) {
            return Err(nonsense("an acknowledgement of nothing"));
        }
        self.acknowledged = count;
        while self.spilled.pop_front_if(|slot| slot.wrapping_sub(before) < newly).is_some() {
            self.spill.give_back();
        }
        Ok(())
    }
}

impl Medium for Rings {
    #[inline]
    fn queue(&mut self, _: u32, parts: &[&[u8]]) -> io::Result<()> {
        let len = frame::len_of(parts);
        // Closing is hanging up.
        if len == 0 || (self.overflow.is_empty() && self.push(parts, len)) {
            return Ok(());
        }
        self.overflow.push_back(parts.concat());
        self.overflow_bytes += len.max(64);
        match self.overflow_bytes > OVERFLOW_LIMIT {
            true => Err(io::Error::other("the other end has stopped reading")),
            false => Ok(()),
        }
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        while let Some(record) = self.overflow.pop_front() {
            if !self.push(&[&record], record.len()) {
                self.overflow.push_front(record);
                break;
            }
            self.overflow_bytes -= record.len().max(64);
        }
        self.pair.wake_other()
    }

    fn backlog(&self) -> usize {
        self.overflow_bytes
    }

    #[inline]
    fn receive(&mut self, frames: &mut Vec<u8>) -> io::Result<()> {
        let before = self.taken;
        // A look at the next slot can miss the cache, which a lone record should not wait for.
        let most = if self.peephole.was_empty.load(Relaxed) { 1 } else { SLOTS };
        while frames.len() < RECORD_LIMIT
            && (self.taken.wrapping_sub(before) as usize) < most
            && let Some(record) = self.pair.pop()
        {
            self.take(&zerocopy::transmute!(record), frames)?;
        }
        self.peephole.was_empty.store(self.taken == before, Relaxed);
        if self.taken == before {
            return if self.hung_up { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) };
        }
        if (self.owes_acknowledgement() && self.push(&[], 0)) || !self.overflow.is_empty() {
            // An end that has gone may have left more to take.
            self.hung_up |= self.flush().is_err();
        }
        Ok(())
    }

    fn peephole(&self) -> Option<Arc<Peephole>> {
        Some(self.peephole.clone())
    }

    fn claim(&mut self, glimpse: &Glimpse) -> bool {
        let is_taken = glimpse.position == self.pair.consumer.position()
            && self.overflow.is_empty()
            && !self.owes_acknowledgement()
            && self.acknowledge(glimpse.slot.taken).is_ok();
        if is_taken {
            self.pair.consumer.skip();
            self.count_taken();
        }
        is_taken
    }

    fn arm(&mut self) -> io::Result<Option<(BorrowedFd<'_>, Interest)>> {
        let may_sleep = self.pair.nap();
        self.hung_up |= may_sleep.is_err();
        Ok((may_sleep.unwrap_or(false) && !self.hung_up)
            .then(|| (self.pair.doorbell.as_fd(), Interest::Read)))
    }

    fn is_untidy(&self) -> bool {
        self.touched > KEPT_BYTES || self.untold_bytes > 0
    }

    fn tidy(&mut self) {
        if self.untold_bytes > 0 {
            self.push(&[], 0);
        }
        if self.spilled.is_empty() && self.touched > KEPT_BYTES {
            self.pair.memory.discard(self.spill_starts[0], SPILL_BYTES);
            self.touched = 0;
        }
        self.overflow.shrink_to_fit();
    }
}
