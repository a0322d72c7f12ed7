//! The daemon's end of a channel. It trusts nothing that it reads there.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::{End, FILE_BYTES, Grants, Posting, SLOTS, STAGING_BYTES, staging};
use crate::Result;
use crate::alarm::Alarm;
use crate::engine::{Engine, Interest, Source, Ticket, Turn};
use crate::link::{Failure, Fault, Job, Link, Local, Poster, Work};
use crate::memory::{Block, Mapping};
use crate::ring_pair::{self, Side};
use crate::traffic::{Hold, Turnstile};
use crate::wait::Deadline;

/// Forwards one channel's requests to one link, on the progress thread.
pub struct Responder {
    state: Mutex<Option<State>>,
    ticket: Ticket,
    waker: Waker,
}

/// The terms on which a channel is served.
pub struct Terms {
    /// Its way onto the link.
    pub turnstile: Turnstile,
    /// The number of the links that this one belongs to.
    pub lanes: u64,
    /// Its client's.
    pub grants: Arc<RwLock<Grants>>,
    /// Each reply is delayed by a random time up to this.
    pub noise: Duration,
}

struct State {
    end: End,
    link: Arc<Link>,
    terms: Terms,
    runs: VecDeque<Run>,
    /// The requests in `runs`.
    outstanding: usize,
    /// A request that has been read, but must wait for those before it or for its turn.
    parked: Option<Posting>,
    hold: Option<Hold>,
    alarm: Option<Alarm>,
    /// When noise last held a reply back, which is no part of a round trip.
    last_due: Instant,
    /// Whether the last request failed.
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
    cost: u64,
    started: Instant,
    /// When its replies are due, once it has ended.
    due: Option<Instant>,
}

enum Obstacle {
    Refused(Fault),
    Held(Hold),
}

