//! The side of a queue pair that posts work.
//!
//! Work goes out in lots, each with one doorbell and one completion. A completed write has only
//! reached the far NIC, so a lot that would end with one ends with a read of its last byte.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use zerocopy::FromZeros;

use super::device::{Access, Device, Scratch};
use super::queue_pair::{Endpoint, QueuePair, Remote};
use super::responder::{Accepted, PROBE_BYTES};
use super::{ASKS, Loans, MESSAGE_BYTES, sys};
use crate::engine::{Engine, Interest};
use crate::link::frame::{REQUEST_BYTES, Reply, ReplyFrame, RequestFrame};
use crate::link::{
    self, Anchor, Carrier, Fault, Job, Link, Local, Op, Poster, Queue, Staging, Work,
};
use crate::net::nonsense;
use crate::wait::Deadline;
use crate::{Context, Result, error};

const DEPTH: usize = 256;
const STAGING_BYTES: usize = 1 << 20;
const STAGED_PIECE: usize = STAGING_BYTES / 8;
const DIRECT_PIECE: usize = 4 << 20;
/// Staging is followed by the places for replies, and by one for read-backs.
const REPLIES: usize = STAGING_BYTES;
const READ_BACK: usize = REPLIES + ASKS * MESSAGE_BYTES;
/// The id of a send completion. A receive's is the index of its place.
const LOT: u64 = u64::MAX;

/// A queue pair that waits to learn its other end.
pub struct Dialling {
    // Declared first, so that the NIC stops before the memory goes.
    pair: QueuePair,
    scratch: Scratch,
}

impl Dialling {
    /// Makes the queue pair.
    pub fn new(device: &Device) -> Result<Self> {
        let scratch = Scratch::new(&device.domain, READ_BACK + MESSAGE_BYTES, Access::Local)?;
        let mut dialling = Self { pair: QueuePair::new(&device.domain, DEPTH, ASKS)?, scratch };
        (0..ASKS as u64)
            .try_for_each(|id| dialling.expect_reply(id))
            .context("cannot post receives")?;
        Ok(dialling)
    }

    /// What [`super::Responder::start`] needs at the peer.
    pub fn endpoint(&self) -> Endpoint {
        self.pair.endpoint()
    }

    /// Connects, and proves the path with a write of several packets: ends whose networks disagree
    /// on the MTU connect well and fail later.
    pub fn connect(
        mut self,
        engine: &Engine,
        peer: &Accepted,
        loans: Arc<Loans>,
        deadline: Deadline,
    ) -> Result<Arc<Link>> {
        self.pair.connect(&peer.endpoint)?;
        loans.accept(peer.probe);
        let link = Link::new(engine, Requester::new(self, loans));
        let (job, mut bytes) = (Arc::<Job>::default(), [0; PROBE_BYTES]);
        let local = Local::plain(bytes.as_mut_ptr(), bytes.len());
        let probe = Work { op: Op::Write, key: peer.probe.key, offset: 0, local, follows: false };
        // SAFETY: the bytes outlive the job, or else the link is closed below.
        unsafe { link.post(&[probe], &job, Poster::Waits) };
        if link::wait(&[&link], &job, deadline) && job.fault().is_none() {
            return Ok(link);
        }
        link.close();
        Err(error!(
            Unsupported,
            "the queue pair connected, but a test write did not arrive; check --gid-index, --mtu and \
             --traffic-class against the network"
        ))
    }

    fn expect_reply(&mut self, id: u64) -> io::Result<()> {
        let place = self.scratch.range(REPLIES + id as usize * MESSAGE_BYTES, MESSAGE_BYTES);
        // SAFETY: the scratch memory outlives the queue pair.
        unsafe { self.pair.post_receive(place, id) }
    }
}

