//! A trunk over a queue pair: each end writes into a ring at the other, and the write's immediate
//! says how long it is.
//!
//! The immediate also says how many writes its sender has taken, which returns both ring bytes and
//! receives. A call is thus one work request each way, and nothing waits for a send completion.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zerocopy::FromZeros;

use super::device::{Access, Device, Scratch};
use super::queue_pair::{Endpoint, QueuePair, Remote};
use super::sys;
use crate::engine::{Engine, Interest};
use crate::net::nonsense;
use crate::pipe::{Medium, Trunk, frame};
use crate::{Context, Result};

/// The scratch memory is the ring that the peer writes, and then a copy of the peer's.
const RING_BYTES: usize = 256 << 10;
const LARGEST_WRITE: usize = RING_BYTES / 4;
const RECEIVES: usize = 224;
/// Receives that only acknowledgements may take, so that two full rings never wait for each other.
const RESERVED_RECEIVES: usize = 16;
const DEPTH: usize = 256;
/// Some NICs free a send queue's slots only when a later completion is polled.
const SIGNAL_INTERVAL: usize = 32;
const LEN_BITS: u32 = 24;
const SENT: u64 = 1;
const RECEIVED: u64 = 2;

/// What the other end of a trunk needs in order to connect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrunkEndpoint {
    endpoint: Endpoint,
    address: u64,
    remote_key: u32,
}

/// An end of a trunk that waits to learn the other.
pub struct TrunkEnd {
    // Declared first, so that the NIC stops before the memory goes.
    pair: QueuePair,
    scratch: Scratch,
}

impl TrunkEnd {
    /// Makes the queue pair and its ring.
    pub fn new(device: &Device) -> Result<Self> {
        let scratch = Scratch::new(&device.domain, 2 * RING_BYTES, Access::Remote)?;
        let mut end = Self { pair: QueuePair::new(&device.domain, DEPTH, RECEIVES)?, scratch };
        (0..RECEIVES).try_for_each(|_| end.expect_write()).context("cannot post receives")?;
        Ok(end)
    }

    /// What to tell the peer.
    pub fn endpoint(&self) -> TrunkEndpoint {
        let (address, remote_key) =
            (self.scratch.range(0, 0).addr, self.scratch.registration.remote_key());
        TrunkEndpoint { endpoint: self.pair.endpoint(), address, remote_key }
    }

    /// Connects to the peer's end.
    pub fn connect(mut self, engine: &Engine, peer: &TrunkEndpoint) -> Result<Arc<Trunk>> {
        self.pair.connect(&peer.endpoint)?;
        let ring = Remote { address: peer.address, key: peer.remote_key };
        Ok(Trunk::new(
            engine,
            Connected { end: self, ring, out: Out::default(), inward: In::default() },
        ))
    }

    fn expect_write(&mut self) -> io::Result<()> {
        // SAFETY: the receive has no memory.
        unsafe { self.pair.post_receive(self.scratch.range(0, 0), RECEIVED) }
    }
}

struct Connected {
    end: TrunkEnd,
    ring: Remote,
    out: Out,
    inward: In,
}

#[derive(Default)]
struct Out {
    queued: VecDeque<u8>,
    position: usize,
    /// The length of each write that the peer has yet to take, and their sum.
    untaken: VecDeque<usize>,
    untaken_bytes: usize,
    /// Work requests, ever.
    posted: usize,
    completed: usize,
}

#[derive(Default)]
struct In {
    position: usize,
    /// What has been copied out of the ring, and not yet handed on.
    bytes: Vec<u8>,
    /// The writes and bytes that were taken since the peer was last told.
    untold: u32,
    untold_bytes: usize,
}