impl Responder {
    /// Opens a channel, and returns the descriptors of its other end.
    pub fn start(engine: &Engine, terms: Terms) -> Result<(Arc<Self>, [OwnedFd; 2])> {
        let (memory, file) = Mapping::create("yonder-channel", FILE_BYTES)?;
        let [ours, theirs] = ring_pair::doorbells()?;
        let state = Mutex::new(Some(State {
            end: End::new(memory, ours, Side::Answerer),
            link: terms.turnstile.link().clone(),
            terms,
            runs: VecDeque::new(),
            outstanding: 0,
            parked: None,
            hold: None,
            alarm: None,
            last_due: Instant::now(),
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
        let (mut moved, mut now) = (false, None);
        while self.forward_run(&mut now) {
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
        let noise = self.runs.front().and_then(|run| run.due);
        if let Some(run) = self.runs.front().filter(|_| noise.is_none()) {
            run.job.wake_when_done(waker, None);
            self.link.watch();
            if run.job.is_done() {
                return Ok(false);
            }
        }
        let rate = match self.hold {
            Some(Hold::Until(free)) => Some(free),
            Some(Hold::Turn) => {
                self.terms.turnstile.wake_on_change(waker);
                // Its turn may have come since it last asked.
                if self.forward_run(&mut None) {
                    return Ok(false);
                }
                Some(Instant::now() + Duration::from_millis(10))
            }
            None => None,
        };
        self.alarm = rate
            .into_iter()
            .chain(noise)
            .min()
            .map(|at| Alarm::set(Deadline::at(at), waker.clone()));
        ticket.arm(&self.end.doorbell, Interest::Read)?;
        let waits_for_link =
            !self.runs.is_empty() && (self.parked.is_some() || self.outstanding == SLOTS);
        Ok(self.hold.is_some() || waits_for_link || !(has_requests || self.parked.is_some()))
    }

    fn next_posting(&mut self) -> Option<Posting> {
        if self.outstanding == SLOTS {
            return None;
        }
        self.parked.take().or_else(|| Some(zerocopy::transmute!(self.end.pop()?)))
    }

    /// Posts the next run of requests. False if there is none, or it must wait.
    fn forward_run(&mut self, now: &mut Option<Instant>) -> bool {
        let follows =
            |posting: &Posting| posting.request.parse().is_some_and(|request| request.follows);
        let Some(first) = self.next_posting() else { return false };
        if follows(&first) && !self.runs.is_empty() {
            // Other clients' work may come between two runs, so the link cannot chain them.
            self.parked = Some(first);
            return false;
        }
        let (job, started) =
            (self.spare_jobs.pop().unwrap_or_default(), *now.get_or_insert_with(Instant::now));
        let mut run =
            Run { job, count: 0, refusal: None, buffer: None, cost: 0, started, due: None };
        let mut next = Some(first);
        self.hold = None;
        self.works.clear();
        while let Some(posting) =
            next.filter(|next| run.count == 0 || (follows(next) && next.buffer == first.buffer))
        {
            let skipped = run.count == 0 && follows(&posting) && self.failed;
            match if skipped {
                Err(Obstacle::Refused(Fault::Skipped))
            } else {
                self.translate(&posting, &mut run)
            } {
                Ok(work) => self.works.push(work),
                // A refusal costs the daemon about as much as a request.
                Err(Obstacle::Refused(fault)) if run.count == 0 => {
                    match self.terms.turnstile.admit(0, started) {
                        Ok(cost) => (run.cost, run.refusal) = (cost, Some(fault)),
                        Err(hold) => {
                            self.hold = Some(hold);
                            break;
                        }
                    }
                }
                Err(Obstacle::Refused(_)) => break,
                Err(Obstacle::Held(hold)) => {
                    self.hold = Some(hold);
                    break;
                }
            }
            (run.count, self.outstanding) = (run.count + 1, self.outstanding + 1);
            next = self.next_posting();
            if run.refusal.is_some() {
                break;
            }
        }
        self.parked = next;
        if run.count == 0 {
            self.spare_jobs.push(run.job);
            return false;
        }
        if self.hold.take().is_some() {
            // The rest waits for this run's end, and others must not wait behind it meanwhile.
            self.terms.turnstile.leave_line();
        }
        if let Some(fault @ (Fault::Denied | Fault::Invalid | Fault::OutOfRange)) = run.refusal {
            (self.terms.grants.read().on_refusal)(fault);
        }
        // SAFETY: staging and the buffer are kept until the job is done, also if the channel closes.
        unsafe { self.link.post(&self.works, &run.job, Poster::Polls) };
        self.runs.push_back(run);
        true
    }

    /// Checks a request against the grants and the tenant's share, and counts it as the run's next.
    fn translate(&mut self, posting: &Posting, run: &mut Run) -> Result<Work, Obstacle> {
        let request = posting.request.parse().ok_or(Obstacle::Refused(Fault::Invalid))?;
        let grants = self.terms.grants.read();
        let grant = grants.check(&request, self.terms.lanes).map_err(Obstacle::Refused)?;
        let memory = match posting.buffer.checked_sub(1) {
            None => Local::plain(staging(&self.end), STAGING_BYTES),
            Some(index) => {
                let block =
                    grants.buffers.get(index as usize).ok_or(Obstacle::Refused(Fault::Invalid))?;
                let block = run.buffer.get_or_insert_with(|| block.clone());
                Local { base: block.base(), len: block.size() as usize, anchor: block.anchor() }
            }
        };
        request
            .op
            .check(posting.start, request.len, memory.len as u64)
            .map_err(Obstacle::Refused)?;
        run.cost += self.terms.turnstile.admit(request.len, run.started).map_err(Obstacle::Held)?;
        grant.tally.record(request.op, request.offset, request.len);
        let local = memory.part(posting.start as usize, request.len as usize);
        Ok(Work {
            op: request.op,
            key: grant.key,
            offset: request.offset,
            local,
            follows: run.count > 0,
        })
    }

    fn answer(&mut self) -> io::Result<bool> {
        let (before, mut clock) = (self.outstanding, None);
        while let Some(run) = self.runs.front_mut().filter(|run| run.job.is_done()) {
            let now = *clock.get_or_insert_with(Instant::now);
            let due = *run.due.get_or_insert_with(|| {
                let trip = now - run.started.max(self.last_due).min(now);
                self.terms.turnstile.finish(run.cost, trip);
                if run.refusal.is_none() && run.job.fault().is_none() {
                    self.terms.turnstile.time(trip);
                }
                // Requests that end together share one delay, or the delays would add up.
                let is_first = before == self.outstanding && !self.terms.noise.is_zero();
                now + if is_first { random_part(self.terms.noise) } else { Duration::ZERO }
            });
            let Some(mut run) = self.runs.pop_front_if(|_| due <= now) else { break };
            if !self.terms.noise.is_zero() {
                self.last_due = now;
            }
            let failures = run.job.take_failures();
            for index in 0..run.count {
                let failure = run
                    .refusal
                    .map(|fault| (fault, 0))
                    .or_else(|| Failure::of_work(&failures, index));
                let (fault, done) =
                    failure.map_or((0, 0), |(fault, done)| (fault as u64, done as u64));
                self.end.push(&[fault, done, 0, 0, 0, 0, 0]);
                self.failed = failure.is_some();
            }
            self.outstanding -= run.count;
            self.spare_jobs.extend(Job::renew(&mut run.job).then_some(run.job));
        }
        if self.outstanding < before {
            self.end.wake_other()?;
        }
        Ok(self.outstanding < before)
    }
}

fn random_part(whole: Duration) -> Duration {
    whole.mul_f64(f64::from(u32::from_ne_bytes(crate::random())) / f64::from(u32::MAX))
}

impl Drop for State {
    fn drop(&mut self) {
        for run in self.runs.drain(..) {
            self.link.detach(&run.job);
            run.job.keep(Box::new((run.buffer, self.end.memory.clone())));
        }
    }
}
