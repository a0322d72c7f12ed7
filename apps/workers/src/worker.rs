//! The process that serves jobs.

use std::collections::{BTreeMap, HashMap};
use std::thread::{self, Scope};
use std::time::Duration;
use std::{fmt, process};

use serde::de::DeserializeOwned;
use yonder::{Client, ClientId, Death, Error, ErrorKind, Request, Result, Service, ServiceOptions};

use crate::local;
use crate::session::{self, Context, Handler, Maker, Session, reply};
use crate::wire::{self, Opened, What};

const MAX_JOBS: usize = 64;
/// How often an idle worker looks for masters that have died.
const TICK: Duration = Duration::from_millis(100);

/// The kinds of job that a program can serve.
#[derive(Default)]
pub struct Worker {
    kinds: BTreeMap<String, Maker>,
}

impl Worker {
    /// A worker that knows no kind yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves jobs of this kind. For each, `make` turns the master's setup into a handler.
    pub fn register<S: DeserializeOwned, H: Handler>(
        &mut self,
        kind: &str,
        make: impl Fn(S, &Context) -> Result<H> + Send + Sync + 'static,
    ) -> &mut Self {
        self.kinds.insert(kind.to_owned(), session::maker(make));
        self
    }

    /// Joins `group`, and serves any number of masters of its tenant.
    ///
    /// It fails when its client ends or it is [interrupted](yonder::interruptible). If a master
    /// started this process, it returns when that master has ended.
    pub fn serve(&self, client: &Client, group: &str) -> Result<()> {
        self.serve_with(client, group, || ())
    }

    /// The same, and calls `ready` once it has joined.
    pub fn serve_with(&self, client: &Client, group: &str, ready: impl FnOnce()) -> Result<()> {
        let parent = local::master().map(|master| client.watch(master)).transpose()?;
        let service = client.serve_with(&ServiceOptions::group(group))?.with_timeout(TICK);
        ready();
        thread::scope(|scope| {
            let mut desk = Desk { worker: self, client, scope, jobs: HashMap::new() };
            let outcome = desk.serve(&service, parent.as_ref());
            service.close();
            desk.end_those(|_| true);
            outcome
        })
    }

    fn maker(&self, kind: &str) -> Result<Maker> {
        self.kinds.get(kind).cloned().ok_or_else(|| {
            let known: Vec<_> = self.kinds.keys().collect();
            let text = format!("it runs no job of the kind {kind:.64?}, only {known:?}");
            Error::new(ErrorKind::Unsupported, text)
        })
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("kinds", &self.kinds.keys()).finish()
    }
}

/// Receives requests. It runs no task, so it answers pings however long those take.
struct Desk<'scope, 'env> {
    worker: &'env Worker,
    client: &'env Client,
    scope: &'scope Scope<'scope, 'env>,
    jobs: HashMap<ClientId, Session>,
}

impl Desk<'_, '_> {
    fn serve(&mut self, service: &Service, parent: Option<&Death>) -> Result<()> {
        while !parent.is_some_and(Death::has_happened) {
            match service.receive() {
                Ok(request) => self.take(request),
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                Err(error) => return Err(error),
            }
            self.end_those(Session::is_orphaned);
            yonder::check_interrupt()?;
        }
        Ok(())
    }

    fn take(&mut self, request: Request) {
        let ask = match wire::parse_request(request.bytes()) {
            Ok((ask, _)) => ask,
            Err(error) => return reply(&request, &wire::answer(Err::<(), _>(error))),
        };
        match (ask.what, self.jobs.get(&ask.job)) {
            (What::Open { kind, timeout }, None) => {
                reply(&request, &wire::answer(self.open(ask.job, &kind, timeout)))
            }
            (What::Start { .. } | What::Task, Some(job)) => job.queue(request),
            (What::Ping, Some(job)) => reply(&request, &wire::answer(Ok(job.take_worked()))),
            (What::End, Some(_)) => {
                if let Some(job) = self.jobs.remove(&ask.job) {
                    self.end(job, Some(request));
                }
            }
            _ => {
                let error = Error::new(ErrorKind::Stale, "the job has ended, or is open already");
                reply(&request, &wire::answer(Err::<(), _>(error)));
            }
        }
    }

    fn open(&mut self, job: ClientId, kind: &str, timeout: Duration) -> Result<Opened> {
        if self.jobs.len() >= MAX_JOBS {
            return Err(Error::new(ErrorKind::Busy, format!("it runs {MAX_JOBS} jobs already")));
        }
        let session = Session::open(self.client, job, timeout, self.worker.maker(kind)?)?;
        let (client, node) = (session.client(), self.client.node_name().to_owned());
        self.jobs.insert(job, session);
        tracing::info!("job {job} of the kind {kind:?} has begun");
        Ok(Opened { client, node, pid: process::id() })
    }

    fn end_those(&mut self, is_over: impl Fn(&Session) -> bool) {
        let over: Vec<_> = self.jobs.extract_if(|_, job| is_over(job)).collect();
        over.into_iter().for_each(|(_, job)| self.end(job, None));
    }

    fn end(&self, job: Session, asked_by: Option<Request>) {
        let client = self.client;
        // With no thread to be had, dropping the session ends it too, though not a running task.
        let _ = thread::Builder::new().spawn_scoped(self.scope, move || {
            job.end(client);
            asked_by.inspect(|request| reply(request, &wire::answer(Ok(0u64))));
        });
    }
}