struct Requester {
    end: Dialling,
    loans: Arc<Loans>,
    staging: Staging,
    /// What became of each piece of work that the queue counts as sent.
    sent: VecDeque<Sent>,
    /// For each lot in flight, how many work requests and how many pieces of work it has.
    lots: VecDeque<(usize, usize)>,
    /// The work requests in flight.
    posted: usize,
    /// The oldest pieces in `sent` that the NIC has finished, not counting refused ones.
    confirmed: usize,
    /// The `cpu` atomics in `sent`, and the replies to the oldest of them.
    asks: usize,
    replies: VecDeque<Result<u64, Fault>>,
    /// The last byte of the newest write that no later read or atomic has pushed into memory.
    unplaced: Option<Remote>,
    /// Whether a read or atomic may be under way, which later work could overtake.
    reading: bool,
    /// Whether the work that was sent last is known to have failed.
    failed: bool,
}

#[derive(Clone, Copy)]
enum Sent {
    /// It never reached the NIC.
    Refused(Fault),
    /// It is one-sided, and perhaps has a range in staging.
    Posted(Option<usize>),
    /// It is a message, from this range of staging, that asks the holder's CPU.
    Asked(usize),
}

impl Requester {
    fn new(end: Dialling, loans: Arc<Loans>) -> Self {
        Self {
            // SAFETY: the scratch memory starts with staging, and the requester keeps it.
            staging: unsafe { Staging::new(end.scratch.memory.base(), STAGING_BYTES) },
            end,
            loans,
            sent: VecDeque::new(),
            lots: VecDeque::new(),
            posted: 0,
            confirmed: 0,
            asks: 0,
            replies: VecDeque::new(),
            unplaced: None,
            reading: false,
            failed: false,
        }
    }

    /// Prepares the work requests for `work`. `None` means that it must wait.
    fn prepare(&mut self, work: &Work) -> Option<Sent> {
        // Only its reply shows that an ask has run.
        if work.follows && matches!(self.sent.back(), Some(Sent::Asked(_))) {
            return None;
        }
        let target =
            if work.follows && self.failed { Err(Fault::Skipped) } else { self.loans.locate(work) };
        let fence = if work.follows && self.reading { sys::SEND_FENCE } else { 0 };
        let sent = match target {
            Err(fault) => Sent::Refused(fault),
            Ok((_, false)) if work.op.is_atomic() => self.prepare_ask(work, fence)?,
            Ok(_) if matches!(work.op, Op::AddIfClear(..)) => Sent::Refused(Fault::Invalid),
            Ok((remote, _)) => self.prepare_one_sided(work, remote, fence)?,
        };
        self.failed = matches!(sent, Sent::Refused(_));
        Some(sent)
    }

    fn prepare_ask(&mut self, work: &Work, fence: u32) -> Option<Sent> {
        let start = (self.asks < ASKS).then(|| self.staging.take(REQUEST_BYTES))??;
        self.asks += 1;
        self.end.scratch.write(start, RequestFrame::new(&Work { follows: false, ..*work }));
        self.end.pair.prepare_send(self.end.scratch.range(start, REQUEST_BYTES), fence);
        Some(Sent::Asked(start))
    }

    fn prepare_one_sided(&mut self, work: &Work, remote: Remote, fence: u32) -> Option<Sent> {
        let Local { base, len, anchor } = work.local;
        // The driver and the NIC reach the memory by this number alone.
        let in_place =
            |lkey| sys::Sge { addr: base.expose_provenance() as u64, length: len as u32, lkey };
        let (range, staged, inline) = match anchor {
            _ if work.op == Op::Write && len <= self.end.pair.inline => {
                (in_place(0), None, sys::SEND_INLINE)
            }
            Anchor::Registered(key) if !work.op.is_atomic() => (in_place(key), None, 0),
            _ => {
                // SAFETY: the poster vouches for the memory of work that is still queued.
                let start = unsafe { self.staging.stage(work)? };
                (self.end.scratch.range(start, len), Some(start), 0)
            }
        };
        self.end.pair.prepare(work.op, range, remote, fence | inline);
        self.reading = work.op != Op::Write || (self.reading && fence == 0);
        if len > 0 {
            let last_byte = Remote { address: remote.address + len as u64 - 1, ..remote };
            self.unplaced = (work.op == Op::Write).then_some(last_byte);
        }
        Some(Sent::Posted(staged))
    }

