//! The side of a TCP link that holds the memory.
//!
//! It looks an extent up afresh on every turn, so a slow peer never keeps freed memory from reuse.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use parking_lot::Mutex;
use zerocopy::{FromBytes, IntoBytes};

use super::{COPY_LIMIT, OUTPUT_LIMIT, PIECE_LIMIT};
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::link::frame::{REQUEST_BYTES, Reply, ReplyFrame, Request, RequestFrame};
use crate::link::{Fault, Local, Op};
use crate::memory::{Extents, Held, raw};
use crate::net::{Stream, nonsense};

/// A copy of this size takes long enough to hide the cache misses of the next.
const PREFETCH_FROM: usize = 1 << 10;

/// Serves one connection on the progress thread.
pub struct Responder {
    extents: Arc<Extents>,
    connection: Mutex<Option<Connection>>,
    ticket: Ticket,
}

impl Responder {
    /// Serves `stream` until it ends or [`Self::close`] is called.
    pub fn start(engine: &Engine, stream: Stream, extents: Arc<Extents>) -> Arc<Self> {
        let connection = Connection { stream, transfer: None, unacknowledged: 0, failed: false };
        engine.add(|ticket| Self { extents, connection: Mutex::new(Some(connection)), ticket })
    }

    /// Fences the peer: once this returns, nothing that it has sent takes effect.
    pub fn close(&self) {
        self.connection.lock().take();
    }

    /// Whether it still serves its stream.
    pub fn is_open(&self) -> bool {
        self.connection.lock().is_some()
    }
}

impl Source for Responder {
    fn drive(&self) -> Turn {
        let mut connection = self.connection.lock();
        match connection.as_mut().map(|connection| connection.turn(&self.extents)) {
            Some(Ok(true)) => Turn::Busy,
            Some(Ok(false)) => Turn::Idle,
            Some(Err(error)) => {
                tracing::debug!(%error, "a peer's data connection ended");
                *connection = None;
                Turn::Done
            }
            None => Turn::Done,
        }
    }

    fn rest(&self) -> bool {
        let mut connection = self.connection.lock();
        let Some(open) = connection.as_ref() else { return true };
        if self.ticket.arm(&open.stream, open.interest()).is_err() {
            *connection = None;
        }
        true
    }
}

struct Connection {
    stream: Stream,
    /// The rest of a large request, whose bytes are on their way in or out.
    transfer: Option<Transfer>,
    /// Successes that will share one reply.
    unacknowledged: u32,
    /// Whether the last request failed.
    failed: bool,
}

#[derive(Clone, Copy)]
struct Transfer {
    rest: Request,
    /// Once set, the rest is discarded or sent as zeros.
    fault: Option<Fault>,
    written: u64,
}

impl Connection {
    fn turn(&mut self, extents: &Extents) -> io::Result<bool> {
        // Reads come much faster than their bytes leave, so what has come is served first.
        let is_hungry = self.stream.input().len() < REQUEST_BYTES + COPY_LIMIT;
        let mut moved =
            is_hungry && self.transfer.is_none() && self.takes_input() && self.stream.fill()?;
        if moved || self.transfer.is_some() || !self.stream.input().is_empty() {
            let held = extents.hold();
            moved |= self.continue_transfer(&held)?;
            while self.transfer.is_none() && self.takes_input() && self.next_request(&held)? {
                moved = true;
            }
            self.acknowledge();
        }
        // A large read's header leaves with its first bytes, on the next turn.
        Ok(moved | (!self.is_sending() && self.stream.flush()?))
    }

    /// A peer that doesn't read its replies is not served further.
    fn takes_input(&self) -> bool {
        !self.is_sending() && self.stream.unsent() < OUTPUT_LIMIT
    }

    fn is_sending(&self) -> bool {
        self.transfer.is_some_and(|transfer| transfer.rest.op == Op::Read)
    }

    fn interest(&self) -> Interest {
        match (self.takes_input(), self.stream.unsent() > 0) {
            (false, _) => Interest::Write,
            (true, true) => Interest::Both,
            (true, false) => Interest::Read,
        }
    }

