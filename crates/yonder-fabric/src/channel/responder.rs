//! The daemon's end of a channel. It trusts nothing that it reads there.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, RwLock};
use slab::Slab;

use super::{End, FILE_BYTES, Posting, SLOTS, STAGING_BYTES, staging};
use crate::Result;
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::link::{Fault, Job, Link, Local, Op, Poster, Work};
use crate::memory::{Block, Key, Mapping};
use crate::ring_pair::{self, Side};

/// What one client may name in its channels.
#[derive(Default)]
pub struct Grants {
    /// Extents, each by a key whose slot is its place here.
    pub extents: Slab<Grant>,
    /// Buffers, each by its place here plus one.
    pub buffers: Slab<Arc<Block>>,
}

/// Leave to use one extent.
pub struct Grant {
    /// The tag that the client's key must have.
    pub tag: u64,
    /// The extent's true key, which the client never learns through a channel.
    pub key: Key,
    /// The extent's size.
    pub len: u64,
    /// Whether it may be changed.
    pub writable: bool,
}

/// Forwards one channel's requests to one link, on the progress thread.
pub struct Responder {
    state: Mutex<Option<State>>,
    ticket: Ticket,
    waker: Waker,
}

struct State {
    end: End,
    link: Arc<Link>,
    grants: Arc<RwLock<Grants>>,
    runs: VecDeque<Run>,
    /// The requests in `runs`.
    outstanding: usize,
    /// A request that has been read, but must wait for those before it.
    parked: Option<Posting>,
    /// Whether the last run failed.
    failed: bool,
    works: Vec<Work>,
    spare_jobs: Vec<Arc<Job>>,
}

/// A request and those that follow it, which go to the link together.
struct Run {
    job: Arc<Job>,
    count: usize,
    refusal: Option<Fault>,
    /// The buffer that the link is using, which the client may give back at any time.
    buffer: Option<Arc<Block>>,
}

impl Responder {
    /// Opens a channel to `link`, and returns the descriptors of its other end.
    pub fn start(
        engine: &Engine,
        link: Arc<Link>,
        grants: Arc<RwLock<Grants>>,
    ) -> Result<(Arc<Self>, [OwnedFd; 2])> {
        let (memory, file) = Mapping::create("yonder-channel", FILE_BYTES)?;
        let [ours, theirs] = ring_pair::doorbells()?;
        let state = Mutex::new(Some(State {
            end: End::new(memory, ours, Side::Answerer),
            link,
            grants,
            runs: VecDeque::new(),
            outstanding: 0,
            parked: None,
            failed: false,
            works: vec![],
            spare_jobs: vec![],
        }));
        Ok((engine.add(|ticket| Self { state, waker: ticket.waker(), ticket }), [file, theirs]))
    }

    /// Takes no more requests, and cancels those that the link has not sent.
    pub fn close(&self) {
        self.state.lock().take();
    }

    /// Whether either process has closed the channel.
    pub fn is_closed(&self) -> bool {
        self.state.lock().is_none()
    }
}

impl Source for Responder {
    fn drive(&self) -> Turn {
        let mut state = self.state.lock();
        match state.as_mut().map(State::turn) {
            Some(Ok(true)) => Turn::Busy,
            Some(Ok(false)) => Turn::Idle,
            _ => {
                *state = None;
                Turn::Done
            }
        }
    }

    fn rest(&self) -> bool {
        let mut state = self.state.lock();
        let rested = state.as_mut().map_or(Ok(true), |state| state.rest(&self.ticket, &self.waker));
        rested.unwrap_or_else(|_| {
            *state = None;
            true
        })
    }
}

