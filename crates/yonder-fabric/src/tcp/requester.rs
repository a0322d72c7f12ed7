//! The side of a TCP link that posts work.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use super::{COPY_LIMIT, OUTPUT_LIMIT, PIECE_LIMIT};
use crate::engine::{Engine, Interest};
use crate::link::frame::{REPLY_BYTES, Reply, ReplyFrame, RequestFrame};
use crate::link::{Carrier, Link, Local, Op, Queue, Work};
use crate::net::{Stream, nonsense};

/// Half of a usual window of requests, so that the target works on one half while the other is posted.
const GATHER_LIMIT: usize = 128;

/// Makes a link of a stream whose other end is a [`super::Responder`].
pub fn link(engine: &Engine, stream: Stream) -> Arc<Link> {
    Link::new(engine, Requester { stream, unwritten: Local::EMPTY, unread: 0, has_bytes: false })
}

struct Requester {
    stream: Stream,
    /// What the socket has yet to take of the newest write.
    unwritten: Local,
    /// How much is yet to come of the oldest read.
    unread: usize,
    /// Whether the oldest work is a read whose bytes have been announced.
    has_bytes: bool,
}

impl Requester {
    fn encode(&mut self, queue: &mut Queue) {
        while self.unwritten.len == 0
            && self.stream.unsent() < OUTPUT_LIMIT
            && let Some(work) = queue.next_unsent()
        {
            self.stream.write(RequestFrame::new(&work).as_bytes());
            match work.op {
                Op::Write if work.local.len > COPY_LIMIT => self.unwritten = work.local,
                // SAFETY: the poster vouches for the memory of work that is still queued.
                Op::Write => unsafe { self.stream.write_raw(work.local) },
                _ => {}
            }
            queue.mark_sent();
        }
    }

    /// Where the rest of the oldest read goes, unless its caller has given up.
    fn destination(&self, queue: &Queue) -> Option<Local> {
        let local = queue.oldest_sent().filter(|entry| !entry.is_detached())?.work.local;
        Some(local.skip(local.len - self.unread))
    }

    fn decode(&mut self, queue: &mut Queue) -> io::Result<()> {
        loop {
            let input = self.stream.input();
            if self.unread > 0 {
                let len = self.unread.min(input.len());
                if let Some(into) = self.destination(queue) {
                    // SAFETY: the poster vouches for the memory, which has room for all that is unread.
                    unsafe { into.base.copy_from_nonoverlapping(input.as_ptr(), len) };
                }
                self.stream.consume(len);
                self.unread -= len;
            }
            let Ok((frame, _)) = ReplyFrame::read_from_prefix(self.stream.input()) else {
                return Ok(());
            };
            self.stream.consume(REPLY_BYTES);
            self.apply(frame.parse().ok_or_else(|| nonsense("an unknown reply"))?, queue)?;
        }
    }

    fn apply(&mut self, reply: Reply, queue: &mut Queue) -> io::Result<()> {
        // A write that is still going out cannot have been answered.
        let answerable = queue.in_flight() - usize::from(self.unwritten.len > 0);
        let oldest = queue.oldest_sent().map(|entry| (entry.work.op, entry.work.local.len as u64));
        let mut has_bytes = std::mem::take(&mut self.has_bytes);
        match reply {
            Reply::Bytes { len } if oldest == Some((Op::Read, len)) => {
                (self.unread, self.has_bytes) = (len as usize, true)
            }
            Reply::Done { count, outcome } if count as usize <= answerable => {
                for _ in 0..count {
                    let is_read = queue.oldest_sent().is_some_and(|it| it.work.op == Op::Read);
                    if !std::mem::take(&mut has_bytes) && is_read && outcome.is_ok() {
                        return Err(nonsense("the end of a read, and not its bytes"));
                    }
                    queue.complete(outcome);
                }
            }
            Reply::Interrupted { written } if answerable > 0 => queue.interrupt(written),
            _ => return Err(nonsense("a reply that fits no request")),
        }
        Ok(())
    }
}

impl Carrier for Requester {
    fn piece_limit(&self, _: &Work) -> usize {
        PIECE_LIMIT
    }

    fn gathers(&self, queue: &Queue, newest: &Work) -> bool {
        queue.len() > 1 && queue.unsent() < GATHER_LIMIT && newest.local.len <= COPY_LIMIT
    }

    fn send(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let (mut moved, mut budget) = (false, OUTPUT_LIMIT);
        // The budget gives replies, and other links, a turn while a long queue goes out.
        while budget > 0 {
            self.encode(queue);
            let queued = self.stream.unsent();
            let taken = match self.unwritten.len {
                0 if queued == 0 => None,
                0 => self.stream.flush()?.then_some(0),
                // SAFETY: `release_newest` empties this before the poster may take the memory back.
                _ => unsafe { self.stream.flush_with(self.unwritten)? },
            };
            let Some(taken) = taken else { break };
            self.unwritten = self.unwritten.skip(taken);
            (moved, budget) = (true, budget.saturating_sub(queued + taken));
        }
        self.encode(queue);
        Ok(moved)
    }

    fn receive(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let direct = if self.unread > COPY_LIMIT { self.destination(queue) } else { None };
        let came = match direct {
            // SAFETY: the poster vouches for the memory of work that is not detached.
            Some(into) => unsafe { self.stream.fill_into(into)? },
            None => self.stream.fill()?.then_some(0),
        };
        let Some(placed) = came else { return Ok(false) };
        self.unread -= placed;
        self.decode(queue)?;
        Ok(true)
    }

    fn release_newest(&mut self) {
        // SAFETY: the poster's memory is still valid during this call.
        unsafe { self.stream.write_raw(std::mem::replace(&mut self.unwritten, Local::EMPTY)) };
    }

    fn arm(&mut self, _: &mut Queue) -> io::Result<Option<(BorrowedFd<'_>, Interest)>> {
        let interest = if self.is_blocked() { Interest::Both } else { Interest::Read };
        Ok(Some((self.stream.as_fd(), interest)))
    }

    fn is_blocked(&self) -> bool {
        self.unwritten.len > 0 || self.stream.unsent() > 0
    }
}