    /// Starts on the next request. False if it has not arrived in full.
    fn next_request(&mut self, held: &Held) -> io::Result<bool> {
        let Ok((frame, payload)) = RequestFrame::read_from_prefix(self.stream.input()) else {
            return Ok(false);
        };
        let request = frame.parse().filter(|request| request.len <= PIECE_LIMIT as u64);
        let request = request.ok_or_else(|| nonsense("an unknown request"))?;
        let (len, large) = (request.len as usize, request.len > COPY_LIMIT as u64);
        let carried = if request.op == Op::Write && !large { len } else { 0 };
        if payload.len() < carried {
            return Ok(false);
        }
        if request.follows {
            // Threads that map the memory must see the same order.
            fence(Ordering::SeqCst);
        }
        if (PREFETCH_FROM..=COPY_LIMIT).contains(&len) {
            prefetch(held, &payload[carried..]);
        }
        let place = match request.follows && self.failed {
            true => Err(Fault::Skipped),
            false => locate(held, request),
        };
        match (request.op, place) {
            (Op::Write, _) if large => {
                self.transfer = Some(Transfer { rest: request, fault: place.err(), written: 0 })
            }
            (_, Err(fault)) => self.finish(Err(fault)),
            (Op::Write, Ok(place)) => {
                // SAFETY: the place is held, and the payload has `len` bytes.
                unsafe { raw::write(place.base, payload.as_ptr(), len) };
                self.finish(Ok(0));
            }
            (Op::Read, Ok(place)) => self.start_read(request, place),
            (op, Ok(_)) => self.finish(held.atomic(op, request.key, request.offset)),
        }
        self.stream.consume(REQUEST_BYTES + carried);
        Ok(true)
    }

    fn start_read(&mut self, request: Request, place: Local) {
        self.reply(Reply::Bytes { len: request.len });
        if place.len > COPY_LIMIT {
            self.transfer = Some(Transfer { rest: request, fault: None, written: 0 });
        } else {
            // SAFETY: the caller holds the place.
            unsafe { self.stream.write_raw(place) };
            self.finish(Ok(0));
        }
    }

    fn continue_transfer(&mut self, held: &Held) -> io::Result<bool> {
        let Some(Transfer { mut rest, fault, mut written }) = self.transfer else {
            return Ok(false);
        };
        let place = fault.map_or_else(|| locate(held, rest).map_err(|_| Fault::Interrupted), Err);
        let done = match (rest.op, place) {
            // SAFETY: the place is held.
            (Op::Read, Ok(place)) => unsafe { self.stream.flush_with(place)? },
            (Op::Read, Err(_)) => {
                self.stream.write(&vec![0; rest.len as usize]);
                Some(rest.len as usize)
            }
            _ => self.take_payload(place.ok(), rest.len as usize)?,
        };
        let Some(done) = done else { return Ok(false) };
        (rest.offset, rest.len) = (rest.offset.wrapping_add(done as u64), rest.len - done as u64);
        written += if rest.op == Op::Write && place.is_ok() { done as u64 } else { 0 };
        self.transfer = (rest.len > 0).then_some(Transfer { rest, fault: place.err(), written });
        match place {
            _ if rest.len > 0 => {}
            Err(Fault::Interrupted) => {
                self.failed = true;
                self.reply(Reply::Interrupted { written });
            }
            _ => self.finish(place.map(|_| 0)),
        }
        Ok(true)
    }

    /// Moves up to `left` bytes of a write to a place that the caller holds, or discards them.
    fn take_payload(&mut self, place: Option<Local>, left: usize) -> io::Result<Option<usize>> {
        let input = self.stream.input();
        let len = input.len().min(left);
        match place {
            // SAFETY: the caller holds the place.
            Some(place) if len == 0 => return unsafe { self.stream.fill_into(place) },
            None if len == 0 => return Ok(self.stream.fill()?.then_some(0)),
            // SAFETY: the caller holds the place, which has `left` bytes.
            Some(place) => unsafe { raw::write(place.base, input.as_ptr(), len) },
            None => {}
        }
        self.stream.consume(len);
        Ok(Some(len))
    }

    fn finish(&mut self, outcome: Result<u64, Fault>) {
        self.failed = outcome.is_err();
        match outcome {
            Ok(0) => self.unacknowledged += 1,
            _ => self.reply(Reply::Done { count: 1, outcome }),
        }
    }

    fn reply(&mut self, reply: Reply) {
        self.acknowledge();
        self.stream.write(ReplyFrame::new(reply).as_bytes());
    }

    fn acknowledge(&mut self) {
        let count = std::mem::take(&mut self.unacknowledged);
        if count > 0 {
            self.stream.write(ReplyFrame::new(Reply::Done { count, outcome: Ok(0) }).as_bytes());
        }
    }
}

/// Starts to fetch the memory of the request that `input` begins with.
fn prefetch(held: &Held, input: &[u8]) {
    let next = RequestFrame::read_from_prefix(input).ok().and_then(|(frame, _)| frame.parse());
    if let Some(place) = next.and_then(|next| locate(held, next).ok()) {
        raw::prefetch(place.base, place.len);
    }
}

fn locate(held: &Held, request: Request) -> Result<Local, Fault> {
    let base = held.locate(request.op, request.key, request.offset, request.len)?;
    Ok(Local::plain(base, request.len as usize))
}
