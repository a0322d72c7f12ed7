//! The master's hold on one worker of a job.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use yonder::{Call, Client, ClientId, Death, Error, ErrorKind, Reply, Result, Target};

use crate::crew::Candidate;
use crate::wire::{self, Opened, What, Worked};

/// A task's call outlasts any task. Pings bound the wait for a worker that is not there.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);
const PING_EVERY: Duration = Duration::from_millis(250);

pub struct Member {
    pub worker: Candidate,
    pub opened: Opened,
    pub is_lost: bool,
    /// How many pings it has answered.
    pub pongs: u64,
    pub calls: VecDeque<Call>,
    target: Target,
    death: Death,
    ping: Option<Call>,
    pinged: Instant,
    silent_for: Duration,
}

impl Member {
    pub fn new(client: &Client, worker: Candidate, opened: Opened) -> Result<Self> {
        Ok(Self {
            target: worker.target.with_timeout(FOREVER),
            death: client.watch(opened.client)?,
            worker,
            opened,
            is_lost: false,
            pongs: 0,
            calls: VecDeque::new(),
            ping: None,
            pinged: Instant::now(),
            silent_for: Duration::ZERO,
        })
    }

    pub fn send(&mut self, request: &[u8]) {
        if !self.is_lost {
            self.calls.push_back(self.target.call_async(request));
        }
    }

    /// The outcome of its oldest call, if that has ended.
    pub fn poll_call(&mut self, context: &mut task::Context<'_>) -> Option<Result<Reply>> {
        let Poll::Ready(outcome) = Pin::new(self.calls.front_mut()?).poll(context) else {
            return None;
        };
        self.calls.pop_front();
        Some(outcome)
    }

    /// Starts a ping and says so, unless one is under way or, with no `hurry`, the last is recent.
    pub fn ping(&mut self, job: ClientId, hurry: bool) -> bool {
        let is_due = self.ping.is_none() && (hurry || self.pinged.elapsed() >= PING_EVERY);
        if is_due {
            let request = wire::request(job, What::Ping, &()).unwrap_or_default();
            (self.ping, self.pinged) = (Some(self.target.call_async(&request)), Instant::now());
        }
        is_due
    }

    /// Fails if the master's own client has ended, which is not the worker's fault.
    pub fn check_own_client(&mut self) -> Result<()> {
        match Pin::new(&mut self.death).poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Ok(()),
        }
    }

    /// Its progress, or why it is lost. Only time that the master has `waited` counts as silence,
    /// so a master that was paused or busy blames nobody.
    pub fn poll_life(
        &mut self,
        context: &mut task::Context<'_>,
        waited: Duration,
        silence: Duration,
    ) -> Result<Worked> {
        if let Poll::Ready(outcome) = Pin::new(&mut self.death).poll(context) {
            return outcome.and(Err(Error::new(ErrorKind::Unreachable, "it has ended")));
        }
        let Some(ping) = &mut self.ping else { return Ok(0) };
        if let Poll::Ready(pong) = Pin::new(ping).poll(context) {
            (self.ping, self.silent_for) = (None, Duration::ZERO);
            self.pongs += 1;
            return wire::parse_answer(&pong?);
        }
        self.silent_for += waited;
        match self.silent_for > silence {
            true => Err(Error::new(ErrorKind::TimedOut, format!("it was silent for {silence:?}"))),
            false => Ok(0),
        }
    }

    pub fn give_up(&mut self) {
        (self.is_lost, self.ping) = (true, None);
        self.calls.clear();
    }
}
