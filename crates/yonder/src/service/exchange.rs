//! One request at its sender, from packing it to fetching its reply.

use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Result, error};

use super::leg::Leg;
use super::line::Line;
use super::loans::Loans;
use super::payload::{Fetch, Store};
use super::wire::{Body, Kind};
use super::{Message, Reply};
use crate::Buffer;

/// A request that has been started.
pub struct Exchange {
    pub leg: Arc<Leg>,
    /// Absent for a plain message that has left.
    pub id: Option<u64>,
    pub loans: Option<Box<Loans>>,
    has_return_buffer: bool,
}

/// How a request is sent.
pub struct Manner {
    pub kind: Kind,
    pub return_buffer: Option<Buffer>,
    /// Whether its sender is likely to start others before it waits.
    pub may_gather: bool,
    pub timeout: Duration,
}

impl Exchange {
    #[inline]
    pub fn plain(leg: Arc<Leg>, id: Option<u64>) -> Self {
        Self { leg, id, loans: None, has_return_buffer: false }
    }

    #[inline]
    pub fn start(line: &Arc<Line>, message: &Message, manner: Manner) -> Result<Self> {
        match message.as_plain().filter(|_| manner.return_buffer.is_none()) {
            Some(bytes) => Self::post(line, manner.kind, false, &[bytes], manner.may_gather),
            None => Self::start_listed(line, message, manner),
        }
    }

    fn start_listed(line: &Arc<Line>, message: &Message, manner: Manner) -> Result<Self> {
        let (deadline, mut loans) = (Deadline::after(manner.timeout), Box::<Loans>::default());
        let return_buffer = manner
            .return_buffer
            .map(|buffer| loans.lend_for_return(&line.core, buffer, deadline))
            .transpose()?;
        let mut packed = message.pack(&line.core, return_buffer, deadline)?;
        let (is_long, has_return_buffer) = (
            packed.loans.take().map(|lent| loans.absorb(*lent)).is_some(),
            return_buffer.is_some(),
        );
        // Only an answer says that lent memory is free.
        let kind =
            if manner.kind == Kind::Message && is_long { Kind::Confirmed } else { manner.kind };
        let started = Self::post(line, kind, true, &packed.body(), manner.may_gather && !is_long)?;
        Ok(Self {
            loans: (is_long || has_return_buffer).then_some(loans),
            has_return_buffer,
            ..started
        })
    }

    #[inline]
    pub fn post(
        line: &Arc<Line>,
        kind: Kind,
        listed: bool,
        body: &[&[u8]],
        may_gather: bool,
    ) -> Result<Self> {
        let mut tries_left = 3;
        loop {
            let leg = if kind == Kind::Call { line.any_leg() } else { line.leg() };
            if kind != Kind::Call {
                line.report_loss()?;
            }
            match leg.start(kind, listed, body, may_gather)? {
                Ok(id) => return Ok(Self::plain(leg, id)),
                Err(end) if tries_left == 0 => return Err(end),
                Err(_) => tries_left -= 1,
            }
        }
    }

    #[inline]
    pub fn wait(&self, deadline: impl FnMut() -> Deadline) -> Result<Body> {
        self.id.map_or_else(|| Ok(Body::default()), |id| self.leg.wait(id, deadline))
    }

    /// Whether [`Self::finish`] has to wait for a node or a transfer.
    pub fn finish_blocks(&self, outcome: &Result<Body>) -> bool {
        self.loans.is_some() || outcome.as_ref().is_ok_and(Body::lends)
    }

    /// Takes the lent memory back, and fetches the reply.
    #[inline]
    pub fn finish(self, line: &Line, outcome: Result<Body>, timeout: Duration) -> Result<Reply> {
        match outcome {
            Ok(Body { listed: false, bytes }) if self.loans.is_none() => Ok(Reply::of_one(bytes)),
            // After a failure the peer may be silent, so the loans end in the background.
            outcome => outcome.and_then(|body| self.fetch(line, body, timeout)).context(line),
        }
    }

    fn fetch(mut self, line: &Line, body: Body, timeout: Duration) -> Result<Reply> {
        let (return_buffer, lends) =
            (self.loans.as_mut().and_then(|loans| loans.end()), body.lends());
        let reply = self.unpack(line, body, return_buffer, timeout);
        self.id.filter(|_| lends).inspect(|&id| self.leg.release(id));
        // The call has run, whatever became of its reply.
        reply.map_err(|cause| cause.uncertain(true))
    }

    fn unpack(
        &self,
        line: &Line,
        body: Body,
        return_buffer: Option<Buffer>,
        timeout: Duration,
    ) -> Result<Reply> {
        let unpacked = body.unpack()?;
        let server =
            self.leg.connected.get().ok_or_else(|| error!(Unreachable, "it is not connected"))?;
        let fetch =
            Fetch { core: &line.core, from: &server.reached.server, timeout, unpacked: &unpacked };
        let pushed = unpacked.is_pushed();
        let payload = match return_buffer {
            Some(buffer) if unpacked.len > buffer.len() as u64 => {
                return Err(too_large_to_return(unpacked.len, buffer.len() as u64));
            }
            Some(buffer) => unpacked
                .payload(Store::Returned(Box::new(fetch.fill_ranges(buffer, &unpacked.ranges())?))),
            None if self.has_return_buffer || pushed => {
                return Err(error!(Io, "the return buffer could not be taken back"));
            }
            None => fetch.fill_fresh()?,
        };
        Ok(Reply { payload, pushed })
    }
}

pub fn too_large_to_return(len: u64, room: u64) -> crate::Error {
    error!(TooLarge, "the reply has {len} bytes, and the return buffer only {room}")
}
