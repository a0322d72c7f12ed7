//! The master's side of a job.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{self, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use serde::Serialize;
use serde::de::DeserializeOwned;
use yonder::{Client, Error, ErrorKind, Reply, Result};

use crate::crew::Candidate;
use crate::member::Member;
use crate::wire::{self, Opened, What, Worked};
use crate::{Crew, Progress, session};

const TICK: Duration = Duration::from_millis(50);
/// How long a worker has to end a job, before the master fences it.
const END_PATIENCE: Duration = Duration::from_secs(3);

/// What [`Job::wait`] has seen.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<A> {
    /// A worker has ended the oldest of its tasks.
    Done {
        /// Its number.
        worker: usize,
        /// What its handler returned.
        answer: Result<A>,
    },
    /// A worker is gone for good, with its tasks and regions. Each is reported once.
    Lost {
        /// Its number.
        worker: usize,
        /// Of the kind `MemberLost`. It names the worker's process and node.
        cause: Error,
    },
}

/// A job whose tasks are of the type `T`, and their answers of `A`. Workers are numbered from 0.
///
/// Dropping it ends the job everywhere, and returns once its regions are gone.
pub struct Job<'crew, T, A> {
    crew: &'crew mut Crew,
    client: Client,
    kind: String,
    setup: Vec<u8>,
    members: Vec<Member>,
    /// Those that are yet to be reported.
    losses: VecDeque<(usize, Error)>,
    first_loss: Option<Error>,
    progress: Progress,
    /// Time spent waiting since the members were last looked at.
    waited: Duration,
    types: PhantomData<fn(T) -> A>,
}

impl<'crew, T: Serialize, A: DeserializeOwned> Job<'crew, T, A> {
    pub(crate) fn open(crew: &'crew mut Crew, kind: &str, setup: &impl Serialize) -> Result<Self> {
        // A pause that is too short to count as silence must not time a call out.
        let timeout = crew.client.timeout().saturating_add(crew.options.silence);
        let mut job = Self {
            client: crew.client.reconnect()?.with_timeout(timeout),
            crew,
            kind: kind.to_owned(),
            setup: wire::encode(setup)?,
            members: Vec::new(),
            losses: VecDeque::new(),
            first_loss: None,
            progress: Progress::default(),
            waited: Duration::ZERO,
            types: PhantomData,
        };
        job.recruit()?;
        Ok(job)
    }

    /// Gives a worker a task, behind those that it has. For one that is lost this does nothing.
    pub fn submit(&mut self, worker: usize, task: &T) -> Result<()> {
        let request = wire::request(self.client.id(), What::Task, task)?;
        let unknown = || Error::new(ErrorKind::InvalidInput, format!("no worker {worker}"));
        self.members.get_mut(worker).ok_or_else(unknown)?.send(&request);
        Ok(())
    }

    /// Waits for the next answer or loss. Gives `None` if there is neither and no task is under way.
    pub fn wait(&mut self) -> Result<Option<Event<A>>> {
        self.until(|job| {
            let event = job.take_event();
            (event.is_some() || job.members.iter().all(|it| it.calls.is_empty())).then_some(event)
        })
    }

    /// Runs a task on one worker, and fails if any worker of the job is or gets lost.
    ///
    /// This and [`call_all`](Self::call_all) must not overlap [submitted](Self::submit) tasks.
    pub fn call(&mut self, worker: usize, task: &T) -> Result<A> {
        self.check_idle()?;
        self.submit(worker, task)?;
        self.next_answer().map(|(_, answer)| answer)
    }

    /// Runs a task on every worker at once, and gives the answers in the workers' order.
    ///
    /// It fails as soon as one task does, or any worker is lost. Others may then still be running,
    /// so the job is fit only to be dropped.
    pub fn call_all(&mut self, mut task: impl FnMut(usize) -> T) -> Result<Vec<A>> {
        self.check_idle()?;
        let count = self.workers();
        (0..count).try_for_each(|worker| self.submit(worker, &task(worker)))?;
        let mut answers = (0..count).map(|_| self.next_answer()).collect::<Result<Vec<_>>>()?;
        answers.sort_by_key(|(worker, _)| *worker);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    fn check_idle(&self) -> Result<()> {
        self.first_loss.clone().map_or(Ok(()), Err)?;
        match self.members.iter().all(|member| member.calls.is_empty()) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Busy, "earlier tasks of the job are under way")),
        }
    }

    fn next_answer(&mut self) -> Result<(usize, A)> {
        match self.wait()? {
            Some(Event::Done { worker, answer: Ok(answer) }) => Ok((worker, answer)),
            Some(Event::Done { answer: Err(error), .. }) => Err(self.blame(error)),
            Some(Event::Lost { cause, .. }) => Err(cause),
            None => Err(Error::new(ErrorKind::InvalidInput, "no task is under way")),
        }
    }

    fn take_event(&mut self) -> Option<Event<A>> {
        let reply = (0..self.workers()).find_map(|worker| Some((worker, self.take_reply(worker)?)));
        let Some((worker, reply)) = reply else {
            return self.losses.pop_front().map(|(worker, cause)| Event::Lost { worker, cause });
        };
        let answer = reply.and_then(|reply| wire::parse_answer::<(Worked, A)>(&reply));
        let answer = answer.map(|(worked, answer)| {
            self.advance(worked);
            answer
        });
        Some(Event::Done { worker, answer })
    }
}