    /// Posts one lot. Lots are kept small enough that the next is prepared while one travels.
    fn send_lot(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let room = (self.end.pair.depth - self.posted).min(self.end.pair.depth / 4);
        let (before, mut pieces, mut bytes) = (queue.in_flight(), 0, 0);
        while self.end.pair.prepared() + 1 < room
            && bytes < STAGING_BYTES / 4
            && let Some(work) = queue.next_unsent()
            && let Some(sent) = self.prepare(&work)
        {
            pieces += usize::from(!matches!(sent, Sent::Refused(_)));
            bytes += work.local.len;
            self.sent.push_back(sent);
            queue.mark_sent();
        }
        if let Some(last_byte) = self.unplaced.take() {
            self.end.pair.prepare(Op::Read, self.end.scratch.range(READ_BACK, 1), last_byte, 0);
        }
        if pieces > 0 {
            self.posted += self.end.pair.prepared();
            self.lots.push_back((self.end.pair.prepared(), pieces));
            // SAFETY: staging outlives the queue pair; a poster keeps anchored memory until its job
            // is done, and the rest while this call holds the link. `room` has counted the slots.
            unsafe { self.end.pair.post(LOT)? };
        }
        Ok(queue.in_flight() > before)
    }

    fn take_completions(&mut self) -> io::Result<bool> {
        let mut completions = [sys::Wc::new_zeroed(); 16];
        let completions = self.end.pair.poll(&mut completions)?;
        for done in completions {
            if done.wr_id == LOT {
                let (requests, pieces) = self.lots.pop_front().unwrap_or_default();
                (self.posted, self.confirmed) = (self.posted - requests, self.confirmed + pieces);
                self.reading &= self.posted > 0;
                continue;
            }
            let frame: ReplyFrame =
                self.end.scratch.read(REPLIES + done.wr_id as usize * MESSAGE_BYTES);
            match frame.parse() {
                Some(Reply::Done { count: 1, outcome }) if self.replies.len() < self.asks => {
                    self.replies.push_back(outcome);
                }
                _ => return Err(nonsense("a reply that fits no request")),
            }
            self.end.expect_reply(done.wr_id)?;
        }
        Ok(!completions.is_empty())
    }

    /// Completes the oldest work, if it has ended.
    fn complete_oldest(&mut self, queue: &mut Queue) -> Option<()> {
        match *self.sent.front()? {
            Sent::Refused(fault) => queue.complete(Err(fault)),
            _ if self.confirmed == 0 => return None,
            Sent::Posted(staged) => {
                self.confirmed -= 1;
                self.staging.complete(queue, staged, Ok(()));
            }
            Sent::Asked(start) => {
                let reply = self.replies.pop_front()?;
                (self.confirmed, self.asks) = (self.confirmed - 1, self.asks - 1);
                self.failed |= reply.is_err() && self.sent.len() == 1;
                self.end.scratch.write(start, reply.unwrap_or(0));
                self.staging.complete(queue, Some(start), reply.map(drop));
            }
        }
        self.sent.pop_front().map(drop)
    }
}

impl Carrier for Requester {
    fn piece_limit(&self, work: &Work) -> usize {
        let piece = if matches!(work.local.anchor, Anchor::Registered(_)) {
            DIRECT_PIECE
        } else {
            STAGED_PIECE
        };
        piece.min(self.end.pair.domain.port.attributes.max_msg_sz.max(4096) as usize)
    }

    fn send(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let mut moved = false;
        while queue.unsent() > 0 && self.send_lot(queue)? {
            moved = true;
        }
        // Refused work raises no completion, so no one would come back for it.
        while self.complete_oldest(queue).is_some() {}
        Ok(moved)
    }

    fn receive(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let mut moved = self.take_completions()?;
        while self.complete_oldest(queue).is_some() {
            moved = true;
        }
        Ok(moved)
    }

    fn arm(&mut self, queue: &mut Queue) -> io::Result<Option<(BorrowedFd<'_>, Interest)>> {
        self.end.pair.notify()?;
        Ok((!self.receive(queue)?).then(|| (self.end.pair.events(), Interest::Read)))
    }
}
