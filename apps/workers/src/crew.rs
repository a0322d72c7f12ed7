//! The workers that a master has at hand.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;
use yonder::{Address, Client, Error, ErrorKind, Result, Target};

use crate::local::{self, Local, assigned_group};
use crate::progress::Observer;
use crate::{Job, Progress};

/// Which workers a [`Crew`] has: some that it starts, those of a group, or both.
pub struct CrewOptions {
    local: usize,
    command: Box<dyn Fn(usize) -> Result<Command> + Send>,
    group: Option<(String, usize)>,
    patience: Duration,
    pub(crate) silence: Duration,
    pub(crate) observer: Observer,
}

impl CrewOptions {
    /// Starts `count` workers on this host, by running this program again with its arguments. The
    /// program must then serve its [`assigned_group`].
    pub fn local(count: usize) -> Self {
        Self {
            local: count,
            command: Box::new(|_| local::this_program()),
            group: None,
            patience: Duration::from_secs(60),
            silence: Duration::from_secs(30),
            observer: Box::new(|_| ()),
        }
    }

    /// Starts local workers with another command, given each one's number.
    pub fn command(self, command: impl Fn(usize) -> Command + Send + 'static) -> Self {
        Self { command: Box::new(move |number| Ok(command(number))), ..self }
    }

    /// Also takes all the workers of this group, and waits until it has `at_least`.
    pub fn group(self, name: &str, at_least: usize) -> Self {
        Self { group: Some((name.to_owned(), at_least)), ..self }
    }

    /// How long to wait for workers to start or join. The default is 60 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// How long a worker's process may be silent before it is given up. The default is 30 s. This
    /// does not limit the time of a task.
    pub fn silence(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    /// Calls `observer`, on the master's thread, whenever a job has progressed.
    pub fn on_progress(self, observer: impl FnMut(&Progress) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }
}

/// One local worker for each core.
impl Default for CrewOptions {
    fn default() -> Self {
        Self::local(thread::available_parallelism().map_or(1, usize::from))
    }
}

impl fmt::Debug for CrewOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("CrewOptions");
        fields.field("local", &self.local).field("group", &self.group).finish_non_exhaustive()
    }
}

/// A master's workers, which run one [`Job`] after another. Dropping it kills the local ones.
#[derive(Debug)]
pub struct Crew {
    pub(crate) client: Client,
    pub(crate) options: CrewOptions,
    /// A place is empty from its worker's loss until the next muster.
    locals: Vec<Option<Local>>,
    /// A silent worker stays in its group, and the job must not take it again.
    lost: HashSet<Address>,
}

/// A worker that a job can try to open.
pub struct Candidate {
    pub target: Target,
    /// The group of its own, if it is local.
    pub local: Option<String>,
}

impl Crew {
    /// Starts and finds workers, and returns once all are there.
    pub fn gather(client: &Client, options: CrewOptions) -> Result<Self> {
        let invalid = |text| Err(Error::new(ErrorKind::InvalidInput, text));
        if options.local == 0 && options.group.is_none() {
            return invalid("a job needs local workers or a group");
        }
        if options.local > 0 && assigned_group().is_some() {
            return invalid("this process was started as a worker, so it must call Worker::serve");
        }
        let locals = (0..options.local).map(|_| None).collect();
        let at_least = options.group.as_ref().map_or(0, |(_, at_least)| *at_least);
        let at_least = at_least.max(usize::from(options.local == 0));
        let mut crew = Self { client: client.clone(), options, locals, lost: HashSet::new() };
        crew.start_locals().into_iter().try_for_each(|local| local.map(drop))?;
        crew.await_group(at_least)?;
        Ok(crew)
    }

    /// The client that it was gathered with.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Opens a job on every worker, each of which makes its handler from `setup`. `T` and `A` are
    /// the handler's task and answer.
    pub fn open<T: Serialize, A: DeserializeOwned>(
        &mut self,
        kind: &str,
        setup: &impl Serialize,
    ) -> Result<Job<'_, T, A>> {
        // One that was silent in an earlier job may be well again.
        self.lost.clear();
        Job::open(self, kind, setup)
    }

    /// Every worker, or why it could not be started. With no local one, this waits for one of the group.
    pub(crate) fn muster(&mut self) -> Result<Vec<Result<Candidate>>> {
        let mut found = self.start_locals();
        let outside = self.await_group(usize::from(!found.iter().any(Result::is_ok)))?;
        found.extend(outside.into_iter().map(|target| Ok(Candidate { target, local: None })));
        Ok(found)
    }

    /// Fills the empty places, and waits for each one's worker.
    fn start_locals(&mut self) -> Vec<Result<Candidate>> {
        let (start, places) = (Instant::now(), 0..self.locals.len());
        // All start at once. A failure here recurs below.
        places.clone().for_each(|place| drop(self.occupant(place)));
        places
            .map(|at| self.await_local(at, start).inspect_err(|_| self.locals[at] = None))
            .collect()
    }

    fn occupant(&mut self, place: usize) -> Result<&mut Local> {
        Ok(match &mut self.locals[place] {
            Some(local) => local,
            empty => empty.insert(Local::start((self.options.command)(place)?, self.client.id())?),
        })
    }

    /// Gives a worker up, and says how its process ended if it was local.
    pub(crate) fn dismiss(&mut self, worker: &Candidate) -> Option<ExitStatus> {
        self.lost.extend(worker.target.address());
        let group = worker.local.as_ref()?;
        let is_it = |local: &mut Local| local.group == *group;
        self.locals.iter_mut().find_map(|place| place.take_if(is_it))?.stop()
    }

    fn await_local(&mut self, place: usize, start: Instant) -> Result<Candidate> {
        let mut restarts = 0;
        loop {
            let local = self.occupant(place)?;
            match (local.status(), local.group.clone()) {
                // One that was killed says nothing about the next.
                (Some(status), _) if status.signal().is_some() && restarts < 2 => {
                    (self.locals[place], restarts) = (None, restarts + 1);
                }
                (Some(status), _) => {
                    let text = format!("a local worker ended before it took a job ({status})");
                    return Err(Error::new(ErrorKind::Unreachable, text));
                }
                (None, group) => {
                    if let Some(target) = members(&self.client, &group)?.pop() {
                        return Ok(Candidate { target, local: Some(group) });
                    }
                }
            }
            self.nap(start, || "a local worker has not joined its group".to_owned())?;
        }
    }

    fn await_group(&self, at_least: usize) -> Result<Vec<Target>> {
        let start = Instant::now();
        let Some((group, _)) = &self.options.group else { return Ok(Vec::new()) };
        loop {
            let mut found = members(&self.client, group)?;
            found.retain(|target| target.address().is_none_or(|at| !self.lost.contains(&at)));
            let count = found.len();
            if count >= at_least {
                return Ok(found);
            }
            self.nap(start, || format!("the group {group:?} has {count} of {at_least} workers"))?;
        }
    }

    fn nap(&self, start: Instant, lack: impl FnOnce() -> String) -> Result<()> {
        let (waited, patience) = (start.elapsed(), self.options.patience);
        if waited > patience {
            return Err(Error::new(ErrorKind::TimedOut, format!("{} after {patience:?}", lack())));
        }
        yonder::sleep((waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)))
    }
}

fn members(client: &Client, group: &str) -> Result<Vec<Target>> {
    match client.connect(group).and_then(|group| group.members()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unreachable) => {
            // A member that has just died is no failure, but the end of our own node is.
            client.status().map(|_| Vec::new())
        }
        found => found,
    }
}