impl<T, A> Job<'_, T, A> {
    /// The master's own client for this job, which ends with the job and takes its tied regions along.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A name for a region, barrier or lock that no other job has.
    pub fn region_name(&self, label: &str) -> String {
        session::region_name(self.client.id(), label)
    }

    /// How many workers it has had, lost ones included.
    pub fn workers(&self) -> usize {
        self.members.len()
    }

    /// The name of a worker's node.
    ///
    /// # Panics
    /// If there is no such worker.
    pub fn node_of(&self, worker: usize) -> &str {
        &self.members[worker].opened.node
    }

    /// Whether the job has this worker, and does not know it to be lost.
    pub fn is_alive(&self, worker: usize) -> bool {
        self.members.get(worker).is_some_and(|member| !member.is_lost)
    }

    /// Begins a stage of the [`Progress`].
    pub fn stage(&mut self, stage: &str, unit: &str, total: Option<u64>) {
        self.progress = Progress { stage: stage.into(), unit: unit.into(), done: 0, total };
        (self.crew.options.observer)(&self.progress);
    }

    /// Adds to the present stage, as workers do with [`Context::advance`](crate::Context::advance).
    pub fn advance(&mut self, amount: u64) {
        if amount > 0 {
            self.progress.done = self.progress.done.saturating_add(amount);
            (self.crew.options.observer)(&self.progress);
        }
    }

    /// Returns once each worker has shown itself alive since this call, or is known to be lost.
    pub fn roll_call(&mut self) -> Result<()> {
        // A ping that is under way may have been answered already, so the one after it counts.
        let goals: Vec<_> = self.members.iter().map(|member| member.pongs + 2).collect();
        let (id, waker) = (self.client.id(), waker());
        self.until(|job| {
            let mut is_complete = true;
            for (member, goal) in job.members.iter_mut().zip(&goals) {
                if !member.is_lost && member.pongs < *goal {
                    is_complete = false;
                    if member.ping(id, true) {
                        waker.wake_by_ref();
                    }
                }
            }
            is_complete.then_some(())
        })
    }

    /// The loss of a worker if there has been one, and otherwise `error`. A death often shows first
    /// as a stale region or a broken barrier, which would tell users less.
    pub fn blame(&mut self, error: Error) -> Error {
        let _ = self.roll_call();
        self.first_loss.clone().unwrap_or(error)
    }

    /// Replaces local workers that are lost, and takes in those that have joined the group. They get
    /// the next numbers. If the job has no worker left, this waits for one.
    ///
    /// A newcomer that cannot run the job is passed over, or reported as lost.
    pub fn recruit(&mut self) -> Result<()> {
        let first = self.workers();
        let enrolled = self.enrol_all();
        // A job that is opening ends at its first refusal. Later, all that are in must be started.
        if enrolled.is_ok() || first > 0 {
            self.start(first)?;
        }
        enrolled
    }

    fn enrol_all(&mut self) -> Result<()> {
        let (is_opening, mut last) = (self.members.is_empty(), String::new());
        for _ in 0..3 {
            for worker in self.crew.muster()? {
                let cause = match worker.map(|worker| self.enrol(worker)) {
                    Ok(Ok(Ok(()))) => continue,
                    Ok(Ok(Err(refusal))) if is_opening => return Err(refusal),
                    Ok(Ok(Err(cause)) | Err(cause)) | Err(cause) => cause,
                };
                yonder::check_interrupt()?;
                tracing::warn!("a worker is passed over: {cause}");
                last = format!(": {cause}");
            }
            if self.members.iter().any(|member| !member.is_lost) {
                return Ok(());
            }
        }
        Err(Error::new(ErrorKind::Unreachable, format!("no worker takes the job{last}")))
    }

    /// Opens the job on a worker, if that is new. It fails if there is no answer, which may be a refusal.
    fn enrol(&mut self, worker: Candidate) -> Result<Result<()>> {
        let at = worker.target.address();
        if self.members.iter().any(|member| member.worker.target.address() == at) {
            return Ok(Ok(()));
        }
        let open = What::Open { kind: self.kind.clone(), timeout: self.client.timeout() };
        let request = wire::request(self.client.id(), open, &())?;
        let reply = worker.target.with_timeout(self.crew.options.silence).call(&request);
        match reply.map(|reply| wire::parse_answer::<Opened>(&reply)) {
            Ok(Ok(opened)) => self.members.push(Member::new(&self.client, worker, opened)?),
            failure => {
                self.crew.dismiss(&worker);
                let refusal = |it: Error| it.uncertain(false).context("a worker refuses the job");
                return Ok(failure?.map(drop).map_err(refusal));
            }
        }
        Ok(Ok(()))
    }

    /// Has the workers from `first` on make their handlers.
    fn start(&mut self, first: usize) -> Result<()> {
        let workers = self.workers();
        for index in first..workers {
            let header = wire::request(self.client.id(), What::Start { index, workers }, &())?;
            self.members[index].send(&[&header[..], &self.setup].concat());
        }
        self.until(|job| {
            for worker in first..workers {
                match job.take_reply(worker).map(|reply| wire::parse_answer(&reply?)) {
                    Some(Ok(worked)) => job.advance(worked),
                    Some(Err(error)) if first == 0 => return Some(Err(error)),
                    Some(Err(error)) => job.lose(worker, &error),
                    None => {}
                }
            }
            job.members[first..].iter().all(|member| member.calls.is_empty()).then_some(Ok(()))
        })?
        .map_err(|error| self.blame(error))
    }

    /// The outcome of a worker's oldest call, unless that is under way or has lost the worker.
    fn take_reply(&mut self, worker: usize) -> Option<Result<Reply>> {
        use ErrorKind::{Busy, OutOfMemory, OverQuota, TooLarge};
        match self.members[worker].poll_call(&mut task::Context::from_waker(&waker()))? {
            Err(cause) if !matches!(cause.kind(), Busy | OutOfMemory | OverQuota | TooLarge) => {
                self.lose(worker, &cause);
                None
            }
            // No room for the call or its answer is not the worker's fault.
            outcome => Some(outcome),
        }
    }

    /// Looks after the workers until `look` gives a value.
    fn until<V>(&mut self, mut look: impl FnMut(&mut Self) -> Option<V>) -> Result<V> {
        loop {
            yonder::check_interrupt()?;
            self.tend()?;
            if let Some(value) = look(self) {
                return Ok(value);
            }
            let start = Instant::now();
            thread::park_timeout(TICK);
            self.waited = start.elapsed().min(2 * TICK);
        }
    }

    fn tend(&mut self) -> Result<()> {
        let (waker, waited) = (waker(), mem::take(&mut self.waited));
        let mut context = task::Context::from_waker(&waker);
        for worker in 0..self.workers() {
            let member = &mut self.members[worker];
            if !member.is_lost {
                member.check_own_client()?;
                member.ping(self.client.id(), false);
                match member.poll_life(&mut context, waited, self.crew.options.silence) {
                    Ok(worked) => self.advance(worked),
                    Err(cause) => self.lose(worker, &cause),
                }
            }
        }
        Ok(())
    }

    fn lose(&mut self, worker: usize, cause: &Error) {
        let member = &mut self.members[worker];
        member.give_up();
        let status = self.crew.dismiss(&member.worker);
        let Opened { client, node, pid } = &member.opened;
        // One that is only paused must not write later. If its node is down, that fences it.
        let _ = self.client.with_timeout(Duration::from_secs(1)).fence(*client);
        let why = match (cause.kind(), status) {
            (ErrorKind::Unreachable, Some(status)) => format!("it ended with {status}"),
            _ => cause.clone().uncertain(false).to_string(),
        };
        let text = format!("worker {worker} (process {pid} on node {node:?}) has died: {why}");
        let loss = Error::new(ErrorKind::MemberLost, text);
        self.first_loss.get_or_insert_with(|| loss.clone());
        self.losses.push_back((worker, loss));
    }

    fn end(&self) {
        let client = self.crew.client.with_timeout(END_PATIENCE);
        let request = wire::request(self.client.id(), What::End, &()).unwrap_or_default();
        let alive: Vec<_> = self.members.iter().filter(|member| !member.is_lost).collect();
        let targets: Vec<_> =
            alive.iter().map(|member| member.worker.target.with_timeout(END_PATIENCE)).collect();
        let workers: Vec<_> = alive.iter().map(|member| member.opened.client).collect();
        let own = self.client.id();
        let end = move || {
            let replies = yonder::multicast(&targets, &request);
            let silent = workers.into_iter().zip(replies).filter(|(_, reply)| reply.is_err());
            for id in silent.map(|(id, _)| id).chain([own]) {
                let _ = client.fence(id);
            }
            session::free_regions(&client, own);
        };
        // An interrupt would cut these waits short on this thread.
        let _ = thread::Builder::new().spawn(end).map(thread::JoinHandle::join);
    }
}

impl<T, A> Drop for Job<'_, T, A> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<T, A> fmt::Debug for Job<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Job");
        fields.field("kind", &self.kind).field("workers", &self.workers()).finish_non_exhaustive()
    }
}

/// Wakes this thread.
fn waker() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    WAKER.with(Waker::clone)
}
