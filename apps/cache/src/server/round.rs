//! Some of a connection's requests, of which not all can be answered here.
//!
//! In each pass, those without a reply go to their partitions' owners, in one call for each owner. What
//! comes back as being elsewhere goes round again. A partition's requests take one way in each pass, so
//! they keep their order. Replies leave in the order of the requests.

use std::collections::HashMap;
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use yonder::{Call, ErrorKind, MAX_SHORT_LEN, error};

use super::Shared;
use super::connection::FULL_OUTPUT;
use crate::clock::Now;
use crate::cluster::wire::{self, Answer, Job, Order};
use crate::cluster::{Peer, ServerId, View};
use crate::commands;
use crate::protocol::{Command, Op, Request};

const MOST_TASKS: usize = 256;
/// While so many bytes of replies wait behind a missing one, only that one is pursued.
const MOST_WAITING: usize = 1 << 20;
/// How long requests wait for a partition that is between owners.
const PATIENCE: Duration = Duration::from_secs(10);
/// Passes that may fail in a row before there is a pause between them.
const EAGER_PASSES: u32 = 4;

#[derive(Default)]
pub struct Round {
    tasks: Vec<Task>,
    /// The encoded jobs.
    jobs: Vec<u8>,
    /// How many tasks' replies have left.
    sent: usize,
    /// The bytes of the replies that have not.
    waiting: usize,
    flights: Vec<Flight>,
    /// Where partitions were said to be.
    leads: HashMap<usize, ServerId>,
    /// The passes since the last reply came, and when they began.
    fruitless: Option<(u32, Instant)>,
    resting_until: Option<Instant>,
    /// It is answered last.
    command: Option<Command>,
    has_failed_to_flush: bool,
}

struct Task {
    partition: usize,
    job: Range<usize>,
    reply: Option<Vec<u8>>,
}

/// The tasks of one pass for one server.
struct Batch {
    server: ServerId,
    tasks: Vec<usize>,
    message: Vec<u8>,
    is_full: bool,
}

struct Flight {
    peer: Arc<Peer>,
    tasks: Vec<usize>,
    call: Call,
    start: Instant,
}

pub enum Progress {
    Done,
    /// For calls.
    Waiting,
    Resting(Instant),
    /// By a full output.
    Blocked,
}

impl Round {
    pub fn has_room(&self) -> bool {
        self.command.is_none() && self.tasks.len() < MOST_TASKS && self.jobs.len() < MAX_SHORT_LEN
    }

    pub fn push(&mut self, partition: usize, request: Request) {
        let start = self.jobs.len();
        wire::append(&mut self.jobs, &Job { partition, request });
        self.tasks.push(Task { partition, job: start..self.jobs.len(), reply: None });
    }

    pub fn say(&mut self, reply: &[u8]) {
        if !reply.is_empty() {
            self.waiting += reply.len();
            self.tasks.push(Task { partition: 0, job: 0..0, reply: Some(reply.into()) });
        }
    }

    /// A flush goes to each partition as any request does, so it finds those that are on the move.
    pub fn end_with(&mut self, command: Command, partitions: usize, now: Now) {
        if let Command::Flush { exptime, .. } = command {
            let flush = Request::new(b"", Op::Flush { date: now.expiry(exptime).max(1) });
            (0..partitions).for_each(|partition| self.push(partition, flush));
        }
        self.command = Some(command);
    }

    /// With whether it has failed.
    pub fn command(self) -> Option<(Command, bool)> {
        self.command.map(|command| (command, self.has_failed_to_flush))
    }

    pub fn advance(&mut self, shared: &Shared, waker: &Waker, out: &mut Vec<u8>) -> Progress {
        loop {
            self.land(shared, waker);
            while out.len() < FULL_OUTPUT
                && let Some(reply) = self.tasks.get_mut(self.sent).and_then(|it| it.reply.take())
            {
                out.extend_from_slice(&reply);
                (self.sent, self.waiting) = (self.sent + 1, self.waiting - reply.len());
            }
            match self.resting_until {
                _ if !self.flights.is_empty() => return Progress::Waiting,
                _ if self.sent == self.tasks.len() => return Progress::Done,
                _ if out.len() >= FULL_OUTPUT => return Progress::Blocked,
                Some(until) if Instant::now() < until => return Progress::Resting(until),
                _ => self.pass(shared),
            }
        }
    }

    fn pass(&mut self, shared: &Shared) {
        let (view, now, start) = (shared.member.view(), Now::read(), Instant::now());
        let (passes, since) = self.fruitless.unwrap_or((0, start));
        self.fruitless = Some((passes + 1, since));
        let pause = passes.checked_sub(EAGER_PASSES).map(|late| 1 << (late / 4).min(5));
        self.resting_until = pause.map(|millis| start + Duration::from_millis(millis));
        let (may_serve, mut ways) = (view.life.may_serve(), HashMap::new());
        let mut batches = vec![];
        for index in self.sent..self.tasks.len() {
            let partition = self.tasks[index].partition;
            if index > self.sent && self.waiting > MOST_WAITING {
                break;
            }
            if self.tasks[index].reply.is_some()
                || may_serve && !ways.contains_key(&partition) && self.run_here(shared, index, now)
            {
                continue;
            }
            let lead = || self.leads.remove(&partition).unwrap_or_else(|| view.lead(partition));
            let server = *ways.entry(partition).or_insert_with(lead);
            // Without its lease this server cannot learn of a new owner either.
            if start - since > PATIENCE || !may_serve && view.peer(server).is_none() {
                self.give_up(shared, index);
            } else {
                self.add(&mut batches, server, index);
            }
        }
        batches.into_iter().for_each(|batch| self.launch(shared, &view, batch));
    }

