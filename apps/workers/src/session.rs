//! One job inside a worker: its thread, its client and its state.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use yonder::{Client, ClientId, Death, Error, ErrorKind, Request, Result};

use crate::wire::{self, What, Worked};

/// The tasks of one job that may wait at a worker.
const MAX_QUEUED: usize = 1024;
/// How long a task has to notice that its job has ended, before its client is fenced.
const GRACE: Duration = Duration::from_secs(1);

/// A job's state in one worker. It is made, used and dropped on a thread of its own.
pub trait Handler: 'static {
    /// What the master asks for.
    type Task: DeserializeOwned;
    /// What the master gets back.
    type Answer: Serialize;

    /// Runs one task. An error goes to the master, and the job goes on. After a panic, all its
    /// tasks in this worker fail.
    fn run(&mut self, task: Self::Task, context: &Context) -> Result<Self::Answer>;
}

/// What a [`Handler`] knows of its job. Any thread may use a clone.
#[derive(Debug, Clone)]
pub struct Context {
    client: Client,
    job: ClientId,
    index: usize,
    workers: usize,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    has_ended: AtomicBool,
    worked: AtomicU64,
}

impl Context {
    /// This job's own client, which ends with the job and takes its tied regions along.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// This worker's number in the job, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many workers the job had when this one joined, itself included.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// The same name as the master's [`Job::region_name`](crate::Job::region_name) gives.
    pub fn region_name(&self, label: &str) -> String {
        region_name(self.job, label)
    }

    /// Adds to the [progress](crate::Progress) of the master's present stage.
    pub fn advance(&self, amount: u64) {
        self.shared.worked.fetch_add(amount, Relaxed);
    }

    /// Fails once the job has ended. Long computations ask now and then; Yonder's own waits on the
    /// handler's thread end by themselves.
    pub fn check(&self) -> Result<()> {
        match self.shared.has_ended.load(Relaxed) {
            true => Err(Error::new(ErrorKind::Interrupted, "the job has ended")),
            false => Ok(()),
        }
    }

    fn take_worked(&self) -> Worked {
        self.shared.worked.swap(0, Relaxed)
    }
}

pub fn region_name(job: ClientId, label: &str) -> String {
    format!("job.{job}.{label}")
}

/// Frees what is left under a job's names. Tied regions would go by themselves, but a moment later.
pub fn free_regions(client: &Client, job: ClientId) {
    let prefix = region_name(job, "");
    let names = client.regions().into_iter().flatten().filter_map(|region| region.name);
    names.filter(|name| name.starts_with(&prefix)).for_each(|name| drop(client.free(&name)));
}

/// A handler with its types hidden: from a task's bytes to its answer's.
type Runner = Box<dyn FnMut(&[u8], &Context) -> Result<Vec<u8>>>;
/// Makes a handler from a setup's bytes.
pub type Maker = Arc<dyn Fn(&[u8], &Context) -> Result<Runner> + Send + Sync>;

pub fn maker<S: DeserializeOwned, H: Handler>(
    make: impl Fn(S, &Context) -> Result<H> + Send + Sync + 'static,
) -> Maker {
    Arc::new(move |setup, context| {
        let mut handler = make(wire::decode(setup)?, context)?;
        Ok(Box::new(move |task, context| {
            let answer = handler.run(wire::decode(task)?, context)?;
            Ok(wire::answer(Ok((context.take_worked(), answer))))
        }))
    })
}

/// The receiving thread's hold on a job.
pub struct Session {
    context: Context,
    master: Death,
    tasks: SyncSender<Request>,
    /// Disconnects once the handler has been dropped.
    stopped: Receiver<()>,
}

impl Session {
    pub fn open(worker: &Client, job: ClientId, timeout: Duration, maker: Maker) -> Result<Self> {
        let (master, client) = (worker.watch(job)?, worker.reconnect()?.with_timeout(timeout));
        let context = Context { client, job, index: 0, workers: 0, shared: Arc::default() };
        let (tasks, queue) = mpsc::sync_channel(MAX_QUEUED);
        let (running, stopped) = mpsc::channel();
        let its_context = context.clone();
        let work = move || {
            run_tasks(&queue, &maker, its_context);
            drop(running);
        };
        // Users' code gets the stack that it would have on a main thread.
        let spawned = thread::Builder::new().name("job".into()).stack_size(8 << 20).spawn(work);
        spawned
            .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a job: {cause}")))?;
        Ok(Self { context, master, tasks, stopped })
    }

    pub fn client(&self) -> ClientId {
        self.context.client.id()
    }

    pub fn is_orphaned(&self) -> bool {
        self.master.has_happened()
    }

    pub fn take_worked(&self) -> Worked {
        self.context.take_worked()
    }

    pub fn queue(&self, task: Request) {
        use mpsc::TrySendError::{Disconnected, Full};
        if let Err(Full(task) | Disconnected(task)) = self.tasks.try_send(task) {
            let full = format!("a worker keeps at most {MAX_QUEUED} tasks of a job waiting");
            reply(&task, &wire::answer(Err::<(), _>(Error::new(ErrorKind::Busy, full))));
        }
    }

    /// Ends the job's client, and so its tied regions, even if a task runs on.
    pub fn end(self, worker: &Client) {
        self.context.shared.has_ended.store(true, Relaxed);
        drop(self.tasks);
        let _ = self.stopped.recv_timeout(GRACE);
        if let Err(error) = worker.fence(self.context.client.id()) {
            tracing::debug!("a job's client was not fenced: {error}");
        }
    }
}

pub fn reply(request: &Request, answer: &[u8]) {
    // The master is told why, unless it has gone.
    let _ = request.reply(answer);
}

fn run_tasks(queue: &Receiver<Request>, maker: &Maker, mut context: Context) {
    let shared = context.shared.clone();
    let mut runner = Err(Error::new(ErrorKind::InvalidInput, "the job has not been started"));
    // A handler outlasts its panic, or other workers would miss its barriers and be heard first.
    let mut health = Ok(());
    for request in queue {
        let step = || {
            health.clone().and(context.check())?;
            let (ask, body) = wire::parse_request(request.bytes())?;
            if let What::Start { index, workers } = ask.what {
                (context.index, context.workers) = (index, workers);
                runner = Ok(maker(body, &context)?);
                return Ok(wire::answer(Ok(context.take_worked())));
            }
            runner.as_mut().map_err(|error| error.clone())?(body, &context)
        };
        let guarded = || Ok(panic::catch_unwind(AssertUnwindSafe(step)));
        let outcome = match yonder::interruptible(|| shared.has_ended.load(Relaxed), guarded) {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(panic)) => {
                health = Err(panicked(&*panic));
                Err(panicked(&*panic))
            }
            Err(error) => Err(error),
        };
        reply(&request, &outcome.unwrap_or_else(|error| wire::answer(Err::<(), _>(error))));
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Refused, format!("the job's code panicked: {text}"))
}
