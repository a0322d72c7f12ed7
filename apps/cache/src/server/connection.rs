//! One client. Requests for partitions that are here are answered on the spot. From the first that is
//! not, they gather in a [`Round`], which ends before the next request is read.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};

use super::round::{Progress, Round};
use super::stats::Traffic;
use super::{Shared, stats};
use crate::clock::Now;
use crate::partition_of;
use crate::protocol::{Parser, Step};

/// No more requests are carried out while so much waits to be sent.
pub const FULL_OUTPUT: usize = 64 << 10;
/// The same for values stored in one step, since requests with no reply never fill the output.
const MOST_STORED: usize = 1 << 20;
const READ_LEN: usize = 32 << 10;
/// A worker keeps no larger buffer for its next connection.
const LARGEST_SPARE: usize = 2 << 20;
/// The reads and refills of the output before the other connections have their turn.
const STEPS_PER_TURN: usize = 4;

/// Buffers that a worker lends to each connection in turn, so that idle ones hold no memory.
#[derive(Default)]
pub struct Spares([Vec<u8>; 2]);

pub enum Turn {
    /// For its socket or a call.
    Waiting,
    Again(Instant),
    Closed,
}

/// Bytes of which the first have been dealt with.
#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    done: usize,
}

pub struct Connection {
    socket: OwnedFd,
    waker: Waker,
    parser: Parser,
    input: Queue,
    output: Queue,
    round: Option<Box<Round>>,
    /// Whether the parser has made all that it can of the input.
    needs_input: bool,
    is_readable: bool,
    /// Whether the client has closed its side, which only a read of nothing confirms.
    has_hung_up: bool,
    is_closing: bool,
}

impl Connection {
    pub fn new(socket: OwnedFd, waker: Waker, largest_item: usize) -> Self {
        let (input, output, round, is_readable, has_hung_up, is_closing) = Default::default();
        let (parser, needs_input) = (Parser::new(largest_item), true);
        Self {
            socket,
            waker,
            parser,
            input,
            output,
            round,
            needs_input,
            is_readable,
            has_hung_up,
            is_closing,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.needs_input && self.round.is_none() && self.output.left().is_empty()
    }

    pub fn take_turn(
        &mut self,
        events: EventFlags,
        shared: &Shared,
        worker: usize,
        spares: &mut Spares,
    ) -> Turn {
        self.has_hung_up |=
            events.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
        self.is_readable |= events.contains(EventFlags::IN) || self.has_hung_up;
        let Spares([input, output]) = spares;
        self.input.borrow(input);
        self.output.borrow(output);
        let turn = self.work(shared, &shared.stats.traffic[worker]).unwrap_or(Turn::Closed);
        self.input.give_back(input);
        self.output.give_back(output);
        turn
    }

    fn work(&mut self, shared: &Shared, traffic: &Traffic) -> rustix::io::Result<Turn> {
        for _ in 0..STEPS_PER_TURN {
            if self.needs_input && self.round.is_none() && !self.is_closing && self.is_readable {
                self.read(traffic)?;
            }
            if self.round.is_none() && !self.needs_input && !self.is_closing {
                self.serve(shared);
            }
            let progress = self.advance(shared);
            let is_sent = self.send(traffic)?;
            match progress {
                Progress::Waiting => return Ok(Turn::Waiting),
                Progress::Resting(until) => return Ok(Turn::Again(until)),
                _ if !is_sent => return Ok(Turn::Waiting),
                Progress::Done if self.is_closing => return Ok(self.close()),
                Progress::Done if self.needs_input && !self.is_readable => {
                    return Ok(Turn::Waiting);
                }
                Progress::Done | Progress::Blocked => {}
            }
        }
        Ok(Turn::Again(Instant::now()))
    }

    fn read(&mut self, traffic: &Traffic) -> rustix::io::Result<()> {
        let bytes = self.input.compacted();
        bytes.reserve(READ_LEN);
        let room = bytes.capacity() - bytes.len();
        match net::recv(&self.socket, spare_capacity(bytes), RecvFlags::empty()) {
            Ok((0, _)) => self.is_closing = true,
            Ok((len, _)) => {
                traffic.read.fetch_add(len as u64, Relaxed);
                // After a short read, the next bytes bring an event.
                (self.is_readable, self.needs_input) = (len == room || self.has_hung_up, false);
            }
            Err(Errno::AGAIN) => self.is_readable = false,
            Err(Errno::INTR) => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    /// Goes through the input, until the output or the round is full.
    fn serve(&mut self, shared: &Shared) {
        let (shelf, out) = (&shared.member.shelf, self.output.compacted());
        let (may_serve, now) = (shared.member.may_serve(), Now::read());
        let mut stored = 0;
        while out.len() < FULL_OUTPUT
            && stored < MOST_STORED
            && self.round.as_ref().is_none_or(|round| round.has_room())
        {
            let (used, step) = self.parser.next(&self.input.bytes[self.input.done..]);
            self.input.done += used;
            match step {
                Step::Keyed(request) => {
                    let partition = partition_of(request.key, shelf.count());
                    let is_direct = may_serve && self.round.is_none();
                    match is_direct.then(|| shelf.run(partition, &request, now, out)).flatten() {
                        Some(bytes) => stored += bytes,
                        None => self.round.get_or_insert_default().push(partition, request),
                    }
                }
                Step::Say(reply) | Step::Close(reply) => {
                    match &mut self.round {
                        Some(round) => round.say(reply),
                        None => out.extend_from_slice(reply),
                    }
                    if matches!(step, Step::Close(_)) {
                        self.is_closing = true;
                        return;
                    }
                }
                Step::Command(command) => {
                    self.round.get_or_insert_default().end_with(command, shelf.count(), now);
                }
                Step::Wait => {
                    self.needs_input = true;
                    return;
                }
            }
        }
    }

    fn advance(&mut self, shared: &Shared) -> Progress {
        let Some(round) = &mut self.round else { return Progress::Done };
        let out = self.output.compacted();
        let progress = round.advance(shared, &self.waker, out);
        if let Progress::Done = progress
            && let Some((command, has_failed)) = self.round.take().and_then(|round| round.command())
        {
            stats::answer(shared, &command, has_failed, out);
        }
        progress
    }

    /// True if nothing is left to send.
    fn send(&mut self, traffic: &Traffic) -> rustix::io::Result<bool> {
        while !self.output.left().is_empty() {
            match net::send(&self.socket, self.output.left(), SendFlags::NOSIGNAL) {
                Ok(len) => {
                    traffic.written.fetch_add(len as u64, Relaxed);
                    self.output.done += len;
                }
                Err(Errno::AGAIN) => return Ok(false),
                Err(Errno::INTR) => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(true)
    }

    /// Closing with input unread resets the connection, so the end of the replies is marked first.
    fn close(&self) -> Turn {
        let _ = net::shutdown(&self.socket, Shutdown::Write);
        Turn::Closed
    }
}

impl Queue {
    fn left(&self) -> &[u8] {
        &self.bytes[self.done..]
    }

    /// Without the bytes that have been dealt with.
    fn compacted(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.done));
        &mut self.bytes
    }

    fn borrow(&mut self, spare: &mut Vec<u8>) {
        if self.bytes.capacity() == 0 {
            std::mem::swap(&mut self.bytes, spare);
        }
    }

    fn give_back(&mut self, spare: &mut Vec<u8>) {
        if self.left().is_empty() {
            let mut bytes = std::mem::take(self).bytes;
            bytes.clear();
            if (spare.capacity()..=LARGEST_SPARE).contains(&bytes.capacity()) {
                *spare = bytes;
            }
        }
    }
}