    fn request(&self, index: usize) -> Option<Request<'_>> {
        wire::take::<Job>(&mut &self.jobs[self.tasks[index].job.clone()])
            .ok()
            .map(|job| job.request)
    }

    fn run_here(&mut self, shared: &Shared, index: usize, now: Now) -> bool {
        let (partition, mut reply) = (self.tasks[index].partition, vec![]);
        let run = |request| shared.member.shelf.run(partition, &request, now, &mut reply);
        self.request(index).and_then(run).is_some() && {
            self.finish(index, reply);
            true
        }
    }

    fn finish(&mut self, index: usize, reply: Vec<u8>) {
        self.waiting += reply.len();
        self.tasks[index].reply = Some(reply);
        (self.fruitless, self.resting_until) = (None, None);
    }

    fn give_up(&mut self, shared: &Shared, index: usize) {
        let (request, mut reply) = (self.request(index), vec![]);
        request.inspect(|request| commands::give_up(request, &mut reply));
        self.has_failed_to_flush |= request.is_some_and(|it| matches!(it.op, Op::Flush { .. }));
        shared.stats.unavailable.fetch_add(1, Relaxed);
        self.finish(index, reply);
    }

    /// Once a task is left out of a batch, so are all later ones.
    fn add(&self, batches: &mut Vec<Batch>, server: ServerId, index: usize) {
        let job = &self.jobs[self.tasks[index].job.clone()];
        match batches.iter_mut().find(|batch| batch.server == server) {
            Some(batch) => {
                batch.is_full |= batch.message.len() + job.len() > MAX_SHORT_LEN;
                if !batch.is_full {
                    batch.tasks.push(index);
                    batch.message.extend_from_slice(job);
                }
            }
            None => {
                let message = [&wire::encode(&Order::Run), job].concat();
                batches.push(Batch { server, tasks: vec![index], message, is_full: false });
            }
        }
    }

    /// The tasks of a server that is not known wait for the next pass.
    fn launch(
        &mut self,
        shared: &Shared,
        view: &View,
        Batch { server, tasks, message, .. }: Batch,
    ) {
        let Some(peer) = view.peer(server).cloned() else { return };
        let start = Instant::now();
        match &peer.target {
            _ if peer.is_down() => tasks.iter().for_each(|&index| self.give_up(shared, index)),
            None => peer.note_failure(start),
            Some(target) => {
                shared.stats.forwarded.fetch_add(tasks.len() as u64, Relaxed);
                let call = target.call_async(&message);
                self.flights.push(Flight { peer, tasks, call, start });
            }
        }
    }

    /// Takes the answers of the calls that have ended.
    fn land(&mut self, shared: &Shared, waker: &Waker) {
        for mut flight in std::mem::take(&mut self.flights) {
            match Pin::new(&mut flight.call).poll(&mut Context::from_waker(waker)) {
                Poll::Pending => self.flights.push(flight),
                Poll::Ready(reply) => {
                    let heard = reply.and_then(|reply| self.hear(&flight, &reply));
                    heard.unwrap_or_else(|cause| self.fail(shared, &flight, &cause));
                }
            }
        }
    }

    fn hear(&mut self, flight: &Flight, mut answers: &[u8]) -> yonder::Result<()> {
        for &index in &flight.tasks {
            if answers.is_empty() {
                break;
            }
            match wire::take(&mut answers)? {
                Answer::Done(reply) => self.finish(index, reply.into()),
                Answer::Elsewhere(server) => {
                    _ = self.leads.insert(self.tasks[index].partition, server)
                }
                Answer::Unavailable => return Err(error!(Stale, "the server's lease is not live")),
            }
        }
        flight.peer.note_success();
        Ok(())
    }

    /// The tasks go round again only if that cannot make one happen twice.
    fn fail(&mut self, shared: &Shared, flight: &Flight, cause: &yonder::Error) {
        tracing::debug!("cannot forward: {cause}");
        let lacks_memory = matches!(cause.kind(), ErrorKind::OutOfMemory | ErrorKind::OverQuota);
        if lacks_memory {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!("large values need their nodes' --memory to be forwarded: {cause}")
            });
        } else {
            flight.peer.note_failure(flight.start);
        }
        let only_reads =
            |&index: &usize| self.request(index).is_some_and(|it| commands::only_reads(&it));
        let has_run = cause.may_have_happened() || cause.kind() == ErrorKind::Incompatible;
        if lacks_memory || has_run && !flight.tasks.iter().all(only_reads) {
            for &index in &flight.tasks {
                if self.tasks[index].reply.is_none() {
                    self.give_up(shared, index);
                }
            }
        }
    }
}
