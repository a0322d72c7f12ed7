//! The client's end of a channel.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use super::{End, FILE_BYTES, Posting, SLOTS, STAGING_BYTES, staging};
use crate::engine::{Engine, Interest};
use crate::link::frame::RequestFrame;
use crate::link::{Anchor, Carrier, Fault, Link, Queue, Staging, Work};
use crate::memory::Mapping;
use crate::net::nonsense;
use crate::ring_pair::Side;
use crate::{Result, error};

/// Makes a link of the descriptors that [`super::Responder::start`] returned.
pub fn link(engine: &Engine, [file, doorbell]: [OwnedFd; 2]) -> Result<Arc<Link>> {
    let memory = Mapping::open(file)?;
    if memory.size() != FILE_BYTES {
        return Err(error!(Incompatible, "the daemon's channel has another layout"));
    }
    let end = End::new(memory, doorbell, Side::Dialler);
    // SAFETY: staging is whole pages of the file, which the requester keeps mapped.
    let staging = unsafe { Staging::new(staging(&end), STAGING_BYTES) };
    Ok(Link::new(engine, Requester { end, staging, staged: VecDeque::new() }))
}

struct Requester {
    end: End,
    staging: Staging,
    /// For each piece of work in flight, its place in staging.
    staged: VecDeque<Option<usize>>,
}

/// The buffer and offset by which the daemon can use the local memory itself.
fn in_place(work: &Work) -> Option<(u64, usize)> {
    match work.local.anchor {
        Anchor::Shared { buffer, base } if !work.op.is_atomic() => {
            Some((buffer.into(), work.local.base.addr() - base))
        }
        _ => None,
    }
}

impl Carrier for Requester {
    fn piece_limit(&self, _: &Work) -> usize {
        crate::traffic::SLICE_BYTES
    }

    fn send(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let before = queue.in_flight();
        while queue.in_flight() < SLOTS
            && let Some(work) = queue.next_unsent()
        {
            // SAFETY: the poster vouches for the memory of work that is still queued.
            let stage = || Some((0, unsafe { self.staging.stage(&work)? }));
            let Some((buffer, start)) = in_place(&work).or_else(stage) else { break };
            self.staged.push_back((buffer == 0).then_some(start));
            let posting =
                Posting { request: RequestFrame::new(&work), buffer, start: start as u64 };
            self.end.push(&zerocopy::transmute!(posting));
            queue.mark_sent();
        }
        if queue.in_flight() > before {
            self.end.wake_other()?;
        }
        Ok(queue.in_flight() > before)
    }

    fn receive(&mut self, queue: &mut Queue) -> io::Result<bool> {
        let before = queue.in_flight();
        while let Some([fault, done, ..]) = self.end.pop() {
            let staged = self.staged.pop_front().ok_or_else(|| nonsense("a reply to nothing"))?;
            match Fault::decode(fault as u8) {
                Err(Fault::Interrupted) => self.staging.interrupt(queue, staged, done),
                outcome => self.staging.complete(queue, staged, outcome),
            }
        }
        Ok(queue.in_flight() < before)
    }

    fn arm(&mut self, _: &mut Queue) -> io::Result<Option<(BorrowedFd<'_>, Interest)>> {
        Ok(self.end.nap()?.then(|| (self.end.doorbell.as_fd(), Interest::Read)))
    }
}
