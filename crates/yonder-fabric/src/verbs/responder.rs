//! The side of a queue pair that holds the memory. It runs only `cpu` atomics; the NIC does the rest.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use zerocopy::FromZeros;

use super::device::{Access, Device, Scratch};
use super::queue_pair::{Endpoint, QueuePair};
use super::{ASKS, Loan, MESSAGE_BYTES, sys};
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::link::frame::{REPLY_BYTES, REQUEST_BYTES, Reply, ReplyFrame, RequestFrame};
use crate::memory::{Extents, Key};
use crate::net::nonsense;
use crate::{Context, Result};

/// More than two packets of the largest MTU.
pub(super) const PROBE_BYTES: usize = 12 << 10;
const REQUESTS: usize = PROBE_BYTES;
const REPLIES: usize = REQUESTS + ASKS * MESSAGE_BYTES;
/// The id of a send completion. A receive's is the index of its place.
const SENT: u64 = u64::MAX;

/// What the dialling side needs to finish connecting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub(super) endpoint: Endpoint,
    /// Memory for a test write.
    pub(super) probe: Loan,
}

/// Serves one queue pair on the progress thread.
pub struct Responder {
    extents: Arc<Extents>,
    connection: Mutex<Option<Connection>>,
    ticket: Ticket,
}

struct Connection {
    // Declared first, so that the NIC stops before the memory goes.
    pair: QueuePair,
    scratch: Scratch,
    /// Replies that wait for room in the send queue.
    unsent: VecDeque<ReplyFrame>,
    sent: usize,
    completed: usize,
}

impl Responder {
    /// Connects a new queue pair to `peer`, and serves it until [`Self::close`].
    pub fn start(
        engine: &Engine,
        device: &Device,
        peer: &Endpoint,
        extents: Arc<Extents>,
    ) -> Result<(Arc<Self>, Accepted)> {
        let scratch = Scratch::new(&device.domain, REPLIES + ASKS * MESSAGE_BYTES, Access::Remote)?;
        let pair = QueuePair::new(&device.domain, ASKS, ASKS)?;
        let probe = Loan {
            // No extent has the tag 0.
            key: Key { slot: u32::from_ne_bytes(crate::random()), tag: 0 },
            address: scratch.range(0, PROBE_BYTES).addr,
            len: PROBE_BYTES as u64,
            remote_key: scratch.registration.remote_key(),
            domain: device.number(),
            nic_atomics: false,
        };
        let accepted = Accepted { endpoint: pair.endpoint(), probe };
        let mut connection =
            Connection { pair, scratch, unsent: VecDeque::new(), sent: 0, completed: 0 };
        (0..ASKS as u64)
            .try_for_each(|id| connection.expect_request(id))
            .context("cannot post receives")?;
        connection.pair.connect(peer)?;
        let connection = Mutex::new(Some(connection));
        Ok((engine.add(|ticket| Self { extents, connection, ticket }), accepted))
    }

    /// Fences the peer: once this returns, nothing that it has posted takes effect.
    pub fn close(&self) {
        self.connection.lock().take();
    }

    /// Runs `step` on an open connection, and closes that if it fails.
    fn with_connection(
        &self,
        step: impl FnOnce(&mut Connection) -> io::Result<bool>,
    ) -> Option<bool> {
        let mut connection = self.connection.lock();
        let result = step(connection.as_mut()?);
        if let Err(error) = &result {
            tracing::debug!(%error, "a peer's queue pair failed");
            *connection = None;
        }
        result.ok()
    }
}

impl Source for Responder {
    fn drive(&self) -> Turn {
        match self.with_connection(|connection| connection.turn(&self.extents)) {
            Some(true) => Turn::Busy,
            Some(false) => Turn::Idle,
            None => Turn::Done,
        }
    }

    fn rest(&self) -> bool {
        let busy = self.with_connection(|connection| {
            connection.pair.notify()?;
            self.ticket.arm(connection.pair.events(), Interest::Read)?;
            connection.turn(&self.extents)
        });
        busy != Some(true)
    }
}

impl Connection {
    fn turn(&mut self, extents: &Extents) -> io::Result<bool> {
        let mut completions = [sys::Wc::new_zeroed(); 16];
        let completions = self.pair.poll(&mut completions)?;
        for done in completions {
            match done.wr_id {
                SENT => self.completed += 1,
                _ => self.execute(done, extents)?,
            }
        }
        while self.sent - self.completed < self.pair.depth
            && let Some(reply) = self.unsent.pop_front()
        {
            let start = REPLIES + self.sent % ASKS * MESSAGE_BYTES;
            self.scratch.write(start, reply);
            self.pair.prepare_send(self.scratch.range(start, REPLY_BYTES), 0);
            // SAFETY: the scratch memory outlives the queue pair, and the slots are counted.
            unsafe { self.pair.post(SENT)? };
            self.sent += 1;
        }
        Ok(!completions.is_empty())
    }

    fn execute(&mut self, received: &sys::Wc, extents: &Extents) -> io::Result<()> {
        let frame: RequestFrame =
            self.scratch.read(REQUESTS + received.wr_id as usize * MESSAGE_BYTES);
        let expected = received.byte_len as usize == REQUEST_BYTES && self.unsent.len() < ASKS;
        let request = frame.parse().filter(|request| expected && request.op.is_atomic());
        let request = request.ok_or_else(|| nonsense("an unknown request"))?;
        let outcome = extents.hold().atomic(request.op, request.key, request.offset);
        self.unsent.push_back(ReplyFrame::new(Reply::Done { count: 1, outcome }));
        self.expect_request(received.wr_id)
    }

    fn expect_request(&mut self, id: u64) -> io::Result<()> {
        let place = self.scratch.range(REQUESTS + id as usize * MESSAGE_BYTES, MESSAGE_BYTES);
        // SAFETY: the scratch memory outlives the queue pair.
        unsafe { self.pair.post_receive(place, id) }
    }
}