impl Connected {
    /// Writes the first `len` queued bytes, if the peer and the send queue have a slot for that.
    fn write(&mut self, len: usize) -> io::Result<bool> {
        let Self { end: TrunkEnd { pair, scratch }, ring, out, inward } = self;
        let receives = if len == 0 { RECEIVES } else { RECEIVES - RESERVED_RECEIVES };
        if out.untaken.len() >= receives || out.posted - out.completed >= pair.depth {
            return Ok(false);
        }
        let copy = scratch.range(RING_BYTES + out.position, len);
        // SAFETY: `range` has checked the place, and the peer has taken what was there.
        unsafe {
            let place = scratch.memory.base().add(RING_BYTES + out.position);
            place.copy_from_nonoverlapping(out.queued.as_slices().0[..len].as_ptr(), len);
        }
        out.queued.drain(..len);
        let remote = Remote { address: ring.address + out.position as u64, ..*ring };
        pair.prepare_notice(
            copy,
            remote,
            len as u32 | std::mem::take(&mut inward.untold) << LEN_BITS,
        );
        out.untaken.push_back(len);
        (out.position, out.untaken_bytes) =
            ((out.position + len) % RING_BYTES, out.untaken_bytes + len);
        (out.posted, inward.untold_bytes) = (out.posted + 1, 0);
        // SAFETY: the scratch memory outlives the queue pair, and the slots are counted.
        unsafe { pair.post_as(out.posted.is_multiple_of(SIGNAL_INTERVAL).then_some(SENT))? };
        Ok(true)
    }

    fn take_completions(&mut self) -> io::Result<bool> {
        let mut completions = [sys::Wc::new_zeroed(); 16];
        let completions = self.end.pair.poll(&mut completions)?;
        for done in completions {
            match done.wr_id {
                SENT => self.out.completed += SIGNAL_INTERVAL,
                _ => self.take(u32::from_be(done.imm_data))?,
            }
        }
        if !completions.is_empty() {
            self.flush()?;
        }
        Ok(!completions.is_empty())
    }

    fn take(&mut self, immediate: u32) -> io::Result<()> {
        let (len, taken) =
            ((immediate % (1 << LEN_BITS)) as usize, (immediate >> LEN_BITS) as usize);
        let Self { end, out, inward, .. } = self;
        if len > RING_BYTES - inward.position
            || taken > out.untaken.len()
            || inward.untold as usize == RECEIVES
        {
            return Err(nonsense("a write that fits no ring"));
        }
        out.untaken_bytes -= out.untaken.drain(..taken).sum::<usize>();
        inward.bytes.reserve(len);
        // SAFETY: the range is inside the ring, and the room is filled before it is counted.
        unsafe {
            let (from, filled) =
                (end.scratch.memory.base().add(inward.position), inward.bytes.len());
            inward.bytes.as_mut_ptr().add(filled).copy_from_nonoverlapping(from, len);
            inward.bytes.set_len(filled + len);
        }
        inward.position = (inward.position + len) % RING_BYTES;
        (inward.untold, inward.untold_bytes) = (inward.untold + 1, inward.untold_bytes + len);
        end.expect_write()
    }
}

impl Medium for Connected {
    fn queue(&mut self, pipe: u32, parts: &[&[u8]]) -> io::Result<()> {
        if self.out.queued.is_empty() {
            // This moves the start back, so that a record doesn't wrap and take two writes.
            self.out.queued.clear();
        }
        self.out.queued.extend(&frame::header(pipe, frame::len_of(parts)));
        parts.iter().for_each(|part| self.out.queued.extend(*part));
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        loop {
            let room = (RING_BYTES - self.out.untaken_bytes).min(RING_BYTES - self.out.position);
            let len = self.out.queued.as_slices().0.len().min(room).min(LARGEST_WRITE);
            if len == 0 || !self.write(len)? {
                break;
            }
        }
        if self.inward.untold as usize >= RECEIVES / 4 || self.inward.untold_bytes >= RING_BYTES / 2
        {
            self.write(0)?;
        }
        Ok(())
    }

    fn backlog(&self) -> usize {
        self.out.queued.len()
    }

    fn receive(&mut self, frames: &mut Vec<u8>) -> io::Result<()> {
        let polled = self.take_completions();
        frames.append(&mut self.inward.bytes);
        polled.map(drop)
    }

    fn arm(&mut self) -> io::Result<Option<(BorrowedFd<'_>, Interest)>> {
        self.end.pair.notify()?;
        // An error comes again with the next receive, after what has arrived.
        let is_quiet = !self.take_completions().unwrap_or(true) && self.inward.bytes.is_empty();
        Ok(is_quiet.then(|| (self.end.pair.events(), Interest::Read)))
    }
}