impl State {
    fn turn(&mut self) -> io::Result<bool> {
        let mut moved = false;
        while self.forward_run() {
            moved = true;
        }
        if !self.runs.is_empty() {
            moved |= self.link.poll() | self.answer()?;
        } else if self.link.is_broken() {
            // The client then asks for a channel to the link's successor.
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(moved)
    }

    fn rest(&mut self, ticket: &Ticket, waker: &Waker) -> io::Result<bool> {
        let has_requests = !self.end.nap()?;
        if let Some(run) = self.runs.front() {
            run.job.wake_when_done(waker, None);
            self.link.watch();
            if run.job.is_done() {
                return Ok(false);
            }
        }
        ticket.arm(&self.end.doorbell, Interest::Read)?;
        let waits_for_link =
            !self.runs.is_empty() && (self.parked.is_some() || self.outstanding == SLOTS);
        Ok(waits_for_link || !(has_requests || self.parked.is_some()))
    }

    fn next_posting(&mut self) -> Option<Posting> {
        if self.outstanding == SLOTS {
            return None;
        }
        self.parked.take().or_else(|| Some(zerocopy::transmute!(self.end.pop()?)))
    }

    /// Posts the next run of requests. False if there is none, or it must wait.
    fn forward_run(&mut self) -> bool {
        let follows = |posting: &Posting| posting.request.parse().is_some_and(|r| r.follows);
        let Some(first) = self.next_posting() else { return false };
        if follows(&first) && !self.runs.is_empty() {
            // Other clients' work may come between two runs, so the link cannot chain them.
            self.parked = Some(first);
            return false;
        }
        let job = self.spare_jobs.pop().unwrap_or_default();
        let mut run = Run { job, count: 0, refusal: None, buffer: None };
        self.works.clear();
        let mut next = Some(first);
        while let Some(posting) = next {
            let joins = follows(&posting) && posting.buffer == first.buffer;
            let skipped = run.count == 0 && follows(&posting) && self.failed;
            match if skipped {
                Err(Fault::Skipped)
            } else {
                self.translate(&posting, &mut run.buffer)
            } {
                Ok(work) if run.count == 0 || joins => {
                    self.works.push(Work { follows: run.count > 0, ..work })
                }
                Err(fault) if run.count == 0 => run.refusal = Some(fault),
                _ => break,
            }
            (run.count, self.outstanding) = (run.count + 1, self.outstanding + 1);
            next = self.next_posting();
            if run.refusal.is_some() || !next.as_ref().is_some_and(follows) {
                break;
            }
        }
        self.parked = next;
        // SAFETY: staging and the buffer are kept until the job is done, also if the channel closes.
        unsafe { self.link.post(&self.works, &run.job, Poster::Polls) };
        self.runs.push_back(run);
        true
    }

    /// Checks a request against the grants. A run's first buffer is put in `kept`.
    fn translate(&self, posting: &Posting, kept: &mut Option<Arc<Block>>) -> Result<Work, Fault> {
        let request = posting.request.parse().ok_or(Fault::Invalid)?;
        let grants = self.grants.read();
        let grant = grants.extents.get(request.key.slot as usize);
        let grant = grant.filter(|grant| grant.tag == request.key.tag).ok_or(Fault::Stale)?;
        request.op.check(request.offset, request.len, grant.len)?;
        if request.op != Op::Read && !grant.writable {
            return Err(Fault::Denied);
        }
        let memory = match posting.buffer.checked_sub(1) {
            None => Local::plain(staging(&self.end), STAGING_BYTES),
            Some(index) => {
                let block = grants.buffers.get(index as usize).ok_or(Fault::Invalid)?;
                let block = kept.get_or_insert_with(|| block.clone());
                Local { base: block.base(), len: block.size() as usize, anchor: block.anchor() }
            }
        };
        request.op.check(posting.start, request.len, memory.len as u64)?;
        let local = memory.part(posting.start as usize, request.len as usize);
        Ok(Work { op: request.op, key: grant.key, offset: request.offset, local, follows: false })
    }

    fn answer(&mut self) -> io::Result<bool> {
        let before = self.outstanding;
        while let Some(mut run) = self.runs.pop_front_if(|run| run.job.is_done()) {
            // The run's requests share one outcome, which must not deny what some of them did.
            let fault = match run.job.fault() {
                Some(Fault::Stale) if run.job.may_have_happened() && !run.job.is_lost() => {
                    Some(Fault::Interrupted)
                }
                Some(_) if run.job.may_have_happened() => Some(Fault::Lost),
                fault => fault.or(run.refusal),
            };
            let reply = [fault.map_or(0, |fault| fault as u64), 0, 0, 0, 0, 0, 0];
            (0..run.count).for_each(|_| self.end.push(&reply));
            (self.failed, self.outstanding) = (fault.is_some(), self.outstanding - run.count);
            self.spare_jobs.extend(Job::renew(&mut run.job).then_some(run.job));
        }
        if self.outstanding < before {
            self.end.wake_other()?;
        }
        Ok(self.outstanding < before)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        for run in self.runs.drain(..) {
            self.link.detach(&run.job);
            run.job.keep(Box::new((run.buffer, self.end.memory.clone())));
        }
    }
}
